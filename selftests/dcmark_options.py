#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml arm64
"""dcmark's options, as the distribution's tc sets and shows them."""

import itertools

from dclib.testing import ktap
from dclib.testing.dcmark import frame, lone_wire

EVERYTHING = (
    "limit 150Kb threshold 20p rate 10Gbit rtt 100us nonect_limit 60000b "
    "no_split_gso pool 7 pool_size 4Mb pool_alpha 0.5"
)

# The last value that is taken, the first that is not, and the reason given.
LIMITS = [
    ("limit 64b", "limit 63b", "limit must be from 64b to 1gb"),
    ("limit 1Gb", "limit 1073741825", "limit must be from 64b to 1gb"),
    ("limit 1p", "limit 0p", "limit must be from 1p to 1000000p"),
    ("limit 1000000p", "limit 1000001p", "limit must be from 1p to 1000000p"),
    ("threshold 1Gb", "threshold 1073741825", "threshold must be at most 1gb"),
    ("threshold 1000000p", "threshold 1000001p", "threshold must be at most 1000000p"),
    ("nonect_limit 64b", "nonect_limit 63b", "nonect_limit must be 0, or from 64b"),
    ("nonect_limit 1Gb", "nonect_limit 1073741825", "from 64b to 1gb"),
    ("nonect_limit 1000000p", "nonect_limit 1000001p", "must be at most 1000000p"),
    ("rate 8Kbit", "rate 7992bit", "rate must be 0, or from 8kbit to 1tbit"),
    ("rate 1Tbit", "rate 1000000000008", "rate must be 0, or from 8kbit to 1tbit"),
    ("rtt 1us", "rtt 0.4us", 'rtt "0.4us" is too small'),
    ("rtt 1s", "rtt 1000001us", "rtt must be at most 1s"),
    ("pool 4294967295 pool_size 1Mb", "pool 4294967296", "is too large"),
    ("pool_size 64b", "pool_size 63b", "pool_size must be from 64b to 1gb"),
    ("pool_size 1Gb", "pool_size 1073741825", "pool_size must be from 64b to 1gb"),
    ("pool_alpha 0.0078125", "pool_alpha 1/129", "must be from 1/128 to 128"),
    ("pool_alpha 128", "pool_alpha 128.001", "must be from 1/128 to 128"),
]

MISTAKES = {
    "limit 100p threshold 101p": "threshold is above limit",
    "threshold 151kb": "threshold is above limit",
    "limit 40p threshold 60561": "threshold is above limit",
    "limit 50kb": "nonect_limit is above limit",
    "rtt 1ms": "rate and rtt give a threshold above limit",
    "rate 0 rtt 1ms": "rtt needs a rate",
    "pool 8": "A new pool needs a pool_size",
    "pool 0 pool_alpha 2": "need a pool",
    "rate 1gbit pool_size 1mb threshold 1mb": "threshold is above limit",
    "pool 8 pool_size 1mb threshold 1mb": "threshold is above limit",
    "limit": "limit needs a size",
    "limit -1": 'limit "-1" is not a size',
    "limit 4gb": 'limit "4gb" is too large',
    "limit 1.5p": 'limit "1.5p" is not a whole number',
    "threshold lots": 'threshold "lots" is not a size',
    "pool_size 100p": "is not a size in bytes",
    "rate nan": 'rate "nan" is not a rate',
    "rtt 5ns": 'rtt "5ns" is not a time',
    "pool_alpha 1/0": 'pool_alpha "1/0" is not a number',
    "rate 1gbit rate 2gbit": "rate is set twice",
    "ecn": 'unknown option "ecn"',
    "help": "Usage: ... dcmark",
}


def tc(wire, verb, options):
    argv = f"tc qdisc {verb} dev port root dcmark {options}".split()
    return wire.ns.run(*argv, check=False)


def shown(wire):
    line = wire.ns.run("tc", "qdisc", "show", "dev", "port").stdout
    return line[line.index("limit") :].strip()


