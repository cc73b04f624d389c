# SPDX-License-Identifier: GPL-2.0-only
"""The tail of short messages, when eight hosts all send to all at 70% load."""

import itertools
import random
from collections.abc import Iterator

from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import star
from dclib.scenarios.long_flows import LINK
from dclib.stacks import DCTCP_EXT
from dclib.traffic import Flow, Traffic, percentile
from lab.measure import experiments, flow_sizes
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table, short_label

KEY = "short_messages"
BASELINE = "dctcp_tuned"
CASES = {"hadoop": ("cubic", BASELINE, DCTCP_EXT)}
HOSTS, LOAD, MESSAGES, SEEDS = 8, 0.7, 4000, 3
POOL = 12  # connections for each pair of hosts, opened before the load
OPENING_US = 200_000
SHORT, LONG = 10_000, 100_000
COLUMNS = {
    "short_p50": "Short p50",
    "short_p99": "p99",
    "long_p50": "Long p50",
    "long_p99": "p99",
    "drops": "Drops",
}


def _wire_us(size: float) -> float:
    return size * 8 / LINK.limit_mbps


def _run(job: Json, seed: int) -> tuple[list[tuple[int, float]], int]:
    """Each message's size and slowdown, and the switch's drops."""
    rng = random.Random(seed)
    sizes = flow_sizes.sample(flow_sizes.HADOOP, MESSAGES, rng)
    span_us = _wire_us(sum(sizes)) / (HOSTS * LOAD)
    with star(LINK, stack_of(job), HOSTS - 1, seed=seed) as network:
        hosts = network.fabric.hosts
        pairs = enumerate(itertools.permutations(hosts, 2))
        opening = [Flow(2000 * i, a, b, 100) for i, (a, b) in pairs] * POOL
        messages = []
        for size in sizes:
            source, sink = rng.sample(hosts, 2)
            start_us = OPENING_US + rng.uniform(0, span_us)
            messages.append(Flow(start_us, source, sink, size))
        with Traffic(hosts) as traffic:
            done = traffic.schedule(opening + messages).result()["flows"]
        drops = experiments.drops(network.fabric)
    # On an idle link, a message takes a round trip and a frame's time in the switch.
    return [
        (size, flow["elapsed_us"] / (LINK.rtt_us + _wire_us(size + FRAME)))
        for size, flow in zip(sizes, done[len(opening) :], strict=True)
    ], drops


def measure(job: Json) -> Json:
    """In a guest: percentiles of the slowdown, and the drops, over all seeds."""
    seeds = SEEDS if job["stop_early"] else job["seeds"]
    runs = [_run(job, seed + 1) for seed in range(seeds)]
    messages = [message for found, _ in runs for message in found]
    kinds = {
        "short": [slowdown for size, slowdown in messages if size < SHORT],
        "long": [slowdown for size, slowdown in messages if size >= LONG],
    }
    return {"drops": sum(drops for _, drops in runs)} | {
        f"{kind}_p{rank}": percentile(slowdowns, rank)
        for kind, slowdowns in kinds.items()
        for rank in (50, 99)
    }


def judge(results: Cases) -> Iterator[Verdict]:
    for stacks in results.values():
        if {BASELINE, DCTCP_EXT} <= stacks.keys():
            for what in "short_p99", "drops":
                yield Verdict(
                    "short messages",
                    f"{what}, by {BASELINE}",
                    stacks[DCTCP_EXT][what],
                    "<=",
                    stacks[BASELINE][what],
                    "dclab bench --parts short-messages",
                )


def _table(results: Cases) -> Table:
    rows = [
        [short_label(stack), *(figures[key] for key in COLUMNS)]
        for stacks in results.values()
        for stack, figures in stacks.items()
    ]
    return Table(["Stack", *COLUMNS.values()], rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("Slowdown of messages at 70% load (+ is tuned)")
    return judge(results)


TABLES = {"short-messages": lambda data: _table(select(data[KEY], CASES))}
