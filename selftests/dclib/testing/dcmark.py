# SPDX-License-Identifier: GPL-2.0-only
"""One dcmark queue that a test fills by hand, frame by frame.

with Netns() as ns, Wire(ns) as wire:
    wire.hold("threshold 3p")
    wire.send(frame(), 10)
    marked = [got.ecn == Ecn.CE for got in wire.release()]
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import re
import select
import socket
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dclib.net.netns import Netns
from dclib.testing import ktap, packet
from dclib.testing.packet import Ecn

FULL = 1514
"""The length of a full frame, as a qdisc counts it."""

PARENTS = {
    "tbf": ["qdisc add dev {dev} root handle 1: tbf rate {rate} burst 16kb limit 1mb"],
    "htb": [
        "qdisc add dev {dev} root handle 1: htb default 1",
        "class add dev {dev} parent 1: classid 1:1 htb rate {rate} quantum 1514",
    ],
    "hfsc": [
        "qdisc add dev {dev} root handle 1: hfsc default 1",
        "class add dev {dev} parent 1: classid 1:1 hfsc sc rate {rate} ul rate {rate}",
    ],
    "ets": [
        "qdisc add dev {dev} root handle 9: tbf rate {rate} burst 16kb limit 1mb",
        "qdisc add dev {dev} parent 9:1 handle 1: ets bands 1",
    ],
}
"""tc commands that make a shaped class 1:1 of each kind, for dcmark to go under."""

_ETH = struct.Struct("!6s6sH")
_VNET = struct.Struct("=BBHHHH")
_TIMESPEC = struct.Struct("@ll")
_ETH_P_ALL, _ETH_P_IP, _ETH_P_ARP, _ETH_P_IPV6 = 3, 0x0800, 0x0806, 0x86DD
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _SO_TIMESTAMPNS = 32, 33, 35
_SOL_PACKET, _PACKET_VNET_HDR, _PACKET_IGNORE_OUTGOING = 263, 15, 23
_VNET_NEEDS_CSUM, _VNET_TCPV4, _VNET_TCPV6 = 1, 1, 4
_TCP_HEADER, _TCP_CHECKSUM_AT = 20, 16
_SIOCSIFFLAGS = 0x8914
_UDP_SEGMENT = 103
_SOCKET_BUFFER = 1 << 27
_HOLD_BYTES = 10**9
_PATIENCE_S = 60
_QUIET_S = 0.1


def _ethernet(ethertype: int) -> bytes:
    """To an address that nobody has, so that the far end's stack keeps quiet."""
    return _ETH.pack(b"\2\0\0\0\0\1", b"\2\0\0\0\0\2", ethertype)


def frame(
    size: int = FULL, ecn: Ecn = Ecn.ECT0, *, ipv6: bool = False, segments: int = 1
) -> bytes:
    """A TCP frame for send(), or a GSO bundle of frames of that size."""
    host = ("2001:db8::1" if ipv6 else "192.0.2.1", 9)
    tcp_at = _ETH.size + (40 if ipv6 else 20)
    headers = tcp_at + _TCP_HEADER
    mss = size - headers
    segment = packet.Segment(host, host, 0, 0, packet.Flag.ACK, 0, mss * segments, ecn)
    vnet = bytes(_VNET.size)
    if segments > 1:
        kind = _VNET_TCPV6 if ipv6 else _VNET_TCPV4
        vnet = _VNET.pack(
            _VNET_NEEDS_CSUM, kind, headers, mss, tcp_at, _TCP_CHECKSUM_AT
        )
    return vnet + _ethernet(_ETH_P_IPV6 if ipv6 else _ETH_P_IP) + packet.encode(segment)


def arp_frame(size: int = FULL) -> bytes:
    return bytes(_VNET.size) + _ethernet(_ETH_P_ARP).ljust(size, b"\0")


def on_the_wire(data: bytes) -> bytes:
    """A frame, without the header that tells send() about offloads."""
    return data[_VNET.size :]


def to_send(data: bytes) -> bytes:
    """The reverse of on_the_wire()."""
    return bytes(_VNET.size) + data


