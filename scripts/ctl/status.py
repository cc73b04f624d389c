# SPDX-License-Identifier: GPL-2.0-only
"""What is running now: for people, as JSON, and for Prometheus."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import (
    ALGORITHMS,
    CREDIT_RATE_SYSCTL,
    DEFAULT_SYSCTL,
    FALLBACK,
    LIMITS_SYSCTL,
    PRIORITY_SYSCTL,
    PROVIDERS,
    RELEASE,
    TIMER_SYSCTL,
    findings,
    history,
    links,
    modules,
    observe,
    outcome,
    qdiscs,
    routes,
    sockops,
    system,
)
from .qdiscs import Json
from .sockets import LISTEN

VERSION = 1
_SOURCES = {
    "setting": "as set",
    "device": "as the device says",
    "default": "a guess, as the device has no speed",
}
_DEVICE_COUNTERS = {
    "packets": "Packets sent",
    "marks": "Packets marked",
    "drops": "Packets dropped",
}


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return {"min": min(values), "median": statistics.median(values), "max": max(values)}


def devices() -> dict[str, Json]:
    """The dcmark qdiscs of each device, added up."""
    found: dict[str, Json] = {}
    for qdisc in qdiscs.dcmarks():
        total = found.setdefault(qdisc.dev, {"queues": 0, "options": []})
        total["queues"] += 1
        if qdisc.options not in total["options"]:
            total["options"].append(qdisc.options)
        for key in _DEVICE_COUNTERS.keys() & qdisc.shown.keys():
            total[key] = total.get(key, 0) + qdisc.shown[key]
    return found


def _links(seen: outcome.Look) -> list[Json]:
    """Of a node's many veths, those that carry no governed connection are left out."""
    used = Counter(flow.credit.get("link") for flow in seen.flows)
    return [
        {
            "device": link.device,
            "namespace": None if link.space.own else link.space.name,
            "rate_mbit": link.rate_mbit,
            "guess_mbit": link.guess_mbit,
            "source": link.source,
            "connections": used[key],
        }
        for key, link in sorted(seen.links.items(), key=lambda each: int(each[0]))
        if used[key] or (link.space.own and not _leads_to_container(link.device, seen))
    ]


def _leads_to_container(device: str, seen: outcome.Look) -> bool:
    return (
        len(seen.spaces) > 1 and not Path("/sys/class/net", device, "device").exists()
    )


def _queues(seen: outcome.Look) -> dict[str, str]:
    """The devices that were given queues for the priorities, and still have them."""
    names = {str(link.index): name for name, link in links.by_name().items()}
    with_htb = {qdisc.dev for qdisc in qdiscs.show() if qdisc.kind == "htb"}
    return {
        names[index]: record["after"]["queues"]
        for index, record in seen.state.devices.items()
        if "tree" in record and names.get(index) in with_htb
    }


def collect(seen: outcome.Look, *, with_holders: bool) -> Json:
    flows = [flow for flow in seen.flows if flow.sock.state != LISTEN]
    names = [flow.sock.algorithm for flow in flows]
    alphas = [f.sock.alpha for f in flows if f.sock.algorithm == "dctcp_ext"]
    holders, watch = modules.holders() if with_holders else {}, seen.watch
    return {
        "version": VERSION,
        "default": system.read_sysctl(DEFAULT_SYSCTL),
        "namespaces": len(seen.spaces),
        "stalls": {
            "now": {
                "sending": watch.sending,
                "receiving": watch.receiving,
                "seconds": watch.seconds,
            },
            "before": seen.tallies.get("before"),
            "since": seen.tallies.get("since"),
        },
        "routes": {
            route.key: route.algorithm
            for route in routes.read(" congctl ")
            if route.algorithm in ALGORITHMS
        },
        "programs": {
            cgroup: {
                "algorithm": program.algorithm,
                "prefixes": program.prefixes("+"),
                "excludes": program.prefixes("-"),
                "every_namespace": program.words[0] == sockops.ALL,
                "chosen": program.chosen,
                "refused": program.refused,
            }
            for cgroup, program in sockops.programs(seen.state.programs).items()
        },
        "flows": {name: names.count(name) for name in (*ALGORITHMS, FALLBACK)}
        | {"other": sum(name not in PROVIDERS for name in names)},
        "alpha": _spread([alpha for alpha in alphas if alpha is not None]),
        "rto_us": _spread([flow.rto_us for flow in flows if flow.ours]),
        "timer_enabled": system.read_sysctl(TIMER_SYSCTL) == "1",
        "credit": {
            "enabled": outcome.credit_is_on(),
            "rate_mbit": int(system.read_sysctl(CREDIT_RATE_SYSCTL) or 0),
        },
        "priorities": {
            "dscp": observe.numbers(PRIORITY_SYSCTL),
            "limits": observe.numbers(LIMITS_SYSCTL),
            "queues": _queues(seen),
        },
        "links": _links(seen),
        "counters": history.counters(seen.spaces),
        "devices": devices(),
        "modules": {
            module: {
                "version": modules.loaded(module).version,
                "references": count,
                "holders": holders.get(module, []),
            }
            for module, count in modules.references().items()
        },
    }


