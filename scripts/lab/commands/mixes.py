# SPDX-License-Identifier: GPL-2.0-only
"""Look for traffic that a stack leaves worse off, in situations drawn at random.

A seed draws a link, its hosts, and up to three tenants.  Each mix is run under
stock cubic, tuned cubic and the stack on trial.  The exit status is 1 if a
tenant is harmed in over 2% of the mixes, or if under 90% of the tenants that
stock TCP fails are rescued.  Documentation/lab.rst defines the terms.

    dclab mixes --seeds 0-49 --out before
    dclab mixes --seeds 7,12 --verbose --baselines-from before/mixes.json
"""

import argparse
import dataclasses
from pathlib import Path

from lab import units
from lab.measure import report
from lab.measure.benchmark import incast
from lab.measure.mixes import trial

# After so many mixes the results are printed and saved.
BATCH = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--stack",
        type=units.one_of(*trial.ON_TRIAL, "cubic"),
        default="receiver_only",
        metavar="NAME",
        help="receiver_only (the default), credit for all hosts, dctcp_ext for "
        "all hosts without credit, or cubic to judge stock TCP against itself",
    )
    add(
        "--seeds",
        type=units.seeds,
        default="0-19",
        metavar="LIST",
        help="as in 0-49,300 (default: %(default)s)",
    )
    add(
        "--baselines-from",
        type=Path,
        action="append",
        default=[],
        metavar="JSON",
        help="take stock and tuned cubic's runs from an earlier one, where it has "
        "them; may be repeated",
    )
    add(
        "-v",
        "--verbose",
        action="store_true",
        help="print every mix and attempt, and the receiver's counters",
    )
    incast.add_sysctl_argument(parser)
    report.add_out_argument(parser, "where mixes.json goes")


def run(args: argparse.Namespace) -> int:
    sysctls = dict(args.sysctl)
    trials = trial.Trials(sysctls)
    for path in args.baselines_from:
        trials.reuse(path, report.load_json(path).get(trial.KEY))
    report.prepare(args.out)
    incast.check(sysctls)
    print(report.CAVEAT)

    outcomes: list[trial.Outcome] = []
    for first in range(0, len(args.seeds), BATCH):
        for outcome in trials.judge(args.stack, args.seeds[first : first + BATCH]):
            outcomes.append(outcome)
            trial.show(outcome, sysctls, verbose=args.verbose)
        tally = trial.tally(outcomes)
        results = {
            "tally": dataclasses.asdict(tally) | {"passed": tally.passed},
            "harmed": {o.seed: sorted(o.harmed) for o in outcomes if o.harmed},
            "rescued": {o.seed: o.rescues for o in outcomes if o.rescues},
            trial.KEY: trials.records,
        }
        print()
        report.save_json(args.out / "mixes.json", results)
        print(tally, flush=True)
    print("passed" if tally.passed else "FAILED")
    return int(not tally.passed)
