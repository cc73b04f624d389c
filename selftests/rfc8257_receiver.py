#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""RFC 8257 section 3.2: how dctcp_ext echoes congestion marks."""

import random
import socket

from dclib.testing import clock, ktap
from dclib.testing.packet import Ecn, Flag
from dclib.testing.peer import Peer, both_families

DELAY_US = 2000
SIZE = 100  # small enough that Linux waits for more before it ACKs
# In real time no delay is too long, and the kernel's own 40 ms is the most.
DELAYED_ACKS = {"net.fine_rto.delack_us": DELAY_US if ktap.virtual_time() else 0}


def deliver(flow, ecn, flags=Flag.ACK):
    """Send data while ACKs are being delayed; return the immediate ACKs."""
    flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    flow.send(SIZE, ecn, flags)
    return summary(flow.collect())


def delayed(flow):
    return summary(flow.collect(2 * DELAY_US))


def summary(acks):
    return [(ack.ack // SIZE, "ECE" if ack.ece else "") for ack in acks]


@both_families
def test_echo__starts_clear(family):
    with Peer(family, DELAYED_ACKS) as peer:
        for flow in peer.accept(), peer.connect():
            ktap.eq(deliver(flow, Ecn.ECT0), [], "immediate ACKs")
            ktap.eq(delayed(flow), [(1, "")], "delayed ACKs")


@both_families
def test_echo__first_mark_is_acked_at_once(family):
    with Peer(family, DELAYED_ACKS) as peer:
        for flow in peer.accept(), peer.connect():
            ktap.eq(deliver(flow, Ecn.CE), [(1, "ECE")], "immediate ACKs")


@both_families
def test_echo__clears_at_once_without_cwr(family):
    with Peer(family, DELAYED_ACKS) as peer:
        for codepoint in Ecn.ECT0, Ecn.ECT1:
            flow = peer.accept()
            deliver(flow, Ecn.CE)
            ktap.eq(deliver(flow, codepoint), [(2, "")], "immediate ACKs")


@both_families
def test_echo__run_of_marks_is_acked_late(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        deliver(flow, Ecn.CE)
        for _ in range(2):
            ktap.eq(deliver(flow, Ecn.CE), [], "immediate ACKs")
        ktap.eq(delayed(flow), [(3, "ECE")], "delayed ACKs")


@both_families
def test_echo__change_flushes_pending_ack_under_old_state(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        ktap.eq(deliver(flow, Ecn.ECT0), [])
        ktap.eq(deliver(flow, Ecn.CE), [(1, ""), (2, "ECE")], "ACKs as CE begins")
        ktap.eq(deliver(flow, Ecn.CE), [])
        ktap.eq(deliver(flow, Ecn.ECT0), [(3, "ECE"), (4, "")], "ACKs as CE ends")
        ktap.eq(delayed(flow), [], "ACKs left over")


@both_families
def test_echo__cwr_does_not_hide_a_mark(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        for count in 1, 2:
            acks = deliver(flow, Ecn.CE, Flag.CWR) + delayed(flow)
            ktap.eq(acks, [(count, "ECE")], "ACKs of CWR with CE")


@both_families
def test_echo__cwr_does_not_hide_the_mark_before_it(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        deliver(flow, Ecn.CE)
        ktap.eq(deliver(flow, Ecn.CE), [])
        ktap.eq(deliver(flow, Ecn.ECT0, Flag.CWR), [(2, "ECE"), (3, "")], "ACKs")


@both_families
def test_echo__outlasts_cwr_without_data(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        deliver(flow, Ecn.CE)
        flow.send(0, Ecn.ECT0, Flag.CWR)
        flow.write(SIZE)
        ktap.true(flow.expect().ece, "CWR ended the echo")


@both_families
def test_echo__rides_on_data(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        for codepoint in Ecn.CE, Ecn.ECT0:
            deliver(flow, codepoint)
            flow.write(SIZE)
            ktap.eq(flow.expect().ece, codepoint == Ecn.CE, "ECE on a reply")
            flow.ack()


@both_families
def test_echo__covers_data_out_of_order(family):
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        flow.sent += SIZE
        ktap.eq(deliver(flow, Ecn.CE), [(0, "ECE")], "ACKs beyond a hole")
        ktap.eq(deliver(flow, Ecn.ECT0)[-1], (0, ""), "last ACK beyond a hole")


@both_families
def test_echo__lets_the_sender_count_every_mark(family):
    rng = random.Random(8257)
    with Peer(family) as peer:
        flow = peer.accept()
        marks, acks = [], []
        for _ in range(300):
            marks.append(rng.random() < (0.7 if marks and marks[-1] else 0.2))
            cwr = Flag.CWR if rng.random() < 0.1 else Flag.ACK
            acks += deliver(flow, Ecn.CE if marks[-1] else Ecn.ECT0, cwr)
        acks += summary(flow.collect(clock.to_script(250_000)))

        echoed = []
        for upto, ece in acks:
            echoed += [bool(ece)] * (upto - len(echoed))
        ktap.eq(echoed, marks, "marks, as the ACKs tell them")
        ktap.le(len(acks), 0.9 * len(marks), "ACKs")


@both_families
def test_limit__data_without_ect_leaves_the_echo_on(family):
    """The kernel tells no algorithm of such a segment; the manual says so."""
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        deliver(flow, Ecn.CE)
        ktap.eq(deliver(flow, Ecn.NOT_ECT) + delayed(flow), [(2, "ECE")], "ACKs")
        ktap.eq(deliver(flow, Ecn.ECT0), [(3, "")], "ACKs of the next ECT segment")


@both_families
def test_limit__marks_on_pure_acks_and_duplicates_are_not_echoed(family):
    """The kernel tells no algorithm of these either."""
    with Peer(family, DELAYED_ACKS) as peer:
        flow = peer.accept()
        deliver(flow, Ecn.ECT0)
        flow.send(0, Ecn.CE)
        flow.sent -= SIZE
        ktap.eq(deliver(flow, Ecn.CE), [(1, "")], "ACKs")


if __name__ == "__main__":
    ktap.main()
