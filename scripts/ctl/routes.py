# SPDX-License-Identifier: GPL-2.0-only
"""Choosing the algorithm by destination, with the routes' congctl.

"ip route change" forgets whatever it is not told again, so each route is read
and written back whole. ip's text is read, because its JSON omits the locks.
"""

import dataclasses
import ipaddress
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypedDict

from . import Error
from .system import Command, Step, run

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# ip prints these, but does not accept them.
_STATUS = re.compile(
    r"(?<! dev) (dead|linkdown|notify|unresolved|(rt_)?(offload(_failed)?|trap))(?= )"
)
_CONGCTL = re.compile(r" congctl ((?:lock )?\S+)")
# What a route borrows from its nexthop object.
_BORROWED = re.compile(r" (encap .*?(?= via | dev )|via (inet6? )?\S+|dev \S+|onlink)")


class Saved(TypedDict):
    created: str  # the way that our copy takes; empty if the route is not ours
    before: str
    after: str


@dataclass(frozen=True)
class Route:
    kind: str
    dst: Network
    attributes: str
    congctl: str
    nexthops: str

    @classmethod
    def parse(cls, version: int, line: str) -> Self:
        """Read a line of "ip -details -oneline route show"."""
        head, *rest = _STATUS.sub("", f"{line} ").split("\\\t")
        kind, dst, text = head.split(" ", 2)
        if dst == "default":
            dst = "0.0.0.0/0" if version == 4 else "::/0"
        text = f" {text}".replace(" rto_min lock ", " rto_min ")
        text = re.sub(r" expires (-?\d+)sec", r" expires \1", text)
        if " nhid " in text:
            text, rest = _BORROWED.sub("", text), []
        congctl = _CONGCTL.search(text)
        return cls(
            kind,
            ipaddress.ip_network(dst),
            _CONGCTL.sub("", text),
            congctl[1] if congctl else "",
            " ".join(rest),
        )

    @property
    def key(self) -> str:
        """What tells this route from the others."""
        selectors = re.findall(r" (?:from|tos|metric) \S+", self.attributes)
        return f"{self.dst}{''.join(selectors)}"

    @property
    def algorithm(self) -> str:
        return self.congctl.removeprefix("lock ")

    @property
    def way(self) -> str:
        """The next hops, and any daemon that owns the route."""
        pattern = r" (?:via(?: inet6?)?|dev|nhid|proto(?! boot)) \S+"
        words = f"{self.attributes} {self.nexthops}"
        return "".join(sorted(re.findall(pattern, words)))

    def using(self, congctl: str) -> Self:
        return dataclasses.replace(self, congctl=congctl)

    def narrowed(self, dst: Network) -> Self:
        """A copy for part of the destinations, which no routing daemon owns."""
        attributes = re.sub(r" (proto|expires) \S+", "", self.attributes)
        return dataclasses.replace(self, dst=dst, attributes=attributes)

    def command(self, verb: str) -> Command:
        metric = f"congctl {self.congctl}" if self.congctl else ""
        # Given a nexthop object and no metric, the kernel reuses the old
        # route's metrics. Zero is the same as unset.
        if " nhid " in self.attributes and " advmss " not in self.attributes:
            metric = metric or "advmss 0"
        words = f"{self.dst} {self.attributes} {metric} {self.nexthops}"
        return ["ip", "route", verb, *words.split()]

    def deletion(self) -> Command:
        return ["ip", "route", "del", *self.key.split()]


def table() -> list[Route]:
    """The main table, less the routes that TCP to other hosts cannot take."""
    routes = []
    for version in (4, 6):
        shown = run("ip", f"-{version}", "-details", "-oneline", "route", "show")
        # An indented line describes the nexthop object of the route above it.
        lines = re.findall(r"^\S.*", shown, re.MULTILINE)
        routes += [Route.parse(version, line) for line in lines]
    return [route for route in routes if usable(route.dst)]


def usable(network: Network) -> bool:
    fe80 = network.version == 6 and network.is_link_local
    return not (fe80 or network.is_multicast or network.is_loopback)


def _within(inner: Network, outer: Network) -> bool:
    return inner.prefixlen >= outer.prefixlen and inner.network_address in outer


def _outermost(prefixes: list[str]) -> list[Network]:
    networks = list(dict.fromkeys(map(ipaddress.ip_network, prefixes)))
    return [
        network
        for network in networks
        if not any(other != network and _within(network, other) for other in networks)
    ]


def _serving(prefix: Network, routes: list[Route]) -> list[Route]:
    """The routes inside the prefix, and the closest that cover the rest of it."""
    covering = [route for route in routes if _within(prefix, route.dst)]
    closest = max((route.dst.prefixlen for route in covering), default=0)
    found = [route for route in covering if route.dst.prefixlen == closest]
    found += [r for r in routes if _within(r.dst, prefix) and r.dst != prefix]
    found = [route for route in found if route.kind == "unicast"]
    if not found:
        raise Error(f"there is no route to {prefix} in the main table")
    return found


def _change(route: Route, congctl: str, keys: Counter[str]) -> Step:
    if keys[route.key] > 1:
        raise Error(
            f"ip cannot tell the routes to {route.dst} apart; "
            "give them different metrics"
        )
    return Step(route.using(congctl).command("change"), [route.command("change")])


def plan(
    prefixes: list[str], algorithm: str, saved: dict[str, Saved]
) -> Iterator[Step]:
    """Put the algorithm on these prefixes alone, and bring `saved` up to date."""
    if not prefixes and not saved:
        return
    wanted = _outermost(prefixes)
    earlier = saved.copy()
    saved.clear()

    routes = []
    for route in table():
        record = earlier.get(route.key)
        if record and record["created"] not in ("", route.way):
            # Someone has put a route of their own in place of our copy.
            record = earlier[route.key] = Saved(
                created="", before="", after=record["after"]
            )
        if record and record["created"] and route.dst not in wanted:
            yield Step(route.deletion(), [route.command("add")])
        else:
            routes.append(route)
    keys = Counter(route.key for route in routes)

    for prefix in wanted:
        for route in _serving(prefix, routes):
            if not _within(route.dst, prefix):
                new = route.narrowed(prefix).using(algorithm)
                saved[new.key] = Saved(created=new.way, before="", after=algorithm)
                yield Step(new.command("add"), [new.deletion()])
                continue
            fresh = Saved(created="", before=route.congctl, after=algorithm)
            saved[route.key] = earlier.get(route.key, fresh).copy()
            saved[route.key]["after"] = algorithm
            if route.algorithm != algorithm:
                lock = route.congctl.removesuffix(route.algorithm)
                yield _change(route, lock + algorithm, keys)

    for route in routes:
        record = earlier.get(route.key)
        if not record or route.key in saved or route.congctl == record["before"]:
            continue
        if route.algorithm == record["after"]:
            yield _change(route, record["before"], keys)