def _describe_spread(spread: Json | None, form: str) -> str:
    if not spread:
        return "-"
    return ", ".join(f"{key} {form.format(value)}" for key, value in spread.items())


def _describe_device(device: Json) -> str:
    if "marks" not in device:
        return f"dcmark, {device['drops']} drops; {qdiscs.NO_PLUGIN}"
    ks = (f"{each['threshold']} {each['threshold_unit']}" for each in device["options"])
    queues = f" on {device['queues']} queues" if device["queues"] > 1 else ""
    return (
        f"dcmark{queues}, K {' or '.join(dict.fromkeys(ks))}: "
        f"{device['packets']} packets, {device['marks']} marks, {device['drops']} drops"
    )


def _describe_program(cgroup: str, program: Json) -> str:
    words = findings.some(program["prefixes"])
    if program["excludes"]:
        words += f" but {findings.some(program['excludes'])}"
    words += f": {program['algorithm']}"
    if cgroup != sockops.ROOT:
        words += f" for {cgroup}"
    elif program["every_namespace"]:
        words += " in every namespace"
    if (count := program["chosen"]) is not None:
        words += f", {count} connection{'s' * (count != 1)} so far"
    return words


def _describe_stalls(stalls: Json) -> str:
    now = stalls["now"]
    parts = [
        f"{stalls[key]['stalls']} in {stalls[key]['seconds']:g} s watched {key} enable"
        for key in ("before", "since")
        if stalls[key]
    ]
    if now["seconds"]:
        count = now["sending"] + now["receiving"]
        parts.append(f"{count} in the last {now['seconds']:g} s")
    return "; ".join(parts) or "no connection to watch"


def _describe_link(link: Json) -> str:
    name = link["device"] + (f" in {link['namespace']}" if link["namespace"] else "")
    source = _SOURCES[link["source"]]
    if link["rate_mbit"] != link["guess_mbit"]:
        source = f"as measured (at first {link['guess_mbit']}, {source})"
    count = link["connections"]
    return (
        f"{name}: {link['rate_mbit']} Mbit/s, {source}; "
        f"{count} connection{'s' * (count != 1)}"
    )


def _priority_rows(report: Json) -> Iterator[tuple[str, str]]:
    priorities, counters = report["priorities"], report["counters"]["tx_priority"]
    sizes = [f"messages up to {size} bytes" for size in priorities["limits"]]
    for rank, (dscp, which) in enumerate(
        zip(priorities["dscp"], [*sizes, "longer messages"]), 1
    ):
        sent = counters[f"class{rank}_bytes"]
        yield "priority", f"{rank}: DSCP {dscp} for {which}; {sent} bytes sent"
    for name, kind in priorities["queues"].items():
        yield "queues", f"{name}: one for each priority, as for a {kind}"


def _counter_rows(report: Json) -> Iterator[tuple[str, str]]:
    if timer := report["counters"]["fine_rto"]:
        spurious = timer["spurious_timeouts"]
        real, kernel = timer["timeouts"] - spurious, timer["kernel_timeouts"]
        words = f"{real} real, {spurious} spurious; {kernel} by the kernel's timer"
        yield "timeouts", words
    if dctcp := report["counters"]["dctcp_ext"]:
        share = dctcp["bytes_marked"] / max(dctcp["bytes_acked"], 1)
        cuts = f"{dctcp['ecn_cuts']} cuts for marks, {dctcp['loss_cuts']} for loss"
        yield "marked", f"{share:.2%} of bytes; {cuts}"
    if report["credit"]["enabled"]:
        credit = report["counters"]["rx_credit"]
        counts = f"{credit['incasts']} incasts, {credit['grants']} grants"
        governed = f"{credit['governed']} of {credit['sockets']} connections"
        yield "credit", f"{counts}; governing {governed}"
    yield from _priority_rows(report)


