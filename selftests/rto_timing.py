#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""When the fine timer retransmits and acknowledges, as seen on the wire."""

import itertools
import socket
import statistics

from dclib.net import sockinfo
from dclib.testing import clock, ktap
from dclib.testing.clock import SLACK_US
from dclib.testing.packet import Ecn
from dclib.testing.peer import MSS, RTT_US, Offer, Peer, both_families, classic

RTO_US = 200
every_algorithm = ktap.variants("dctcp_ext", "reno_fine", "cubic_fine")
both_backoffs = ktap.variants("gentle", "classic")


def lose_tail(flow, retransmissions, segments=2):
    """Answer nothing; return the waits before each retransmission."""
    flow.write(segments * MSS)
    sent = flow.collect()[-1:] + [flow.expect() for _ in range(retransmissions)]
    return [b.time_us - a.time_us for a, b in ktap.steps(sent)]


@both_families
@every_algorithm
def test_classic__without_jitter_doubles_exactly(family, algorithm):
    with Peer(family, classic(RTO_US, jitter_pct=0)) as peer:
        # All the waits together must end before the kernel's own timeout.
        dues = [RTO_US << n for n in range(9) if RTO_US << n < peer.stock_rto_us / 2]
        waits = lose_tail(peer.warm_flow(algorithm), len(dues))
        for wait, due in ktap.pairs(waits, dues):
            clock.on_time(wait, due)


@ktap.variants(default={}, pct10={"jitter_pct": 10}, pct100={"jitter_pct": 100})
def test_classic__jitter_is_uniform_and_drawn_afresh(setting):
    """timeout = (RTO + rand(0..0.5) x RTO) x 2^backoff"""
    ktap.need_virtual_time()
    span = setting.get("jitter_pct", 50) / 100
    draws = []
    with Peer(sysctl=classic(2000, **setting)) as peer:
        for _ in range(40):
            flow = peer.connect()
            waits = lose_tail(flow, 5)
            flow.ack()
            draws.append([(w / (2000 << n) - 1) / span for n, w in enumerate(waits)])

    ranked = sorted(itertools.chain(*draws))
    ktap.between(ranked[0], -0.02, 0.15, "least draw, as a share of the range")
    ktap.between(ranked[-1], 0.85, 1.02, "greatest draw, as a share of the range")
    # Kolmogorov-Smirnov: 200 uniform draws are this far out once in 10^8 runs.
    distance = max(abs(draw - i / len(ranked)) for i, draw in enumerate(ranked))
    ktap.le(distance, 0.22, "distance from a uniform distribution")
    ktap.ge(statistics.mean(map(statistics.pstdev, draws)), 0.15, "spread in a flow")


@both_families
@every_algorithm
def test_classic__lost_tails_are_resent_within_1ms_out_of_step(family, algorithm):
    with Peer(family, classic(RTO_US)) as peer:
        waits = []
        for _ in range(12):
            flow = peer.connect(algorithm)
            waits += lose_tail(flow, 1)
            flow.ack()
    ktap.note(f"first retransmissions after {min(waits):.0f} to {max(waits):.0f} us")
    ktap.ge(min(waits), RTO_US - SLACK_US, "earliest")
    ktap.le(max(waits), 1.5 * RTO_US + clock.late_us(), "latest")
    ktap.ge(max(waits) - min(waits), 0.05 * RTO_US, "spread")


@both_families
@ktap.variants(sack=True, no_sack=False)
def test_classic__sends_no_probe_first(family, sack):
    """A probe would carry the tail or new data, and leave the window alone."""
    with Peer(family, classic(RTO_US) | {"net.ipv4.tcp_early_retrans": 3}) as peer:
        flow = peer.connect(offer=Offer(sack=sack))
        flow.write(20 * MSS)
        flow.collect()
        ktap.eq([flow.expect().seq for _ in range(3)], [0, 0, 0], "segments sent")
        ktap.eq(flow.info().ca_state, sockinfo.CA_RECOVERY, "state")
        snmp = peer.ns.snmp()
        ktap.eq((snmp["TcpExtTCPLossProbes"], snmp["TcpExtTCPTimeouts"]), (0, 0))
        ktap.eq(peer.ns.counters("fine_rto")["timeouts"], 3, "timeouts")


def test_classic__backoff_ends_with_a_clean_round_trip():
    ktap.need_virtual_time("a loss on a slow path turns pacing on")
    with Peer(sysctl=classic(RTO_US, jitter_pct=0)) as peer:
        flow = peer.warm_flow()
        lose_tail(flow, 4)
        ktap.eq(flow.timer()["backoff"], 4, "backoff")
        flow.ack()
        flow.warm_up(rounds=2)
        clock.on_time(*lose_tail(flow, 1), RTO_US)


