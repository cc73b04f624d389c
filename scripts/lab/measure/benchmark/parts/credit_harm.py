# SPDX-License-Identifier: GPL-2.0-only
"""What rx_credit costs where there is no incast.  One seed."""

import socket
import threading
import time
from collections.abc import Callable, Iterator

from dclib.scenarios.bottleneck import Link, Star, star
from dclib.stacks import DCTCP_EXT
from dclib.traffic import Result, Traffic, percentile
from lab.measure.benchmark import workloads
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import KB, MB, Verdict, tally
from lab.measure.fabrics import stack_of
from lab.measure.report import Json, Table

PART = "credit-harm"
KEY = "credit_harm"
MOST_HARM = 0.02
LINK = Link(buffer=600 * KB, threshold=30 * KB)
FAR = Link(10**8, 20_000, 600 * KB, 100 * KB)


def _figures(result: Result) -> Json:
    times = result.get("round_us")
    return {
        "goodput_mbps": result["goodput_mbps"],
        "p99_us": percentile(times, 99) if times else None,
    }


def _long(flows: int) -> Callable[[Star], Result]:
    return lambda network: network.long(flows=flows, duration_us=40_000)


def _ping_pong(network: Star) -> Result:
    with Traffic(network.senders) as traffic:
        return traffic.rr(network.senders[0], network.receiver, rounds=500).result()


def _far(network: Star) -> Result:
    return network.incast(senders=2, rounds=3)


def _slow_reader(network: Star) -> Result:
    """64 KB are read each 2 ms, which is a quarter of what the link carries."""
    sender, times = network.senders[0], []
    with sender.ns.enter():
        listener = socket.create_server((sender.addr, 0))
    with network.receiver.ns.enter():
        sink = socket.create_connection(listener.getsockname())
    with listener, sink, listener.accept()[0] as source:
        thread = threading.Thread(target=source.sendall, args=(bytes(4 * MB),))
        thread.start()
        for _ in range(4 * MB // (64 * KB)):
            start = time.monotonic()
            time.sleep(0.002)
            sink.recv(64 * KB, socket.MSG_WAITALL)
            times.append((time.monotonic() - start) * 1e6)
        thread.join()
    return {"goodput_mbps": 4 * MB * 8 / sum(times), "round_us": times}


def _one_wakes(network: Star) -> Result:
    """The last of the connections sends 64 KB now and then, unasked."""
    pairs = [(network.senders[0], network.receiver)]
    with Traffic(network.senders) as traffic:
        traffic.incast(pairs, senders=9999)
        one = traffic.incast(pairs, block=64 * KB, unasked=True, rounds=50, gap_us=5000)
        time.sleep(2)
        return one.result()


WORKLOADS = {
    "one flow": _long(1),
    "four long flows": _long(4),
    "ping-pong": _ping_pong,
    "a slow reader": _slow_reader,
    "a 20 ms path": _far,
    "one of 10,000 wakes": _one_wakes,
}
CASES = dict.fromkeys(WORKLOADS, (DCTCP_EXT, "credit"))


def measure(job: Json) -> Json:
    workload = WORKLOADS[job["case"]]
    with star(FAR if workload is _far else LINK, stack_of(job), 4) as network:
        return _figures(workload(network))


def judge(results: Cases) -> Iterator[Verdict]:
    least = 100 * (1 - MOST_HARM)
    yield from workloads.against(PART, results, "credit", DCTCP_EXT, least)
    for case, stacks in results.items():
        if len(stacks) == 2 and stacks["credit"]["p99_us"]:
            on, off = stacks["credit"]["p99_us"], stacks[DCTCP_EXT]["p99_us"]
            most = off * (1 + MOST_HARM)
            yield workloads.verdict(PART, case, "credit p99, us", on, "<=", most)


def _table(results: Cases) -> Table:
    rows = [
        [case]
        + [
            stacks.get(name, {}).get(figure)
            for figure in ("goodput_mbps", "p99_us")
            for name in (DCTCP_EXT, "credit")
        ]
        for case, stacks in results.items()
    ]
    header = ["Case", "Mbit/s, off", "Mbit/s, on", "p99 us, off", "p99 us, on"]
    return Table(header, rows, tally(judge(results)))


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("dctcp_ext without an incast, with rx_credit off and on")
    return judge(results)


def _excerpt(data: Json) -> Table:
    shown = "one flow", "ping-pong", "one of 10,000 wakes"
    table = _table(select(data[KEY], {case: CASES[case] for case in shown}))
    return Table(table.header, table.rows)


TABLES = {PART: _excerpt}
