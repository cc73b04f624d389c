#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml qemu
"""rx_credit works alike on any CPU. With one CPU, both variants use that."""

from dclib.testing import ktap
from dclib.testing.credit import Rack, ask, on_cpu


def incasts(cpus, count):
    """On so slow a link, all requests within a second count as one crowd."""
    with Rack(rate_mbit=1) as rack:
        connections = rack.connect(count)
        for cpu in range(cpus):
            with on_cpu(cpu):
                ask(connections[cpu::cpus])
        rack.exercised("grants")
        return rack.counters()["incasts"]


@ktap.variants(one_cpu=1, two_cpus=2)
def test_crowd__is_counted_over_all_cpus(cpus):
    ktap.eq(incasts(cpus, 4), 0, "incasts from four requests")
    ktap.eq(incasts(cpus, 10), 1, "incasts from ten")


if __name__ == "__main__":
    ktap.main()
