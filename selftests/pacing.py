#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""dctcp_ext spreads its window out on a long path with a shallow port."""

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Flag
from dclib.testing.peer import DEV, MSS, Offer, Peer

LONG_US = 1000
SHORT_US = 80
BACK_TO_BACK_US = 5


def bundling_peer():
    ktap.need_virtual_time("it tells bursts apart by microseconds")
    peer = Peer(route="initcwnd 40")
    peer.ns.run("ip", "link", "set", DEV, "gso_max_segs", 64)
    return peer


def lose_one(flow, rtt_us):
    flow.write(40 * MSS)
    lost, *rest = flow.collect(rtt_us)
    flow.ack(lost.seq, sack=[(lost.end, rest[-1].end)])
    ktap.eq([s.seq for s in flow.collect(rtt_us)], [lost.seq], "segments resent")
    flow.ack()


def bursts(flow, rtt_us):
    """Send 16 segments; return the size of each burst, and the time taken."""
    flow.write(16 * MSS)
    sent = flow.collect(rtt_us)
    flow.ack()
    ktap.eq(len(sent), 16, "segments in one round trip")
    sizes = [1]
    for earlier, later in ktap.steps(sent):
        if later.time_us - earlier.time_us > BACK_TO_BACK_US:
            sizes.append(0)
        sizes[-1] += 1
    return sizes, sent[-1].time_us - sent[0].time_us


def test_long_path__is_paced_in_pairs_after_a_loss():
    with bundling_peer() as peer:
        flow = peer.connect(rtt_us=LONG_US)
        lose_one(flow, LONG_US)
        sizes, taken_us = bursts(flow, LONG_US)
        ktap.eq(sizes, [2] * 8, "bursts")
        ktap.between(taken_us, 0.4 * LONG_US, 0.8 * LONG_US, "time for 16 of 20")


def test_long_path__is_not_paced_before_a_loss():
    with bundling_peer() as peer:
        flow = peer.warm_flow(rtt_us=LONG_US)
        ktap.eq(bursts(flow, LONG_US)[0], [16], "bursts")


@ktap.variants(without_delay=(LONG_US, True), with_delay=(2 * LONG_US, False))
def test_long_path__is_paced_after_a_mark_with_no_queue(case):
    marked_rtt_us, paced = case
    with bundling_peer() as peer:
        flow = peer.connect(rtt_us=LONG_US)
        flow.write(2 * MSS)
        flow.round_trip(marked_rtt_us, ece=True)
        flow.warm_up(rounds=2, rtt_us=LONG_US)
        sizes, _ = bursts(flow, LONG_US)
        ktap.eq(len(sizes) > 3, paced, f"pacing, with bursts of {sizes}")


def test_short_path__is_not_paced():
    with bundling_peer() as peer:
        flow = peer.connect(rtt_us=SHORT_US)
        lose_one(flow, SHORT_US)
        ktap.eq(bursts(flow, SHORT_US)[0], [16], "bursts")


def batched_flow(peer, late_us):
    """A flow whose last ACK of each flight has been late."""
    peer.sysctl({"net.fine_rto.min_us": 5000})
    flow = peer.connect(rtt_us=SHORT_US)
    for _ in range(4):
        flow.write(3 * MSS)
        first, second, third = flow.collect(SHORT_US)[-3:]
        flow.ack(first.end)
        flow.ack(second.end)
        flow.collect(late_us)
        flow.ack(third.end)
    return flow


@ktap.variants(batched=(300, True), even=(0, False))
def test_batched_acks__are_paced_over_their_period(case):
    late_us, paced = case
    with bundling_peer() as peer:
        flow = batched_flow(peer, late_us)
        sizes, _ = bursts(flow, 400)
        ktap.eq(len(sizes) > 3, paced, f"pacing, with bursts of {sizes}")
        flow.warm_up(rounds=8, rtt_us=SHORT_US)
        ktap.eq(bursts(flow, SHORT_US)[0], [16], "bursts, once ACKs are even")


@ktap.variants(batch=(400, True), queue=(1500, False))
def test_batched_acks__excuse_no_longer_queue_than_a_cards_delay(case):
    """Slow start still waits behind a queue in the sender's own host."""
    rtt_us, grows = case
    with bundling_peer() as peer:
        flow = batched_flow(peer, 400)
        before = flow.info().cwnd
        flow.write(500 * MSS)
        for _ in range(2):
            flow.round_trip(rtt_us)
        ktap.eq(flow.info().cwnd > before + 4, grows, f"growth from {before}")


def test_pacing__ends_when_the_loss_is_forgotten():
    with bundling_peer() as peer:
        flow = peer.connect(rtt_us=LONG_US)
        lose_one(flow, LONG_US)
        flow.warm_up(rounds=260, rtt_us=LONG_US)
        ktap.eq(bursts(flow, LONG_US)[0], [16], "bursts")


def test_pacing__ends_with_a_change_of_algorithm():
    with bundling_peer() as peer:
        flow = peer.connect(rtt_us=LONG_US)
        lose_one(flow, LONG_US)
        ktap.le(max(bursts(flow, LONG_US)[0]), 2, "largest burst")
        sockinfo.set_algorithm(flow.sock, "reno")
        ktap.eq(bursts(flow, LONG_US)[0], [16], "bursts")


def test_pacing__needs_a_measured_round_trip():
    """Without timestamps, nothing that was sent twice can be timed."""
    with Peer(sysctl={"net.ipv4.tcp_ecn_fallback": 0}, grain_us=LONG_US) as peer:
        flow = peer.flow(peer.new_socket("dctcp_ext"), Offer(timestamps=False))
        flow.sock.connect_ex(flow.remote)
        flow.expect(), flow.expect()
        flow.send_syn(Flag.ACK | Flag.ECE)
        ktap.eq(sockinfo.algorithm(flow.sock), "dctcp_ext")
        flow.write(40 * MSS)
        flow.collect()
        while flow.expect().seq:
            pass
        flow.ack(MSS)
        for _ in range(20):
            flow.round_trip(LONG_US)
        ktap.eq(flow.acked, 40 * MSS, "bytes through in 20 round trips")


if __name__ == "__main__":
    ktap.main()
