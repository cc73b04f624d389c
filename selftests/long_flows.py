#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Long flows fill the link, share it fairly and keep its queue short."""

from statistics import fmean

from dclib.scenarios.long_flows import SCENARIOS
from dclib.stacks import STACKS
from dclib.testing import ktap

# With TSO, how soon two flows converge differs from run to run.
RUNS = {"late_tso": 8}


def measure(name, stack):
    ktap.need_virtual_time("it fills a fast link")
    ktap.need_modules("fine_rto", "tcp_dctcp_ext", "sch_dcmark")
    seeds = range(1, RUNS.get(name, 1) + 1)
    runs = [SCENARIOS[name].run(STACKS[stack], seed) for seed in seeds]
    figures = {key: fmean(run[key] for run in runs) for key in runs[0]}
    ktap.note(", ".join(f"{key} {value:.4g}" for key, value in figures.items()))
    return figures


@ktap.variants(*SCENARIOS)
def test_dctcp_ext__meets_its_targets(name):
    figures = measure(name, "dctcp_ext")
    for key, least in SCENARIOS[name].at_least.items():
        ktap.ge(figures[key], least, key)
    for key, most in SCENARIOS[name].at_most.items():
        ktap.le(figures[key], most, key)


def test_many_flows__overflow_with_whole_packets():
    figures = measure("hundreds", "no_subpacket")
    ktap.ge(figures["retransmitted_percent"], 5, "retransmitted_percent")


if __name__ == "__main__":
    ktap.main()
