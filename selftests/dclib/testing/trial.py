# SPDX-License-Identifier: GPL-2.0-only
"""Run one workload on a star with credit, and again with stock TCP.

    def round_s(rig, count):
        return rig.loop.round(rig.connect(count), 20_000)

    ours, stock = trial.both(Setting(ipv6=True), round_s, 16)

A run with credit fails unless rx_credit had some connection in its care.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import shutil
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dclib.fabric import Host
from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import Link, Star, star
from dclib.scenarios.exchanges import Connection, Exchanges
from dclib.stacks import STACKS
from dclib.testing import ktap

T = TypeVar("T")

STOCK = "cubic"
ALL_HOSTS = "credit"
SENDER_HOSTS = 4
STALL_S = 0.15  # only a stock timeout, of 200 ms or more, makes a round this long
_FIRST_WINDOW = 65536  # bytes that a handshake may offer


@dataclass(frozen=True)
class Setting:
    rate_mbit: int = 1000
    buffer: int = 150_000  # bytes in the receiver's port
    rtt_us: int = 80
    last_rtt_us: int = 0  # of the last sender, if that is farther than the others
    ipv6: bool = False
    tso: bool = True
    stack: str = "receiver_only"
    baseline: str = STOCK  # a stack without credit, which both() compares with
    told_mbit: int | None = None  # rx_credit's rate_mbit, if not the link's rate

    @property
    def link(self) -> Link:
        # K is 20 packets at 1 Gbit/s and 65 above, as in the DCTCP paper.
        threshold = FRAME * (20 if self.rate_mbit <= 1000 else 65)
        return Link(self.rate_mbit * 10**6, self.rtt_us, self.buffer, threshold)


@dataclass
class Rig:
    network: Star
    loop: Exchanges

    @property
    def receiver(self) -> Host:
        return self.network.receiver

    @property
    def senders(self) -> Sequence[Host]:
        return self.network.senders

    def connect(self, count: int, *, accepted: bool = False) -> list[Connection]:
        """Connections that are dealt over all the senders."""
        return self.loop.connect(self.senders, count, accepted=accepted)

    def crowd_and_loner(
        self, count: int, *, accepted: bool = False
    ) -> tuple[list[Connection], Connection]:
        """`count` connections, and one more that has the last sender to itself."""
        crowd = self.loop.connect(self.senders[:-1], count, accepted=accepted)
        return crowd, self.loop.connect(self.senders[-1:])[0]

    def warm_up(self, connections: Sequence[Connection], size: int) -> None:
        """Fetch in rounds until no window can be left from before credit knew of it."""
        for _ in range(math.ceil(_FIRST_WINDOW / size) + 1):
            self.loop.round(connections, size)

    def keep_fetching(self, connection: Connection, size: int) -> None:
        """Ask for `size` bytes, and again whenever they have come."""
        self.loop.fetch(connection, size, lambda: self.keep_fetching(connection, size))

    def download(self, connection: Connection) -> None:
        """Send a request whose answer has no end."""
        connection.outbound.send(100, connection.inbound.flood)

    def inbound_mbps(self, connections: Sequence[Connection], seconds: float) -> float:
        """Run for so long, and return the goodput of these connections together."""
        return sum(self.loop.goodput_mbps([c.inbound for c in connections], seconds))

    def use_fifo(self, hosts: Sequence[Host]) -> None:
        """Have these hosts send in order of arrival, and not from each flow in turn."""
        for host in hosts:
            fifo = f"qdisc replace dev {host.dev} parent 1:1 handle 4: bfifo limit 10m"
            host.ns.batch("tc", [fifo])

    def firewall(self, rules: str) -> None:
        """Give the receiver these rules of nftables, in place of any others."""
        if not shutil.which("nft"):
            raise ktap.Skip("needs nft")
        self.receiver.ns.run("nft", "-f", "-", input=f"flush ruleset\n{rules}")


def stalls(rounds_s: Sequence[float]) -> int:
    return sum(seconds > STALL_S for seconds in rounds_s)


def _check_credit(receiver: Host) -> None:
    counters = receiver.ns.counters("rx_credit")
    ktap.note(" ".join(f"{name}={n}" for name, n in counters.items() if n))
    ktap.ge(counters["sockets"], 1, "sockets under credit")


def run(setting: Setting, workload: Callable[..., T], *args: Hashable) -> T:
    """Return workload(rig, *args) on a new network."""
    ktap.need_virtual_time("it fills a fast link")
    ktap.need_modules("fine_rto", "tcp_dctcp_ext", "sch_dcmark", "rx_credit")
    stack = STACKS[setting.stack]
    if setting.told_mbit is not None:
        stack = stack.told(setting.told_mbit)
    hosts = {"ipv6": setting.ipv6, "tso": setting.tso}
    with star(setting.link, stack, SENDER_HOSTS, **hosts) as network:
        if setting.last_rtt_us:
            extra_us = setting.last_rtt_us - setting.rtt_us
            network.fabric.set_path(network.senders[-1], extra_rtt_us=extra_us)
        with Exchanges(network.receiver, ipv6=setting.ipv6) as loop:
            figure = workload(Rig(network, loop), *args)
            if setting.stack != setting.baseline:
                _check_credit(network.receiver)
    shown = f"{figure:.4g}" if isinstance(figure, float) else figure
    ktap.note(f"{workload.__name__} under {setting.stack}: {shown}")
    return figure


# Variants that differ only in what is upgraded share their baseline's run.
_run_once = functools.cache(run)


def both(setting: Setting, workload: Callable[..., T], *args: Hashable) -> tuple[T, T]:
    """The workload's figure in this setting, and under its baseline."""
    baseline = dataclasses.replace(setting, stack=setting.baseline, told_mbit=None)
    return run(setting, workload, *args), _run_once(baseline, workload, *args)
