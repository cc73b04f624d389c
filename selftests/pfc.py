#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""One pfc port: its options, its classes, and the pauses that it obeys."""

import time

from dclib.scenarios.pauses import LONGEST, MAC_CONTROL, pause_frame, pfc_frame
from dclib.testing import ktap
from dclib.testing.dcmark import frame
from dclib.testing.lossless import lone_port, tagged, udp

# The longest pause lasts 17 s at this rate.
PFC = "root handle 1: pfc rate 2mbit"
EVERY = "lossless 0,1,2,3,4,5,6,7"
STOP_ALL = pfc_frame(dict.fromkeys(range(8), LONGEST))
RESUME_ALL = pfc_frame(dict.fromkeys(range(8), 0))


def priorities(frames):
    return [sent[15] >> 5 for sent in frames]


def offer(port, *wanted):
    for priority in wanted:
        port.put(udp(100, 8 * priority))


@ktap.variants(gigabit=("1gbit", 5000), ten=("10gbit", 50_000))
def test_headroom__follows_the_link(link):
    rate, round_trip = link
    with lone_port(f"root pfc rate {rate} delay 20us") as port:
        options = port.counters()["options"]
    ktap.eq(options["headroom"], round_trip + 4 * 1514 + 64, "headroom")
    ktap.ge(options["xon"], round_trip, "xon")


@ktap.variants(
    xon=("xoff 10kb xon 10kb", "xon must be below xoff"),
    both=("delay 1us headroom 1kb", "delay or headroom"),
    rate=("rate 2tbit", "rate must be"),
    far=("rate 1tbit delay 1s", "headroom above 1gb"),
    priority=("lossless 3,8", "priorities from 0 to 7"),
    standards=("lossless 3 pause", "exclude each other"),
    weights=("weights 1 2 3", "8 numbers"),
    watchdog=("watchdog 1us", "watchdog must be"),
)
def test_options__are_refused_with_the_cause(case):
    words, cause = case
    with lone_port(PFC) as port:
        before = port.counters()["options"]
        command = f"tc qdisc change dev port root pfc trust pcp {words}"
        done = port.ns.run(*command.split(), check=False)
        ktap.true(done.returncode and cause in done.stderr, done.stderr)
        ktap.eq(port.counters()["options"], before, "options")


@ktap.variants(
    child=("dev port parent 1:1", "must be the root"),
    loopback=("dev lo root", "Ethernet"),
)
def test_place__must_be_the_root_of_an_ethernet_port(case):
    place, cause = case
    with lone_port("root handle 1: prio") as port:
        done = port.ns.run(*f"tc qdisc add {place} pfc rate 1gbit".split(), check=False)
    ktap.true(done.returncode and cause in done.stderr, done.stderr)


@ktap.variants(
    ipv4=("", udp(dscp=26), 3),
    ipv6=("", udp(dscp=46, ipv6=True), 5),
    behind_a_tag=("", tagged(udp(dscp=26), 6), 3),
    mapped=("dscp 26:1", udp(dscp=26), 1),
    pcp=("trust pcp", tagged(udp(dscp=26), 6), 6),
    untagged=("trust pcp", udp(dscp=26), 0),
)
def test_priority__is_read_from_the_frame(case):
    options, sent, priority = case
    with lone_port(f"{PFC} {EVERY} watchdog 0 {options}") as port:
        port.inject(pfc_frame({priority: LONGEST}))
        port.put(sent)
        ktap.eq(port.frames(), [], "frames while that priority is paused")
        port.inject(pfc_frame({priority: 0}))
        ktap.eq(len(port.frames()), 1, "frames once it is resumed")


