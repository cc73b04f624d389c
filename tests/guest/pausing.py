#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""A window below one packet: entered after loss, and left when marks end."""

import contextlib
import socket

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Flag
from dclib.testing.peer import MSS, Peer, both_families, classic
from subpacket import RTT_US, long_flow

# Each takes a sixth from the floor of two packets.
LOSSES = 8


def lose(flow, times=1, rtt_us=RTT_US):
    """Lose all that is sent, until the timer has resent so many segments."""
    wanted = flow.timer()["timeouts"] + times
    flow.expect()
    while flow.timer()["timeouts"] < wanted:
        flow.expect()
    flow.collect(rtt_us)
    flow.ack(ece=True)


def congested(peer, rtt_us=RTT_US, **options):
    """A long transfer that has also lost packets, and so pauses."""
    flow = long_flow(peer, rtt_us, **options)
    for _ in range(LOSSES):
        lose(flow, rtt_us=rtt_us)
    flow.answer(2, rtt_us, ece=True)
    return flow


def pause_us(flow, rtt_us=RTT_US):
    """How long the flow waits after the ACK that it has just had."""
    acked_at_us = flow.sent_at_us
    flow.answer(1, rtt_us, ece=True)
    return flow.log[-1].time_us - acked_at_us


@both_families
def test_marks__slow_a_flow_below_a_packet_an_rtt(family):
    with Peer(family, grain_us=RTT_US) as peer:
        flow = congested(peer)
        before = flow.info().total_retrans
        ktap.le(flow.answer(10, RTT_US, ece=True), 0.7, "segments an RTT")
        ktap.eq(flow.window_mode(), "pausing")
        ktap.ge(peer.ns.counters("dctcp_ext")["subpacket_entries"], 1, "entries")
        ktap.eq(flow.info().total_retrans, before, "retransmissions")


def test_spurious_timeouts__leave_the_floor_at_two_packets():
    with Peer(grain_us=RTT_US) as peer:
        flow = long_flow(peer, RTT_US)
        flow.answer(200, RTT_US, ece=True)
        for _ in range(LOSSES):
            wanted = flow.timer()["timeouts"] + 1
            while flow.timer()["timeouts"] < wanted:
                resent = flow.expect()
            flow.collect(RTT_US)
            flow.ack(ece=True, sack=[(resent.seq, resent.end)])
            flow.answer(4, RTT_US, ece=True)
        ktap.ge(flow.timer()["spurious"], LOSSES, "spurious timeouts")
        ktap.eq(flow.window_mode(), "steady")


def test_one_packet__asks_for_its_ack_at_once():
    """A cut sends CWR anyway, so look where there are no marks."""
    with Peer(grain_us=RTT_US) as peer:
        flow = congested(peer)
        for _ in range(4):
            flow.answer(1, RTT_US)
            ktap.true(Flag.CWR in flow.log[-1].flags, f"no CWR in {flow.log[-1]}")


def test_marks__without_loss_never_lengthen_the_pause():
    """They may come from flows that do not yield, which would take the port."""
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = congested(peer)
        peer.sysctl({"net.fine_rto.min_us": 100 * RTT_US})
        full_us = 10 * RTT_US
        before = flow.answer(30, full_us, ece=True)
        flow.answer(1000, full_us, ece=True)
        ktap.ge(flow.answer(30, full_us, ece=True), 1.1 * before, "segments an RTT")


def test_pause__is_a_small_part_of_the_transfer():
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = long_flow(peer)
        lose(flow)
        for _ in range(4):
            lose(flow, times=8)
        age_us = flow.sent_at_us - flow.log[0].time_us
        ktap.between(pause_us(flow), age_us / 24, age_us / 12, "pause")


def test_shut_out__a_new_flow_joins_the_crowd_with_the_longest_pause():
    """Its first ACK comes only after the kernel's timeout."""
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(400 * MSS)
        while flow.mode() != "kernel":
            flow.expect()
        flow.collect(RTT_US)
        flow.ack(MSS, ece=True)
        age_us = flow.sent_at_us - flow.log[0].time_us
        ktap.between(pause_us(flow), age_us / 24, age_us / 12, "pause")


