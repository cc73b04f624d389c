#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""When dcmark sends, alone and under other qdiscs."""

import itertools
import random
import time

from dclib.testing import ktap
from dclib.testing.dcmark import FULL, PARENTS, frame, lone_wire
from dclib.testing.packet import Ecn

# User-Mode Linux's clock ticks in 256 ns, and its shortest timer takes 4 ticks.
CLOCK_ERROR_NS = 2000


def add_parent(wire, name, mbit=10):
    rate = f"{mbit}mbit"
    wire.ns.batch("tc", [c.format(dev=wire.dev, rate=rate) for c in PARENTS[name]])


def mbit_per_s(arrivals):
    bits = 8 * sum(got.size for got in arrivals[:-1])
    return 1000 * bits / (arrivals[-1].time_ns - arrivals[0].time_ns)


@ktap.variants(1, 777, 10_000, 100_000)
def test_rate__every_frame_leaves_on_time(mbit):
    """No error builds up, even where a frame is shorter than any timer."""
    ktap.need_virtual_time()
    rng = random.Random(mbit)
    with lone_wire() as wire:
        wire.hold("limit 2000p")
        for _ in range(20):
            wire.send(frame(rng.randint(64, FULL)), 50)
        wire.qdisc("change", f"rate {mbit}mbit")
        got = wire.receive()
        ktap.eq(len(got), 1000, "frames")
        ktap.eq(wire.stats()["late_us"], 0, "link time lost")
    ahead = itertools.accumulate((arrival.size for arrival in got), initial=0)
    errors = [a.time_ns - 8000 * n / mbit for a, n in zip(got, ahead)]
    ktap.le(max(errors) - min(errors), CLOCK_ERROR_NS, "spread of the error in ns")


def test_rate__fractions_of_a_nanosecond_add_up():
    """Each of these frames takes 0.992 ns."""
    ktap.need_virtual_time()
    with lone_wire() as wire:
        wire.hold("limit 8000p")
        wire.send(frame(124), 8000)
        wire.qdisc("change", "rate 1tbit")
        got = wire.receive()
    ktap.eq(len(got), 8000, "frames")
    took_ns = got[-1].time_ns - got[0].time_ns
    ktap.le(abs(took_ns - 7935), CLOCK_ERROR_NS, "error in ns")


def test_rate__idle_link_earns_no_burst():
    ktap.need_virtual_time()
    with lone_wire() as wire:
        wire.qdisc("add", "rate 100mbit")
        time.sleep(1)
        wire.send(frame(1250), 10)
        got = wire.receive()
        ktap.eq(len(got), 10, "frames")
        for one, other in ktap.steps(got):
            gap_ns = other.time_ns - one.time_ns
            ktap.le(abs(gap_ns - 100_000), CLOCK_ERROR_NS, "error of a gap in ns")


def test_rate__whole_bundle_is_charged_for_every_header():
    ktap.need_virtual_time()
    with lone_wire() as wire:
        wire.qdisc("add", "rate 100mbit no_split_gso")
        wire.send(frame(1250, segments=10), 2)
        one, other = wire.receive()
        gap_ns = other.time_ns - one.time_ns
        ktap.le(abs(gap_ns - 1_000_000), CLOCK_ERROR_NS, "error of the gap in ns")


def test_rate__catches_up_one_millisecond_after_a_stall():
    ktap.need_virtual_time()
    tbf = "dev port root handle 1: tbf limit 1mb"
    with lone_wire() as wire:
        wire.ns.batch("tc", [f"qdisc add {tbf} rate 8kbit burst 1300"])
        wire.qdisc("add", "rate 100mbit", at="parent 1:1")
        wire.send(frame(1250), 100)
        time.sleep(0.3)
        wire.receive()
        wire.ns.batch("tc", [f"qdisc change {tbf} rate 100gbit burst 1mb"])
        wire.send(frame(1250))
        got = wire.receive()
        burst = sum(a.time_ns - got[0].time_ns < 50_000 for a in got)
        # Ten for the millisecond, one that is due, and one that tbf had peeked at.
        ktap.eq(burst, 12, "frames sent at once")
        ktap.between(wire.stats()["late_us"], 495_000, 505_000, "link time lost")


