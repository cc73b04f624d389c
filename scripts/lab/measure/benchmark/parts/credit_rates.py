# SPDX-License-Identifier: GPL-2.0-only
"""rx_credit when it is told a wrong rate, or none.  One seed."""

import contextlib
import itertools
import statistics
from collections.abc import Iterator, Sequence

from dclib.net import sharpen_timers
from dclib.scenarios.bottleneck import Link, Star, star
from dclib.scenarios.exchanges import Exchanges
from dclib.stacks import Stack
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session
from lab.measure.benchmark.targets import MB, Verdict, tally
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table

PART = "credit-rates"
KEY = "credit_rates"
LINK = Link()
TOLD_MBIT = {
    "the right rate": 1000,
    "ten times too low": 100,
    "ten times too high": 10_000,
    "no rate": 0,
}
CASES = dict.fromkeys(TOLD_MBIT, ("receiver_only", "credit"))
SENDERS = 47
ROUNDS = 30
NAP_S = 40e-6
LEARNING_S = 0.1
JUDGED_ROUNDS = 5
LEAST_PERCENT = 90
MOST_OVERFLOWS = 1


@contextlib.contextmanager
def _network(job: Json, senders: int) -> Iterator[Star]:
    stack, told = stack_of(job), TOLD_MBIT[job["case"]]
    with star(LINK, Stack("stock", "cubic", stack.queue), senders) as network:
        if not told:
            network.fabric.hide_speed(network.receiver)
        stack.told(told).apply(network.fabric)
        yield network


def learnt_mbps(rounds_s: Sequence[float]) -> float:
    """The goodput of the first few rounds that begin after LEARNING_S."""
    starts = itertools.accumulate(rounds_s, initial=0.0)
    late = [
        s for start, s in zip(starts, rounds_s, strict=False) if start >= LEARNING_S
    ]
    return MB * 8e-6 / statistics.fmean(late[:JUDGED_ROUNDS]) if late else 0.0


def measure(job: Json) -> Json:
    """A round that overflows the port is counted, and left out of the goodput."""
    with _network(job, 1) as network:
        warmup_us = LEARNING_S * 1e6
        flow = network.long(warmup_us=warmup_us, duration_us=1.2 * warmup_us)
    sharpen_timers()
    with (
        _network(job, SENDERS) as network,
        Exchanges(network.receiver, nap_s=NAP_S) as loop,
    ):
        connections, clean, drops = loop.connect(network.senders), [], 0
        for _ in range(ROUNDS):
            seconds = loop.round(connections, MB // SENDERS)
            before, drops = drops, network.port.stats()["drops"]
            if drops == before:
                clean.append(seconds)
    return {
        "flow_percent": 100 * flow["goodput_mbps"] / LINK.limit_mbps,
        "incast_percent": 100 * learnt_mbps(clean) / LINK.limit_mbps,
        "overflows": ROUNDS - len(clean),
    }


GOALS = {
    "flow_percent": ("one flow, % of the link", ">=", LEAST_PERCENT),
    "incast_percent": ("incast, % of the link", ">=", LEAST_PERCENT),
    "overflows": ("rounds that overflow", "<=", MOST_OVERFLOWS),
}


def judge(results: Cases) -> Iterator[Verdict]:
    for case, name, found in workloads.each(results):
        for key, (what, relation, target) in GOALS.items():
            what = f"{name} {what}"
            yield workloads.verdict(PART, case, what, found[key], relation, target)


def _table(results: Cases) -> Table:
    rows = [
        [case, name, *(found[key] for key in GOALS)]
        for case, name, found in workloads.each(results)
    ]
    header = ["Told", "Stack", "One flow, %", "Incast, %", "Overflows"]
    note = (
        f"Shares of the link are after {LEARNING_S * 1000:g} ms. Overflows are of "
        f"{ROUNDS} rounds from {SENDERS} senders. {tally(judge(results))}"
    )
    return Table(header, rows, note)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("rx_credit with a wrong rate, or none")
    return judge(results)
