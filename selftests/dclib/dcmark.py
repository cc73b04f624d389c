# SPDX-License-Identifier: GPL-2.0-only
"""One dcmark queue that a test fills by hand, frame by frame.

with Netns() as ns, Wire(ns) as wire:
    wire.hold("threshold 3p")
    wire.send(frame(), 10)
    marked = [got.ecn == Ecn.CE for got in wire.release()]
"""

import contextlib
import errno
import fcntl
import socket
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from . import ktap, packet
from .netns import Netns
from .packet import Ecn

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
_SOCKET_BUFFER = 1 << 27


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


@dataclass(frozen=True)
class Arrival:
    """A frame that reached the far end of the wire."""

    time_ns: int
    size: int
    head: bytes  # what follows the Ethernet header
    ecn: Ecn | None  # None if it is not IP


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
        self._in.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._in.bind((far, _ETH_P_ALL))

    def __enter__(self) -> Self:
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

    def receive(self, quiet_s: float = 0.1) -> list[Arrival]:
        """What has arrived, once nothing more has for this long."""
        arrivals: list[Arrival] = []
        while True:
            time.sleep(quiet_s)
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
                head = bytes(buffer[_ETH.size :])
                is_ip = _ETH.unpack_from(buffer)[2] != _ETH_P_ARP
                segment = packet.decode(head) if is_ip else None
                ecn = segment.ecn if segment else None
                yield Arrival(seconds * 10**9 + nanoseconds, size, head, ecn)

    def hold(self, options: str = "") -> None:
        """Add an empty dcmark from which nothing leaves for 1.5 s.

        That is how long one full frame keeps the slowest link busy. The
        statistics count that frame.
        """
        self.qdisc("add", f"rate 8kbit {options}")
        ktap.eq(self.send(frame()), 1, "frames sent to occupy the link")
        self._in.recv(1)

    def release(self) -> list[Arrival]:
        """Let the queue drain, and return what was in it."""
        self.qdisc("change", "rate 0")
        return self.receive()


@contextlib.contextmanager
def lone_wire(*, queues: int = 1) -> Iterator[Wire]:
    """A Wire in a namespace of its own."""
    with Netns("dcmark") as ns, Wire(ns, queues=queues) as wire:
        yield wire
