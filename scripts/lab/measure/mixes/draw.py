# SPDX-License-Identifier: GPL-2.0-only
"""What a seed stands for: a site, and up to three tenants that share its receiver."""

import dataclasses
import enum
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from dclib.net.port import MTU
from lab import units

T = TypeVar("T")

JUMBO = 9000
FAR_US = 200, 1700
LEAST_PORT_FRAMES = 12
MOST_TOLD_MBIT = 400_000
MOST_ROUND_BYTES = 2_000_000


class Kind(enum.StrEnum):
    FAN_OUT = "fan-out"  # requests to all, then a wait for every answer
    RECONNECTS = "reconnects"  # the same, on new connections in each round
    POOL = "pool"  # each connection fetches by itself
    PIPELINES = "pipelines"  # the same, with several requests outstanding
    PUSHES = "pushes"  # all send together, unsolicited
    INGEST = "ingest"  # each sends by itself, unsolicited
    VISITORS = "visitors"  # the same, on a new connection each time
    SMALL_CALLS = "small calls"
    DOWNLOADS = "downloads"
    FOREIGN = "foreign downloads"  # on sockets that keep the stock algorithm
    UPLOADS = "uploads"
    DUPLEX = "duplex"  # bulk in both directions of each connection
    NEIGHBOUR = "neighbour"  # another host's downloads, over the rack's uplink


UNSOLICITED = {Kind.PUSHES, Kind.INGEST, Kind.VISITORS}
# Weights. The first tenant is always a crowd.
CROWDS = {
    Kind.FAN_OUT: 4,
    Kind.RECONNECTS: 1.5,
    Kind.POOL: 2,
    Kind.PIPELINES: 2,
    Kind.PUSHES: 1.5,
    Kind.INGEST: 1.5,
    Kind.VISITORS: 0.5,
}
OTHERS = {kind: weight / 2 for kind, weight in CROWDS.items()} | {
    Kind.SMALL_CALLS: 3,
    Kind.DOWNLOADS: 3,
    Kind.FOREIGN: 1.5,
    Kind.UPLOADS: 1.5,
    Kind.DUPLEX: 1,
    Kind.NEIGHBOUR: 1.5,
}


@dataclass(frozen=True)
class Site:
    mbit: int
    port: int  # bytes
    rtt_us: int
    far_us: int  # more RTT to the last sender
    reroute_us: int  # if not 0, the first sender moves that far off, and the last near
    uplink: int  # the rack's, as a multiple of mbit; 0 if all share one switch
    loss_percent: float  # of what the senders send
    mtu: int
    ipv6: bool
    cards: bool
    told_mbit: int  # 0 without --credit-rate
    speedless: bool  # the receiver's device reports no speed
    fifo: bool  # hosts send first in, first out, and not each flow in turn
    rmem_mb: int
    sender: str  # the stock algorithm
    advmss: int  # of the senders' routes, or 0
    half_upgraded: bool  # every other sender has dctcp_ext

    def __str__(self) -> str:
        told = units.show_rate(self.told_mbit * 1e6)
        features = {
            units.show_rate(self.mbit * 1e6): True,
            f"port {units.show_size(self.port)}": True,
            f"RTT {self.rtt_us} us": True,
            f"one host {self.far_us} us further": self.far_us,
            f"a reroute of {self.reroute_us} us": self.reroute_us,
            f"a {self.uplink}x uplink": self.uplink,
            f"{self.loss_percent}% loss": self.loss_percent,
            f"MTU {self.mtu}": self.mtu != MTU,
            "IPv6": self.ipv6,
            "cards": self.cards,
            f"told {told}": self.told_mbit not in (0, self.mbit),
            "the veth's own speed": not (self.told_mbit or self.speedless),
            "no known speed": self.speedless,
            "FIFO hosts": self.fifo,
            f"tcp_rmem {self.rmem_mb} MB": True,
            f"{self.sender} senders": True,
            f"advmss {self.advmss}": self.advmss,
            "half upgraded": self.half_upgraded,
        }
        return ", ".join(text for text, present in features.items() if present)


