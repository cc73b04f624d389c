#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""States in which an early retransmission timer could do harm, or go missing."""

import errno
import socket

from dclib.net import sockinfo
from dclib.testing import clock, ktap
from dclib.testing.clock import sleep_us
from dclib.testing.packet import Flag
from dclib.testing.peer import DEV, MSS, RTT_US, Offer, Peer, classic

RTO_US = 200
SECOND = 1_000_000
SO_MAX_PACING_RATE = 47
both_backoffs = ktap.variants(gentle={}, classic=classic(RTO_US))


def timeouts(peer):
    return peer.ns.counters("fine_rto")["timeouts"]


@both_backoffs
def test_idle__sends_nothing(sysctl):
    with Peer(sysctl=sysctl) as peer:
        ktap.eq(peer.warm_flow().collect(clock.to_script(5 * SECOND)), [], "segments")
        ktap.eq(timeouts(peer), 0, "timeouts")


@both_backoffs
def test_handshake__keeps_the_stock_timer(sysctl):
    """A SYN gives up after a count of tries, however short they were."""
    with Peer(sysctl=sysctl, grain_us=None) as peer:
        flow = peer.flow(peer.new_socket("reno"))
        flow.sock.connect_ex(flow.remote)
        sockinfo.set_algorithm(flow.sock, "dctcp_ext")
        ktap.eq(len(flow.collect(0.9 * SECOND)), 1, "SYNs")


@both_backoffs
@ktap.variants(all_acked=2, data_out=1)
def test_zero_window__is_probed_at_the_stock_pace(sysctl, acked):
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        flight = flow.collect(RTT_US)
        window, flow.window = flow.window, 0
        flow.ack(flight[acked - 1].end)
        flow.write(2 * MSS)
        sent = flow.collect(0.75 * peer.stock_rto_us)
        ktap.le(len(sent), 1, "segments into a closed window")
        ktap.eq(timeouts(peer), 0, "timeouts")

        flow.window = window
        flow.ack(flow.acked)
        flow.collect(5000)
        ktap.ge(timeouts(peer), 1, "timeouts once the window is open")


@both_backoffs
def test_sacked_head__gets_the_kernels_grace(sysctl):
    """It looks like reneging, and the kernel waits 10 ms to be sure."""
    ktap.need_virtual_time("the grace is 10 ms")
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(4 * MSS)
        _, second, third, _ = flow.collect(RTT_US)
        flow.ack(flow.acked, sack=[(second.seq, third.end)])
        flow.ack(second.seq)
        flow.collect()
        ktap.eq(flow.collect(8000), [], "segments during the grace")
        ktap.eq(timeouts(peer), 0, "timeouts")
        ktap.eq(flow.expect().seq, second.seq, "retransmission after it")


@both_backoffs
@ktap.variants(fin_wait1=False, last_ack=True)
def test_bare_fin__is_resent_early(sysctl, peer_closes_first):
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        if peer_closes_first:
            flow.send(flags=Flag.FIN)
        flow.collect(clock.to_script(SECOND))  # for any timer to lapse
        flow.sock.shutdown(socket.SHUT_WR)
        fin, again = flow.expect(), flow.expect()
        ktap.true(Flag.FIN in again.flags, f"not a FIN: {again}")
        # A peer may delay the ACK of a FIN, so only classic has to hurry.
        most = 1.5 * RTO_US + clock.late_us() if sysctl else peer.stock_rto_us / 2
        least = RTO_US - clock.SLACK_US
        if not (sysctl or peer_closes_first):
            least = clock.to_script(40_000)
        ktap.between(again.time_us - fin.time_us, least, most, "wait")


def test_partial_ack__restarts_the_wait():
    with Peer(sysctl=classic(RTO_US, jitter_pct=0)) as peer:
        flow = peer.warm_flow(rounds=40)
        flow.write(3 * MSS)
        first, second, _ = flow.collect(RTO_US * 0.7)
        flow.ack(first.end)
        due = flow.timer()["rto_us"]
        again = flow.expect()
        ktap.eq(again.seq, second.seq, "segment resent")
        clock.on_time(again.time_us - flow.sent_at_us, due)


def test_new_data__does_not_put_the_timeout_off():
    with Peer(sysctl=classic(RTO_US, jitter_pct=0)) as peer:
        flow = peer.warm_flow()
        sent = []
        for _ in range(5):
            flow.write(MSS)
            sent += flow.collect(RTO_US * 0.3)
        first, again = (s for s in sent if s.seq == flow.acked)
        clock.on_time(again.time_us - first.time_us, RTO_US)


