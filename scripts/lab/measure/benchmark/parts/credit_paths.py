# SPDX-License-Identifier: GPL-2.0-only
"""rx_credit on the first random links, and across a fat-tree.  One seed."""

from collections.abc import Iterator

from dclib import topo
from dclib.fabric import Fabric, Port
from dclib.scenarios.bottleneck import Star
from dclib.stacks import DCTCP_EXT
from lab import units
from lab.measure.benchmark import targets, workloads
from lab.measure.benchmark.parts import random_links
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.benchmark.workloads import Workload
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table

PART = "credit-paths"
KEY = "credit_paths"
LINKS = {
    f"{units.show_rate(p.link.rate)}, {units.show_time(p.link.rtt_us)}, "
    f"{units.show_size(p.link.buffer)}, {p.senders} senders": Workload(
        p.senders, link=p.link, block=p.block, most_rounds=6
    )
    for p in random_links.points(12, seed=1)
}
FAT_TREE = "fat-tree, 80 to 240 us, 200 senders"
CASES = dict.fromkeys(
    (*LINKS, FAT_TREE), ("cubic", "receiver_only", DCTCP_EXT, "credit")
)
# Mbit/s that were once measured and must be held, for each case in turn.
SHOWN = {
    "receiver_only": "193 1390 162 6319 315 113 313 1003 313 7709 2551 4399 924",
    "credit": "189 1389 162 6320 303 114 308 988 313 7493 5365 4403 912",
}
LEAST_MBPS = {
    (case, name): workloads.held(float(mbps))
    for name, figures in SHOWN.items()
    for case, mbps in zip(CASES, figures.split(), strict=True)
}


def measure(job: Json) -> Json:
    if job["case"] in LINKS:
        return LINKS[job["case"]].measure(job)
    stack, workload = stack_of(job), Workload(200)
    link = workload.link
    port = Port(link.rate, link.buffer, link.threshold, queue=stack.queue)
    with Fabric(topo.parse("fattree:k=4"), port, jitter_us=link.jitter_us) as fabric:
        stack.apply(fabric)
        network = Star(fabric, link, seed=1)
        return workloads.figures(network.incast(**workload.incast_options(job)))


def _against_no_credit(results: Cases) -> Iterator[Verdict]:
    least = targets.LEAST_PERCENT_OF_BASELINE
    yield from workloads.against(PART, results, "receiver_only", "cubic", least)
    yield from workloads.against(PART, results, "credit", DCTCP_EXT, least)


def judge(results: Cases) -> Iterator[Verdict]:
    yield from _against_no_credit(results)
    for case, name, found in workloads.each(results):
        if held := LEAST_MBPS.get((case, name)):
            mbps = found["goodput_mbps"]
            yield workloads.verdict(PART, case, f"{name} Mbit/s", mbps, ">=", held)


def _table(results: Cases) -> Table:
    return workloads.table(results, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("rx_credit on other paths, with the first round")
    return judge(results)


def _slower(data: Json) -> Table:
    """The paths on which credit costs goodput."""
    results = select(data[KEY], CASES)
    slower = {v.where for v in _against_no_credit(results) if not v.met}
    return workloads.table({case: results[case] for case in CASES if case in slower})


TABLES = {PART: _slower}
