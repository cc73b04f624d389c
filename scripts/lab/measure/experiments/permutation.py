# SPDX-License-Identifier: GPL-2.0-only
"""Compare fabrics: each host sends one long flow, and receives one."""

import argparse
import random
from statistics import fmean

from dclib.traffic import Traffic, jain
from lab import units
from lab.measure import experiments, fabrics, report
from lab.measure.experiments import Row

# Sixteen hosts each.
FABRICS = (
    "fattree:k=4",
    "fattree:k=4,routing=ecmp",
    "fattree:k=4,routing=spray",
    "clos:leaves=4,spines=4",
    "longhop:d=3,m=4,hosts=2",
)
COLUMNS = {
    "fabric": "fabric",
    "switches": "switches",
    "links": "links",
    "stack": "stack",
    "mean_mbps": "Mbit/s a host",
    "least_mbps": "least",
    "jain": "Jain",
    "retransmitted_pct": "% retransmitted",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fabric",
        action="append",
        metavar="SPEC",
        help=f"may be repeated (default: {' '.join(FABRICS)})",
    )
    parser.add_argument(
        "--permutations", type=units.count(1, 100), default=2, help="default: 2"
    )
    experiments.add_duration(parser, "--duration", "30ms", "of each permutation")
    experiments.add_common_arguments(parser, buffer="150kb")


def derangement(count: int, rng: random.Random) -> list[int]:
    while True:
        order = rng.sample(range(count), count)
        if all(i != target for i, target in enumerate(order)):
            return order


def measure(job: Row) -> Row:
    rng = random.Random(job["seed"])
    results = []
    with experiments.network(job) as fabric, Traffic(fabric.hosts) as traffic:
        hosts = fabric.hosts
        for _ in range(job["permutations"]):
            targets = derangement(len(hosts), rng)
            flows = traffic.long(
                [(hosts[i], hosts[target]) for i, target in enumerate(targets)],
                warmup_us=job["duration_us"] / 3,
                duration_us=job["duration_us"],
                source_port=experiments.SOURCE_PORT,
            )
            results.append(flows.result())
    mbps = [flow["goodput_mbps"] for result in results for flow in result["flows"]]
    resent = sum(result["retransmitted_bytes"] for result in results)
    sent = sum(result["sent_bytes"] for result in results)
    return {
        "mean_mbps": fmean(mbps),
        "least_mbps": min(mbps),
        "jain": jain(mbps),
        "retransmitted_pct": 100 * resent / sent if sent else None,
        "flow_mbps": mbps,
    }


def run(args: argparse.Namespace) -> None:
    specs = list(dict.fromkeys(args.fabric or FABRICS))
    cases = [
        {
            "fabric": spec,
            "switches": len(topology.switches),
            "links": topology.link_count,
            "permutations": args.permutations,
            "duration_us": args.duration,
        }
        for spec, topology in zip(specs, map(fabrics.bootable, specs), strict=True)
    ]
    rows = experiments.compare(measure, args, cases)
    title = "Permutation traffic"
    with report.figure(
        experiments.publish(args, title, rows, COLUMNS), title
    ) as panels:
        groups = {
            spec.replace(":", "\n"): {
                row["stack"]: row["mean_mbps"] for row in rows if row["fabric"] == spec
            }
            for spec in specs
        }
        experiments.plot_bars(panels[0], groups)
        panels[0].set(ylabel="mean goodput of a host (Mbit/s)")
