# SPDX-License-Identifier: GPL-2.0-only
"""rx_credit on all hosts, at the receiver alone, and for a bystander.  One seed."""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dclib import topo
from dclib.fabric import Fabric, Port
from dclib.scenarios.bottleneck import Link
from dclib.stacks import DCTCP_EXT
from dclib.traffic import Traffic, towards
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import KB, MB, Verdict, tally
from lab.measure.benchmark.workloads import Workload
from lab.measure.fabrics import set_trunks, stack_of
from lab.measure.report import Json, Table, cell, short_label

PART = "credit"
DEEP = Link(buffer=600 * KB, threshold=30 * KB)
FAST = Link(10**10, 30, 200 * KB, 96 * KB)
VARYING = {"vary": 100}
THINKING = VARYING | {"think_us": 2000}
UNASKED = {"unasked": True}
WARM = {"warmup_rounds": 1}


class Row(NamedTuple):
    workload: Workload
    least_mbps: float  # at least 97% of what the manual has shown
    most_resent_percent: float | None = None


ALL_HOSTS = {
    "8 senders": Row(Workload(8), 925, 1),
    "47 senders": Row(Workload(47), 925, 1),
    "100 senders": Row(Workload(100), 925, 1),
    "400 senders": Row(Workload(400), 907, 1),
    "1000 senders": Row(Workload(1000), 880, 1),
    "5000 senders, 5 MB": Row(Workload(5000, block=5 * MB, most_rounds=3), 888, 1),
    "200 that vary and think": Row(Workload(200, THINKING), 880, 2),
    "200 unasked": Row(Workload(200, UNASKED), 880, 2),
    "200 unasked, after 3 rounds": Row(
        Workload(200, UNASKED | {"warmup_rounds": 3}), 889, 2
    ),
    "200 on new connections": Row(Workload(200, {"reconnect": True}), 850, 2),
    "400 into 600 KB": Row(Workload(400, link=DEEP), 915, 1),
    "64 at 10 Gbit/s": Row(Workload(64, link=FAST, block=4 * MB), 9300, 1),
    "256 at 10 Gbit/s": Row(Workload(256, link=FAST, block=4 * MB), 9100, 1),
    "1000 at 10 Gbit/s": Row(Workload(1000, link=FAST, block=4 * MB), 8630, 1),
}
RECEIVER_ONLY = {
    "1 stock sender": Row(Workload(1, WARM), 925, 1),
    "47 stock senders": Row(Workload(47, WARM), 915, 1),
    "400 stock senders": Row(Workload(400, WARM), 910, 1),
    "1000 stock senders": Row(Workload(1000, WARM), 899, 1),
    "200 stock that vary": Row(Workload(200, WARM | VARYING), 892, 5),
    "200 stock that vary and think": Row(Workload(200, WARM | THINKING), 803),
    "47 stock, unasked": Row(Workload(47, UNASKED), 43),
    "47 stock, the first round": Row(Workload(47, most_rounds=1), 912),
}
# The stack that is judged comes last.
GROUPS = {
    "credit_all": (ALL_HOSTS, ("cubic_tuned", "dctcp_tuned", DCTCP_EXT, "credit")),
    "credit_receiver": (RECEIVER_ONLY, ("cubic_tuned", "cubic", "receiver_only")),
}
TITLES = {
    "credit_all": "rx_credit and dctcp_ext on all hosts",
    "credit_receiver": "rx_credit at the receiver alone, after a first round",
}
NOT_IN_MANUAL = {
    "100 senders",
    "200 unasked, after 3 rounds",
    "64 at 10 Gbit/s",
    "1 stock sender",
    "200 stock that vary",
}

BYSTANDER = {"bystander": ("dctcp_tuned", DCTCP_EXT, "credit", "receiver_only")}
TRUNK = Port(4 * 10**9, 2 * MB, 120 * KB)
LEAST_BYSTANDER_MBPS = {"long": 928, "incast": 902}


def measure(job: Json) -> Json:
    return (ALL_HOSTS | RECEIVER_ONLY)[job["case"]].workload.measure(job)


