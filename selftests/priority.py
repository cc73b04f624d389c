#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""The class that tx_priority gives each segment, as a scripted peer sees it."""

import contextlib
import socket

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Ecn, Flag
from dclib.testing.peer import DEV, MSS, Offer, both_families
from dclib.testing.priority import (
    FIRST,
    LAST,
    LONG,
    MEDIUM,
    SECOND,
    SHORT,
    classes,
    marking_peer,
    marks,
    message,
    send,
)

EIGHT = 63, 46, 34, 26, 18, 10, 1, 8
DEFAULT_LIMITS = {
    2: (10_000,),
    3: (10_000, 100_000),
    4: (10_000, 30_000, 100_000),
    5: (10_000, 30_000, 100_000, 200_000),
    6: (1448, 10_000, 30_000, 100_000, 200_000),
    7: (1448, 10_000, 20_000, 50_000, 100_000, 200_000),
    8: (1448, 4344, 10_000, 20_000, 50_000, 100_000, 200_000),
}
OWN = 12  # a code point that is in no list
SO_SNDBUFFORCE = 32
FASTOPEN_WITHOUT_COOKIES = {"net.ipv4.tcp_fastopen": 0x607}


def traffic_class(family):
    if family == socket.AF_INET:
        return socket.IPPROTO_IP, socket.IP_TOS
    return socket.IPPROTO_IPV6, socket.IPV6_TCLASS


def listening(peer, algorithm):
    flow = peer.flow(peer.new_socket(algorithm))
    flow.sock.listen()
    return flow


def narrowed(peer, window):
    """A connection with this window. Only an ACK of new data may shrink it."""
    flow = peer.connect("reno_fine", rtt_us=0)
    flow.window = window
    message(flow, 1)
    return flow


def first_mark(peer, size):
    """Of a message that is written in full before any of it can leave."""
    flow = narrowed(peer, 0)
    flow.write(size)
    flow.window = 2
    flow.ack()
    return flow.expect().dscp


@both_families
def test_size__chooses_the_class_at_the_default_limits(family):
    with marking_peer(family) as peer:
        for count, limits in DEFAULT_LIMITS.items():
            peer.sysctl(classes(EIGHT[:count], ()))
            for number, limit in enumerate(limits):
                found = first_mark(peer, limit), first_mark(peer, limit + 1)
                ktap.eq(found, EIGHT[number : number + 2], f"{limit} in {limits}")


@ktap.variants("dctcp_ext", "cubic_fine", "reno_fine")
def test_algorithm__of_ours_is_marked(algorithm):
    with marking_peer() as peer:
        # Without ECN, dctcp_ext goes by another name.
        flows = peer.connect(algorithm), peer.accept(algorithm, Offer(ecn=False))
        for flow in flows:
            found = [message(flow, size) for size in (SHORT, MEDIUM, MEDIUM + 1)]
            ktap.eq([flow.log[0].dscp, *found], [FIRST, FIRST, SECOND, LAST])


@both_families
def test_algorithm__of_the_kernels_is_untouched(family):
    with marking_peer(family) as peer:
        for flow in peer.connect("cubic"), peer.accept("reno"):
            message(flow, LONG)
            flow.sock.shutdown(socket.SHUT_WR)
            flow.expect()
            ktap.eq(set(marks(flow.log)), {0})
        ktap.eq(set(peer.ns.counters("tx_priority").values()), {0}, "counters")
        ktap.eq(message(peer.connect(), 1), FIRST, "beside them, ours")


def test_algorithm__is_followed_when_it_changes():
    with marking_peer() as peer:
        flow = peer.connect("cubic")
        for algorithm, dscp in ("cubic_fine", FIRST), ("reno", 0):
            message(flow, LONG)
            sockinfo.set_algorithm(flow.sock, algorithm)
            ktap.eq(message(flow, 1), dscp, algorithm)


def test_skb_priority__follows_the_class():
    def queued():
        qdiscs = {q.get("parent"): q["packets"] for q in peer.ns.qdiscs(DEV)}
        counts = (qdiscs[f"1:{band + 1:x}"] for band in range(16))
        return {band: count for band, count in enumerate(counts) if count}

    bands = " ".join(map(str, range(16)))
    with marking_peer(sysctl=classes(EIGHT, range(1, 8))) as peer:
        flow = peer.connect()
        add = f"qdisc add dev {DEV}"
        root = f"{add} root handle 1: prio bands 16 priomap {bands}"
        peer.ns.batch(
            "tc", [root, *(f"{add} parent 1:{n:x} pfifo" for n in range(1, 17))]
        )
        # Each class gets another number of packets.
        for size in range(1, 9):
            for _ in range(size):
                message(flow, size)
        ktap.eq(queued(), dict(zip((6, 8, 9, 10, 11, 12, 13, 0), range(1, 9))))


