# SPDX-License-Identifier: GPL-2.0-only
"""The usual mistakes, each with its cure."""

from __future__ import annotations

import ipaddress
import time
from collections.abc import Iterator

from . import (
    ALGORITHMS,
    CREDIT_SYSCTL,
    DEFAULT_SYSCTL,
    FALLBACK,
    TIMER_SYSCTL,
    Error,
    marking,
    observe,
    plan,
    qdiscs,
    routes,
    sockops,
    system,
)
from .findings import Finding, some
from .observe import Socket
from .state import State
from .steps import script

VERSION = 1
# Fewer losses than this can be a cold start's, before any mark has come back.
_LEAST_LOSSES = 3
# A stray mark may meet a queue too short to show in the round trip.
_LEAST_QUEUELESS_ROUNDS = 20
# The overflow that corrects too high a guess at the rate may lose this many.
_LEAST_CREDIT_LOSSES = 100
_KERNEL_FLOOR_US = 200_000
_LEFT_TO_DO = {
    "drift": "what was enabled has been changed since",
    "stale-route": "a copied route no longer goes the way of the route that it was "
    "copied from, so packets take the wrong path",
    "table-left-out": "a routing table has routes to the prefix without the algorithm",
}


def _in_use(state: State, sockets: list[Socket]) -> bool:
    names = {system.read_sysctl(DEFAULT_SYSCTL), *(sock.algorithm for sock in sockets)}
    if state.config.selects or names & observe.PROVIDERS.keys():
        return True
    return any(route.algorithm in ALGORITHMS for route in routes.read(" congctl "))


def _switched_off() -> Finding:
    return Finding(
        "off",
        "no prefix, socket, default or device uses dctcp-ext here, so peers that "
        "do will fall back to Reno",
        system.forbidden_default("dctcp_ext")
        or "Run 'dctcpctl enable --prefix PREFIX' or 'dctcpctl enable --default'.",
    )


def _timer_off() -> Iterator[Finding]:
    floor = "net.fine_rto.min_us"
    stalls = "so each lost window stalls for the kernel's 200 ms"
    if system.read_sysctl(TIMER_SYSCTL) == "0":
        problem = f"{TIMER_SYSCTL} is 0, {stalls}"
        yield Finding("timer-off", problem, f"Run 'sysctl -w {TIMER_SYSCTL}=1'.")
    elif (value := int(system.read_sysctl(floor) or 0)) >= _KERNEL_FLOOR_US:
        cure = "Lower it: 200 suits hardware, and 1000 a virtual machine."
        yield Finding("timer-off", f"{floor} is {value}, {stalls}", cure)


def _host_wide(state: State) -> Iterator[Finding]:
    default, prefixes = system.read_sysctl(DEFAULT_SYSCTL), state.config.by_prefix
    if prefixes and default in ALGORITHMS:
        yield Finding(
            "host-wide",
            f"{default} is the default, so it is not limited to {some(prefixes)}: "
            "connections to the Internet get it too",
            "Run 'dctcpctl disable --default', or disable the prefixes."
            if state.config.default
            else f"Set {DEFAULT_SYSCTL} back, also in /etc/sysctl.d.",
        )


def _drift(state: State) -> Iterator[Finding]:
    try:
        left, _ = plan.plan(state.config, state, plan.Aim.KEEP)
        troubles, steps = left.obstacles + left.gaps, left.steps
    except Error as error:
        troubles, steps = [str(error)], []
    for trouble in troubles:
        if trouble != qdiscs.NO_PLUGIN:
            cure = "Put that right, or drop it with 'dctcpctl disable'."
            yield Finding("drift", f"what was enabled no longer fits: {trouble}", cure)
    for name, problem in _LEFT_TO_DO.items():
        if lines := script([step for step in steps if step.finding == name]):
            cure = "\n  ".join(["Run 'dctcpctl enable'. What is missing:", *lines])
            yield Finding(name, problem, cure)


def _refused(counters: dict[str, int]) -> Iterator[Finding]:
    if count := counters["refused"]:
        yield Finding(
            "refused",
            f"the kernel refused the algorithm to {count} connections in the prefixes",
            "Load its module with 'dctcpctl enable', and look in 'ip route' for "
            "'congctl lock'.",
        )


