# SPDX-License-Identifier: GPL-2.0-only
"""Count the instructions that ours and in-tree dctcp over red take.

Runs Debian's 6.12 image under QEMU's -icount, for about seven CPU-minutes.
"""

import argparse
from typing import Any

from lab import cost, guest, kernels, report

GUEST = "qemu-6.12"
METHOD = "QEMU -icount shift=0, one CPU: instructions of the whole guest, not cycles"
ALGORITHMS = ("dctcp", "dctcp_ext")

# For each part: its title, and rows of a label and the arguments of cost.py.
COMPARISONS: dict[str, tuple[str, dict[str, tuple[Any, ...]]]] = {
    "transfer": (
        "One bulk flow: instructions a segment, the median of five",
        {
            "GSO on, marking": (True, True),
            "GSO off, marking": (False, True),
            "GSO off, both over red": (False, True, True),
            "GSO on, no queue": (True, False),
            "GSO off, no queue": (False, False),
        },
    ),
    "requests": ("Request and response: instructions a pair", {"one at a time": ()}),
    "connections": (
        "Many connections: instructions a segment",
        {"1,000": (1000,), "10,000": (10000,)},
    ),
}
QUEUES = {"empty": False, "above K": True}
KINDS = ("bfifo", "red", "dcmark")
IDLE = ("idle", 500)
PARTS = (*COMPARISONS, "qdisc", "idle")

Job = tuple[Any, ...]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--part", action="append", choices=PARTS, help="default: all; repeatable"
    )
    report.add_out_argument(parser)


def _jobs(part: str) -> list[Job]:
    if part == "qdisc":
        return [(part, kind, full) for full in QUEUES.values() for kind in KINDS]
    if part == "idle":
        return [IDLE]
    rows = COMPARISONS[part][1].values()
    return [(part, algorithm, *row) for row in rows for algorithm in ALGORITHMS]


def _show(part: str, results: dict[Job, cost.Figures]) -> None:
    rows: list[list[object]] = []
    if part == "qdisc":
        title = "The qdisc alone: instructions a packet, beyond those of bfifo"
        header = ["queue", "red", "dcmark"]
        for label, full in QUEUES.items():
            fifo, *others = (results[part, k, full]["instructions"] for k in KINDS)
            rows.append([label, *(round(other - fifo) for other in others)])
    elif part == "idle":
        title = "Idle connections"
        header = [name.replace("_", " ") for name in results[IDLE]]
        rows.append([*results[IDLE].values()])
    else:
        title, cases = COMPARISONS[part]
        header = ["", "dctcp, red", "ours", "ratio"]
        for label, row in cases.items():
            stock, ours = (results[(part, name, *row)] for name in ALGORITHMS)
            counts = stock["instructions"], ours["instructions"]
            rows.append([label, *counts, f"{counts[1] / counts[0]:.3f}"])
            if part == "transfer":
                rows[-1] += [stock["acks_a_segment"], ours["acks_a_segment"]]
                rows[-1].append(ours["timer_starts_an_ack"])
        if part == "transfer":
            header += ["ACKs a segment", "ours", "timer starts an ACK"]
    report.table(title, header, rows)


def run(args: argparse.Namespace) -> int:
    args.out.mkdir(parents=True, exist_ok=True)
    parts = dict.fromkeys(args.part or PARTS)
    jobs = [job for part in parts for job in _jobs(part)]
    options = guest.Options(GUEST, count_instructions=True)
    figures = guest.map_jobs(cost.measure, jobs, options, title="counting")
    results = dict(zip(jobs, figures, strict=True))
    for part in parts:
        _show(part, results)
    report.save_json(
        args.out / "cost.json",
        {
            "kernel": kernels.get(GUEST).release,
            "guest": METHOD,
            "results": [
                {"job": job, "figures": found} for job, found in results.items()
            ],
        },
    )
    return 0
