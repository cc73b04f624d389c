# SPDX-License-Identifier: GPL-2.0-only
"""Messages between all hosts at high load, and how much each is slowed down.

A message's slowdown is its time over its time on an idle network.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dclib import topo
from dclib.fabric import Fabric, Host, Port
from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import MSS, Link, star
from dclib.stacks import Stack
from dclib.traffic import Result, Traffic, percentile, towards

LINK = Link(buffer=150_000, threshold=30_000, jitter_us=0)
# Each kind of message, and the sizes from and below which it has.
KINDS = {"short": (0, 10_000), "medium": (10_000, 100_000), "long": (100_000, math.inf)}
_REQUEST_BYTES = 32
_SOURCE_PORT = 20000  # so that ECMP chooses alike under every stack


@dataclass(frozen=True)
class Load:
    sizes: str = "w4"
    messages: int = 4000
    share: float = 0.7  # of what the network can carry
    rpc: bool = False
    link: Link = LINK
    fabric: str = "star:hosts=8"
    to_one: bool = False  # all messages go to the first host
    time_limit_s: float = 60
    watch_s: float = 0  # with to_one, for how long to measure Outcome.long_percent


@dataclass
class Outcome:
    # Each message's size and slowdown, which is infinite if it did not arrive.
    slowdowns: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    retransmitted: int = 0  # bytes
    drops: int = 0
    # Of the first host's link, what long messages got while it was watched.
    long_percent: float | None = None

    def of(self, kind: str) -> list[float]:
        least, below = KINDS[kind]
        return [slowdown for size, slowdown in self.slowdowns if least <= size < below]

    def percentile(self, kind: str, percent: float) -> float:
        return percentile(self.of(kind), percent)

    @property
    def retransmitted_percent(self) -> float:
        done = sum(size for size, slowdown in self.slowdowns if slowdown < math.inf)
        return 100 * self.retransmitted / max(done, 1)


def _links_between(fabric: Fabric, one: Host, other: Host) -> int:
    reached, links = {fabric.switches.index(one.switch)}, 2
    while fabric.switches.index(other.switch) not in reached:
        reached |= {n for s in reached for n in fabric.topology.neighbours(s)}
        links += 1
    return links


def _frame_bytes(size: int) -> int:
    return size + math.ceil(size / MSS) * (FRAME - MSS)


def _idle_us(load: Load, size: int, links: int) -> float:
    """Only the sender's link takes time to serialize: idle ports cut through."""

    def one_way_us(size: int) -> float:
        delay_us = links * _delay_us(load.link) + load.link.jitter_us / 2
        return delay_us + _frame_bytes(size) * 8e6 / load.link.rate

    return one_way_us(size) + load.rpc * one_way_us(_REQUEST_BYTES)


def _delay_us(link: Link) -> float:
    """Of each cable, so that a star has the link's round trip."""
    return (link.rtt_us - link.jitter_us) / 4


@contextlib.contextmanager
def network(load: Load, stack: Stack, seed: int = 1) -> Iterator[Fabric]:
    """Every host receives, so all get credit if the stack's receiver has it."""
    link, topology = load.link, topo.parse(load.fabric)
    with Fabric(
        topology,
        Port(link.rate, link.buffer, link.threshold, _delay_us(link), stack.queue),
        jitter_us=link.jitter_us,
        seed=seed,
        cards=link.cards,
        receivers=topology.host_count,
    ) as fabric:
        dataclasses.replace(stack, receiver=None).apply(fabric)
        if stack.receiver:
            for host in fabric.hosts:
                host.ns.sysctl(stack.receiver.credit_sysctls(fabric))
        yield fabric


def _capacity(fabric: Fabric) -> float:
    """How many links' worth of uniform traffic a fabric can carry."""
    hosts = fabric.topology.host_count
    if not fabric.switches[1:]:
        return hosts
    # Of all pairs of hosts, this share leads from one half to the other.
    crossing = (hosts // 2) * (hosts - hosts // 2) / (hosts * (hosts - 1))
    return min(hosts, fabric.topology.bisection() / crossing)


def _carried(fabric: Fabric, seconds: float) -> int:
    """Wait, and return the bytes that the first host's port sent meanwhile."""
    port = fabric.port_to(fabric.hosts[0])
    before = port.stats()["bytes"]
    time.sleep(seconds)
    return int(port.stats()["bytes"] - before)


def _long_percent(load: Load, result: Result, carried: int) -> float:
    """A lower bound: each shorter message that had begun counts as carried."""
    shorter = sum(
        _frame_bytes(message["size"])
        for message in result["messages"]
        if message["size"] < KINDS["long"][0]
        and message["start_us"] < load.watch_s * 1e6
    )
    return 100 * max(carried - shorter, 0) * 8 / (load.link.rate * load.watch_s)


def play(load: Load, stack: Stack, seeds: Iterable[int] = (1,)) -> Outcome:
    """Of a stack for the receiver alone, only the receiving sockets run that."""
    outcome = Outcome()
    receiving = {"congestion": stack.receiver.congestion} if stack.receiver else {}
    server, client = ({}, receiving) if load.rpc else (receiving, {})
    for seed in seeds:
        with (
            network(load, stack, seed) as fabric,
            Traffic(fabric.hosts, ipv6=False, **server) as traffic,
        ):
            pairs = [(a, b) for a, b in itertools.permutations(fabric.hosts, 2)]
            links = _capacity(fabric)
            if load.to_one:
                pairs, links = [(h, fabric.hosts[0]) for h in fabric.hosts[1:]], 1
            run = traffic.messages(
                pairs,
                sizes=load.sizes,
                messages=load.messages,
                rate=f"{round(links * load.link.rate * load.share / 1000)}kbit",
                rpc=load.rpc,
                time_limit_us=load.time_limit_s * 1e6,
                seed=seed,
                source_port=_SOURCE_PORT,
                **client,
            ).start()
            carried = _carried(fabric, load.watch_s) if load.watch_s else 0
            result = run.result()
            hops = [_links_between(fabric, *pair) for pair in pairs]
            queues = (q for s in fabric.switches for q in s.stats().values())
            outcome.drops += sum(queue["drops"] for queue in queues)
        outcome.retransmitted += result["retransmitted_bytes"]
        outcome.retransmitted += result["client_retransmitted_bytes"]
        if load.watch_s:
            outcome.long_percent = _long_percent(load, result, carried)
        for message in result["messages"]:
            size, us = message["size"], message["elapsed_us"]
            idle_us = _idle_us(load, size, hops[message["server"]])
            outcome.slowdowns.append((size, math.inf if us is None else us / idle_us))
    return outcome


def downloads_beside_calls(
    link: Link, stack: Stack, downloads: int
) -> tuple[float, float]:
    """Long flows' percentage of the link, and the p90 of short calls, in us."""
    # As long as the link needs for 12.5 MB, of which the first third is left out.
    duration_us = 1e14 / link.rate
    with star(link, stack, downloads + 1) as net, Traffic(net.senders) as traffic:
        server, *sources = net.senders
        flows = traffic.long(
            towards(net.receiver, sources),
            warmup_us=duration_us / 3,
            duration_us=duration_us,
        )
        calls = traffic.rr(
            server,
            net.receiver,
            rounds=10**6,
            response=500,
            gap_us=1000,
            time_limit_us=duration_us,
        ).start()
        percent = 100 * flows.result()["goodput_mbps"] / link.limit_mbps
        return percent, percentile(calls.result()["round_us"], 90)
