# SPDX-License-Identifier: GPL-2.0-only
"""The tail of short messages, when eight hosts all send to all at 70% load."""

from collections.abc import Iterator

from dclib.scenarios import messages
from dclib.stacks import DCTCP_EXT
from lab.measure.benchmark.session import Cases, Session
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table, short_label

KEY = "short_messages"
BASELINE = "dctcp_tuned"
CASES = {"hadoop": ("cubic", BASELINE, DCTCP_EXT)}
LOAD = messages.Load("w4", 4000, rpc=True)
SEEDS = 3
COLUMNS = {
    "short_p50": "Short p50",
    "short_p99": "p99",
    "long_p50": "Long p50",
    "long_p99": "p99",
    "drops": "Drops",
}


def measure(job: Json) -> Json:
    """In a guest: percentiles of the slowdown, and the drops, over all seeds."""
    seeds = SEEDS if job["stop_early"] else job["seeds"]
    outcome = messages.play(LOAD, stack_of(job), range(1, seeds + 1))
    return {"drops": outcome.drops} | {
        f"{kind}_p{rank}": outcome.percentile(kind, rank)
        for kind in ("short", "long")
        for rank in (50, 99)
    }


def judge(results: Cases) -> Iterator[Verdict]:
    for stacks in results.values():
        if {BASELINE, DCTCP_EXT} <= stacks.keys():
            for what in "short_p99", "drops":
                yield Verdict(
                    "short messages",
                    f"{what}, by {BASELINE}",
                    stacks[DCTCP_EXT][what],
                    "<=",
                    stacks[BASELINE][what],
                    "dclab bench --parts short-messages",
                )


def _table(results: Cases) -> Table:
    rows = [
        [short_label(stack), *(figures[key] for key in COLUMNS)]
        for stacks in results.values()
        for stack, figures in stacks.items()
    ]
    return Table(["Stack", *COLUMNS.values()], rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("Slowdown of messages at 70% load (+ is tuned)")
    return judge(results)
