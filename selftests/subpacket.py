#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""A window below one packet: entered under marks, and left when they end."""

from dclib import ktap, sockinfo
from dclib.peer import MSS, Peer, both_families, sleep_us

RTT_US = 200


def answer(flow, segments, ece):
    """ACK each segment an RTT after it left; return the segments to an RTT."""
    start_us = flow.peer.capture.now_us()
    for _ in range(segments):
        segment = flow.expect()
        sleep_us(segment.time_us + RTT_US - flow.peer.capture.now_us())
        flow.ack(max(flow.acked, segment.end), ece=ece)
    return segments * RTT_US / (flow.peer.capture.now_us() - start_us)


def congested(peer):
    """A long transfer under steady marks. A short one is never slowed."""
    flow = peer.connect(rtt_us=RTT_US)
    flow.write(2000 * MSS)
    answer(flow, 400, ece=True)
    return flow


@both_families
def test_marks__slow_a_flow_below_a_packet_an_rtt(family):
    with Peer(family) as peer:
        flow = congested(peer)
        ktap.le(answer(flow, 30, ece=True), 0.7, "segments an RTT")
        ktap.ge(peer.ns.counters("dctcp_ext")["subpacket_entries"], 1, "entries")
        ktap.eq(flow.info().total_retrans, 0, "retransmissions")


@ktap.variants("net.dctcp_ext.subpacket", "net.fine_rto.enabled")
def test_switched_off__frees_a_slowed_flow(name):
    with Peer() as peer:
        flow = congested(peer)
        peer.ns.sysctl({name: 0})
        answer(flow, 5, ece=True)
        ktap.ge(answer(flow, 30, ece=True), 0.9, "segments an RTT")


def test_marks__never_stop_a_flow():
    with Peer() as peer:
        flow = congested(peer)
        answer(flow, 300, ece=True)
        ktap.ge(answer(flow, 10, ece=True), RTT_US / 100_000, "segments an RTT")


def test_recovery__follows_when_the_marks_end():
    with Peer() as peer:
        flow = congested(peer)
        answer(flow, 100, ece=False)
        ktap.ge(answer(flow, 30, ece=False), 4, "segments an RTT")


def test_recovery__follows_a_change_of_algorithm():
    with Peer() as peer:
        flow = congested(peer)
        sockinfo.set_algorithm(flow.sock, "reno")
        answer(flow, 40, ece=False)
        flow.collect(RTT_US)
        flow.ack()
        ktap.ge(len(flow.collect()), 6, "segments sent in one burst")


@ktap.variants(one=(1, 2), several=(4, 1))
def test_timeouts__hold_the_window_at_one_for_a_while(case):
    timeouts, cwnd = case
    with Peer(route="initcwnd 2") as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(200 * MSS)
        while peer.ns.snmp()["TcpExtTCPTimeouts"] < timeouts:
            flow.expect()
        flow.ack(ece=True)
        for _ in range(12):
            flow.round_trip(RTT_US, ece=True)
        ktap.eq(flow.info().cwnd, cwnd, "window")


def test_loss__is_repaired_by_the_fine_timer():
    with Peer() as peer:
        flow = congested(peer)
        lost, again = flow.expect(), flow.expect()
        ktap.eq(again.seq, lost.seq, "segment resent")
        ktap.between(again.time_us - lost.time_us, RTT_US, 50_000, "wait")


if __name__ == "__main__":
    ktap.main()
