#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""What dcmark tells the qdiscs above it, when there are several."""

from dclib.testing import ktap
from dclib.testing.dcmark import PARENTS, frame, lone_wire


def occupy_link(wire):
    """Add a dcmark whose link is busy for 15 s, with a bundle of ten frames.

    Wire.hold() is only for a root: its frame would also stop the parents' shapers.
    """
    wire.qdisc("add", "rate 8kbit threshold 0 no_split_gso", at="parent 1:1")
    ktap.eq(wire.send(frame(segments=10)), 1, "bundles that occupy the link")
    wire.await_frames(1)


@ktap.variants(*PARENTS)
@ktap.variants(drain="change", delete="del")
def test_parent__counts_a_bundle_of_which_one_segment_fits(parent, verb):
    """Two levels up, some kernels warn if told of it while the parent is empty."""
    top = "qdisc add dev port root handle 8: htb default 1"
    top_class = "class add dev port parent 8: classid 8:1 htb rate 1gbit quantum 1514"
    lines = [c.format(dev="port", rate="1gbit") for c in PARENTS[parent]]
    with lone_wire() as wire:
        lines = [line.replace(" root ", " parent 8:1 ") for line in lines]
        wire.ns.batch("tc", [top, top_class, *lines])
        occupy_link(wire)
        wire.qdisc("change", "limit 1p split_gso", at="parent 1:1")
        wire.send(frame(segments=4))
        queued = wire.backlogs()
        ktap.eq(set(queued), {(queued[0][0], "1")}, "backlogs")
        wire.qdisc(verb, "rate 0" * (verb == "change"), at="parent 1:1")
        ktap.eq(len(wire.receive()), verb == "change", "frames")
        ktap.eq(set(wire.backlogs()), {("0b", "0")}, "backlogs afterwards")


if __name__ == "__main__":
    ktap.main()
