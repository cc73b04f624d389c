# SPDX-License-Identifier: GPL-2.0-only
"""The manual's tables of what each rule earns, from tests/mutation/ablate.py.

Its JSON has "speed" and "safety".  Each holds a run with all rules, under WHOLE,
and one without each rule.  A run has the figures of each case, by group.
"""

from statistics import fmean

from lab.measure.report import Json, Table

WHOLE, AGAIN = "whole", "nothing"


def _shares(run: Json, whole: Json, group: str) -> list[float]:
    return [100 * run[group][c]["mbps"] / f["mbps"] for c, f in whole[group].items()]


def _summary(run: Json, whole: Json, group: str) -> list[int]:
    shares = _shares(run, whole, group)
    resent = fmean(figures["resent"] for figures in run[group].values())
    return [round(fmean(shares)), round(min(shares)), round(resent)]


def _rows(runs: Json, named: bool) -> list[list[object]]:
    whole = runs[WHOLE]
    return [
        [
            name.replace("_", " "),
            *(round(share) for share in _shares(run, whole, "named") if named),
            *_summary(run, whole, "drawn"),
            *_summary(run, whole, "credit")[:2],
        ]
        for name, run in runs.items()
        if name != WHOLE
    ]


_SUMMARY = ["drawn", "worst", "resent", "credit", "worst"]


def speed(data: Json) -> Table:
    runs = data["speed"]
    return Table(["Fault", *runs[WHOLE]["named"], *_SUMMARY], _rows(runs, True))


def safety(data: Json) -> Table:
    return Table(["Fault", *_SUMMARY], _rows(data["safety"], False))


TABLES = {"rules-for-speed": speed, "rules-for-safety": safety}
