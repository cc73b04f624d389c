#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""dctcpctl reports results: each finding against its fault, and a healthy host."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path
from unittest import mock

from ctl import modules
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap
from node import ANSWER, CALLS, ENABLE, Node, meanwhile
from rig import DCTCPCTL, cgroup_v2, check, ctl, has, scrape, status

RATE = "--credit-rate 1gbit"


@contextlib.contextmanager
def incast(command, pause_s=0.1):
    """Meanwhile, rounds on connections that were opened after the command."""
    with Node() as node:
        ctl(node.ns, command)
        loop = node.loop()
        calls = loop.connect(node.senders, CALLS)
        with meanwhile(lambda: (loop.round(calls, ANSWER), time.sleep(pause_s))):
            yield node.ns
        ctl(node.ns, "disable")


def advice(ns, interval="2s"):
    output = ctl(ns, f"diagnose --json --interval {interval}", 1).output
    return json.loads(output)["command"]


def test_healthy_host__stays_ok_under_incast():
    with incast(f"{ENABLE} {RATE}") as ns:
        check(ns, [])
        check(ns, [], "--interval 2s --rate 1gbit")
        ktap.eq(scrape(ns)["dctcp_ext_stalls_per_second", "receiving"], 0)
        ctl(ns, "diagnose --interval 2s")


def test_wrong_prefix__is_found_and_its_peers_are_named():
    with incast(ENABLE.replace("10.2.", "10.3.")) as ns:
        text = check(ns, ["stalls", "no-match"])
        has(text, "10.2.0.2", "(it is outside the prefixes)", "is in 10.3.0.0/16")
        exported = scrape(ns)
        ktap.ge(exported["dctcp_ext_stalls_per_second", "receiving"], 2, "stalls")
        ktap.eq(exported["dctcp_ext_finding", "stalls"], 1)
        prefixes = ",".join(f"10.2.{n}.0/24" for n in range(4))
        # It can take many rounds until each of the senders has stalled.
        ktap.eq(advice(ns, "10s"), f"dctcpctl enable --prefix {prefixes}")


def test_few_connections_outside__are_no_wrong_prefix():
    with Node() as node:
        ctl(node.ns, ENABLE.replace("10.2.", "10.3."))
        node.loop().connect(node.senders, 2)
        check(node.ns, [])
        ctl(node.ns, "disable")


def test_stalls__without_credit_call_for_credit_alone():
    with incast(ENABLE.removesuffix(" --credit")) as ns:
        has(check(ns, ["stalls"]), "(credit is off here)")
        ktap.eq(advice(ns), "dctcpctl enable --credit")


def test_stalls__with_excluded_peers_call_for_nothing():
    with incast(f"{ENABLE} --exclude 10.2.0.0/20") as ns:
        has(check(ns, ["stalls"]), "(it is excluded)")
        ktap.eq(advice(ns), None)


def test_stalls__that_credit_cannot_prevent_point_to_the_peers():
    with Node() as node:
        ctl(node.ns, f"{ENABLE} {RATE}")
        loop = node.loop()
        calls = loop.connect(node.senders, 100, accepted=True)
        with meanwhile(lambda: (loop.round(calls, 9000, pushed=True), time.sleep(0.1))):
            text = ctl(node.ns, "diagnose --interval 3s", 1).output
        has(text, "the peer needs dctcp-ext too", "Nothing more can be enabled")
        ktap.true("dctcpctl enable" not in text, "it advises what is in force")
        ctl(node.ns, "disable")


def test_service__that_sets_its_own_algorithm_is_named():
    with Node() as node:
        ctl(node.ns, ENABLE)
        (call,) = node.loop().connect(node.senders, 1)
        check(node.ns, [])
        sockinfo.set_algorithm(call.near, "bbr")
        has(check(node.ns, ["left-out"]), f"(pid {os.getpid()}) runs bbr with 10.2.0.2")
        ctl(node.ns, "disable")


def test_rate__ten_times_too_low_is_corrected_and_shown():
    with incast(f"{ENABLE} --credit-rate 100mbit", pause_s=0.05) as ns:
        time.sleep(0.5)
        (link,) = status(ns)["links"]
        has(ctl(ns, "status").output, "as measured (at first 100, as set)")
        check(ns, [], "--rate 1gbit")
    ktap.between(link["rate_mbit"], 900, 1100, "the rate")


