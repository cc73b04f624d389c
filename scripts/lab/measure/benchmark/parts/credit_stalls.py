# SPDX-License-Identifier: GPL-2.0-only
"""How many rounds stall with rx_credit, of 500 from ten fresh starts."""

from collections.abc import Iterator, Sequence

from dclib.scenarios.bottleneck import star
from dclib.traffic import Result
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import Verdict, tally
from lab.measure.benchmark.workloads import Workload
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table

PART = "credit-stalls"
KEY = "credit_stalls"
WORKLOADS = {
    "47 senders": Workload(47),
    "400 senders": Workload(400),
    "1000 senders": Workload(1000),
    "200 that vary": Workload(200, {"vary": 100}),
    "200 that vary and think": Workload(200, {"vary": 100, "think_us": 2000}),
}
CASES = dict.fromkeys(WORKLOADS, ("receiver_only", "credit"))
# The defaults of --seeds and --rounds make ten starts of fifty rounds.
STARTS_A_SEED, ROUNDS_A_ROUND = 2, 5
# A round needs 9 ms, and stock TCP's shortest timeout is 200.
STALL_US = 100_000
MOST_PERCENT = 100 / 500


def summarise(runs: Sequence[Result], rounds: int) -> Json:
    """Rounds that the time limit cut off, or kept from starting, count as stalled."""
    prompt = [[us < STALL_US for us in run["round_us"]] for run in runs]
    elapsed_us = sum(run["elapsed_us"] for run in runs)
    return {
        "starts": len(runs),
        "rounds": len(runs) * rounds,
        "stalled": sum(rounds - sum(each) for each in prompt),
        "stalled_first": sum(not any(each[:1]) for each in prompt),
        "goodput_mbps": 8 * sum(run["bytes"] for run in runs) / elapsed_us,
    }


def measure(job: Json) -> Json:
    workload, rounds = WORKLOADS[job["case"]], ROUNDS_A_ROUND * job["rounds"]
    options = workload.incast_options({"rounds": rounds})
    options["time_limit_us"] = rounds * 10 * STALL_US
    runs = []
    for seed in range(1, STARTS_A_SEED * job["seeds"] + 1):
        with star(workload.link, stack_of(job), workload.senders, seed=seed) as network:
            runs.append(network.incast(**options))
    return summarise(runs, rounds)


def judge(results: Cases) -> Iterator[Verdict]:
    for case, name, found in workloads.each(results):
        what, percent = f"{name} % stalled", 100 * found["stalled"] / found["rounds"]
        yield workloads.verdict(PART, case, what, percent, "<=", MOST_PERCENT)


def _table(results: Cases) -> Table:
    rows = [
        [case, name, f"{f['stalled']} of {f['rounds']}"]
        + [f"{f['stalled_first']} of {f['starts']}", f["goodput_mbps"]]
        for case, name, f in workloads.each(results)
    ]
    header = ["Case", "Stack", "Rounds that stall", "First rounds", "Mbit/s"]
    note = f"A round stalls if it takes {STALL_US // 1000} ms. {tally(judge(results))}"
    return Table(header, rows, note)


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("Rounds that stall, with the first of each start")
    return judge(results)


def _excerpt(data: Json) -> Table:
    shown = "1000 senders", "200 that vary and think"
    table = _table(select(data[KEY], {case: CASES[case] for case in shown}))
    return table.only("Stack", "Rounds that stall")


TABLES = {PART: _excerpt}
