#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""RFC 8257 sections 3.3 to 3.5: dctcp_ext's window under marks and loss."""

import socket

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Flag
from dclib.testing.peer import MSS, Offer, Peer, both_families

WINDOW = 100
# Long beside the time that the script takes to acknowledge a flight.
RTT_US = 2000


def wide_peer(family, alpha):
    """The plain RFC, with a wide window and an alpha that hardly moves."""
    settings = {"alpha_init": alpha, "shift_g": 10, "subpacket": 0}
    sysctl = {f"net.dctcp_ext.{name}": value for name, value in settings.items()}
    return Peer(family, sysctl, route=f"initcwnd {WINDOW}", grain_us=RTT_US)


def first_flight(peer, algorithm="dctcp_ext", **options):
    flow = peer.connect(algorithm, rtt_us=RTT_US, **options)
    flow.write(10 * WINDOW * MSS)
    return flow, flow.collect(RTT_US)


def lose_first(flow, flight, ece=False):
    """Report that all of the flight arrived but its first segment."""
    for segment in flight[1:]:
        flow.ack(flight[0].seq, ece=ece, sack=[(flight[1].seq, segment.end)])


def recover(flow, flight, ece=False):
    """Acknowledge the repair of the flight's first segment, and what followed."""
    sent = flow.collect(RTT_US)
    ktap.eq([s.seq for s in sent if s.seq < flight[-1].end], [flight[0].seq], "resent")
    for segment in sent:
        flow.ack(max(segment.end, flight[-1].end), ece=ece and segment is sent[0])


def cuts(peer):
    counters = peer.ns.counters("dctcp_ext")
    return {"ecn": counters["ecn_cuts"], "loss": counters["loss_cuts"]}


@both_families
@ktap.variants(one=1024, half=512, quarter=256, twentieth=51)
def test_marks__cut_by_half_of_alpha(family, alpha):
    expected = WINDOW * (1 - alpha / 1024 / 2)
    with wide_peer(family, alpha) as peer:
        flow, flight = first_flight(peer)
        ktap.eq(len(flight), WINDOW, "first flight")
        for segment in flight:
            flow.ack(segment.end, ece=segment is flight[0])
        ktap.between(flow.info().ssthresh, expected - 1, expected + 1, "ssthresh")
        ktap.between(len(flow.round_trip(RTT_US)), expected - 2, expected + 2, "flight")
        ktap.between(flow.info().cwnd, expected - 1, expected + 2, "window")


