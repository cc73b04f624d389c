# SPDX-License-Identifier: GPL-2.0-only
"""Small GETs from Redis, while large values take 70% of the client's link.

Seven hosts each run a redis-server.  On the client's host one process gets values
of 1 MB and another values of 100 bytes, each on connections of its own.  Both ask
at random times, whether or not earlier answers have come, and check every byte.
"""

import argparse
import contextlib
import io
import multiprocessing
import queue
import random
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from dclib.scenarios.messages import LINK
from dclib.traffic import percentile
from lab import units
from lab.measure import experiments, report
from lab.measure.experiments import Row, messages, programs, redis
from lab.vm import deps

SERVERS = 7
SIZES = {b"small": 100, b"large": 10**6}
LOAD = 0.7
GETS_A_LARGE_VALUE = 10
IDLE_GETS = 100
POOL = 12  # connections of each process to each server
CONNECT_S = 0.5  # time to open them
COLUMNS = {
    "stack": "stack",
    "idle_p50_us": "idle GET, us",
    "p50_us": "GET p50, us",
    "p99_us": "p99, us",
    "large_p99_ms": "1 MB p99, ms",
    "large_mbps": "Mbit/s",
    "drops": "drops",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gets",
        type=units.count(100, 10**5),
        default=5000,
        metavar="N",
        help=f"small ones, {GETS_A_LARGE_VALUE} for each large one (default: 5000)",
    )
    experiments.add_own_stacks(parser, messages.SHOWN)


def _value(server: str, key: bytes) -> bytes:
    return random.Random(server.encode() + key).randbytes(SIZES[key])


def _client(key: bytes, plan: Sequence[tuple[float, str]]) -> list[float]:
    """Get the key at each time from each server.  Return how long each took, in us."""
    answers = {s: redis.string(_value(s, key)) for s in sorted({s for _, s in plan})}
    idle = {server: queue.LifoQueue[io.BufferedRWPair]() for server in answers}

    def get(server: str, start: float) -> float:
        stream = idle[server].get()
        try:
            redis.call(stream, [b"GET", key], answers[server])
            return (time.monotonic() - start) * 1e6
        finally:
            idle[server].put(stream)

    with contextlib.ExitStack() as stack:
        for server in [*answers] * POOL:
            address = server, redis.SHARD_PORT
            sock = socket.create_connection(address, programs.PATIENCE_S)
            stack.enter_context(sock)
            idle[server].put(stack.enter_context(sock.makefile("rwb")))
        threads = stack.enter_context(ThreadPoolExecutor(SERVERS * POOL))
        started = []
        for when, server in plan:
            time.sleep(max(when - time.monotonic(), 0))
            started.append(threads.submit(get, server, time.monotonic()))
    return [future.result() for future in started]


def measure(job: Row) -> Row:
    rng = random.Random(job["seed"])
    large_count = job["gets"] // GETS_A_LARGE_VALUE
    large_mbit = large_count * SIZES[b"large"] * 8 / 1e6
    span_s = large_mbit / (LOAD * LINK.limit_mbps)
    with programs.network(job, SERVERS, LINK) as (net, folder):
        for host in net.senders:
            redis.start_shard(host, folder, {k: _value(host.addr, k) for k in SIZES})

        def plan(count: int) -> list[tuple[float, str]]:
            start = time.monotonic() + CONNECT_S
            return sorted(
                (start + rng.uniform(0, span_s), rng.choice(net.senders).addr)
                for _ in range(count)
            )

        # The processes inherit the namespace.
        fork = multiprocessing.get_context("fork")
        with net.receiver.ns.enter(), ProcessPoolExecutor(2, fork) as clients:
            idle = clients.submit(_client, b"small", plan(IDLE_GETS)).result()
            plans = plan(job["gets"]), plan(large_count)
            small, large = clients.map(_client, SIZES, plans)
        drops = experiments.drops(net.fabric)
    end = max(when + us / 1e6 for (when, _), us in zip(plans[1], large, strict=True))
    return {
        "idle_p50_us": percentile(idle, 50),
        "p50_us": percentile(small, 50),
        "p99_us": percentile(small, 99),
        "large_p99_ms": experiments.percentile_ms(large, 99),
        "large_mbps": large_mbit / (end - plans[1][0][0]),
        "drops": drops,
    }


def run(args: argparse.Namespace) -> None:
    deps.need("redis")
    jobs = [{"stack": s, "gets": args.gets, "seed": args.seed} for s in args.stacks]
    rows = experiments.run_jobs(measure, args, jobs)
    title = "Small GETs beside values of 1 MB (1 Gbit/s, 80 us, a 150 KB port)"
    experiments.table(rows, COLUMNS).show(title)
    report.save_json(args.out / f"{args.experiment}.json", {"rows": rows})
