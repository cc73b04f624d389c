# SPDX-License-Identifier: GPL-2.0-only
"""Run mixes under a stack and under both baselines, and say what came of each."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import LabError
from lab.measure import report
from lab.measure.mixes import play, verdict
from lab.measure.mixes.draw import draw
from lab.measure.mixes.verdict import Attempt, Tally
from lab.measure.report import Json
from lab.vm import guest

KEY = "mixes"  # of the runs, in the JSON
WITH_CREDIT = ("receiver_only", "credit")
ON_TRIAL = (*WITH_CREDIT, "dctcp_ext")
BASELINES = {"stock": "cubic", "tuned": "cubic_tuned"}


@dataclass(frozen=True)
class Outcome:
    seed: int
    stack: str
    attempts: Sequence[Attempt]

    @property
    def harmed(self) -> set[int]:
        return verdict.harmed(self.attempts)

    @property
    def rescues(self) -> dict[int, bool]:
        return verdict.rescues(draw(self.seed), self.stack, self.attempts[0])

    @property
    def faulty(self) -> bool:
        return bool(self.harmed) or (
            self.stack in WITH_CREDIT and not all(self.rescues.values())
        )

    def describe(self, *, verbose: bool) -> Iterator[str]:
        """Unless verbose, only the first attempt, and nothing of the hosts."""
        mix = draw(self.seed)
        yield f"seed {self.seed}: {mix.site}"
        attempts = self.attempts if verbose else self.attempts[:1]
        names = self.stack, *BASELINES
        runs = [dict(zip(names, vars(a).values(), strict=True)) for a in attempts]
        for number, tenant in enumerate(mix.tenants):
            rescue = {True: ": rescued", False: ": NOT RESCUED", None: ""}
            harm = ": HARMED" * (number in self.harmed)
            yield f"  {tenant}{harm}{rescue[self.rescues.get(number)]}"
            for run in runs:
                yield "      " + "; ".join(
                    f"{name} {report.cell(found['tenants'][number]['ms'])} ms, "
                    f"{found['tenants'][number]['share']:.0%} of the link"
                    for name, found in run.items()
                )
        for name, found in runs[0].items() if verbose else ():
            counts = {key: found[key] for key in ("drops", "timeouts", "tail_probes")}
            counts |= found["counters"] if name == self.stack else {}
            yield f"  {name}: " + " ".join(f"{k}={v}" for k, v in counts.items())


def tally(outcomes: Sequence[Outcome]) -> Tally:
    rescues = [saved for outcome in outcomes for saved in outcome.rescues.values()]
    harmed = sum(bool(outcome.harmed) for outcome in outcomes)
    return Tally(outcomes[0].stack, len(outcomes), harmed, len(rescues), sum(rescues))


def command(stack: str, seeds: str, sysctls: Mapping[str, str]) -> str:
    changed = "".join(f" --sysctl {name}={value}" for name, value in sysctls.items())
    return f"dclab mixes --stack {stack} --seeds {seeds}{changed}"


def show(outcome: Outcome, sysctls: Mapping[str, str], *, verbose: bool) -> None:
    """Print a mix with a fault and the command that repeats it, or any if verbose."""
    if outcome.faulty or verbose:
        print("", *outcome.describe(verbose=verbose), sep="\n")
    if outcome.faulty:
        print(f"  To repeat: {command(outcome.stack, str(outcome.seed), sysctls)} -v")


def _drawn(seed: int) -> Json:
    """A mix as JSON holds it."""
    mix = dataclasses.asdict(draw(seed))
    return mix | {"tenants": list(mix["tenants"])}


class Trials:
    """Keeps every run, so that none of a baseline is made twice.

    `records` has for each seed its "mix", and its "runs": a list for each of
    "stock", "tuned" and the stacks on trial, with an entry for each attempt.
    """

    def __init__(self, sysctls: Mapping[str, str]) -> None:
        self.records: dict[str, Json] = {}
        self._sysctls = dict(sysctls)

    def reuse(self, path: Path, records: Json | None) -> None:
        """Take the baselines from an earlier run, where a seed drew the same mix."""
        try:
            assert records is not None
            for seed, record in records.items():
                if record["mix"] != _drawn(int(seed)):
                    continue
                for name in BASELINES:
                    known = self._runs(int(seed), name)
                    known += record["runs"][name][len(known) :]
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError):
            raise LabError(f"{path} does not hold results of mixes") from None

    def judge(self, stack: str, seeds: Sequence[int]) -> list[Outcome]:
        """A mix is run again for as long as one of its tenants stays worse off."""
        stacks = {stack: stack} | BASELINES
        attempts: dict[int, list[Attempt]] = {seed: [] for seed in seeds}
        for number in range(verdict.ATTEMPTS):
            self._measure(stacks, seeds, number)
            for seed in seeds:
                runs = (self._runs(seed, name)[number] for name in stacks)
                attempts[seed].append(Attempt(*runs))
            seeds = [seed for seed in seeds if verdict.harmed(attempts[seed])]
        return [Outcome(seed, stack, made) for seed, made in attempts.items()]

    def _runs(self, seed: int, name: str) -> list[Json]:
        record = self.records.setdefault(str(seed), {"mix": _drawn(seed), "runs": {}})
        runs: list[Json] = record["runs"].setdefault(name, [])
        return runs

    def _measure(
        self, stacks: Mapping[str, str], seeds: Sequence[int], attempt: int
    ) -> None:
        missing = [
            (seed, name)
            for seed in seeds
            for name in stacks
            if len(self._runs(seed, name)) <= attempt
        ]
        common = {"attempt": attempt, "sysctls": self._sysctls}
        jobs = [common | {"seed": s, "stack": stacks[name]} for s, name in missing]
        title = f"mixes, attempt {attempt + 1}"
        done = guest.map_jobs(play.measure, jobs, title=title) if jobs else []
        for (seed, name), found in zip(missing, done, strict=True):
            self._runs(seed, name).append(found)
