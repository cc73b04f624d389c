# SPDX-License-Identifier: GPL-2.0-only
"""A scripted TCP peer: the test plays the far end, a segment at a time.

    with Peer(socket.AF_INET6) as peer:
        flow = peer.connect("dctcp_ext")
        flow.write(2 * MSS)
        first, second = flow.collect(RTT_US)
        flow.ack(first.end, ece=True)

The socket under test lives in a namespace whose one route leads to a tun
device. Nothing answers it but the script, so a segment that the script does
not acknowledge is lost. The kernel has dealt with a segment by the time that
send() returns. Sequence numbers count from each side's first byte of data.

All times, those of sysctls included, are on the script's clock: see clock.py.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import select
import socket
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dclib.net import sharpen_timers, sockinfo
from dclib.net.netns import Netns
from dclib.testing import clock, ktap
from dclib.testing.capture import Capture
from dclib.testing.clock import sleep_us
from dclib.testing.packet import Ecn, Flag, Segment, encode

DEV = "tun0"
MSS = 1000
RTT_US = 50
STOCK_RTO_US = 200_000
both_families = ktap.variants(ipv4=socket.AF_INET, ipv6=socket.AF_INET6)

_TUN = "/dev/net/tun"
_TUNSETIFF = 0x400454CA
_IFF_TUN_NO_PI = 0x1001
_SO_SNDBUFFORCE = 32
_SEND_BUFFER_BYTES = 16 << 20
_TIMESTAMP_BYTES = 12
_WINDOW = 0xFFFF
_WINDOW_SCALE = 9
_FIRST_BYTE = 1_000_000
_NO_FLAGS = Flag(0)
_PATIENCE_US = 5e6
# The sysctls that hold times, and the most that each takes.
_TIMES = {
    "net.fine_rto.min_us": 1_000_000,
    "net.fine_rto.delack_us": 40_000,
    "net.dctcp_ext.max_rtt_us": 10_000_000,
}
# On a stretched clock, in grains: the least timeout of the fine timer, unless
# the test sets one, and the kernel's.
_FINE_RTO_GRAINS = 12
_STOCK_RTO_GRAINS = 100


@dataclass(frozen=True)
class Offer:
    """What the peer's SYN or SYN-ACK offers, and the ECN field it arrives with."""

    ecn: bool = True
    sack: bool = True
    timestamps: bool = True
    codepoint: Ecn = Ecn.ECT0
    dscp: int = 0


_EVERYTHING = Offer()