def _one_sided(sockets: list[Socket], counters: dict[str, int]) -> Iterator[Finding]:
    peers = [observe.host(s.remote) for s in sockets if s.algorithm == FALLBACK]
    # Open connections name the peer. Short ones show only in the counters,
    # where a few, such as logins from outside, are no cause for alarm.
    fallbacks, flows = counters.get("fallbacks", 0), counters.get("flows", 0)
    if peers:
        problem = f"connections with {some(sorted(peers))} have no ECN, and run Reno"
    elif fallbacks > flows:
        problem = f"{fallbacks} of {fallbacks + flows} connections had no ECN"
    else:
        return
    yield Finding(
        "one-sided",
        problem,
        "Enable dctcp_ext on the peer too, then restart its listeners. If the peer "
        "cannot have it, enable by --prefix and leave the peer out with --exclude.",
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


def _credit(counters: dict[str, int]) -> Iterator[Finding]:
    def count(name: str) -> int:
        return counters.get(f"credit.{name}", 0)

    if system.read_sysctl(CREDIT_SYSCTL) != "1":
        return
    if count("hold_timeouts") >= _LEAST_LOSSES:
        yield Finding(
            "credit-slow",
            f"{count('hold_timeouts')} requests waited for credit in vain",
            "The host asks for more at once than its link carries in a second: ask "
            "for less at a time, or give it a faster link.",
        )
    losses, grants = count("losses"), count("grants")
    if losses >= _LEAST_CREDIT_LOSSES and losses * 100 > grants:
        yield Finding(
            "credit-losses",
            f"{losses} losses hit connections under credit, in {grants} grants",
            "Look on the switch's port for traffic that is not under credit, and for "
            "more senders starting unsolicited than it holds two segments from. "
            "Otherwise look for a faulty link on the path.",
        )
    if count("coarse_windows"):
        yield Finding(
            "credit-coarse",
            "windows are scaled in units above a segment, so credit is granted in "
            "steps that are too large",
            "Keep net.core.rmem_max and the last of net.ipv4.tcp_rmem under 64 MB.",
        )


def _kernel_timeouts(counters: dict[str, int]) -> Iterator[Finding]:
    slow, fine = counters.get("kernel_timeouts", 0), counters.get("timeouts", 0)
    if slow >= _LEAST_LOSSES and slow * 100 > fine:
        yield Finding(
            "kernel-timeouts",
            f"{slow} timeouts waited for the kernel's timer, 200 ms or more, against "
            f"{fine} of the fine timer",
            "Look for a peer or a path that was down, and for a long path within "
            "the prefixes; 'dctcpctl diagnose' names the peers that stall now.",
        )


def _marks(counters: dict[str, int]) -> Iterator[Finding]:
    losses, cuts = counters.get("unmarked_losses", 0), counters.get("ecn_cuts", 0)
    if losses >= _LEAST_LOSSES and losses > cuts:
        yield Finding(
            "loss-without-marks",
            f"{losses} losses hit connections that never saw a mark, against "
            f"{cuts} window cuts for marks: the bottleneck does not mark",
            "Switch ECN marking on at the port where the queue builds, usually the "
            "switch port that faces the receiver. If it cannot mark, keep dctcp_ext, "
            "which still ends the stalls, and silence this finding.",
        )
    rounds = counters.get("queueless_marks", 0)
    if rounds >= _LEAST_QUEUELESS_ROUNDS and rounds * 2 > cuts:
        yield Finding(
            "marks-without-queue",
            f"in {rounds} round trips every byte was marked while the RTT stayed at "
            "its least: something sets CE with no queue behind it, and slows the flows",
            "Look on the path for a threshold of 0, and for a QoS or firewall rule "
            "that writes the whole traffic class byte, ECN bits included.",
        )


def _coarse_timers() -> Iterator[Finding]:
    resolution_us = time.clock_getres(time.CLOCK_MONOTONIC) * 1e6
    if resolution_us > 1:
        yield Finding(
            "coarse-timers",
            f"timers tick every {resolution_us:.0f} us, so no timeout can be shorter",
            "Boot without highres=off, on a kernel with CONFIG_HIGH_RES_TIMERS and a "
            "clock source other than jiffies.",
        )


def _read_counters(state: State) -> dict[str, int]:
    programs = sockops.programs(state.programs).values()
    refused = {"refused": sum(program.refused or 0 for program in programs)}
    credit = {f"credit.{k}": n for k, n in observe.counters("rx_credit").items()}
    return (
        observe.counters("fine_rto") | observe.counters("dctcp_ext") | credit | refused
    )


def _counters(interval_s: float) -> dict[str, int]:
    """The counters since the namespace began, or their growth over an interval."""
    start = _read_counters(State.load())
    if not interval_s:
        return start
    time.sleep(interval_s)
    end = _read_counters(State.load())
    return {key: max(value - start.get(key, 0), 0) for key, value in end.items()}


def findings(given: marking.Given, interval_s: float, *, owners: bool) -> list[Finding]:
    counters = _counters(interval_s)
    state, dcmarks = State.load(), qdiscs.dcmarks()
    sockets = observe.sockets(owners=owners)
    if _in_use(state, sockets):
        found = [*_timer_off(), *_host_wide(state)]
    else:
        found = [] if dcmarks or state.config.devices else [_switched_off()]
    found += [
        *_drift(state),
        *_refused(counters),
        *_old_listeners(sockets),
        *_one_sided(sockets, counters),
        *_credit(counters),
        *_kernel_timeouts(counters),
        *_marks(counters),
        *marking.findings(dcmarks, sockets, given),
        *_coarse_timers(),
    ]
    return list(dict.fromkeys(found))
