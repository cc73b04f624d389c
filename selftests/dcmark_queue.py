#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""What dcmark marks, drops and counts, to the byte and to the packet."""

import struct
import time

from dclib.testing import ktap
from dclib.testing.dcmark import FULL, Wire, arp_frame, frame, lone_wire
from dclib.testing.packet import Ecn

families = ktap.variants(ipv4=False, ipv6=True)
DROP_CAUSES = ("drops_limit", "drops_nonect", "drops_pool", "drops_gso")


def marks(arrivals):
    """A picture of the frames: "M" for CE, "." for the rest."""
    return "".join("M" if got.ecn == Ecn.CE else "." for got in arrivals)


def expect_drops(wire, **causes):
    stats = wire.stats()
    ktap.eq({c: stats[c] for c in DROP_CAUSES if stats[c]}, causes, "drops by cause")
    ktap.eq(stats["drops"], sum(causes.values()), "all drops")


@families
@ktap.variants(
    bytes_at=("3000", "....MM"),
    bytes_below=("2999", "...MMM"),
    packets=("3p", "....MM"),
    zero=("0", ".MMMMM"),
)
def test_mark__starts_above_threshold(ipv6, case):
    threshold, expected = case
    with lone_wire() as wire:
        wire.hold(f"threshold {threshold}")
        wire.send(frame(1000, ipv6=ipv6), 6)
        ktap.eq(marks(wire.release()), expected, "marks")
        ktap.eq(wire.stats()["marks"], expected.count("M"), "marks counted")


def test_hold__outlasts_a_stall():
    """The other cases rely on it. Ten minutes is all but free in virtual time."""
    ktap.need_virtual_time("it takes minutes")
    with lone_wire() as wire:
        wire.hold()
        wire.send(frame(), 3)
        time.sleep(600)
        ktap.eq(len(wire.await_frames(0)), 0, "frames that have left")
        ktap.eq(len(wire.release()), 3, "frames that were held")


def test_mark__has_no_memory():
    """The first arrival after a long queue has drained is not marked."""
    with lone_wire() as wire:
        wire.hold("threshold 2p")
        wire.send(frame(), 200)
        ktap.eq(marks(wire.release()), "..." + "M" * 197, "marks")
        wire.send(frame())
        ktap.eq(marks(wire.await_frames(1)), ".", "marks after draining")


@families
def test_mark__follows_the_ecn_field(ipv6):
    sent = [Ecn.NOT_ECT, Ecn.ECT0, Ecn.ECT1, Ecn.CE]
    with lone_wire() as wire:
        wire.hold("threshold 3p")
        for ecn in sent * 2:
            wire.send(frame(ecn=ecn, ipv6=ipv6))
        wire.send(arp_frame())
        got = [arrival.ecn for arrival in wire.release()]
        ktap.eq(got, [*sent, Ecn.NOT_ECT, Ecn.CE, Ecn.CE, Ecn.CE, None], "ECN fields")
        stats = wire.stats()
        ktap.eq((stats["marks"], stats["unmarkable"]), (3, 2), "marks, unmarkable")


@ktap.variants(ect0=Ecn.ECT0, ect1=Ecn.ECT1)
def test_mark__keeps_the_ipv4_checksum(ecn):
    with lone_wire() as wire:
        wire.hold("threshold 0")
        wire.send(frame(ecn=ecn), 2)
        _, marked = wire.release()
        ktap.eq(marked.ecn, Ecn.CE, "ECN field")
        ktap.eq(sum(struct.unpack_from("!10H", marked.head)) % 0xFFFF, 0, "header sum")


def test_mark__spares_a_mirrored_copy():
    """Two queues hold clones of the same packets, and only one is above K."""
    with lone_wire() as wire, Wire(wire.ns, "mirror") as mirror:
        wire.hold("threshold 0")
        mirror.hold("threshold 100p")
        action = "action mirred egress mirror dev mirror"
        wire.ns.batch(
            "tc",
            [
                "qdisc add dev port clsact",
                f"filter add dev port egress matchall {action}",
            ],
        )
        wire.send(frame(), 3)
        ktap.eq(marks(wire.release()), ".MM", "marks")
        ktap.eq(marks(mirror.release()), "...", "marks on the copies")


@ktap.variants(bytes_at=("5000", 5), bytes_below=("4999", 4), packets=("5p", 5))
@ktap.variants(ect=frame(1000), not_ect=frame(1000, Ecn.NOT_ECT), arp=arp_frame(1000))
def test_drop__only_at_the_limit(case, data):
    limit, fits = case
    with lone_wire() as wire:
        wire.hold(f"limit {limit} threshold 0")
        wire.send(data, 8)
        ktap.eq(len(wire.release()), fits, "frames delivered")
        expect_drops(wire, drops_limit=8 - fits)


@families
@ktap.variants(bytes_at=("3000", 3), bytes_below=("2999", 2), packets=("3p", 3))
def test_drop__nonect_limit_spares_ect(ipv6, case):
    limit, fits = case
    with lone_wire() as wire:
        wire.hold(f"nonect_limit {limit}")
        ktap.eq(wire.send(frame(1000, Ecn.NOT_ECT, ipv6=ipv6), 5), fits, "not ECT")
        ktap.eq(wire.send(arp_frame(1000)), 0, "not IP")
        for ecn in Ecn.ECT0, Ecn.ECT1, Ecn.CE:
            ktap.eq(wire.send(frame(1000, ecn, ipv6=ipv6)), 1, ecn.name)
        expect_drops(wire, drops_nonect=6 - fits)


