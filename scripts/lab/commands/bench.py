# SPDX-License-Identifier: GPL-2.0-only
"""Measure dctcp_ext beside stock TCP, and say which targets it meets.

The whole takes about 45 minutes on two cores.  For a first look:

    dclab bench --parts grid --only "32 KB" --seeds 1 --stacks dctcp_ext,dctcp_tuned

To try a change against the baselines of an earlier run:

    dclab bench --parts long-paths --stacks dctcp_ext --baselines-from old/bench.json
"""

import argparse
import dataclasses
from pathlib import Path

from dclib.stacks import STACKS
from lab import LabError, units
from lab.measure import fabrics, report
from lab.measure.benchmark import incast
from lab.measure.benchmark.parts import PARTS
from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import Verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "parts:\n" + "\n".join(
        f"  {name:19} {(part.__doc__ or '').splitlines()[0]}"
        for name, part in PARTS.items()
    )
    add = parser.add_argument
    add(
        "--parts",
        type=units.list_of(units.one_of(*PARTS)),
        default=PARTS,
        metavar="PART,...",
        help="default: all",
    )
    add(
        "--stacks",
        type=units.list_of(fabrics.stack_name),
        default=STACKS,
        metavar="NAME,...",
        help="measure only these",
    )
    add(
        "--only",
        default="",
        metavar="TEXT",
        help='measure only where the description has this, as ", 400 senders"',
    )
    add(
        "--links",
        type=units.count(1, 1000),
        default=40,
        metavar="N",
        help="how many random links (default: %(default)s)",
    )
    add(
        "--draw",
        type=units.count(0, 2**32),
        default=1,
        metavar="SEED",
        help="which random links (default: %(default)s)",
    )
    add(
        "--mixes",
        type=units.seeds,
        default="0-9",
        metavar="SEEDS",
        help="which random mixes (default: %(default)s)",
    )
    add(
        "--baselines-from",
        type=Path,
        action="append",
        default=[],
        metavar="JSON",
        help="take stock TCP's figures from an earlier run, where it has them; "
        "may be repeated",
    )
    add("--strict", action="store_true", help="exit with 1 if a target is missed")
    incast.add_method_arguments(parser, seeds=None)
    report.add_out_argument(parser)


def _print_verdicts(verdicts: list[Verdict]) -> None:
    report.table(
        "Targets",
        ["", "where", "what", "dctcp_ext", "", "target"],
        (
            [("MISSED", "met")[v.met], v.where, v.what]
            + [f"{v.figure:.5g}", v.relation, f"{v.target:.5g}"]
            for v in verdicts
        ),
    )
    missed = [v for v in verdicts if not v.met]
    if missed:
        print("\nTo measure a miss again:")
        print(*dict.fromkeys(f"  {v.command}" for v in missed), sep="\n")
    print(f"\n{len(verdicts) - len(missed)} targets met, {len(missed)} missed")


def run(args: argparse.Namespace) -> int:
    session = Session(incast.method(args), args.out, args.stacks, args.only)
    session.data["draw"] = {"count": args.links, "seed": args.draw}
    session.data["mix_seeds"] = units.show_seeds(args.mixes)
    for path in args.baselines_from:
        session.reuse(path)
    print(f"{report.CAVEAT}\nIncast: {session.how}")
    for path in args.baselines_from:
        print(f"Stock TCP's figures are from {path}, where it has them")

    verdicts: list[Verdict] = []
    for name in args.parts:
        verdicts += PARTS[name].run(session)
        if session.begun:  # After each part, so that an interruption loses little.
            judged = [dataclasses.asdict(v) | {"met": v.met} for v in verdicts]
            results = session.data | {"targets": judged}
            report.save_json(args.out / "bench.json", results)
    if not session.begun:
        raise LabError("--parts, --stacks and --only leave nothing to measure")
    if verdicts:
        _print_verdicts(verdicts)
    return int(args.strict and not all(v.met for v in verdicts))
