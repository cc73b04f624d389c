# SPDX-License-Identifier: GPL-2.0-only
"""Few senders on long paths."""

from collections.abc import Iterator

from dclib.scenarios.bottleneck import Link
from lab.measure.benchmark import links, targets
from lab.measure.benchmark.incast import Point
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import KB, MB, Verdict

# Buffers from 1/180 of C x RTT to more than all of it, with K at a third.
POINTS = (
    Point(Link(20 * 10**9, 1600, 22 * KB, 7 * KB), 8, 4 * MB),
    Point(Link(19 * 10**9, 250, 190 * KB, 63 * KB), 14, 4 * MB),
    Point(Link(10**10, 1000, 600 * KB, 200 * KB), 2, 4 * MB),
    Point(Link(1700 * 10**6, 2000, 660 * KB, 220 * KB), 9, MB),
    Point(Link(10**9, 5000, 150 * KB, 50 * KB), 4, MB),
)


def run(session: Session) -> Iterator[Verdict]:
    return targets.goodput(links.compare(session, "Long paths", POINTS))
