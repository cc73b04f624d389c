# SPDX-License-Identifier: GPL-2.0-only
"""Fabrics as the lab's commands take them: checked before a guest boots."""

import argparse
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dclib import topo
from dclib.fabric import Fabric, Port, Queue, RoutingError
from dclib.net import Unavailable, routing
from dclib.net.port import FRAME
from dclib.stacks import STACKS, Stack
from lab import LabError, units
from lab.vm import deps

# Enough for fattree:k=12.  Beyond, building takes a guest many minutes.
MAX_LINKS = 1300  # of hosts and between switches
MAX_ROUTES = 20_000  # from each switch to each rack

LEAST_BUFFER = 4 * FRAME

stack_name = units.one_of(*STACKS)  # an argparse type


def stack_of(job: Mapping[str, Any]) -> Stack:
    """The job's "stack", with its "sysctls" unless that is a stock one."""
    stack = STACKS[job["stack"]]
    changed = stack.ours or stack.receiver
    return stack.with_sysctls(job.get("sysctls", {})) if changed else stack


def parse(spec: str) -> topo.Topology:
    try:
        return topo.parse(spec)
    except topo.SpecError as error:
        raise LabError(f"{spec}: {error}") from None


def bootable(spec: str) -> topo.Topology:
    """Parse a topology, and refuse one that a guest could not build or route."""
    topology = parse(spec)
    racks = sum(1 for switch in topology.switches if switch.hosts)
    for what, count, most in (
        ("links", topology.host_count + topology.link_count, MAX_LINKS),
        ("routes", racks * len(topology.switches), MAX_ROUTES),
    ):
        if count > most:
            raise LabError(
                f"{spec} is too large to boot: it needs {count} {what}, and the "
                f"limit is {most}; 'dclab topo' can still describe it"
            )
    if topology.routing == "bgp":
        deps.need("bgp")
    try:
        routing.BACKENDS[topology.routing].admit(topology)
    except (topo.SpecError, Unavailable) as error:
        raise LabError(f"{spec}: {error}") from None
    return topology


def set_trunks(fabric: Fabric, trunk: Port) -> None:
    """Make each port that leads to another switch one of these."""
    for switch in fabric.switches:
        ends = (switch.ports[s.addr] for s in fabric.switches if s.addr in switch.ports)
        switch.ns.batch("tc", [c for end in ends for c in trunk.tc_commands(end.dev)])


def add_port_arguments(
    parser: argparse.ArgumentParser, buffer: str, k: str, lossless: bool | None = None
) -> None:
    """Unless `lossless` says, the user chooses."""
    for name, kind, default, text in (
        ("--rate", units.rate, "1gbit", "of every link"),
        ("--delay", units.time_us, "20us", "of every link, one way"),
        ("--buffer", units.size, buffer, "the most that a switch port holds"),
        ("--threshold", units.size, k, "K, above which a port marks"),
    ):
        parser.add_argument(
            name, type=kind, default=default, help=f"{text} (default: {default})"
        )
    if lossless is not None:
        parser.set_defaults(lossless=lossless)
        return
    parser.add_argument(
        "--lossless",
        action="store_true",
        help="pause a neighbour with PFC when a switch holds --buffer of its bytes",
    )


def check_queue(buffer: int, threshold: int | None) -> None:
    if buffer < LEAST_BUFFER:
        raise LabError(f"--buffer must hold four packets: {LEAST_BUFFER} bytes")
    if threshold and not FRAME <= threshold < buffer:
        raise LabError(
            f"--threshold ({threshold} bytes) must be at least one packet (1p), "
            f"and below --buffer ({buffer} bytes)"
        )


def port(args: argparse.Namespace) -> dict[str, Any]:
    """The port that the arguments describe, in a form that travels as JSON."""
    check_queue(args.buffer, args.threshold)
    if args.delay > 100_000:
        raise LabError("--delay must be at most 100ms")
    return {
        "rate": args.rate,
        "buffer": args.buffer,
        "threshold": args.threshold,
        "delay_us": args.delay,
    } | ({"lossless": True} if args.lossless else {})


@contextmanager
def build(job: Mapping[str, Any], pool: str = "", **options: Any) -> Iterator[Fabric]:
    """In a guest, bring up the job's "fabric" with its "port" and "stack".

    `pool` is dcmark's options for a shared buffer.  No stock qdisc has one, so
    every stack then runs over dcmark, which is drop-tail to those without ECN.
    """
    stack = stack_of(job)
    ports = Port(**job["port"], queue=stack.queue)
    if pool:
        ports = dataclasses.replace(ports, queue=Queue.DCMARK, options=pool)
    try:
        with Fabric(topo.parse(job["fabric"]), ports, **options) as fabric:
            stack.apply(fabric)
            yield fabric
    except RoutingError as error:
        raise SystemExit(f"dclab: {job['fabric']}: {error}") from None
