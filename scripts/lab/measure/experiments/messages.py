# SPDX-License-Identifier: GPL-2.0-only
"""How much messages of each size are slowed down, when all hosts send to all.

Messages start at random, at 70% of what the network can carry.  A slowdown is a
message's time over its time on an idle network.  Short is under 10 KB, and long
from 100 KB.  Each case but overload pools three seeds, from --seed on.
"""

import argparse
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dclib.scenarios.bottleneck import Link
from dclib.scenarios.messages import KINDS, Load, Outcome, play
from dclib.stacks import STACKS
from dclib.traffic import percentile
from lab import units
from lab.measure import experiments, report
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.experiments import Row
from lab.measure.report import Json, Table

FAST = Link(10**10, 30, buffer=600_000, threshold=100_000, jitter_us=0, cards=True)
CASES = {
    "w3": Load("w3", 100_000),
    "w4": Load("w4", 12_000),
    "w4-rpc": Load("w4", 12_000, rpc=True),
    "w5": Load("w5", 2500),
    "w4-90": Load("w4", 12_000, share=0.9),
    "w4-10g": Load("w4", 12_000, link=FAST),
    "clos": Load("w4", 6000, fabric="clos:pods=2,leaves=2,aggs=2,spines=2,hosts=2"),
    # So many messages take ten seconds to start.
    "overload": Load("w4", 29_200, share=1.5, to_one=True, watch_s=10),
}
HARD = "w4-90", "overload", "clos"
PLOTTED = "w3", "w4", "w5"
SEEDS = 3
RANKS = 50, 99
BIN_MESSAGES = 300  # at least, so that three lie beyond a p99

BASELINE = "dctcp_tuned"
# Each stack's name in the manual, and its marker in the plots.
COMPARED = {
    "cubic": ("Stock cubic", "x"),
    BASELINE: ("Tuned dctcp", "s"),
    "dctcp_ext": ("dctcp_ext, no credit", "+"),
    "receiver_only": ("Receiver only", "^"),
    "credit": ("All hosts", "o"),
    "host_priorities": ("Host priorities", "v"),
    "priorities": ("With priorities", "D"),
}
JUDGED = "receiver_only", "credit", "host_priorities", "priorities"
SHOWN = "cubic", BASELINE, *JUDGED
MOST_RETRANSMITTED_PERCENT = 0.1


@dataclasses.dataclass(frozen=True)
class Target:
    title: str
    case: str
    kind: str
    limits: Sequence[float]  # of the p99, for each of JUDGED
    relative: bool = False  # the limits are multiples of BASELINE's p99


TARGETS = (
    Target("W4, short", "w4", "short", (5.5, 4.5, 4.5, 1.7)),
    Target("W4, short, RPCs", "w4-rpc", "short", (5.5, 4.5, 4.5, 1.7)),
    Target("W4, medium", "w4", "medium", (14, 8, 8, 6)),
    Target("W4, long", "w4", "long", (18, 16, 16, 16)),
    Target("W3, short", "w3", "short", (7, 6, 6, 2)),
    Target("W4 at 10 Gbit/s, short", "w4-10g", "short", (*[1 / 3] * 3, 1 / 8), True),
    Target("W5, long", "w5", "long", [1.3] * 4, True),
)
COLUMNS = {
    "case": "case",
    "stack": "stack",
    **{
        f"{kind}_p{rank}": f"{kind} p50" if rank == 50 else "p99"
        for kind, rank in itertools.product(KINDS, RANKS)
    },
    "retransmitted_percent": "% retransmitted",
    "drops": "drops",
}
OVERLOAD_COLUMNS = {
    "stack": "stack",
    "long_percent": "long messages, % of the link",
    "messages": "messages",
    "unfinished": "unfinished",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        type=units.list_of(units.one_of(*CASES)),
        default=",".join(CASES),
        metavar="NAME,...",
        help="some of the default: %(default)s",
    )
    parser.add_argument(
        "--messages",
        type=units.count(100, 10**5),
        metavar="N",
        help="for each seed (default: 2500 to 100000, by the case)",
    )
    experiments.add_own_stacks(parser, COMPARED)


