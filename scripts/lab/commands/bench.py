# SPDX-License-Identifier: GPL-2.0-only
"""Measure ours beside stock TCP, and say which targets it meets.

  grid       incast on four links, from 1 to 1000 senders
  ablations  ours with one part taken away
  random     incast on links drawn at random
  long       long flows: a crowd, two flows, a late joiner, beside dctcp

The whole takes about 20 minutes of CPU time.  For a first look:

    dclab bench --parts grid --only "32 KB" --seeds 1 --stacks ours,dctcp_tuned
"""

import argparse
import dataclasses
from pathlib import Path

from dclib.long_flows import SCENARIOS
from dclib.stacks import ABLATIONS, COMPARED, PEERS, STACKS
from lab import LabError, report, units
from lab.benchmark import incast, long_flows, show, targets
from lab.benchmark.incast import Point, Results

PARTS = ("grid", "ablations", "random", "long")


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
        type=units.list_of(units.one_of(*COMPARED, *ABLATIONS)),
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
        default=20,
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
        "--peers-from",
        type=Path,
        metavar="JSON",
        help="take stock TCP's incast figures from an earlier run, where it has them",
    )
    add("--strict", action="store_true", help="exit with 1 if a target is missed")
    incast.add_method_arguments(parser, seeds=5, rounds=10)
    report.add_out_argument(parser)


def _plan(args: argparse.Namespace, drawn: list[Point]) -> list[tuple[Point, str]]:
    parts = {
        "grid": (list(targets.GRID), COMPARED),
        "ablations": (targets.ABLATED, ("ours", *ABLATIONS)),
        "random": (drawn, (*PEERS, "ours")),
    }
    cases = (
        (point, name)
        for part, (points, names) in parts.items()
        for point in points
        for name in names
        if part in args.parts and name in args.stacks and args.only in str(point)
    )
    return list(dict.fromkeys(cases))


def _earlier_peers(path: Path, rounds: int) -> Results:
    try:
        earlier = report.load_json(path)
        if earlier["method"]["rounds"] != rounds:
            raise LabError(f"{path} was not measured with {rounds} rounds")
        return {
            point: {name: f for name, f in stacks.items() if not STACKS[name].ours}
            for point, stacks in incast.from_json(earlier["incast"]).items()
        }
    except (KeyError, TypeError):
        raise LabError(f"{path} does not hold incast results") from None


def _measure(
    cases: list[tuple[Point, str]], how: incast.Method, earlier: Results
) -> Results:
    new = [(point, name) for point, name in cases if name not in earlier.get(point, {})]
    measured = incast.measure(new, how)
    return {
        point: earlier.get(point, {}) | measured.get(point, {}) for point, _ in cases
    }


def _print_verdicts(verdicts: list[targets.Verdict]) -> None:
    report.table(
        "Targets",
        ["", "where", "what", "ours", "", "target"],
        (
            [("MISSED", "met")[v.met], v.where, v.what]
            + [f"{v.figure:.5g}".rjust(7), v.relation, f"{v.target:.5g}"]
            for v in verdicts
        ),
    )
    missed = [v for v in verdicts if not v.met]
    if missed:
        print("\nTo measure a miss again:")
        print(*dict.fromkeys(f"  {v.command}" for v in missed), sep="\n")
    print(f"\n{len(verdicts) - len(missed)} targets met, {len(missed)} missed")


def run(args: argparse.Namespace) -> int:
    how = incast.method(args)
    drawn = targets.random_points(args.links, args.draw)
    cases = _plan(args, drawn)
    long_cases = [
        (name, stack)
        for name in SCENARIOS
        for stack in long_flows.stacks_for(name)
        if "long" in args.parts and stack in args.stacks and args.only in name
    ]
    if not cases and not long_cases:
        raise LabError("--parts, --stacks and --only leave nothing to measure")
    earlier = _earlier_peers(args.peers_from, how.rounds) if args.peers_from else {}
    report.prepare(args.out)
    incast.check(how)

    results = _measure(cases, how, earlier)
    long_results = long_flows.measure(long_cases, how)
    verdicts = [v for case in results.items() for v in targets.judge_incast(*case)]
    for name, stacks in long_results.items():
        if "ours" in stacks:
            verdicts += targets.judge_long(name, stacks["ours"])
    report.save_json(
        args.out / "bench.json",
        {
            "method": dataclasses.asdict(how),
            "incast": incast.to_json(results),
            "long_flows": long_results,
            "targets": [dataclasses.asdict(v) | {"met": v.met} for v in verdicts],
        },
    )

    print(f"\n{report.CAVEAT}\nIncast: {how}")
    if earlier:
        print(f"Stock TCP's figures are from {args.peers_from}, where it has them")
    grid = show.pick(results, targets.GRID, COMPARED)
    if "grid" in args.parts and grid:
        show.grid(grid, args.out / "bench-grid.png")
    show.ablations(results, args.out / "bench-ablations.png")
    if at_random := show.pick(results, drawn, COMPARED):
        show.random_links(at_random, args.out / "bench-random.png")
    if long_results:
        long_flows.table(long_results)
    if verdicts:
        _print_verdicts(verdicts)
    return int(args.strict and not all(v.met for v in verdicts))