@both_families
@every_algorithm
def test_default__lost_tail_is_resent_within_2ms(family, algorithm):
    with Peer(family) as peer:
        for establish in peer.connect, peer.accept:
            flow = establish(algorithm)
            flow.warm_up()
            ktap.between(*lose_tail(flow, 1), RTT_US, 2000, "wait")
            ktap.eq(flow.timer()["timeouts"], 1, "timeouts")
            flow.ack()


def test_default__flows_fall_out_of_step():
    with Peer() as peer:
        waits = []
        for _ in range(12):
            flow = peer.warm_flow()
            waits += lose_tail(flow, 1)
            flow.ack()
    ktap.ge(max(waits) / min(waits), 1.04, "latest over earliest")


@every_algorithm
def test_disabled__times_match_the_stock_timer(algorithm):
    with Peer(sysctl={"net.fine_rto.enabled": 0}, grain_us=None) as peer:
        for segments in 1, 2:
            stock, fine = (
                lose_tail(peer.warm_flow(name), 3, segments)
                for name in ("reno", algorithm)
            )
            for stock_wait, wait in ktap.pairs(stock, fine):
                # The timer wheel rounds up by a tick, or by an eighth.
                ktap.ge(wait, max(2000, 0.85 * stock_wait - 10_000), "wait")
                if ktap.virtual_time():
                    ktap.le(wait, 1.15 * stock_wait + 10_000, "wait")
        ktap.eq(peer.ns.counters("fine_rto")["timeouts"], 0, "timeouts")


def test_disabled__stops_a_running_timer():
    with Peer(sysctl=classic(RTO_US)) as peer:
        flow = peer.warm_flow()
        lose_tail(flow, 2)
        peer.ns.sysctl({"net.fine_rto.enabled": 0})
        ktap.eq(flow.collect(peer.stock_rto_us / 2), [], "retransmissions")
        ktap.eq(flow.expect().seq, flow.acked, "the stock timer's retransmission")


@both_backoffs
@ktap.variants(50, 700, 30_000)
def test_floor__holds_and_can_be_read(backoff, min_us):
    if min_us < clock.REAL_GRAIN_US:
        ktap.need_virtual_time()
    sysctl = classic(min_us, jitter_pct=0, backoff=backoff)
    with Peer(sysctl=sysctl, grain_us=min_us / 4) as peer:
        flow = peer.warm_flow(rtt_us=5)
        shown = flow.timer()["rto_us"]
        ktap.ge(shown, min_us, "RTO shown")
        if backoff == "classic":
            ktap.eq(shown, min_us, "RTO shown")
        # The kernel's own tail probe may come first, and is not counted.
        flow.write(2 * MSS)
        tail = flow.collect()[-1]
        while not flow.timer()["timeouts"]:
            flow.expect()
        wait = flow.log[-1].time_us - tail.time_us
        clock.on_time(wait, shown)


@ktap.variants("rto_min 1ms", "rto_min 2s")
def test_floor__is_independent_of_the_route(route):
    ktap.need_virtual_time()
    with Peer(sysctl=classic(RTO_US, jitter_pct=0), route=route) as peer:
        wait = lose_tail(peer.warm_flow(), 1)[0]
        ktap.between(wait, RTO_US - SLACK_US, RTO_US + SLACK_US, "wait")


@both_backoffs
def test_floor__never_delays_the_kernels_timer(backoff):
    sysctl = classic(1_000_000, backoff=backoff)
    with Peer(sysctl=sysctl, route="rto_min 20ms", grain_us=None) as peer:
        ktap.le(max(lose_tail(peer.warm_flow(), 2)), 100_000, "wait")
        ktap.eq(peer.ns.counters("fine_rto")["timeouts"], 0, "timeouts")


@both_backoffs
@ktap.variants(300, 3000, 30_000)
def test_estimator__follows_the_path(backoff, rtt_us):
    ktap.need_virtual_time()
    with Peer(sysctl=classic(50, jitter_pct=0, backoff=backoff)) as peer:
        flow = peer.warm_flow(rtt_us=rtt_us)
        timer = flow.timer()
        ktap.between(timer["srtt_us"], rtt_us, 1.02 * rtt_us + 20, "smoothed RTT")
        ktap.between(timer["rto_us"], rtt_us, 4 * rtt_us, "RTO")
        ktap.eq(flow.info().total_retrans, 0, "retransmissions")


