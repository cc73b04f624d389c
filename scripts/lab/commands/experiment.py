# SPDX-License-Identifier: GPL-2.0-only
"""Repeat an experiment of the DCTCP paper; compare fabrics, roll-outs or programs.

Each runs dctcp_ext beside the tuned baselines, prints a table, and writes
NAME.json and, but for roll-out, redis, redis-gets and nginx, NAME.png.  With the
default settings each but messages takes minutes at most.
"""

import argparse

from lab.measure.experiments import (
    all_to_all,
    buffer_pressure,
    convergence,
    deadlock,
    failover,
    lossless,
    memcached,
    messages,
    nginx,
    parking_lot,
    pause_storm,
    permutation,
    qcn,
    queue,
    redis,
    redis_gets,
    roll_out,
    short_requests,
    web_search,
)

EXPERIMENTS = {
    "queue": queue,
    "convergence": convergence,
    "short-requests": short_requests,
    "all-to-all": all_to_all,
    "buffer-pressure": buffer_pressure,
    "web-search": web_search,
    "permutation": permutation,
    "failover": failover,
    "roll-out": roll_out,
    "memcached": memcached,
    "redis": redis,
    "nginx": nginx,
    "messages": messages,
    "redis-gets": redis_gets,
    "lossless": lossless,
    "parking-lot": parking_lot,
    "pause-storm": pause_storm,
    "deadlock": deadlock,
    "qcn": qcn,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = parser.add_subparsers(dest="experiment", metavar="NAME", required=True)
    for name, module in EXPERIMENTS.items():
        text = module.__doc__ or ""
        # argparse takes a help text for a format.
        summary = text.partition("\n")[0].replace("%", "%%")
        module.add_arguments(names.add_parser(name, help=summary, description=text))


def run(args: argparse.Namespace) -> int:
    EXPERIMENTS[args.experiment].run(args)
    return 0
