#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""A short flow grows fast into an idle link, as the last of an incast must."""

from dclib.testing import ktap
from dclib.testing.peer import MSS, Peer

EMPTY_US, QUEUED_US = 100, 400
BRIEF = "growth is fast only for 100 ms"


def in_an_incast(peer, queued_us=QUEUED_US, rounds=4, segments=200):
    """A flow that marks have held to two packets a round trip."""
    flow = peer.connect(rtt_us=EMPTY_US)
    flow.write(segments * MSS)
    for _ in range(rounds):
        flow.round_trip(queued_us, ece=True)
    return flow


def growth(flow, rtt_us):
    """What five round trips with no mark add to the window."""
    before = flow.info().cwnd
    for _ in range(5):
        flow.round_trip(rtt_us)
    return flow.info().cwnd - before


def test_drained_queue__doubles_the_window_until_the_message_ends():
    ktap.need_virtual_time(BRIEF)
    with Peer(grain_us=EMPTY_US / 2) as peer:
        flow = in_an_incast(peer)
        ktap.ge(growth(flow, EMPTY_US), 12, "growth")
        most = 0
        while flight := flow.round_trip(EMPTY_US):
            most = max(most, len(flight))
        ktap.between(flow.info().cwnd, 2, most / 3, "window for the next message")


def test_standing_queue__grows_as_reno():
    with Peer(grain_us=EMPTY_US / 2) as peer:
        ktap.between(growth(in_an_incast(peer), QUEUED_US), 3, 5, "growth")


def test_long_path__keeps_the_window_for_the_next_message():
    """Its marks came with no delay, so no queue of others is in the way."""
    ktap.need_virtual_time("a path is long from 128 us")
    with Peer() as peer:
        flow = peer.connect(rtt_us=1000)
        flow.write(200 * MSS)
        flow.answer(20, 1000, ece=True)
        flow.answer(180, 1000)
        ktap.ge(flow.info().cwnd, 30, "window for the next message")


@ktap.variants(idle=(1000, "ramp"), busy=(1300, "steady"))
def test_long_path__is_idle_only_with_almost_no_delay(case):
    ktap.need_virtual_time("a path is long from 128 us")
    rtt_us, mode = case
    with Peer(sysctl={"net.fine_rto.min_us": 5000}) as peer:
        flow = peer.connect(rtt_us=1000)
        flow.write(200 * MSS)
        for _ in range(4):
            flow.round_trip(2000, ece=True)
        growth(flow, rtt_us)
        ktap.eq(flow.window_mode(), mode)


@ktap.variants(short=(EMPTY_US, "batched"), long=(2 * EMPTY_US, "steady"))
def test_uneven_rtts__are_a_queue_on_a_long_path(case):
    ktap.need_virtual_time("a path is long from 128 us")
    path_us, mode = case
    with Peer(sysctl={"net.fine_rto.min_us": 5000}) as peer:
        flow = peer.connect(rtt_us=path_us)
        flow.write(200 * MSS)
        flow.round_trip(4 * path_us, ece=True)
        for times in (2, 6) * 3:
            flow.round_trip(times * path_us)
        ktap.eq(flow.window_mode(), mode)


@ktap.variants(batched=(300, "batched"), even=(0, "steady"))
def test_batched_acks__are_covered_despite_marks(case):
    """Every other flight has a mark, and the ACKs of the rest may come late."""
    ktap.need_virtual_time(BRIEF)
    late_us, mode = case
    sysctl = {"net.dctcp_ext.alpha_init": 64, "net.fine_rto.min_us": 2000}
    with Peer(sysctl=sysctl, grain_us=EMPTY_US / 2) as peer:
        flow = peer.connect(rtt_us=EMPTY_US)
        flow.write(2000 * MSS)
        for number in range(7):
            flight = flow.collect(EMPTY_US + late_us * (number % 2))
            for index, segment in enumerate(flight):
                flow.ack(segment.end, ece=index == 0 and number % 2 == 0)
        ktap.eq(flow.window_mode(), mode)
        ktap.eq(flow.info().cwnd > 20, mode == "batched", f"growth: {flow.info()}")


def test_long_flow__grows_as_reno():
    with Peer(grain_us=EMPTY_US / 2) as peer:
        flow = in_an_incast(peer, rounds=35, segments=2000)
        ktap.between(growth(flow, EMPTY_US), 1, 5, "growth")


def test_wide_area_flow__grows_as_reno():
    with Peer(grain_us=None) as peer:
        flow = peer.connect(rtt_us=30_000)
        flow.write(200 * MSS)
        for _ in range(4):
            flow.round_trip(60_000, ece=True)
        ktap.between(growth(flow, 30_000), 3, 5, "growth")


def test_switched_off__grows_as_reno():
    with Peer(sysctl={"net.dctcp_ext.subpacket": 0}, grain_us=EMPTY_US / 2) as peer:
        ktap.between(growth(in_an_incast(peer), EMPTY_US), 3, 5, "growth")


if __name__ == "__main__":
    ktap.main()
