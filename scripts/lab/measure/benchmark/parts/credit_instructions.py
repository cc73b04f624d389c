# SPDX-License-Identifier: GPL-2.0-only
"""Instructions that rx_credit adds, under QEMU.  It takes no --sysctl."""

from collections.abc import Iterator

from dclib.stacks import DCTCP_EXT
from lab.measure import cost, cost_tables
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.report import Json, Table

PART = "credit-instructions"
KEY = "credit_instructions"
# Cases of cost_tables.OFF_AND_ON, and the most that credit may multiply each by.
MOST_RATIO = {
    "One bulk flow, GSO off, marking": 1.03,
    "Request and response": 1.03,
    "Incast, 1,000 connections": 1.10,
}
STACKS = DCTCP_EXT, "credit"
CASES = dict.fromkeys(MOST_RATIO, STACKS)


def measure(job: Json) -> cost.Figures:
    jobs = cost_tables.off_and_on("credit", job["case"])
    return cost.measure(jobs[STACKS.index(job["stack"])])


def _counts(results: Cases) -> Iterator[tuple[str, float, float]]:
    for case, stacks in results.items():
        if stacks.keys() >= {*STACKS}:
            off, on = (stacks[name]["instructions"] for name in STACKS)
            yield case, off, on


def judge(results: Cases) -> Iterator[Verdict]:
    for case, off, on in _counts(results):
        what = "instructions, credit on / off"
        yield workloads.verdict(PART, case, what, on / off, "<=", MOST_RATIO[case])


def _table(results: Cases) -> Table:
    rows = cost_tables.ratios(_counts(results))
    return Table(["Instructions", "Off", "On", "Ratio"], rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES, cost.GUEST):
        _table(results).show(
            f"rx_credit off and on, on {cost.GUEST.guest} with -icount"
        )
    return judge(results)


TABLES = {PART: lambda data: _table(select(data[KEY], CASES)).only("Ratio")}