@both_backoffs
def test_reordering__is_not_taken_for_a_timeout(sysctl):
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        first, second = flow.collect(RTT_US)
        flow.ack(first.seq, sack=[(second.seq, second.end)])
        # On a stretched clock the kernel's timer ends RACK's window, a quarter RTT.
        late_us = 2 * RTT_US if ktap.virtual_time() else RTT_US / 10
        ktap.eq(flow.collect(late_us), [], "segments")
        flow.ack()
        ktap.eq(flow.collect(clock.to_script(SECOND)), [], "segments")


@both_backoffs
def test_hole_with_one_sack__is_repaired_early(sysctl):
    """The kernel's reordering timer would take a few ticks."""
    ktap.need_virtual_time("it races the kernel's tick")
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        first, second = flow.collect(RTT_US)
        flow.ack(first.seq, sack=[(second.seq, second.end)])
        ktap.eq(flow.expect(within_us=1600).seq, first.seq, "segment resent")


@both_backoffs
def test_local_queue__is_not_a_loss(sysctl):
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        # The first segment empties the bucket, and the second waits.
        wait_us = min(20_000, peer.stock_rto_us / 2)
        rate = round(8 * MSS * SECOND / clock.to_kernel(wait_us))
        shaper = f"tbf rate {rate}bit burst 1100 limit 100000"
        peer.ns.batch("tc", [f"qdisc add dev {DEV} root {shaper}"])
        flow.write(MSS)
        flow.round_trip()
        before = flow.info().cwnd
        flow.write(MSS)
        waited_us = flow.expect().time_us - flow.sent_at_us
        ktap.ge(waited_us, 0.75 * wait_us, "time in the qdisc")
        flow.ack()
        ktap.eq((flow.info().cwnd, flow.info().total_retrans), (before, 0))
        ktap.eq(peer.ns.snmp()["TcpExtTCPTimeouts"], 0, "timeouts")


@both_backoffs
def test_local_drops__still_back_off(sysctl):
    with Peer(sysctl=sysctl, grain_us=None) as peer:
        flow = peer.warm_flow(rtt_us=500)
        flow.write(2 * MSS)
        peer.ns.batch("tc", [f"qdisc add dev {DEV} root pfifo limit 0"])
        flow.collect(2 * SECOND)
        ktap.between(peer.ns.qdisc(DEV)["drops"], 5, 50, "attempts")
        peer.ns.batch("tc", [f"qdisc del dev {DEV} root"])
        ktap.eq(flow.expect().seq, flow.acked, "segment resent")


@both_backoffs
@ktap.variants("pfifo", "fq")
def test_pacing__gaps_are_not_losses(sysctl, qdisc):
    with Peer(sysctl=sysctl) as peer:
        peer.ns.batch("tc", [f"qdisc add dev {DEV} root {qdisc}"])
        flow = peer.warm_flow()
        gap_us = min(5000, peer.stock_rto_us / 4)
        rate = round(MSS * SECOND / clock.to_kernel(gap_us))
        flow.sock.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, rate)
        flow.write(20 * MSS)
        for _ in range(19):
            segment = flow.expect()
            sleep_us(RTT_US)
            flow.ack(segment.end)
        ktap.eq(flow.info().total_retrans, 0, "retransmissions")
        lost, again = flow.expect(), flow.expect()
        ktap.eq(again.seq, lost.seq, "segment resent")
        most = min(50_000, 0.75 * peer.stock_rto_us)
        ktap.le(again.time_us - lost.time_us, most, "wait")


@both_backoffs
def test_kernel_rto__is_not_inflated(sysctl):
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        before = flow.info()
        flow.write(2 * MSS)
        sent = flow.collect(peer.stock_rto_us / 2)
        ktap.ge(len(sent), 2 + (6 if ktap.virtual_time() else 2), "segments")
        after = flow.info()
        ktap.eq((after.rto_us, after.backoff), (before.rto_us, 0), "RTO and backoff")


@both_backoffs
def test_kernel_rto__takes_over_a_long_outage(sysctl):
    with Peer(sysctl=sysctl, grain_us=None) as peer:
        flow = peer.warm_flow()
        flow.write(2 * MSS)
        flow.collect(3 * SECOND)
        before = peer.ns.counters("fine_rto")
        ktap.eq(before["handovers"], 1, "handovers")
        ktap.between(len(flow.collect(10 * SECOND)), 1, 3, "later retransmissions")
        ktap.eq(timeouts(peer), before["timeouts"], "timeouts")


