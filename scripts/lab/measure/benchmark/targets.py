# SPDX-License-Identifier: GPL-2.0-only
"""Verdicts, and the targets that several parts of the benchmark share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dclib.stacks import BASELINES, DCTCP_EXT
from lab.measure.benchmark.incast import Figures, Point, Results

KB = 1024
MB = KB * KB

LEAST_PERCENT_OF_BASELINE = 95
# A baseline with this share of dctcp_ext's goodput is close: dctcp_ext may not
# retransmit much more than it does.
CLOSE = 0.9
MOST_WASTE = 1.25


@dataclass(frozen=True)
class Verdict:
    where: str
    what: str
    figure: float
    relation: str  # ">=" or "<="
    target: float
    command: str  # that measures it again

    @property
    def met(self) -> bool:
        if self.relation == ">=":
            return self.figure >= self.target
        return self.figure <= self.target


def at(point: Point, what: str, figure: float, relation: str, target: float) -> Verdict:
    return Verdict(str(point), what, figure, relation, target, point.command())


def best_baseline(stacks: Mapping[str, Figures]) -> str | None:
    goodput = {name: stacks[name].goodput_mbps for name in BASELINES if name in stacks}
    return max(goodput, key=goodput.__getitem__) if goodput else None


def percent_of_baseline(stacks: Mapping[str, Figures]) -> float | None:
    """dctcp_ext's goodput as a share of the best baseline's, if both were run."""
    best = best_baseline(stacks)
    if not best or DCTCP_EXT not in stacks:
        return None
    return 100 * stacks[DCTCP_EXT].goodput_mbps / max(stacks[best].goodput_mbps, 1e-3)


def goodput(
    results: Results, least: float = LEAST_PERCENT_OF_BASELINE
) -> Iterator[Verdict]:
    for point, stacks in results.items():
        if (percent := percent_of_baseline(stacks)) is not None:
            yield at(point, f"% of {best_baseline(stacks)}", percent, ">=", least)


def waste(results: Results) -> Iterator[Verdict]:
    for point, stacks in results.items():
        if not (ext := stacks.get(DCTCP_EXT)):
            continue
        close = {
            name: stacks[name].retransmitted_bytes / KB
            for name in BASELINES
            if name in stacks and stacks[name].goodput_mbps >= CLOSE * ext.goodput_mbps
        }
        if close:
            thriftiest = min(close, key=close.__getitem__)
            what = f"KB retransmitted, by {thriftiest}"
            most = MOST_WASTE * close[thriftiest]
            yield at(point, what, ext.retransmitted_bytes / KB, "<=", most)


def tally(verdicts: Iterable[Verdict]) -> str:
    met = [verdict.met for verdict in verdicts]
    return f"Targets met: {sum(met)} of {len(met)}."
