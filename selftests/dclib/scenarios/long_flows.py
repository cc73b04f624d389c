# SPDX-License-Identifier: GPL-2.0-only
"""Long-flow scenarios and what they must show, for tests and benchmarks alike.

All but the lasting one run at 1 Gbit/s and 80 us into a 150 KB port.
"""

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import STACKS, Stack
from dclib.traffic import Result, jain, percentile

Figures = dict[str, float]

LINK = Link(buffer=150 * 1024, threshold=30 * 1024)
LINK_K20 = dataclasses.replace(LINK, threshold=20 * FRAME)
SLOW_LINK = Link(10**8, 400, 38_000, 9000)
MS = 1000


@dataclass(frozen=True)
class Scenario:
    summary: str
    run: Callable[[Stack, int], Figures]  # with a stack and a seed
    at_least: Mapping[str, float]
    at_most: Mapping[str, float] = field(default_factory=dict)


def _figures(result: Result, link: Link = LINK) -> Figures:
    return {
        "goodput_mbps": result["goodput_mbps"],
        "percent_of_limit": 100 * result["goodput_mbps"] / link.limit_mbps,
        "retransmitted_percent": (
            100 * result["retransmitted_bytes"] / max(result["bytes"], 1)
        ),
        "jain": jain([flow["goodput_mbps"] for flow in result["flows"]]),
    }


def _many_flows(stack: Stack, seed: int) -> Figures:
    """The path and its buffer hold about 110 packets, for 400 flows."""
    with star(LINK, stack, 400, seed=seed) as network:
        result = network.long(flows=400, warmup_us=100 * MS, duration_us=500 * MS)
    return _figures(result)


def _thousands(stack: Stack, seed: int) -> Figures:
    with star(LINK, stack, 16, seed=seed) as network:
        result = network.long(flows=2000, warmup_us=400 * MS, duration_us=1400 * MS)
    return _figures(result)


def _lasting(stack: Stack, seed: int) -> Figures:
    """100 flows share a port with room for 25 packets, for ten seconds."""
    times = {"warmup_us": 2000 * MS, "duration_us": 10_000 * MS}
    counts = []
    built = star(SLOW_LINK, stack, 4, seed=seed)
    with built as network, network.client("long", flows=100, **times) as run:
        run.start()
        time.sleep(2)
        for _ in range(32):
            snmp = [host.ns.snmp() for host in network.senders]
            counts.append([sum(each[key] for each in snmp) for key in _SEGMENTS])
            time.sleep(0.25)
        result = run.result()
    worst = max(
        100 * (resent - resent_before) / (sent - sent_before)
        for (resent_before, sent_before), (resent, sent) in zip(counts, counts[1:])
    )
    return _figures(result, SLOW_LINK) | {"worst_quarter_second_percent": worst}


def _two_flows(stack: Stack, seed: int) -> Figures:
    with star(LINK_K20, stack, 2, seed=seed) as network:
        result, queue = network.long_with_queue(50 * MS, 450 * MS)
    return _figures(result) | {"p99_queue_packets": percentile(queue, 99)}


def _late_joiner(stack: Stack, seed: int, *, tso: bool) -> Figures:
    """The second flow starts at 50 ms. Shares count from 100 to 300 ms."""
    with star(LINK_K20, stack, 2, seed=seed, tso=tso) as network:
        result = network.long(
            stagger_us=50 * MS,
            duration_us=300 * MS,
            warmup_us=100 * MS,
            interval_us=100 * MS,
        )
    shares = [sum(flow["interval_mbps"][1:3]) for flow in result["flows"]]
    return _figures(result) | {"jain": jain(shares)}


def _beside_dctcp(stack: Stack, seed: int, *, stock_receiver: bool) -> Figures:
    with star(LINK_K20, stack, 2, seed=seed) as network:
        stock = network.senders[:1] + [network.receiver] * stock_receiver
        STACKS["dctcp"].apply(network.fabric, stock)
        return _figures(network.long(warmup_us=50 * MS, duration_us=250 * MS))


_SEGMENTS = "TcpRetransSegs", "TcpExtTCPOrigDataSent"
_FAIR = {"jain": 0.95}

SCENARIOS = {
    "hundreds": Scenario(
        "400 flows",
        _many_flows,
        at_least={"goodput_mbps": 900, "jain": 0.85},
        at_most={"retransmitted_percent": 1},
    ),
    "thousands": Scenario(
        "2000 flows", _thousands, at_least={"goodput_mbps": 900, "jain": 0.85}
    ),
    "lasting": Scenario(
        "100 flows, 100 Mbit/s, 10 s",
        _lasting,
        at_least={"percent_of_limit": 95, "jain": 0.9},
        at_most={"worst_quarter_second_percent": 5},
    ),
    "two_flows": Scenario(
        "2 flows",
        _two_flows,
        at_least={"percent_of_limit": 99},
        at_most={"p99_queue_packets": 25},
    ),
    "late_tso": Scenario(
        "a late joiner, TSO on", functools.partial(_late_joiner, tso=True), _FAIR
    ),
    "late_no_tso": Scenario(
        "a late joiner, TSO off", functools.partial(_late_joiner, tso=False), _FAIR
    ),
    "beside_dctcp": Scenario(
        "beside in-tree dctcp",
        functools.partial(_beside_dctcp, stock_receiver=False),
        _FAIR,
    ),
    "beside_and_into_dctcp": Scenario(
        "beside and into in-tree dctcp",
        functools.partial(_beside_dctcp, stock_receiver=True),
        _FAIR,
    ),
}
