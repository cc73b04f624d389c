# SPDX-License-Identifier: GPL-2.0-only
"""In a guest: one run of a mix under one stack."""

import functools
import itertools
import random
import statistics
import time
from collections.abc import Sequence

from dclib.net import sharpen_timers, sockinfo
from dclib.scenarios.exchanges import PATIENCE_S, Action, Connection, Exchanges
from lab.measure.fabrics import stack_of
from lab.measure.mixes import network
from lab.measure.mixes.draw import UNSOLICITED, Kind, Tenant, draw
from lab.measure.mixes.network import Network
from lab.measure.report import Json

# A run is timed until it reaches one of these bounds. Half as much before that
# is its warm-up.
VOLUME = 8_000_000  # bytes
FAST_VOLUME = 16_000_000  # above 1 Gbit/s
MOST_EXCHANGES = 4000
LONGEST_S = 1.5
# The loop looks at its sockets at most once in this many bytes' time on the link.
# Waking for each packet would double the cost of a run.
NAP_BYTES = 6000
PIPELINE_DEPTH = 4


def _bytes(connections: Sequence[Connection]) -> int:
    return sum(c.inbound.delivered + c.outbound.delivered for c in connections)


class Player:
    """A tenant's connections."""

    def __init__(self, tenant: Tenant, loop: Exchanges) -> None:
        self.tenant = tenant
        self.loop = loop
        self.connections: list[Connection] = []
        self.exchanges = 0
        self._counted = 0

    def moved(self) -> int:
        """Bytes in both directions, since the clock was started."""
        return _bytes(self.connections) - self._counted

    def start_clock(self) -> None:
        self._counted = _bytes(self.connections)

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def busy(self) -> bool:
        return False

    def cost_ms(self, moved: int, seconds: float) -> float:
        raise NotImplementedError


class Bulk(Player):
    """Endless flows. Their cost is the time for a megabyte."""

    def __init__(self, tenant: Tenant, loop: Exchanges, net: Network) -> None:
        super().__init__(tenant, loop)
        peers = net.senders[-1:] if tenant.far else net.senders[:-1]
        near = net.neighbour if tenant.kind is Kind.NEIGHBOUR else None
        self.connections = loop.connect(peers, tenant.count, receiver=near)

    def start(self) -> None:
        kind = self.tenant.kind
        for connection in self.connections:
            if kind is Kind.FOREIGN:
                sockinfo.set_algorithm(connection.near, "cubic")
            if kind in (Kind.UPLOADS, Kind.DUPLEX):
                connection.outbound.flood()
            if kind is not Kind.UPLOADS:
                connection.inbound.flood()

    def stop(self) -> None:
        for connection in self.connections:
            self.loop.close(connection, reset=True)

    def cost_ms(self, moved: int, seconds: float) -> float:
        return 1e9 * seconds / max(moved, 1)


