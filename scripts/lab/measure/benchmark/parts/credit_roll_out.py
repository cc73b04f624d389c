# SPDX-License-Identifier: GPL-2.0-only
"""Uneven answers at each step of a roll-out that begins with credit.  One seed."""

from collections.abc import Iterator
from typing import NamedTuple

from dclib.stacks import DCTCP_EXT
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.experiments import roll_out
from lab.measure.report import Json, Table

PART = "credit-roll-out"
KEY = "credit_roll_out"
LEAST_PERCENT = 95
ROUNDS_A_ROUND = 4
# Without this, steps that all collapse alike would pass.
LEAST_MBPS = {"2, credit at the receiver": workloads.held(857)}


class Step(NamedTuple):
    state: roll_out.State
    after: tuple[str, ...] = ()  # the steps that it can follow

    @property
    def stack(self) -> str:
        """The name under which --stacks chooses it."""
        return {"cubic": "cubic", "cubic_fine": "receiver_only"}.get(
            self.state[0], "credit"
        )


STEPS = {
    "1, stock": Step(("cubic", False, "cubic", 100)),
    "2, credit at the receiver": Step(("cubic_fine", True, "cubic", 100), ("1",)),
    "3a, half of the senders": Step(("cubic_fine", True, DCTCP_EXT, 50), ("2",)),
    "3b, dctcp_ext at the receiver": Step((DCTCP_EXT, True, "cubic", 100), ("2",)),
    "4, both of those": Step((DCTCP_EXT, True, DCTCP_EXT, 50), ("3a", "3b")),
    "5, all hosts": Step((DCTCP_EXT, True, DCTCP_EXT, 100), ("4",)),
}
CASES = {case: (step.stack,) for case, step in STEPS.items()}


def measure(job: Json) -> Json:
    state, rounds = STEPS[job["case"]].state, ROUNDS_A_ROUND * job["rounds"]
    return workloads.figures(
        roll_out.incast(state, "uneven", rounds, sysctls=job["sysctls"])
    )


def judge(results: Cases) -> Iterator[Verdict]:
    mbps = {
        case.partition(",")[0]: found["goodput_mbps"]
        for case, _, found in workloads.each(results)
    }
    command = f"dclab bench --parts {PART}"
    for case, _, found in workloads.each(results):
        if least := LEAST_MBPS.get(case):
            yield Verdict(case, "Mbit/s", found["goodput_mbps"], ">=", least, command)
        for earlier in STEPS[case].after:
            if earlier in mbps:
                what = f"% of step {earlier}"
                percent = 100 * found["goodput_mbps"] / max(mbps[earlier], 1e-3)
                yield Verdict(case, what, percent, ">=", LEAST_PERCENT, command)


def _table(results: Cases) -> Table:
    rows = [
        [case, found["goodput_mbps"], found["retransmitted_percent"]]
        for case, _, found in workloads.each(results)
    ]
    return Table(["Step", "Mbit/s", "% retransmitted"], rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show(
            "A roll-out, with answers that vary and servers that think"
        )
    return judge(results)