def expect_refusal(wire, options, reason, in_force):
    done = tc(wire, "change", options)
    ktap.true(done.returncode, f"{options} was accepted")
    ktap.true(reason in done.stderr, f"{options}: {done.stderr!r} lacks {reason!r}")
    ktap.eq(shown(wire), in_force, f"options after {options}")


def test_show__prints_what_can_be_typed():
    with lone_wire() as wire:
        wire.qdisc("add", EVERYTHING)
        ktap.eq(shown(wire), EVERYTHING, "options")


def test_show__json_has_numbers_and_units_apart():
    with lone_wire() as wire:
        wire.qdisc("add", EVERYTHING)
        expected = {
            "limit": 153600,
            "limit_unit": "bytes",
            "threshold": 20,
            "threshold_unit": "packets",
            "rate": 1_250_000_000,
            "rtt": 100,
            "nonect_limit": 60000,
            "nonect_limit_unit": "bytes",
            "split_gso": False,
            "pool": 7,
            "pool_size": 4 << 20,
            "pool_alpha": 0.5,
        }
        ktap.eq(wire.stats()["options"], expected, "options")


def test_units__are_those_of_tc():
    """tbf, which tc itself parses, is the reference."""
    sizes = ["5000", "5000b", "5k", "5KB", "1.5m", "2Mb", "1g", "80kbit", "3mbit"]
    rates = [
        "80000",
        "9kbit",
        "2.5Gbit",
        "3mibit",
        "7kbps",
        "2MBps",
        "1GiBps",
        "1e9bit",
    ]
    with lone_wire() as wire:
        for size, rate in zip(sizes, itertools.cycle(rates)):
            wire.ns.batch(
                "tc",
                [
                    f"qdisc replace dev port root dcmark limit {size} threshold 0"
                    f" rate {rate}",
                    f"qdisc replace dev port-far root handle 1: tbf limit 1 burst 2k"
                    f" rate {rate}",
                    f"qdisc replace dev port-far parent 1:1 bfifo limit {size}",
                ],
            )
            options = {q["kind"]: q["options"] for q in wire.ns.qdiscs()}
            ktap.eq(options["dcmark"]["limit"], options["bfifo"]["limit"], size)
            ktap.eq(options["dcmark"]["rate"], options["tbf"]["rate"], rate)


def test_show__text_has_every_statistic():
    with lone_wire() as wire:
        wire.hold("limit 5p threshold 1p pool 1 pool_size 1mb")
        wire.send(frame(1000), 7)
        text = " ".join(wire.ns.run("tc", "-s", "qdisc", "show").stdout.split())
        peak = wire.stats()["peak_bytes"]  # of the frame that occupies the link
        for expected in (
            f"marks 3 unmarkable 0 peak_bytes {peak} peak_packets 5 pool_used 5000",
            "drops_limit 2 drops_nonect 0 drops_pool 0 drops_gso 0 elapsed_us",
            "late_us 0 queue_p50 3p queue_p99 5p",
            "histogram 0p: 1 1p: 1 2p: 1 3p: 1 4p: 1 5p: 2",
        ):
            ktap.true(expected in text, f"{text!r} lacks {expected!r}")


def test_add__works_without_the_plugin():
    bare = "env TC_LIB_DIR=/nonexistent tc qdisc add dev port root dcmark"
    with lone_wire() as wire:
        done = wire.ns.run(*bare.split(), "limit", "10p", check=False)
        ktap.true("Unknown qdisc" in done.stderr, f"tc said {done.stderr!r}")
        wire.ns.run(*bare.split())
        wire.send(frame(), 3)
        ktap.eq(len(wire.receive()), 3, "frames delivered")
        ktap.eq(shown(wire), "limit 1000p threshold 65p no_split_gso", "options")


