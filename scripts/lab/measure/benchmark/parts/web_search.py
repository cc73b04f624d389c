# SPDX-License-Identifier: GPL-2.0-only
"""The tail of short flows under the web-search mix, on two fabrics."""

import math
from collections.abc import Iterator

from dclib.net.port import FRAME
from dclib.stacks import DCTCP_EXT, TUNED_BASELINES
from lab.measure import experiments, flow_sizes
from lab.measure.benchmark.session import Cases, Session, select
from lab.measure.benchmark.targets import KB, Verdict, tally
from lab.measure.experiments import web_search
from lab.measure.report import Json, Table, cell, short_label

KEY = "web_search"
MOST_PERCENT_OF_BASELINE = 100
FAT_TREE, CLOS = web_search.FABRICS
# A run takes a minute of CPU, and the loss-based stacks' tails are far longer.
CASES = {FAT_TREE: ("dctcp_tuned", DCTCP_EXT), CLOS: experiments.DEFAULT_STACKS}
# Long flows take the CPU time, and short ones give the samples.  So short ones
# are drawn fourteen times as often as the mix has them: about 3,000.
WORKLOAD = {
    "port": {"rate": 10**9, "buffer": 150 * KB, "threshold": 20 * FRAME},
    "seed": 1,
    "sizes": flow_sizes.WEB_SEARCH,
    "load_pct": 50,
    "flows": 400,
    "more_draws": 13 * 400,
    "queries": 400,
    "query_size": 100 * KB,
}


def measure(job: Json) -> Json:
    """In a guest: the experiment's figures, and how sure its p99 is."""
    figures = web_search.measure(job | WORKLOAD | {"fabric": job["case"]})
    short = figures.pop("times_us")["short"]
    # The number of flows beyond the true p99 is binomial: two deviations of it.
    margin = 2 * math.sqrt(99 * 1 / len(short))
    ranks = 99 - margin, 99 + margin
    return figures | {
        "short_flows": len(short),
        "short_p99_range_ms": [experiments.percentile_ms(short, r) for r in ranks],
    }


def _table(results: Cases) -> Table:
    header = "Fabric|Stack|Short flows|p50 ms|p99 ms|95% range|Query p99|Long Mbit/s"
    rows = [
        [fabric.partition(":")[0], short_label(stack), f["short_flows"]]
        + [f["short_p50_ms"], f["short_p99_ms"]]
        + ["-".join(map(cell, f["short_p99_range_ms"]))]
        + [f["query_p99_ms"], f["long_mbps"]]
        for fabric, stacks in results.items()
        for stack, f in stacks.items()
    ]
    return Table(header.split("|"), rows, tally(judge(results)))


def judge(results: Cases) -> Iterator[Verdict]:
    for fabric, stacks in results.items():
        p99 = {name: figures["short_p99_ms"] for name, figures in stacks.items()}
        baselines = [name for name in TUNED_BASELINES if name in p99]
        if baselines and DCTCP_EXT in p99:
            best = min(baselines, key=p99.__getitem__)
            yield Verdict(
                f"web search: {fabric}",
                f"short p99, % of {best}",
                100 * p99[DCTCP_EXT] / p99[best],
                "<=",
                MOST_PERCENT_OF_BASELINE,
                f"dclab bench --parts web-search --only {fabric}",
            )


def run(session: Session) -> Iterator[Verdict]:
    if results := session.compare(KEY, measure, CASES):
        _table(results).show("Web search at 50% load (+ is tuned)")
    return judge(results)


def _excerpt(data: Json) -> Table:
    return _table(select(data[KEY], CASES)).only(
        "Stack", "p50 ms", "p99 ms", "95% range"
    )


TABLES = {"short-flows": _excerpt}
