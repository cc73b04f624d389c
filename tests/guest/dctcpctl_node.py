#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""One command on the host covers its pods, which share the card's scheduler."""

import contextlib
import json
import time
from unittest import mock

from ctl import sockets
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap, trial
from dclib.traffic import Traffic, towards
from node import (
    ADDRESS,
    ANSWER,
    CALLS,
    ENABLE,
    GATEWAY,
    SENDERS,
    Host,
    Node,
    meanwhile,
    ports_in_use,
    stalls,
    table,
)
from rig import algorithm, cgroup_v2, check, ctl, has, scrape, service, status

RATE = "--credit-rate 1gbit"  # A veth says 10 Gbit/s.
PORT_BYTES = 32768
MOST_WINDOW = 6 << 20  # tcp_rmem


@contextlib.contextmanager
def host():
    with Node(initial=True) as node:
        try:
            yield node
        finally:
            ctl(None, "disable")


def masquerade(node):
    chain = "type nat hook postrouting priority 100; oifname eth0 masquerade"
    node.ns.run("nft", f"table ip pods {{ chain out {{ {chain}; }}; }}")
    node.switch.batch("ip", ["route add blackhole 10.244.0.0/24"])
    return {}


def overlay(node):
    """The switch stands for the other nodes' ends of the tunnel."""
    for ns, own, peer, number, behind in (
        (node.ns, ADDRESS, GATEWAY, 1, SENDERS),
        (node.switch, GATEWAY, ADDRESS, 2, "10.244.0.0/24"),
    ):
        ns.batch(
            "ip",
            [
                "link set eth0 mtu 1550",
                f"link add vx up mtu 1500 type vxlan id 1 local {own} remote {peer} "
                "dstport 4789",
                f"address add 10.3.0.{number}/24 dev vx",
                f"route add {behind} via 10.3.0.{3 - number}",
            ],
        )


@ktap.variants(
    ptp=("ptp", None, 900),
    bridge=("bridge", None, 900),
    nat=("bridge", masquerade, 900),
    # Its header takes 50 bytes of every 1564.
    vxlan=("ptp", overlay, 900 * 1514 / 1564),
)
def test_pods__present_and_future_share_the_card(case):
    plugin, prepare, least_mbps = case
    with host() as node:
        if prepare:
            prepare(node)
        pods = [node.pod(plugin) for _ in range(2)]
        ctl(None, f"{ENABLE} {RATE}")
        pods += [node.pod(plugin) for _ in range(2)]
        with Traffic(node.senders) as traffic:
            runs = [
                traffic.incast(towards(pod, node.senders), senders=CALLS, rounds=10)
                for pod in pods
            ]
            ktap.eq(ports_in_use(node.ns, *(pod.ns for pod in pods)), {"eth0"})
            start = time.monotonic()
            results = [run.result() for run in [run.start() for run in runs]]
            seconds = time.monotonic() - start
        ktap.eq(node.switch.qdisc("eth0")["drops"], 0, "drops at the port")
        mbps = sum(result["bytes"] for result in results) * 8 / seconds / 1e6
        ktap.note(f"{mbps:.0f} Mbit/s")
        ktap.ge(mbps, least_mbps, "Mbit/s between them")


def test_pod__that_tc_redirects_to_shares_the_card():
    """As Cilium does it, before netfilter has seen the packet."""
    with host() as node:
        pod = node.pod("ptp")
        (route,) = json.loads(node.ns.run("ip", "-j", "route", "get", pod.addr).stdout)
        (card,) = json.loads(node.ns.run("ip", "-j", "link", "show", "eth0").stdout)
        pod.ns.batch("ip", [f"link set eth0 address {card['address']}"])
        redirect = f"action mirred egress redirect dev {route['dev']}"
        node.ns.batch(
            "tc",
            [
                "qdisc add dev eth0 ingress",
                f"filter add dev eth0 ingress proto ip flower dst_ip {pod.addr} "
                + redirect,
            ],
        )
        ctl(None, f"{ENABLE} {RATE}")
        loop = node.loop()
        calls = loop.connect(node.senders, CALLS, receiver=pod)
        ktap.eq(stalls(loop, calls, 3), 0, "stalls")
        ktap.eq(ports_in_use(node.ns, pod.ns), {"eth0"})


def test_pods__with_credit_of_their_own_still_share_the_card():
    with host() as node:
        pod = node.pod("ptp")
        pod.ns.sysctl({"net.rx_credit.rate_mbit": 1, "net.rx_credit.enabled": 1})
        ctl(None, f"{ENABLE} {RATE}")
        loop = node.loop()
        loop.round(loop.connect(node.senders, 4, receiver=pod), ANSWER)
        ktap.eq(ports_in_use(node.ns, pod.ns), {"eth0"})
        ctl(None, "disable --credit")
        ktap.eq(pod.ns.counters("rx_credit")["governed"], 4, "by the pod's own")


def test_exclusion_and_cgroup__narrow_it():
    with host() as node, service("kubepods.slice") as kubepods:
        pod, loop = node.pod("ptp"), node.loop()

        def chosen():
            calls = loop.connect(node.senders[:2], receiver=pod)
            return [algorithm(call.near) for call in calls]

        ctl(None, f"{ENABLE} --exclude 10.2.1.0/24")
        ktap.eq(chosen(), ["cubic_fine", "cubic"])
        ctl(None, "disable")
        ctl(None, f"{ENABLE} --cgroup /kubepods.slice")
        ktap.eq(chosen(), ["cubic", "cubic"])
        with kubepods():
            ktap.eq(chosen(), ["cubic_fine"] * 2)
        flows = json.loads(ctl(None, "flows --json").output)["flows"]
        reasons = [x["not_covered"] for x in flows if x["local"].startswith(pod.addr)]
        ktap.eq(reasons.count("it is outside the cgroups"), 3, "of those on cubic")
        ctl(None, "disable")


