# SPDX-License-Identifier: GPL-2.0-only
"""A link and then a switch fail silently, and return, under each kind of routing.

Traffic crosses a k = 4 fat-tree: long flows between two pods, or an incast.  The
stall is the longest that a flow got nothing, or the longest round.  "lost"
counts the hosts' packets that switches sent into dead cables.  "back" is how long
after the return the routes were whole again; traffic runs for --after of that.
"""

import argparse
import itertools
import re
import time
from collections.abc import Sequence
from typing import Any

from dclib.fabric import Fabric, Switch
from dclib.stacks import DCTCP_EXT
from dclib.traffic import Result, Run, Traffic, towards
from lab import units
from lab.measure import experiments, report
from lab.measure.experiments import Row

# Goodput in Mbit/s, each with the time in ms at which its step ends.
Series = list[tuple[float, float]]

ROUTINGS = ("ecmp", "spray", "bgp", "central")
WORKLOADS = ("long", "incast")
# Each is above the first rack, to which both workloads send.
FAILURES = {"link": ("10.0.2.1", "10.0.0.1"), "switch": ("10.0.3.1",)}
INCAST_SENDERS = 48
BLOCK = 256 * 1024
LEAD_US = 20_000
STEP_US = 200  # the grain of a long flow's stall
PLOT_STEP_US = 2000
COLUMNS = {
    "routing": "routing",
    "workload": "traffic",
    "stack": "stack",
    "link_stall_ms": "link: stall, ms",
    "link_hole": "lost",
    "link_back_ms": "back, ms",
    "switch_stall_ms": "switch: stall, ms",
    "switch_hole": "lost",
    "switch_back_ms": "back, ms",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, choices in ("--routing", ROUTINGS), ("--traffic", WORKLOADS):
        parser.add_argument(
            name,
            type=units.list_of(units.one_of(*choices)),
            default=",".join(choices),
            metavar="NAME,...",
            help="default: %(default)s",
        )
    experiments.add_duration(parser, "--outage", "100ms", "of each failure")
    experiments.add_duration(parser, "--after", "130ms", "of traffic after a return")
    experiments.add_common_arguments(
        parser, buffer="32kb", k="9kb", stacks=("dctcp", "dctcp_tuned", DCTCP_EXT)
    )


class Hole:
    """Counts what is forwarded into the cables that a failure cuts, not keep-alives."""

    def __init__(self, fabric: Fabric, name: str) -> None:
        self.name = name
        self.switches = [fabric.switch(addr) for addr in FAILURES[name]]
        near, *fars = self.switches
        fars = fars or [s for s in fabric.switches if s.addr in near.ports]
        self._ends: dict[Switch, list[Switch]] = {far: [near] for far in fars}
        self._ends[near] = fars
        for switch, others in self._ends.items():
            rules = (f"oifname {switch.ports[o.addr].dev} counter;" for o in others)
            chain = f"type filter hook forward priority 0; {' '.join(rules)}"
            switch.ns.run("nft", f"table ip {name} {{ chain hole {{ {chain} }}; }}")

    def packets(self) -> int:
        shown = (s.ns.run("nft", f"list table ip {self.name}") for s in self._ends)
        counts = re.findall(r"packets (\d+)", "".join(done.stdout for done in shown))
        return sum(map(int, counts))


def _connect(job: Row, fabric: Fabric, traffic: Traffic, length_us: float) -> Run:
    rack, senders = fabric.hosts[:2], fabric.hosts[4:]
    ports = {"source_port": experiments.SOURCE_PORT}
    if job["workload"] == "long":
        pairs = zip(senders[:8], itertools.cycle(rack))
        return traffic.long(pairs, duration_us=length_us, interval_us=STEP_US, **ports)
    return traffic.incast(
        towards(rack[0], senders),
        senders=INCAST_SENDERS,
        block=BLOCK,
        rounds=round(length_us / 10),  # more than there is time for
        time_limit_us=length_us,
        **ports,
    )


def long_figures(result: Result) -> tuple[float | None, Series]:
    """The stall in microseconds, unless it outlasts the traffic, and the goodput."""
    flows = [flow["interval_mbps"] for flow in result["flows"]]
    runs = [
        [0 if moving else len(list(steps)) for moving, steps in groups]
        for groups in (
            itertools.groupby(flow[LEAD_US // STEP_US :], bool) for flow in flows
        )
    ]
    stall = max(itertools.chain(*runs))
    endless = stall and any(run[-1] == stall for run in runs)
    total = list(map(sum, zip(*flows, strict=True)))
    each = PLOT_STEP_US // STEP_US
    series = [
        (end * STEP_US / 1000, sum(total[end - each : end]) / each)
        for end in range(each, len(total) + 1, each)
    ]
    return None if endless else stall * STEP_US, series


def incast_figures(result: Result) -> tuple[float | None, Series]:
    """The same, of rounds. The time limit cuts the last one short."""
    times_us = result["round_us"]
    rounds = list(zip(itertools.accumulate(times_us), times_us, strict=True))
    stall_us = max((us for end_us, us in rounds if end_us > LEAD_US), default=0)
    series = [(end_us / 1000, BLOCK * 8 / us) for end_us, us in rounds]
    if result["elapsed_us"] - sum(times_us) > stall_us:
        return None, [*series, (result["elapsed_us"] / 1000, 0)]
    return stall_us, series


def _episode(job: Row, fabric: Fabric, traffic: Traffic, hole: Hole) -> Row:
    length_us = LEAD_US + job["outage_us"] + job["after_us"]
    run = _connect(job, fabric, traffic, length_us).start()
    time.sleep(LEAD_US / 1e6)
    before = hole.packets()
    with fabric.failure(*hole.switches, silent=True):
        time.sleep(job["outage_us"] / 1e6)
        lost = hole.packets() - before
    returned = time.monotonic()
    fabric.converge()
    back_ms = (time.monotonic() - returned) * 1000
    figures = long_figures if job["workload"] == "long" else incast_figures
    stall_us, series = figures(run.result())
    return {
        f"{hole.name}_stall_ms": stall_us and stall_us / 1000,
        f"{hole.name}_hole": lost,
        f"{hole.name}_back_ms": back_ms,
        f"{hole.name}_mbps": series,
    }


def measure(job: Row) -> Row:
    """A connection that is lost, or a byte that is damaged, fails the job."""
    row: Row = {}
    with experiments.network(job) as fabric, Traffic(fabric.hosts) as traffic:
        for hole in [Hole(fabric, name) for name in FAILURES]:
            row |= _episode(job, fabric, traffic, hole)
    return row


def _plot(axes: Any, rows: Sequence[Row], failure: str) -> None:
    for row in rows:
        series = row[f"{failure}_mbps"]
        times, mbps = zip((0, series[0][1]), *series, strict=True)
        axes.step(times, mbps, where="pre", **report.style(row["stack"]))
    row = rows[0]
    axes.axvspan(LEAD_US / 1000, (LEAD_US + row["outage_us"]) / 1000, color="0.92")
    title = f"{row['routing']}, {row['workload']}: a {failure}"
    axes.set(title=title, xlabel="time (ms)", ylabel="Mbit/s", ylim=(0, None))


def run(args: argparse.Namespace) -> None:
    cases = [
        {
            "fabric": f"fattree:k=4,routing={routing}",
            "routing": routing,
            "workload": workload,
            "outage_us": args.outage,
            "after_us": args.after,
        }
        for routing in dict.fromkeys(args.routing)
        for workload in dict.fromkeys(args.traffic)
    ]
    rows = experiments.compare(measure, args, cases)
    title = "Silent failures"
    path = experiments.publish(args, title, rows, COLUMNS)
    shape = len(set(args.routing)), len(set(args.traffic)) * len(FAILURES)
    with report.figure(path, f"{title}, which are shaded", *shape) as panels:
        plots = itertools.product(cases, FAILURES)
        for axes, (case, failure) in zip(panels, plots, strict=True):
            _plot(axes, [row for row in rows if row | case == row], failure)
