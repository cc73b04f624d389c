# SPDX-License-Identifier: GPL-2.0-only
"""Rewrite the tables in the manual and the README from saved results.

Takes the JSON of "dclab bench", "dclab experiment", "dclab cost" and
tests/mutation/ablate.py.  A table is rewritten from the last file that has all
its rows and columns.  If none has, it is left as it is.  The manual shows only
part of what those commands print.

    dclab figures out/bench.json out/cost.json out/queue.json
"""

import argparse
import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dclib.stacks import DCTCP_EXT
from lab import ROOT, LabError
from lab.commands.experiment import EXPERIMENTS
from lab.measure import ablation, cost_tables, experiments, manual, report
from lab.measure.benchmark import incast, shortfalls
from lab.measure.benchmark.parts import PARTS
from lab.measure.experiments import permutation
from lab.measure.manual import Block
from lab.measure.report import Json

# Each raises KeyError if the results lack something that it shows.
Makers = Mapping[str, Callable[[Json], Block]]

BENCH: Makers = {
    name: make
    for module in (*PARTS.values(), shortfalls)
    for name, make in getattr(module, "TABLES", {}).items()
}


@dataclass(frozen=True)
class Excerpt:
    """How much of an experiment's table the manual shows."""

    without: Collection[str] = ()  # keys of the columns to leave out
    rows: Mapping[str, Collection[str]] = field(default_factory=dict)  # values, by key


DCTCPS = "dctcp_tuned", DCTCP_EXT
EXCERPTS = {
    "queue": Excerpt(["most_packets"], {"stack": ("cubic_tuned", *DCTCPS)}),
    "permutation": Excerpt(
        ["switches", "links", "jain"],
        {"stack": DCTCPS, "fabric": [f for f in permutation.FABRICS if "routing" in f]},
    ),
    "failover": Excerpt(
        ["link_back_ms", "switch_back_ms"],
        {"stack": DCTCPS, "routing": ("bgp", "central")},
    ),
    **dict.fromkeys(("all-to-all", "roll-out", "lossless"), Excerpt()),
    **dict.fromkeys(("memcached", "redis", "nginx", "redis-gets"), Excerpt()),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="JSON")


def _experiment(name: str, data: Json) -> Block:
    shown, columns = EXCERPTS[name], EXPERIMENTS[name].COLUMNS
    rows = [
        row
        for row in data["rows"]
        if all(row[key] in values for key, values in shown.rows.items())
    ]
    if not rows:
        raise KeyError("rows")
    kept = {key: title for key, title in columns.items() if key not in shown.without}
    return experiments.table(rows, kept, report.short_label)


def experiment_tables(name: str) -> Makers:
    if name in EXCERPTS:
        return {f"experiment-{name}": functools.partial(_experiment, name)}
    return getattr(EXPERIMENTS[name], "TABLES", {})


def _makers(path: Path, data: Json) -> Makers:
    """The tables that this kind of result can fill, if the manual's method made it."""
    command, *words = data["command"][1:]
    if command == "bench":
        if data["method"]["sysctls"] or data["method"]["rounds"] != incast.ROUNDS:
            raise LabError(f"{path}: the manual's runs have no --sysctl or --rounds")
        return BENCH
    if command == "cost":
        return cost_tables.TABLES
    if command == "ablate":
        if words:
            raise LabError(f"{path}: the manual's runs take out every rule")
        return ablation.TABLES
    if command != "experiment":
        raise LabError(f"{path} is not from dclab bench, experiment, cost or ablate.py")
    for word in words:
        if word.startswith("--") and word.partition("=")[0] not in ("--out", "--cases"):
            raise LabError(f"{path}: the manual's runs have no {word}")
    return experiment_tables(words[0])


def _blocks(path: Path) -> dict[str, Block]:
    data = report.load_json(path)
    blocks = {}
    try:
        for name, make in _makers(path, data).items():
            with contextlib.suppress(KeyError):
                blocks[name] = make(data)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise LabError(f"{path} is damaged: {error!r}") from None
    return blocks


def run(args: argparse.Namespace) -> int:
    blocks = {n: block for path in args.results for n, block in _blocks(path).items()}
    if not blocks:
        raise LabError(
            "these results fill no table: the manual has none of them, "
            "or needs more of their stacks or rows"
        )
    rows = []
    for page in manual.pages(ROOT):
        manual.rewrite(page, blocks)
        for name in manual.names(page):
            outcome = "rewritten" if name in blocks else "left: no data, or not all"
            rows.append([page.relative_to(ROOT), name, outcome])
    report.table("Figures", ["page", "table", ""], rows)
    return 0
