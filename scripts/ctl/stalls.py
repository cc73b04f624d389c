# SPDX-License-Identifier: GPL-2.0-only
"""Watching connections wait out the kernel's 200 ms timeout.

The stock counters do not say on which paths timeouts happen, and a receiver's
show none at all. But a stall lasts 200 ms, so sampling every socket several
times in that span catches each one. Nothing here needs a module, or root.
"""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass

from . import namespaces, observe, sockets
from .namespaces import Namespace
from .sockets import Info, Socket

# Enough for ten stalls in a row.
GLANCE_S = 2.0
# One or two can be bad luck on any network.
LEAST = 3
_PERIOD_S = 0.05
# Longer than a delayed ACK's 40 ms, and seen by two samples of a stall.
_SILENCE_MS = 100
# When a sender's timer fires: its floor, and the timer wheel's rounding.
_TIMEOUT_MS = (195, 260)
# Listing a namespace's sockets walks the whole host's table. Of a node's hundreds
# only so many are sampled: those whose counters show the most signs of loss.
_MOST_SPACES = 8
_CHOICE_S = 0.5
_SIGNS = ("TCPTimeouts", "TCPLossProbes", "TCPOFOQueue")
_COUNTERS = ("OutSegs", "RetransSegs", *_SIGNS)

Counters = dict[Namespace, Counter[str]]


@dataclass
class Flow:
    space: Namespace
    sock: Socket  # as last seen
    seen_at: float
    sending: int = 0
    receiving: int = 0
    _stalled: Info | None = None  # where the present silence was first seen
    _had_holes: bool = False  # in the data that last arrived

    @property
    def stalls(self) -> int:
        return self.sending + self.receiving

    def update(self, sock: Socket, time_s: float) -> None:
        elapsed_ms, self.seen_at = (time_s - self.seen_at) * 1000, time_s
        last, now, self.sock = self.sock.info, sock.info, sock
        # A stall counts once a retransmission has ended it. A peer that is
        # down never does, and a slow ACK needs none.
        if self._stalled and now.bytes_acked > self._stalled.bytes_acked:
            self.sending += now.retransmits > self._stalled.retransmits
            self._stalled = None
        two_round_trips_ms = now.min_rtt_us / 500
        if now.unacked and now.since_sent_ms >= max(_SILENCE_MS, two_round_trips_ms):
            self._stalled = self._stalled or now

        # A pause in arriving data may be the application's, unless it lasts as
        # long as a timeout and there are holes next to it. Samples that are far
        # apart must have seen the silence, or any hole would count.
        holes = now.out_of_order > last.out_of_order
        if holes or now.bytes_received > last.bytes_received:
            least = min(last.since_data_ms, last.since_sent_ms)
            most = least + elapsed_ms - now.since_data_ms
            fits = _SILENCE_MS <= least <= _TIMEOUT_MS[1] and most >= _TIMEOUT_MS[0]
            self.receiving += fits and (holes or self._had_holes)
            self._had_holes = holes

    def close(self) -> None:
        """The connection is gone: within a timeout's reach, that ended its stall."""
        last = self.sock.info
        if self._stalled and last.retransmits == self._stalled.retransmits:
            self.sending += last.since_sent_ms >= _TIMEOUT_MS[0] - _PERIOD_S * 1000


@dataclass
class Watch:
    seconds: float
    connections: int
    flows: list[Flow]  # those that stalled on a short path
    far: int  # stalls on the other paths
    counters: dict[str, int]  # the growth of the kernel's

    @property
    def sending(self) -> int:
        return sum(flow.sending for flow in self.flows)

    @property
    def receiving(self) -> int:
        return sum(flow.receiving for flow in self.flows)

    @property
    def stalls(self) -> int:
        return self.sending + self.receiving


def _stock_counters() -> Counter[str]:
    found: dict[str, int] = {}
    for rows in map(observe.proc_net, ("snmp", "netstat")):
        for keys, values in zip(rows[::2], rows[1::2]):
            if keys[0].startswith("Tcp"):
                found.update(zip(keys[1:], map(int, values[1:])))
    return Counter({key: found[key] for key in _COUNTERS})


def _growth(before: Counters) -> Counters:
    after = namespaces.visit(list(before), _stock_counters)
    return {space: after[space] - before[space] for space in after}


def _suspects(before: Counters) -> list[Namespace]:
    grown = _growth(before)
    signs = {space: sum(grown[space][key] for key in _SIGNS) for space in grown}
    return sorted(signs, key=signs.__getitem__, reverse=True)[:_MOST_SPACES]


def _sample(before: Counters, seconds: float) -> tuple[int, list[Flow]]:
    """How many connections there were, and those of them that stalled."""
    flows: dict[Namespace, dict[int, Flow]] = {space: {} for space in before}
    spaces, ended, seen = list(before), [], 0
    start = chosen_at = time.monotonic()
    while True:
        now = time.monotonic()
        for space, socks in namespaces.visit(spaces, sockets.read).items():
            known, flows[space] = flows[space], {}
            for sock in socks:
                if sock.cookie in known or sock.outward:
                    seen += sock.cookie not in known
                    flow = known.pop(sock.cookie, None) or Flow(space, sock, now)
                    flow.update(sock, now)
                    flows[space][sock.cookie] = flow
            for flow in known.values():
                flow.close()
            ended += [flow for flow in known.values() if flow.stalls]
        if now - start >= seconds:
            rest = (flow for each in flows.values() for flow in each.values())
            return seen, ended + [flow for flow in rest if flow.stalls]
        # With very many sockets, take half of a CPU at most.
        spent = time.monotonic() - now
        time.sleep(max(min(_PERIOD_S, seconds) - spent, spent))
        if len(before) > _MOST_SPACES and (
            len(spaces) > _MOST_SPACES or now >= chosen_at + _CHOICE_S
        ):
            spaces, chosen_at = _suspects(before), time.monotonic()


def watch(spaces: list[Namespace], seconds: float) -> Watch:
    before = namespaces.visit(spaces, _stock_counters)
    connections, flows = _sample(before, seconds)
    grown = sum(_growth(before).values(), Counter[str]())
    if not grown["TCPTimeouts"] + grown["TCPLossProbes"]:
        for flow in flows:
            flow.sending = 0
    return Watch(
        seconds,
        connections,
        [flow for flow in flows if flow.stalls and flow.sock.near],
        sum(flow.stalls for flow in flows if not flow.sock.near),
        {key: grown[key] for key in _COUNTERS},
    )


def glance(spaces: list[Namespace]) -> Watch:
    """A short watch, or none if there is no connection to watch."""
    busy = any(sock.outward for _, sock in sockets.within(spaces))
    return watch(spaces, GLANCE_S if busy else 0)