def test_pause__holds_only_the_priorities_named():
    with lone_port(f"{PFC} {EVERY} watchdog 0") as port:
        # The time of priority 1 is set, but its bit is not.
        pause = bytearray(pfc_frame({1: LONGEST, 3: LONGEST, 6: LONGEST}))
        pause[17] &= ~2
        port.inject(pause)
        offer(port, *range(8))
        ktap.eq(sorted(priorities(port.frames())), [0, 1, 2, 4, 5, 7], "priorities")
        port.inject(pfc_frame({6: 0}))
        ktap.eq(priorities(port.frames()), [6], "priorities")
        ktap.eq(port.counters()["indications"], [0, 0, 0, 1, 0, 0, 2, 0], "counted")


def test_pause__of_802_3x_holds_the_whole_port():
    with lone_port(f"{PFC} pause watchdog 0") as port:
        port.inject(pause_frame(LONGEST))
        offer(port, 0, 3, 7)
        ktap.eq(port.frames(), [], "frames while paused")
        port.inject(pause_frame(0))
        ktap.eq(len(port.frames()), 3, "frames once resumed")


def test_pause__runs_out_as_the_latest_frame_says():
    with lone_port(f"{PFC} lossless 3 watchdog 0") as port:
        port.inject(pfc_frame({3: LONGEST}))
        offer(port, 3)
        port.inject(pfc_frame({3: 10}))
        ktap.eq(priorities(port.frames()), [3], "priorities")


@ktap.variants(
    no_opcode=("malformed", MAC_CONTROL + b"\1"),
    cut_short=("malformed", STOP_ALL[:33]),
    opcode=("malformed", STOP_ALL[:15] + b"\2" + STOP_ALL[16:]),
    address=("malformed", b"\1\x80\xc2\0\0\2" + STOP_ALL[6:]),
    lossy_priority=("unsolicited", pfc_frame({0: LONGEST})),
    other_standard=("unsolicited", pause_frame(LONGEST)),
)
def test_frame__that_is_wrong_is_counted_and_pauses_nothing(case):
    counter, wrong = case
    with lone_port(f"{PFC} lossless 3 watchdog 0") as port:
        port.inject(wrong)
        offer(port, 0, 3)
        ktap.eq(len(port.frames()), 2, "frames")
        counters = port.counters()
    ktap.eq(counters[counter], 1, counter)
    ktap.eq(counters["malformed"] + counters["unsolicited"], 1, "both counters")


def test_weights__share_the_link_after_the_strict_classes():
    options = f"{EVERY} watchdog 0 weights 1 3 1 1 1 1 0 0"
    with lone_port(f"root pfc rate 10mbit {options}") as port:
        ktap.slowdown()
        port.inject(STOP_ALL)
        for priority, count in (0, 20), (1, 20), (6, 2), (7, 2):
            port.put(udp(1514, 8 * priority), count)
        port.inject(RESUME_ALL)
        order = priorities(port.frames())
    ktap.eq(order[:4], [7, 7, 6, 6], "the first to leave")
    ktap.eq(order[4:24].count(1), 15, "of the next 20, those of weight 3")


def test_watchdog__drops_what_a_storm_holds_and_then_ignores_it():
    with lone_port(f"{PFC} lossless 3 watchdog 500ms") as port:
        ktap.slowdown()
        port.inject(pfc_frame({3: LONGEST}))
        offer(port, 3, 3)
        time.sleep(0.6)
        port.inject(pfc_frame({3: LONGEST}))
        offer(port, 3)
        ktap.eq(len(port.frames()), 1, "frames after it has tripped")
        time.sleep(1)
        port.inject(pfc_frame({3: LONGEST}))
        offer(port, 3)
        ktap.eq(port.frames(), [], "frames under a pause that follows a calm")
        port.inject(pfc_frame({3: 0}))
        counters = port.counters()
    ktap.eq(counters["watchdog_trips"][3], 1, "trips")
    ktap.eq(counters["drops_watchdog"][3], 2, "drops")


def test_bundles__leave_as_single_frames():
    with lone_port(PFC) as port:
        port.send(frame(500, segments=4))
        ktap.eq([got.size for got in port.receive()], [500] * 4, "sizes")


if __name__ == "__main__":
    ktap.main()