class Peer:
    """A namespace, and the far end of all its connections.

    `route` holds attributes for its route, such as "initcwnd 100". `grain_us`
    is the shortest time that the script has to keep. A test of the kernel's own
    timers, which cannot all be stretched, gives None.
    """

    def __init__(
        self,
        family: socket.AddressFamily = socket.AF_INET,
        sysctl: Mapping[str, object] | None = None,
        route: str = "",
        grain_us: float | None = RTT_US,
    ) -> None:
        ktap.need_modules("fine_rto", "tcp_dctcp_ext")
        if not os.path.exists(_TUN):
            ktap.need_modules("tun")
        # By default a sleep may last 50 us too long, which is a whole RTT.
        sharpen_timers()

        clock.stretch(grain_us)
        self.stock_rto_us: float = STOCK_RTO_US  # the kernel's least timeout
        settings: dict[str, object] = {"net.ipv4.tcp_no_metrics_save": 1}
        if grain_us and not ktap.virtual_time():
            # Keep the timers as far behind the script as they are in virtual
            # time. The kernel's tail probe would come after two round trips.
            self.stock_rto_us = _STOCK_RTO_GRAINS * grain_us
            route += f" rto_min {clock.to_kernel(self.stock_rto_us) / 1000:.0f}ms"
            settings["net.fine_rto.min_us"] = _FINE_RTO_GRAINS * grain_us
            settings["net.ipv4.tcp_early_retrans"] = 0
        ktap.slowdown()

        self.family = family
        if family == socket.AF_INET:
            self.local, self.remote, prefix = "192.0.2.1", "198.51.100.1", "0.0.0.0/0"
        else:
            self.local, self.remote, prefix = "2001:db8::1", "2001:db8:1::1", "::/0"
        nodad = " nodad" if family == socket.AF_INET6 else ""
        self._ports = itertools.count(2000)
        self._flows: dict[int, Flow] = {}
        with contextlib.ExitStack() as stack:
            self.ns = stack.enter_context(Netns("peer"))
            with self.ns.enter():
                self._tun = os.open(_TUN, os.O_RDWR | os.O_NONBLOCK)
                stack.callback(os.close, self._tun)
                request = struct.pack("16sH22x", DEV.encode(), _IFF_TUN_NO_PI)
                fcntl.ioctl(self._tun, _TUNSETIFF, request)
            defaults = {name: self.ns.read_sysctl(name) for name in _TIMES}
            self.sysctl({**defaults, **settings, **(sysctl or {})})
            self.ns.batch(
                "ip",
                [
                    # Without GSO the socket never holds segments back.
                    f"link set {DEV} gso_max_segs 1 up",
                    f"address add {self.local} dev {DEV}{nodad}",
                    # IPv6 would add this route itself, but a moment later.
                    f"route add local {self.local} dev {DEV} metric 1",
                    f"route add {prefix} dev {DEV} {route}",
                ],
            )
            self.capture = stack.enter_context(Capture(self.ns, DEV))
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Peer:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def sysctl(self, settings: Mapping[str, object]) -> None:
        """Write sysctls, with their times stretched as far as they can be."""
        times = {
            name: min(round(clock.to_kernel(float(str(value)))), _TIMES[name])
            for name, value in settings.items()
            if name in _TIMES
        }
        self.ns.sysctl({**settings, **times})

    def now_us(self) -> float:
        """The present, on the clock of Segment.time_us."""
        return clock.to_script(self.capture.now_us())

    def new_socket(self, algorithm: str | None) -> socket.socket:
        """A socket that never blocks, and is reset when the peer goes."""
        with self.ns.enter():
            sock = socket.socket(self.family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._cleanup.callback(sockinfo.reset, sock)
        sock.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, _SEND_BUFFER_BYTES)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if algorithm:
            sockinfo.set_algorithm(sock, algorithm)
        return sock

    def flow(self, sock: socket.socket, offer: Offer = _EVERYTHING) -> Flow:
        """Bind the socket and give it a far end, for a handshake by script."""
        sock.bind((self.local, 0))
        port = next(self._ports)
        self._flows[port] = Flow(self, sock, (self.remote, port), offer)
        return self._flows[port]

    def connect(
        self,
        algorithm: str | None = "dctcp_ext",
        offer: Offer = _EVERYTHING,
        rtt_us: float = RTT_US,
    ) -> Flow:
        """A connection that the socket under test has opened."""
        flow = self.flow(self.new_socket(algorithm), offer)
        flow.sock.connect_ex(flow.remote)
        syn = flow.expect()
        sleep_us(rtt_us)
        flow.send_syn(Flag.ACK | (Flag.ECE if offer.ecn and syn.ece else _NO_FLAGS))
        flow.expect()
        flow.ack()  # a SYN's window is not scaled
        return flow

    def accept(
        self,
        algorithm: str | None = "dctcp_ext",
        offer: Offer = _EVERYTHING,
        rtt_us: float = RTT_US,
    ) -> Flow:
        """A connection that the peer has opened."""
        flow = self.flow(self.new_socket(algorithm), offer)
        with flow.sock as listener:
            listener.listen()
            flow.send_syn(Flag.ECE | Flag.CWR if offer.ecn else _NO_FLAGS)
            flow.expect()
            sleep_us(rtt_us)
            flow.ack(0)
            flow.sock, _ = listener.accept()
        self._cleanup.callback(sockinfo.reset, flow.sock)
        flow.sock.setblocking(False)
        return flow

    def warm_flow(
        self, algorithm: str = "dctcp_ext", rtt_us: float = RTT_US, rounds: int = 10
    ) -> Flow:
        """A connection that knows its RTT and has nothing in flight."""
        flow = self.connect(algorithm, rtt_us=rtt_us)
        flow.warm_up(rounds, rtt_us)
        return flow

    def inject(self, segment: Segment) -> None:
        os.write(self._tun, encode(segment))

    def poll(self) -> None:
        """Hand what the kernel has sent to the flows."""
        # The device's copies are of no use: only the capture's have timestamps.
        with contextlib.suppress(BlockingIOError):
            while os.read(self._tun, 1):
                pass
        for segment in self.capture.read():
            if segment.src[0] == self.local:
                segment.time_us = clock.to_script(segment.time_us)
                self._flows[segment.dst[1]].deliver(segment)


