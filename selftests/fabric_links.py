#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml arm64
"""A fabric's links and ports are as specified, and it leaves nothing behind."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from dclib import topo
from dclib.fabric import Fabric, Port, Queue
from dclib.net import netns
from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import MSS
from dclib.testing import clock, ktap
from dclib.traffic import Traffic, towards

STAR = topo.parse("star:hosts=3")
ECT_0 = 2
UDP_SEGMENT = 103


def build(port, topology=STAR, **options):
    ktap.need_modules("sch_dcmark")
    return Fabric(topology, port, **options)


def udp_pair(sender, receiver):
    with receiver.ns.enter():
        sink = socket.socket(type=socket.SOCK_DGRAM)
    sink.bind((receiver.addr, 9))
    sink.settimeout(1)
    with sender.ns.enter():
        source = socket.socket(type=socket.SOCK_DGRAM)
    source.connect((receiver.addr, 9))
    return source, sink


def one_way_us(fabric, count):
    """Delays of lone packets from the first host to the last."""
    source, sink = udp_pair(fabric.hosts[0], fabric.hosts[-1])
    delays = []
    with source, sink:
        for _ in range(count):
            start = time.monotonic()
            source.send(b"x")
            sink.recv(1)
            delays.append((time.monotonic() - start) * 1e6)
    return delays


def test_delay__is_paid_on_each_link_from_the_first_packet():
    ktap.need_virtual_time()
    with build(Port(delay_us=100), topo.parse("clos:leaves=2,spines=1")) as fabric:
        for delay in one_way_us(fabric, 3):
            ktap.between(delay, 400, 410, "microseconds over four links")


def test_jitter__follows_the_seed():
    ktap.need_virtual_time()

    def delays(seed):
        with build(Port(delay_us=100), jitter_us=1000, seed=seed) as fabric:
            return one_way_us(fabric, 30)

    first, again, other = delays(1), delays(1), delays(2)
    ktap.between(min(first), 200, 450, "least delay")
    ktap.between(max(first), 950, 1210, "greatest delay")
    for run, least, most in ((again, 0, 5), (other, 100, 1000)):
        apart = max(abs(a - b) for a, b in ktap.pairs(first, run))
        ktap.between(apart, least, most, "difference from the first run")


@ktap.variants(tso=True, no_tso=False)
def test_host__sends_single_segments_in_order_at_its_rate(tso):
    ktap.need_virtual_time("it fills a fast link")
    with build(Port(), host_rate=5 * 10**8, jitter_us=100, tso=tso) as fabric:
        receiver, sender, _ = fabric.hosts
        with Traffic([sender]) as traffic:
            pairs = towards(receiver, [sender])
            result = traffic.long(pairs, warmup_us=5000, duration_us=45000).result()
        ktap.between(result["goodput_mbps"] / (500 * MSS / FRAME), 0.98, 1.02, "rate")
        ktap.eq(result["retransmitted_bytes"], 0, "bytes sent twice")
        got, sent = receiver.ns.snmp(), sender.ns.snmp()
        ktap.eq(got["TcpExtTCPOFOQueue"], 0, "segments out of order")
        ktap.le(got["IpExtInOctets"] / got["IpInReceives"], 1500, "bytes a packet")
        bundle = sent["TcpOutSegs"] / sent["IpOutRequests"]
        ktap.eq(bundle > 1.5, tso, f"bundling, at {bundle:.1f} segments a send")


@ktap.variants(*Queue)
def test_port__buffers_and_marks_a_burst(queue):
    if queue == Queue.FQ_CODEL:
        ktap.need_virtual_time("CoDel's own marks begin at 5 ms")
    clock.stretch(FRAME * 8e6 / 10**9)
    rate = round(10**9 / clock.to_kernel(1))
    port = Port(rate, buffer=40 * FRAME, threshold=20 * FRAME, queue=queue)
    with build(port, host_rate=10**12) as fabric:
        receiver, sender, _ = fabric.hosts
        source, sink = udp_pair(sender, receiver)
        with source, sink:
            source.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, ECT_0)
            source.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1472)
            for _ in range(2):
                source.send(bytes(1472 * 40))
            clock.sleep_us(1000)
        stats = fabric.port_to(receiver).stats()
    ktap.eq(stats["packets"] + stats["drops"], 80, "packets sent or dropped")
    # One class may fill only eight ninths of a buffer that all share.
    held = 36 if queue == Queue.PRIORITIES else 40
    ktap.between(stats["packets"], held, held + 2, "packets sent")
    # red also counts the marks of packets that it then drops.
    marks = stats["marks"] - (stats["drops"] if queue == Queue.RED else 0)
    least, most = (0, 0) if queue == Queue.DROPTAIL else (held - 23, held - 18)
    ktap.between(marks, least, most, "packets marked")


@ktap.variants(Queue.DCMARK, Queue.RED)
@ktap.variants(**{"100mbit": 10**8, "25gbit": 25 * 10**9})
def test_port__holds_its_rate(queue, rate):
    """The baselines' token bucket is as exact as dcmark's own shaper."""
    ktap.need_virtual_time("it fills a fast link")
    port = Port(rate, buffer=1 << 24, threshold=1 << 23, delay_us=5, queue=queue)
    packet_us = FRAME * 8e6 / rate
    with build(port, host_rate=2 * rate) as fabric, Traffic(fabric.hosts) as traffic:
        result = traffic.long(
            towards(fabric.hosts[0], fabric.hosts[1:]),
            warmup_us=1000 * packet_us,
            duration_us=3000 * packet_us,
        ).result()
    share = result["goodput_mbps"] * 1e6 / (rate * MSS / FRAME)
    ktap.between(share, 0.99, 1.01, "goodput as a share of the limit")


INTERRUPTED = """
import time
from dclib.testing import ktap
from dclib import topo
from dclib.fabric import Fabric, Port, Queue

def test_wait():
    with Fabric(topo.parse("clos"), Port(queue=Queue.DROPTAIL)) as fabric:
        print(fabric.hosts[0].ns.popen("sleep", 1000).pid, flush=True)
        time.sleep(1000)

ktap.main()
"""


@ktap.variants(sigint=signal.SIGINT, sigterm=signal.SIGTERM)
def test_interrupt__removes_namespaces_and_processes(signum):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED],
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        text=True,
    ) as test:
        sleeper = next(int(line) for line in test.stdout if line.strip().isdigit())
        made = list(netns.RUN_DIR.glob(f"*-{test.pid}-*"))
        test.send_signal(signum)
        ktap.true("Bail out!" in test.stdout.read(), "no report of the interruption")
    ktap.eq(test.returncode, ktap.KSFT_FAIL, "exit status")
    ktap.eq(len(made), 14, "namespaces made")
    ktap.eq([path for path in made if path.exists()], [], "namespaces left")
    ktap.true(not Path(f"/proc/{sleeper}").exists(), "a process is left")


if __name__ == "__main__":
    ktap.main()
