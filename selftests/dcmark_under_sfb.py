#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full
"""sfb keeps its own notes in each packet that waits in its child."""

from dclib.testing import ktap
from dclib.testing.dcmark import frame, lone_wire


def test_sfb__counts_its_buckets_back_down():
    """Were they not, sfb would soon take the flow for a long queue, and drop."""
    ktap.need_modules("sch_sfb")
    with lone_wire() as wire:
        wire.ns.batch("tc", [f"qdisc add dev {wire.dev} root handle 1: sfb"])
        wire.qdisc("add", at="parent 1:1")
        for data in frame(), frame(segments=5):
            wire.send(data, 50)
        ktap.eq(wire.ns.qdisc(wire.dev, "sfb")["drops"], 0, "drops")
        wire.await_frames(100)
        shown = wire.ns.run("tc", "-s", "qdisc", "show", "dev", wire.dev).stdout
        ktap.true("maxqlen 0 " in shown, f"a bucket is not empty:\n{shown}")


if __name__ == "__main__":
    ktap.main()