@both_families
def test_marks__one_cut_and_one_cwr_a_window(family):
    with wide_peer(family, 1024) as peer:
        flow, flight = first_flight(peer)
        for segment in flight:
            flow.ack(segment.end, ece=True)
        ktap.between(flow.info().ssthresh, WINDOW // 2, WINDOW // 2 + 1, "ssthresh")
        ktap.eq(cuts(peer), {"ecn": 1, "loss": 0}, "cuts")
        sent = flow.round_trip(RTT_US, ece=True)
        with_cwr = [segment.seq for segment in sent if Flag.CWR in segment.flags]
        ktap.eq(with_cwr, [flight[-1].end], "segments with CWR")
        ktap.between(flow.info().ssthresh, 24, 26, "ssthresh a window later")
        ktap.eq(cuts(peer), {"ecn": 2, "loss": 0}, "cuts a window later")


@both_families
def test_marks__plain_window_stays_at_one_or_two_segments(family):
    with Peer(family, {"net.dctcp_ext.subpacket": 0}) as peer:
        flow = peer.connect()
        flow.write(200 * MSS)
        flights = [len(flow.round_trip(ece=True)) for _ in range(30)]
        ktap.true(set(flights[10:]) <= {1, 2}, f"flights: {flights}")
        ktap.eq(peer.ns.counters("dctcp_ext")["subpacket_entries"], 0)


@both_families
def test_growth__slow_start_doubles(family):
    with Peer(family, route="initcwnd 4", grain_us=RTT_US) as peer:
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(500 * MSS)
        flights = [len(flow.round_trip(RTT_US)) for _ in range(5)]
        ktap.eq(flights, [4, 8, 16, 32, 64], "flights")


@both_families
def test_growth__loss_and_avoidance_match_reno(family):
    """That is, but for the fast growth of short flows, which is switched off."""
    flights, sysctl = {}, {"net.dctcp_ext.subpacket": 0}
    with Peer(family, sysctl, route="initcwnd 20", grain_us=RTT_US) as peer:
        for algorithm in "reno", "dctcp_ext":
            flow, flight = first_flight(peer, algorithm)
            lose_first(flow, flight)
            recover(flow, flight)
            flights[algorithm] = [len(flow.round_trip(RTT_US)) for _ in range(8)]
            flow.sock.close()
    ktap.eq(flights["dctcp_ext"], flights["reno"], "flights after a loss")
    ktap.eq(flights["reno"][-1] - flights["reno"][2], 5, "growth in five rounds")


@both_families
@ktap.variants(sack=True, no_sack=False)
def test_loss__repaired_by_fast_retransmit(family, sack):
    with Peer(family, grain_us=RTT_US) as peer:
        flow, flight = first_flight(peer, offer=Offer(sack=sack))
        for segment in flight[1:]:
            flow.ack(0, sack=[(MSS, segment.end)] if sack else [])
        ktap.eq([s.seq for s in flow.collect()].count(0), 1, "copies of the hole")
        ktap.eq(flow.info().ca_state, sockinfo.CA_RECOVERY, "state")
        ktap.eq(flow.timer()["timeouts"], 0, "timeouts")


@both_families
@ktap.variants(alpha_zero=0, alpha_one=1024)
def test_loss__halves_whatever_alpha_is(family, alpha):
    with wide_peer(family, alpha) as peer:
        flow, flight = first_flight(peer)
        lose_first(flow, flight)
        ktap.eq(flow.info().ssthresh, WINDOW // 2, "ssthresh")
        recover(flow, flight)
        ktap.between(len(flow.collect(RTT_US)), WINDOW // 2, WINDOW // 2 + 1, "flight")
        ktap.eq(cuts(peer), {"ecn": 0, "loss": 1}, "cuts")


@both_families
def test_loss__then_marks_cut_once(family):
    with wide_peer(family, 1024) as peer:
        flow, flight = first_flight(peer)
        lose_first(flow, flight[:10])
        for segment in flight[10:]:
            flow.ack(0, ece=True, sack=[(MSS, segment.end)])
        ktap.eq(flow.info().ssthresh, WINDOW // 2, "ssthresh")
        recover(flow, flight)
        ktap.between(len(flow.collect(RTT_US)), WINDOW // 2, WINDOW // 2 + 1, "flight")


@both_families
@ktap.variants(alpha_small=64, alpha_one=1024)
def test_loss__after_marks_halves_the_window_once(family, alpha):
    """The loss must cost what it costs Reno: no less, and no second cut."""
    with wide_peer(family, alpha) as peer:
        flow, (marked, *flight) = first_flight(peer)
        flow.ack(marked.end, ece=True)
        lose_first(flow, flight)
        ktap.between(flow.info().ssthresh, WINDOW // 2 - 1, WINDOW // 2, "ssthresh")
        recover(flow, flight)
        ktap.between(
            len(flow.collect(RTT_US)), WINDOW / 2 - 1, WINDOW / 2 + 1, "flight"
        )


@both_families
@ktap.variants("gentle", "classic")
@ktap.variants(open=False, during_cwr=True)
def test_timeout__leaves_a_window_of_one(family, backoff, ece):
    if backoff == "gentle":
        ktap.need_virtual_time("its probes must end before the kernel's timeout")
    with wide_peer(family, 0) as peer:
        peer.ns.sysctl({"net.fine_rto.backoff": backoff})
        flow = peer.connect(rtt_us=RTT_US)
        flow.write(WINDOW * MSS)
        flow.ack(flow.collect(RTT_US)[0].end, ece=ece)
        while flow.expect().seq != MSS:
            pass
        info = flow.info()
        ktap.le(flow.log[-1].time_us - flow.sent_at_us, 100_000, "wait in us")
        ktap.eq((info.ca_state, info.cwnd), (sockinfo.CA_RECOVERY, 1), "state, window")
        ktap.between(info.ssthresh, WINDOW // 2 - 1, WINDOW // 2 + 1, "ssthresh")
        ktap.eq(flow.collect(RTT_US), [], "further segments")


@ktap.variants(never_marked=False, marked_earlier=True)
def test_counters__tell_of_loss_without_marks(ece):
    with Peer(socket.AF_INET, route="initcwnd 20", grain_us=RTT_US) as peer:
        flow, flight = first_flight(peer)
        for segment in flight:
            flow.ack(segment.end, ece=ece)
        flow.round_trip(RTT_US)
        lose_first(flow, flow.collect(RTT_US))
        counters = peer.ns.counters("dctcp_ext")
        ktap.eq(counters["loss_cuts"], 1, "loss_cuts")
        ktap.eq(counters["unmarked_losses"], 0 if ece else 1, "unmarked_losses")


if __name__ == "__main__":
    ktap.main()
