# SPDX-License-Identifier: GPL-2.0-only
"""Incast on four links, from 1 to 1000 senders."""

from collections.abc import Iterator, Mapping

from dclib.scenarios.bottleneck import Link
from dclib.stacks import COMPARED, DCTCP_EXT
from lab import units
from lab.measure.benchmark import incast, show, targets
from lab.measure.benchmark.incast import Figures, Point, Results
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import KB, MB, Verdict
from lab.measure.report import Json, Table, short_label

LEAST_PERCENT_OF_BASELINE = 98


def _row(link: Link, block: int, goals: Mapping[int, int]) -> dict[Point, int]:
    return {Point(link, senders, block): mbps for senders, mbps in goals.items()}


def _up_to_100(mbps: int) -> dict[int, int]:
    return dict.fromkeys((1, 10, 47, 100), mbps)


SHALLOW = Link(10**9, 80, 32 * KB, 9 * KB)
DEEP = Link(10**9, 80, 600 * KB, 30 * KB)
FAST = Link(10**10, 30, 200 * KB, 195 * KB // 2)
# The goodput to reach, in Mbit/s.
GOALS = {
    **_row(SHALLOW, MB, _up_to_100(925) | {400: 866, 1000: 826}),
    **_row(Link(10**9, 80, 150 * KB, 30 * KB), MB, _up_to_100(930) | {400: 860}),
    **_row(DEEP, MB, _up_to_100(917) | {400: 836}),
    **_row(FAST, 4 * MB, {64: 9300, 256: 8976, 1000: 8349}),
}
# The manual has the shallow link from the part "credit", and each figure only once.
SHOWN = [point for point in GOALS if point.link != SHALLOW and point.senders >= 47]
SHOWN_STACKS = ("cubic", "cubic_tuned", "bbr_tuned", "dctcp_tuned", DCTCP_EXT)


def judge(results: Results) -> Iterator[Verdict]:
    for point, stacks in results.items():
        if ext := stacks.get(DCTCP_EXT):
            yield targets.at(point, "Mbit/s", ext.goodput_mbps, ">=", GOALS[point])
    yield from targets.goodput(results, LEAST_PERCENT_OF_BASELINE)
    yield from targets.waste(results)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.incast("grid", GOALS, COMPARED):
        show.grid(results, session.out / "bench-grid.png")
        yield from judge(results)


def place(point: Point) -> list[object]:
    """The cells with which a point's row begins."""
    link = point.link
    return [f"{link.rate / 1e9:g}G, {units.show_size(link.buffer)}", point.senders]


def mbps(figures: Figures) -> str:
    return f"{figures.goodput_mbps:.0f}" if figures.goodput_mbps >= 1 else "<1"


def _table(data: Json) -> Table:
    header = ["Link", "Senders", *map(short_label, SHOWN_STACKS)]
    header += ["% retransmitted, dctcp+", DCTCP_EXT]
    rows = [
        [*place(point), *map(mbps, stacks.values())]
        + [stacks[name].retransmitted_percent for name in ("dctcp_tuned", DCTCP_EXT)]
        for point, stacks in incast.select(data, SHOWN, SHOWN_STACKS).items()
    ]
    return Table(header, rows)


def _method(data: Json) -> str:
    incast.select(data, SHOWN, SHOWN_STACKS)
    how = incast.Method(**data["method"])
    return f"The kernel is {data['kernel']}. An incast figure is from {how}."


TABLES = {"method": _method, "grid": _table}
