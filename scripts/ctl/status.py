# SPDX-License-Identifier: GPL-2.0-only
"""What is running now: for people, as JSON, and for Prometheus."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from . import (
    ALGORITHMS,
    CREDIT_RATE_SYSCTL,
    CREDIT_SYSCTL,
    DEFAULT_SYSCTL,
    FALLBACK,
    TIMER_SYSCTL,
    findings,
    observe,
    qdiscs,
    routes,
    sockops,
    system,
)
from .qdiscs import Json
from .state import State

VERSION = 1
# The other lines of the counter files only grow.
_GAUGES = ("sockets", "devices", "unrated_devices", "governed")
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


def collect(*, with_holders: bool) -> Json:
    flows = [sock for sock in observe.sockets() if sock.state != "LISTEN"]
    names = [flow.algorithm for flow in flows]
    dctcp = [flow for flow in flows if flow.algorithm == "dctcp_ext"]
    holders = observe.holders() if with_holders else {}
    return {
        "version": VERSION,
        "default": system.read_sysctl(DEFAULT_SYSCTL),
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
            for cgroup, program in sockops.programs(State.load().programs).items()
        },
        "flows": {name: names.count(name) for name in (*ALGORITHMS, FALLBACK)}
        | {"other": sum(name not in observe.PROVIDERS for name in names)},
        "alpha": _spread([flow.alpha for flow in dctcp if flow.alpha is not None]),
        "rto_us": _spread(observe.rtos_us(flows)),
        "timer_enabled": system.read_sysctl(TIMER_SYSCTL) == "1",
        "credit": {
            "enabled": system.read_sysctl(CREDIT_SYSCTL) == "1",
            "rate_mbit": int(system.read_sysctl(CREDIT_RATE_SYSCTL) or 0),
        },
        "counters": {name: observe.counters(name) for name in observe.COUNTER_FILES},
        "devices": devices(),
        "modules": {
            module: {"references": count, "holders": holders.get(module, [])}
            for module, count in observe.references().items()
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


def _rows(report: Json) -> Iterator[tuple[str, str]]:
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
    if timer:
        spurious = timer["spurious_timeouts"]
        words = f"{timer['timeouts'] - spurious} real, {spurious} spurious"
        if "kernel_timeouts" in timer:
            words += f"; {timer['kernel_timeouts']} by the kernel's timer"
        yield "timeouts", words
    if dctcp := report["counters"]["dctcp_ext"]:
        share = dctcp["bytes_marked"] / max(dctcp["bytes_acked"], 1)
        cuts = f"{dctcp['ecn_cuts']} cuts for marks, {dctcp['loss_cuts']} for loss"
        yield "marked", f"{share:.2%} of bytes; {cuts}"
    if report["credit"]["enabled"]:
        rate, credit = report["credit"]["rate_mbit"], report["counters"]["rx_credit"]
        speed = f"{rate} Mbit/s" if rate else "each device's speed"
        counts = f"{credit['incasts']} incasts, {credit['grants']} grants"
        governed = f"{credit['governed']} of {credit['sockets']} connections"
        yield "credit", f"starting from {speed}: {counts}; governing {governed}"
    for name, device in report["devices"].items():
        yield "device", f"{name}: {_describe_device(device)}"
    for name, module in report["modules"].items():
        yield "module", f"{name}: use count {module['references']}"
        for holder in module["holders"]:
            yield "", f"  held by {holder}"
    if not report["modules"]:
        yield "module", "none is loaded"


def text(report: Json) -> list[str]:
    return [f"{label:<9} {value}" for label, value in _rows(report)]


def _metric(name: str, meaning: str, label: str, samples: Json) -> list[str]:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP {name} {meaning}.", f"# TYPE {name} {kind}"]
    for key, value in samples.items():
        escaped = key.replace("\\", "\\\\").replace('"', '\\"')
        labels = f'{{{label}="{escaped}"}}' if label else ""
        lines.append(f"{name}{labels} {value}")
    return lines if samples else []


def prometheus(report: Json, found: list[findings.Finding]) -> list[str]:
    rto = {key: us / 1e6 for key, us in (report["rto_us"] or {}).items()}
    used = {name: module["references"] for name, module in report["modules"].items()}
    credit = int(report["credit"]["enabled"])
    names = [finding.name for finding in found]
    present = {name: int(name in names) for name in findings.NAMES}
    chosen = {
        cgroup: program["chosen"]
        for cgroup, program in report["programs"].items()
        if program["chosen"] is not None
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
        ("finding", "Whether dctcpctl check finds this", "name", present),
    ):
        lines += _metric(f"dctcp_ext_{name}", meaning, label, samples)
    for file, counters in report["counters"].items():
        for key, value in counters.items():
            name = f"{file}_{key}" if key in _GAUGES else f"{file}_{key}_total"
            lines += _metric(name, f"{key} in /proc/net/{file}", "", {"": value})
    for key, meaning in _DEVICE_COUNTERS.items():
        samples = {dev: n[key] for dev, n in report["devices"].items() if key in n}
        lines += _metric(f"dcmark_{key}_total", meaning, "device", samples)
    return lines