def measure_bystander(job: Json) -> Json:
    """A long flow and a 400-sender incast, from one rack to another."""
    stack, link = stack_of(job), Link()
    port = Port(link.rate, link.buffer, link.threshold, 10, stack.queue)
    trunk = dataclasses.replace(TRUNK, queue=stack.queue)
    racks = topo.parse("clos:leaves=2,spines=1,hosts=24")
    with Fabric(racks, port, jitter_us=link.jitter_us) as fabric:
        stack.apply(fabric)
        set_trunks(fabric, trunk)
        receiver, neighbour = fabric.hosts[:2]
        source, *senders = fabric.hosts[24:]
        with Traffic([source, *senders]) as traffic:
            flow = traffic.long(
                [(source, neighbour)], warmup_us=10_000, duration_us=50_000
            )
            incast = traffic.incast(
                towards(receiver, senders), senders=400, time_limit_us=50_000
            )
            flow.start()
            time.sleep(0.005)
            beside = incast.result()["goodput_mbps"]
            return {"long_mbps": flow.result()["goodput_mbps"], "incast_mbps": beside}


def judge(key: str, results: Cases) -> Iterator[Verdict]:
    rows, (*_, stack) = GROUPS[key]
    for case, stacks in results.items():
        row = rows[case]
        if not (found := stacks.get(stack)):
            continue
        mbps, what = found["goodput_mbps"], f"{stack} Mbit/s"
        yield workloads.verdict(PART, case, what, mbps, ">=", row.least_mbps)
        resent, most = found["retransmitted_percent"], row.most_resent_percent
        if most is not None and resent is not None:
            what = f"{stack} % retransmitted"
            yield workloads.verdict(PART, case, what, resent, "<=", most)


def judge_bystander(results: Cases) -> Iterator[Verdict]:
    for case, stacks in results.items():
        for name in sorted(stacks.keys() & {"credit", "receiver_only"}):
            for flow, least in LEAST_BYSTANDER_MBPS.items():
                what, mbps = f"{name} {flow} Mbit/s", stacks[name][f"{flow}_mbps"]
                yield workloads.verdict(PART, case, what, mbps, ">=", least)


def _cases(key: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(*GROUPS[key])


def _table(key: str, results: Cases) -> Table:
    verdicts = list(judge(key, results))
    missed = [
        f"{v.where} ({cell(v.figure)} for {v.target:g})" for v in verdicts if not v.met
    ]
    note = tally(verdicts) + f" Missed: {'; '.join(missed)}." * bool(missed)
    return workloads.table(results, note)


def _bystander_table(results: Cases) -> Table:
    rows = [
        [short_label(name), found["long_mbps"], found["incast_mbps"]]
        for name, found in results["bystander"].items()
    ]
    return Table(["Stack", "Long flow, Mbit/s", "Incast, Mbit/s"], rows)


def run(session: Session) -> Iterator[Verdict]:
    for key, title in TITLES.items():
        if results := session.compare(key, measure, _cases(key)):
            _table(key, results).show(title)
        yield from judge(key, results)
    if results := session.compare("credit_bystander", measure_bystander, BYSTANDER):
        _bystander_table(results).show("A long flow that shares a trunk with incast")
    yield from judge_bystander(results)


def _excerpt(saved: Cases, cases: Mapping[str, Sequence[str]]) -> Table:
    results = select(saved, cases)
    return workloads.table(
        {case.replace("unasked", "unsolicited"): results[case] for case in results}
    )


def _all_hosts(data: Json) -> Table:
    """On the deep and the fast link, the manual has the other stacks from the grid."""
    cases = {
        case: ("dctcp_tuned", DCTCP_EXT, "credit")
        if row.workload.link not in (DEEP, FAST)
        else ("credit",)
        for case, row in ALL_HOSTS.items()
        if case not in NOT_IN_MANUAL
    }
    return _excerpt(data["credit_all"], cases)


def _receiver(data: Json) -> Table:
    cases = _cases("credit_receiver")
    shown = {case: cases[case] for case in cases if case not in NOT_IN_MANUAL}
    return _excerpt(data["credit_receiver"], shown)


def _headline(data: Json) -> Table:
    rows = {}
    for count in 47, 400, 1000:
        every = data["credit_all"][f"{count} senders"]
        alone = data["credit_receiver"][f"{count} stock senders"]
        rows[f"{count} senders"] = {
            "Stock cubic": alone["cubic"],
            "Tuned dctcp": every["dctcp_tuned"],
            "Receiver only": alone["receiver_only"],
            "dctcp_ext, no credit": every[DCTCP_EXT],
            "All hosts": every["credit"],
        }
    return workloads.table(rows)


TABLES = {
    "headline": _headline,
    "credit-all": _all_hosts,
    "credit-receiver": _receiver,
    "credit-bystander": lambda data: _bystander_table(
        select(data["credit_bystander"], BYSTANDER)
    ),
}