@both_families
def test_message__is_promoted_only_when_nothing_is_in_flight(family):
    with marking_peer(family) as peer:
        flow = peer.connect()
        send(flow, LONG)
        for _ in range(3):
            flow.ack(flow.highest - 1)
            ktap.eq(marks(send(flow, 10)), [LAST], "behind one byte of a long message")
        flow.ack()
        ktap.eq(marks(send(flow, 10)), [FIRST], "behind nothing")


def test_message__of_many_small_writes_is_demoted_as_it_grows():
    with marking_peer() as peer:
        flow = peer.connect()
        message(flow, LONG)
        found = [send(flow, 500)[0].dscp for _ in range(20)]
        ktap.eq(found, [FIRST] * 6 + [SECOND] * 10 + [LAST] * 4)


def test_message__of_one_large_write_is_demoted_before_it_is_sent():
    with marking_peer(sysctl=classes(limits=(SHORT, 500 * MSS))) as peer:
        flow = peer.connect("reno_fine")
        flow.write(501 * MSS)
        during = marks(flow.collect())
        ktap.eq(during, sorted(during, reverse=True), "during the write")
        flow.ack(2 * MSS)
        ktap.le(flow.highest, 200 * MSS, "bytes sent")
        ktap.eq(flow.expect().dscp, LAST, "after the write")


def test_message__goes_on_while_its_writer_waits_for_room():
    with marking_peer(sysctl=classes(limits=(SHORT, 40 * MSS))) as peer:
        # Each flight is acknowledged in full, and the buffer is below the limit.
        flow = narrowed(peer, 4)
        flow.sock.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 15 * MSS)
        while flow.highest < 60 * MSS:
            with contextlib.suppress(BlockingIOError):
                ktap.le(flow.sock.send(bytes(100 * MSS)), 39 * MSS, "bytes taken")
            flow.ack()
        flow.collect()
        found = marks(segment for segment in flow.log if segment.length)
        ktap.eq((found, found[-1]), (sorted(found, reverse=True), LAST))


def test_retransmission__is_no_more_urgent_than_its_message():
    with marking_peer() as peer:
        flow = peer.connect("reno_fine")
        first, *_ = send(flow, MSS) + send(flow, LONG)
        flow.ack(0, sack=[(first.end, flow.highest)])
        again = flow.expect()
        ktap.eq((again.seq, first.dscp, again.dscp), (first.seq, FIRST, LAST))


def test_probe__of_the_tail_is_no_more_urgent_than_its_message():
    with marking_peer() as peer:
        flow = peer.connect()
        peer.sysctl({"net.fine_rto.min_us": 50_000})
        flow.ack(send(flow, LONG)[-1].seq)
        probe = flow.expect()
        ktap.eq((probe.end, probe.dscp), (LONG, LAST))


def test_probe__of_a_closed_window_goes_first():
    with marking_peer() as peer:
        peer.ns.batch("ip", [f"route replace default dev {DEV} rto_min 10ms"])
        flow = narrowed(peer, 0)
        flow.write(LONG)
        probe = flow.expect()
        ktap.eq((probe.length, probe.dscp), (0, FIRST))


@both_families
def test_ack__goes_first_even_behind_a_long_message(family):
    with marking_peer(family) as peer:
        flow = peer.connect()
        send(flow, LONG)
        flow.send(100)
        ack = flow.expect()
        ktap.eq((ack.length, ack.ack, ack.dscp), (0, 100, FIRST))


@ktap.variants(behind_data=(LONG, LAST), alone=(0, FIRST))
def test_fin__never_overtakes_data(case):
    size, dscp = case
    with marking_peer() as peer:
        flow = peer.connect()
        message(flow, LONG)
        if size:
            send(flow, size)
        flow.sock.shutdown(socket.SHUT_WR)
        fin = flow.expect()
        ktap.eq((Flag.FIN in fin.flags, fin.length, fin.dscp), (True, 0, dscp))


@ktap.variants(dctcp_ext=("dctcp_ext", LAST), cubic=("cubic", 0))
def test_reset__goes_last(case):
    algorithm, dscp = case
    with marking_peer() as peer:
        flow = peer.connect(algorithm)
        flow.send(100)
        flow.expect()
        flow.sock.close()  # with data unread
        reset = flow.expect()
        ktap.eq((Flag.RST in reset.flags, reset.dscp), (True, dscp))


@both_families
def test_handshake__goes_first(family):
    with marking_peer(family) as peer:
        ktap.eq(marks(peer.connect().log), [FIRST, FIRST], "SYN and ACK")
        flow = listening(peer, "dctcp_ext")
        for what in "SYN-ACK", "its retransmission":
            flow.send_syn(Flag(0))
            ktap.eq(flow.expect().dscp, FIRST, what)


