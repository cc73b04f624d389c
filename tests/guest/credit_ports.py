#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""Credit goes by the port that data really arrives through."""

import contextlib
import fcntl
import os
import socket
import struct
import threading

from dclib.net.netns import Netns
from dclib.testing import ktap
from node import ADDRESS, CALLS, Host, Node, ports_in_use, stalls, table
from rig import allowing
from testbed import await_links

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


def switch_on(ns, rate_mbit=1000):
    with allowing("cubic_fine"):
        ns.sysctl({"net.ipv4.tcp_congestion_control": "cubic_fine"})
    ns.sysctl({"net.rx_credit.rate_mbit": rate_mbit, "net.rx_credit.enabled": 1})


def guesses(ns):
    rows = table(ns, "rx_credit_links")
    return {row["device"]: (int(row["guess_mbit"]), row["source"]) for row in rows}


def bond(node, mode):
    ktap.need_modules("bonding")
    for port in ("p0", "p1"):
        node.cable(port)
    for ns in (node.ns, node.switch):
        lines = [f"link add name lag gso_max_segs 1 type bond miimon 10 mode {mode}"]
        for port in ("p0", "p1"):
            lines += [f"link set {port} down", f"link set {port} master lag"]
        ns.batch("ip", lines)
    node.address("lag", "lag")


def test_bond__that_hashes_has_a_link_for_each_member():
    with Node(cabled=False) as node:
        bond(node, "balance-xor xmit_hash_policy layer3+4")
        switch_on(node.ns, 2000)
        ktap.eq(guesses(node.ns), dict.fromkeys(("p0", "p1"), (1000, "setting")))
        loop = node.loop()
        ktap.eq(stalls(loop, loop.connect(node.senders, CALLS)), 0, "stalls")
        ktap.eq(ports_in_use(node.ns), {"p0", "p1"})


def test_bond__that_sprays_keeps_each_connection_on_one_link():
    with Node(cabled=False) as node:
        bond(node, "balance-rr")
        switch_on(node.ns, 2000)
        loop = node.loop()
        ktap.eq(stalls(loop, loop.connect(node.senders, CALLS)), 0, "stalls")


def test_bond__keeps_credit_through_a_failover():
    with Node(cabled=False) as node:
        bond(node, "active-backup")
        switch_on(node.ns)
        loop = node.loop()
        calls = loop.connect(node.senders, CALLS)
        for active, spare in (("p0", "p1"), ("p1", "p0"), ("p0", "p1")):
            ktap.eq(stalls(loop, calls, 5), 0, f"stalls on {active}")
            ktap.eq(ports_in_use(node.ns), {active})
            node.switch.batch("ip", [f"link set {spare} up", f"link set {active} down"])
            await_links(node.ns, node.switch)


def test_bond__moves_every_connection_in_a_failover():
    """Among so many, some share a place in the table of ports."""
    with Node(cabled=False) as node:
        bond(node, "active-backup")
        switch_on(node.ns)
        loop = node.loop()
        calls = loop.connect(node.senders, 6 * CALLS)
        stalls(loop, calls, 1)
        node.switch.batch("ip", ["link set p0 down"])
        await_links(node.ns, node.switch)
        ktap.eq(stalls(loop, calls, 2), 0, "stalls")
        ktap.eq(ports_in_use(node.ns), {"p1"})


def tap(ns):
    """A card that says 1 Gbit/s, which a veth cannot."""
    with ns.enter():
        fd = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(fd, TUNSETIFF, struct.pack("16sH", b"card", TAP_WITHOUT_HEADER))
    ns.run("ethtool", "-s", "card", "speed", "1000", "duplex", "full")
    ns.batch("ip", ["link set card up gso_max_segs 1"])
    return fd


def pump(source, sink):
    with contextlib.suppress(OSError):
        while True:
            os.write(sink, os.read(source, 2000))


def test_bridge__has_the_speed_of_its_card_and_not_of_its_fastest_port():
    with Node(cabled=False) as node:
        ends = tap(node.ns), tap(node.switch)
        for pair in (ends, ends[::-1]):
            threading.Thread(target=pump, args=pair, daemon=True).start()
        node.shape("card")
        switch_on(node.ns, 0)
        node.ns.batch(
            "ip",
            [
                "link add name br0 address 2:0:0:0:0:1 type bridge",
                "link set card master br0",
                "link add name guest up master br0 type veth peer inner",
                "link set inner up",
            ],
        )
        node.address("br0", "card")
        ktap.eq(guesses(node.ns)["card"], (1000, "device"))
        loop = node.loop()
        ktap.eq(stalls(loop, loop.connect(node.senders, CALLS), 5), 0, "stalls")
        ktap.eq(ports_in_use(node.ns), {"card"})


