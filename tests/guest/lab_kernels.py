#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml oldest
"""Between them, the lab's kernels give ack_order.py both orders of the ACK hooks."""

import os

from ack_order import window
from dclib.testing import ktap
from dclib.testing.peer import Peer


def test_guests__have_both_orders():
    """The kernel's own DCTCP counts deliveries, so it can miss an ACK's mark."""
    with Peer() as peer:
        flow = peer.connect("dctcp")
        before = flow.alpha()
        window(flow, (1000, True))
        missed = flow.alpha() < before
    ktap.eq(missed, os.environ["DCLAB_GUEST"] == "qemu-5.10", "the mark was missed")


if __name__ == "__main__":
    ktap.main()
