# SPDX-License-Identifier: GPL-2.0-only
"""What the experiments with Redis and nginx share: a network, servers and stalls."""

import argparse
import contextlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from dclib.fabric import Host
from dclib.scenarios.bottleneck import Link, Star, star
from dclib.stacks import STACKS
from lab import LabError, units
from lab.measure import experiments, report
from lab.measure.experiments import Row
from lab.vm import deps

STOCK, JUDGED = "cubic", "receiver_only"
COMPARED = (STOCK, "cubic_tuned", JUDGED)
LINK = Link(rate=10**10, rtt_us=40, buffer=200_000)
SETTING = "10 Gbit/s, 40 us, a 200 KB port"
# Until then senders may still have the window that the handshake offered.
FIRST_ROUNDS = 2
STALL_US = 150_000  # only a stock timeout, of 200 ms or more, makes a round this long
PATIENCE_S = 1000  # longer than TCP tries
START_S = 30


def add_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--rounds",
        type=units.count(1, 10**4),
        default=60,
        metavar="N",
        help=f"of {what}, after {FIRST_ROUNDS} that are not counted (default: 60)",
    )
    experiments.add_own_stacks(parser, COMPARED)


@contextlib.contextmanager
def network(job: Row, senders: int, link: Link = LINK) -> Iterator[tuple[Star, Path]]:
    """A star with the job's stack, and a folder in memory for its programs."""
    with (
        tempfile.TemporaryDirectory(dir="/run") as folder,
        star(link, STACKS[job["stack"]], senders, seed=job["seed"]) as built,
    ):
        yield built, Path(folder)


def connect(host: Host, address: tuple[str, int]) -> socket.socket:
    with host.ns.enter():
        sock = socket.create_connection(address, PATIENCE_S)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def serve(host: Host, address: tuple[str, int], name: str, *words: object) -> None:
    """Start a server, which ends with its host, and wait until it listens."""
    with tempfile.TemporaryFile("w+") as log:
        server = host.ns.popen(
            deps.program(name), *words, stdout=log, stderr=subprocess.STDOUT
        )
        deadline = time.monotonic() + START_S
        while server.poll() is None and time.monotonic() < deadline:
            try:
                connect(host, address).close()
            except ConnectionRefusedError:
                time.sleep(0.01)
            else:
                return
        log.seek(0)
        raise LabError(f"{name} on {host.addr} did not start:\n{log.read()}")


def time_rounds(
    job: Row, one_round: Callable[[], object], between: Callable[[], object]
) -> Row:
    """Figures of the job's rounds, without the first ones."""
    times_us = []
    for _ in range(FIRST_ROUNDS + job["rounds"]):
        start = time.monotonic()
        one_round()
        times_us.append((time.monotonic() - start) * 1e6)
        between()
    counted = times_us[FIRST_ROUNDS:]
    return {
        "p50_ms": experiments.percentile_ms(counted, 50),
        "slowest_ms": max(counted) / 1000,
        "stalls": sum(us > STALL_US for us in counted),
        "times_us": times_us,
    }


def compare(
    measure: Callable[[Row], Row], args: argparse.Namespace, cases: Sequence[Row]
) -> list[Row]:
    """Measure each case under each stack.  A row is a job and its figures."""
    common = {"rounds": args.rounds, "seed": args.seed}
    jobs = [common | case | {"stack": s} for case in cases for s in args.stacks]
    return experiments.run_jobs(measure, args, jobs)


def publish(
    args: argparse.Namespace,
    title: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    targets: Mapping[str, bool],
) -> None:
    """Print the table and which of JUDGED's `targets` are met, and write the JSON."""
    experiments.table(rows, columns).show(f"{title} ({SETTING})")
    for target, met in targets.items():
        print(f"Target {'met' if met else 'MISSED'} by {JUDGED}: {target}")
    results = {"rows": rows, "targets": targets}
    report.save_json(args.out / f"{args.experiment}.json", results)