def use_up_windows(pod, loop, calls, answer):
    """Those that were offered before credit."""
    for _ in range(MOST_WINDOW // answer + 2):
        loop.round(calls, answer)
        windows = [int(row["window"]) for row in table(pod.ns, "rx_credit_flows")]
        if max(windows) < PORT_BYTES:
            break
    else:
        raise ktap.Failure(f"windows stay wide: {windows}")
    # A few remainders could still overflow the port together.
    for _ in range(PORT_BYTES // answer + 1):
        loop.round(calls, answer)


def test_tools__see_a_pod_stall_and_then_see_that_stop():
    with host() as node:
        pod, loop = node.pod("bridge"), node.loop()
        calls = loop.connect(node.senders, CALLS, receiver=pod)
        with meanwhile(lambda: loop.round(calls, ANSWER)):
            report = json.loads(ctl(None, "diagnose --json --interval 2s", 1).output)
            ktap.ge(report["stalls"]["receiving"], 3, "the pod's stalls")
            # This kernel has no BTF.
            said = ctl(None, f"{ENABLE} {RATE}").output
            has(said, f"{CALLS} open sockets cannot be switched", "Linux 5.15")
            has(check(None, ["stalls", "left-out"]), "10.2.0.2", "open before enable")
            # As the socket iterator does elsewhere: in mid-traffic, with wide windows.
            for call in calls:
                sockinfo.set_algorithm(call.near, "cubic_fine")
        use_up_windows(pod, loop, calls, ANSWER)
        # The servers share this process, and would pause while the tool starts.
        with meanwhile(lambda: (time.sleep(0.2), loop.round(calls, ANSWER))):
            check(None, [])
            report, text = status(None), ctl(None, "status").output
        ktap.note(text)
        ktap.ge(report["stalls"]["before"]["stalls"], 3, "stalls before")
        ktap.eq(report["stalls"]["now"], {"sending": 0, "receiving": 0, "seconds": 2})
        ktap.eq(report["flows"]["cubic_fine"], CALLS)
        since = report["stalls"]["since"]["stalls"]
        has(text, f"in 4 s watched before enable; {since} in 8 s watched since enable")
        has(text, "link      eth0: 10", "as set", "; 47 connections")

        ctl(None, "disable")
        ktap.eq(pod.ns.counters("rx_credit")["sockets"], 0, "under credit")
        ktap.eq(algorithm(loop.connect(node.senders, 1, receiver=pod)[0].near), "cubic")


@ktap.variants(small=3000, usual=ANSWER, large=100_000)
def test_open_connections__stop_stalling_once_their_old_windows_are_used(answer):
    with host() as node:
        pod, loop = node.pod("ptp"), node.loop()
        calls = loop.connect(node.senders, CALLS, receiver=pod)

        def rounds(count):
            return trial.stalls([loop.round(calls, answer) for _ in range(count)])

        ktap.ge(rounds(10), 1, "stalls before")
        ctl(None, f"{ENABLE} {RATE}")
        for call in calls:
            sockinfo.set_algorithm(call.near, "cubic_fine")
        if answer > PORT_BYTES:
            with meanwhile(lambda: rounds(1)):
                has(ctl(None, "check", 1).output, "yet to use up a wide window")
        use_up_windows(pod, loop, calls, answer)
        ktap.eq(rounds(15), 0, "stalls since")


def test_diagnose__finds_the_one_pod_of_many_that_stalls():
    with host() as node:
        for _ in range(40):
            node.enter_context(Netns("idle"))
        pod, loop = node.pod("ptp"), node.loop()
        calls = loop.connect(node.senders, CALLS, receiver=pod)
        with (
            meanwhile(lambda: loop.round(calls, ANSWER)),
            mock.patch.object(sockets, "read", wraps=sockets.read) as read,
        ):
            report = json.loads(ctl(None, "diagnose --json --interval 2s", 1).output)
        ktap.ge(report["stalls"]["receiving"], CALLS, "the pod's stalls")
        ktap.le(read.call_count, 50 + 8 * 41, "listings of a namespace's sockets")


def test_check__finds_pods_that_routes_do_not_reach():
    with host() as node:
        pod = node.pod("ptp")
        has(ctl(None, f"{ENABLE} --method routes").output, "congctl")
        node.loop().connect(node.senders, 2, receiver=pod)
        has(check(None, ["left-out"]), pod.ns.name, "--method bpf")


def test_metrics__do_not_fall_when_a_pod_ends():
    with host() as node:
        ctl(None, f"{ENABLE} {RATE}")
        with Netns("short") as ns:
            node.ns.batch(
                "ip", [f"link add link eth0 name mac netns {ns.name} type macvlan"]
            )
            lines = "a add 10.1.0.3/24 dev mac", f"route add default via {GATEWAY}"
            ns.batch("ip", ["link set mac up", *lines])
            with Traffic(node.senders) as traffic:
                pairs = towards(Host(ns, "10.1.0.3"), node.senders)
                traffic.incast(pairs, senders=CALLS, rounds=1).result()
            grants, before = ns.counters("rx_credit")["grants"], scrape(None)
        time.sleep(2)
        after = scrape(None)
        ktap.ge(before["rx_credit_grants_total",], max(grants, CALLS), "grants")
        ktap.eq(after["rx_credit_grants_total",], before["rx_credit_grants_total",])
        ktap.eq(after["dctcp_ext_namespaces",], before["dctcp_ext_namespaces",] - 1)


if __name__ == "__main__":
    with cgroup_v2():
        ktap.main()
