#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""The default backoff, as Documentation/design.rst describes it."""

import itertools
import socket

from dclib import ktap, sockinfo
from dclib.packet import Ecn
from dclib.peer import MSS, RTT_US, Peer

SLACK_US = 5
NO_JITTER = {"net.fine_rto.jitter_pct": 0, "net.fine_rto.min_us": 200}


def test_wait__is_level_then_grows():
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        due = flow.timer()["rto_us"]
        flow.write(2 * MSS)
        sent = flow.collect()[-1:] + [flow.expect() for _ in range(30)]
        growth = [1] * 8 + [9 / 8] * 12 + [5 / 4] * 10
        for (earlier, later), factor in zip(
            itertools.pairwise(sent), growth, strict=True
        ):
            wait = later.time_us - earlier.time_us
            ktap.between(wait, 0.98 * due - SLACK_US, due + SLACK_US, "wait")
            due *= factor


@ktap.variants(short=(50, (1200, 600, 600, 600)), long=(400, (2000, 4000, 8000, 9600)))
def test_first_flight__waits_longer_on_a_long_path(case):
    rtt_us, waits = case
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.connect(rtt_us=rtt_us)
        flow.write(30 * MSS)
        sent = flow.collect()[-1:] + [flow.expect() for _ in waits]
        for (earlier, later), due in zip(itertools.pairwise(sent), waits, strict=True):
            # The handshake takes a few microseconds more than was asked for.
            wait = later.time_us - earlier.time_us
            ktap.between(wait, due - SLACK_US, 1.2 * due, "wait")


def test_probes__are_new_data_and_leave_the_window_alone():
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.connect()
        flow.write(30 * MSS)
        flow.collect()
        probes = [flow.expect().seq // MSS for _ in range(8)]
        ktap.eq(probes, list(range(10, 18)), "segments sent as probes")
        ktap.eq((flow.info().cwnd, flow.info().total_retrans), (10, 0))
        ktap.eq(flow.expect().seq, 0, "segment sent after the last probe")
        counters = peer.ns.counters("fine_rto")
        ktap.eq((counters["probes"], counters["timeouts"]), (8, 1), "counters")


def test_after_a_loss__the_wait_is_shorter_and_ends_in_a_timeout():
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        ktap.ge(flow.timer()["rto_us"], 12 * RTT_US, "RTO before any loss")
        flow.write(4 * MSS)
        lost, *rest = flow.collect(RTT_US)
        flow.ack(lost.seq, sack=[(lost.end, rest[-1].end)])
        flow.collect(RTT_US)
        flow.ack()

        flow.write(2 * MSS)
        head = flow.collect()[0]
        again = flow.expect()
        ktap.eq((again.seq, flow.info().ca_state), (head.seq, sockinfo.CA_LOSS))
        ktap.between(again.time_us - head.time_us, 195, 205, "wait")


@ktap.variants(100, 300)
def test_reordering_window__is_min_us(min_us):
    with Peer(sysctl={"net.fine_rto.min_us": min_us}) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        first, second = flow.collect(RTT_US)
        flow.ack(first.seq, sack=[(second.seq, second.end)])
        again = flow.expect()
        wait = again.time_us - flow.sent_at_us
        ktap.between(wait, min_us - SLACK_US, min_us + SLACK_US, "wait")
        ktap.eq((again.seq, flow.info().ca_state), (first.seq, sockinfo.CA_RECOVERY))
        ktap.eq(flow.timer()["timeouts"], 0, "timeouts")


def test_delack__is_a_quarter_for_sparse_marked_data():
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


if __name__ == "__main__":
    ktap.main()
