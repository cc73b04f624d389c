#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""Marks alone never take a window below two packets."""

from dclib.testing import ktap
from dclib.testing.peer import MSS, Peer

RTT_US = 200


def long_flow(peer, rtt_us=RTT_US, segments=2000):
    """A transfer that has been marked for 150 round trips."""
    flow = peer.connect(rtt_us=rtt_us)
    flow.write(segments * MSS)
    flow.answer(300, rtt_us, ece=True)
    return flow


def test_marks__alone_leave_two_packets():
    with Peer(grain_us=RTT_US) as peer:
        flow = long_flow(peer)
        ktap.eq((flow.info().cwnd, flow.window_mode()), (2, "steady"))
        ktap.eq(peer.ns.counters("dctcp_ext")["subpacket_entries"], 0, "entries")


if __name__ == "__main__":
    ktap.main()