def wrap(data: bytes, header: bytes) -> bytes:
    """Put `header`, such as VLAN tags and a type, in place of a frame's type."""
    flags, kind, headers, mss, start, offset = _VNET.unpack_from(data)
    more = len(header) - 2 if flags else 0
    vnet = _VNET.pack(flags, kind, headers + more, mss, start + more, offset)
    data = on_the_wire(data)
    return vnet + data[: _ETH.size - 2] + header + data[_ETH.size :]


@dataclass(frozen=True)
class Arrival:
    """A frame that reached the far end of the wire."""

    time_ns: int
    size: int
    ethernet: bytes
    head: bytes  # what follows the Ethernet header
    ecn: Ecn | None  # None unless TCP in IP follows the Ethernet header


class Wire:
    """A silent veth pair, with sockets to feed `dev` and to read its far end."""

    def __init__(self, ns: Netns, dev: str = "port", *, queues: int = 1) -> None:
        ktap.need_modules("sch_dcmark")
        self.ns = ns
        self.dev = dev
        far = f"{dev}-far"
        with contextlib.suppress(FileNotFoundError):
            ns.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
        ns.batch(
            "ip",
            [
                f"link add {dev} numtxqueues {queues} type veth peer name {far}",
                f"link set {far} up",
                f"link set {dev} up",
                f"link show {dev}",  # makes the kernel act on the carrier now
            ],
        )
        with ns.enter():
            self._out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self._in = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self._out.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
        self._out.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, _SOCKET_BUFFER)
        self._out.bind((dev, 0))
        self._in.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        self._in.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _SOCKET_BUFFER)
        self._in.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, _SOCKET_BUFFER)
        self._in.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._in.bind((far, _ETH_P_ALL))

    def __enter__(self) -> Wire:
        return self

    def __exit__(self, *_: object) -> None:
        # Queued frames pin their socket, and so the namespace. Flush them.
        with contextlib.suppress(OSError):  # The test may have removed the device.
            down = struct.pack("16sH22x", self.dev.encode(), 0)
            fcntl.ioctl(self._out, _SIOCSIFFLAGS, down)
        self._out.close()
        self._in.close()

    def qdisc(self, verb: str, options: str = "", *, at: str = "root") -> None:
        """Run "tc qdisc VERB" for a dcmark on this device."""
        self.ns.batch("tc", [f"qdisc {verb} dev {self.dev} {at} dcmark {options}"])

    def stats(self) -> dict[str, Any]:
        return self.ns.qdisc(self.dev, "dcmark")

    def backlogs(self) -> list[tuple[str, str]]:
        """Of each qdisc, from the text: tc 6.1's JSON for hfsc is not valid."""
        text = self.ns.run("tc", "-s", "qdisc", "show", "dev", self.dev).stdout
        return re.findall(r"backlog (\S+) (\d+)p", text)

    def send(self, data: bytes, count: int = 1) -> int:
        """Offer copies of a frame, and return how many the qdisc took."""
        taken = 0
        for _ in range(count):
            try:
                self._out.send(data)
                taken += 1
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
        return taken

    def inject(self, data: bytes, count: int = 1) -> None:
        """Have `dev` receive copies of a frame, as it is on the wire."""
        for _ in range(count):
            self._in.send(data)

    def receive(self, quiet_s: float = _QUIET_S) -> list[Arrival]:
        """What has arrived, once nothing more has for this long."""
        arrivals: list[Arrival] = []
        while True:
            time.sleep(quiet_s * ktap.slowdown())
            if not (more := list(self._waiting())):
                return arrivals
            arrivals += more

    def _waiting(self) -> Iterator[Arrival]:
        flags = socket.MSG_DONTWAIT | socket.MSG_TRUNC
        buffer = bytearray(128)
        with contextlib.suppress(BlockingIOError):
            while True:
                size, ((_, _, stamp),), *_ = self._in.recvmsg_into([buffer], 64, flags)
                seconds, nanoseconds = _TIMESPEC.unpack(stamp)
                head = bytes(buffer[_ETH.size : size])
                is_ip = _ETH.unpack_from(buffer)[2] in (_ETH_P_IP, _ETH_P_IPV6)
                segment = packet.decode(head) if is_ip else None
                ecn = segment.ecn if segment else None
                time_ns = seconds * 10**9 + nanoseconds
                yield Arrival(time_ns, size, bytes(buffer[: _ETH.size]), head, ecn)

    def await_frames(self, count: int) -> list[Arrival]:
        """What has arrived, once `count` frames have and any others could have."""
        arrivals: list[Arrival] = []
        while len(arrivals) < count:
            ready = select.select([self._in], [], [], _PATIENCE_S)[0]
            ktap.true(ready, f"only {len(arrivals)} of {count} frames arrived")
            arrivals += self._waiting()
        time.sleep(_QUIET_S)
        return arrivals + list(self._waiting())

    def hold(self, options: str = "") -> None:
        """Add an empty dcmark from which nothing leaves until its rate is changed.

        One frame keeps the slowest link busy for days, because a size table makes
        it count as a gigabyte. So no stall of the machine can drain the queue.
        That frame sets peak_bytes, but is not in the histogram. The threshold is 0
        unless `options` give one.
        """
        stab = f"root stab overhead {_HOLD_BYTES}"
        self.qdisc("add", "rate 8kbit threshold 0p", at=stab)
        ktap.eq(self.send(frame()), 1, "frames sent to occupy the link")
        self._in.recv(1)
        # A change removes the size table, and a new unit restarts the histogram.
        change = f"qdisc change dev {self.dev} root dcmark"
        self.ns.batch("tc", [f"{change} threshold 0", f"{change} {options}"])

    def release(self) -> list[Arrival]:
        """Let the queue drain, and return what was in it."""
        queued = self.stats()["qlen"]
        self.qdisc("change", "rate 0")
        return self.await_frames(queued)


