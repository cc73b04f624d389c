# SPDX-License-Identifier: GPL-2.0-only
"""The manual's table of the links, from four parts, on which stock TCP is ahead."""

from dclib.stacks import DCTCP_EXT
from lab import units
from lab.measure.benchmark import incast, links, targets
from lab.measure.benchmark.parts import (
    batched_acks,
    deep_buffers,
    long_paths,
    random_links,
)
from lab.measure.report import Json, Table, short_label


def _table(data: Json) -> Table:
    parts = {
        "long-paths": long_paths.POINTS,
        "batched-acks": batched_acks.POINTS,
        "deep-buffers": deep_buffers.POINTS,
        "random": random_links.points(**data["draw"]),
    }
    rows = []
    for part, points in parts.items():
        results = incast.select(data, points, links.STACKS)
        percents = {p: targets.percent_of_baseline(results[p]) or 0 for p in points}
        for point in sorted(percents, key=percents.__getitem__):
            link, stacks = point.link, results[point]
            best = targets.best_baseline(stacks)
            if best and percents[point] < targets.LEAST_PERCENT_OF_BASELINE:
                rows.append(
                    [part, units.show_rate(link.rate), units.show_time(link.rtt_us)]
                    + [link.buffer // targets.KB, point.senders, short_label(best)]
                    + [f"{percents[point]:.1f}"]
                    + [stacks[name].retransmitted_percent for name in (best, DCTCP_EXT)]
                )
    header = ["Part", "Rate", "RTT", "Buffer KB", "Senders", "Baseline", "Goodput %"]
    return Table([*header, "% retransmitted, baseline", DCTCP_EXT], rows)


TABLES = {"shortfalls": _table}
