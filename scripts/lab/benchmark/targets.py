# SPDX-License-Identifier: GPL-2.0-only
"""Where the benchmark measures, and what ours has to reach there."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dclib.bottleneck import Link
from dclib.long_flows import SCENARIOS
from dclib.port import FRAME
from dclib.stacks import PEERS
from lab.benchmark.incast import Figures, Point

KB = 1024
MB = KB * KB

LEAST_PERCENT_OF_PEER = 98
# A peer with this share of our goodput is close: we may not retransmit much
# more than it does.
CLOSE_PEER = 0.9
MOST_WASTE = 1.25


def _row(link: Link, block: int, goals: Mapping[int, int]) -> dict[Point, int]:
    return {Point(link, senders, block): mbps for senders, mbps in goals.items()}


def _up_to_100(mbps: int) -> dict[int, int]:
    return dict.fromkeys((1, 10, 47, 100), mbps)


# The goodput to reach at each point, in Mbit/s.
GRID = {
    **_row(
        Link(10**9, 80, 32 * KB, 9 * KB), MB, _up_to_100(925) | {400: 850, 1000: 800}
    ),
    **_row(Link(10**9, 80, 150 * KB, 30 * KB), MB, _up_to_100(930) | {400: 850}),
    **_row(Link(10**9, 80, 600 * KB, 30 * KB), MB, _up_to_100(915) | {400: 800}),
    **_row(
        Link(10**10, 30, 200 * KB, 195 * KB // 2),
        4 * MB,
        {64: 9300, 256: 8700, 1000: 7500},
    ),
}

# The parts are taken away one at a time where there is congestion to handle.
ABLATED = [point for point in GRID if point.senders in (100, 256, 400)]


def random_points(count: int, seed: int) -> list[Point]:
    """Links drawn evenly on a log scale, each with a number of senders."""
    generator = random.Random(seed)

    def draw(least: float, most: float) -> int:
        value = math.exp(generator.uniform(math.log(least), math.log(most)))
        return round(float(f"{value:.2g}"))

    points = []
    for _ in range(count):
        rate = draw(100, 25_000) * 10**6
        rtt_us = draw(20, 2000)
        buffer_kb = draw(16, 4000)
        # As on the grid, K is the usual 20 packets or covers the path, if the
        # buffer allows.
        wanted = max(20 * FRAME, rate / 8e6 * rtt_us)
        threshold_kb = min(round(wanted / KB), buffer_kb // 3)
        link = Link(rate, rtt_us, buffer_kb * KB, threshold_kb * KB)
        points.append(Point(link, draw(4, 400), 4 * MB if rate >= 5e9 else MB))
    return points


@dataclass(frozen=True)
class Verdict:
    where: str
    what: str
    figure: float
    relation: str  # ">=" or "<="
    target: float
    command: str  # that measures it again

    @property
    def met(self) -> bool:
        if self.relation == ">=":
            return self.figure >= self.target
        return self.figure <= self.target


def best_peer(stacks: Mapping[str, Figures]) -> str | None:
    goodput = {name: stacks[name].goodput_mbps for name in PEERS if name in stacks}
    return max(goodput, key=goodput.__getitem__) if goodput else None


def judge_incast(point: Point, stacks: Mapping[str, Figures]) -> Iterator[Verdict]:
    """Hold ours against the point's target, and the peers that were measured."""

    def verdict(what: str, figure: float, relation: str, target: float) -> Verdict:
        return Verdict(str(point), what, figure, relation, target, point.command())

    ours = stacks.get("ours")
    if not ours:
        return
    if point in GRID:
        yield verdict("Mbit/s", ours.goodput_mbps, ">=", GRID[point])
    if best := best_peer(stacks):
        percent = 100 * ours.goodput_mbps / max(stacks[best].goodput_mbps, 1e-3)
        yield verdict(f"% of {best}", percent, ">=", LEAST_PERCENT_OF_PEER)
    close = {
        name: stacks[name].retransmitted_bytes
        for name in PEERS
        if name in stacks
        and stacks[name].goodput_mbps >= CLOSE_PEER * ours.goodput_mbps
    }
    if close:
        thriftiest = min(close, key=close.__getitem__)
        yield verdict(
            f"KB resent, by {thriftiest}",
            ours.retransmitted_bytes / KB,
            "<=",
            MOST_WASTE * close[thriftiest] / KB,
        )


def judge_long(name: str, figures: Mapping[str, float]) -> Iterator[Verdict]:
    scenario = SCENARIOS[name]
    for relation, bounds in (">=", scenario.at_least), ("<=", scenario.at_most):
        for what, target in bounds.items():
            yield Verdict(
                f"long flows: {scenario.summary}",
                what,
                figures[what],
                relation,
                target,
                f"dclab bench --parts long --only {name}",
            )