class Messages(Player):
    """Exchanges, again and again. Their cost is the mean time for one, or a round."""

    def __init__(
        self, tenant: Tenant, loop: Exchanges, net: Network, seed: str
    ) -> None:
        super().__init__(tenant, loop)
        hosts = net.senders if tenant.far else net.senders[:-1]
        self._peers = list(itertools.islice(itertools.cycle(hosts), tenant.count))
        self._pushed = tenant.kind in UNSOLICITED
        self._brief = tenant.kind in (Kind.RECONNECTS, Kind.VISITORS)
        if not self._brief:
            self.connections = loop.connect(self._peers, accepted=self._pushed)
        self._random = random.Random(seed)
        self._stopped = False
        self._begun: dict[object, float] = {}
        self._waits: list[float] = []

    def start(self) -> None:
        kind, everyone = self.tenant.kind, range(self.tenant.count)
        if kind in (Kind.FAN_OUT, Kind.RECONNECTS, Kind.PUSHES):
            self._round(everyone)
            return
        for _ in range(PIPELINE_DEPTH if kind is Kind.PIPELINES else 1):
            for number in everyone:
                self._pause([number])

    def start_clock(self) -> None:
        super().start_clock()
        self._waits.clear()

    def stop(self) -> None:
        self._stopped = True

    def busy(self) -> bool:
        return bool(self._begun)

    def cost_ms(self, moved: int, seconds: float) -> float:
        """0 if there was no exchange. One that never ended counts as far as it got."""
        now = time.monotonic()
        waits = self._waits + [now - begun for begun in self._begun.values()]
        return 1000 * statistics.fmean(waits or [0])

    def _up_to(self, most_us: float) -> float:
        return self._random.uniform(0, most_us / 1e6)

    def _pause(self, members: Sequence[int]) -> None:
        again = functools.partial(self._round, members)
        self.loop.after(self._up_to(2 * self.tenant.pause_us), again)

    def _round(self, members: Sequence[int]) -> None:
        if self._stopped:
            return
        token, left = object(), set(members)
        self._begun[token] = time.monotonic()

        def finished(number: int) -> None:
            left.remove(number)
            if not left:
                self._waits.append(time.monotonic() - self._begun.pop(token))
                self._pause(members)

        for number in members:
            self._exchange(number, functools.partial(finished, number))

    def _exchange(self, number: int, then: Action) -> None:
        tenant, loop = self.tenant, self.loop
        if self._brief:
            connection = loop.dial(self._peers[number], accepted=self._pushed)
            self.connections.append(connection)
        else:
            connection = self.connections[number]

        def done() -> None:
            self.exchanges += 1
            if self._brief:
                loop.close(connection, reset=True)
            then()

        scale = self._random.uniform(0.1, 1.9) if tenant.vary else 1
        size = round(tenant.size * scale)
        if self._pushed:
            loop.push(connection, size, done, receipt=tenant.reply)
        else:
            think_s = self._up_to(tenant.think_us)
            loop.fetch(connection, size, done, request=tenant.reply, think_s=think_s)


def _play(loop: Exchanges, net: Network, players: Sequence[Player]) -> list[Json]:
    site = net.site
    volume = FAST_VOLUME if site.mbit > 1000 else VOLUME

    def carry(part: float) -> float:
        """Run for this part of the bounds, and return the seconds taken."""
        size = loop.delivered + part * volume
        count = sum(p.exchanges for p in players) + part * MOST_EXCHANGES
        return loop.run(
            part * LONGEST_S,
            lambda: (
                loop.delivered >= size or sum(p.exchanges for p in players) >= count
            ),
        )

    net.set_paths(lossy=True)
    for player in players:
        player.start()
    carry(1 / 2)
    for player in players:
        player.start_clock()
    seconds = carry(1 / 4)
    if site.reroute_us:
        net.set_paths(lossy=True, rerouted=True)
    seconds += carry(3 / 4)
    moved = [player.moved() for player in players]
    for player in players:
        player.stop()
    loop.run(PATIENCE_S, lambda: not any(player.busy() for player in players))
    return [
        {"ms": p.cost_ms(count, seconds), "share": count * 8e-6 / seconds / site.mbit}
        for p, count in zip(players, moved, strict=True)
    ]


def measure(job: Json) -> Json:
    """The job's "seed" draws the mix, and its "attempt" the sizes, pauses and noise."""
    mix, attempt = draw(job["seed"]), job["attempt"]
    sharpen_timers()
    nap_s = NAP_BYTES * 8e-6 / mix.site.mbit
    with (
        network.build(mix.site, stack_of(job), attempt + 1) as net,
        Exchanges(net.receiver, ipv6=mix.site.ipv6, nap_s=nap_s) as loop,
    ):
        players = [
            Messages(tenant, loop, net, f"{attempt} {number}")
            if tenant.size
            else Bulk(tenant, loop, net)
            for number, tenant in enumerate(mix.tenants)
        ]
        tenants = _play(loop, net, players)
        counters = net.receiver.ns.counters("rx_credit")
        hosts = [host.ns.snmp() for host in net.fabric.hosts]
        ports = [p for switch in net.fabric.switches for p in switch.stats().values()]
        return {
            "tenants": tenants,
            "drops": sum(port["drops"] for port in ports),
            "timeouts": sum(snmp["TcpExtTCPTimeouts"] for snmp in hosts),
            "tail_probes": sum(snmp["TcpExtTCPLossProbes"] for snmp in hosts),
            "counters": {name: count for name, count in counters.items() if count},
        }