class Flow:
    """The far end of one connection. `sock` is the near end, under test."""

    def __init__(
        self, peer: Peer, sock: socket.socket, remote: tuple[str, int], offer: Offer
    ) -> None:
        self.peer = peer
        self.sock = sock
        self.local: tuple[str, int] = sock.getsockname()[:2]
        self.remote = remote
        self.offer = offer
        self.window = _WINDOW
        self.log: list[Segment] = []  # all that the socket has sent
        self.highest = 0  # the socket's SND.NXT
        self.acked = 0  # the socket's SND.UNA
        self.sent = 0  # the peer's SND.NXT
        self.sent_at_us = 0.0  # when the peer last sent
        self._taken = 0
        self._base = 0
        self._echo: Segment | None = None

    def write(self, size: int) -> None:
        """Have the socket send this many bytes."""
        ktap.eq(self.sock.send(bytes(size)), size, "bytes that the socket took")

    def info(self) -> sockinfo.TcpInfo:
        return sockinfo.tcp_info(self.sock)

    def alpha(self) -> int:
        return sockinfo.alpha(self.sock)

    def timer(self) -> dict[str, int]:
        return {
            name: round(clock.to_script(value)) if name.endswith("_us") else value
            for name, value in sockinfo.fine_timer(self.peer.ns, self.sock).items()
        }

    def mode(self) -> str:
        return sockinfo.modes(self.peer.ns, self.sock)[0]

    def window_mode(self) -> str:
        return sockinfo.modes(self.peer.ns, self.sock)[1]

    def deliver(self, segment: Segment) -> None:
        """Record a segment from the socket, with its numbers made relative."""
        if Flag.SYN in segment.flags:
            self._base, self._echo = segment.seq + 1, segment
        segment.seq = (segment.seq - self._base + 2**31) % 2**32 - 2**31
        segment.ack -= _FIRST_BYTE
        segment.sack = [(a - _FIRST_BYTE, b - _FIRST_BYTE) for a, b in segment.sack]
        self.highest = max(self.highest, segment.end)
        self.log.append(segment)

    def collect(self, wait_us: float = 0) -> list[Segment]:
        """Let time pass, then take all that the socket has sent."""
        sleep_us(wait_us)
        self.peer.poll()
        first, self._taken = self._taken, len(self.log)
        return self.log[first:]

    def expect(self, within_us: float | None = None) -> Segment:
        """Take the socket's next segment, as soon as there is one."""
        within_us = within_us or clock.to_script(_PATIENCE_US * ktap.slowdown())
        deadline_us = self.peer.now_us() + within_us
        self.peer.poll()
        while self._taken == len(self.log):
            left_us = deadline_us - self.peer.now_us()
            ktap.true(left_us > 0, f"the socket sent nothing for {within_us} us")
            select.select([self.peer.capture], [], [], clock.to_kernel(left_us) / 1e6)
            self.peer.poll()
        self._taken += 1
        return self.log[self._taken - 1]

    def send_syn(self, flags: Flag, length: int = 0) -> None:
        segment = self._segment(Flag.SYN | flags, -1, self.offer.codepoint)
        segment.length = self.sent = length
        segment.mss = MSS + _TIMESTAMP_BYTES * self.offer.timestamps
        segment.dscp = self.offer.dscp
        segment.wscale = _WINDOW_SCALE
        segment.sack_ok = self.offer.sack
        self.peer.inject(segment)

    def send(
        self, length: int = 0, ecn: Ecn = Ecn.ECT0, flags: Flag = _NO_FLAGS
    ) -> None:
        """Send the peer's next bytes."""
        push = Flag.PSH if 0 < length < MSS else _NO_FLAGS
        segment = self._segment(Flag.ACK | push | flags, self.sent, ecn)
        segment.length = length
        self.sent = segment.end - _FIRST_BYTE
        self.peer.inject(segment)

    def ack(
        self,
        upto: int | None = None,
        *,
        ece: bool = False,
        sack: Iterable[tuple[int, int]] = (),
        echo: Segment | None = None,
    ) -> None:
        """Acknowledge the bytes before `upto`, by default all that were sent.

        A receiver echoes the timestamp of the segment that moved its left
        edge, and never goes back to an older one. Unless `echo` says otherwise
        that is the latest copy, as if the earlier ones were lost.
        """
        self.peer.poll()
        upto = self.highest if upto is None else upto
        if echo:
            self._echo = echo
        elif upto > self.acked:
            copies = (s for s in reversed(self.log) if s.seq <= self.acked < s.end)
            copy = next(copies)
            if not self._echo or copy.time_us >= self._echo.time_us:
                self._echo = copy
        self.acked = max(self.acked, upto)
        flags = Flag.ACK | (Flag.ECE if ece else _NO_FLAGS)
        segment = self._segment(flags, self.sent, Ecn.NOT_ECT)
        segment.sack = [(self._absolute(a), self._absolute(b)) for a, b in sack]
        self.peer.inject(segment)

    def round_trip(self, rtt_us: float = RTT_US, *, ece: bool = False) -> list[Segment]:
        """Wait one RTT, then acknowledge the flight segment by segment.

        What left meanwhile gets a shorter RTT, so a paced flow needs answer().
        """
        flight = self.collect(rtt_us)
        for segment in flight:
            self.ack(segment.end, ece=ece)
        return flight

    def answer(self, segments: int, rtt_us: float, *, ece: bool = False) -> float:
        """ACK each segment an RTT after it left; return the segments to an RTT."""
        start_us = self.peer.now_us()
        for _ in range(segments):
            segment = self.expect()
            sleep_us(segment.time_us + rtt_us - self.peer.now_us())
            self.ack(max(self.acked, segment.end), ece=ece)
        return segments * rtt_us / (self.peer.now_us() - start_us)

    def warm_up(self, rounds: int = 10, rtt_us: float = RTT_US) -> None:
        """Teach the socket its RTT, with pairs of segments ACKed in time."""
        for _ in range(rounds):
            self.write(2 * MSS)
            self.round_trip(rtt_us)

    def _absolute(self, offset: int) -> int:
        return (self._base + offset) % 2**32

    def _segment(self, flags: Flag, seq: int, ecn: Ecn) -> Segment:
        echoed = self._echo and self._echo.timestamps
        self.sent_at_us = self.peer.now_us()
        now_ms = int(clock.to_kernel(self.sent_at_us) / 1000)
        stamps = 1 + now_ms, echoed[0] if echoed else 0
        return Segment(
            src=self.remote,
            dst=self.local,
            seq=_FIRST_BYTE + seq,
            ack=self._absolute(self.acked),
            flags=flags,
            window=self.window,
            ecn=ecn,
            timestamps=stamps if self.offer.timestamps else None,
        )


def classic(min_us: int, **others: object) -> dict[str, object]:
    """The sysctls for the timeout of the paper, with this floor."""
    settings = {"backoff": "classic", "min_us": min_us, **others}
    return {f"net.fine_rto.{name}": value for name, value in settings.items()}
