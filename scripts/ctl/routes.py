# SPDX-License-Identifier: GPL-2.0-only
"""Choosing the algorithm by destination, with the routes' congctl.

"ip route change" forgets whatever it is not told again, so each route is read
and written back whole. ip's text is read, because its JSON omits the locks.
"""

from __future__ import annotations

import dataclasses
import functools
import ipaddress
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict, Union

from . import ALGORITHMS
from .steps import Command, Plan, Step
from .system import attempt, run

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

# Added to a copy's metric, so that it neither blocks nor outranks a route that
# a daemon later learns for the same prefix.
_COPY_METRIC = 1 << 30

# ip prints these, but does not accept them.
_STATUS = re.compile(
    r"(?<! dev) (dead|linkdown|notify|unresolved|(rt_)?(offload(_failed)?|trap))(?= )"
)
_CONGCTL = re.compile(r" congctl ((?:lock )?\S+)")
# What a route borrows from its nexthop object.
_BORROWED = re.compile(r" (encap .*?(?= via | dev )|via (inet6? )?\S+|dev \S+|onlink)")


class Saved(TypedDict):
    created: str  # the way that the copy takes; empty if the route is no copy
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
    def parse(cls, version: int, line: str) -> Route:
        """Read a line of "ip -details -oneline route show"."""
        head, *rest = _STATUS.sub("", f"{line} ").split("\\\t")
        kind, dst, text = head.split(" ", 2)
        if dst == "default":
            dst = "0.0.0.0/0" if version == 4 else "::/0"
        text = f" {text}".replace(" rto_min lock ", " rto_min ")
        text = text.replace(" table main ", " ")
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
        selectors = re.findall(r" (?:from|tos|table|metric) \S+", self.attributes)
        return f"{self.dst}{''.join(selectors)}"

    def _value(self, word: str, default: str) -> str:
        found = re.search(rf" {word} (\S+)", self.attributes)
        return found[1] if found else default

    @property
    def table(self) -> str:
        return self._value("table", "main")

    @property
    def metric(self) -> int:
        return int(self._value("metric", "0"))

    @property
    def shape(self) -> str:
        """All that a copy must have in common with the route that it stands for."""
        copy = self.narrowed(self.dst)
        return " ".join(f"{copy.dst} {copy.attributes} {copy.nexthops}".split())

    @property
    def algorithm(self) -> str:
        return self.congctl.removeprefix("lock ")

    @property
    def way(self) -> str:
        """The next hops, and any daemon that owns the route."""
        pattern = r" (?:via(?: inet6?)?|dev|nhid|proto(?! boot)) \S+"
        words = f"{self.attributes} {self.nexthops}"
        return "".join(sorted(re.findall(pattern, words)))

    def goes(self, way: str) -> bool:
        """Is that still the way? Its devices may have been renamed."""
        return len({re.sub(r" dev \S+", " dev", each) for each in (way, self.way)}) == 1

    def using(self, congctl: str) -> Route:
        return dataclasses.replace(self, congctl=congctl)

    def narrowed(self, dst: Network) -> Route:
        """A copy for part of the destinations, which no routing daemon owns."""
        metric = self.metric % _COPY_METRIC + _COPY_METRIC
        attributes = re.sub(r" (proto|expires|metric) \S+", "", self.attributes)
        attributes += f" metric {metric}"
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


def read(containing: str = "") -> list[Route]:
    """Every table, less the routes that TCP to other hosts cannot take."""
    routes = []
    for version in (4, 6):
        shown = run(*f"ip -{version} -details -oneline route show table all".split())
        # An indented line describes the nexthop object of the route above it.
        lines = re.findall(r"^\S.*", shown, re.MULTILINE)
        routes += [Route.parse(version, line) for line in lines if containing in line]
    return [route for route in routes if usable(route.dst) and route.table != "local"]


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


def _serving(prefix: Network, routes: list[Route]) -> Iterator[Route]:
    """In each table, the routes inside the prefix and the closest around it."""
    for name in dict.fromkeys(route.table for route in routes):
        here = [route for route in routes if route.table == name]
        covering = [route for route in here if _within(prefix, route.dst)]
        closest = max((route.dst.prefixlen for route in covering), default=0)
        found = [route for route in covering if route.dst.prefixlen == closest]
        found += [r for r in here if _within(r.dst, prefix) and r.dst != prefix]
        yield from (route for route in found if route.kind == "unicast")


