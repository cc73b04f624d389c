#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""rx_credit covers the connections whose algorithm dctcpctl's program chooses."""

from dclib import dctcpctl
from dclib.testing import credit, ktap
from dclib.testing.capture import Capture
from dclib.testing.credit import RECEIVER, Rack, fetch

MANY = 12
SIZE = 10_000


@ktap.variants("cubic_fine", "dctcp_ext")
def test_bpf__new_connections_are_covered_from_the_handshake(algorithm):
    """The program sets the algorithm anew as the handshake ends."""
    with (
        Rack(enabled=False) as rack,
        dctcpctl.credit(rack.receiver, algorithm, 10),
        Capture(rack.receiver, "eth0") as capture,
    ):
        connections = rack.connect(MANY, receiver=None, sender=algorithm)
        found = credit.windows(capture.read(), RECEIVER)
        widest = max(len(window) for series in found.values() for window in series)
        ktap.le(widest, 3 * credit.MSS, "the widest window of the handshakes")
        ktap.eq(rack.counters()["governed"], MANY, "connections under credit")
        fetch(connections, SIZE)
        rack.exercised("held_requests", MANY // 2)


if __name__ == "__main__":
    ktap.main()
