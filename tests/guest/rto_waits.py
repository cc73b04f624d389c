#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""How long the default backoff waits, in times that only a virtual clock keeps."""

import socket

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.clock import sleep_us
from dclib.testing.packet import Flag
from dclib.testing.peer import MSS, RTT_US, Offer, Peer
from rto_gentle import NO_JITTER, SLACK_US, lose_one

SECOND = 1_000_000


def waits(flow, count, segments=2):
    """Answer nothing; return the wait before each packet that the timer sends."""
    flow.write(segments * MSS)
    sent = flow.collect()[-1:] + [flow.expect() for _ in range(count)]
    return [later.time_us - earlier.time_us for earlier, later in ktap.steps(sent)]


def check_schedule(got, rto_us, divisor=1):
    """Three waits are an RTO. The others are the silence so far, or a part of it."""
    silence_us = 0
    for number, wait_us in enumerate(got):
        part_us = silence_us / divisor
        if silence_us < 50_000:
            part_us = min(part_us, silence_us / 2, 3000)
        due_us = max(rto_us, part_us * (number >= 3))
        ktap.between(wait_us, 0.99 * due_us - SLACK_US, due_us + SLACK_US, f"{got}")
        silence_us += due_us


def lose_tries(flow, tries):
    """Have the flow lose a pair of segments, until the timer has tried so often."""
    waits(flow, tries)
    flow.collect(RTT_US)
    flow.ack()


def test_retries__double_without_evidence_of_loss():
    """But for the 50 ms in which routes may be converging."""
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        rto_us = flow.timer()["rto_us"]
        ktap.between(rto_us, 12 * RTT_US, 1000, "RTO before any loss")
        *_, last_us = got = waits(flow, 22)
        check_schedule(got, rto_us)
        ktap.ge(last_us, 50_000, "the last wait")


def test_retries__of_a_first_flight_double_at_once():
    """A deep queue would get each of them."""
    with Peer(sysctl=NO_JITTER) as peer:
        *earlier, last = waits(peer.connect(), 6)
        ktap.ge(last, 0.98 * sum(earlier), f"the wait after {earlier}")


@ktap.variants(its_own=False, another_connections=True)
@ktap.variants(few=(5, 7), many=(12, 10))
def test_retries__stay_closer_the_more_tries_a_loss_has_taken(sibling, case):
    tries, divisor = case
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        lose_tries(peer.warm_flow() if sibling else flow, tries)
        rto_us = flow.timer()["rto_us"]
        check_schedule(waits(flow, 12), rto_us, divisor)


def test_retries__lost_before_a_delayed_ack_count_too():
    """The first to arrive is a duplicate, which shows that the others were lost."""
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        start = flow.highest
        waits(flow, 3, segments=1)
        flow.collect(RTT_US)
        flow.ack(sack=[(start, start + MSS)])
        flow = peer.warm_flow()
        rto_us = flow.timer()["rto_us"]
        check_schedule(waits(flow, 10), rto_us, 5)


def test_retries__end_within_50_packets_even_after_heavy_loss():
    with Peer(sysctl={"net.fine_rto.min_us": 50}) as peer:
        flow = peer.warm_flow()
        for tries in 5, 12, 24:
            lose_tries(flow, tries)
        flow.write(MSS)
        ktap.between(len(flow.collect(120e6)), 35, 50, "packets")


def test_retries__are_bounded_for_a_whole_destination():
    with Peer() as peer:
        flows = [peer.warm_flow(rounds=1) for _ in range(50)]
        for tries in 5, 12, 24:
            lose_tries(flows[0], tries)
        before = peer.ns.counters("fine_rto")["timeouts"]
        for flow in flows:
            flow.write(MSS)
        flows[0].collect(150_000)
        counters = peer.ns.counters("fine_rto")
        ktap.between(counters["timeouts"] - before, 64, 150, "timeouts of them all")
        ktap.ge(counters["withheld_retries"], 1000, "withheld_retries")

        flows[0].ack()
        flows[0].collect(200_000)
        timeouts = peer.ns.counters("fine_rto")["timeouts"] - before
        ktap.ge(timeouts, 160, "after an answer")


@ktap.variants(short=(50, 600), capped=(400, 1000), long=(2000, 2250))
def test_before_a_loss__the_wait_allows_for_a_queue(case):
    rtt_us, due_us = case
    with Peer(sysctl=NO_JITTER) as peer:
        for wait_us in waits(peer.connect(rtt_us=rtt_us), 2, segments=30):
            # The handshake takes a few microseconds more than was asked for.
            ktap.between(wait_us, due_us - SLACK_US, 1.2 * due_us, "wait")


def test_after_a_loss__the_wait_is_shorter_and_ends_in_a_recovery():
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        lose_one(flow)
        flow.write(2 * MSS)
        head = flow.collect()[0]
        again = flow.expect()
        ktap.eq((again.seq, flow.info().ca_state), (head.seq, sockinfo.CA_RECOVERY))
        ktap.between(again.time_us - head.time_us, 195, 205, "wait")


@ktap.variants(dsack=True, no_sack=False)
def test_late_ack__takes_back_the_loss_and_times_the_path(sack):
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.connect(offer=Offer(sack=sack, timestamps=False))
        flow.warm_up()
        flow.write(MSS)
        _, copy = flow.expect(), flow.expect()
        flow.collect(400)
        flow.ack()
        ktap.eq(flow.mode(), "lossy")
        flow.collect(5000)
        flow.ack(sack=[(copy.seq, copy.end)] if sack else [])
        ktap.eq((flow.mode(), flow.timer()["spurious"]), ("clear", 1))
        # Only one flight has shown it, so it is limited to 16 of the old RTT.
        ktap.ge(flow.timer()["rto_us"], 16 * RTT_US, "RTO")


