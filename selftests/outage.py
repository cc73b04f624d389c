#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""A connection outlives the outages that stock TCP outlives, and stays quiet."""

import errno
import socket

from dclib import ktap
from dclib.packet import Flag
from dclib.peer import MSS, Peer, classic

SECOND = 1_000_000
SIZE = 50 * MSS


def black_out(peer, algorithm, seconds, close):
    """Return the packets sent in the outage, and whether all arrived after it."""
    flow = peer.warm_flow(algorithm)
    end = flow.acked + SIZE + close
    flow.write(SIZE)
    if close:
        flow.sock.close()
    flow.collect()
    during = flow.collect(seconds * SECOND)
    if any(Flag.RST in segment.flags for segment in during):
        return len(during), False

    while flow.acked < end:
        try:
            segment = flow.expect(within_us=(2 * seconds + 2) * SECOND)
        except ktap.Failure:
            break
        if Flag.RST in segment.flags:
            break
        if segment.seq <= flow.acked:
            flow.ack(max(flow.acked, segment.end))
    return len(during), flow.acked == end


@ktap.variants(
    default={}, classic=classic(200), least_floor={"net.fine_rto.min_us": 50}
)
@ktap.variants(open=False, closed=True)
@ktap.variants(2, 15, 120)
def test_outage__survived_as_by_stock_tcp(sysctl, close, seconds):
    with Peer(sysctl=sysctl) as peer:
        _, stock_survived = black_out(peer, "cubic", seconds, close)
        if seconds <= 15 or not close:
            ktap.true(stock_survived, "stock TCP gave up")
        for algorithm in "dctcp_ext", "reno_fine", "cubic_fine":
            packets, survived = black_out(peer, algorithm, seconds, close)
            ktap.le(packets, 50, f"packets from {algorithm}")
            ktap.ge(survived, stock_survived, f"survival of {algorithm}")


@ktap.variants(default={}, classic=classic(200))
def test_dead_peer__given_up_when_stock_tcp_does(sysctl):
    """By default that is after 924 s, at the next timeout."""
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(SIZE)
        flow.collect()
        for seconds, error in (920, 0), (150, errno.ETIMEDOUT):
            ktap.le(len(flow.collect(seconds * SECOND)), 50, "packets")
            ktap.eq(flow.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), error)


if __name__ == "__main__":
    ktap.main()
