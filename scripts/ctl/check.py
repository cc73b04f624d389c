# SPDX-License-Identifier: GPL-2.0-only
"""The usual mistakes, each with its cure."""

import contextlib
import ipaddress
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from . import (
    ALGORITHMS,
    DEFAULT_SYSCTL,
    FALLBACK,
    Error,
    observe,
    plan,
    qdiscs,
    routes,
    system,
)
from .observe import Socket
from .qdiscs import Json
from .state import State

# A datacenter's round trips, for judging K where no flow has measured one.
_RTT_RANGE_US = (20, 2000)
# K may be this many times C x RTT, or this many packets, before it is too large.
_MOST_BDPS = 8
_MOST_PACKETS = 100
# Fewer losses than this can be a cold start's, before any mark has come back.
_LEAST_LOSSES = 3
_ETHERNET_HEADER = 14
_MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    name: str
    problem: str
    cure: str


@dataclass(frozen=True)
class Link:
    """What the user knows about the path, and we might not."""

    rate: int | None = None
    rtt_us: int | None = None


def _some(names: list[str]) -> str:
    names = sorted(set(names))
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _switched_off(sockets: list[Socket]) -> Iterator[Finding]:
    in_use = {system.read_sysctl(DEFAULT_SYSCTL)}
    in_use |= {route.algorithm for route in routes.table()}
    in_use |= {sock.algorithm for sock in sockets}
    if not in_use & observe.PROVIDERS.keys():
        yield Finding(
            "off",
            "no route, socket or default uses dctcp-ext here, so peers that do "
            "will fall back to Reno",
            system.forbidden_default("dctcp_ext")
            or "Run 'dctcpctl enable --prefix PREFIX' or 'dctcpctl enable --default'.",
        )


def _drift() -> Iterator[Finding]:
    state = State.load()
    try:
        steps, _ = plan.plan(state.config, state)
    except Error as error:
        if str(error) != qdiscs.NO_PLUGIN:
            cure = "Put that right, or drop it with 'dctcpctl disable'."
            yield Finding("drift", f"what was enabled no longer fits: {error}", cure)
        return
    if steps:
        yield Finding(
            "drift",
            "what was enabled has been changed since ('ip route change' drops "
            "congctl unless it is repeated)",
            "\n  ".join(["Run 'dctcpctl enable', which will do:", *plan.script(steps)]),
        )


def _one_sided(sockets: list[Socket], counters: dict[str, int]) -> Iterator[Finding]:
    peers = [observe.host(s.remote) for s in sockets if s.algorithm == FALLBACK]
    # Open connections name the peer. Short ones show only in the counters,
    # where a few, such as logins from outside, are no cause for alarm.
    fallbacks, flows = counters.get("fallbacks", 0), counters.get("flows", 0)
    if peers:
        problem = f"connections with {_some(peers)} have no ECN, and run Reno"
    elif fallbacks > flows:
        problem = f"{fallbacks} of {fallbacks + flows} connections had no ECN"
    else:
        return
    yield Finding(
        "one-sided",
        problem,
        "Enable dctcp_ext on the peer too, then restart its listeners. If the peer "
        "cannot have it, enable by --prefix and leave the peer out.",
    )


def _is_loopback(endpoint: str) -> bool:
    address = observe.host(endpoint)
    return address != "*" and ipaddress.ip_address(address).is_loopback


def _old_listeners(sockets: list[Socket]) -> Iterator[Finding]:
    if system.read_sysctl(DEFAULT_SYSCTL) != "dctcp_ext":
        return
    for sock in sockets:
        if sock.state != "LISTEN" or _is_loopback(sock.local):
            continue
        if sock.algorithm not in ("dctcp_ext", "dctcp"):
            yield Finding(
                "old-listener",
                f"{sock.owner or 'a process'} listens on {sock.local} with "
                f"{sock.algorithm}, so it accepts connections without ECN",
                "Restart it: a listener keeps the algorithm that it started with.",
            )


def _unmarked_loss(counters: dict[str, int]) -> Iterator[Finding]:
    losses, cuts = counters.get("unmarked_losses", 0), counters.get("ecn_cuts", 0)
    if losses >= _LEAST_LOSSES and losses > cuts:
        yield Finding(
            "loss-without-marks",
            f"{losses} losses hit connections that never saw a mark, against "
            f"{cuts} window cuts for marks: the bottleneck does not mark",
            "Switch ECN marking on at the port where the queue builds, usually the "
            "switch port that faces the receiver. If it cannot mark, use cubic_fine.",
        )