def measure(job: Row) -> Row:
    load = CASES[job["case"]]
    scale = job["messages"] / load.messages
    load = dataclasses.replace(
        load,
        messages=job["messages"],
        watch_s=load.watch_s * scale,
        time_limit_s=load.time_limit_s * max(scale, 1),
    )
    # All hosts share this kernel's limit on TCP's memory, which a backlog may reach.
    Path("/proc/sys/net/ipv4/tcp_mem").write_text(f"{1 << 20} " * 3)
    outcome = play(load, STACKS[job["stack"]], [job["seed"]])
    return {"outcome": vars(outcome)}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _percentiles(slowdowns: Sequence[float], prefix: str = "") -> Row:
    """None stands for no messages, or for one that never arrived."""
    return {
        f"{prefix}p{rank}": _finite(percentile(slowdowns or [math.inf], rank))
        for rank in RANKS
    }


def curve(slowdowns: Sequence[tuple[int, float]]) -> list[Row]:
    """A bin for each doubling of the size, joined until it has enough messages."""
    bins: list[list[tuple[int, float]]] = [[]]
    for _, octave in itertools.groupby(sorted(slowdowns), lambda m: m[0].bit_length()):
        if len(bins[-1]) >= BIN_MESSAGES:
            bins.append([])
        bins[-1] += octave
    if len(bins) > 1 and len(bins[-1]) < BIN_MESSAGES:
        bins[-2:] = [bins[-2] + bins[-1]]
    return [
        {"median_size": found[len(found) // 2][0], "messages": len(found)}
        | _percentiles([slowdown for _, slowdown in found])
        for found in bins
    ]


def pool(runs: Sequence[Row]) -> Row:
    """One row from the seeds of a case under a stack."""
    outcome = Outcome()
    for part in (Outcome(**run["outcome"]) for run in runs):
        outcome.slowdowns += part.slowdowns
        outcome.retransmitted += part.retransmitted
        outcome.drops += part.drops
        outcome.long_percent = part.long_percent
    row = {
        "case": runs[0]["case"],
        "stack": runs[0]["stack"],
        "seeds": [run["seed"] for run in runs],
        "messages": len(outcome.slowdowns),
        "unfinished": sum(slowdown == math.inf for _, slowdown in outcome.slowdowns),
        "retransmitted_percent": outcome.retransmitted_percent,
        "drops": outcome.drops,
        "long_percent": outcome.long_percent,
    }
    for kind in KINDS:
        row |= _percentiles(outcome.of(kind), f"{kind}_")
    return row | {"curve": curve(outcome.slowdowns)}


def _by_case(rows: Sequence[Row]) -> dict[tuple[str, str], Row]:
    return {(row["case"], row["stack"]): row for row in rows}


def _at_most(row: Row, key: str, limit: float) -> Verdict:
    figure = math.inf if row[key] is None else row[key]
    case, stack = row["case"], row["stack"]
    command = f"dclab experiment messages --cases {case} --stacks {BASELINE},{stack}"
    return Verdict(f"{case}, {stack}", key, figure, "<=", limit, command)


def judge(rows: Sequence[Row]) -> Iterator[Verdict]:
    """The targets that these rows are enough for."""
    found = _by_case(rows)
    for target in TARGETS:
        key = f"{target.kind}_p99"
        unit = found.get((target.case, BASELINE), {}).get(key) if target.relative else 1
        for stack, limit in zip(JUDGED, target.limits, strict=True):
            if unit and (row := found.get((target.case, stack))):
                yield _at_most(row, key, limit * unit)
    for row in (row for row in rows if row["stack"] in JUDGED):
        if row["case"] not in HARD:
            yield _at_most(row, "retransmitted_percent", MOST_RETRANSMITTED_PERCENT)
        if row["case"] == "overload":
            yield _at_most(row, "unfinished", 0)


def _draw(axes: Any, rows: Sequence[Row], case: str, rank: int) -> None:
    for row in (row for row in rows if row["case"] == case):
        name, marker = COMPARED[row["stack"]]
        look = report.style(row["stack"]) | {"label": name, "marker": marker}
        sizes = [point["median_size"] for point in row["curve"]]
        slowdowns = [point[f"p{rank}"] for point in row["curve"]]
        axes.plot(sizes, slowdowns, markersize=4, **look)
    axes.set(xscale="log", xlabel="message size (bytes)")
    axes.set(yscale="log", ylabel=f"{case.upper()}: p{rank} slowdown")
    top = max(axes.get_ylim()[1], 2)
    ticks = [step * 10**power for power in range(6) for step in (1, 2, 5)]
    axes.set_yticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_ylim(0.9, top)


def _plot(args: argparse.Namespace, rows: Sequence[Row]) -> None:
    title = "Time of a message at 70% load, over its time on an idle network"
    if cases := [case for case in PLOTTED if case in args.cases]:
        with report.figure(args.out / "messages.png", title, len(cases), 2) as panels:
            cells = itertools.product(cases, RANKS)
            for axes, (case, rank) in zip(panels, cells, strict=True):
                _draw(axes, rows, case, rank)
    if "w4" in cases:
        with report.figure(args.out / "messages-w4.png", title) as (axes,):
            _draw(axes, [row for row in rows if row["stack"] in SHOWN], "w4", 99)


def run(args: argparse.Namespace) -> None:
    jobs = [
        {
            "case": case,
            "stack": stack,
            "seed": args.seed + i,
            "messages": args.messages or CASES[case].messages,
        }
        for case, stack in itertools.product(args.cases, args.stacks)
        for i in range(1 if case == "overload" else SEEDS)
    ]
    runs = experiments.run_jobs(measure, args, jobs)
    groups = itertools.groupby(runs, lambda run: (run["case"], run["stack"]))
    rows = [pool(list(seeds)) for _, seeds in groups]

    experiments.table(rows, COLUMNS, report.label).show("Slowdown of messages")
    if overload := [row for row in rows if row["case"] == "overload"]:
        table = experiments.table(overload, OVERLOAD_COLUMNS, report.label)
        table.show("While one host is offered 150% of its link")
    if verdicts := list(judge(rows)):
        cells = [
            [v.where, v.what, v.figure, v.target, "met" if v.met else "MISSED"]
            for v in verdicts
        ]
        header = ["where", "what", "figure", "at most", ""]
        Table(header, cells, tally(verdicts)).show("Targets")
    targets = [vars(v) | {"figure": _finite(v.figure), "met": v.met} for v in verdicts]
    report.save_json(args.out / "messages.json", {"rows": rows, "targets": targets})
    _plot(args, rows)


def _by_stack(data: Json, lines: Sequence[tuple[str, str, str]], note: str) -> Table:
    """A column for each stack.  A line is a title, a case and a figure's key."""
    found = _by_case(data["rows"])
    cells = [
        [title, *(found[case, stack][key] for stack in SHOWN)]
        for title, case, key in lines
    ]
    return Table(["p99 slowdown", *(COMPARED[s][0] for s in SHOWN)], cells, note)


def _headline(data: Json) -> Table:
    titles = "Under 10 KB", "10 to 100 KB", "From 100 KB"
    lines = [(t, "w4", f"{kind}_p99") for t, kind in zip(titles, KINDS, strict=True)]
    return _by_stack(data, lines, "")


def _p99(data: Json) -> Table:
    lines = [(target.title, target.case, f"{target.kind}_p99") for target in TARGETS]
    lines.append(("W4, % retransmitted", "w4", "retransmitted_percent"))
    verdicts = list(judge([row for row in data["rows"] if row["case"] not in HARD]))
    missed = sum(not verdict.met for verdict in verdicts)
    return _by_stack(data, lines, f"{tally(verdicts)} Missed: {missed}.")


def _hard(data: Json) -> Table:
    found = _by_case(data["rows"])
    stacks = BASELINE, *JUDGED
    rows = [found[pair] for pair in itertools.product(HARD, stacks)]
    columns = {key: name for key, name in COLUMNS.items() if not key.endswith("_p50")}
    columns |= {f"{kind}_p99": f"{kind} p99" for kind in KINDS}
    shares = [found["overload", stack]["long_percent"] for stack in stacks]
    left = sum(found["overload", stack]["unfinished"] for stack in stacks)
    note = (
        f"During the overload, long messages got {min(shares):.0f}% to "
        f"{max(shares):.0f}% of the link. Messages that never finished: {left}."
    )
    table = experiments.table(rows, columns, report.short_label)
    return dataclasses.replace(table, note=note)


TABLES = {"messages-headline": _headline, "messages-p99": _p99, "messages-hard": _hard}