@dataclass(frozen=True)
class Tenant:
    kind: Kind
    count: int  # of connections
    far: bool = False  # bulk comes from the last sender, and a crowd includes it
    size: int = 0  # the mean of what a sender sends at a time; 0 for bulk
    reply: int = 100  # what the receiver sends for each: a request or a receipt
    vary: bool = False
    think_us: int = 0  # at most
    pause_us: int = 0  # between exchanges, on average

    def __str__(self) -> str:
        features = {
            f"{self.kind} x{self.count}": True,
            f"{self.size} bytes for {self.reply}": self.size,
            "varying": self.vary,
            f"think {self.think_us} us": self.think_us,
            f"pause {self.pause_us} us": self.pause_us,
            "far": self.far,
        }
        return ", ".join(text for text, present in features.items() if present)


@dataclass(frozen=True)
class Mix:
    site: Site
    tenants: tuple[Tenant, ...]


class _Dice(random.Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def spread(self, least: float, most: float) -> int:
        """Each doubling between the two is as likely as any other."""
        return round(least * math.pow(most / least, self.random()))

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]


def _site(dice: _Dice, shared_uplink: bool) -> Site:
    mbit = dice.pick({1000: 60, 10_000: 28, 25_000: 7, 100_000: 5})
    mtu = JUMBO if dice.chance(0.12) else MTU
    depth = {1000: 1, 10_000: 4, 25_000: 6, 100_000: 12}[mbit]
    told = dice.pick({1: 70, 0: 16, 0.1: 4, 0.4: 2, 0.5: 2, 2: 2, 10: 4})
    speedless = not told and dice.chance(0.6)
    return Site(
        mbit=mbit,
        port=max(dice.spread(32_000, 2_000_000) * depth, LEAST_PORT_FRAMES * mtu),
        rtt_us=dice.spread(20, 200),
        far_us=dice.spread(*FAR_US) * dice.chance(0.4),
        reroute_us=dice.spread(100, 1500) * dice.chance(0.12),
        uplink=dice.choice((1, 2)) * shared_uplink,
        loss_percent=dice.pick({0: 85, 0.05: 5, 0.2: 5, 0.5: 5}),
        mtu=mtu,
        ipv6=dice.chance(0.2),
        cards=dice.chance(0.5) or mbit > 10_000,
        told_mbit=min(round(mbit * told), MOST_TOLD_MBIT),
        speedless=speedless,
        # Behind a speedless device, nothing would bound a FIFO.
        fifo=dice.chance(0.5) and not speedless,
        rmem_mb=dice.pick({6: 70, 32: 30}),
        sender=dice.pick({"cubic": 85, "bbr": 15}),
        advmss=1360 * dice.chance(0.05),
        half_upgraded=dice.chance(0.12),
    )


def _tenant(dice: _Dice, kind: Kind, mbit: int) -> Tenant:
    if kind is Kind.SMALL_CALLS:
        return Tenant(kind, 1, size=100, pause_us=1000)
    far = dice.chance(0.4)
    if kind not in CROWDS:
        return Tenant(kind, dice.spread(1, 10 if kind is Kind.DOWNLOADS else 2), far)
    # A handshake is dear to simulate, so new connections are fewer and carry more.
    brief = kind in (Kind.RECONNECTS, Kind.VISITORS)
    count = dice.spread(8, 100 if brief else 200)
    size = min(dice.spread(8000 if brief else 500, 200_000), MOST_ROUND_BYTES // count)
    busy_us = count * size * 8 / mbit
    pause_us = max(busy_us * dice.choice((0, 0.5, 2, 10)), dice.choice((0, 1000)))
    asked = kind not in UNSOLICITED
    return Tenant(
        kind,
        count,
        far,
        size,
        reply=dice.spread(min(size, 1000), size) if dice.chance(0.15) else 100,
        vary=dice.chance(0.6),
        think_us=dice.pick({0: 2, 200: 1, 1000: 1}) * asked,
        pause_us=round(pause_us),
    )


def draw(seed: int) -> Mix:
    dice = _Dice(seed)
    kinds = [dice.pick(CROWDS)]
    for _ in range(dice.pick({0: 1, 1: 2, 2: 1})):
        kinds.append(dice.pick({k: w for k, w in OTHERS.items() if k not in kinds[1:]}))
    site = _site(dice, Kind.NEIGHBOUR in kinds)
    tenants = tuple(_tenant(dice, kind, site.mbit) for kind in kinds)
    # Bulk from afar beside a near crowd is a hard case, and would otherwise be rare.
    if not site.far_us and any(tenant.far and not tenant.size for tenant in tenants):
        site = dataclasses.replace(site, far_us=dice.spread(*FAR_US))
    return Mix(site, tenants)
