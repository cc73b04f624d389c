# SPDX-License-Identifier: GPL-2.0-only
"""Make a namespace forward as one of a topology's tables says."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address

from .netns import Netns
from .topo import Table, Topology

# Addresses, protocol and ports. The stock layer-4 policy would reuse the hash
# that the sender's socket left in the packet, the same at every switch.
_HASH_POLICY_CUSTOM = 3
_HASH_FIVE_TUPLE = 0x37

# Suffixes are tried after the main table, whose rule has priority 32766.
_SUFFIX_PRIORITY = 40000
_SUFFIX_TABLES = 1000

HASH_SEED = "net.ipv4.fib_multipath_hash_seed"  # from Linux 6.11; IPv6 uses it too


def to_ipv6(addr: IPv4Address) -> IPv6Address:
    """10.a.b.c is also fd00:0:a:b::c, in hexadecimal."""
    _, a, b, c = addr.packed
    return IPv6Address(f"fd00:0:{a:x}:{b:x}::{c:x}")


def enable(ns: Netns, ipv6: bool, hash_seed: int) -> None:
    """Turn a namespace, before it has any ports, into a router."""
    settings = {
        "net.ipv4.ip_forward": 1,
        "net.ipv4.conf.all.rp_filter": 0,
        "net.ipv4.conf.default.rp_filter": 0,
        "net.ipv4.icmp_ratemask": 0,  # for traceroute
    }
    if ipv6:
        settings |= {"net.ipv6.conf.all.forwarding": 1, "net.ipv6.icmp.ratelimit": 0}
    for family in ("ipv4", "ipv6") if ipv6 else ("ipv4",):
        settings[f"net.{family}.fib_multipath_hash_fields"] = _HASH_FIVE_TUPLE
        settings[f"net.{family}.fib_multipath_hash_policy"] = _HASH_POLICY_CUSTOM
    ns.sysctl(settings)
    with contextlib.suppress(FileNotFoundError):
        ns.sysctl({HASH_SEED: hash_seed})


@dataclass(frozen=True)
class Router:
    ns: Netns
    topology: Topology
    devs: dict[IPv4Address, str]  # those that are up, by the address at the far end
    ipv6: bool

    def install(self, table: Table, queues: list[str]) -> None:
        """Add all the routes. The ports' tc commands share our run of tc."""
        self.ns.batch("tc", [*queues, *self._suffix_marks(table)])
        for version in self._versions:
            rules = [
                f"rule add priority {_SUFFIX_PRIORITY} fwmark {mark}/0xff "
                f"table {_SUFFIX_TABLES + mark}"
                for mark in _by_mark(table)
            ]
            self.ns.batch(f"ip -{version}", [*self._routes(table, version), *rules])

    def update(self, table: Table) -> None:
        for version in self._versions:
            self.ns.batch(f"ip -{version}", self._routes(table, version))

    @property
    def _versions(self) -> tuple[int, ...]:
        return (4, 6) if self.ipv6 else (4,)

    def _via(self, switch: int, version: int) -> str:
        addr = self.topology.switches[switch].addr
        gateway = addr if version == 4 else to_ipv6(addr)
        return f"via {gateway} dev {self.devs[addr]} onlink"

    def _routes(self, table: Table, version: int) -> Iterator[str]:
        for addr, dev in self.devs.items():
            yield f"route replace {addr if version == 4 else to_ipv6(addr)} dev {dev}"
        for mark, switch in _by_mark(table).items():
            via = self._via(switch, version)
            yield f"route replace default {via} table {_SUFFIX_TABLES + mark}"
        for prefix, switches in table.prefixes.items():
            hops = " ".join(f"nexthop {self._via(s, version)}" for s in switches)
            kind = "unicast" if hops else "unreachable"
            yield f"route replace {kind} {_prefix(prefix, version)} {hops}"

    def _suffix_marks(self, table: Table) -> Iterator[str]:
        """Routes cannot match a suffix, so copy it to the packet's mark."""
        if not table.suffixes:
            return
        for dev in self.devs.values():
            yield f"qdisc add dev {dev} ingress_block 1 ingress"
        for version in self._versions:
            protocol, last_byte = ("ip", 19) if version == 4 else ("ipv6", 39)
            for suffix in table.suffixes:
                yield (
                    f"filter add block 1 protocol {protocol} prio {version} u32 "
                    f"match u8 {suffix} 0xff at {last_byte} "
                    f"action skbedit mark {suffix}"
                )


def _by_mark(table: Table) -> dict[int, int]:
    """The suffixes, and mark 0 for the switch's own packets, such as ICMP errors."""
    suffixes = table.suffixes
    return suffixes and suffixes | {0: suffixes[min(suffixes)]}


def _prefix(prefix: IPv4Network, version: int) -> str:
    if version == 4:
        return str(prefix)
    return f"{to_ipv6(prefix.network_address)}/{16 + 2 * prefix.prefixlen}"
