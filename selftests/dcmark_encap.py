#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""dcmark marks the outermost IP header, wherever it is, and changes nothing else."""

import contextlib
import struct

from dclib.testing import ktap
from dclib.testing.dcmark import (
    Wire,
    bundles_through,
    check_bundles_in_tunnel,
    frame,
    lone_wire,
    on_the_wire,
    wrap,
)
from dclib.testing.packet import Ecn, checksum, decode

families = ktap.variants(ipv4=False, ipv6=True)
paths = ktap.variants(sent=False, bridged=True)

SIZE = 1000
MOST_TAGS = 8
IP, IPV6, MPLS, PPPOE = b"\x08\x00", b"\x86\xdd", b"\x88\x47", b"\x88\x64"
# Taken for an IP header, either tag would be version 4 with ECT(0).
C_TAG, S_TAG = b"\x81\x00\x40\x66", b"\x88\xa8\x40\x66"
LABEL, LAST_LABEL = b"\x40\x06\x40\x40", b"\x40\x06\x41\x40"


def pppoe(ethertype, protocol=None):
    protocol = protocol or {IP: 0x21, IPV6: 0x57}[ethertype]
    return PPPOE + struct.pack("!BBHHH", 0x11, 0, 1, SIZE - 12, protocol)


# Each gives what stands between the MAC addresses and a packet of this type.
MARKED = {
    "one_tag": lambda ethertype: C_TAG + ethertype,
    "two_tags": lambda ethertype: S_TAG + C_TAG + ethertype,
    "most_tags": lambda ethertype: C_TAG * MOST_TAGS + ethertype,
    "pppoe": pppoe,
    "pppoe_in_tags": lambda ethertype: S_TAG + C_TAG + pppoe(ethertype),
}
UNMARKED = {
    "mpls": lambda _: MPLS + LAST_LABEL,
    "mpls_in_tags": lambda _: S_TAG + C_TAG + MPLS + LABEL + LAST_LABEL,
    "ppp_control": lambda ethertype: pppoe(ethertype, 0xC021),
    "too_many_tags": lambda ethertype: C_TAG * (MOST_TAGS + 2) + ethertype,
    "other_version": lambda ethertype: (
        S_TAG + C_TAG + (IPV6 if ethertype == IP else IP)
    ),
}


@contextlib.contextmanager
def held_port(bridged, options="threshold 0"):
    """Yield the port, and the wire that feeds it.

    A bridge carries the outer tag beside the frame, as for a NIC to insert.
    """
    with lone_wire() as port, contextlib.ExitStack() as stack:
        source = port
        if bridged:
            source = stack.enter_context(Wire(port.ns, "in"))
            lines = ["link add br0 up type bridge mcast_snooping 0"]
            lines += [f"link set {dev} master br0" for dev in ("in-far", "port")]
            port.ns.batch("ip", lines)
        port.hold(options)
        yield port, source


def wrapped(header, ipv6, ecn=Ecn.ECT0, segments=1):
    data = frame(SIZE, ecn, ipv6=ipv6, segments=segments)
    return wrap(data, header(IPV6 if ipv6 else IP))


def as_received(data):
    """What follows the Ethernet header, once the kernel has taken a tag off."""
    data = on_the_wire(data)
    return data[18:] if data[12:16] in (C_TAG, S_TAG) else data[14:]


def expect(port, frames, marks, unmarkable):
    arrivals = port.release()
    ktap.eq(len(arrivals), len(frames), "frames")
    for got, data in ktap.pairs(arrivals, map(as_received, frames)):
        ktap.eq((got.size - 14, got.head.hex()), (len(data), data[:114].hex()), "frame")
    stats = port.stats()
    ktap.eq((stats["marks"], stats["unmarkable"]), (marks, unmarkable), "counters")


@ktap.variants(**MARKED)
@families
@paths
def test_ip__is_marked_behind(header, ipv6, bridged):
    sent = [Ecn.ECT0, *Ecn]
    with held_port(bridged) as (port, source):
        for ecn in sent:
            source.send(wrapped(header, ipv6, ecn))
        fields = Ecn.ECT0, Ecn.NOT_ECT, Ecn.CE, Ecn.CE, Ecn.CE
        expect(port, [wrapped(header, ipv6, ecn) for ecn in fields], 3, 1)


@ktap.variants(**UNMARKED)
@paths
def test_frame__is_left_alone(header, bridged):
    frames = [wrapped(header, ipv6) for ipv6 in (False, False, True)]
    with held_port(bridged) as (port, source):
        for data in frames:
            source.send(data)
        expect(port, frames, 0, 2)


