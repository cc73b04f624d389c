# SPDX-License-Identifier: GPL-2.0-only
"""Incast results as tables and plots."""

from collections.abc import Sequence
from typing import Any

from lab import report
from lab.benchmark.incast import Results

LABELS = {
    "goodput_mbps": "goodput (Mbit/s)",
    "percent_of_limit": "goodput (% of the limit)",
    "p50_round_ms": "p50 round time (ms)",
    "p99_round_ms": "p99 round time (ms)",
    "retransmitted_percent": "retransmitted (% of delivered)",
}


def by_setting(results: Results) -> dict[str, Results]:
    """Group the points that differ only in their number of senders."""
    groups: dict[str, Results] = {}
    for point, stacks in results.items():
        groups.setdefault(point.setting(), {})[point] = stacks
    return groups


def _stacks(results: Results) -> list[str]:
    return list(dict.fromkeys(name for stacks in results.values() for name in stacks))


def goodput_table(title: str, results: Results) -> None:
    """A line for each number of senders, and a column for each stack."""
    names = _stacks(results)
    rows = (
        [point.senders, *(stacks[name].goodput_mbps for name in names)]
        for point, stacks in results.items()
    )
    report.table(title, ["senders", *names], rows)


def full_table(title: str, results: Results) -> None:
    """A line for each stack at each number of senders."""
    header = "senders stack Mbit/s min max %limit p50/ms p99/ms resent/KB %resent"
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


def plot(
    axes: Any, results: Results, metric: str, names: Sequence[str] | None = None
) -> None:
    """Draw one of LABELS against the number of senders."""
    for name in names or _stacks(results):
        line = sorted(
            (point.senders, getattr(stacks[name], metric))
            for point, stacks in results.items()
            if name in stacks
        )
        if line:
            axes.plot(*zip(*line, strict=True), marker=".", **report.style(name))
    senders = sorted(point.senders for point in results)
    if senders[-1] > 50:
        axes.set_xscale("log")
        axes.set_xticks(senders, map(str, senders))
        axes.set_xticks([], minor=True)
    if metric.endswith("_ms"):
        axes.set_yscale("log")
    elif metric == "retransmitted_percent":
        axes.set_yscale("symlog", linthresh=1)
        axes.set_ylim(bottom=0)
    else:
        limit = next(iter(results)).link.limit_mbps
        axes.set_ylim(0, 1.05 * (limit if metric == "goodput_mbps" else 100))
    axes.set_xlabel("senders")
    axes.set_ylabel(LABELS[metric])
