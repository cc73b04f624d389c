# SPDX-License-Identifier: GPL-2.0-only
"""Measure the long-flow scenarios, and show the results."""

import statistics
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from dclib.long_flows import SCENARIOS, Figures
from lab import guest, report
from lab.benchmark.incast import Method, stack_of

Results = dict[str, dict[str, Figures]]  # by scenario, then by stack

COLUMNS = {
    "goodput_mbps": "Mbit/s",
    "percent_of_limit": "%limit",
    "retransmitted_percent": "%resent",
    "jain": "Jain",
    "p99_queue_packets": "p99 queue/packets",
}


def stacks_for(scenario: str) -> tuple[str, ...]:
    if scenario == "crowd":
        return ("dctcp_tuned", "no_subpacket", "ours")
    return ("ours",) if scenario.startswith("beside") else ("dctcp_tuned", "ours")


def run_job(job: dict[str, Any]) -> Figures:
    """In a guest: the mean of each figure over the seeds."""
    scenario = SCENARIOS[job["scenario"]]
    runs = [scenario.run(stack_of(job), i + 1) for i in range(job["seeds"])]
    return {key: statistics.fmean(run[key] for run in runs) for key in runs[0]}


def measure(cases: Iterable[tuple[str, str]], how: Method) -> Results:
    """Run each scenario on the stack that is named with it."""
    jobs = [asdict(how) | {"scenario": name, "stack": stack} for name, stack in cases]
    runs = guest.map_jobs(run_job, jobs, title="long flows") if jobs else []
    results: Results = {}
    for job, figures in zip(jobs, runs, strict=True):
        results.setdefault(job["scenario"], {})[job["stack"]] = figures
    return results


def table(results: Results) -> None:
    report.table(
        "Long flows: 1 Gbit/s, 80 us, buffer 150 KB",
        ["scenario", "stack", *COLUMNS.values()],
        (
            [SCENARIOS[name].summary, stack, *map(figures.get, COLUMNS)]
            for name, stacks in results.items()
            for stack, figures in stacks.items()
        ),
    )