@both_backoffs
def test_estimator__learns_a_longer_path(backoff):
    ktap.need_virtual_time()
    with Peer(sysctl={"net.fine_rto.backoff": backoff}) as peer:
        flow = peer.warm_flow()
        for _ in range(40):
            flow.write(2 * MSS)
            first, _, *copies = flow.collect(3000)
            flow.ack(echo=first)
            for copy in copies:
                flow.ack(sack=[(copy.seq, copy.end)])
        ktap.eq(copies, [], "spurious retransmissions in the last round")
        ktap.le(flow.info().total_retrans, 20, "spurious retransmissions in all")


def ack_delay(flow, ecn=Ecn.ECT0):
    flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    flow.send(100, ecn)
    return flow.expect().time_us - flow.sent_at_us


@both_families
@ktap.variants(30, 500, 5000)
def test_delack__waits_for_the_set_microseconds(family, delay_us):
    with Peer(family, {"net.fine_rto.delack_us": delay_us}, grain_us=None) as peer:
        flow = peer.accept()
        for _ in range(5):
            clock.on_time(ack_delay(flow), delay_us, "delay")
        ktap.eq(flow.collect(peer.stock_rto_us), [], "further ACKs")
        ktap.eq(peer.ns.counters("fine_rto")["delayed_acks"], 5, "delayed_acks")


def test_delack__default_is_below_the_senders_timeout():
    ktap.need_virtual_time()
    with Peer() as peer:
        sender = peer.warm_flow()
        ktap.le(ack_delay(peer.accept()) + RTT_US, sender.timer()["rto_us"], "delay")


@ktap.variants("delack_us", "enabled")
def test_delack__zero_leaves_it_to_the_kernel(name):
    with Peer(sysctl={f"net.fine_rto.{name}": 0}, grain_us=None) as peer:
        ktap.ge(ack_delay(peer.accept()), 30_000, "delay")
        ktap.eq(peer.ns.counters("fine_rto")["delayed_acks"], 0, "delayed_acks")


def test_delack__reply_in_time_carries_the_ack():
    ktap.need_virtual_time()
    with Peer(sysctl={"net.fine_rto.delack_us": 500}) as peer:
        flow = peer.accept()
        flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        flow.send(100)
        ktap.eq(flow.collect(400), [], "early ACKs")
        flow.write(100)
        ktap.eq([(s.ack, s.length) for s in flow.collect(RTT_US)], [(100, 100)])
        flow.ack()
        ktap.eq(flow.collect(peer.stock_rto_us), [], "further ACKs")


def test_delack__bulk_data_is_acked_in_pairs():
    with Peer(sysctl={"net.fine_rto.delack_us": 500}, grain_us=250) as peer:
        flow = peer.accept()
        # While its window grows, Linux acknowledges every segment.
        flow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * MSS)
        for _ in range(200):
            flow.send(MSS)
            flow.sock.recv(MSS)
            flow.collect(10)
        late = [ack for ack in flow.log if ack.ack > 100 * MSS]
        ktap.between(len(late), 20, 52, "ACKs for the last 100 segments")


@ktap.variants("reno", "cubic")
def test_wrapper__window_is_the_stock_algorithms(stock):
    """Slow start, a loss and the growth after it, flight by flight."""
    if stock == "cubic":
        ktap.need_virtual_time("cubic grows by the clock")
    flights = {}
    with Peer(route="initcwnd 4", grain_us=2000) as peer:
        for algorithm in stock, f"{stock}_fine":
            flow = peer.connect(algorithm, rtt_us=2000)
            flow.write(2000 * MSS)
            sizes = [len(flow.round_trip(2000)) for _ in range(3)]
            lost, *rest = flow.collect(2000)
            flow.ack(lost.seq, sack=[(lost.end, rest[-1].end)])
            flow.collect(2000)
            flow.ack()
            sizes += [len(flow.round_trip(2000)) for _ in range(8)]
            flights[algorithm] = sizes
            ktap.eq(flow.info().ssthresh, {"reno": 16, "cubic": 22}[stock], "ssthresh")
            ktap.eq(flow.log[0].ece, False, "ECN request")
    # Cubic grows by the tick, and the two runs meet the ticks differently.
    slack = 2 if stock == "cubic" else 0
    for got, expected in ktap.pairs(flights[f"{stock}_fine"], flights[stock]):
        ktap.between(got, expected - slack, expected + slack, f"one of {flights}")


if __name__ == "__main__":
    ktap.main()