@ktap.variants(shaped=True, under_tbf=False)
def test_idle__is_the_time_with_nothing_to_send(shaped):
    ktap.need_virtual_time()
    with lone_wire() as wire:
        if shaped:
            wire.qdisc("add", "rate 10mbit")
        else:
            tbf = "tbf rate 10mbit burst 1251 limit 1mb"
            wire.ns.batch("tc", [f"qdisc add dev port root handle 1: {tbf}"])
            wire.qdisc("add", at="parent 1:1")
        for _ in range(3):
            wire.send(frame(1250), 50)
            time.sleep(0.2)
        stats = wire.stats()
    # A frame takes 1 ms. Only dcmark's own shaper knows when the last one ends.
    busy_us = 3 * (50_000 if shaped else 49_000)
    ktap.between(stats["elapsed_us"], 600_000, 610_000, "time elapsed")
    ktap.le(abs(stats["elapsed_us"] - stats["idle_us"] - busy_us), 50, "error in us")


@ktap.variants(*PARENTS)
@ktap.variants("split_gso", "no_split_gso")
def test_parent__keeps_its_rate_and_its_backlog(parent, option):
    mbit = 10 if ktap.virtual_time() else 2 / ktap.slowdown()
    with lone_wire() as wire:
        add_parent(wire, parent, mbit)
        wire.qdisc("add", f"limit 302p threshold 20p {option}", at="parent 1:1")
        wire.send(frame(segments=4), 100)
        lengths = [int(packets) for _, packets in wire.backlogs()]
        ktap.ge(min(lengths), 75 if ktap.virtual_time() else 50, "packets queued")
        # ets holds one more, which it has dequeued for tbf to look at.
        ktap.eq(max(lengths) - min(lengths), parent == "ets", "difference in backlog")

        got = wire.receive()
        # Skip the parent's first burst.
        ktap.between(
            mbit_per_s(got[len(got) // 4 :]), 0.95 * mbit, 1.005 * mbit, "Mbit/s"
        )
        ktap.eq(got[-1].ecn, Ecn.CE, "ECN field of the last frame")
        ktap.eq(set(wire.backlogs()), {("0b", "0")}, "backlogs")


@ktap.variants(*PARENTS)
def test_parent__lets_a_slower_child_set_the_pace(parent):
    ktap.need_virtual_time()
    with lone_wire() as wire:
        add_parent(wire, parent)
        wire.qdisc("add", "rate 5mbit", at="parent 1:1")
        wire.send(frame(), 50)
        got = wire.receive()
        ktap.eq(len(got), 50, "frames")
        ktap.between(mbit_per_s(got), 4.99, 5.01, "Mbit/s")


def test_parent__mq_has_one_for_each_queue():
    with lone_wire(queues=2) as wire:
        lines = ["qdisc add dev port root handle 1: mq", "qdisc add dev port clsact"]
        for queue, protocol in enumerate(("ip", "ipv6")):
            lines += [
                f"qdisc add dev port parent 1:{queue + 1} dcmark"
                f" rate 8kbit threshold {2 + queue}p",
                f"filter add dev port egress protocol {protocol} matchall"
                f" action skbedit queue_mapping {queue}",
            ]
        wire.ns.batch("tc", lines)
        wire.send(frame(), 10)
        wire.send(frame(ipv6=True), 10)
        queues = [q for q in wire.ns.qdiscs("port") if q["kind"] == "dcmark"]
        marks = {queue["parent"]: queue["marks"] for queue in queues}
        ktap.eq(marks, {"1:1": 6, "1:2": 5}, "marks")


if __name__ == "__main__":
    ktap.main()
