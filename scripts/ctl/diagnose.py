# SPDX-License-Identifier: GPL-2.0-only
"""Does this host stall on short paths, and which command would end that?"""

from __future__ import annotations

import ipaddress
from collections import Counter

from . import history, namespaces, outcome, stalls
from .coverage import Coverage, Gap
from .findings import some
from .qdiscs import Json
from .sockets import SHORT_PATH_US, Address
from .state import State

VERSION = 1
LEAST_INTERVAL_US = 10**6
_MOST_PREFIXES = 4
# The prefixes that are advised lie between a rack's and a site's.
_PREFIX_BITS = {4: range(24, 7, -4), 6: range(64, 31, -8)}


def _covering(peers: list[Address]) -> list[str]:
    found = []
    for version, lengths in _PREFIX_BITS.items():
        for bits in lengths:
            networks = {
                ipaddress.ip_network((peer, bits), strict=False)
                for peer in peers
                if peer.version == version
            }
            if len(networks) <= _MOST_PREFIXES:
                break
        found += sorted(map(str, networks))
    return found


def _command(watch: stalls.Watch, coverage: Coverage) -> str | None:
    """All that would help and is not in force. An exclusion is taken as meant."""
    gaps = [(coverage.gap(flow.space, flow.sock), flow) for flow in watch.flows]
    kinds = {gap for gap, _ in gaps} - {Gap.EXCLUDED}
    unselected = Gap.OFF, Gap.PREFIX, Gap.CGROUP
    peers = [flow.sock.remote.address for gap, flow in gaps if gap in unselected]
    words = ["--prefix", ",".join(_covering(peers))] if peers else []
    if Gap.NAMESPACE in kinds:
        words += ["--method", "bpf"]
    # A receiver can cure an incast by itself.
    if kinds and watch.receiving > watch.sending:
        if peers and not coverage.config.selects:
            words += ["--algorithm", "cubic_fine"]
        if not outcome.credit_is_on():
            words.append("--credit")
    if words or Gap.ALGORITHM in kinds:
        return " ".join(["dctcpctl", "enable", *words])
    return None


def collect(interval_s: float) -> Json:
    state = State.load()
    coverage = Coverage(state.config, state.scope)
    watch = stalls.watch(namespaces.covered(), interval_s)
    history.stalls(watch, enabled=state.config.selects)

    counts: Counter[Address] = Counter()
    details: dict[Address, Json] = {}
    for flow, reason in zip(watch.flows, outcome.reasons(coverage, watch.flows)):
        peer = flow.sock.remote.address
        counts[peer] += flow.stalls
        details[peer] = {"min_rtt_us": flow.sock.info.min_rtt_us, "reason": reason}

    needed = watch.stalls >= stalls.LEAST
    return {
        "version": VERSION,
        "needed": needed,
        "seconds": interval_s,
        "connections": watch.connections,
        "stalls": {
            "sending": watch.sending,
            "receiving": watch.receiving,
            "long_paths": watch.far,
        },
        "peers": [
            {"address": str(peer), "stalls": count} | details[peer]
            for peer, count in counts.most_common()
        ],
        "counters": watch.counters,
        "command": _command(watch, coverage) if needed else None,
    }


def _advice(report: Json) -> list[str]:
    if not report["command"]:
        return ["  Nothing more can be enabled here: run this on those peers."]
    if report["stalls"]["receiving"] > report["stalls"]["sending"]:
        return ["  Run this here; the peers need no change:", f"  {report['command']}"]
    return [
        "  Run this here, and the same with --credit on those peers:",
        f"  {report['command']}",
    ]


def text(report: Json) -> list[str]:
    counts, counters = report["stalls"], report["counters"]
    short = counts["sending"] + counts["receiving"]
    lines = [
        f"{'yes' if report['needed'] else 'no'}: {short} stalls of 200 ms on short "
        f"paths in {report['seconds']:g} s, on {report['connections']} connections",
        f"  {counters['RetransSegs']} of {counters['OutSegs']} segments were "
        f"retransmitted, with {counters['TCPTimeouts']} timeouts; "
        f"{counters['TCPOFOQueue']} arrived out of order.",
    ]
    if counts["long_paths"]:
        lines.append(
            f"  {counts['long_paths']} stalls were on paths of more than "
            f"{SHORT_PATH_US // 1000} ms, where dctcp-ext does not help."
        )
    if not report["needed"]:
        return [*lines, "  Watch under peak load, on a sender as well as a receiver."]
    peers = (
        f"{peer['address']} ({peer['stalls']}, RTT {peer['min_rtt_us']} us)"
        for peer in report["peers"]
    )
    reasons = dict.fromkeys(peer["reason"] for peer in report["peers"])
    return [
        *lines,
        f"  {counts['sending']} were in sending and {counts['receiving']} in "
        f"receiving, with {some(peers)}.",
        f"  Why: {'; '.join(reasons)}.",
        *_advice(report),
    ]