def test_earlier_loss__outlasts_a_late_ack():
    """Otherwise the next lone segment that is lost could wait for a delayed ACK."""
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        lose_one(flow)
        flow.write(MSS)
        _, copy = flow.expect(), flow.expect()
        flow.collect(400)
        flow.ack()
        flow.ack(sack=[(copy.seq, copy.end)])
        ktap.eq((flow.mode(), flow.timer()["spurious"]), ("marked", 1))


def test_lost_acks__are_not_a_long_round_trip():
    """The data arrives, but for 30 ms nothing comes back."""
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        rto_us = flow.timer()["rto_us"]
        flow.write(2 * MSS)
        first, *_ = flow.collect(30_000)
        copy = flow.expect()
        sleep_us(RTT_US)
        flow.ack(sack=[(copy.seq, copy.end)], echo=first)
        ktap.eq(flow.timer()["spurious"], 1, "spurious timeouts")
        ktap.le(flow.timer()["rto_us"], rto_us, "RTO")


@ktap.variants(once=1, three_times=3)
def test_long_round_trip__is_believed_only_if_it_recurs(times):
    with Peer(sysctl=NO_JITTER) as peer:
        flow = peer.warm_flow()
        for _ in range(times):
            flow.write(2 * MSS)
            first, *_ = flow.collect(30_000)
            flow.ack(echo=first, ece=True)
        if times == 1:
            ktap.le(flow.timer()["rto_us"], 1500, "RTO right after it")
            ktap.eq(peer.ns.counters("fine_rto")["rtt_spikes"], 1, "rtt_spikes")
        flow.warm_up(rounds=2)
        believed = flow.timer()["rto_us"] > 1000
        ktap.eq(believed, times > 1, f"believed, with {flow.timer()}")


@ktap.variants(tail=(0, 1), more_to_send=(20, 1.8))
def test_progress__does_not_put_off_the_end_of_a_message(case):
    """The path is short, but its queue takes 2 ms."""
    more, rtos = case
    with Peer(sysctl=NO_JITTER | {"net.ipv4.tcp_early_retrans": 0}) as peer:
        flow = peer.connect()
        peer.sysctl({"net.fine_rto.min_us": 5000})
        flow.warm_up(8, 2000)
        peer.sysctl({"net.fine_rto.min_us": 200})
        flow.write((flow.info().cwnd + more) * MSS)
        first, *_ = flow.collect(0.8 * flow.timer()["rto_us"])
        flow.ack(first.end)
        flow.collect()
        waited = (flow.expect().time_us - first.time_us) / flow.timer()["rto_us"]
        ktap.between(waited, rtos - 0.1, rtos + 0.1, "RTOs waited")


def test_duplicates__are_followed_by_one_other_packet():
    """A firewall that last saw a run of equal packets soon forgets the flow."""
    with Peer() as peer:
        flow = peer.warm_flow()
        flow.write(MSS)
        first, *copies = [flow.expect() for _ in range(5)]
        flow.ack(echo=first)
        for copy in copies:
            flow.ack(sack=[(copy.seq, copy.end)])
        ktap.eq([s.length for s in flow.collect(1e6)], [0], "lengths of what follows")


def resent_at_ms(flow, segments, count=3):
    """When each retransmission by the kernel's own timeout leaves, in an outage."""
    flow.write(segments * MSS)
    start_us = flow.expect().time_us
    times = []
    while len(times) < count:
        segment = flow.expect()
        if flow.info().retransmits > len(times):
            times.append((segment.time_us - start_us) / 1000)
    flow.ack()
    return times


@ktap.variants("dctcp_ext", "cubic_fine")
@ktap.variants(1, 2)
def test_kernels_timeout__comes_when_it_would_with_stock_tcp(algorithm, segments):
    """It is what rehashes a flow, and so moves it off a dead path."""
    with Peer() as peer:
        stock = resent_at_ms(peer.warm_flow("cubic"), segments)
        got = resent_at_ms(peer.warm_flow(algorithm), segments)
    for time_ms, stock_ms in ktap.pairs(got, stock):
        # The timer wheel rounds up by as much as an eighth.
        ktap.between(time_ms, 0.87 * stock_ms - 30, 1.13 * stock_ms, f"one of {got}")


@ktap.variants("dctcp_ext", "cubic_fine")
def test_thin_stream__retries_as_steadily_as_with_stock_tcp(algorithm):
    def resent_ms(flow):
        resent_at_ms(flow, 1)  # Only a loss makes a stream count as thin.
        flow.warm_up(rounds=30)
        return resent_at_ms(flow, 1, count=7)

    with Peer(sysctl={"net.ipv4.tcp_thin_linear_timeouts": 1}) as peer:
        stock, got = (resent_ms(peer.warm_flow(name)) for name in ("cubic", algorithm))
    ktap.le(stock[-1] - stock[-2], 250, "stock TCP's last wait in ms")
    for time_ms, stock_ms in ktap.pairs(got, stock):
        ktap.between(time_ms, stock_ms - 50, stock_ms + 50, f"one of {got}")


def test_few_retries__count_from_the_kernels_first():
    """tcp_retries2=3 stands for 3 s, and the fourth retry comes after 3.2."""
    with Peer(sysctl={"net.ipv4.tcp_retries2": 3}) as peer:
        flow = peer.warm_flow()
        flow.write(MSS)
        flow.collect(2.5 * SECOND)
        ktap.true(Flag.RST not in flow.expect().flags, "reset")
        ktap.eq(flow.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), 0, "error")


if __name__ == "__main__":
    ktap.main()