def _suppressing(version: int) -> list[tuple[str, int]]:
    """The table and the length of each rule with suppress_prefixlength."""
    rules = attempt("ip", f"-{version}", "rule", "show").stdout
    found = re.findall(r" lookup (\S+) suppress_prefixlength (\d+)", rules)
    return [(table, int(length)) for table, length in found]


def _suppressed(cover: Route, prefix: Network, rules: list[tuple[str, int]]) -> bool:
    """Does a rule pass over this route, though it would take a copy for the prefix?"""
    return any(
        table == cover.table and cover.dst.prefixlen <= length < prefix.prefixlen
        for table, length in rules
    )


def _change(
    route: Route, congctl: str, keys: Counter[str], out: Plan, why: str
) -> None:
    if keys[route.key] > 1:
        out.obstacles.append(
            f"ip cannot tell the routes to {route.dst} apart; "
            "give them different metrics"
        )
    else:
        undo = [route.command("change")]
        out.steps.append(Step(route.using(congctl).command("change"), undo, why))


def in_force() -> dict[str, Saved]:
    """Records for the routes that have one of the algorithms, with none before it."""
    return {
        route.key: Saved(
            created=route.way if route.metric >= _COPY_METRIC else "",
            before="",
            after=route.algorithm,
        )
        for route in read(" congctl ")
        if route.algorithm in ALGORITHMS
    }


def plan_pause(out: Plan) -> None:
    """Take the algorithms off every route."""
    routes = read()
    keys = Counter(route.key for route in routes)
    for route in routes:
        if route.algorithm in ALGORITHMS:
            _change(route, "", keys, out, "drift")


def _separate(earlier: dict[str, Saved]) -> tuple[list[Route], list[Route]]:
    """The copies that dctcpctl made, and everyone else's routes."""
    copies, others = [], []
    for route in read():
        record = earlier.get(route.key)
        if record and record["created"] and route.goes(record["created"]):
            copies.append(route)
            continue
        if record and record["created"]:
            # Someone has put a route of their own in place of the copy.
            earlier[route.key] = Saved(created="", before="", after=record["after"])
        others.append(route)
    return copies, others


def plan(
    prefixes: list[str], algorithm: str, saved: dict[str, Saved], out: Plan
) -> list[str]:
    """Put the algorithm on these prefixes alone, and bring `saved` up to date.

    Returns the prefixes to which there is no route.
    """
    if not prefixes and not saved:
        return []
    earlier = saved.copy()
    saved.clear()
    copies, routes = _separate(earlier)
    keys = Counter(route.key for route in routes)
    served = {each: list(_serving(each, routes)) for each in _outermost(prefixes)}

    rules = functools.cache(_suppressing)
    own, needed = [], {}
    for prefix, route in ((p, route) for p in served for route in served[p]):
        if _within(route.dst, prefix):
            own.append(route)
        elif _suppressed(route, prefix, rules(prefix.version)):
            out.obstacles.append(
                f"a route for {prefix} in table {route.table} would escape a rule's "
                "suppress_prefixlength, and so change where packets go"
            )
        else:
            new = route.narrowed(prefix).using(algorithm)
            needed[new.shape] = new

    stale = {(c.table, c.dst) for c in copies if c.shape not in needed}
    covered = {route.table for route in (*copies, *routes) if route.key in earlier}

    def why(route: Route) -> str:
        if (route.table, route.dst) in stale:
            return "stale-route"
        return "drift" if route.table in ("main", *covered) else "table-left-out"

    for route in copies:
        if needed.pop(route.shape, None):
            own.append(route)
        else:
            out.steps.append(Step(route.deletion(), [route.command("add")], why(route)))
    for new in needed.values():
        saved[new.key] = Saved(created=new.way, before="", after=algorithm)
        out.steps.append(Step(new.command("add"), [new.deletion()], why(new)))
    for route in own:
        fresh = Saved(created="", before=route.congctl, after=algorithm)
        saved[route.key] = earlier.get(route.key, fresh).copy()
        saved[route.key]["after"] = algorithm
        if route.algorithm != algorithm:
            lock = route.congctl.removesuffix(route.algorithm)
            _change(route, lock + algorithm, keys, out, why(route))

    for route in routes:
        record = earlier.get(route.key)
        if not record or route.key in saved or route.congctl == record["before"]:
            continue
        if route.algorithm == record["after"]:
            _change(route, record["before"], keys, out, "drift")
    return [str(prefix) for prefix in served if not served[prefix]]
