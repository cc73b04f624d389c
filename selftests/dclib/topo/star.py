# SPDX-License-Identifier: GPL-2.0-only
"""Hosts around one switch."""

from .model import Switch, Topology, address, check_range


class Star(Topology):
    def __init__(self, hosts: int = 4) -> None:
        # No other rack exists, so the addresses may run on past the /24.
        check_range("hosts", hosts, 2, 65000)
        self.switches = [Switch(address(0, 0, 1), hosts=hosts)]

    def neighbours(self, switch: int) -> list[int]:
        return []

    def bisection(self) -> int:
        """One rack cannot be halved, so count the links of half its hosts."""
        return self.host_count // 2
