# SPDX-License-Identifier: GPL-2.0-only
"""Incast with dctraffic's other options, for the parts that measure rx_credit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dclib.scenarios.bottleneck import Link, star
from dclib.traffic import Result
from lab.measure.benchmark.session import Cases
from lab.measure.benchmark.targets import MB, Verdict
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table, short_label

# A run is cut off when it has taken this many times as long as the link needs.
SLOWDOWN_LIMIT = 25
HELD_PERCENT = 97


@dataclass(frozen=True)
class Workload:
    senders: int
    options: Mapping[str, int] = field(default_factory=dict)  # of dctraffic
    link: Link = field(default_factory=Link)
    block: int = MB
    most_rounds: int = 10**4  # for one that is dear to simulate

    def incast_options(self, job: Json) -> Json:
        rounds = min(job["rounds"], self.most_rounds)
        ideal_us = self.block * 8 / self.link.limit_mbps + self.link.rtt_us
        # A warm-up may wait for a stock timeout or two.
        limit_us = SLOWDOWN_LIMIT * rounds * ideal_us
        limit_us += 10**6 * ("warmup_rounds" in self.options)
        return {
            "senders": self.senders,
            "block": self.block,
            "rounds": rounds,
            "time_limit_us": round(limit_us),
            **self.options,
        }

    def measure(self, job: Json) -> Json:
        with star(self.link, stack_of(job), self.senders) as network:
            return figures(network.incast(**self.incast_options(job)))


def figures(result: Result) -> Json:
    """Nothing is known of a run that was cut off in its warm-up."""
    delivered, resent = result["bytes"], result["retransmitted_bytes"]
    return {
        "goodput_mbps": float(result["goodput_mbps"]),
        "retransmitted_percent": 100 * resent / delivered if delivered else None,
        "complete": result["complete"],
    }


def each(results: Cases) -> Iterator[tuple[str, str, Json]]:
    """Each case with each of its stacks, and their figures."""
    for case, stacks in results.items():
        for name, found in stacks.items():
            yield case, name, found


def held(mbps: float) -> float:
    """The least goodput that still bears out this figure of the manual."""
    return round(mbps * HELD_PERCENT / 100, 1)


def table(results: Cases, note: str = "") -> Table:
    """A row for each case, and each stack's goodput and retransmissions."""

    def cell(found: Json | None) -> str | None:
        if not found:
            return None
        mbps, resent = found["goodput_mbps"], found["retransmitted_percent"]
        if resent is None:
            return "stalled"
        return f"{mbps:.0f} ({resent:.{int(0 < resent < 10)}f}%)"

    names = list(dict.fromkeys(name for stacks in results.values() for name in stacks))
    rows = [
        [case, *(cell(stacks.get(name)) for name in names)]
        for case, stacks in results.items()
    ]
    return Table(["Mbit/s (retransmitted)", *map(short_label, names)], rows, note)


def verdict(
    part: str, case: str, what: str, figure: float, relation: str, target: float
) -> Verdict:
    command = f"dclab bench --parts {part} --only '{case}'"
    return Verdict(case, what, figure, relation, target, command)


def against(
    part: str, results: Cases, stack: str, other: str, least_percent: float
) -> Iterator[Verdict]:
    """Hold one stack's goodput against another's, wherever both were run."""
    for case, stacks in results.items():
        if {stack, other} <= stacks.keys():
            least = stacks[other]["goodput_mbps"] * least_percent / 100
            what = f"{stack} Mbit/s, by {short_label(other)}"
            yield verdict(part, case, what, stacks[stack]["goodput_mbps"], ">=", least)
