#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Long flows fill the link, share it fairly and keep its queue short."""

from dclib import ktap
from dclib.long_flows import SCENARIOS
from dclib.stacks import STACKS


def measure(name, stack):
    ktap.need_virtual_time()
    ktap.need_modules("fine_rto", "tcp_dctcp_ext", "sch_dcmark")
    figures = SCENARIOS[name].run(STACKS[stack], 1)
    ktap.note(", ".join(f"{key} {value:.4g}" for key, value in figures.items()))
    return figures


@ktap.variants(*SCENARIOS)
def test_ours__meets_its_targets(name):
    figures = measure(name, "ours")
    for key, least in SCENARIOS[name].at_least.items():
        ktap.ge(figures[key], least, key)
    for key, most in SCENARIOS[name].at_most.items():
        ktap.le(figures[key], most, key)


def test_crowd__overflows_with_whole_packets():
    figures = measure("crowd", "no_subpacket")
    ktap.ge(figures["retransmitted_percent"], 5, "retransmitted_percent")


if __name__ == "__main__":
    ktap.main()
