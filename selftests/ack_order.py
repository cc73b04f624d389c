#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml oldest
"""Alpha under both orders of the kernel's ACK hooks.

Before Linux 6.15, and in stable kernels without that change, in_ack_event runs
before the ACK's packets are counted as delivered, and before pkts_acked.
"""

import socket

from dclib.testing import ktap
from dclib.testing.peer import RTT_US, Peer

ONE = 1024
# No timeouts while the script holds an ACK back, and a gain of a half.
SETTINGS = {"net.fine_rto.min_us": 1_000_000, "net.dctcp_ext.shift_g": 1}


def window(flow, *segments):
    """Send a flight, and acknowledge each (size, ece) of it by itself."""
    for size, _ in segments:
        flow.sock.send(bytes(size), socket.MSG_EOR)
    sent = [flow.expect() for _ in segments]
    flow.collect(RTT_US)
    for segment, (_, ece) in ktap.pairs(sent, segments):
        flow.ack(segment.end, ece=ece)


def test_alpha__counts_the_ack_that_ends_the_window():
    with Peer(sysctl=SETTINGS) as peer:
        flow = peer.connect()
        alpha = flow.alpha()
        for ece in True, False, False, True, False, True, True:
            window(flow, (1000, ece))
            alpha = (alpha + ONE * ece) // 2
            ktap.eq(flow.alpha(), alpha, f"alpha after an ACK with ECE={ece}")


def test_alpha__gives_each_echo_its_own_bytes():
    with Peer(sysctl=SETTINGS | {"net.dctcp_ext.alpha_init": 0}) as peer:
        flow = peer.connect()
        # One window ends with the first ACK of the flight, and one with the last.
        window(flow, (10, False), (250, True), (750, False))
        ktap.eq(flow.alpha(), ONE // 8, "alpha after a quarter was marked")


if __name__ == "__main__":
    ktap.main()
