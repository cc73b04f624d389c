# SPDX-License-Identifier: GPL-2.0-only
"""Tables of what each rule earns, from tests/mutation/ablate.py.

Its JSON has "speed" and "safety".  Each holds a run with all rules, under WHOLE,
and one without each rule.  A run has the figures of each case, by group.
"""

from statistics import fmean

from lab.measure.report import Json, Table

WHOLE, AGAIN = "whole", "nothing"
# The manual shows a rule if a named case falls below this percentage without it.
SHOWN_BELOW = 90


def _share(run: Json, whole: Json, group: str, case: str) -> float:
    return float(100 * run[group][case]["mbps"] / whole[group][case]["mbps"])


def _summary(run: Json, whole: Json, group: str) -> list[int]:
    shares = [_share(run, whole, group, case) for case in whole[group]]
    resent = fmean(figures["resent"] for figures in run[group].values())
    return [round(fmean(shares)), round(min(shares)), round(resent)]


def _named(run: Json, whole: Json) -> list[int]:
    return [round(_share(run, whole, "named", case)) for case in whole["named"]]


def table(runs: Json) -> Table:
    """A row for each rule: a column for each named case, then summaries."""
    whole = runs[WHOLE]
    rows = [
        [
            name.replace("_", " "),
            *_named(run, whole),
            *_summary(run, whole, "drawn"),
            *_summary(run, whole, "credit")[:2],
        ]
        for name, run in runs.items()
        if name != WHOLE
    ]
    summaries = "drawn", "worst", "% retransmitted", "credit", "worst"
    note = (
        'Goodput is in % of a run with all rules. "drawn" is the mean of twelve random '
        'links that no rule was tuned on, and "credit" of four incasts with credit.'
    )
    return Table(["Fault", *whole["named"], *summaries], rows, note)


def _excerpt(data: Json) -> Table:
    whole = data["speed"][WHOLE]
    runs = {
        name: run
        for name, run in data["speed"].items()
        if name in (WHOLE, AGAIN) or min(_named(run, whole)) < SHOWN_BELOW
    }
    return table(runs).only(*whole["named"])


TABLES = {"rules-for-speed": _excerpt}