@paths
def test_frame__is_left_alone_if_cut_short(bridged):
    whole = wrapped(MARKED["pppoe_in_tags"], ipv6=True)
    headers = len(whole) - SIZE + 14 + 40
    frames = [whole[:size] for size in range(headers - 44, headers)]
    with held_port(bridged) as (port, source):
        for data in frames:
            source.send(data)
        expect(port, frames, 0, len(frames) - 1)


@ktap.variants(**MARKED)
def test_nonect_limit__looks_behind(header):
    with held_port(True, "nonect_limit 1p threshold 9p") as (port, source):
        for ecn in Ecn.ECT0, Ecn.NOT_ECT, Ecn.ECT1:
            source.send(wrapped(header, False, ecn))
        expect(port, [wrapped(header, False, e) for e in (Ecn.ECT0, Ecn.ECT1)], 0, 0)


def in_tunnel(protocol, between, ipv6, outer, inner=Ecn.ECT0):
    """An IP packet in another, with `between` after the outer header."""
    payload = between + on_the_wire(frame(SIZE, inner))[14:]
    if ipv6:
        first = 6 << 28 | outer << 20
        header = IPV6 + struct.pack("!IHBB32x", first, len(payload), protocol, 64)
    else:
        ip = struct.pack("!BBHIBB10x", 0x45, outer, 20 + len(payload), 0, 64, protocol)
        header = IP + ip[:10] + checksum(ip) + ip[12:]
    return wrap(frame(SIZE, inner), header + between)


VXLAN = struct.pack("!4HII12x", 9, 4789, SIZE + 16, 0, 8 << 24, 1 << 8) + IP


@ktap.variants(ip_in_ip=(4, b""), gre=(47, bytes(2) + IP), vxlan=(17, VXLAN))
@families
def test_tunnel__only_the_outer_header_is_marked(tunnel, ipv6):
    with held_port(False) as (port, _):
        for outer in Ecn.ECT0, Ecn.ECT0, Ecn.NOT_ECT:
            port.send(in_tunnel(*tunnel, ipv6, outer))
        fields = Ecn.ECT0, Ecn.CE, Ecn.NOT_ECT
        expect(port, [in_tunnel(*tunnel, ipv6, outer) for outer in fields], 1, 1)


def behind_tags(tags, heads, ipv6=False):
    """The IP packets, having checked the tags that the kernel left before them."""
    expected = (C_TAG * (tags - 1) + (IPV6 if ipv6 else IP))[2:]
    start = len(expected)
    for head in heads:
        ktap.eq(head[:start], expected, "tags")
        ktap.true(ipv6 or checksum(head[start:][:20]) == bytes(2), "bad checksum")
    return [head[start:] for head in heads]


@ktap.variants(1, 2, 3)
@families
@paths
def test_gso__is_marked_behind_tags(tags, ipv6, bridged):
    """Split, and then whole."""
    bundle = wrapped(lambda ethertype: C_TAG * tags + ethertype, ipv6, segments=3)
    with held_port(bridged, "threshold 1p split_gso") as (port, source):
        source.send(bundle)
        port.qdisc("change", "no_split_gso")
        source.send(bundle)
        heads = [got.head for got in port.release()]
    segments = [decode(packet) for packet in behind_tags(tags, heads, ipv6)]
    fields = [segment.ecn for segment in segments]
    ktap.eq(fields[:2], [Ecn.ECT0] * 2, "ECN fields up to K")
    ktap.eq(set(fields[2:]), {Ecn.CE}, "ECN fields above K")
    payload = sum(segment.length for segment in segments)
    ktap.eq(payload, 6 * (SIZE - (74 if ipv6 else 54)), "bytes of payload")


@ktap.variants(1, 2, 3)
def test_gso__from_vlan_devices_is_marked(tags):
    """The last device leaves its tag beside the frame, for a NIC to insert."""
    devs = ["port", *(f"vlan{number}" for number in range(tags))]
    vlan = "type vlan id 102 egress-qos-map 0:2"
    with lone_wire() as wire:
        lines = [f"link add {b} link {a} up {vlan}" for a, b in ktap.steps(devs)]
        wire.ns.batch("ip", lines)
        packets = behind_tags(tags, bundles_through(wire, devs[-1], "split_gso"))
    ktap.eq([packet[1] for packet in packets], [Ecn.ECT0] + [Ecn.CE] * 5, "ECN fields")


@ktap.variants("split_gso", "no_split_gso")
def test_gso__in_vxlan_is_marked_outside(option):
    check_bundles_in_tunnel("vxlan id 1 dstport 4789", 20 + 16 + 14, option)


if __name__ == "__main__":
    ktap.main()
