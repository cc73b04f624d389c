# SPDX-License-Identifier: GPL-2.0-only
"""In a guest: a mix's site as a fabric, with a stack on its hosts."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from dclib import topo
from dclib.fabric import Fabric, Host, Port
from dclib.stacks import DCTCP_EXT, STACKS, Stack
from lab.measure.fabrics import set_trunks
from lab.measure.mixes.draw import Site

SENDERS = 4
# K for a marking port, by Mbit/s. It is never over a third of the port.
THRESHOLDS = {1000: 30_000, 10_000: 97_500, 25_000: 200_000, 100_000: 400_000}
MOST_JITTER_US = 10


@dataclass(frozen=True)
class Network:
    site: Site
    fabric: Fabric

    @property
    def receiver(self) -> Host:
        return self.fabric.hosts[0]

    @property
    def neighbour(self) -> Host:
        """In the receiver's rack, if the site has an uplink."""
        return self.fabric.hosts[1]

    @property
    def senders(self) -> list[Host]:
        return self.fabric.hosts[-SENDERS:]

    def set_paths(self, *, lossy: bool, rerouted: bool = False) -> None:
        site, senders = self.site, self.senders
        longer = (
            {senders[0]: site.reroute_us} if rerouted else {senders[-1]: site.far_us}
        )
        loss = site.loss_percent / 100 * lossy
        for host in senders:
            self.fabric.set_path(host, extra_rtt_us=longer.get(host, 0), loss=loss)


def _apply(network: Network, stack: Stack) -> None:
    site, fabric = network.site, network.fabric
    options = stack.route_options + f" advmss {site.advmss}" * bool(site.advmss)
    stock = Stack("stock", site.sender, stack.queue)
    upgraded = stack if stack.ours else STACKS[DCTCP_EXT]
    stack.told(site.told_mbit).apply(fabric, [network.receiver])
    for number, host in enumerate(fabric.hosts[1:]):
        changed = stack.ours
        if site.half_upgraded and (stack.ours or stack.receiver):
            changed = number % 2 == 0
        chosen = upgraded.told(site.told_mbit) if changed else stock
        dataclasses.replace(chosen, route_options=options).apply(fabric, [host])
    rmem = f"4096 131072 {site.rmem_mb << 20}"
    network.receiver.ns.sysctl({"net.ipv4.tcp_rmem": rmem})


@contextlib.contextmanager
def build(site: Site, stack: Stack, seed: int) -> Iterator[Network]:
    """The paths lose nothing yet, so that the first handshakes are quick."""
    spec, links = f"star:hosts={SENDERS + 1}", 4
    if site.uplink:
        spec, links = f"clos:leaves=2,spines=1,hosts={SENDERS}", 8
    jitter_us = min(MOST_JITTER_US, site.rtt_us / 4)
    port = Port(
        rate=site.mbit * 10**6,
        buffer=site.port,
        threshold=min(site.port // 3, THRESHOLDS[site.mbit]),
        delay_us=(site.rtt_us - jitter_us) / links,
        queue=stack.queue,
        mtu=site.mtu,
    )
    with Fabric(
        topo.parse(spec),
        port,
        ipv6=site.ipv6,
        tso=site.cards,
        cards=site.cards,
        jitter_us=jitter_us,
        seed=seed,
    ) as fabric:
        network = Network(site, fabric)
        if times := site.uplink:
            scaled = port.rate * times, port.buffer * times, port.threshold * times
            set_trunks(fabric, Port(*scaled, queue=port.queue, mtu=port.mtu))
        if site.speedless:
            fabric.hide_speed(network.receiver)
        for host in fabric.hosts if site.fifo else ():
            fifo = f"dev {host.dev} parent 1:1 handle 3: pfifo limit {1 << 20}"
            host.ns.batch("tc", [f"qdisc replace {fifo}"])
        _apply(network, stack)
        network.set_paths(lossy=False)
        yield network
