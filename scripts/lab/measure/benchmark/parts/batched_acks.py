# SPDX-License-Identifier: GPL-2.0-only
"""ACKs that leave in batches, as with interrupt coalescing."""

from collections.abc import Iterator

from dclib.scenarios.bottleneck import Link
from lab.measure.benchmark import links, targets
from lab.measure.benchmark.incast import Point
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import KB, MB, Verdict

LINK = Link(25 * 10**9, 20, MB, 150 * KB, ack_batch_us=120)
POINTS = (Point(LINK, 4, 8 * MB), Point(LINK, 32, 8 * MB))


def run(session: Session) -> Iterator[Verdict]:
    return targets.goodput(links.compare(session, "Batched ACKs", POINTS))
