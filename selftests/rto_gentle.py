#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""The default backoff, as Documentation/design.rst describes it."""

import socket

from dclib.net import sockinfo
from dclib.testing import clock, ktap
from dclib.testing.packet import Ecn
from dclib.testing.peer import MSS, RTT_US, Offer, Peer

SLACK_US = 5
NO_JITTER = {"net.fine_rto.jitter_pct": 0, "net.fine_rto.min_us": 200}


def lose_one(flow):
    """Have the flow lose a segment, and repair it by SACK."""
    flow.write(4 * MSS)
    lost, *rest = flow.collect(RTT_US)
    flow.ack(lost.seq, sack=[(lost.end, rest[-1].end)])
    flow.collect(RTT_US)
    flow.ack()


def test_modes__follow_the_evidence():
    with Peer() as peer:
        flow = peer.connect()
        ktap.eq(flow.mode(), "cold")
        flow.warm_up(rounds=1)
        ktap.eq(flow.mode(), "clear")
        flow.write(2 * MSS)
        flow.round_trip(ece=True)
        ktap.eq(flow.mode(), "marked")
        flow.warm_up(rounds=3)
        lose_one(flow)
        flow.warm_up(rounds=2)
        ktap.eq(flow.mode(), "lossy")
        flow.warm_up(rounds=16)
        ktap.eq(flow.mode(), "clear")


def test_modes__an_outage_is_the_kernels_until_an_ack():
    with Peer(grain_us=None) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        flow.collect(450_000)
        ktap.eq(flow.mode(), "kernel")
        ktap.eq(peer.ns.counters("fine_rto")["kernel_timeouts"], 1, "kernel_timeouts")
        flow.ack()
        ktap.true(flow.mode() != "kernel", "the kernel's timer is still in charge")


def test_slow_handshake__is_forgotten_after_a_flight():
    ktap.need_virtual_time()
    with Peer(grain_us=1000) as peer:
        flow = peer.connect(rtt_us=20_000)
        flow.warm_up(rounds=1, rtt_us=1000)
        ktap.le(flow.timer()["rto_us"], 5000, "RTO")


def test_hole__is_repaired_within_a_timeout():
    """One SACK is too few for a fast retransmit, and RACK's timer counts ticks."""
    ktap.need_virtual_time()
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        first, second = flow.collect(RTT_US)
        flow.ack(first.seq, sack=[(second.seq, second.end)])
        rto_us = flow.timer()["rto_us"]
        again = flow.expect()
        ktap.between(again.time_us - first.time_us, RTT_US, rto_us + SLACK_US, "wait")
        ktap.eq((again.seq, flow.info().ca_state), (first.seq, sockinfo.CA_RECOVERY))


def lone_segment_acks(flow):
    flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    flow.send(MSS)
    return sum(each.ack == flow.sent for each in flow.collect(5000))


def test_delack__spares_a_lone_segment_in_mid_message():
    """If the next is lost, a stock sender probes soon only while both are unacked."""
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = peer.connect("cubic_fine")
        for _ in range(10):
            flow.send(MSS)
            flow.send(MSS)
            flow.collect(500)
            flow.sock.recv(2 * MSS)
        flow.collect(100_000)
        ktap.eq(lone_segment_acks(flow), 0, "ACKs within 5 ms")

        # Only a sender with a fine timer resends it this soon.
        flow.sent -= MSS
        flow.send(MSS)
        flow.collect(1000)
        flow.sock.recv(MSS)
        ktap.eq(lone_segment_acks(flow), 1, "ACKs after a duplicate")


def test_delack__is_a_quarter_for_marked_data():
    ktap.need_virtual_time()
    with Peer(sysctl={"net.fine_rto.delack_us": 400}) as peer:
        flow = peer.accept()
        for _ in range(2):
            flow.collect(1000)
            flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
            flow.send(100, Ecn.CE)
        wait = flow.expect().time_us - flow.sent_at_us
        ktap.between(wait, 100 - SLACK_US, 100 + SLACK_US, "delay")


@ktap.variants(bulk=(100, MSS, 400), its_end=(100, 300, 100), brief=(30, MSS, 100))
def test_delack__is_four_times_as_long_within_a_bulk_transfer(case):
    ktap.need_virtual_time()
    segments, last, due = case
    with Peer(sysctl={"net.fine_rto.delack_us": 100}) as peer:
        flow = peer.accept()
        # While its window grows, Linux acknowledges every segment.
        flow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * MSS)
        while flow.sent < segments * MSS or flow.log[-1].ack != flow.sent:
            flow.send(MSS)
            flow.sock.recv(MSS)
            flow.collect(10)
        flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        flow.send(last)
        wait = flow.expect().time_us - flow.sent_at_us
        ktap.between(wait, due - SLACK_US, due + SLACK_US, "delay")


@ktap.variants("reno_fine", "cubic_fine")
def test_delack__needs_no_ecn(algorithm):
    with Peer(sysctl={"net.fine_rto.delack_us": 200}) as peer:
        flow = peer.accept(algorithm, Offer(ecn=False))
        for _ in range(4):
            flow.collect(400)
            flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
            flow.send(100, Ecn.NOT_ECT)
            clock.on_time(flow.expect().time_us - flow.sent_at_us, 200, "delay")


def test_first_flight__resends_its_tail_once_and_then_its_head():
    with Peer() as peer:
        flow = peer.connect()
        flow.write(3 * MSS)
        flow.collect()
        ktap.eq([flow.expect().seq // MSS for _ in range(3)], [2, 0, 0], "resent")


def test_probes__are_new_data_and_leave_the_window_alone():
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.connect()
        flow.write(30 * MSS)
        flow.collect()
        probes = [flow.expect().seq // MSS for _ in range(4)]
        ktap.eq(probes, list(range(10, 14)), "segments sent as probes")
        ktap.eq((flow.info().cwnd, flow.info().total_retrans), (10, 0))
        ktap.eq(flow.expect().seq, 0, "segment sent after the last probe")
        counters = peer.ns.counters("fine_rto")
        ktap.eq((counters["probes"], counters["timeouts"]), (4, 1), "counters")


if __name__ == "__main__":
    ktap.main()