def _rows(report: Json) -> Iterator[tuple[str, str]]:
    yield "stalls", _describe_stalls(report["stalls"])
    if others := report["namespaces"] - 1:
        yield "covering", f"the host and {others} other namespace{'s' * (others > 1)}"
    yield "default", report["default"]
    for route, algorithm in report["routes"].items():
        yield "route", f"{route}: {algorithm}"
    for cgroup, program in report["programs"].items():
        yield "prefix", _describe_program(cgroup, program)
    flows = dict(report["flows"])
    fallback, other = flows.pop(FALLBACK), flows.pop("other")
    used = [f"{n} {name}" for name, n in flows.items() if n or name == "dctcp_ext"]
    yield "flows", f"{', '.join(used)}, {fallback} in fallback, {other} other"
    yield "alpha", _describe_spread(report["alpha"], "{:.3f}")
    timer, rto = report["counters"]["fine_rto"], report["rto_us"]
    off = "; the fine timer is off" if timer and not report["timer_enabled"] else ""
    yield "RTO", _describe_spread(rto, "{:.0f} us") + off
    if all(module["version"] == RELEASE for module in report["modules"].values()):
        yield from _counter_rows(report)
    else:
        yield "counters", "the modules are of another release; run 'dctcpctl upgrade'"
    for link in report["links"]:
        yield "link", _describe_link(link)
    for name, device in report["devices"].items():
        yield "device", f"{name}: {_describe_device(device)}"
    for name, module in report["modules"].items():
        yield "module", f"{name}: use count {module['references']}"
        for holder in module["holders"]:
            yield "", f"  held by {holder}"
    if not report["modules"]:
        yield "module", "none is loaded"


def text(report: Json) -> list[str]:
    return [f"{label:<9} {system.printable(value)}" for label, value in _rows(report)]


def _metric(name: str, meaning: str, label: str, samples: Json) -> list[str]:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP {name} {meaning}.", f"# TYPE {name} {kind}"]
    for key, value in samples.items():
        escaped = system.printable(key).replace("\\", "\\\\").replace('"', '\\"')
        labels = f'{{{label}="{escaped}"}}' if label else ""
        lines.append(f"{name}{labels} {value}")
    return lines if samples else []


def prometheus(report: Json, found: list[findings.Finding]) -> list[str]:
    rto = {key: us / 1e6 for key, us in (report["rto_us"] or {}).items()}
    used = {name: module["references"] for name, module in report["modules"].items()}
    credit = int(report["credit"]["enabled"])
    classes = len(report["priorities"]["dscp"])
    names = [finding.name for finding in found]
    present = {name: int(name in names) for name in findings.NAMES}
    chosen = {
        cgroup: program["chosen"]
        for cgroup, program in report["programs"].items()
        if program["chosen"] is not None
    }
    now = report["stalls"]["now"]
    stalls = {way: now[way] / (now["seconds"] or 1) for way in ("receiving", "sending")}
    rates = {
        link["device"]: link["rate_mbit"] * 10**6
        for link in report["links"]
        if not link["namespace"]
    }
    lines = []
    for name, meaning, label, samples in (
        ("default_info", "The default algorithm", "algorithm", {report["default"]: 1}),
        ("connections", "TCP connections", "algorithm", report["flows"]),
        ("alpha_ratio", "DCTCP's alpha", "statistic", report["alpha"] or {}),
        ("rto_seconds", "The fine timeout in force", "statistic", rto),
        ("module_references", "Use count of a loaded module", "module", used),
        ("chosen_total", "Connections that BPF gave the algorithm", "cgroup", chosen),
        ("credit_enabled", "Whether rx_credit is on", "", {"": credit}),
        ("priority_classes", "Code points of tx_priority", "", {"": classes}),
        ("link_rate_bits_per_second", "The rate that credit goes by", "device", rates),
        ("stalls_per_second", "Stalls of 200 ms on short paths", "direction", stalls),
        ("namespaces", "Network namespaces covered", "", {"": report["namespaces"]}),
        ("finding", "Whether dctcpctl check finds this", "name", present),
    ):
        lines += _metric(f"dctcp_ext_{name}", meaning, label, samples)
    for file, counters in report["counters"].items():
        for key, value in counters.items():
            name = f"{file}_{key}" + "_total" * (key not in observe.GAUGES)
            lines += _metric(name, f"{key} in /proc/net/{file}", "", {"": value})
    for key, meaning in _DEVICE_COUNTERS.items():
        samples = {dev: n[key] for dev, n in report["devices"].items() if key in n}
        lines += _metric(f"dcmark_{key}_total", meaning, "device", samples)
    return lines
