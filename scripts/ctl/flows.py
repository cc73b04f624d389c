# SPDX-License-Identifier: GPL-2.0-only
"""Why is this connection slow? Each one's algorithm, timer, window and credit."""

from __future__ import annotations

from . import namespaces, observe, sockets
from .coverage import Coverage
from .observe import Flow, Link
from .qdiscs import Json
from .state import State

VERSION = 1
_COLUMNS = (
    *("local", "remote", "algorithm", "mode", "rtt_us", "rto_us", "cwnd"),
    *("retransmits", "link", "credit", "window", "waited_ms", "process", "remarks"),
)


def _credit(flow: Flow, links: dict[str, Link]) -> Json | None:
    if not flow.credit:
        return None
    # A container does not see the host's devices.
    link = links.get(flow.credit["link"])
    return {
        "link": link.device if link else None,
        "state": flow.credit["state"],
        "window": int(flow.credit["window"]),
        "waited_us": int(flow.credit["waited_us"]),
    }


def collect() -> Json:
    state, spaces, owners = State.load(), namespaces.covered(), sockets.owners()
    coverage, links = Coverage(state.config, state.scope), observe.links(spaces)

    def describe(flow: Flow) -> Json:
        sock, gap = flow.sock, coverage.gap(flow.space, flow.sock)
        return {
            "namespace": None if flow.space.own else flow.space.name,
            "process": owners.get(sock.inode),
            "local": str(sock.local),
            "remote": str(sock.remote),
            "algorithm": sock.algorithm,
            "not_covered": gap.value if gap else None,
            "ecn": sock.ecn,
            "mode": flow.timer.get("mode"),
            "window_mode": flow.timer.get("window", "").strip("-") or None,
            "rtt_us": sock.info.rtt_us,
            "rto_us": flow.rto_us,
            "cwnd": sock.info.cwnd,
            "mss": sock.info.mss,
            "retransmits": sock.info.retransmits,
            "credit": _credit(flow, links),
        }

    flows = [flow for flow in observe.flows(spaces) if flow.sock.outward]
    flows.sort(key=lambda flow: -int(flow.credit.get("waited_us", 0)))
    return {"version": VERSION, "flows": list(map(describe, flows))}


def _cells(flow: Json) -> list[str]:
    credit = flow["credit"] or {}
    place = flow["namespace"] and f"in {flow['namespace']}"
    values = flow | credit
    values |= {
        "mode": ",".join(filter(None, (flow["mode"], flow["window_mode"]))) or None,
        "credit": credit.get("state"),
        "waited_ms": f"{credit['waited_us'] / 1000:.1f}" if credit else None,
        "remarks": "; ".join(filter(None, (place, flow["not_covered"]))),
    }
    return ["-" if values.get(key) is None else str(values[key]) for key in _COLUMNS]


def text(report: Json) -> list[str]:
    rows = [_COLUMNS, *map(_cells, report["flows"])]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [" ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
