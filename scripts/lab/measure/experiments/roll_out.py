# SPDX-License-Identifier: GPL-2.0-only
"""Incast in each mixed state of a roll-out.

100 senders on 10 hosts share a 1 MB block, at 1 Gbit/s with a 32 KB buffer.
Uneven answers vary in size by 100%, and begin after up to 2 ms.
"""

import argparse
import dataclasses

from dclib.fabric import Queue
from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import DCTCP_EXT, Stack
from dclib.traffic import Result
from lab import units
from lab.measure import experiments, report
from lab.measure.experiments import Row
from lab.measure.fabrics import stack_of
from lab.vm import guest

HOSTS = 10
SENDERS = 100
BLOCK = 1 << 20
TIME_LIMIT_US = 120 * 10**6
CASES: dict[str, tuple[Queue, dict[str, int]]] = {
    "droptail": (Queue.DROPTAIL, {}),
    "marking": (Queue.DCMARK, {}),
    "uneven": (Queue.DCMARK, {"vary": 100, "think_us": 2000}),
}
# The receiver's stack and whether it gives credit, then the senders' stack and
# the percentage of them that have it. The others run cubic.
State = tuple[str, bool, str, int]
STATES: tuple[State, ...] = (
    ("cubic", False, "cubic", 100),
    ("dctcp_tuned", False, "dctcp_tuned", 100),
    ("cubic_fine", True, "cubic", 100),
    ("cubic_fine", True, DCTCP_EXT, 50),
    (DCTCP_EXT, True, "cubic", 100),
    (DCTCP_EXT, True, DCTCP_EXT, 50),
    (DCTCP_EXT, True, DCTCP_EXT, 100),
    (DCTCP_EXT, False, "cubic", 100),
    ("cubic", False, DCTCP_EXT, 100),
    (DCTCP_EXT, False, DCTCP_EXT, 50),
    (DCTCP_EXT, False, DCTCP_EXT, 100),
    ("cubic_fine", False, "cubic_fine", 100),
)
COLUMNS = {
    "receiver": "receiver",
    "stack": "senders",
    "percent": "%",
    "droptail_mbps": "drop-tail",
    "droptail_resent": "retransmitted",
    "marking_mbps": "marking",
    "marking_resent": "retransmitted",
    "uneven_mbps": "uneven",
    "uneven_resent": "retransmitted",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rounds", type=units.count(1, 1000), default=20, help="default: 20"
    )
    experiments.add_seed_and_out(parser)


def incast(
    state: State, case: str, rounds: int, seed: int = 1, sysctls: Row | None = None
) -> Result:
    """The sysctls are for the hosts that run the modules."""
    receiver, credit, senders, percent = state
    queue, options = CASES[case]
    own, others = (
        stack_of({"stack": name, "sysctls": sysctls or {}})
        for name in (receiver, senders)
    )
    with star(Link(), Stack("stock", "cubic", queue), HOSTS, seed=seed) as network:
        others.apply(network.fabric, network.senders[: HOSTS * percent // 100])
        own = dataclasses.replace(own, credit=credit)
        own.apply(network.fabric, [network.receiver])
        return network.incast(
            senders=SENDERS,
            block=BLOCK,
            rounds=rounds,
            time_limit_us=TIME_LIMIT_US,
            **options,
        )


def measure(job: Row) -> Row:
    receiver, credit, stack, percent = job["state"]
    figures: Row = {}
    for case in CASES:
        run = incast(job["state"], case, job["rounds"], job["seed"])
        figures[f"{case}_mbps"] = run["goodput_mbps"]
        figures[f"{case}_resent"] = 100 * run["retransmitted_bytes"] / run["bytes"]
    name = report.short_label(receiver) + ", credit" * credit
    return {"receiver": name, "stack": stack, "percent": percent} | figures


def run(args: argparse.Namespace) -> None:
    report.prepare(args.out)
    jobs = [{"state": s, "rounds": args.rounds, "seed": args.seed} for s in STATES]
    rows = guest.map_jobs(measure, jobs, title=args.experiment)
    experiments.table(rows, COLUMNS, report.short_label).show(
        "Goodput in Mbit/s, and % retransmitted"
    )
    report.save_json(args.out / f"{args.experiment}.json", {"rows": rows})
