# SPDX-License-Identifier: GPL-2.0-only
"""Fabrics as the lab's commands take them: checked before a guest boots."""

import argparse
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dclib import topo
from dclib.fabric import Fabric, Port, Queue
from dclib.port import FRAME
from dclib.stacks import STACKS
from lab import LabError, units

# Enough for fattree:k=12.  Beyond, building takes a guest many minutes.
MAX_LINKS = 1300  # of hosts and between switches
MAX_ROUTES = 20_000  # from each switch to each rack

LEAST_BUFFER = 4 * FRAME


def parse(spec: str) -> topo.Topology:
    try:
        return topo.parse(spec)
    except topo.SpecError as error:
        raise LabError(f"{spec}: {error}") from None


def bootable(spec: str) -> topo.Topology:
    """Parse a topology, and refuse one that is too large for a guest."""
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
    return topology


def add_port_arguments(parser: argparse.ArgumentParser, buffer: str, k: str) -> None:
    for name, kind, default, text in (
        ("--rate", units.rate, "1gbit", "of every link"),
        ("--delay", units.time_us, "20us", "of every link, one way"),
        ("--buffer", units.size, buffer, "the most that a switch port holds"),
        ("--threshold", units.size, k, "K, above which a port marks"),
    ):
        parser.add_argument(
            name, type=kind, default=default, help=f"{text} (default: {default})"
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
    }


@contextmanager
def build(job: Mapping[str, Any], pool: str = "", **options: Any) -> Iterator[Fabric]:
    """In a guest, bring up the job's "fabric" with its "port" and "stack".

    `pool` is dcmark's options for a shared buffer.  No stock qdisc has one, so
    every stack then runs over dcmark, which is drop-tail to those without ECN.
    """
    stack = STACKS[job["stack"]]
    ports = Port(**job["port"], queue=stack.queue)
    if pool:
        ports = dataclasses.replace(ports, queue=Queue.DCMARK, options=pool)
    with Fabric(topo.parse(job["fabric"]), ports, **options) as fabric:
        stack.apply(fabric)
        yield fabric