def test_rate__that_no_device_knows_is_shown_beside_a_veth():
    with Node() as node:
        node.ns.batch("ip", ["link add virtio up type dummy"])
        ctl(node.ns, ENABLE)
        has(
            ctl(node.ns, "status").output,
            "eth0: 10000 Mbit/s, as the device says",
            "virtio: 1000 Mbit/s, a guess, as the device has no speed",
        )
        ktap.eq(scrape(node.ns)["dctcp_ext_link_rate_bits_per_second", "eth0"], 1e10)
        ctl(node.ns, "disable")


def test_credit__that_holds_flows_at_3_percent_of_the_link_is_found():
    """Credit is right about this port. The user says that the link is faster."""
    with Node() as node:
        node.switch.batch(
            "tc", ["qdisc change dev eth0 root tbf rate 30mbit burst 3100 limit 1m"]
        )
        ctl(node.ns, f"{ENABLE} --credit-rate 30mbit")
        loop = node.loop()
        calls = loop.connect(node.senders, 20)
        for call in calls:
            call.outbound.send(100, call.inbound.flood)
        with meanwhile(lambda: loop.run(0.1)):
            check(node.ns, [])
            has(check(node.ns, ["credit-idle"], "--rate 1gbit"), "eth0 was 3% busy")
        ctl(node.ns, "disable")


def test_flows__say_what_holds_each_connection_back():
    with Node() as node:
        loop = node.loop()
        (old,) = loop.connect(node.senders, 1)
        ctl(node.ns, f"{ENABLE} {RATE}")
        calls = loop.connect(node.senders, CALLS)
        seconds = sum(loop.round(calls, ANSWER) for _ in range(3))
        *governed, left = json.loads(ctl(node.ns, "flows --json").output)["flows"]
        header, *lines = ctl(node.ns, "flows").lines
        ctl(node.ns, "disable")
        ktap.eq(left["local"], "{}:{}".format(*old.near.getsockname()))
    ktap.eq((left["algorithm"], left["credit"]), ("cubic", None))
    has(left["not_covered"], "open before enable")
    ktap.eq(len(governed), CALLS)
    for flow in governed:
        found = flow["algorithm"], flow["mode"], flow["credit"]["link"]
        ktap.eq(found, ("cubic_fine", "clear", "eth0"))
        ktap.between(flow["credit"]["window"], 1448, 10 * 1448, "the window")
        has(flow["process"], f"pid {os.getpid()}")
    # The last in line waits for nearly all of each round.
    waited_us = governed[0]["credit"]["waited_us"]
    ktap.between(waited_us / 1e6, seconds / 2, seconds, "the longest wait")
    first = dict(zip(header.split(), lines[0].split(), strict=False))
    ktap.eq(first["waited_ms"], f"{waited_us / 1000:.1f}")


def test_modules__that_are_not_the_installed_ones_are_found():
    with Node() as node:
        ctl(node.ns, ENABLE)
        check(node.ns, [])
        newer = modules.loaded("fine_rto")._replace(srcversion="0" * 23)
        with mock.patch.object(modules, "installed", return_value=newer):
            has(check(node.ns, ["stale-modules"]), "fine_rto", "dctcpctl upgrade")
        ctl(node.ns, "disable")


def test_names__that_are_not_utf8_reach_the_metrics_escaped():
    with Netns() as ns:
        name = os.fsdecode(b"caf\xe9")
        with ns.enter():
            for command in (
                ["ip", "link", "add", name, "up", "type", "dummy"],
                [DCTCPCTL, "enable", "--dev", name, "--credit"],
            ):
                subprocess.run(command, check=True, capture_output=True)
        Path("/proc/self/comm").write_bytes(b"odd\xff\n(name")
        exported = scrape(ns)
        values = {"dcmark_drops_total": 0, "dctcp_ext_link_rate_bits_per_second": 1e9}
        for metric, value in values.items():
            ktap.eq(exported.get((metric, r"caf\xe9")), value, metric)
        for options in ("", "--json", "--prometheus"):
            has(ns.run(DCTCPCTL, "status", *options.split()).stdout, "caf\\")
        ctl(ns, "disable")


if __name__ == "__main__":
    with cgroup_v2():
        ktap.main()
