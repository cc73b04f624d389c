# SPDX-License-Identifier: GPL-2.0-only
"""The set-ups that are compared: what the hosts run, and over which queue.

stack = STACKS["dctcp_tuned"]
with Fabric(topology, Port(queue=stack.queue)) as fabric:
    stack.apply(fabric)
"""

from __future__ import annotations

import contextlib
import dataclasses
import socket
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dclib import dctcpctl
from dclib.fabric import Fabric, Host, Queue
from dclib.net import Unavailable, priorities

# The most that a stock kernel can do against incast: its shortest timeout, and
# no delayed ACKs, which that timeout would otherwise take for losses.
TUNING = "rto_min 1ms quickack 1"

_TCP_CONGESTION = 13
_DEFAULT = "net.ipv4.tcp_congestion_control"
_ALLOWED = Path("/proc/sys/net/ipv4/tcp_allowed_congestion_control")


@contextlib.contextmanager
def _allowed(name: str) -> Iterator[None]:
    """Meanwhile let namespaces make `name` their default, which they then keep."""
    with socket.socket() as sock:  # loads the module
        try:
            sock.setsockopt(socket.IPPROTO_TCP, _TCP_CONGESTION, name.encode())
        except FileNotFoundError:
            raise Unavailable(f"this kernel has no congestion control {name}") from None
    before = _ALLOWED.read_text().split()
    _ALLOWED.write_text(" ".join([*before, name]))
    try:
        yield
    finally:
        _ALLOWED.write_text(" ".join(before))


@dataclass(frozen=True)
class Stack:
    summary: str
    congestion: str
    queue: Queue
    route_options: str = ""
    sysctls: Mapping[str, object] = field(default_factory=dict)
    credit: bool = False  # rx_credit is on, and told the rate of the ports
    # What the first host runs instead. It is the receiver in a star.
    receiver: Stack | None = None
    told_mbit: int | None = None  # what credit is told instead; 0 for nothing

    @property
    def ours(self) -> bool:
        """Do the hosts run one of this project's algorithms?"""
        return self.congestion.endswith(("_ext", "_fine"))

    def with_sysctls(self, sysctls: Mapping[str, object]) -> Stack:
        """If only the receiver has our modules, only it gets the settings."""
        if self.receiver and not self.ours:
            receiver = self.receiver.with_sysctls(sysctls)
            return dataclasses.replace(self, receiver=receiver)
        return dataclasses.replace(self, sysctls={**self.sysctls, **sysctls})

    def told(self, mbit: int) -> Stack:
        """The same with credit told this rate, or with 0 none."""
        receiver = self.receiver and self.receiver.told(mbit)
        return dataclasses.replace(self, told_mbit=mbit, receiver=receiver)

    def apply(self, fabric: Fabric, hosts: Iterable[Host] | None = None) -> None:
        """Set up these hosts, or all. Do so before they listen or connect.

        If dctcpctl is installed, the first host gets credit through it. The
        others get a default algorithm and sysctls, which starts no process.
        """
        chosen = fabric.hosts if hosts is None else list(hosts)
        first = fabric.hosts[0]
        if self.receiver and first in chosen:
            self.receiver.apply(fabric, [first])
            chosen = [host for host in chosen if host is not first]
        with _allowed(self.congestion):
            for host in chosen:
                host.setup.close()
                host.ns.sysctl(self._select(host, fabric, by_prefix=host is first))
                host.ns.sysctl({"net.ipv4.tcp_no_metrics_save": 1, **self.sysctls})
        fabric.route_options(self.route_options, chosen)

    def _mbit(self, fabric: Fabric) -> int:
        nominal = max(round(fabric.port.rate / 1e6), 1)
        return nominal if self.told_mbit is None else self.told_mbit

    def credit_sysctls(self, fabric: Fabric) -> dict[str, object]:
        mbit = self._mbit(fabric)
        return {"net.rx_credit.rate_mbit": mbit, "net.rx_credit.enabled": 1}

    def _select(
        self, host: Host, fabric: Fabric, *, by_prefix: bool
    ) -> dict[str, object]:
        """Run dctcpctl if it is to choose the algorithm; return the sysctls to set."""
        if not self.credit:
            return {_DEFAULT: self.congestion}
        if by_prefix and dctcpctl.installed():
            mbit = self._mbit(fabric)
            host.setup.enter_context(dctcpctl.credit(host.ns, self.congestion, mbit))
            return {_DEFAULT: "cubic"}
        return {_DEFAULT: self.congestion} | self.credit_sysctls(fabric)


