# SPDX-License-Identifier: GPL-2.0-only
"""The part of "check" that judges results: who stalls, is left out, or waits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from . import CREDIT_SYSCTL, RELEASE, history, modules, observe, sockops, stalls, system
from .coverage import Coverage, Gap
from .findings import Finding, some
from .namespaces import Namespace
from .observe import Flow, Link
from .sockets import ESTABLISHED
from .state import State

# As many as make an incast. Fewer may be logins, and the like.
_LEAST_UNMATCHED = 6
# Slow servers are paced to fill half of a link, so this is well below that.
_IDLE_LOAD = 0.25
_WAITING_SHARE = 0.5
# A shorter look may fall within one burst of requests.
_LEAST_SECONDS = 1
# In an incast, credit offers less. A window from before it cannot be taken back.
_WIDE_WINDOW = 64 * 1024


@dataclass
class Look:
    """The node, over a few seconds."""

    spaces: list[Namespace]
    state: State
    coverage: Coverage
    watch: stalls.Watch
    tallies: history.Tallies
    flows: list[Flow]
    links: dict[str, Link]
    waited_s: dict[int, float]  # for credit meanwhile, by cookie
    received: dict[str, int]  # bytes meanwhile, by link


def _waited_s(flows: list[Flow]) -> dict[int, float]:
    return {f.sock.cookie: int(f.credit["waited_us"]) / 1e6 for f in flows if f.credit}


def look(spaces: list[Namespace], seconds: float) -> Look:
    """For 0 seconds, take a glance."""
    state = State.load()
    waited, links = _waited_s(observe.flows(spaces)), observe.links(spaces)
    watch = stalls.watch(spaces, seconds) if seconds else stalls.glance(spaces)
    flows, later = observe.flows(spaces), observe.links(spaces)
    return Look(
        spaces,
        state,
        Coverage(state.config, state.scope),
        watch,
        history.stalls(watch, enabled=state.config.selects),
        flows,
        later,
        {key: s - waited.get(key, 0) for key, s in _waited_s(flows).items()},
        {key: later[key].bytes - links[key].bytes for key in links.keys() & later},
    )


def credit_is_on() -> bool:
    """By this namespace's setting or by the host's."""
    counters = observe.counters()["rx_credit"]
    ports = counters.get("devices") or counters.get("unrated_devices")
    return bool(ports) or system.read_sysctl(CREDIT_SYSCTL) == "1"


def reasons(coverage: Coverage, flows: list[stalls.Flow]) -> list[str]:
    """Why each of these has stalled, as far as this host can tell."""
    credit = credit_is_on()
    governed = observe.flows(list(dict.fromkeys(flow.space for flow in flows)))
    windows = {each.sock.cookie: int(each.credit.get("window", 0)) for each in governed}

    def reason(flow: stalls.Flow) -> str:
        if gap := coverage.gap(flow.space, flow.sock):
            return str(gap.value)
        if not flow.receiving:
            return "the fine timer gave up"
        if windows.get(flow.sock.cookie, 0) > _WIDE_WINDOW:
            return "the peer has yet to use up a wide window"
        return "the peer needs dctcp-ext too" if credit else "credit is off here"

    return list(map(reason, flows))


def _stalls(seen: Look) -> Iterator[Finding]:
    watch = seen.watch
    if watch.stalls < stalls.LEAST:
        return
    peers: dict[str, Counter[str]] = {}
    for flow, reason in zip(watch.flows, reasons(seen.coverage, watch.flows)):
        peers.setdefault(reason, Counter())[str(flow.sock.remote.address)] += (
            flow.stalls
        )
    groups = "; ".join(
        f"{some(peer for peer, _ in counts.most_common())} ({reason})"
        for reason, counts in peers.items()
    )
    yield Finding(
        "stalls",
        f"connections stalled for 200 ms {watch.stalls} times in {watch.seconds:g} s, "
        f"with {groups}",
        "Run 'dctcpctl diagnose' for the command that ends them.",
    )


def _left_out(
    seen: Look, flows: list[Flow], owners: dict[int, str]
) -> Iterator[Finding]:
    left = [f for f in flows if not (f.ours or seen.coverage.outside(f.space, f.sock))]
    if left:
        who = (
            f"{owners.get(f.sock.inode, 'a socket')} runs {f.sock.algorithm} "
            f"with {f.sock.remote.address}"
            for f in left
        )
        yield Finding(
            "left-out",
            f"{len(left)} connections in the prefixes were open before enable, or "
            f"their program chose another algorithm: {some(who)}",
            "Run 'dctcpctl enable', or if that cannot switch them, reconnect. Tell "
            "a program that sets TCP_CONGESTION not to, or leave it out.",
        )


def _no_match(seen: Look, flows: list[Flow]) -> Iterator[Finding]:
    gaps = [seen.coverage.outside(flow.space, flow.sock) for flow in flows]
    missed = [
        str(flow.sock.remote.address)
        for flow, gap in zip(flows, gaps)
        if gap is Gap.PREFIX and flow.sock.near
    ]
    if len(missed) < _LEAST_UNMATCHED or None in gaps or seen.state.config.default:
        return
    if not any(each.chosen for each in sockops.programs(seen.state.programs).values()):
        yield Finding(
            "no-match",
            f"no connection is in {some(seen.state.config.by_prefix)}, while "
            f"{len(missed)} on short paths are with {some(sorted(missed))}",
            "Enable the prefix that those peers are in.",
        )


def _other_namespaces(seen: Look, flows: list[Flow]) -> Iterator[Finding]:
    names = [
        flow.space.name
        for flow in flows
        if seen.coverage.gap(flow.space, flow.sock) is Gap.NAMESPACE
    ]
    if names:
        yield Finding(
            "left-out",
            f"{len(names)} connections in the prefixes are in {some(names)}, which "
            "the prefixes do not reach",
            "Run 'dctcpctl enable --method bpf'.",
        )


def _credit_idle(seen: Look, flows: list[Flow], rate: int | None) -> Iterator[Finding]:
    seconds = seen.watch.seconds
    for key, received in seen.received.items() if seconds >= _LEAST_SECONDS else ():
        link = seen.links[key]
        load = received * 8 / seconds / (rate or link.rate_mbit * 1e6)
        held = [
            str(flow)
            for flow in flows
            if flow.credit.get("link") == key
            if seen.waited_s[flow.sock.cookie] > _WAITING_SHARE * seconds
        ]
        if held and load < _IDLE_LOAD:
            yield Finding(
                "credit-idle",
                f"{link.device} was {load:.0%} busy, yet {some(held)} spent most of "
                "the time waiting for credit",
                f"Credit takes the link for {link.rate_mbit} Mbit/s: look for a slower "
                "hop before it. If there is none, run 'dctcpctl disable --credit', and "
                "report this with the output of 'dctcpctl flows --json'.",
            )


def _stale_modules() -> Iterator[Finding]:
    if stale := modules.stale():
        names = (f"{name} {modules.loaded(name).version}" for name in stale)
        yield Finding(
            "stale-modules",
            f"the loaded {', '.join(names)} are not the installed build of {RELEASE}",
            "Run 'dctcpctl upgrade'.",
        )


def findings(seen: Look, rate: int | None, owners: dict[int, str]) -> Iterator[Finding]:
    flows = [f for f in seen.flows if f.sock.outward and f.sock.state == ESTABLISHED]
    yield from _stalls(seen)
    yield from _left_out(seen, flows, owners)
    yield from _other_namespaces(seen, flows)
    yield from _no_match(seen, flows)
    yield from _credit_idle(seen, flows, rate)
    yield from _stale_modules()
