# SPDX-License-Identifier: GPL-2.0-only
"""Incast results as tables and plots."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dclib.stacks import ABLATIONS, DCTCP_EXT
from lab import units
from lab.measure import report
from lab.measure.benchmark.incast import Point, Results
from lab.measure.benchmark.targets import best_baseline, percent_of_baseline

LABELS = {
    "goodput_mbps": "goodput (Mbit/s)",
    "percent_of_limit": "goodput (% of the limit)",
    "p50_round_ms": "p50 round time (ms)",
    "p99_round_ms": "p99 round time (ms)",
    "retransmitted_percent": "retransmitted (% of delivered)",
}
# What a full comparison plots.
METRICS = ("percent_of_limit", "p50_round_ms", "p99_round_ms", "retransmitted_percent")


def pick(results: Results, points: Iterable[Point], names: Sequence[str]) -> Results:
    """What there is of these stacks at these points, in the order given."""
    picked = {
        point: {name: results[point][name] for name in names if name in results[point]}
        for point in points
        if point in results
    }
    return {point: stacks for point, stacks in picked.items() if stacks}


def _by_setting(results: Results) -> dict[str, Results]:
    """Group the points that differ only in their number of senders."""
    groups: dict[str, Results] = {}
    for point, stacks in results.items():
        groups.setdefault(point.setting(), {})[point] = stacks
    return groups


def _stacks(results: Results) -> list[str]:
    return list(dict.fromkeys(name for stacks in results.values() for name in stacks))


def by_senders(title: str, results: Results, metric: str) -> None:
    """A line for each number of senders, and a column for each stack."""
    names = _stacks(results)
    rows = (
        [point.senders, *(getattr(stacks[name], metric) for name in names)]
        for point, stacks in results.items()
    )
    report.table(title, ["senders", *names], rows)


def _full_table(title: str, results: Results) -> None:
    """A line for each stack at each number of senders."""
    header = "senders stack Mbit/s min max %limit p50/ms p99/ms retransmitted/KB %"
    rows = [
        [
            point.senders,
            name + "*" * bool(f.runs_cut_off),
            f.goodput_mbps,
            float(min(f.goodput_by_seed_mbps)),
            float(max(f.goodput_by_seed_mbps)),
            f.percent_of_limit,
            f.p50_round_ms,
            f.p99_round_ms,
            round(f.retransmitted_bytes / 1024),
            f.retransmitted_percent,
        ]
        for point, stacks in results.items()
        for name, f in stacks.items()
    ]
    report.table(title, header.split(), rows)
    if any(f.runs_cut_off for stacks in results.values() for f in stacks.values()):
        print("  * stalled and was cut off: its round times are lower bounds")


def plot(axes: Any, results: Results, metric: str) -> None:
    """Draw one of LABELS against the number of senders."""
    for name in _stacks(results):
        line = sorted(
            (point.senders, getattr(stacks[name], metric))
            for point, stacks in results.items()
            if name in stacks
        )
        axes.plot(*zip(*line, strict=True), marker=".", **report.style(name))
    senders = sorted(point.senders for point in results)
    if senders[-1] > 50:
        axes.set_xscale("log")
        axes.set_xticks(senders, map(str, senders))
        axes.set_xticks([], minor=True)
    if metric.endswith("_ms"):
        axes.set_yscale("log", base=2)
    elif metric == "retransmitted_percent":
        axes.set_yscale("symlog", linthresh=1)
        axes.set_ylim(bottom=0)
    else:
        limit = next(iter(results)).link.limit_mbps
        axes.set_ylim(0, 1.05 * (limit if metric == "goodput_mbps" else 100))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("senders")
    axes.set_ylabel(LABELS[metric])


def grid(results: Results, path: Path) -> None:
    """A table and a column of plots for each setting."""
    groups = _by_setting(results)
    for setting, group in groups.items():
        _full_table(setting, group)
    with report.figure(path, "Incast", len(METRICS), len(groups)) as panels:
        for column, (setting, group) in enumerate(groups.items()):
            panels[column].set_title(setting.replace(", K", ",\nK"), fontsize="medium")
            for axes, metric in zip(
                panels[column :: len(groups)], METRICS, strict=True
            ):
                plot(axes, group, metric)


def _bars(axes: Any, results: Results, metric: str, labels: list[str]) -> None:
    names = _stacks(results)
    width = 0.8 / len(names)
    for index, name in enumerate(names):
        style = report.style(name)
        axes.bar(
            [i + (index + 0.5) * width - 0.4 for i in range(len(results))],
            [getattr(stacks[name], metric) for stacks in results.values()],
            width,
            label=style["label"],
            color=style["color"],
        )
    axes.set_xticks(range(len(results)), labels, fontsize="x-small")
    axes.set_ylabel(LABELS[metric])


def ablations(everything: Results, path: Path) -> None:
    """dctcp_ext and its ablations, at the points that have any."""
    points = pick(everything, everything, ABLATIONS)
    results = pick(everything, points, (DCTCP_EXT, *ABLATIONS))
    if not results:
        return
    for metric in "goodput_mbps", "retransmitted_percent":
        report.table(
            f"dctcp_ext with one part taken away: {LABELS[metric]}",
            ["where", *_stacks(results)],
            (
                [str(point), *(getattr(f, metric) for f in stacks.values())]
                for point, stacks in results.items()
            ),
        )
    labels = [
        f"{units.show_rate(p.link.rate)}\n{units.show_size(p.link.buffer)}\n"
        f"{p.senders} senders"
        for p in results
    ]
    with report.figure(path, "dctcp_ext with one part taken away", 2) as (upper, lower):
        _bars(upper, results, "percent_of_limit", labels)
        _bars(lower, results, "retransmitted_percent", labels)


def beside_baseline(results: Results) -> report.Table:
    """dctcp_ext beside the best baseline, link by link."""
    header = ["Rate", "RTT", "Buffer KB", "K KB", "Senders", "Baseline", "Mbit/s"]
    header += ["% retransmitted", "dctcp_ext", "% retransmitted", "% of baseline"]
    rows = []
    for point, stacks in results.items():
        link, best = point.link, best_baseline(stacks)
        row: list[object] = [units.show_rate(link.rate), units.show_time(link.rtt_us)]
        row += [link.buffer // 1024, link.threshold // 1024, point.senders]
        row.append(best and report.short_label(best))
        for f in stacks.get(best or ""), stacks.get(DCTCP_EXT):
            row += [f and f.goodput_mbps, f and f.retransmitted_percent]
        percent = percent_of_baseline(stacks)
        rows.append([*row, percent and f"{percent:.1f}"])
    return report.Table(header, rows)