@contextlib.contextmanager
def lone_wire(*, queues: int = 1) -> Iterator[Wire]:
    """A Wire in a namespace of its own."""
    with Netns("dcmark") as ns, Wire(ns, queues=queues) as wire:
        yield wire


def bundles_through(wire: Wire, dev: str, option: str) -> list[bytes]:
    """Route two UDP bundles of three to a device on the wire; return the heads.

    All are above K but the first segment, or with no_split_gso the first bundle.
    """
    wire.ns.batch(
        "ip",
        [
            f"address add 203.0.113.1/24 dev {dev}",
            f"link set {dev} arp off up",
        ],
    )
    wire.hold(f"threshold 0 {option}")
    with wire.ns.enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, Ecn.ECT0)
        sock.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, 1000)
        for _ in range(2):
            sock.sendto(bytes(3000), ("203.0.113.2", 9))
    heads = [got.head for got in wire.release()]
    marks = wire.stats()["marks"]
    if (option, marks) == ("no_split_gso", 5):
        raise ktap.Skip(f"this kernel splits bundles before they leave {dev}")
    ktap.eq(marks, 3 if option == "no_split_gso" else 5, "marks")
    return heads


def check_bundles_in_tunnel(kind: str, overhead: int, option: str) -> None:
    """Have a tunnel device wrap GSO bundles: only their outer headers get CE."""
    with lone_wire() as wire:
        lines = [
            f"address add 198.51.100.1/24 dev {wire.dev}",
            f"neighbour add 198.51.100.2 lladdr 2:0:0:0:0:1 dev {wire.dev}",
            f"link add tunnel type {kind} local 198.51.100.1 remote 198.51.100.2",
        ]
        wire.ns.batch("ip", lines)
        heads = bundles_through(wire, "tunnel", option)
    ktap.eq((heads[0][1], heads[-1][1]), (Ecn.ECT0, Ecn.CE), "outer ECN fields")
    for head in heads:
        ktap.eq(head[overhead : overhead + 2], bytes([0x45, Ecn.ECT0]), "inner header")
        ktap.eq(packet.checksum(head[:20]), bytes(2), "outer checksum")
