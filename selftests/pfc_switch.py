#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""Two pfc ports of a bridge: who is charged, and when they are paused."""

import contextlib
import time

from dclib.scenarios.pauses import LONGEST, pause_frame, pfc_frame
from dclib.testing import ktap
from dclib.testing.lossless import switch, tagged, udp

# The longest pause lasts 17 s at this rate. Frames have 1000 bytes.
PFC = "root handle 1: pfc rate 2mbit xoff 5000 xon 2000 headroom 3000 watchdog 0"
STOP, RESUME = pfc_frame({3: LONGEST}), pfc_frame({3: 0})


@contextlib.contextmanager
def blocked(options="lossless 3", stop=STOP):
    """An ingress port, and an egress port whose own neighbour has paused it."""
    with switch(f"{PFC} {options}") as (ingress, egress):
        egress.inject(stop)
        yield ingress, egress


def expect_sent(port, *frames):
    own = [frame[:6] + port.mac() + frame[12:] for frame in frames]
    ktap.eq(port.frames(), own, "pause frames")


@ktap.variants(
    pfc=("lossless 3", STOP, RESUME),
    pause=("pause", pause_frame(LONGEST), pause_frame(0)),
)
def test_neighbour__is_paused_above_xoff_and_then_resumed(case):
    options, stop, resume = case
    with blocked(options, stop) as (ingress, egress):
        ingress.inject(udp(), 5)
        expect_sent(ingress)
        ingress.inject(udp(), 2)
        expect_sent(ingress, stop)
        ktap.eq(ingress.counters()["charged"][3], 7000, "bytes charged")
        egress.inject(resume)
        ktap.eq(len(egress.frames()), 7, "frames forwarded")
        expect_sent(ingress, resume)
        ktap.eq(sum(ingress.counters()["requests"]), 2, "requests")


def test_pause__is_repeated_before_it_runs_out():
    with blocked() as (ingress, _):
        ingress.tc("change root pfc rate 200mbit")
        ingress.inject(udp(), 6)
        time.sleep(0.3 * ktap.slowdown())
        times = [got.time_ns for got in ingress.receive(0.001)]
    ktap.ge(len(times), 3, "pause frames")
    for earlier, later in ktap.steps(times):
        ktap.between((later - earlier) / 1e6, 80, LONGEST * 512 / 200e3, "gap, ms")


def test_headroom__bounds_a_neighbour_that_does_not_pause():
    with blocked() as (ingress, egress):
        ingress.inject(udp(), 11)
        expect_sent(ingress, STOP)
        ktap.eq(ingress.counters()["overruns"][3], 3, "overruns")
        ktap.eq(egress.counters()["drops_headroom"][3], 3, "drops")
        ktap.eq(ingress.counters()["peak"][3], 8000, "peak")


def test_lossy_priority__pauses_nobody():
    with blocked() as (ingress, egress):
        ingress.inject(udp(dscp=0), 20)
        ktap.eq(len(egress.frames()), 20, "frames forwarded")
        expect_sent(ingress)


def test_vlan_device__counts_as_its_port():
    with blocked() as (ingress, _):
        lines = [f"link add link {ingress.dev} name v5 up master br0 type vlan id 5"]
        ingress.ns.batch("ip", [f"link set {ingress.dev} nomaster", *lines])
        ingress.inject(tagged(udp(), 0), 6)
        expect_sent(ingress, STOP)


def test_port__without_pfc_is_counted():
    with blocked() as (ingress, egress):
        ingress.tc("del root")
        ingress.inject(udp(), 20)
        expect_sent(ingress)
        ktap.eq(egress.counters()["no_ingress"], 20, "packets not charged")


@ktap.variants(
    child_replaced="tc qdisc add dev swp1 parent 1:4 handle 3: pfifo",
    qdisc_deleted="tc qdisc del dev swp1 root",
    qdisc_replaced="tc qdisc replace dev swp1 root handle 2: pfc rate 1gbit",
    port_down="ip link set swp1 down",
    port_deleted="ip link del swp1",
)
def test_charge__is_refunded_when_the_queue_goes(command):
    with blocked() as (ingress, egress):
        ingress.inject(udp(), 6)
        expect_sent(ingress, STOP)
        egress.ns.run(*command.split())
        expect_sent(ingress, RESUME)
        ktap.eq(ingress.counters()["charged"], [0] * 8, "bytes charged")


@ktap.variants("pfifo", "pfifo_head_drop", fq_codel="fq_codel drop_batch 1 flows 16384")
def test_charge__is_refunded_when_a_child_drops(child):
    """For the last frame, fq_codel drops another flow's and reports success."""
    with blocked() as (ingress, egress):
        egress.tc(f"add parent 1:4 {child} limit 3")
        ingress.inject(udp(), 20)
        ingress.inject(udp(ports=(0xC001, 9)))
        expect_sent(ingress)
        ktap.eq(ingress.counters()["charged"][3], 3000, "bytes charged")


def test_ingress__may_go_before_its_packets():
    with blocked() as (ingress, egress):
        ingress.inject(udp(), 6)
        expect_sent(ingress, STOP)
        ingress.ns.run("ip", "link", "del", ingress.dev)
        egress.inject(RESUME)
        ktap.eq(len(egress.frames()), 6, "frames forwarded")


def test_priority__that_becomes_lossy_is_resumed():
    with blocked() as (ingress, _):
        ingress.inject(udp(), 6)
        expect_sent(ingress, STOP)
        ingress.tc("change root pfc lossless none")
        expect_sent(ingress, RESUME)


if __name__ == "__main__":
    ktap.main()
