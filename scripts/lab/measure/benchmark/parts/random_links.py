# SPDX-License-Identifier: GPL-2.0-only
"""Incast on links drawn at random."""

import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import Link
from dclib.stacks import DCTCP_EXT
from lab.measure import report
from lab.measure.benchmark import incast, links, show, targets
from lab.measure.benchmark.incast import Point, Results
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import KB, MB, Verdict
from lab.measure.report import Json

LEAST_MEAN_PERCENT = 100


def points(count: int, seed: int) -> list[Point]:
    """Links drawn evenly on a log scale, each with a number of senders."""
    generator = random.Random(seed)

    def draw(least: float, most: float) -> int:
        value = math.exp(generator.uniform(math.log(least), math.log(most)))
        return round(float(f"{value:.2g}"))

    drawn = []
    for _ in range(count):
        rate = draw(100, 25_000) * 10**6
        rtt_us = draw(20, 2000)
        buffer_kb = draw(16, 4000)
        # As on the grid, K is the usual 20 packets or covers the path, if the
        # buffer allows.
        wanted = max(20 * FRAME, rate / 8e6 * rtt_us)
        threshold_kb = min(round(wanted / KB), buffer_kb // 3)
        link = Link(rate, rtt_us, buffer_kb * KB, threshold_kb * KB)
        drawn.append(Point(link, draw(4, 400), 4 * MB if rate >= 5e9 else MB))
    return drawn


def _percents(results: Results) -> list[float]:
    percents = map(targets.percent_of_baseline, results.values())
    return [percent for percent in percents if percent is not None]


def judge(results: Results, count: int, seed: int) -> Iterator[Verdict]:
    yield from targets.goodput(results)
    yield from targets.waste(results)
    if percents := _percents(results):
        yield Verdict(
            f"{len(percents)} random links",
            "mean % of the baseline",
            statistics.fmean(percents),
            ">=",
            LEAST_MEAN_PERCENT,
            f"dclab bench --parts random --links {count} --draw {seed}",
        )


def _plot(results: Results, path: Path) -> None:
    pairs = [
        (stacks[best].percent_of_limit, stacks[DCTCP_EXT].percent_of_limit)
        for stacks in results.values()
        if (best := targets.best_baseline(stacks)) and DCTCP_EXT in stacks
    ]
    if not pairs:
        return
    with report.figure(path, f"Incast on {len(pairs)} random links") as (axes,):
        axes.plot((0, 100), (0, 100), color="#666666", linewidth=1, label="equal")
        colour = report.style(DCTCP_EXT)["color"]
        axes.plot(*zip(*pairs, strict=True), "o", color=colour)
        axes.set_xlabel(f"the best baseline's {show.LABELS['percent_of_limit']}")
        axes.set_ylabel(f"dctcp_ext's {show.LABELS['percent_of_limit']}")


def run(session: Session) -> Iterator[Verdict]:
    draw = session.data["draw"]
    results = links.compare(session, "Random links", points(**draw))
    _plot(results, session.out / "bench-random.png")
    return judge(results, **draw)


def _summary(data: Json) -> str:
    draw = data["draw"]
    drawn = points(**draw)
    if not (percents := _percents(incast.select(data, drawn, links.STACKS))):
        raise KeyError("draw")
    return (
        f"Over these {len(drawn)} links of draw {draw['seed']}, dctcp_ext has a mean "
        f"of {statistics.fmean(percents):.1f}% of the baseline, and a median of "
        f"{statistics.median(percents):.1f}%."
    )


TABLES = {"random": _summary}