def _ext(summary: str, sysctls: Mapping[str, object]) -> Stack:
    return Stack(summary, "dctcp_ext", Queue.DCMARK, sysctls=sysctls)


def _prioritized(where: str, queue: Queue) -> Stack:
    summary = f"dctcp_ext, rx_credit and tx_priority, with priorities {where}"
    sysctls = {"net.tx_priority.dscp": " ".join(map(str, priorities.DSCP))}
    return Stack(summary, "dctcp_ext", queue, sysctls=sysctls, credit=True)


STACKS = {
    "cubic": Stack("cubic, drop-tail", "cubic", Queue.DROPTAIL),
    "cubic_tuned": Stack("tuned cubic, drop-tail", "cubic", Queue.DROPTAIL, TUNING),
    "bbr": Stack("bbr, drop-tail", "bbr", Queue.DROPTAIL),
    "bbr_tuned": Stack("tuned bbr, drop-tail", "bbr", Queue.DROPTAIL, TUNING),
    "dctcp": Stack("in-tree dctcp, red step", "dctcp", Queue.RED),
    "dctcp_tuned": Stack("tuned in-tree dctcp, red step", "dctcp", Queue.RED, TUNING),
    "dctcp_ext": _ext("dctcp_ext, dcmark", {}),
    "dctcp_tuned_fq": Stack(
        "tuned in-tree dctcp, fq_codel", "dctcp", Queue.FQ_CODEL, TUNING
    ),
    "dctcp_ext_fq": Stack("dctcp_ext, fq_codel", "dctcp_ext", Queue.FQ_CODEL),
    "no_marking": Stack("dctcp_ext, drop-tail", "dctcp_ext", Queue.DROPTAIL),
    "no_timer": _ext("dctcp_ext, no fine timer", {"net.fine_rto.enabled": 0}),
    "no_jitter": _ext("dctcp_ext, no randomization", {"net.fine_rto.jitter_pct": 0}),
    "no_subpacket": _ext(
        "dctcp_ext, no windows below one packet", {"net.dctcp_ext.subpacket": 0}
    ),
    "cubic_fine": Stack("cubic_fine, drop-tail", "cubic_fine", Queue.DROPTAIL),
    "reno_fine": Stack("reno_fine, drop-tail", "reno_fine", Queue.DROPTAIL),
    "credit": Stack(
        "dctcp_ext and rx_credit, dcmark", "dctcp_ext", Queue.DCMARK, credit=True
    ),
    "host_priorities": _prioritized("on the hosts; dcmark", Queue.HOST_PRIORITIES),
    "priorities": _prioritized("on hosts and switches", Queue.PRIORITIES),
    "receiver_only": Stack(
        "receiver only: rx_credit, stock cubic senders, drop-tail",
        "cubic",
        Queue.DROPTAIL,
        receiver=Stack("cubic_fine", "cubic_fine", Queue.DROPTAIL, credit=True),
    ),
}

DCTCP_EXT = "dctcp_ext"

# Stock Linux on a first-in first-out port. The best of them is "the baseline".
BASELINES = ("cubic", "cubic_tuned", "bbr", "bbr_tuned", "dctcp", "dctcp_tuned")
TUNED_BASELINES = tuple(name for name in BASELINES if STACKS[name].route_options)
# fq_codel is shown but is no baseline: switch chips lack a queue for each flow.
STOCK = (*BASELINES, "dctcp_tuned_fq")
COMPARED = (*BASELINES, DCTCP_EXT, "dctcp_tuned_fq", "dctcp_ext_fq")
ABLATIONS = ("no_marking", "no_timer", "no_jitter", "no_subpacket")
