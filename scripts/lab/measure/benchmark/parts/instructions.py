# SPDX-License-Identifier: GPL-2.0-only
"""Instructions a segment with GSO off, under QEMU.  It takes no --sysctl."""

from collections.abc import Iterator

from dclib.stacks import DCTCP_EXT, STACKS
from lab.measure import cost
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.report import Json, Table

KEY = "instructions"
MOST_RATIO = 1.05
SHAPED = {"GSO off, marking": True, "GSO off, no queue": False}
CASES = dict.fromkeys(SHAPED, ("dctcp", DCTCP_EXT))


def measure(job: Json) -> cost.Figures:
    algorithm = STACKS[job["stack"]].congestion
    return cost.transfer(algorithm, gso=False, shaped=SHAPED[job["case"]])


def _table(results: Cases) -> Table:
    rows = [
        [case, stack, f["instructions"], f["acks_a_segment"]]
        for case, stacks in results.items()
        for stack, f in stacks.items()
    ]
    header = ["Case", "Stack", "Instructions a segment", "ACKs a segment"]
    return Table(header, rows, tally(judge(results)))


def judge(results: Cases) -> Iterator[Verdict]:
    for case, stacks in results.items():
        if {"dctcp", DCTCP_EXT} <= stacks.keys():
            ratio = stacks[DCTCP_EXT]["instructions"] / stacks["dctcp"]["instructions"]
            what = "instructions / dctcp's"
            yield workloads.verdict(KEY, case, what, ratio, "<=", MOST_RATIO)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES, cost.GUEST):
        _table(results).show(f"One bulk flow, on {cost.GUEST.guest} with -icount")
    return judge(results)
