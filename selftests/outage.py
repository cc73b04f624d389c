#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""A connection outlives the outages that stock TCP outlives, and stays quiet."""

import errno
import socket
from pathlib import Path

from dclib.testing import ktap
from dclib.testing.clock import sleep_us
from dclib.testing.packet import Flag
from dclib.testing.peer import MSS, RTT_US, Peer, classic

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
    if seconds > 2:
        ktap.need_virtual_time("it takes minutes")
    with Peer(sysctl=sysctl, grain_us=None) as peer:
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
    ktap.need_virtual_time("it takes minutes")
    with Peer(sysctl=sysctl) as peer:
        flow = peer.warm_flow()
        flow.write(SIZE)
        flow.collect()
        for seconds, error in (920, 0), (150, errno.ETIMEDOUT):
            ktap.le(len(flow.collect(seconds * SECOND)), 50, "packets")
            ktap.eq(flow.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), error)


@ktap.variants(user_timeout=False, closed=True)
def test_slow_recovery__is_not_given_up(close):
    """It outlasts a limit of about 1 s, but each silence is a few ms."""
    ktap.need_virtual_time()
    with Peer(sysctl={"net.ipv4.tcp_orphan_retries": 1}, route="initcwnd 600") as peer:
        flow = peer.warm_flow()
        flow.write(600 * MSS)
        if close:
            flow.sock.close()
        else:
            flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000)
        for _ in range(500):
            flow.collect(3000)
            while (copy := flow.expect()).seq != flow.acked:
                pass
            sleep_us(RTT_US)
            flow.ack(copy.end, echo=copy)
        for name in "TcpExtTCPTimeouts", "TcpExtTCPAbortOnTimeout":
            ktap.eq(peer.ns.snmp()[name], 0, name)
        ktap.ge(peer.ns.counters("fine_rto")["timeouts"], 500, "timeouts")


def test_slow_path__is_learnt_after_one_flight():
    """The round trip jumps to more than the kernel's least RTO."""
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = peer.warm_flow()
        timeouts = []
        for _ in range(6):
            flow.write(2 * MSS)
            first, second = flow.collect()[-2:]
            sleep_us(250_000)
            flow.ack(second.end, echo=first)
            timeouts.append(flow.timer()["timeouts"])
        ktap.ge(timeouts[0], 1, "timeouts of the first flight")
        ktap.eq(timeouts[-1], timeouts[0], "timeouts in all")


def test_memory_pressure__does_not_reset_a_closed_socket_early():
    limits = Path("/proc/sys/net/ipv4/tcp_mem")
    before = limits.read_text()
    with Peer(route="initcwnd 100") as peer:
        flow = peer.warm_flow()
        flow.write(8000 * MSS)  # more than the per-CPU caches of the count hide
        flow.sock.close()
        flow.collect(RTT_US)
        try:
            limits.write_text("1 1 1")
            sent = flow.collect(min(20_000, peer.stock_rto_us / 2))
        finally:
            limits.write_text(before)
        ktap.eq([s for s in sent if Flag.RST in s.flags], [], "resets")
        ktap.eq(peer.ns.counters("fine_rto")["sockets"], 1, "sockets")


if __name__ == "__main__":
    ktap.main()