@both_families
@ktap.variants(
    dctcp_ext=("dctcp_ext", "cubic", FIRST),
    cubic_fine=("cubic_fine", "cubic", FIRST),
    reno_fine=("reno_fine", "cubic", FIRST),
    reno=("reno", "dctcp_ext", 0),
)
def test_handshake__goes_by_the_routes_algorithm(family, case):
    routed, chosen, dscp = case
    with marking_peer(family, route=f"congctl {routed}") as peer:
        for flow in peer.connect(chosen), peer.accept(chosen):
            message(flow, 1)
            ktap.eq(set(marks(flow.log)), {dscp})


@both_families
def test_handshake__with_a_cookie_has_no_class_until_it_is_over(family):
    with marking_peer(family, {"net.ipv4.tcp_syncookies": 2}) as peer:
        flow = peer.accept()
        ktap.eq(peer.ns.snmp()["TcpExtSyncookiesRecv"], 1, "cookies")
        message(flow, 1)
        ktap.eq(marks(flow.log), [0, FIRST])


@both_families
def test_fast_open__server_is_marked_before_the_handshake_is_over(family):
    with marking_peer(family, FASTOPEN_WITHOUT_COOKIES) as peer:
        flow = listening(peer, "cubic_fine")
        flow.send_syn(Flag(0), 10)
        ktap.eq(flow.expect().dscp, FIRST, "SYN-ACK")
        with flow.sock.accept()[0] as flow.sock:
            ktap.eq(marks(send(flow, 10)), [FIRST], "a short answer")
            ktap.eq(send(flow, SHORT)[-1].dscp, SECOND, "a longer one")
            flow.ack(0)
            ktap.eq(marks(send(flow, 10)), [SECOND], "after the handshake")
            flow.ack()


def test_fast_open__client_counts_the_data_of_its_syn():
    with marking_peer(sysctl=FASTOPEN_WITHOUT_COOKIES) as peer:
        flow = peer.flow(peer.new_socket("dctcp_ext"))
        flow.sock.sendto(bytes(100), socket.MSG_FASTOPEN, flow.remote)
        syn = flow.expect()
        ktap.eq((syn.length, syn.dscp), (100, FIRST))
        ktap.eq(peer.ns.counters("tx_priority")["class1_bytes"], 100, "bytes")


@both_families
@ktap.variants("traffic_class", "so_priority")
def test_own_class__is_untouched(family, option):
    with marking_peer(family) as peer:
        flow = peer.connect()
        if option == "traffic_class":
            # Neither code point gives the socket a priority.
            where, values = traffic_class(family), {8 << 2: 8, 48 << 2: 48}
            peer.sysctl(classes((48, SECOND, LAST)))
        else:
            where, values = (socket.SOL_SOCKET, socket.SO_PRIORITY), {1: 0, 6: 0}
        for value, dscp in values.items():
            flow.sock.setsockopt(*where, value)
            ktap.eq(set(marks(send(flow, LONG))), {dscp}, f"with {value}")
            flow.ack()
        counters = peer.ns.counters("tx_priority")
        ktap.eq(counters.pop("skipped_segments"), 2 * LONG // MSS, "skipped_segments")
        ktap.eq(set(counters.values()), {0}, "bytes")
        flow.sock.setsockopt(*where, 0)
        ktap.eq(message(flow, LONG), LAST, "with 0 again")


@both_families
def test_socket__keeps_its_own_settings(family):
    with marking_peer(family) as peer:
        flow = peer.connect("cubic_fine")
        ktap.eq(message(flow, 1), FIRST)
        for option in traffic_class(family), (socket.SOL_SOCKET, socket.SO_PRIORITY):
            ktap.eq(flow.sock.getsockopt(*option), 0, f"option {option}")


@both_families
def test_header__keeps_its_ecn_field_and_a_right_checksum(family):
    with marking_peer(family) as peer:
        for algorithm, ecn in ("dctcp_ext", Ecn.ECT0), ("reno_fine", Ecn.NOT_ECT):
            segments = send(peer.connect(algorithm), LONG)
            found = {(s.dscp, s.ecn, s.damaged) for s in segments}
            ktap.eq(found, {(dscp, ecn, False) for dscp in (FIRST, SECOND, LAST)})


@both_families
def test_reflect_tos__does_not_pin_a_server_to_the_first_class(family):
    with marking_peer(family, {"net.ipv4.tcp_reflect_tos": 1}) as peer:
        for offered, expected in (FIRST, [FIRST, LAST]), (OWN, [OWN, OWN]):
            flow = peer.accept(offer=Offer(dscp=offered))
            found = [flow.log[0].dscp, message(flow, LONG)]
            ktap.eq(found, expected, f"after a SYN with {offered}")


def test_counters__have_the_bytes_of_each_class():
    with marking_peer(sysctl=classes(EIGHT, range(10, 80, 10))) as peer:
        flow = peer.connect()
        expected = {f"class{n}_bytes": 10 * n for n in range(1, 9)}
        for size in expected.values():
            message(flow, size)
        ktap.eq(peer.ns.counters("tx_priority"), {**expected, "skipped_segments": 0})


if __name__ == "__main__":
    ktap.main()
