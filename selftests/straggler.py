#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""The last flow of an incast fills the port that the others have left."""

from dclib import ktap
from dclib.peer import MSS, Peer

EMPTY_US, QUEUED_US = 100, 400


def in_a_crowd(peer, queued_us=QUEUED_US, rounds=4, segments=200):
    """A flow that marks have held to two packets a round trip."""
    flow = peer.connect(rtt_us=EMPTY_US)
    flow.write(segments * MSS)
    for _ in range(rounds):
        flow.round_trip(queued_us, ece=True)
    return flow


def growth(flow, rtt_us):
    """What five round trips with no mark add to the window."""
    before = flow.info().cwnd
    for _ in range(5):
        flow.round_trip(rtt_us)
    return flow.info().cwnd - before


def test_drained_queue__doubles_the_window_until_the_message_ends():
    with Peer() as peer:
        flow = in_a_crowd(peer)
        ktap.ge(growth(flow, EMPTY_US), 12, "growth")
        most = 0
        while flight := flow.round_trip(EMPTY_US):
            most = max(most, len(flight))
        ktap.between(flow.info().cwnd, 2, most / 3, "window for the next message")


def test_standing_queue__grows_as_reno():
    with Peer() as peer:
        ktap.between(growth(in_a_crowd(peer), QUEUED_US), 3, 5, "growth")


def test_marks_without_delay__grow_as_reno():
    with Peer() as peer:
        ktap.between(growth(in_a_crowd(peer, EMPTY_US), EMPTY_US), 3, 5, "growth")


def test_long_flow__grows_as_reno():
    with Peer() as peer:
        flow = in_a_crowd(peer, rounds=35, segments=2000)
        ktap.between(growth(flow, EMPTY_US), 1, 5, "growth")


def test_switched_off__grows_as_reno():
    with Peer(sysctl={"net.dctcp_ext.subpacket": 0}) as peer:
        ktap.between(growth(in_a_crowd(peer), EMPTY_US), 3, 5, "growth")


if __name__ == "__main__":
    ktap.main()
