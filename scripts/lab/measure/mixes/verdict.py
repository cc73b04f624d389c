# SPDX-License-Identifier: GPL-2.0-only
"""When a tenant is harmed or rescued, and how many of each a stack may have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dclib.stacks import STACKS
from lab.measure.mixes.draw import UNSOLICITED, Mix
from lab.measure.report import Json

SLOWER = 1.25  # than both baselines is harm,
LEAST_OF_EQUAL_SHARE = 0.5  # unless the tenant has this much of the link,
ATTEMPTS = 4  # or escapes in one of these: stock TCP too stalls by chance
FAILED = 5  # times the best of the three, for stock TCP to have failed
RESCUED = 2  # times the best, at most
SLACK_MS = 0.2  # on top of each of these limits

MOST_HARMED_PERCENT = 2  # of mixes
LEAST_RESCUED_PERCENT = 90  # of tenants that stock TCP fails


@dataclass(frozen=True)
class Attempt:
    """What play.measure() found for one mix, under each set-up."""

    trial: Json
    stock: Json
    tuned: Json

    def costs(self) -> Iterator[tuple[int, float, float, float]]:
        """A tenant's number and its ms under each, if it had an exchange under each."""
        runs = self.trial["tenants"], self.stock["tenants"], self.tuned["tenants"]
        for number, found in enumerate(zip(*runs, strict=True)):
            trial, stock, tuned = (each["ms"] for each in found)
            if trial and stock and tuned:
                yield number, trial, stock, tuned

    def worse_off(self) -> set[int]:
        shares = [tenant["share"] for tenant in self.trial["tenants"]]
        enough = LEAST_OF_EQUAL_SHARE / len(shares)
        return {
            number
            for number, trial, stock, tuned in self.costs()
            if trial > SLOWER * max(stock, tuned) + SLACK_MS
            and (len(shares) == 1 or shares[number] < enough)
        }


def harmed(attempts: Sequence[Attempt]) -> set[int]:
    """The tenants that were worse off every time."""
    return set.intersection(*(attempt.worse_off() for attempt in attempts))


def rescues(mix: Mix, stack: str, attempt: Attempt) -> dict[int, bool]:
    """For each tenant that stock TCP fails, whether `stack` rescues it.

    Only upgraded senders can be expected to cope with a path that loses packets,
    or with their own unsolicited bursts.
    """
    all_upgraded = STACKS[stack].ours and not mix.site.half_upgraded
    found = {}
    for number, trial, stock, tuned in attempt.costs():
        needs_senders = mix.site.loss_percent or mix.tenants[number].kind in UNSOLICITED
        best = min(trial, stock, tuned)
        if stock > FAILED * best + SLACK_MS and (all_upgraded or not needs_senders):
            found[number] = trial <= RESCUED * best + SLACK_MS
    return found


@dataclass(frozen=True)
class Tally:
    stack: str
    mixes: int
    harmed: int  # mixes
    failed: int  # tenants, by stock TCP
    rescued: int

    @property
    def harmed_percent(self) -> float:
        return 100 * self.harmed / self.mixes

    @property
    def rescued_percent(self) -> float:
        return 100 * self.rescued / self.failed if self.failed else 100

    @property
    def passed(self) -> bool:
        """Only credit promises to rescue. Stock TCP on trial checks the judge."""
        stack = STACKS[self.stack]
        promises = (stack.receiver or stack).credit
        return self.harmed_percent <= MOST_HARMED_PERCENT and (
            not promises or self.rescued_percent >= LEAST_RESCUED_PERCENT
        )

    def __str__(self) -> str:
        return (
            f"{self.stack}: a tenant is harmed in {self.harmed} of {self.mixes} mixes; "
            f"{self.rescued} of the {self.failed} that stock TCP fails are rescued"
        )
