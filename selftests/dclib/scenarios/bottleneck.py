# SPDX-License-Identifier: GPL-2.0-only
"""Many senders, one switch and one receiver: where tests and benchmarks run."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from dclib import topo
from dclib.fabric import Fabric, Host, Port, SwitchPort
from dclib.net.port import FRAME
from dclib.stacks import Stack
from dclib.traffic import Result, Run, Traffic, towards

MSS = 1448  # payload of a full frame, over IPv4 with timestamps
LEAST_BATCH_US = 10
SAMPLE_PAUSE_S = 100e-6  # between looks at the queue
SENDER_HOSTS = 47  # a 48-port switch; more senders than that share the hosts


@dataclass(frozen=True)
class Link:
    rate: int = 10**9  # bit/s, of the hosts and the port alike
    rtt_us: float = 80  # on average, with no time for queueing or serialization
    buffer: int = 32 * 1024  # bytes
    threshold: int = 9 * 1024  # K, in bytes
    # Without noise, virtual time would keep stock flows in perfect step. Hosts
    # are late by up to this with each request, and again with each packet.
    jitter_us: float = 10
    # As with interrupt coalescing, what the receiver sends leaves in batches,
    # from LEAST_BATCH_US to this apart.
    ack_batch_us: float = 0
    # Hosts send in TSO bursts, and the receiver has interrupt coalescing and GRO.
    cards: bool = False

    @property
    def limit_mbps(self) -> float:
        """The goodput of a port that is never idle and carries nothing twice."""
        return self.rate / 1e6 * MSS / FRAME


@dataclass
class Star:
    fabric: Fabric
    link: Link
    seed: int

    @property
    def receiver(self) -> Host:
        return self.fabric.hosts[0]

    @property
    def senders(self) -> list[Host]:
        return self.fabric.hosts[1:]

    @property
    def port(self) -> SwitchPort:
        return self.fabric.port_to(self.receiver)

    @contextlib.contextmanager
    def client(self, mode: str, **options: object) -> Iterator[Run]:
        pairs = towards(self.receiver, self.senders)
        with Traffic(self.senders, ipv6=self.fabric.ipv6) as traffic:
            connect = traffic.incast if mode == "incast" else traffic.long
            defaults = {"jitter_us": self.link.jitter_us, "seed": self.seed}
            yield connect(pairs, **defaults | options)

    def incast(self, **options: object) -> Result:
        with self.client("incast", **options) as run:
            return run.result()

    def long(self, **options: object) -> Result:
        with self.client("long", **options) as run:
            return run.result()

    def long_with_queue(
        self, warmup_us: float, duration_us: float
    ) -> tuple[Result, list[float]]:
        """One long flow a sender, and the queue in packets after the warm-up."""
        queue = []
        with self.client("long", warmup_us=warmup_us, duration_us=duration_us) as run:
            run.start()
            end = time.monotonic() + duration_us / 1e6
            time.sleep(warmup_us / 1e6)
            while time.monotonic() < end:
                queue.append(self.port.backlog() / FRAME)
                time.sleep(SAMPLE_PAUSE_S)
            return run.result(), queue


def impair_output(host: Host, netem: str) -> None:
    """Send all that `host` sends through netem, with these options."""
    host.ns.batch("tc", [f"qdisc replace dev {host.dev} root handle 3: netem {netem}"])


@contextlib.contextmanager
def star(
    link: Link,
    stack: Stack,
    senders: int,
    *,
    seed: int = 1,
    tso: bool = True,
    ipv6: bool = False,
) -> Iterator[Star]:
    """Build the network, with `stack` on all its hosts."""
    # A round trip crosses four links, and gains half the jitter at two hosts.
    delay_us = max(link.rtt_us - link.jitter_us, 0) / 4
    with Fabric(
        topo.parse(f"star:hosts={min(senders, SENDER_HOSTS) + 1}"),
        Port(link.rate, link.buffer, link.threshold, delay_us, stack.queue),
        jitter_us=link.jitter_us,
        seed=seed,
        tso=tso,
        ipv6=ipv6,
        cards=link.cards,
    ) as fabric:
        stack.apply(fabric)
        if link.ack_batch_us:
            slot = f"slot {LEAST_BATCH_US}us {link.ack_batch_us}us"
            impair_output(fabric.hosts[0], f"limit {1 << 20} {slot}")
        yield Star(fabric, link, seed)
