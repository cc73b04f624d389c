# SPDX-License-Identifier: GPL-2.0-only
"""What `dclab cost` measures, and its results as tables."""

import functools
from collections.abc import Iterable
from typing import Any

from lab.measure.cost import Figures
from lab.measure.report import Json, Table

Job = tuple[Any, ...]

TITLES = {
    "transfer": "One bulk flow: instructions a segment, the median of five",
    "requests": "Request and response: instructions a pair",
    "connections": "Many connections: instructions a segment",
    "qdisc": "The qdisc alone: instructions a packet, beyond those of bfifo",
    "port": "A bridge's port: instructions a packet, beyond those with no qdisc",
    "idle": "Idle connections",
}
ALGORITHMS = ("dctcp", "dctcp_ext")
# For each part that compares them: rows of a label and the arguments of cost.py.
COMPARISONS: dict[str, dict[str, tuple[Any, ...]]] = {
    "transfer": {
        "GSO on, marking": (True, True),
        "GSO off, marking": (False, True),
        "GSO off, both over red": (False, True, True),
        "GSO on, no queue": (True, False),
        "GSO off, no queue": (False, False),
    },
    "requests": {"Request and response": ()},
    "connections": {"1,000 connections": (1000,), "10,000 connections": (10000,)},
}
QUEUES = {"Empty": False, "Above K": True}
KINDS = ("bfifo", "red", "dcmark")
RATES = {"Empty": "100gbit", "With a queue": "100mbit"}
PORTS = ("none", "prio", "pfc")
IDLE = ("idle", 500)
# The workloads in which the benchmark compares a module off and on.
OFF_AND_ON: dict[str, Job] = {
    "One bulk flow, GSO on, marking": ("transfer", True, True),
    "One bulk flow, GSO off, marking": ("transfer", False, True),
    "Request and response": ("requests",),
    "Incast, 1,000 connections": ("connections", 1000),
}


def off_and_on(extra: str, case: str) -> list[Job]:
    """A case's jobs without and with the module that cost.EXTRAS calls `extra`."""
    part, *row = OFF_AND_ON[case]
    return [(part, name, *row) for name in ("dctcp_ext", f"dctcp_ext+{extra}")]


def ratios(counts: Iterable[tuple[str, float, float]]) -> list[list[object]]:
    """The rows of a table, from each case's count with a module off and on."""
    return [[case, off, on, f"{on / off:.3f}"] for case, off, on in counts]


def jobs(part: str) -> list[Job]:
    if part == "qdisc":
        return [(part, kind, full) for full in QUEUES.values() for kind in KINDS]
    if part == "port":
        return [(part, kind, rate) for rate in RATES.values() for kind in PORTS]
    if part == "idle":
        return [IDLE]
    rows = COMPARISONS[part].values()
    return [(part, algorithm, *row) for row in rows for algorithm in ALGORITHMS]


def table(part: str, data: Json) -> Table:
    results: dict[Job, Figures] = {
        tuple(result["job"]): result["figures"] for result in data["results"]
    }
    rows: list[list[object]] = []
    if part == "idle":
        header = [name.replace("_", " ").capitalize() for name in results[IDLE]]
        return Table(header, [[*results[IDLE].values()]])
    if part == "qdisc":
        for label, full in QUEUES.items():
            fifo, *others = (results[part, k, full]["instructions"] for k in KINDS)
            rows.append([label, *(round(other - fifo) for other in others)])
        return Table(["Queue", *KINDS[1:]], rows)
    if part == "port":
        for label, rate in RATES.items():
            bare, *totals = (results[part, k, rate]["instructions"] for k in PORTS)
            prio, pfc = (round(total - bare) for total in totals)
            rows.append([label, prio, pfc, pfc / prio if prio else None])
        return Table(["Queue", "prio under tbf", "pfc", "Ratio"], rows)
    header = ["Case", *ALGORITHMS, "Ratio"]
    for label, row in COMPARISONS[part].items():
        stock, ext = (results[(part, name, *row)] for name in ALGORITHMS)
        counts = stock["instructions"], ext["instructions"]
        rows.append([label, *counts, f"{counts[1] / counts[0]:.3f}"])
        if part == "transfer":
            rows[-1] += [stock["acks_a_segment"], ext["acks_a_segment"]]
            rows[-1].append(ext["timer_starts_an_ack"])
    if part == "transfer":
        header += ["ACKs a segment, dctcp", "dctcp_ext", "Timer starts an ACK"]
    return Table(header, rows)


def _comparisons(data: Json) -> Table:
    """Every part that compares the algorithms, in one table."""
    tables = [table(part, data).only(*ALGORITHMS, "Ratio") for part in COMPARISONS]
    return Table(tables[0].header, [row for each in tables for row in each.rows])


TABLES = {
    "cost-instructions": _comparisons,
    **{
        f"cost-{part}": functools.partial(table, part)
        for part in TITLES
        if part not in COMPARISONS
    },
}
