# SPDX-License-Identifier: GPL-2.0-only
"""What the parts share that hold dctcp_ext against the baseline, link by link."""

from collections.abc import Sequence

from dclib.stacks import BASELINES, DCTCP_EXT
from lab.measure.benchmark import show
from lab.measure.benchmark.incast import Point, Results
from lab.measure.benchmark.session import Session

STACKS = (*BASELINES, DCTCP_EXT)


def compare(session: Session, title: str, points: Sequence[Point]) -> Results:
    if results := session.incast(title.lower(), points, STACKS):
        show.beside_baseline(results).show(f"{title} (+ is tuned)")
    return results
