# SPDX-License-Identifier: GPL-2.0-only
"""Slow links with deep buffers, where a queue is easily taken for a loss."""

from collections.abc import Iterator

from dclib.scenarios.bottleneck import Link
from dclib.stacks import DCTCP_EXT
from lab.measure.benchmark import links, targets
from lab.measure.benchmark.incast import Point, Results
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import KB, MB, Verdict

MOST_POINTS_OVER_BASELINE = 1  # of the percentage retransmitted

POINTS = (
    Point(Link(130 * 10**6, 510, 3600 * KB, 30 * KB), 61, MB),
    Point(Link(260 * 10**6, 250, 780 * KB, 30 * KB), 89, MB),
    Point(Link(100 * 10**6, 100, 4 * MB, 30 * KB), 200, MB),
    Point(Link(50 * 10**6, 1000, 2 * MB, 30 * KB), 16, MB),
)


def judge(results: Results) -> Iterator[Verdict]:
    yield from targets.goodput(results)
    for point, stacks in results.items():
        if (best := targets.best_baseline(stacks)) and DCTCP_EXT in stacks:
            resent = stacks[DCTCP_EXT].retransmitted_percent
            most = stacks[best].retransmitted_percent + MOST_POINTS_OVER_BASELINE
            yield targets.at(point, f"% retransmitted, by {best}", resent, "<=", most)


def run(session: Session) -> Iterator[Verdict]:
    return judge(links.compare(session, "Deep buffers", POINTS))