def test_pause__is_not_for_the_end_of_a_transfer():
    with Peer(grain_us=RTT_US) as peer:
        congested(peer, segments=400)
        ktap.eq(peer.ns.counters("dctcp_ext")["subpacket_entries"], 0, "entries")


def test_pause__is_for_a_program_that_keeps_its_queue_short():
    with Peer(grain_us=RTT_US) as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 8 * MSS)
        for step in range(320):
            with contextlib.suppress(BlockingIOError):
                while flow.sock.send(bytes(MSS)):
                    pass
            if 300 <= step < 300 + LOSSES:
                lose(flow)
            else:
                flow.answer(1, RTT_US, ece=True)
        ktap.eq(flow.window_mode(), "pausing")


@ktap.variants("net.dctcp_ext.subpacket", "net.fine_rto.enabled")
def test_switched_off__frees_a_slowed_flow(name):
    with Peer(grain_us=RTT_US) as peer:
        flow = congested(peer)
        peer.ns.sysctl({name: 0})
        flow.answer(5, RTT_US, ece=True)
        ktap.ge(flow.answer(30, RTT_US, ece=True), 0.9, "segments an RTT")


def test_marks__never_stop_a_flow():
    """On this path the pause would pass 200 ms, but for its cap of 100."""
    ktap.need_virtual_time("it takes minutes")
    rtt_us = 5000
    with Peer() as peer:
        flow = long_flow(peer, rtt_us)
        lose(flow, rtt_us=rtt_us)
        for _ in range(10):
            lose(flow, times=4, rtt_us=rtt_us)
        pauses = [pause_us(flow, rtt_us) for _ in range(5)]
        ktap.between(max(pauses), 75_000, 125_000, "longest pause in us")


def test_recovery__follows_when_the_marks_end():
    with Peer(grain_us=RTT_US) as peer:
        flow = congested(peer)
        flow.answer(100, RTT_US)
        ktap.ge(flow.answer(30, RTT_US), 4, "segments an RTT")


def test_recovery__follows_a_change_of_algorithm():
    with Peer(grain_us=RTT_US) as peer:
        flow = congested(peer)
        sockinfo.set_algorithm(flow.sock, "reno")
        flow.answer(40, RTT_US)
        flow.collect(RTT_US)
        flow.ack()
        ktap.ge(len(flow.collect()), 6, "segments sent in one burst")


@ktap.variants(none=(0, 2), several=(4, 1))
def test_timeouts__hold_the_window_at_one_for_a_while(case):
    timeouts, cwnd = case
    with Peer(sysctl=classic(600), route="initcwnd 2", grain_us=RTT_US) as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(200 * MSS)
        while flow.timer()["timeouts"] < timeouts:
            flow.expect()
        flow.collect(RTT_US)
        flow.ack(ece=True)
        for _ in range(12):
            flow.round_trip(RTT_US, ece=True)
        ktap.eq(flow.info().cwnd, cwnd, "window")


def test_timeouts__and_marks_stop_the_growth_of_a_recovery():
    with Peer(route="initcwnd 20", grain_us=RTT_US) as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(20 * MSS)
        flow.collect()
        while flow.expect().seq:
            pass
        flow.collect(RTT_US)
        flow.ack(MSS, ece=True)
        flights = [len(flow.round_trip(RTT_US, ece=True)) for _ in range(5)]
        ktap.le(max(flights), 2, "largest flight")


def test_loss__is_repaired_by_the_fine_timer():
    with Peer(grain_us=RTT_US) as peer:
        flow = congested(peer)
        lost, again = flow.expect(), flow.expect()
        ktap.eq(again.seq, lost.seq, "segment resent")
        ktap.between(again.time_us - lost.time_us, RTT_US, 50_000, "wait")


if __name__ == "__main__":
    ktap.main()
