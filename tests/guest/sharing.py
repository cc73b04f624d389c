#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: full
"""Small windows have a floor and a way back up: no long flow yields for ever."""

import contextlib
import socket
import statistics
import time

from dclib.testing import ktap
from dclib.traffic import Traffic, jain, towards
from everyday import MS, ROOMY, Network, at_least, at_most, resent_percent

SO_SNDBUFFORCE, SO_MAX_PACING_RATE = 32, 47
MARK_ALL = "ip ecn != not-ect ip ecn set ce"
MOST_SHARES = 5  # that one flow may take, in equal shares


def rates(result):
    return [flow["goodput_mbps"] for flow in result["flows"]]


def check_fair(mbps):
    """Goodput and the slow flows' rates can look well while a few take the rest."""
    at_most(max(mbps) / statistics.mean(mbps), MOST_SHARES, "the fastest, in shares")
    at_least(jain(mbps), 0.85, "Jain's index")


def test_long_flows__hold_their_own_beside_requests():
    """The requests keep the queue above K, so nearly every packet is marked."""
    with Network("dctcp_ext", 4) as net, Traffic(net.senders) as traffic:
        endless = {"response": 20_000, "rounds": 100_000}
        requests = [
            traffic.rr(net.senders[i % 4], net.receiver, **endless) for i in range(30)
        ]
        long = traffic.long(
            towards(net.receiver, net.senders[:3]),
            warmup_us=300 * MS,
            duration_us=500 * MS,
        )
        for run in requests:
            run.start()
        shares = [mbps / (ROOMY.limit_mbps / 33) for mbps in rates(long.result())]
    at_least(statistics.mean(shares), 0.5, "part of an equal share")
    at_most(max(shares), MOST_SHARES, "the fastest, in shares")


def test_queueless_marks__leave_two_packets_and_are_counted():
    """Two packets a round trip are some 200 Mbit/s here."""
    with Network("dctcp_ext") as net:
        net.forward_rules(MARK_ALL)
        result = net.star.long(warmup_us=100 * MS, duration_us=200 * MS)
        at_least(result["goodput_mbps"], 150, "Mbit/s")
        ktap.ge(net.count("queueless_marks", "dctcp_ext"), 100, "queueless_marks")


def test_queueless_marks__are_not_those_of_a_queue():
    with Network("dctcp_ext", 4) as net:
        net.star.long(duration_us=100 * MS)
        ktap.ge(net.count("ecn_cuts", "dctcp_ext"), 100, "ecn_cuts")
        ktap.eq(net.count("queueless_marks", "dctcp_ext"), 0, "queueless_marks")


@ktap.variants(on=1, off=0)
def test_plb__rehashes_a_marked_flow_only_if_enabled(enabled):
    with Network("dctcp_ext", sysctls={"net.ipv4.tcp_plb_enabled": enabled}) as net:
        net.forward_rules(MARK_ALL)
        net.star.long(duration_us=20 * MS)
        ktap.eq(net.snmp("TcpExtTCPPLBRehash") > 0, bool(enabled), "rehashed")


def pump(pairs, seconds):
    """Keep the connections busy, and return the bytes that each has carried."""
    block = bytearray(1 << 18)
    carried = [0] * len(pairs)
    for _ in range(round(seconds / 0.01)):
        for number, (near, far) in enumerate(pairs):
            with contextlib.suppress(BlockingIOError):
                near.send(block, socket.MSG_DONTWAIT)
            with contextlib.suppress(BlockingIOError):
                flags = socket.MSG_DONTWAIT | socket.MSG_TRUNC
                carried[number] += far.recv_into(block, 0, flags)
        time.sleep(0.01)
    return carried


@ktap.variants(16, 32)
def test_capped_flows__share_equally(count):
    """Each may send 100 Mbit/s, which is more than its share."""
    sysctls = {"net.ipv4.tcp_rmem": "4096 2000000 2000000"}
    with Network("dctcp_ext", 4, sysctls=sysctls) as net:
        pairs = net.connect(count)
        for near, _ in pairs:
            near.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 1 << 18)
            near.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, 100_000_000 // 8)
        pump(pairs, 0.2)
        carried = pump(pairs, 0.4)
    at_least(min(carried) / max(carried), 0.5, "the slowest over the fastest")


def test_long_flows__share_with_in_tree_dctcp():
    with Network("dctcp_ext", 20) as net:
        net.run_instead("dctcp", net.senders[10:])
        mbps = rates(net.star.long(warmup_us=150 * MS, duration_us=450 * MS))
    share = sum(mbps[:10]) / sum(mbps)
    ktap.note(f"share of dctcp_ext: {share:.2f}")
    ktap.between(share, 0.4, 0.6, "share of dctcp_ext")
    check_fair(mbps)


def test_long_flows__are_known_by_more_than_their_send_queue():
    sysctls = {"net.ipv4.tcp_notsent_lowat": 16384}
    with Network("dctcp_ext", 8, sysctls=sysctls) as net:
        result = net.star.long(flows=400, warmup_us=300 * MS, duration_us=500 * MS)
    at_most(resent_percent(result), 5, "percent retransmitted")
    at_least(result["goodput_mbps"], 850, "Mbit/s")
    check_fair(rates(result))


def test_thousands_of_long_flows__all_get_through():
    """Each has a hundredth of a packet a round trip. Tuned dctcp starves over half."""
    with Network("dctcp_ext", 16) as net:
        result = net.star.long(flows=2000, warmup_us=400 * MS, duration_us=900 * MS)
    at_least(result["goodput_mbps"], 900, "Mbit/s")
    slow = statistics.quantiles(rates(result), n=10)[0]
    at_least(slow / (956 / 2000), 0.4, "the tenth percentile, in equal shares")
    check_fair(rates(result))


if __name__ == "__main__":
    ktap.main()
