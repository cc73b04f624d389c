# SPDX-License-Identifier: GPL-2.0-only
"""Random mixes of traffic, as "dclab mixes" judges them."""

import dataclasses
from collections.abc import Iterator

from lab.measure.benchmark.session import Session
from lab.measure.benchmark.targets import Verdict
from lab.measure.mixes import trial, verdict
from lab.measure.mixes.verdict import Tally
from lab.measure.report import Json, Table

KEY = "mix_tallies"


def judge(tally: Tally, command: str) -> Iterator[Verdict]:
    where, name = f"{tally.mixes} mixes", tally.stack
    most, least = verdict.MOST_HARMED_PERCENT, verdict.LEAST_RESCUED_PERCENT
    yield Verdict(where, f"{name} % harmed", tally.harmed_percent, "<=", most, command)
    if name in trial.WITH_CREDIT:
        rescued = tally.rescued_percent
        yield Verdict(where, f"{name} % rescued", rescued, ">=", least, command)


def _table(data: Json, stacks: tuple[str, ...] = trial.ON_TRIAL) -> Table:
    rows = [dataclasses.astuple(Tally(**data[KEY][name])) for name in stacks]
    header = ["Stack", "Mixes", "With harm", "Tenants that stock fails", "Rescued"]
    return Table(header, rows, f"Seeds {data['mix_seeds']}.")


def run(session: Session) -> Iterator[Verdict]:
    tallies = session.data[KEY] = {}
    for stack, outcomes in session.mixes():
        for outcome in outcomes:
            trial.show(outcome, session.how.sysctls, verbose=False)
        tally = trial.tally(outcomes)
        tallies[stack] = dataclasses.asdict(tally)
        seeds = session.data["mix_seeds"]
        yield from judge(tally, trial.command(stack, seeds, session.how.sysctls))
    if tallies:
        _table(session.data, tuple(tallies)).show("Random mixes of traffic")


TABLES = {"credit-mixes": _table}
