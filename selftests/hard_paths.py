#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Long, jittery and stalling paths, and other people's marking."""

import dataclasses
import subprocess
import time

from dclib import topo
from dclib.fabric import Fabric, Port, Queue
from dclib.stacks import STACKS
from dclib.testing import ktap
from dclib.traffic import Traffic, towards

TWO_RACKS = "clos:leaves=2,spines=1,hosts=1"
LINKS_THERE_AND_BACK = 8
SPIKE_S = 0.005


@dataclasses.dataclass
class Path:
    port: Port
    seconds: float
    jitter_us: float = 0
    spike_every_s: float = 0


WIDE_AREA = Port(20 * 10**6, 100_000, 20_000, 20_000 / LINKS_THERE_AND_BACK)
RACKS = Port(10**9, 150_000, 30_000, 100 / LINKS_THERE_AND_BACK)


def need_guest():
    ktap.need_virtual_time("it fills a fast link")
    ktap.need_modules("tcp_dctcp_ext", "sch_dcmark")


def stall_repeatedly(port, path):
    """Now and then hold the port's packets for SPIKE_S, keeping their order."""
    netem = f"qdisc replace dev {port.dev} root handle 2: netem rate 100gbit delay"
    tc = port.ns.popen("tc", "-batch", "-", stdin=subprocess.PIPE)
    gap_s = path.spike_every_s
    for _ in range(int(path.seconds / gap_s)):
        for delay_s, hold_s in (0, gap_s - SPIKE_S / 2), (SPIKE_S, SPIKE_S / 2):
            print(netem, f"{delay_s}s", file=tc.stdin, flush=True)
            time.sleep(hold_s)
    tc.communicate(f"{netem} 0\n")
    ktap.eq(tc.returncode, 0, "status of tc")


def goodput(path, sender_stack, receiver_stack, stall_acks):
    options = {"host_rate": 4 * path.port.rate, "jitter_us": path.jitter_us}
    with Fabric(topo.parse(TWO_RACKS), path.port, **options) as fabric:
        sender, receiver = fabric.hosts
        STACKS[sender_stack].apply(fabric, [sender])
        STACKS[receiver_stack].apply(fabric, [receiver])
        for host in fabric.hosts:  # These ports mark for DCTCP, however far they are.
            host.ns.sysctl({"net.dctcp_ext.max_rtt_us": 100_000})
        with Traffic([sender]) as traffic:
            run = traffic.long([(sender, receiver)], duration_us=path.seconds * 1e6)
            run.start()
            if path.spike_every_s:
                leaf = (sender if stall_acks else receiver).switch
                stall_repeatedly(fabric.switches[-1].ports[leaf.addr], path)
            result = run.result()
        counters = sender.ns.counters("fine_rto")
    ktap.note(
        f"{sender_stack} to {receiver_stack}: {result['goodput_mbps']:.2f} Mbit/s, "
        f"{counters['timeouts']} timeouts, {counters['spurious_timeouts']} spurious"
    )
    return result["goodput_mbps"]


@ktap.variants(
    wide_area_jitter=(Path(WIDE_AREA, 2, jitter_us=2000), False),
    wide_area_data_stalls=(Path(WIDE_AREA, 2, spike_every_s=0.1), False),
    racks_data_stalls=(Path(RACKS, 0.3, spike_every_s=0.025), False),
    racks_ack_stalls=(Path(RACKS, 0.3, spike_every_s=0.025), True),
)
def test_goodput__within_3pct_of_in_tree_dctcp(case):
    need_guest()
    path, stall_acks = case
    stock = goodput(path, "dctcp", "dctcp", stall_acks)
    ktap.ge(stock, 0.5 * path.port.rate / 1e6, "in-tree dctcp's goodput")
    mbps = [
        goodput(path, "dctcp_ext", far, stall_acks) for far in ("dctcp_ext", "dctcp")
    ]
    ktap.ge(min(mbps), 0.97 * stock, "goodput")


def two_long_flows(port, ipv6=False):
    """Return the goodput, the port's statistics and a sender's counters."""
    need_guest()
    with Fabric(topo.parse("star:hosts=3"), port, ipv6=ipv6) as fabric:
        STACKS["dctcp_ext"].apply(fabric)
        receiver, *senders = fabric.hosts
        with Traffic(senders, ipv6=ipv6) as traffic:
            pairs = towards(receiver, senders)
            result = traffic.long(pairs, duration_us=30_000, warmup_us=5000).result()
        counters = [sender.ns.counters("dctcp_ext") for sender in senders]
        totals = {name: sum(c[name] for c in counters) for name in counters[0]}
        return result["goodput_mbps"], fabric.port_to(receiver).stats(), totals


@ktap.variants(ipv4=False, ipv6=True)
@ktap.variants(Queue.RED, Queue.FQ_CODEL)
def test_marker__any_will_do(ipv6, queue):
    port = Port(buffer=150_000, threshold=30_000, queue=queue)
    mbps, stats, counters = two_long_flows(port, ipv6)
    ktap.ge(mbps, 900, "goodput")
    ktap.eq(stats["drops"], 0, "drops")
    ktap.between(counters["bytes_marked"] / 1448 / stats["marks"], 0.8, 1.2, "echoed")
    ktap.eq(counters["unmarked_losses"], 0, "unmarked_losses")


def test_marker__its_absence_shows_in_the_counters():
    _, stats, counters = two_long_flows(Port(queue=Queue.DROPTAIL))
    ktap.ge(stats["drops"], 1, "drops")
    ktap.eq((counters["bytes_marked"], counters["ecn_cuts"]), (0, 0), "marks and cuts")
    ktap.between(counters["unmarked_losses"], 1, stats["drops"], "unmarked_losses")


if __name__ == "__main__":
    ktap.main()
