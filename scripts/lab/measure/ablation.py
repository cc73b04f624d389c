# SPDX-License-Identifier: GPL-2.0-only
"""The manual's tables of what each rule earns, from tests/mutation/ablate.py.

Its JSON has "speed" and "safety".  Each holds a run with all rules, under WHOLE,
and one without each rule.  A run has the figures of each case, by group.
"""

from collections.abc import Collection
from statistics import fmean

from lab.measure.report import Json, Table

WHOLE, AGAIN = "whole", "nothing"


def _share(run: Json, whole: Json, group: str, case: str) -> float:
    return float(100 * run[group][case]["mbps"] / whole[group][case]["mbps"])


def _summary(run: Json, whole: Json, group: str) -> list[int]:
    shares = [_share(run, whole, group, case) for case in whole[group]]
    resent = fmean(figures["resent"] for figures in run[group].values())
    return [round(fmean(shares)), round(min(shares)), round(resent)]


def _table(runs: Json, cases: Collection[str]) -> Table:
    """A row for each rule: a column for each of these named cases, then summaries."""
    whole = runs[WHOLE]
    rows = [
        [
            name.replace("_", " "),
            *(round(_share(run, whole, "named", case)) for case in cases),
            *_summary(run, whole, "drawn"),
            *_summary(run, whole, "credit")[:2],
        ]
        for name, run in runs.items()
        if name != WHOLE
    ]
    return Table(["Fault", *cases, "drawn", "worst", "resent", "credit", "worst"], rows)


def speed(data: Json) -> Table:
    runs = data["speed"]
    return _table(runs, runs[WHOLE]["named"])


def safety(data: Json) -> Table:
    return _table(data["safety"], ())


TABLES = {"rules-for-speed": speed, "rules-for-safety": safety}
