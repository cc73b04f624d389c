# SPDX-License-Identifier: GPL-2.0-only
"""The experiments of "dclab experiment", and what they share.

Each is a module with add_arguments(parser), run(args), the COLUMNS of its table,
and measure(job), which turns one case under one stack into figures in a guest.
commands/figures.py says how much of that table the manual shows.  An experiment
that makes other tables for the manual has TABLES.
"""

import argparse
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from dclib.fabric import Fabric
from dclib.stacks import DCTCP_EXT, STACKS, TUNED_BASELINES
from dclib.traffic import Result, percentile
from lab import LabError, units
from lab.measure import fabrics, report
from lab.vm import guest

Row = dict[str, Any]

DEFAULT_STACKS = (*TUNED_BASELINES, DCTCP_EXT)
JITTER_US = 10  # or virtual time would keep stock flows in perfect step
# Fixed ports put a flow on the same ECMP path under every stack.
SOURCE_PORT = 20000
PAPER_LINE = {"color": "black", "linestyle": ":", "linewidth": 1}


def add_common_arguments(
    parser: argparse.ArgumentParser,
    buffer: str = "700kb",
    k: str = "20p",
    stacks: Sequence[str] = DEFAULT_STACKS,
    lossless: bool | None = None,
) -> None:
    parser.add_argument(
        "--stacks",
        type=units.list_of(fabrics.stack_name),
        default=",".join(stacks),
        metavar="NAME,...",
        help=f"of {', '.join(STACKS)} (default: %(default)s)",
    )
    fabrics.add_port_arguments(parser, buffer, k, lossless)
    add_seed_and_out(parser)


def add_own_stacks(parser: argparse.ArgumentParser, stacks: Collection[str]) -> None:
    """For an experiment whose set-ups are not those of dclib.stacks."""
    parser.add_argument(
        "--stacks",
        type=units.list_of(units.one_of(*stacks)),
        default=",".join(stacks),
        metavar="NAME,...",
        help="some of the default: %(default)s",
    )
    add_seed_and_out(parser)


def add_seed_and_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed",
        type=units.count(0, 10**9),
        default=1,
        help="of the traffic, the jitter and the ECMP hashes (default: 1)",
    )
    report.add_out_argument(parser)


def add_duration(
    parser: argparse.ArgumentParser, name: str, default: str, what: str
) -> None:
    def parse(text: str) -> float:
        if not 10**4 <= (us := units.time_us(text)) <= 60 * 10**6:
            raise argparse.ArgumentTypeError(f"'{text}' is not from 10ms to 60s")
        return us

    text = f"{what}, in virtual time (default: {default})"
    parser.add_argument(name, type=parse, default=default, metavar="TIME", help=text)


def compare(
    measure: Callable[[Row], Row], args: argparse.Namespace, cases: Sequence[Row]
) -> list[Row]:
    """Measure each case under each stack.  A row is a job and its figures."""
    common = {"port": fabrics.port(args), "seed": args.seed}
    for case in cases:
        fabrics.bootable(case["fabric"])
    jobs = [
        common | case | {"stack": stack}
        for case, stack in itertools.product(cases, args.stacks)
    ]
    return run_jobs(measure, args, jobs)


def run_jobs(
    measure: Callable[[Row], Row], args: argparse.Namespace, jobs: Sequence[Row]
) -> list[Row]:
    """Return each job with its figures."""
    report.prepare(args.out)
    # A job's length is the user's choice, so no length counts as a hang.
    options = guest.Options(timeout_s=0)
    figures = guest.map_jobs(measure, jobs, options, title=args.experiment)
    return [job | found for job, found in zip(jobs, figures, strict=True)]


def network(job: Row, pool: str = "") -> AbstractContextManager[Fabric]:
    return fabrics.build(job, pool, jitter_us=JITTER_US, seed=job["seed"])


def pool_options(alone: int, alpha: float) -> str:
    """A shared buffer of which one busy port can take `alone` bytes."""
    size = round(alone * (1 + alpha) / alpha)
    return f"pool 1 pool_size {size} pool_alpha {alpha}"


def timeouts(fabric: Fabric) -> int:
    """Retransmission timeouts on all hosts, by the stock timer or the fine one."""
    return sum(
        host.ns.snmp()["TcpExtTCPTimeouts"] + host.ns.counters("fine_rto")["timeouts"]
        for host in fabric.hosts
    )


def drops(fabric: Fabric) -> int:
    return sum(q["drops"] for s in fabric.switches for q in s.stats().values())


def percentile_ms(times_us: Sequence[float], percent: float) -> float | None:
    return percentile(times_us, percent) / 1000 if times_us else None


def completion_times(result: Result) -> list[float]:
    if not result["complete"]:
        raise LabError("some flows did not finish within the time limit")
    return [flow["elapsed_us"] for flow in result["flows"]]


def table(
    rows: Sequence[Row], columns: Mapping[str, str], label: Callable[[str], str] = str
) -> report.Table:
    named = (row | {"stack": label(row["stack"])} for row in rows)
    cells = [[row[key] for key in columns] for row in named]
    return report.Table(list(columns.values()), cells)


def publish(
    args: argparse.Namespace,
    title: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    paper: Sequence[str] = (),
) -> Path:
    """Print the rows' `columns`, write the JSON, and return the plot's path."""
    setting = f"{units.show_rate(args.rate)}, buffer {units.show_size(args.buffer)}"
    if args.threshold:
        setting += f", K {units.show_size(args.threshold)}"
    table(rows, columns).show(f"{title} ({setting})")
    if paper:
        print("The DCTCP paper, on 1 Gbit/s hardware:", *paper, sep="\n  ")
    stem: Path = args.out / args.experiment
    report.save_json(stem.with_suffix(".json"), {"paper": paper, "rows": rows})
    return stem.with_suffix(".png")


def plot_cdf(axes: Any, times_us: Sequence[float], stack: str) -> None:
    ms = sorted(us / 1000 for us in times_us)
    shares = [(i + 1) / len(ms) for i in range(len(ms))]
    axes.step(ms, shares, where="post", **report.style(stack))
    axes.set(xlabel="completion time (ms)", ylabel="share done")


def plot_bars(axes: Any, groups: Mapping[str, Mapping[str, float | None]]) -> None:
    """A bar for each stack, within each group."""
    for position, bars in enumerate(groups.values()):
        width = 0.8 / len(bars)
        for i, (stack, value) in enumerate(bars.items()):
            x = position - 0.4 + (i + 0.5) * width
            style = report.style(stack)
            hatch = "" if style["linestyle"] == "-" else "//"
            look = {"color": style["color"], "label": style["label"], "hatch": hatch}
            axes.bar(x, value or 0, width, **look)
    axes.set_xticks(range(len(groups)), list(groups), fontsize="small")
