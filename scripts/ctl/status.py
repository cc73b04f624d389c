# SPDX-License-Identifier: GPL-2.0-only
"""What is running now: for people, as JSON, and for Prometheus."""

import statistics
from collections.abc import Iterator, Sequence

from . import ALGORITHMS, DEFAULT_SYSCTL, FALLBACK, observe, qdiscs, routes, system
from .qdiscs import Json

VERSION = 1
# The other lines of /proc/net/fine_rto and /proc/net/dctcp_ext only grow.
_GAUGES = ("sockets",)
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
    for qdisc in qdiscs.show():
        if qdisc["kind"] != "dcmark":
            continue
        total = found.setdefault(qdisc["dev"], {"queues": 0, "options": []})
        total["queues"] += 1
        if qdisc["options"] not in total["options"]:
            total["options"].append(qdisc["options"])
        for key in _DEVICE_COUNTERS.keys() & qdisc.keys():
            total[key] = total.get(key, 0) + qdisc[key]
    return found


def collect(*, with_holders: bool) -> Json:
    flows = [sock for sock in observe.sockets() if sock.state != "LISTEN"]
    names = [flow.algorithm for flow in flows]
    ours = [flow for flow in flows if flow.algorithm == "dctcp_ext"]
    holders = observe.holders() if with_holders else {}
    return {
        "version": VERSION,
        "default": system.read_sysctl(DEFAULT_SYSCTL),
        "routes": {
            route.key: route.algorithm
            for route in routes.table()
            if route.algorithm in ALGORITHMS
        },
        "flows": {name: names.count(name) for name in (*ALGORITHMS, FALLBACK)}
        | {"other": sum(name not in observe.PROVIDERS for name in names)},
        "alpha": _spread([flow.alpha for flow in ours if flow.alpha is not None]),
        "rto_us": _spread(observe.rtos_us()),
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


def _rows(report: Json) -> Iterator[tuple[str, str]]:
    yield "default", report["default"]
    for route, algorithm in report["routes"].items():
        yield "route", f"{route}: {algorithm}"
    flows = dict(report["flows"])
    fallback, other = flows.pop(FALLBACK), flows.pop("other")
    ours = [f"{n} {name}" for name, n in flows.items() if n or name == "dctcp_ext"]
    yield "flows", f"{', '.join(ours)}, {fallback} in fallback, {other} other"
    yield "alpha", _describe_spread(report["alpha"], "{:.3f}")
    yield "RTO", _describe_spread(report["rto_us"], "{:.0f} us")
    if timer := report["counters"]["fine_rto"]:
        needless = timer["spurious_timeouts"]
        yield "timeouts", f"{timer['timeouts'] - needless} real, {needless} needless"
    if dctcp := report["counters"]["dctcp_ext"]:
        share = dctcp["bytes_marked"] / max(dctcp["bytes_acked"], 1)
        cuts = f"{dctcp['ecn_cuts']} cuts for marks, {dctcp['loss_cuts']} for loss"
        yield "marked", f"{share:.2%} of bytes; {cuts}"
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


def prometheus(report: Json) -> list[str]:
    rto = {key: us / 1e6 for key, us in (report["rto_us"] or {}).items()}
    used = {name: module["references"] for name, module in report["modules"].items()}
    lines = []
    for name, meaning, label, samples in (
        ("default_info", "The default algorithm", "algorithm", {report["default"]: 1}),
        ("connections", "TCP connections", "algorithm", report["flows"]),
        ("alpha_ratio", "DCTCP's alpha", "statistic", report["alpha"] or {}),
        ("rto_seconds", "The fine timeout in force", "statistic", rto),
        ("module_references", "Use count of a loaded module", "module", used),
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
