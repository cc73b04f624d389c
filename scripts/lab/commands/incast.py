# SPDX-License-Identifier: GPL-2.0-only
"""Compare dctcp_ext with stock TCP on your own link, and recommend K.

One receiver fetches a block from all senders at once, round after round,
through one switch port.  Unless --threshold is given, several values of K are
tried first, and the comparison uses the one that is recommended.

    dclab incast --rate 10gbit --rtt 50us --buffer 300kb --senders 16,64,256
"""

import argparse
import dataclasses
import math

from dclib.net.port import FRAME
from dclib.scenarios.bottleneck import LEAST_BATCH_US, Link
from dclib.stacks import ABLATIONS, COMPARED, DCTCP_EXT, STACKS
from lab import LabError, units
from lab.measure import fabrics, report
from lab.measure.benchmark import incast, show
from lab.measure.benchmark.incast import Point

MOST_CANDIDATES = 6
# A smaller K means less delay, which is worth this share of the goodput.
K_TOLERANCE = 0.01


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rate", type=units.rate, default="1gbit", help="default: 1gbit")
    add("--rtt", type=units.time_us, default="80us", help="when idle (default: 80us)")
    add("--buffer", type=units.size, default="32kb", help="a port's (default: 32kb)")
    add("--threshold", type=units.size, metavar="K", help="such as 30kb or 20p")
    add("--block", type=units.size, default="1mb", help="a round's (default: 1mb)")
    add(
        "--senders",
        type=units.list_of(units.count(1, 10000)),
        default="10,47,100",
        metavar="N,...",
        help="beyond 47, hosts have several each (default: 10,47,100)",
    )
    add(
        "--stacks",
        type=units.list_of(fabrics.stack_name),
        default=[*COMPARED, *ABLATIONS],
        metavar="NAME,...",
        help=f"of {', '.join(STACKS)} (default: those of the benchmark)",
    )
    add(
        "--jitter",
        type=units.time_us,
        help=f"hosts' most lateness (default: {Link.jitter_us}us, or half the RTT)",
    )
    add(
        "--ack-batch",
        type=units.time_us,
        default=0,
        metavar="TIME",
        help="the receiver's ACKs leave in batches up to this far apart, as with "
        "interrupt coalescing",
    )
    incast.add_method_arguments(parser, incast.SEEDS)
    report.add_out_argument(parser)


def parse_link(args: argparse.Namespace) -> Link:
    jitter = min(Link.jitter_us, args.rtt / 2) if args.jitter is None else args.jitter
    if not 1 <= args.rtt <= 100_000:
        raise LabError("--rtt must be from 1us to 100ms")
    if jitter > args.rtt:
        raise LabError("--jitter is part of the RTT, so it cannot exceed --rtt")
    if args.ack_batch and not LEAST_BATCH_US <= args.ack_batch <= 100_000:
        raise LabError(f"--ack-batch must be from {LEAST_BATCH_US}us to 100ms")
    fabrics.check_queue(args.buffer, args.threshold)
    if args.block < max(args.senders):
        raise LabError("--block must have at least one byte for each sender")
    threshold = args.threshold or 0
    return Link(args.rate, args.rtt, args.buffer, threshold, jitter, args.ack_batch)


def least_threshold(link: Link) -> int:
    """What "dcmark rate R rtt T" chooses: C x RTT / 3, or four packets."""
    return max(int(link.rate * link.rtt_us / 8e6 / 3), 4 * FRAME)


def candidates(link: Link) -> list[int]:
    """Thresholds worth a try, in whole packets: doubling, up to half the buffer."""
    most = link.buffer // 2 // FRAME
    least = min(math.ceil(least_threshold(link) / FRAME), most)
    return sorted({min(least << i, most) * FRAME for i in range(MOST_CANDIDATES)})


def _recommend(link: Link, args: argparse.Namespace) -> int:
    """The least K that does about as well as any, with few senders and many."""
    counts = sorted({2, max(*args.senders, 2)})
    grid = {
        k: [
            Point(dataclasses.replace(link, threshold=k), n, max(args.block, n))
            for n in counts
        ]
        for k in candidates(link)
    }
    cases = ((point, DCTCP_EXT) for points in grid.values() for point in points)
    results = incast.measure(cases, incast.method(args), "trying values of K")
    goodput = {
        k: [results[point][DCTCP_EXT].goodput_mbps for point in points]
        for k, points in grid.items()
    }
    report.table(
        "Goodput of dctcp_ext in Mbit/s, by K",
        ["packets", "bytes", *(f"{n} senders" for n in counts)],
        ([k // FRAME, k, *row] for k, row in goodput.items()),
    )
    best = [max(column) for column in zip(*goodput.values(), strict=True)]
    score = {
        k: min(got / top for got, top in zip(row, best, strict=True))
        for k, row in goodput.items()
    }
    return min(k for k in score if score[k] >= max(score.values()) - K_TOLERANCE)


def _advise(link: Link, recommended: bool) -> None:
    least = least_threshold(link)
    print(f"\nFor long flows to fill this link, K should be {least} bytes or more.")
    if least > link.buffer / 2:
        print("That is over half of the buffer, which is too small for the link.")
    if recommended:
        print(
            f"Recommended K: {link.threshold} bytes ({link.threshold // FRAME} "
            f'packets), as in "dcmark limit {link.buffer} threshold {link.threshold}"'
        )
    else:
        print("Leave out --threshold to have a K recommended by measurement.")


def run(args: argparse.Namespace) -> int:
    link = parse_link(args)
    how = incast.method(args)
    report.prepare(args.out)
    incast.check(how.sysctls)
    recommended = None if args.threshold else _recommend(link, args)
    link = dataclasses.replace(link, threshold=args.threshold or recommended)

    points = [Point(link, n, args.block) for n in sorted(args.senders)]
    results = incast.measure(((p, name) for p in points for name in args.stacks), how)
    report.save_json(
        args.out / "incast.json",
        {
            "method": dataclasses.asdict(how),
            "recommended_threshold": recommended,
            "incast": incast.to_json(results),
        },
    )

    print(f"\n{report.CAVEAT}\nIncast: {how}")
    whole = [name for name in args.stacks if name not in ABLATIONS]
    if compared := show.pick(results, points, whole):
        show.grid(compared, args.out / "incast.png")
    show.ablations(results, args.out / "incast-ablations.png")
    _advise(link, recommended is not None)
    return 0