@both_backoffs
@ktap.variants(data_was_lost=False, acks_were_lost=True)
def test_kernel_rto__hands_back_after_the_outage(sysctl, arrived):
    with Peer(sysctl=sysctl, grain_us=None) as peer:
        flow = peer.warm_flow()
        flow.write(4 * MSS)
        head = flow.collect(10 * SECOND)[0]
        flow.expect(within_us=30 * SECOND)
        sleep_us(RTT_US)
        if arrived:
            flow.ack(sack=[(head.seq, head.end)])
        else:
            flow.ack(head.end)
        while flow.acked < flow.highest:
            flow.round_trip()
        flow.warm_up()
        before = timeouts(peer)
        flow.write(2 * MSS)
        flow.collect(5000 + clock.late_us())
        ktap.ge(timeouts(peer), before + 1, f"timeouts, with {flow.timer()}")


@both_backoffs
def test_user_timeout__counts_time_not_tries(sysctl):
    with Peer(sysctl=sysctl, grain_us=None) as peer:
        flow = peer.warm_flow()
        flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000)
        flow.write(2 * MSS)
        for wait_us, error in (0.95 * SECOND, 0), (0.5 * SECOND, errno.ETIMEDOUT):
            flow.collect(wait_us)
            ktap.eq(flow.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), error)


def test_retransmitted_data__gives_no_rtt_sample():
    """The kernel takes one from the timestamp, of at least a millisecond."""
    ktap.need_virtual_time("its round trip is below a millisecond")
    with Peer(sysctl=classic(RTO_US)) as peer:
        flow = peer.warm_flow()
        for _ in range(10):
            flow.write(MSS)
            flow.expect(), flow.expect()
            flow.collect(RTT_US)
            flow.ack()
        timer = flow.timer()
        ktap.le(timer["srtt_us"], 2 * RTT_US, "smoothed RTT")


def stall(flow):
    """Sit on a flight until the timer resends its head, then ACK it all."""
    flight = flow.collect(RTT_US)
    copies = [flow.expect()]
    while copies[-1].seq != flight[0].seq:
        copies.append(flow.expect())
    for segment in flight:
        flow.ack(segment.end, echo=segment)
    while copies := copies + flow.collect():
        copy = copies.pop(0)
        if copy.seq < flow.acked:
            flow.ack(flow.acked, sack=[(copy.seq, copy.end)])
        else:
            flow.ack(copy.end)


@both_backoffs
@ktap.variants("dctcp_ext", "reno_fine", "cubic_fine")
@ktap.variants(last_flight=20, more_to_send=200)
@ktap.variants(timestamps=True, no_timestamps=False)
def test_spurious_timeout__is_undone(sysctl, algorithm, segments, timestamps):
    if not sysctl and segments > 20:
        ktap.need_virtual_time("its probes must end before the kernel's timeout")
    with Peer(sysctl=sysctl, route="initcwnd 20") as peer:
        flow = peer.connect(algorithm, Offer(timestamps=timestamps))
        flow.write(segments * MSS)
        stall(flow)
        info = flow.info()
        ktap.ge(info.cwnd, 20, "window")
        ktap.ge(info.ssthresh, 20, "ssthresh")
        ktap.ge(flow.timer()["spurious"], 1, "spurious timeouts")


@ktap.variants(whole=False, split_by_a_sack=True)
def test_undo__does_not_hide_a_later_loss(split):
    """RACK forgets the packets that it has marked, even if an undo unmarks them."""
    with Peer(sysctl=classic(2000), grain_us=1000) as peer:
        peer.ns.run("ip", "link", "set", DEV, "gso_max_segs", 64)
        flow = peer.connect(rtt_us=1000)
        flow.write(10 * MSS)
        first, *_ = flow.collect()
        ktap.eq(flow.expect().seq, 0, "segment resent")
        flow.ack(MSS, echo=first)
        if split:
            flow.ack(MSS, sack=[(2 * MSS, 3 * MSS)])
        ktap.eq(flow.expect().seq, MSS, "segment resent")
        ktap.eq(peer.ns.counters("fine_rto")["kernel_timeouts"], 0, "kernel_timeouts")


@both_backoffs
def test_real_timeout__is_neither_undone_nor_called_spurious(sysctl):
    with Peer(sysctl=sysctl, route="initcwnd 20") as peer:
        flow = peer.connect()
        flow.write(20 * MSS)
        flow.collect()
        while flow.expect().seq:
            pass
        flow.collect(RTT_US)
        flow.ack(MSS)
        while flow.acked < 20 * MSS:
            flow.round_trip()
        ktap.eq(flow.info().ssthresh, 10, "ssthresh")
        ktap.eq(flow.timer()["spurious"], 0, "spurious timeouts")


if __name__ == "__main__":
    ktap.main()
