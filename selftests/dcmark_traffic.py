#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Real traffic through a dcmark port: DCTCP flows, and what runs beside them."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import time

from dclib import ktap, topo
from dclib.dcmark import FULL, PARENTS
from dclib.fabric import Fabric, Port, Queue
from dclib.traffic import Traffic, towards

# A slow link has the same queue in packets, and takes fewer to simulate.
RATE = 100 * 10**6
GOODPUT_MBIT = RATE / 1e6 * 1448 / FULL
K = 20 * FULL


@contextlib.contextmanager
def dctcp_star(queue=Queue.DCMARK, **options):
    """Yield the receiver, two senders, and the port to the receiver."""
    ktap.need_virtual_time()
    ktap.need_modules("sch_dcmark", "tcp_dctcp_ext")
    port = Port(rate=RATE, buffer=100 * FULL, threshold=K, delay_us=200, queue=queue)
    with Fabric(topo.parse("star:hosts=3"), port, **options) as fabric:
        fabric.route_options("congctl dctcp_ext")
        receiver, *senders = fabric.hosts
        yield receiver, senders, fabric.port_to(receiver)


def need_program(name):
    if not shutil.which(name):
        raise ktap.Skip(f"needs {name}")


def long_flows(receiver, senders):
    with Traffic(senders) as traffic:
        pairs = towards(receiver, senders)
        return traffic.long(pairs, duration_us=300_000, warmup_us=50_000).result()


@ktap.variants(ipv4=False, ipv6=True)
def test_iperf3__fills_the_link_with_a_short_queue(ipv6):
    need_program("iperf3")
    with dctcp_star(ipv6=ipv6, host_rate=10 * RATE) as (receiver, (sender, _), port):
        server = receiver.ns.popen(
            "iperf3", "-s", "-1", "--forceflush", stdout=subprocess.PIPE
        )
        while "listening" not in server.stdout.readline():
            ktap.eq(server.poll(), None, "status of the server")
        address = receiver.addr6 if ipv6 else receiver.addr
        report = sender.ns.run("iperf3", "-c", address, "-t1", "-P2", "-J").stdout
        stats = port.stats()
    end = json.loads(report)["end"]
    mbit = end["sum_received"]["bits_per_second"] / 1e6
    ktap.note(f"{mbit:.1f} Mbit/s, median queue {stats['queue_p50']} bytes")
    ktap.ge(mbit, 0.96 * GOODPUT_MBIT, "Mbit/s")
    ktap.eq(stats["drops"], 0, "drops")
    ktap.ge(stats["marks"], 100, "marks")
    ktap.le(stats["queue_p50"], K + 5 * FULL, "median queue")


@ktap.variants(Queue.RED, Queue.FQ_CODEL)
def test_marker__hosts_do_not_depend_on_dcmark(queue):
    with dctcp_star(queue) as (receiver, senders, port):
        result = long_flows(receiver, senders)
        stats = port.stats()
    ktap.ge(result["goodput_mbps"], 0.98 * GOODPUT_MBIT, "Mbit/s")
    ktap.ge(stats["marks"], 50, "marks")
    ktap.eq(stats["drops"], 0, "drops")


@ktap.variants(*PARENTS)
def test_parent__carries_dctcp_at_its_rate(parent):
    with dctcp_star() as (receiver, senders, port):
        lines = [f"qdisc del dev {port.dev} root"]
        lines += [line.format(dev=port.dev, rate=RATE) for line in PARENTS[parent]]
        lines += [f"qdisc add dev {port.dev} parent 1:1 dcmark threshold {K}"]
        port.ns.batch("tc", lines)
        result = long_flows(receiver, senders)
        time.sleep(0.1)
        text = port.ns.run("tc", "-s", "qdisc", "show", "dev", port.dev).stdout
    ktap.between(result["goodput_mbps"] / GOODPUT_MBIT, 0.98, 1.01, "share of rate")
    ktap.ge(int(re.search(r"marks (\d+)", text)[1]), 50, "marks")
    ktap.eq(set(re.findall(r"backlog \S+ \S+", text)), {"backlog 0b 0p"}, "backlogs")


def test_bystanders__are_not_lost_above_the_threshold():
    """Ten flows hold the queue near K while pings, UDP and plain SYNs cross it."""
    need_program("ping")
    count = 50
    with (
        dctcp_star() as (receiver, senders, port),
        Traffic(senders) as traffic,
        contextlib.ExitStack() as sockets,
    ):

        def make(host, kind):
            with host.ns.enter():
                return sockets.enter_context(socket.socket(socket.AF_INET, kind))

        bystander = senders[0]
        # Without congctl on the route to it, this address gets SYNs with no ECT.
        target = ("192.0.2.1", 5000)
        receiver.ns.run("ip", "address", "add", target[0], "dev", "lo")
        for node, hop in (bystander, bystander.switch), (receiver.switch, receiver):
            dev = bystander.dev if node is bystander else port.dev
            node.ns.batch(
                "ip", [f"route add {target[0]} via {hop.addr} dev {dev} onlink"]
            )
        listener = make(receiver, socket.SOCK_STREAM)
        sink = make(receiver, socket.SOCK_DGRAM)
        for sock in listener, sink:
            sock.bind(target)
        listener.listen(count)
        source = make(bystander, socket.SOCK_DGRAM)

        run = traffic.long(towards(receiver, senders), flows=10, duration_us=700_000)
        run.start()
        time.sleep(0.05)
        ping = bystander.ns.run("ping", "-qc", count, "-i", 0.005, target[0]).stdout
        for _ in range(count):
            source.sendto(b"x", target)
            client = make(bystander, socket.SOCK_STREAM)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
            client.settimeout(0.5)  # A lost SYN would cost a second.
            client.connect(target)
            sink.recv(1, socket.MSG_DONTWAIT)
        run.result()
        stats = port.stats()
    ktap.true(f" {count} received" in ping, ping)
    ktap.ge(stats["unmarkable"], count, "bystanders that arrived above K")
    ktap.eq(stats["drops"], 0, "drops")


if __name__ == "__main__":
    ktap.main()
