#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest
"""Each kernel takes dctcpctl's deepest queues, and sorts frames into them."""

import itertools
import socket
import struct
import time

from dclib.net.netns import Netns
from dclib.testing import ktap
from rig import cable, ctl, has, sent
from testbed import await_links

ADDRESSES = "020000000002020000000001"
TAGS = "", "81000005", "88a8000581000006"
CS6, CS7 = 48, 56


def frames(points):
    """Each one's class, Ethernet type and payload."""

    def ipv6(dscp, protocol=17, hops=64):
        first = 6 << 28 | dscp << 22 | 2 << 20
        return struct.pack("!IHBB32xB19x", first, 20, protocol, hops, 135)

    last = len(points) - 1
    classes = {CS6: 0, CS7: 0, 47: last} | {x: n for n, x in enumerate(points)}
    for dscp, rank in classes.items():
        yield rank, 0x0800, struct.pack("!BBH4xBB30x", 0x45, dscp << 2 | 2, 40, 64, 17)
        yield rank, 0x86DD, ipv6(dscp)
    yield 0, 0x0806, struct.pack("!HHBBH20x", 1, 0x0800, 6, 4, 1)
    for dscp in (0, CS6):  # neighbour discovery
        yield 0, 0x86DD, ipv6(dscp, 58, 255)
    yield last, 0x88B5, b"\x45\xb8" + bytes(44)


@ktap.variants(
    mq=("br0 --queues switch", (46, 40, 34, 32, 26, 18, 10, 0)),
    shaped=("eth0 --queues host --rate 1gbit", (46, 40, CS6, 32, 26, 0, 10, CS7)),
)
def test_queues__of_a_bridge_port_go_by_code_point(setting):
    options, points = setting
    with Netns("near") as near, Netns("switch") as switch, Netns("far") as far:
        cable(near, "eth0", switch, "back")
        cable(switch, "eth0", far, "back", queues=2)
        bridge = (
            "link add br0 type bridge mcast_snooping 0",
            "link set br0 addrgenmode none",
        )
        ports = (f"link set {port} master br0" for port in ("back", "eth0"))
        switch.batch("ip", [*bridge, *ports, "link set br0 up"])
        command = f"enable --priorities {','.join(map(str, points))} --dev {options}"
        output = ctl(switch, command).output
        if "br0" in options:
            has(output, "the queues go on")
        ktap.eq(ctl(switch, command).lines[-1], "unchanged")
        await_links(near, switch, far)
        expected = sent(switch)
        with near.enter(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
            for (rank, kind, payload), tags in itertools.product(frames(points), TAGS):
                head = bytes.fromhex(f"{ADDRESSES}{tags}{kind:04x}")
                # Each class has its own count, so that two mistakes do not cancel.
                for _ in range(rank + 1):
                    sock.sendto(head + payload, ("eth0", 0))
                    expected[rank] += 1
        time.sleep(0.1)  # for the shaper to drain
        ktap.eq(sent(switch), expected, "packets in each class")
        ctl(switch, "disable")


if __name__ == "__main__":
    ktap.main()
