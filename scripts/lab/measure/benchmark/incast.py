# SPDX-License-Identifier: GPL-2.0-only
"""Measure incast: each point on each stack, once for each seed."""

import argparse
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import BASELINES, DCTCP_EXT, STACKS
from dclib.traffic import Result, percentile
from lab import LabError, units
from lab.measure.fabrics import stack_of
from lab.measure.report import Json
from lab.vm import guest

# A collapsed stack can stall for hours.  A run is cut off when it has taken
# this many times as long as the link needs, and counts what has arrived.
SLOWDOWN_LIMIT = 200
LONGEST_RUN_US = 86400e6  # dctraffic's own limit
# Two seeds whose goodputs differ by less than this share have settled a figure.
SETTLED = 0.01
SEEDS = 5
ROUNDS = 10


@dataclass(frozen=True)
class Point:
    link: Link
    senders: int
    block: int

    def setting(self) -> str:
        """All but the number of senders, in words."""
        link = self.link
        batches = f"ACKs batched for {units.show_time(link.ack_batch_us)}, "
        return (
            f"{units.show_rate(link.rate)}, {units.show_time(link.rtt_us)}, "
            f"{batches if link.ack_batch_us else ''}"
            f"buffer {units.show_size(link.buffer)}, "
            f"K {units.show_size(link.threshold)}, block {units.show_size(self.block)}"
        )

    def __str__(self) -> str:
        return f"{self.setting()}, {self.senders} sender" + "s" * (self.senders > 1)

    def command(self) -> str:
        """The command that measures this point alone."""
        link = self.link
        return (
            f"dclab incast --rate {link.rate / 1e6:g}mbit --rtt {link.rtt_us:g}us "
            f"--buffer {link.buffer / 1024:g}kb "
            f"--threshold {link.threshold / 1024:g}kb "
            f"--block {self.block / 1024:g}kb --senders {self.senders}"
        ) + f" --ack-batch {link.ack_batch_us:g}us" * bool(link.ack_batch_us)


@dataclass(frozen=True)
class Method:
    seeds: int
    rounds: int
    sysctls: Mapping[str, str] = field(default_factory=dict)  # not for stock stacks
    stop_early: bool = False  # see enough()

    def __str__(self) -> str:
        seeds = f"the mean of {self.seeds} seeds" if self.seeds > 1 else "one seed"
        seeds += " (fewer for another stack that is steady or far behind)" * (
            self.stop_early
        )
        changed = "".join(f"; {k}={v}" for k, v in self.sysctls.items())
        return f"{self.rounds} rounds including the first, {seeds}{changed}"


@dataclass(frozen=True)
class Figures:
    """One stack at one point, over all seeds."""

    goodput_mbps: float
    goodput_by_seed_mbps: list[float]
    percent_of_limit: float
    p50_round_ms: float
    p99_round_ms: float
    retransmitted_bytes: int  # in a mean run
    retransmitted_percent: float  # of the bytes delivered
    runs_cut_off: int


Results = dict[Point, dict[str, Figures]]


def _sysctl(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name.startswith("net.") or "/" in name or not value:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not like net.fine_rto.min_us=500"
        )
    return name, value


def add_method_arguments(parser: argparse.ArgumentParser, seeds: int | None) -> None:
    """With no number of `seeds`, runs stop early unless the user gives one."""
    parser.add_argument(
        "--seeds",
        type=units.count(1, 100),
        default=seeds,
        metavar="N",
        help=f"runs of each measurement (default: {seeds or f'up to {SEEDS}'})",
    )
    parser.add_argument(
        "--rounds",
        type=units.count(1, 10000),
        default=ROUNDS,
        metavar="N",
        help="rounds in a run (default: %(default)s)",
    )
    add_sysctl_argument(parser)


def add_sysctl_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sysctl",
        type=_sysctl,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting on the hosts that run the modules; may be repeated",
    )


def method(args: argparse.Namespace) -> Method:
    return Method(args.seeds or SEEDS, args.rounds, dict(args.sysctl), not args.seeds)


def refusal(sysctls: dict[str, str]) -> str:
    """In a guest: why these settings cannot be made, if they cannot."""
    try:
        with star(Link(), STACKS[DCTCP_EXT].with_sysctls(sysctls), 1):
            return ""
    except OSError as error:
        return f"{error.__notes__[0].partition(' in ')[0]}: {error.strerror}"


