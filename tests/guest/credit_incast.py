#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""With rx_credit at the receiver, an incast loses nothing."""

import contextlib
import functools
import time

from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import STACKS
from dclib.testing import credit, ktap
from dclib.testing.capture import Capture

HOSTS = 8
DEEP = 16 << 20  # bytes
MOST = 0.9  # of what a baseline or the link achieves
LOAD = {"senders": 60, "block": 300_000, "rounds": 5, "time_limit_us": 300_000}
CONNTRACK = """
table inet strict {
    chain forward {
        type filter hook forward priority 0
        ct state invalid counter drop
    }
}
"""


@contextlib.contextmanager
def network(stack="receiver_only", link=None, **options):
    ktap.need_virtual_time("it fills a fast link")
    ktap.need_modules("fine_rto", "tcp_dctcp_ext", "sch_dcmark", "rx_credit")
    with star(link or Link(), STACKS[stack], HOSTS, **options) as built:
        yield built


def counters(net):
    return net.receiver.ns.counters("rx_credit")


@functools.cache
def deep_port_mbps(rtt_us, **load):
    """The baseline: stock TCP through a port that is too deep to overflow."""
    with network("cubic", Link(rtt_us=rtt_us, buffer=DEEP)) as net:
        result = net.incast(**load)
        ktap.eq(net.port.stats()["drops"], 0, "the baseline's drops")
    return result["goodput_mbps"]


def as_fast_as_a_deep_port(net, result, load, share=MOST):
    baseline = deep_port_mbps(net.link.rtt_us, **load)
    ktap.note(f"{result['goodput_mbps']:.0f} Mbit/s, against {baseline:.0f}")
    ktap.ge(result["goodput_mbps"], share * baseline, "goodput")


def lossless(net, share=MOST, **options):
    result = net.incast(**LOAD | options)
    as_fast_as_a_deep_port(net, result, LOAD | options, share)
    ktap.eq(net.port.stats()["drops"], 0, "drops")


def retransmitted(result):
    return result["retransmitted_bytes"] / result["bytes"]


def test_long_path__is_paced_into_a_port_that_holds_less():
    """In the first round, senders in slow start use their credit late."""
    with network(link=Link(rtt_us=600, buffer=24 * 1024)) as net:
        options = {"block": 1_000_000, "rounds": 2, "time_limit_us": 10**6}
        load = LOAD | options | {"warmup_rounds": 2}
        result = net.incast(**load)
        as_fast_as_a_deep_port(net, result, load)
        ktap.eq(result["retransmitted_bytes"], 0, "bytes retransmitted")


def test_stock_senders__collapse_without_credit():
    with network() as net:
        net.receiver.ns.sysctl({"net.rx_credit.enabled": 0})
        ktap.le(net.incast(**LOAD)["goodput_mbps"], net.link.limit_mbps / 10, "goodput")


@ktap.variants(
    equal={},
    one_segment={"senders": 300, "warmup_rounds": 1},
    varying={"vary": 100},
    # Answers that come at random need a port that is half idle.
    thinking={"vary": 100, "think_us": 2000, "share": MOST / 2},
    reconnecting={"reconnect": True},
    far_apart={"gap_us": 200_000, "time_limit_us": 2e6},
)
def test_stock_senders__lose_nothing(options):
    with network() as net:
        lossless(net, **options)


@ktap.variants(ipv6={"ipv6": True}, no_offload={"tso": False})
def test_edge__never_moves_back(options):
    with network("credit", **options) as net:
        receiver = net.receiver.addr6 if net.fabric.ipv6 else net.receiver.addr
        with Capture(net.receiver.ns, net.receiver.dev) as capture:
            lossless(net, vary=100)
            found = credit.windows(capture.read(), receiver)
        ktap.eq(len(found), LOAD["senders"] + HOSTS, "connections")
        ktap.eq(credit.retractions(found), [], "retractions")


def test_conntrack__finds_nothing_invalid():
    with network() as net:
        net.port.ns.run("nft", "-f", "-", input=CONNTRACK)
        net.receiver.ns.run(
            "nft", "-f", "-", input=CONNTRACK.replace("forward", "input")
        )
        lossless(net, vary=100)
        for ns in net.port.ns, net.receiver.ns:
            rules = ns.run("nft", "list", "ruleset").stdout
            ktap.true("packets 0 " in rules, rules)


# With many senders a grant is one segment, and its loss leaves no hole.
@ktap.variants(holes=(4000, 60), no_holes=(25_000, 200))
def test_rate__follows_a_path_that_is_slower_than_the_guess(case):
    rate_mbit, senders = case
    with network("credit") as net:
        net.receiver.ns.sysctl({"net.rx_credit.rate_mbit": rate_mbit})
        options = {"senders": senders, "block": 600_000, "warmup_rounds": 10}
        result = net.incast(**LOAD | options)
        ktap.ge(counters(net)["rate_cuts"], 1, "cuts")
        ktap.le(retransmitted(result), 0.03, "share retransmitted")


def test_rate__follows_a_path_that_is_faster_than_the_guess():
    with network() as net:
        net.receiver.ns.sysctl({"net.rx_credit.rate_mbit": 100})
        load = LOAD | {"warmup_rounds": 10}
        as_fast_as_a_deep_port(net, net.incast(**load), load)
        ktap.ge(counters(net)["rate_raises"], 1, "raises")


def test_unsolicited__senders_lose_nothing_if_two_segments_of_each_fit():
    load = LOAD | {"unasked": True, "block": 600_000, "warmup_rounds": 4}
    with network("credit", Link(buffer=2 * FRAME * (load["senders"] + HOSTS))) as net:
        result = net.incast(**load)
        as_fast_as_a_deep_port(net, result, load)
        ktap.le(retransmitted(result), 0.01, "share retransmitted")


def test_open_connections__are_covered_once_it_is_switched_on():
    with network("credit") as net:
        net.receiver.ns.sysctl({"net.rx_credit.enabled": 0})
        with net.client("incast", **LOAD | {"warmup_rounds": 3}) as run:
            net.receiver.ns.sysctl({"net.rx_credit.enabled": 1})
            result = run.result()
        ktap.le(retransmitted(result), 0.01, "share retransmitted")


def test_few_flows__are_left_alone():
    """Flows that start together take turns, but only until each has had 128 KB."""
    with network("credit", Link(buffer=DEEP)) as net:
        with net.client("long", flows=4, duration_us=40_000) as run:
            run.start()
            time.sleep(2 * 4 * 128 * 1024 * 8 / net.link.rate)
            early = counters(net)["grants"]
            time.sleep(0.025)
            ktap.eq(counters(net)["grants"], early, "grants")
            result = run.result()
        ktap.eq(counters(net)["incasts"], 0, "incasts")
        ktap.ge(result["goodput_mbps"], 0.98 * net.link.limit_mbps, "goodput")


if __name__ == "__main__":
    ktap.main()