def _rate(qdisc: Json, link: Json) -> int | None:
    if shaped := qdisc["options"].get("rate"):
        return int(shaped) * 8
    if folder := qdiscs.sysfs(link):
        with contextlib.suppress(OSError):
            return max(int((folder / "speed").read_text()), 0) * 10**6
    return None


def _measured_rtt_us(link: Json, sockets: list[Socket]) -> float | None:
    addresses = {address.get("local") for address in link["addr_info"]}
    samples = [
        sock.min_rtt_us
        for sock in sockets
        if sock.algorithm in ALGORITHMS and sock.min_rtt_us
        if observe.host(sock.local) in addresses
        if observe.host(sock.remote) not in addresses
    ]
    return statistics.median(samples) if samples else None


def _threshold(
    qdisc: Json, link: Json, sockets: list[Socket], given: Link
) -> Iterator[Finding]:
    options, packet = qdisc["options"], link["mtu"] + _ETHERNET_HEADER
    k, limit = (
        options[key] * (packet if options[f"{key}_unit"] == "packets" else 1)
        for key in ("threshold", "limit")
    )
    subject = f"K on {qdisc['dev']} is {k} bytes"
    if k + packet > limit:
        yield Finding(
            "threshold-large",
            f"{subject} and the limit {limit}, so the queue drops before it marks",
            "Lower the threshold, or raise the limit to twice the threshold or more.",
        )
        return

    rate = given.rate or _rate(qdisc, link)
    if not rate:
        return
    rtt = given.rtt_us or options.get("rtt") or _measured_rtt_us(link, sockets)
    shortest, longest = (rtt, rtt) if rtt else _RTT_RANGE_US
    least = round(max(rate / 8e6 * shortest / 7, packet))
    most = round(max(rate / 8e6 * longest * _MOST_BDPS, _MOST_PACKETS * packet))
    path = f"at {rate / 1e6:g} Mbit/s and " + (
        f"a round trip of {rtt:.0f} us" if rtt else "any datacenter's round trip"
    )
    cure = f"Set the threshold between {least} and {most} bytes."
    if k < least:
        problem = f"{subject}; {path} the link will run idle"
        yield Finding("threshold-small", problem, cure)
    elif k > most:
        problem = f"{subject}; {path} that only adds {k * 8e6 / rate:.0f} us of delay"
        yield Finding("threshold-large", problem, cure)


def _thresholds(sockets: list[Socket], given: Link) -> Iterator[Finding]:
    if not qdiscs.have_plugin():
        problem = (
            "'tc -json qdisc show' breaks for the whole host once dcmark is in use"
        )
        yield Finding("no-plugin", problem, qdiscs.NO_PLUGIN)
        return
    links = qdiscs.links()
    for qdisc in qdiscs.show():
        if qdisc["kind"] == "dcmark":
            yield from _threshold(qdisc, links[qdisc["dev"]], sockets, given)


def _coarse_timers() -> Iterator[Finding]:
    resolution_us = time.clock_getres(time.CLOCK_MONOTONIC) * 1e6
    if resolution_us > 1:
        yield Finding(
            "coarse-timers",
            f"timers tick every {resolution_us:.0f} us, so no timeout can be shorter",
            "Boot without highres=off, on a kernel with CONFIG_HIGH_RES_TIMERS and a "
            "clock source other than jiffies.",
        )


def _counters(interval_s: float) -> dict[str, int]:
    """The counters since the namespace began, or their growth over an interval."""
    start = observe.counters("dctcp_ext")
    if not interval_s:
        return start
    time.sleep(interval_s)
    end = observe.counters("dctcp_ext")
    return {key: value - start.get(key, 0) for key, value in end.items()}


def findings(given: Link, interval_s: float) -> list[Finding]:
    counters = _counters(interval_s)
    sockets = observe.sockets(owners=True)
    found = [
        *_switched_off(sockets),
        *_drift(),
        *_old_listeners(sockets),
        *_one_sided(sockets, counters),
        *_unmarked_loss(counters),
        *_thresholds(sockets, given),
        *_coarse_timers(),
    ]
    return list(dict.fromkeys(found))