def test_service_address__on_a_dummy_device_is_governed_by_the_card():
    """As under IPVS: the route to it is local, and NAT sends the packet on."""
    with Node() as node:
        switch_on(node.ns)
        node.ns.batch("ip", ["link add svc up type dummy", "a add 10.96.0.1 dev svc"])
        server = node.senders[0]
        node.ns.run(
            "nft",
            f"""table ip services {{
                chain out {{ type nat hook output priority -100
                    ip daddr 10.96.0.1 dnat to {server.addr}; }}
                chain post {{ type nat hook postrouting priority 100
                    oifname eth0 masquerade; }}
            }}""",
        )
        with server.ns.enter():
            listener = node.enter_context(socket.create_server(("", 80)))
        with node.ns.enter():
            client = node.enter_context(socket.create_connection(("10.96.0.1", 80)))
        with listener.accept()[0] as far:
            far.sendall(bytes(10_000))
            client.recv(10_000, socket.MSG_WAITALL)
            ktap.eq(ports_in_use(node.ns), {"eth0"})


def test_sidecar__leg_over_loopback_takes_no_credit():
    with Node() as node:
        switch_on(node.ns)
        node.ns.run(
            "nft",
            f"""table ip mesh {{ chain out {{ type nat hook output priority -100
                tcp dport 80 dnat to {ADDRESS}:15001; }}; }}""",
        )
        with node.ns.enter():
            listener = node.enter_context(socket.create_server(("", 15001)))
            client = node.enter_context(socket.create_connection(("10.2.0.2", 80)))
        with listener.accept()[0] as proxy:
            for _ in range(3):
                client.send(b"?")
                proxy.sendall(bytes(25_000))
                client.recv(25_000, socket.MSG_WAITALL)
            ktap.eq(node.ns.counters("fine_rto")["sockets"], 2, "sockets of ours")
            ktap.eq(node.ns.counters("rx_credit")["sockets"], 0, "under credit")


def test_routes__that_are_asymmetric_go_by_the_way_in():
    with Node() as node:
        node.cable("back")
        node.switch.batch("ip", ["a add 10.1.1.1/24 dev back"])
        node.ns.batch(
            "ip", ["a add 10.1.1.2/24 dev back", "route add 10.2.0.0/16 via 10.1.1.1"]
        )
        node.ns.batch("ip", [f"route change 10.2.0.0/16 via 10.1.1.1 src {ADDRESS}"])
        switch_on(node.ns)
        await_links(node.ns, node.switch)
        loop = node.loop()
        ktap.eq(stalls(loop, loop.connect(node.senders, CALLS), 3), 0, "stalls")
        ktap.eq(ports_in_use(node.ns), {"eth0"})


def macvlan(node, ns, address):
    node.ns.batch("ip", [f"link add link eth0 name mac netns {ns.name} type macvlan"])
    lines = f"a add {address}/24 dev mac", "route add default via 10.1.0.1"
    ns.batch("ip", ["link set mac up", *lines])
    return Host(ns, address)


def test_macvlans__share_a_link_when_the_host_has_no_credit():
    with Node() as node, Netns("one") as one, Netns("two") as two:
        loop, calls = node.loop(), []
        for ns, address in (one, "10.1.0.3"), (two, "10.1.0.4"):
            receiver = macvlan(node, ns, address)
            switch_on(ns)
            calls += loop.connect(node.senders, CALLS // 2, receiver=receiver)
        loop.round(calls, 21_000)
        links = [{r["link"] for r in table(ns, "rx_credit_flows")} for ns in (one, two)]
        ktap.eq(len(links[0]), 1, "links of the first container")
        ktap.eq(links[1], links[0], "links of the second")


@ktap.variants(host_first=False, container_first=True)
def test_macvlan__shares_the_link_but_cannot_change_its_rate(container_first):
    with Node() as node, Netns("container") as ns:
        container = macvlan(node, ns, "10.1.0.3")
        order = [(node.ns, 1000), (ns, 1)]
        for each, rate_mbit in order[::-1] if container_first else order:
            switch_on(each, rate_mbit)
        ns.sysctl({"net.rx_credit.rate_mbit": 2})
        ktap.eq(guesses(node.ns), {"eth0": (1000, "setting")})
        loop = node.loop()
        calls = loop.connect(node.senders, CALLS // 2)
        calls += loop.connect(node.senders, CALLS // 2, receiver=container)
        ktap.le(max(loop.round(calls, 21_000) for _ in range(3)), 0.012, "seconds")
        ktap.eq(ports_in_use(node.ns, node.ns, ns), {"eth0"})


if __name__ == "__main__":
    ktap.main()
