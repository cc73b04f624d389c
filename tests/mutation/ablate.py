#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""Take each rule out in turn, and measure what it earns.

Run it, and then write its table into the manual:

    PYTHONPATH=scripts:selftests tests/mutation/ablate.py [RULE...]
    scripts/dclab figures out/ablation.json
"""

import json
import subprocess
import sys
from typing import NamedTuple

from dclib.scenarios.bottleneck import impair_output, star
from dclib.stacks import STACKS
from fault import COPY, applied, copied
from lab import ROOT
from lab.measure import ablation, report
from lab.measure.benchmark.incast import ROUNDS, Point, summarise
from lab.measure.benchmark.parts import (
    batched_acks,
    credit,
    grid,
    long_paths,
    random_links,
)
from lab.measure.benchmark.targets import KB, MB
from rules import SAFETY, SPEED

DRAW, LINKS, MOST_SENDERS = 101, 12, 200
KINDS = {"speed": SPEED, "safety": SAFETY}


class Case(NamedTuple):
    point: Point
    options: dict | None = None  # of the traffic
    netem: str = ""  # on the senders
    seeds: int = 4


LONG = Case(long_paths.POINTS[0], seeds=16)
BATCHED = Case(batched_acks.POINTS[0], seeds=6)
NAMED = {
    "shallow": Case(Point(grid.SHALLOW, 400, MB)),
    "deep": Case(Point(grid.DEEP, 400, MB), seeds=6),
    "lossy": Case(Point(grid.SHALLOW, 1, 8 * KB), {"rounds": 500}, "loss 5%", 40),
    "long": LONG,
    "batched": BATCHED,
}
WITH_CREDIT = {
    "shallow": Case(Point(grid.SHALLOW, 100, MB), seeds=2),
    "think": Case(Point(grid.SHALLOW, 200, MB), credit.THINKING, seeds=2),
    "unasked": Case(Point(grid.SHALLOW, 200, MB), credit.UNASKED, seeds=2),
    "long": LONG._replace(seeds=8),
}


def run(case, stack="dctcp_ext"):
    point = case.point
    options = {"senders": point.senders, "block": point.block, "rounds": ROUNDS}
    options |= case.options or {}
    # netem would take a GSO packet for one.
    with star(point.link, STACKS[stack], point.senders, tso=not case.netem) as network:
        if case.netem:
            for host in network.senders:
                impair_output(host, case.netem)
        runs = [network.incast(seed=n + 1, **options) for n in range(case.seeds)]
    figures = summarise(point.link, runs)
    return {"mbps": figures.goodput_mbps, "resent": figures.retransmitted_percent}


def in_guest(kind):
    points = random_links.points(4 * LINKS, DRAW)
    points = [point for point in points if point.senders <= MOST_SENDERS][:LINKS]
    figures = {
        "named": {name: run(case) for name, case in NAMED.items() if kind == "speed"},
        "drawn": {i: run(Case(point, seeds=2)) for i, point in enumerate(points)},
        "credit": {name: run(case, "credit") for name, case in WITH_CREDIT.items()},
    }
    print(json.dumps(figures))


def measure(kind):
    command = ["scripts/dclab", "run", "--", "tests/mutation/ablate.py", f"--{kind}"]
    output = subprocess.check_output(command, cwd=COPY, stdin=subprocess.DEVNULL)
    return json.loads(output.splitlines()[-1])


def without_each(kind, names):
    runs = {ablation.WHOLE: measure(kind), ablation.AGAIN: measure(kind)}
    for name in names:
        print(name, flush=True)
        with applied(KINDS[kind][name]):
            runs[name] = measure(kind)
    return runs


def main(names):
    if unknown := set(names) - {*SPEED, *SAFETY}:
        sys.exit(f"rules.py has no rule called {', '.join(sorted(unknown))}")
    data = {"command": ["dclab", "ablate", *names]}
    with copied():
        for kind, rules in KINDS.items():
            if chosen := [name for name in rules if name in (names or rules)]:
                data[kind] = without_each(kind, chosen)
                ablation.table(data[kind]).show(f"Rules for {kind}")
    report.prepare(ROOT / "out")
    report.save_json(ROOT / "out/ablation.json", data)


if __name__ == "__main__":
    if sys.argv[1:] in (["--speed"], ["--safety"]):
        in_guest(sys.argv[1].removeprefix("--"))
    else:
        main(sys.argv[1:])
