#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""What is only late is not sent again, and what is lost is not taken for late."""

import contextlib
import socket
import time

from dclib.net import sockinfo
from dclib.scenarios.bottleneck import MSS, Link
from dclib.testing import ktap
from everyday import (
    MS,
    Network,
    at_most,
    both_algorithms,
    deliver,
    exchange,
    resent,
    tcp_options,
)


@both_algorithms
def test_slow_close__resends_few_fins(algorithm):
    """A server's kernel delays the ACK of a bare FIN."""
    with Network(algorithm) as net:
        for _ in range(100):
            ((near, far),) = net.connect()
            exchange(near, far)
            time.sleep(0.1)
            near.close()
            time.sleep(0.005)
            far.close()
        at_most(net.snmp("TcpRetransSegs"), 5, "retransmissions in 100 connections")


@tcp_options
def test_small_answers__are_repaired_at_once(sysctls):
    """One segment from each of 32 servers overflows the port."""
    with Network("cubic_fine", 32, Link(), sysctls) as net:
        result = net.star.incast(block=32 * 1200, gap_us=5 * MS, rounds=200)
        ktap.ge(net.star.port.stats()["drops"], 100, "drops")
    at_most(max(result["round_us"]) / MS, 10, "ms for the slowest round")


def resent_with_late_answers(net, think_s):
    pairs = ((near, far),) = net.connect()
    for _ in range(200):
        deliver(near, far)
        time.sleep(think_s)
        deliver(far, near)
    return resent(pairs)


@both_algorithms
@tcp_options
def test_late_answers__draw_few_retransmissions(algorithm, sysctls):
    """A stock server delays the ACK of a request while it thinks."""
    with Network(algorithm, sysctls=sysctls) as net:
        net.run_instead("cubic", [net.receiver])
        at_most(
            resent_with_late_answers(net, 0.005), 10, "retransmissions in 200 requests"
        )


@both_algorithms
def test_no_dsack__draws_few_retransmissions(algorithm):
    """The server has SACK, but never reports a duplicate."""
    with Network(algorithm) as net:
        net.run_instead("dctcp", [net.receiver])
        net.receiver.ns.sysctl({"net.ipv4.tcp_dsack": 0})
        at_most(
            resent_with_late_answers(net, 0.01), 9, "retransmissions in 200 requests"
        )


def stalled_uploads(receiver):
    with Network("cubic", 48, Link(10**10, 40, 200_000)) as net:
        net.run_instead(receiver, [net.receiver])
        runs = [net.star.incast(block=48 << 16, rounds=30, seed=n) for n in range(4)]
    return sum(time_us > 100 * MS for run in runs for time_us in run["round_us"])


def test_stock_senders__stall_no_more_than_with_a_stock_receiver():
    stock = stalled_uploads("cubic")
    at_most(stalled_uploads("cubic_fine"), stock, f"stalled rounds, for {stock}")


def multi_get(pairs):
    """Fetch four values of 500 bytes from each server. Returns the ms taken."""
    start = time.monotonic()
    for _, client in pairs:
        client.send(b"?")
    for server, _ in pairs:
        server.recv(1)
    for server, _ in pairs:
        server.send(bytes(2000))
    for _, client in pairs:
        client.recv(2000, socket.MSG_WAITALL)
    elapsed = time.monotonic() - start
    time.sleep(0.005)
    return 1000 * elapsed


def test_switched_client__is_not_thought_to_delay_any_more():
    with Network("dctcp_ext", 32, Link()) as net:
        net.run_instead("dctcp", [net.receiver])
        pairs = net.connect(32)
        for _ in range(50):
            multi_get(pairs)
        for _, client in pairs:
            sockinfo.set_algorithm(client, "dctcp_ext")
        drops = net.star.port.stats()["drops"]
        slowest = max(multi_get(pairs) for _ in range(100))
        ktap.ge(net.star.port.stats()["drops"] - drops, 100, "drops")
    at_most(slowest, 10, "ms for the slowest multi-get")


@both_algorithms
@ktap.variants(stock="dctcp", same=None)
def test_slow_reader__draws_few_retransmissions(algorithm, reader):
    reads, size = 300, 16384
    with Network(algorithm) as net:
        net.run_instead(reader or algorithm, [net.receiver])
        pairs = ((near, far),) = net.connect()
        near.setblocking(False)
        for _ in range(reads):
            with contextlib.suppress(BlockingIOError):
                near.send(bytes(4 * size))
            time.sleep(0.005)
            far.recv(size)
        at_most(100 * resent(pairs) / (reads * size / MSS), 1, "percent retransmitted")


@both_algorithms
@ktap.variants(
    tbf="tbf rate 1gbit burst 1600 limit 10m",
    dcmark="dcmark rate 1gbit limit 2000p threshold 20p",
)
def test_own_qdisc__holds_nothing_that_is_sent_again(algorithm, shaper):
    """These split a GSO packet, and so free the clone that TCP looks for."""
    with Network(algorithm) as net:
        net.sender.ns.batch("tc", [f"qdisc replace dev eth0 root handle 9: {shaper}"])
        pairs = net.connect(64)
        for near, _ in pairs:
            near.sendall(bytes(10 * MSS))
        time.sleep(0.1)
        ktap.eq(net.star.port.stats()["drops"], 0, "drops")
        ktap.eq(net.sender.ns.qdisc("eth0")["drops"], 0, "drops in the sender")
        at_most(net.count("timeouts"), 6, "fine timeouts in 640 segments")
        ktap.ge(net.count("host_queue_waits"), 1, "host_queue_waits")


if __name__ == "__main__":
    ktap.main()
