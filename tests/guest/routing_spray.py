#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""routing=spray fills a fat-tree, and dctcp_ext bears the reordering."""

import contextlib
import dataclasses
from statistics import fmean

from dclib import topo
from dclib.fabric import Fabric, Port
from dclib.stacks import STACKS
from dclib.testing import ktap
from dclib.traffic import Traffic, towards

DEEP = Port(buffer=150 * 1024, threshold=20 * 1514)


@contextlib.contextmanager
def build(spec="fattree:k=4,routing=spray", port=DEEP, stack="dctcp_ext", **options):
    ktap.need_modules("sch_dcmark", "tcp_dctcp_ext")
    with Fabric(topo.parse(spec), port, jitter_us=10, **options) as fabric:
        STACKS[stack].apply(fabric)
        with Traffic(fabric.hosts, ipv6=fabric.ipv6) as traffic:
            yield fabric, traffic


def permutation(fabric, traffic):
    """Goodputs and the percent retransmitted, with every flow across the core."""
    hosts = fabric.hosts
    pairs = [(host, hosts[(i + 5) % len(hosts)]) for i, host in enumerate(hosts)]
    result = traffic.long(pairs, warmup_us=10_000, duration_us=30_000).result()
    # No port drops, so every retransmission is spurious.
    resent = 100 * result["retransmitted_bytes"] / result["sent_bytes"]
    mbps = [flow["goodput_mbps"] for flow in result["flows"]]
    ktap.note(f"mean {fmean(mbps):.0f}, least {min(mbps):.0f}, resent {resent:.2f}%")
    return mbps, resent


def test_permutation__fills_every_hosts_link():
    with build() as network:
        mbps, resent = permutation(*network)
    ktap.le(resent, 2, "percent retransmitted")
    ktap.ge(fmean(mbps), 900, "the mean goodput")
    ktap.ge(min(mbps), 800, "the least goodput")


def permutation_with_a_slow_uplink(stack):
    with build(stack=stack) as (fabric, traffic):
        uplink = fabric.switch("10.0.0.1").ports["10.0.2.1"]
        slow = dataclasses.replace(DEEP, rate=DEEP.rate // 2)
        uplink.ns.batch("tc", slow.tc_commands(uplink.dev))
        return permutation(fabric, traffic)


def test_permutation__bears_a_slow_uplink():
    mbps, resent = permutation_with_a_slow_uplink("dctcp_ext")
    baseline, _ = permutation_with_a_slow_uplink("dctcp_tuned")
    ktap.le(resent, 2, "percent retransmitted")
    # Half of what these two hosts send crosses it.
    ktap.le(sum(mbps[:2]), 1000, "the goodput behind it")
    ktap.ge(fmean(mbps), 0.98 * fmean(baseline), "the mean goodput")


@ktap.variants(ipv4=False, ipv6=True)
def test_one_flow__takes_each_working_uplink_in_turn(ipv6):
    spec = "clos:leaves=2,spines=3,hosts=1,routing=spray"
    with build(spec, ipv6=ipv6) as (fabric, traffic):
        near, far, *spines = fabric.switches

        def sent():
            return [near.ports[spine.addr].stats()["bytes"] for spine in spines]

        def check_shares(*expected):
            before = sent()
            traffic.rr(*fabric.hosts, response=1 << 19, rounds=1).result()
            for now, then, share in zip(sent(), before, expected, strict=True):
                ktap.between((now - then) / 2**19, share, share * 1.1, "share")

        check_shares(1 / 3, 1 / 3, 1 / 3)
        with fabric.failure(spines[0], far):
            check_shares(0, 1 / 2, 1 / 2)
        check_shares(1 / 3, 1 / 3, 1 / 3)


def test_real_loss__is_repaired_in_microseconds():
    """RACK falls back to ticks once it has seen reordering. The fine timer does not."""
    spec = "clos:leaves=2,spines=2,hosts=1,routing=spray"
    with build(spec) as (fabric, traffic):
        sender, receiver = fabric.hosts
        uplink = fabric.switches[0].ports["10.0.2.1"]
        uplink.ns.run(
            "tc", *f"qdisc replace dev {uplink.dev} root netem".split(), "delay", "60us"
        )
        options = {"response": 20 * 1448, "rounds": 100, "warmup_rounds": 10}
        clean = traffic.rr(sender, receiver, **options).result()["round_us"]
        counters = sender.ns.snmp()
        ktap.ge(counters["TcpExtTCPSACKReorder"], 1, "reordering seen")

        rule = "meta length > 1000 ip id & 63 == 0 drop"
        chain = f"type filter hook forward priority 0; {rule};"
        receiver.switch.ns.run("nft", f"table ip lossy {{ chain c {{ {chain} }}; }}")
        lossy = traffic.rr(sender, receiver, **options).result()
        ktap.ge(lossy["retransmitted_bytes"], 20 * 1448, "bytes resent")
        added = sorted(round(us - min(clean)) for us in lossy["round_us"])
        ktap.note(f"a loss adds to a round, in us: {added[-20:]}")
        ktap.le(added[-5], 1000, "what a loss adds to a round, in us")


def test_incast__is_as_fast_as_under_ecmp():
    mbps = {}
    for routing in "ecmp", "spray":
        with build(f"fattree:k=4,routing={routing}", Port()) as (fabric, traffic):
            receiver, *senders = fabric.hosts
            run = traffic.incast(towards(receiver, senders), rounds=30, jitter_us=10)
            mbps[routing] = run.result()["goodput_mbps"]
    ktap.note(mbps)
    ktap.ge(mbps["spray"], 0.95 * mbps["ecmp"], "goodput")


if __name__ == "__main__":
    ktap.main()
