#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""How the window grows: fast into an idle path, and slowly into a queue."""

from dclib.testing import ktap
from dclib.testing.peer import MSS, Peer

EMPTY_US, QUEUED_US = 200, 800
BRIEF = "growth is fast only for 100 ms"
PATIENT = {"net.fine_rto.min_us": 5000}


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


def idle_flow(peer, idle_us):
    """A flow with a window of 80, which has just written after a rest."""
    flow = peer.connect(rtt_us=EMPTY_US)
    flow.write(70 * MSS)
    for _ in range(3):
        flow.round_trip(EMPTY_US)
    flow.collect(idle_us)
    flow.write(200 * MSS)
    return flow


def test_drained_queue__doubles_the_window():
    ktap.need_virtual_time(BRIEF)
    with Peer(grain_us=EMPTY_US / 2) as peer:
        ktap.ge(growth(in_an_incast(peer), EMPTY_US), 12, "growth")
        ktap.eq(peer.ns.counters("dctcp_ext")["ramp_entries"], 1, "ramp_entries")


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


@ktap.variants(empty=(EMPTY_US, 40, 40), queued=(QUEUED_US, 11, 12))
def test_slow_start__waits_behind_a_queue(case):
    rtt_us, least, most = case
    with Peer(sysctl=PATIENT, grain_us=EMPTY_US / 2) as peer:
        flow = peer.connect(rtt_us=EMPTY_US)
        flow.write(500 * MSS)
        flights = [len(flow.round_trip(rtt_us)) for _ in range(3)]
        ktap.between(flights[-1], least, most, f"the last of {flights}")
        flights = [len(flow.round_trip(EMPTY_US)) for _ in range(2)]
        ktap.eq(flights[1], 2 * flights[0], "flight, once the queue has gone")


@ktap.variants(brief=(500, 80), one=(3000, 40), long=(50_000, 10))
def test_idle_window__halves_in_a_dozen_round_trips(case):
    idle_us, flight = case
    ktap.need_virtual_time()
    with Peer() as peer:
        ktap.eq(len(idle_flow(peer, idle_us).collect()), flight, "first flight")


def test_idle_window__is_kept_without_slow_start_after_idle():
    with Peer(sysctl=PATIENT | {"net.ipv4.tcp_slow_start_after_idle": 0}) as peer:
        ktap.eq(len(idle_flow(peer, 50_000).collect()), 80, "first flight")


def test_idle_window__starts_slowly_again():
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = idle_flow(peer, 50_000)
        ktap.eq([len(flow.round_trip(EMPTY_US)) for _ in range(3)], [10, 20, 40])


def test_long_flow__grows_as_reno():
    with Peer(grain_us=EMPTY_US / 2) as peer:
        flow = in_an_incast(peer, rounds=35, segments=2000)
        ktap.between(growth(flow, EMPTY_US), 1, 5, "growth")


def test_old_message__grows_as_reno():
    far = {"net.dctcp_ext.max_rtt_us": 100_000, "net.fine_rto.min_us": 100_000}
    with Peer(sysctl=far, grain_us=None) as peer:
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
