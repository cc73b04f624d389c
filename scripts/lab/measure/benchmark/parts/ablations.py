# SPDX-License-Identifier: GPL-2.0-only
"""dctcp_ext with one part taken away."""

from collections.abc import Iterable

from dclib.stacks import ABLATIONS, DCTCP_EXT
from lab.measure.benchmark import incast, show
from lab.measure.benchmark.parts import grid
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import Verdict
from lab.measure.report import Json, Table

# Where there is congestion to handle.
POINTS = [point for point in grid.GOALS if point.senders in (100, 256, 400)]
SHOWN = [point for point in POINTS if point in grid.SHOWN and point.senders > 100]
STACKS = (DCTCP_EXT, *ABLATIONS)


def run(session: Session) -> Iterable[Verdict]:
    results = session.incast("ablations", POINTS, STACKS)
    show.ablations(results, session.out / "bench-ablations.png")
    return ()


def _table(data: Json) -> Table:
    rows = [
        grid.place(point)
        + [f"{grid.mbps(f)} ({f.retransmitted_percent:.0f})" for f in stacks.values()]
        for point, stacks in incast.select(data, SHOWN, STACKS).items()
    ]
    return Table(["Link", "Senders", *STACKS], rows)


TABLES = {"ablations": _table}
