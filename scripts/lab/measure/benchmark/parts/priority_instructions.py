# SPDX-License-Identifier: GPL-2.0-only
"""Instructions that tx_priority adds, under QEMU.  It takes no --sysctl."""

from collections.abc import Iterator

from dclib.stacks import DCTCP_EXT
from lab.measure import cost, cost_tables
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.report import Json, Table

PART = "priority-instructions"
KEY = "priority_instructions"
MOST_RATIO = 1.03
CASES = dict.fromkeys(cost_tables.OFF_AND_ON, (DCTCP_EXT,))


def measure(job: Json) -> cost.Figures:
    off, on = map(cost.measure, cost_tables.off_and_on("priority", job["case"]))
    return {"off": off["instructions"], "on": on["instructions"]}


def _counts(results: Cases) -> list[tuple[str, float, float]]:
    found = {case: stacks[DCTCP_EXT] for case, stacks in results.items()}
    return [(case, counts["off"], counts["on"]) for case, counts in found.items()]


def judge(results: Cases) -> Iterator[Verdict]:
    what = "instructions, priorities on / off"
    for case, off, on in _counts(results):
        yield workloads.verdict(PART, case, what, on / off, "<=", MOST_RATIO)


def _table(results: Cases) -> Table:
    rows = cost_tables.ratios(_counts(results))
    return Table(["Instructions", "Off", "On", "Ratio"], rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES, cost.GUEST):
        title = f"tx_priority off and on, on {cost.GUEST.guest} with -icount"
        _table(results).show(title)
    return judge(results)


TABLES = {PART: lambda data: _table(select(data[KEY], CASES)).only("Ratio")}
