# SPDX-License-Identifier: GPL-2.0-only
"""Long flows: 400 of them, two, a late joiner, and beside in-tree dctcp."""

import statistics
from collections.abc import Iterator

from dclib.scenarios.long_flows import SCENARIOS, Figures
from dclib.stacks import DCTCP_EXT
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table, short_label

KEY = "long_flows"
# A run is hundreds of round trips long, so a few seeds agree.
DEFAULT_SEEDS = 2
COLUMNS = {
    "goodput_mbps": "Mbit/s",
    "percent_of_limit": "% of limit",
    "retransmitted_percent": "% retransmitted",
    "jain": "Jain",
    "p99_queue_packets": "p99 queue, packets",
}


def _stacks(scenario: str) -> tuple[str, ...]:
    if scenario == "hundreds":
        return ("dctcp_tuned", "no_subpacket", DCTCP_EXT)
    return (DCTCP_EXT,) if scenario.startswith("beside") else ("dctcp_tuned", DCTCP_EXT)


CASES = {name: _stacks(name) for name in SCENARIOS}


def measure(job: Json) -> Figures:
    """In a guest: the mean of each figure over the seeds."""
    seeds = DEFAULT_SEEDS if job["stop_early"] else job["seeds"]
    runs = [SCENARIOS[job["case"]].run(stack_of(job), i + 1) for i in range(seeds)]
    return {key: statistics.fmean(run[key] for run in runs) for key in runs[0]}


def _table(results: Cases) -> Table:
    rows = [
        [SCENARIOS[name].summary, short_label(stack), *map(figures.get, COLUMNS)]
        for name, stacks in results.items()
        for stack, figures in stacks.items()
    ]
    return Table(["Scenario", "Stack", *COLUMNS.values()], rows)


def _judge(name: str, figures: Figures) -> Iterator[Verdict]:
    scenario = SCENARIOS[name]
    where = f"long flows: {scenario.summary}"
    command = f"dclab bench --parts long --only {name}"
    for relation, bounds in (">=", scenario.at_least), ("<=", scenario.at_most):
        for what, target in bounds.items():
            yield Verdict(where, what, figures[what], relation, target, command)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("Long flows: 1 Gbit/s, 80 us, buffer 150 KB")
    for name, stacks in results.items():
        if DCTCP_EXT in stacks:
            yield from _judge(name, stacks[DCTCP_EXT])


def _excerpt(data: Json) -> Table:
    shown = {name: CASES[name] for name in ("hundreds", "thousands", "beside_dctcp")}
    table = _table(select(data[KEY], shown))
    return table.only("Stack", "Mbit/s", "% retransmitted", "Jain")


TABLES = {"long-flows": _excerpt}