def check(sysctls: Mapping[str, str]) -> None:
    """Refuse a bad --sysctl now, rather than when its first stack's turn comes."""
    if sysctls:
        (why,) = guest.map_jobs(refusal, [dict(sysctls)], title="checking --sysctl")
        if why:
            raise LabError(why)


def enough(goodputs: Sequence[float], best: float) -> bool:
    """Is a stack far behind the `best` before it, or do its seeds agree?"""
    top = max(goodputs)
    return top < best / 2 or len(goodputs) > 1 and top - min(goodputs) < SETTLED * top


def run_job(job: dict[str, Any]) -> dict[str, list[Result]]:
    """In a guest: for each stack a run for each seed, each on new connections."""
    link = Link(**job["link"])
    ideal_us = job["block"] * 8 / link.limit_mbps + link.rtt_us
    options = {name: job[name] for name in ("senders", "block", "rounds")}
    options["time_limit_us"] = round(
        min(SLOWDOWN_LIMIT * job["rounds"] * ideal_us, LONGEST_RUN_US)
    )
    runs: dict[str, list[Result]] = {name: [] for name in job["stacks"]}
    best = 0.0
    # The tuned ones first, as the likeliest to leave the others far behind.
    for name in sorted(runs, key=lambda name: not STACKS[name].route_options):
        with star(link, stack_of(job | {"stack": name}), job["senders"]) as network:
            for seed in range(job["seeds"]):
                runs[name].append(network.incast(seed=seed + 1, **options))
                goodputs = [run["goodput_mbps"] for run in runs[name]]
                if job["stop_early"] and name != DCTCP_EXT and enough(goodputs, best):
                    break
        if name in BASELINES:
            best = max(best, statistics.fmean(goodputs))
    return runs


def summarise(link: Link, runs: Sequence[Result]) -> Figures:
    goodputs = [run["goodput_mbps"] for run in runs]
    rounds_us = [time for run in runs for time in run["round_us"]]
    # A round that was cut off would have taken at least this long.
    rounds_us += [
        run["elapsed_us"] - sum(run["round_us"]) for run in runs if not run["complete"]
    ]
    resent = sum(run["retransmitted_bytes"] for run in runs)
    return Figures(
        goodput_mbps=statistics.fmean(goodputs),
        goodput_by_seed_mbps=goodputs,
        percent_of_limit=100 * statistics.fmean(goodputs) / link.limit_mbps,
        p50_round_ms=percentile(rounds_us, 50) / 1000,
        p99_round_ms=percentile(rounds_us, 99) / 1000,
        retransmitted_bytes=resent // len(runs),
        retransmitted_percent=100 * resent / max(sum(run["bytes"] for run in runs), 1),
        runs_cut_off=sum(not run["complete"] for run in runs),
    )


def measure(
    cases: Iterable[tuple[Point, str]], how: Method, title: str = "incast"
) -> Results:
    """Run each point on the stack that is named with it."""
    groups: dict[tuple[Point, str], list[str]] = {}
    for point, stack in cases:
        # To stop early, the stacks of a point must run in one job.
        groups.setdefault((point, "" if how.stop_early else stack), []).append(stack)
    jobs = [asdict(p) | asdict(how) | {"stacks": s} for (p, _), s in groups.items()]
    done = guest.map_jobs(run_job, jobs, title=title) if jobs else []
    results: Results = {}
    for (point, _), stacks in zip(groups, done, strict=True):
        for stack, runs in stacks.items():
            results.setdefault(point, {})[stack] = summarise(point.link, runs)
    return results


def to_json(results: Results) -> list[dict[str, Any]]:
    return [
        asdict(point) | {"stacks": {name: asdict(f) for name, f in stacks.items()}}
        for point, stacks in results.items()
    ]


def from_json(points: list[dict[str, Any]]) -> Results:
    return {
        Point(Link(**point["link"]), point["senders"], point["block"]): {
            name: Figures(**figures) for name, figures in point["stacks"].items()
        }
        for point in points
    }


def select(data: Json, points: Iterable[Point], stacks: Sequence[str]) -> Results:
    """These stacks at these points of a saved run.  KeyError if any is missing."""
    results = from_json(data["incast"])
    return {point: {name: results[point][name] for name in stacks} for point in points}
