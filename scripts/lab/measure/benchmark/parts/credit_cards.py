# SPDX-License-Identifier: GPL-2.0-only
"""rx_credit with cards at 100 Gbit/s, and the segments that it adds.  One seed."""

import dataclasses
from collections.abc import Iterator

from dclib.fabric import Host
from dclib.scenarios.bottleneck import Link, star
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import KB, MB, Verdict, tally
from lab.measure.benchmark.workloads import Workload
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table

PART = "credit-cards"
KEY = "credit_cards"
LINK = Link(10**11, 20, MB, 300 * KB, jitter_us=2, cards=True)
BLOCK = 8 * MB
WARMUP_ROUNDS = 2
# A workload, and its least Gbit/s.
ROWS = {
    "16 senders": (Workload(16, {}, LINK, BLOCK), 84),
    "400 senders": (Workload(400, {}, LINK, BLOCK), 84),
    "400 that vary and think 100 us": (
        Workload(400, {"vary": 100, "think_us": 100}, LINK, BLOCK),
        70,
    ),
}
# Stock TCP gets a port that loses nothing: duplicate ACKs would swell its count.
STOCK, STACK = "cubic", "receiver_only"
DEEP = dataclasses.replace(LINK, buffer=4 * BLOCK)
CASES = dict.fromkeys(ROWS, (STOCK, STACK))
MOST_RETRANSMITTED_PERCENT = 1
MOST_SEGMENTS = 1.3  # times stock TCP's


def _frames_sent(host: Host) -> int:
    """By the device: TCP also counts a request each time that it is held."""
    line = host.ns.proc_net("dev").partition(f"{host.dev}:")[2]
    return int(line.split()[9])


def measure(job: Json) -> Json:
    workload, _ = ROWS[job["case"]]
    warm = dataclasses.replace(
        workload, options={**workload.options, "warmup_rounds": WARMUP_ROUNDS}
    )
    options = warm.incast_options(job)
    link = DEEP if job["stack"] == STOCK else LINK
    with (
        star(link, stack_of(job), workload.senders) as network,
        network.client("incast", **options) as run,
    ):
        before = _frames_sent(network.receiver)
        result = run.result()
        # Each connection ends with a reset.
        sent = _frames_sent(network.receiver) - before - result["connections"]
    rounds = WARMUP_ROUNDS + len(result["round_us"])
    return workloads.figures(result) | {"segments_a_round": sent / rounds}


def _ratio(stacks: Json) -> float | None:
    if not {STOCK, STACK} <= stacks.keys():
        return None
    return float(stacks[STACK]["segments_a_round"] / stacks[STOCK]["segments_a_round"])


def judge(results: Cases) -> Iterator[Verdict]:
    for case, stacks in results.items():
        if not (found := stacks.get(STACK)):
            continue
        gbps, resent = found["goodput_mbps"] / 1000, found["retransmitted_percent"]
        for what, figure, relation, target in (
            ("Gbit/s", gbps, ">=", ROWS[case][1]),
            ("% retransmitted", resent, "<=", MOST_RETRANSMITTED_PERCENT),
            ("segments sent / stock's", _ratio(stacks), "<=", MOST_SEGMENTS),
        ):
            if figure is not None:
                what = f"{STACK} {what}"
                yield workloads.verdict(PART, case, what, figure, relation, target)


def _table(results: Cases) -> Table:
    rows = []
    for case, stacks in results.items():
        stock, ours = (
            stacks[name]["goodput_mbps"] / 1000 if name in stacks else None
            for name in (STOCK, STACK)
        )
        resent = stacks.get(STACK, {}).get("retransmitted_percent")
        rows.append([case, stock, ours, resent, _ratio(stacks)])
    header = ["Gbit/s", "Stock, deep port", STACK, "% retransmitted", "Segments sent"]
    note = f"Segments sent are the receiver's, over stock's. {tally(judge(results))}"
    return Table(header, rows, note)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("100 Gbit/s with cards: 20 us, a 1 MB port, an 8 MB block")
    return judge(results)


def _excerpt(data: Json) -> Table:
    table = _table(select(data[KEY], CASES))
    return table.only("Stock, deep port", STACK, "Segments sent")


TABLES = {PART: _excerpt}