def test_add__defaults_suit_the_other_options():
    cases = {
        "": "limit 1000p threshold 65p no_split_gso",
        "rate 1gbit": "limit 1000p threshold 20p rate 1Gbit split_gso",
        "rate 2.5gbit": "limit 1000p threshold 65p rate 2500Mbit split_gso",
        "limit 30kb": "limit 30Kb threshold 10Kb no_split_gso",
        "limit 90p": "limit 90p threshold 30p no_split_gso",
        "pool 1 pool_size 2mb": "limit 2Mb threshold 65p no_split_gso "
        "pool 1 pool_size 2Mb pool_alpha 1",
    }
    with lone_wire() as wire:
        for options, expected in cases.items():
            wire.qdisc("add", options)
            ktap.eq(shown(wire), expected, f"options after {options!r}")
            wire.ns.run("tc", "qdisc", "del", "dev", "port", "root")


def test_add__refusal_leaves_the_old_qdisc():
    with lone_wire() as wire:
        done = tc(wire, "add", "pool 1 pool_size 1mb limit 10p threshold 11p")
        ktap.true(done.returncode, "it was accepted")
        ktap.eq(wire.ns.qdisc("port")["kind"], "noqueue", "root qdisc")
        ktap.true("new pool" in tc(wire, "add", "pool 1").stderr, "a pool was left")


def test_add__warns_when_full_packets_are_never_marked():
    with lone_wire() as wire:
        done = tc(wire, "add", "limit 30000 threshold 20p")
        ktap.eq(done.returncode, 0, "status")
        ktap.true("Warning: Full-size" in done.stderr, f"tc said {done.stderr!r}")
        ktap.eq(tc(wire, "change", "threshold 19p").stderr, "", "what tc said")


def test_threshold__follows_rate_and_rtt_until_it_is_set():
    steps = {
        "rate 10gbit rtt 60us": 25000,  # rate * rtt / 3
        "rate 20gbit": 50000,
        "rtt 30us": 25000,
        "limit 1mb": 25000,
        "rate 100mbit": 6056,  # four full frames
        "threshold 9000": 9000,
        "rate 10gbit": 9000,
        "rtt 60us": 25000,
        "rtt 0": 25000,
        "rate 1gbit": 25000,
        "rtt 1ms threshold 5000": 5000,
    }
    with lone_wire() as wire:
        wire.qdisc("add")
        for options, expected in steps.items():
            wire.qdisc("change", options)
            ktap.eq(wire.stats()["options"]["threshold"], expected, f"after {options}")


def test_change__moves_only_what_it_names():
    steps = [
        ("limit 150Kb", "limit 200p", None),
        ("threshold 20p", "threshold 9000b", None),
        ("rate 10Gbit", "rate 1Gbit", None),
        ("no_split_gso", "split_gso", None),
        ("pool_size 4Mb", "pool_size 1Mb", None),
        ("pool_alpha 0.5", "pool_alpha 8", None),
        (" nonect_limit 60000b", "", "nonect_limit 0"),
        (" rtt 100us", "", "rtt 0"),
        (" rate 1Gbit", "", "rate 0"),
        (" pool 7 pool_size 1Mb pool_alpha 8", "", "pool 0"),
    ]
    with lone_wire() as wire:
        wire.qdisc("add", expected := EVERYTHING)
        for old, new, typed in steps:
            wire.qdisc("change", typed or new)
            expected = expected.replace(old, new)
            ktap.eq(shown(wire), expected, "options")


def test_change__takes_each_limit_and_nothing_past_it():
    roomy = "limit 1gb threshold 0 nonect_limit 0 rate 1mbit pool 1 pool_size 1mb"
    with lone_wire() as wire:
        wire.qdisc("add")
        for last, past, reason in LIMITS:
            lines = [f"qdisc change dev port root dcmark {o}" for o in (roomy, last)]
            wire.ns.batch("tc", lines)
            in_force = shown(wire)
            ktap.true(f" {last} " in f" {in_force} ", f"{in_force!r} lacks {last!r}")
            expect_refusal(wire, past, reason, in_force)


def test_change__mistake_is_named_and_changes_nothing():
    with lone_wire() as wire:
        wire.qdisc("add", EVERYTHING)
        for options, reason in MISTAKES.items():
            expect_refusal(wire, options, reason, EVERYTHING)


if __name__ == "__main__":
    ktap.main()
