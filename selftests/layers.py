#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full oldest arm64
"""dcmark and the algorithms over what lies between a socket and its port.

Two hosts have their addresses on a bond, a VLAN or the like, and dcmark is on
the sender's ports beneath. Nothing here turns on speed.
"""

import contextlib
import random
import shutil
import socket
import time
from dataclasses import dataclass

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap

DATA = random.Random(0).randbytes(1 << 16)
PATIENCE_S = 60
SO_SNDBUFFORCE = 32
FAMILIES = {socket.AF_INET: "10.0.0.{}", socket.AF_INET6: "fd00::{}"}
TRANSLATED = 3  # the sender is host 1, and the receiver host 2
# Slow enough for an emulated CPU to fill.
DCMARK = "dcmark rate 4mbit limit 100p threshold 1p"

TRANSLATOR = f"""
table inet nat {{
    chain out {{
        type nat hook postrouting priority srcnat
        meta l4proto tcp snat ip to 10.0.0.{TRANSLATED}
        meta l4proto tcp snat ip6 to fd00::{TRANSLATED}
    }}
}}
"""
FIREWALL = """
table inet filter {
    chain in {
        type filter hook input priority filter
        meta l4proto tcp ct state != { new, established } counter drop
    }
}
"""


@dataclass(frozen=True)
class Layer:
    """`links` are ip commands for both hosts, which are numbered in them."""

    modules: tuple[str, ...]
    links: tuple[str, ...] = ()
    addressed: str = "top"
    ports: tuple[str, ...] = ("eth0",)
    vrf: str = ""
    firewall: bool = False


each_layer = ktap.variants(
    bond=Layer(
        ("bonding",),
        (
            "link add top type bond mode balance-xor xmit_hash_policy layer3+4",
            "link set eth0 master top",
            "link set eth1 master top",
        ),
        ports=("eth0", "eth1"),
    ),
    vlan=Layer(("8021q",), ("link add top link eth0 type vlan id 7",)),
    vrf=Layer(
        ("vrf",),
        ("link add red up type vrf table 7", "link set eth0 master red"),
        "eth0",
        vrf="red",
    ),
    vxlan=Layer(
        ("vxlan",),
        (
            "address add 192.0.2.{own}/24 dev eth0",
            "link add top type vxlan id 7 dstport 4789 dev eth0 remote 192.0.2.{other}",
        ),
    ),
    netfilter=Layer(("nft_ct", "nft_chain_nat"), addressed="eth0", firewall=True),
)


class Hosts(contextlib.ExitStack):
    def build(self, layer):
        ktap.need_modules("tcp_dctcp_ext", "sch_dcmark", *layer.modules)
        if layer.firewall and not shutil.which("nft"):
            raise ktap.Skip("nft is not installed")
        self.layer = layer
        self.sender = self.enter_context(Netns("sender"))
        self.receiver = self.enter_context(Netns("receiver"))
        cables = [
            f"link add {port} type veth peer name {port} netns {self.receiver.name}"
            for port in layer.ports
        ]
        self.sender.batch("ip", cables + self.commands(1, TRANSLATED))
        self.receiver.batch("ip", self.commands(2))
        self.on_ports(self.sender, f"qdisc add dev {{}} root {DCMARK}")
        if layer.firewall:
            self.sender.run("nft", "-f", "-", input=TRANSLATOR)
            self.receiver.run("nft", "-f", "-", input=FIREWALL)

    def commands(self, own, *aliases):
        top = self.layer.addressed
        lines = [line.format(own=own, other=3 - own) for line in self.layer.links]
        lines += [f"link set {dev} up" for dev in (*self.layer.ports, top)]
        for number in (own, *aliases):
            lines.append(f"address add 10.0.0.{number}/24 dev {top}")
            lines.append(f"address add fd00::{number}/64 dev {top} nodad")
        return lines

    def on_ports(self, ns, *commands):
        ns.batch("tc", [c.format(port) for port in self.layer.ports for c in commands])

    def socket(self, ns, family, algorithm, number):
        with ns.enter():
            sock = self.enter_context(socket.socket(family))
        sock.settimeout(PATIENCE_S)
        vrf = self.layer.vrf.encode()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, vrf)
        sock.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 4 * len(DATA))
        sockinfo.set_algorithm(sock, algorithm)
        sock.bind((FAMILIES[family].format(number), 0))
        return sock

    def connect(self, family, algorithm):
        with self.socket(self.receiver, family, algorithm, 2) as listener:
            listener.listen()
            source = self.socket(self.sender, family, algorithm, 1)
            source.connect(listener.getsockname())
            sink, (address, *_) = listener.accept()
        self.enter_context(sink).settimeout(PATIENCE_S)
        seen_as = TRANSLATED if self.layer.firewall else 1
        ktap.eq(address, FAMILIES[family].format(seen_as), "the sender's address")
        return source, sink

    def expect_nothing_refused(self):
        counters = self.receiver.snmp()
        for name in "IpInHdrErrors", "TcpInCsumErrors", "UdpInCsumErrors":
            ktap.eq(counters[name], 0, name)
        if self.layer.firewall:
            rules = self.receiver.run("nft", "list ruleset").stdout
            ktap.true("counter packets 0 " in rules, f"conntrack refused some: {rules}")


def until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        ktap.true(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.01)


def receive(source, sink, data):
    with sink.makefile("rb") as stream:
        ktap.true(stream.read(len(data)) == data, "data arrived short or damaged")
    until(lambda: not sockinfo.tcp_info(source).unacked, "the last ACK")


def marks_reach_the_sender(hosts, family):
    before = hosts.sender.counters("dctcp_ext")
    source, sink = hosts.connect(family, "dctcp_ext")
    source.sendall(DATA)
    receive(source, sink, DATA)
    after = hosts.sender.counters("dctcp_ext")
    for name in "bytes_marked", "ecn_cuts":
        ktap.ge(after[name] - before[name], 1, name)


def the_fine_timer_repairs_a_loss(hosts):
    flows = {
        (algorithm, family.name): hosts.connect(family, algorithm)
        for algorithm in ("dctcp_ext", "reno_fine", "cubic_fine")
        for family in FAMILIES
    }
    data = DATA[:100]
    for source, sink in flows.values():
        for _ in range(4):
            source.sendall(data)
            receive(source, sink, data)

    drop = "filter add dev {} ingress matchall action drop"
    hosts.on_ports(hosts.receiver, "qdisc add dev {} ingress", drop)
    for name, (source, _) in flows.items():

        def timeouts(sock=source):
            return sockinfo.fine_timer(hosts.sender, sock)["timeouts"]

        earlier = timeouts()
        source.sendall(data)
        until(lambda n=earlier: timeouts() > n, f"a fine timeout of {name}")
    hosts.on_ports(hosts.receiver, "qdisc del dev {} ingress")
    for source, sink in flows.values():
        receive(source, sink, data)


@each_layer
def test_layer__passes_marks_and_retransmissions(layer):
    with Hosts() as hosts:
        hosts.build(layer)
        for family in FAMILIES:
            marks_reach_the_sender(hosts, family)
        the_fine_timer_repairs_a_loss(hosts)
        hosts.expect_nothing_refused()


if __name__ == "__main__":
    ktap.main()