def test_drop__lowered_limit_loses_nothing_queued():
    with lone_wire() as wire:
        wire.hold("threshold 2p")
        wire.send(frame(), 10)
        wire.qdisc("change", "limit 4p")
        ktap.eq(wire.send(frame()), 0, "frames taken above the new limit")
        ktap.eq(len(wire.release()), 10, "frames delivered")


@families
@ktap.variants(bytes=3000, packets="3p")
def test_gso__split_marks_each_segment(ipv6, threshold):
    with lone_wire() as wire:
        wire.hold(f"threshold {threshold} limit 8p split_gso")
        wire.send(frame(1000, ipv6=ipv6, segments=10))
        got = wire.release()
        ktap.eq([arrival.size for arrival in got], [1000] * 8, "sizes")
        ktap.eq(marks(got), "....MMMM", "marks")
        expect_drops(wire, drops_limit=2)


@families
@ktap.variants(
    bytes_at=(5000, "..M"),
    bytes_below=(4999, ".MM"),
    packets_at=("5p", "..M"),
    packets_below=("4p", ".MM"),
)
def test_gso__whole_bundle_counts_as_its_segments(ipv6, case):
    threshold, expected = case
    with lone_wire() as wire:
        wire.hold(f"threshold {threshold} limit 19p no_split_gso")
        wire.send(frame(1000, ipv6=ipv6, segments=5), 4)
        ktap.eq(marks(wire.release()), expected, "marks on bundles")
        stats = wire.stats()
        ktap.eq(stats["marks"], 5 * expected.count("M"), "marks counted")
        ktap.eq(stats["peak_packets"], 15, "peak")


def test_gso__bundle_above_the_limit_is_split():
    """Or it could never pass, however often it were sent."""
    with lone_wire() as wire:
        wire.hold("limit 8000 no_split_gso")
        wire.send(frame(1000, segments=10))
        ktap.eq([got.size for got in wire.release()], [1000] * 8, "sizes")


def test_gso__bundle_that_cannot_be_split_is_counted():
    # After the TTL, name an IP protocol that the kernel cannot segment.
    bundle = frame(1000, segments=5).replace(bytes([64, 6]), bytes([64, 253]), 1)
    with lone_wire() as wire:
        wire.hold("split_gso")
        ktap.eq(wire.send(bundle), 0, "bundles taken")
        expect_drops(wire, drops_gso=1)


@ktap.variants(whole=("no_split_gso", 5, 5), split=("split_gso", 10, 8))
def test_stats__peak_is_the_longest_queue(case):
    """A bundle is all queued before any of it leaves, so this needs no hold()."""
    option, segments, fits = case
    with lone_wire() as wire:
        wire.qdisc("add", f"limit 8p {option}")
        wire.send(frame(1000, segments=segments))
        wire.await_frames(1)
        wire.send(frame(1000))
        stats = wire.stats()
    ktap.eq((stats["peak_bytes"], stats["peak_packets"]), (1000 * fits, fits), "peak")


def test_stats__histogram_in_packets():
    with lone_wire() as wire:
        wire.hold("threshold 20p")
        wire.send(frame(100), 99)
        stats = wire.stats()
    expected = [(n, n, 1) for n in range(16)]
    expected += [(n, n + 1, 2) for n in range(16, 32, 2)]
    expected += [(n, n + 3, 4) for n in range(32, 64, 4)]
    expected += [(n, n + 7, 8) for n in range(64, 96, 8)] + [(96, 99, 3)]
    got = [(b["from"], b["to"], b["count"]) for b in stats["histogram"]]
    ktap.eq(got, expected, "histogram")
    summary = [stats[key] for key in ("queue_p50", "queue_p99", "queue_unit")]
    ktap.eq(summary, [51, 99, "packets"], "percentiles")


def test_stats__histogram_in_bytes_up_to_the_last_bucket():
    bundle, count = 40 * FULL, 300
    with lone_wire() as wire:
        wire.hold("limit 20mb threshold 30kb no_split_gso")
        wire.send(frame(segments=40), count)
        stats = wire.stats()
    ktap.eq(stats["queue_unit"], "bytes", "unit")
    ktap.eq(stats["histogram"][-1]["from"], 16 << 20, "start of the last bucket")
    ktap.eq(stats["histogram"][-1]["to"], stats["peak_bytes"], "its end")
    ktap.eq(sum(b["count"] for b in stats["histogram"]), 40 * count, "arrivals")
    for bucket in stats["histogram"]:
        found = sum(bucket["from"] <= n * bundle <= bucket["to"] for n in range(count))
        ktap.eq(bucket["count"], 40 * found, f"arrivals from {bucket['from']}")


def test_stats__histogram_restarts_with_a_new_unit():
    with lone_wire() as wire:
        wire.hold("threshold 20p")
        wire.send(frame())
        wire.qdisc("change", "threshold 30p")
        ktap.eq(len(wire.stats()["histogram"]), 1, "buckets in use")
        wire.qdisc("change", "threshold 30kb")
        ktap.eq(wire.stats()["histogram"], [], "histogram")


if __name__ == "__main__":
    ktap.main()
