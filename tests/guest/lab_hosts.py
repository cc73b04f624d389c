#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""The lab's hosts are what its figures say: their cards, paths and set-up."""

import time
from pathlib import Path
from unittest import mock

from dclib.net import sockinfo
from dclib.scenarios.bottleneck import Link, Star, star
from dclib.scenarios.exchanges import Exchanges
from dclib.stacks import STACKS
from dclib.testing import ktap

DEEP = 16 << 20


def chosen(net: Star) -> tuple[str, str]:
    """The receiver's default algorithm, and that of a new connection."""
    default = net.receiver.ns.read_sysctl("net.ipv4.tcp_congestion_control")
    with Exchanges(net.receiver) as loop:
        return default, sockinfo.algorithm(loop.connect(net.senders)[0].near)


def test_cards__merge_segments_and_fill_100_gbit() -> None:
    for cards in False, True:
        link = Link(10**11, 20, DEEP, jitter_us=2, cards=cards)
        with star(link, STACKS["cubic"], 8) as net:
            result = net.incast(block=8 << 20, rounds=2, warmup_rounds=1)
            arrivals = net.receiver.ns.snmp()["IpInDelivers"]
        ktap.eq(arrivals < result["server_segments"] / 4, cards, "merged")
        ktap.eq(result["retransmitted_bytes"], 0, "bytes retransmitted")
        ktap.ge(result["goodput_mbps"], 0.85 * link.limit_mbps, "goodput")


def test_path__can_be_longer_and_lossy() -> None:
    with star(Link(buffer=DEEP), STACKS["cubic"], 1) as net:
        (sender,) = net.senders
        with Exchanges(net.receiver) as loop:
            connections = loop.connect([sender])
            near_s = loop.round(connections, 100)
            net.fabric.set_path(sender, extra_rtt_us=1000)
            more_us = round((loop.round(connections, 100) - near_s) * 1e6, -2)
            ktap.eq(more_us, 1000, "us more for a round trip")
            net.fabric.set_path(sender, loss=0.05)
            loop.round(connections, 500_000)
            ktap.ge(sender.ns.snmp()["TcpRetransSegs"], 5, "retransmissions")


def test_credit__is_chosen_by_prefix_and_undone() -> None:
    mounts = Path("/proc/self/mountinfo")
    with star(Link(), STACKS["receiver_only"], 1) as net:
        ktap.eq(chosen(net), ("cubic", "cubic_fine"))
        ktap.eq(net.receiver.ns.read_sysctl("net.rx_credit.rate_mbit"), "1000")
        STACKS["credit"].apply(net.fabric)
        ktap.eq(chosen(net), ("cubic", "dctcp_ext"))
    ktap.eq(list(Path("/run/dctcpctl").glob("*.json")), [], "dctcpctl's state")
    ktap.true("cgroup2" not in mounts.read_text(), "cgroup v2 is still mounted")


def test_credit__needs_no_dctcpctl() -> None:
    with (
        mock.patch("dclib.dctcpctl.installed", return_value=False),
        star(Link(), STACKS["receiver_only"], 1) as net,
    ):
        ktap.eq(chosen(net), ("cubic_fine", "cubic_fine"))


def test_exchanges__take_as_long_as_the_link_needs() -> None:
    link = Link(buffer=DEEP)
    with star(link, STACKS["cubic"], 2) as net, Exchanges(net.receiver) as loop:
        opened = loop.connect(net.senders, 10)
        accepted = loop.connect(net.senders, 10, accepted=True)
        for group, pushed in (opened, False), (accepted, True):
            seconds = loop.round(group, 100_000, pushed=pushed)
            ktap.eq(round(8 / seconds / link.limit_mbps, 1), 1, "share of the link")
        start, fired = time.monotonic(), []
        loop.after(300e-6, lambda: fired.append(time.monotonic() - start))
        loop.run(1, lambda: fired)
        ktap.eq(round(fired[0], 4), 300e-6, "seconds until the timer")


if __name__ == "__main__":
    ktap.main()
