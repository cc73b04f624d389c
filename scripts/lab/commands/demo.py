# SPDX-License-Identifier: GPL-2.0-only
"""Show stock TCP collapsing under incast, and the modules holding the link."""

import argparse
import dataclasses

from dclib.scenarios.bottleneck import Link
from dclib.stacks import DCTCP_EXT, STACKS
from lab.measure import report
from lab.measure.benchmark import incast, show

LINK = Link(rate=10**9, rtt_us=100, buffer=32 * 1024, threshold=9 * 1024)
BLOCK = 1 << 20
SENDERS = (1, 4, 8, 16, 32, 47)
NAMES = ("cubic", "dctcp", "dctcp_tuned", "receiver_only", DCTCP_EXT, "credit")
METHOD = incast.Method(seeds=1, rounds=10)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    report.add_out_argument(parser)


def run(args: argparse.Namespace) -> int:
    report.prepare(args.out)
    points = [incast.Point(LINK, senders, BLOCK) for senders in SENDERS]
    results = incast.measure(((p, name) for p in points for name in NAMES), METHOD)

    setting = points[0].setting()
    print(f"\nIncast: {setting}\n{METHOD}\n{report.CAVEAT}")
    show.by_senders(
        f"Goodput in Mbit/s, of {LINK.limit_mbps:.0f} possible", results, "goodput_mbps"
    )
    title = "Retransmitted, in percent of what was delivered"
    show.by_senders(title, results, "retransmitted_percent")
    print()
    for name in NAMES:
        tuning = STACKS[name].route_options
        summary = STACKS[name].summary + f" ({tuning})" * bool(tuning)
        print(f"  {name:13} {summary}")
    print()

    report.save_json(
        args.out / "demo.json",
        {"method": dataclasses.asdict(METHOD), "incast": incast.to_json(results)},
    )
    with report.figure(args.out / "demo.png", f"Incast: {setting}") as (axes,):
        show.plot(axes, results, "goodput_mbps")
        for line, name in zip(axes.get_lines(), NAMES, strict=True):
            line.set_label(STACKS[name].summary)
    return 0
