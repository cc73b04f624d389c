# SPDX-License-Identifier: GPL-2.0-only
"""Many connections into one receiver with rx_credit, driven step by step."""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import selectors
import socket
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.net.port import FRAME, bucket
from dclib.testing import ktap
from dclib.testing.packet import Flag, Segment

RECEIVER, SENDER = "10.0.0.1", "10.0.0.2"
DATA = random.Random(0).randbytes(1 << 20)
MSS = 1448
_PATIENCE_S = 60
_STUCK_S = 20
_HANDSHAKES = 100
_MAX_RTT_US = 2000
_SIOCOUTQNSD = 0x894B

Ends = tuple[socket.socket, socket.socket]
"""The receiver's socket, and the sender's."""


class Rack(contextlib.ExitStack):
    """A receiver and a sender, joined by a slow link whose queue never overflows.

    On so slow a link a few connections have to wait for credit. The receiver is
    told its rate. In real time it is slower yet at each try of a failing case.

    The sender's own timers are stretched to _STUCK_S, so that waiting for one
    cannot be taken for a slow machine. `stock_timers` leaves them as they are.
    """

    def __init__(
        self, rate_mbit: int = 10, *, enabled: bool = True, stock_timers: bool = False
    ) -> None:
        super().__init__()
        ktap.need_modules("fine_rto", "rx_credit")
        self.receiver = self.enter_context(Netns("receiver"))
        self.sender = self.enter_context(Netns("sender"))
        self._rate_mbit = max(rate_mbit // ktap.slowdown(), 1)
        self._timers = "" if stock_timers else f"rto_min {_STUCK_S}s"
        self.plug("eth0")
        self.tell(self._rate_mbit)
        self.receiver.sysctl({"net.rx_credit.enabled": +enabled})

    def plug(self, dev: str) -> None:
        veth = f"link add {dev} type veth peer name {dev} netns {self.sender.name}"
        self.receiver.batch("ip", [veth])
        ends = (self.receiver, RECEIVER, SENDER), (self.sender, SENDER, RECEIVER)
        for ns, addr, far in ends:
            ns.batch(
                "ip",
                [
                    f"link set {dev} address 2:0:0:0:0:{addr[-1]} up",
                    f"addr add {addr}/24 dev {dev}",
                    f"neigh replace {far} dev {dev} lladdr 2:0:0:0:0:{far[-1]}",
                ],
            )
        self.receiver.await_carrier(dev)
        self._dev = dev
        self.route()
        # TCP takes a round trip of no time at all for a tick.
        delay = f"qdisc add dev {dev} parent 1: netem delay 20us limit 100000"
        self.sender.batch("tc", [self._shaper(), delay])

    def _shaper(self) -> str:
        tbf = f"tbf rate {self._rate_mbit}mbit burst {bucket(self._rate_mbit * 10**6)}"
        return f"qdisc replace dev {self._dev} root handle 1: {tbf} limit 100m"

    def route(self, options: str = "") -> None:
        """Give the sender's route these options."""
        route = f"route replace 10.0.0.0/24 dev {self._dev} {self._timers} {options}"
        self.sender.batch("ip", [route])

    def tell(self, rate_mbit: int) -> None:
        self.receiver.sysctl({"net.rx_credit.rate_mbit": rate_mbit})

    def speed_up(self, rate_mbit: int = 1000) -> None:
        """Change the link's rate. The receiver is not told."""
        self._rate_mbit = rate_mbit
        self.sender.batch("tc", [self._shaper()])

    def seconds_for(self, size: int) -> float:
        """The time that the link takes for so many bytes in full segments."""
        return size * FRAME / MSS * 8e-6 / self._rate_mbit

    def open(
        self, ns: Netns, algorithm: str | None, protocol: int = 0
    ) -> socket.socket:
        with ns.enter():
            sock = self.enter_context(socket.socket(proto=protocol))
        sock.settimeout(_PATIENCE_S)
        if algorithm:
            sockinfo.set_algorithm(sock, algorithm)
        return sock

    def listen(self, algorithm: str = "cubic", protocol: int = 0) -> socket.socket:
        listener = self.open(self.sender, algorithm, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, len(DATA))
        listener.bind((SENDER, 0))
        listener.listen()
        return listener

    def join(self, near: socket.socket, listener: socket.socket) -> Ends:
        near.connect(listener.getsockname())
        far = self.enter_context(listener.accept()[0])
        far.settimeout(_PATIENCE_S)
        return near, far

    def connect(
        self, count: int, receiver: str | None = "cubic_fine", sender: str = "cubic"
    ) -> list[Ends]:
        with self.listen(sender) as listener:
            return [self._connect_near(receiver, listener) for _ in range(count)]

    def _connect_near(self, algorithm: str | None, listener: socket.socket) -> Ends:
        """A busy machine can make a handshake as slow as a path that credit leaves."""
        for _ in range(_HANDSHAKES):
            ends = self.join(self.open(self.receiver, algorithm), listener)
            if ktap.virtual_time() or sockinfo.tcp_info(ends[0]).rtt_us < _MAX_RTT_US:
                return ends
            for sock in ends:
                sockinfo.reset(sock)
            time.sleep(0.01)
        raise ktap.Failure(f"no handshake took less than {_MAX_RTT_US} us")

    def counters(self) -> dict[str, int]:
        return self.receiver.counters("rx_credit")

    def exercised(self, counter: str, least: int = 1) -> None:
        """Check that a case reached the rule that it is about."""
        ktap.ge(self.counters()[counter], least, counter)


@contextlib.contextmanager
def promptly(link_s: float = 0) -> Iterator[None]:
    """Check that no sender of a Rack waits for its persist timer meanwhile.

    No counter shows that timer when it finds a small window, and sends data.
    `link_s` is the time that the data itself takes.
    """
    start = time.monotonic()
    yield
    most_s = 0.1 if ktap.virtual_time() else _STUCK_S / 2
    ktap.le(time.monotonic() - start, link_s + most_s, "seconds taken")


@contextlib.contextmanager
def on_cpu(number: int) -> Iterator[None]:
    """Meanwhile run on this one of the CPUs that may be used, counting round."""
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {allowed[number % len(allowed)]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def unsent(connections: Iterable[Ends]) -> int:
    """The bytes that the receiver has written, and TCP has not yet sent."""
    answers = (fcntl.ioctl(near, _SIOCOUTQNSD, bytes(4)) for near, _ in connections)
    return sum(int.from_bytes(answer, sys.byteorder) for answer in answers)


def ask(connections: Iterable[Ends]) -> None:
    for near, _ in connections:
        near.send(b"?")


def push(connections: Iterable[Ends], size: int) -> None:
    for _, far in connections:
        far.sendall(DATA[:size])


def finish(connections: Sequence[Ends], size: int) -> None:
    """Answer each request as it arrives, and check `size` bytes of each answer."""
    received = {near: 0 for near, _ in connections}
    with selectors.DefaultSelector() as selector:
        for ends in connections:
            for sock in ends:
                selector.register(sock, selectors.EVENT_READ)
        while any(count < size for count in received.values()):
            events = selector.select(_PATIENCE_S)
            ktap.true(events, f"connections hang at {sorted(received.values())} bytes")
            for key, _ in events:
                assert isinstance(key.fileobj, socket.socket)
                sock = key.fileobj
                data = sock.recv(size)
                ktap.true(data, "a connection has closed")
                if sock not in received:
                    sock.sendall(DATA[:size])
                    continue
                start, received[sock] = received[sock], received[sock] + len(data)
                ktap.true(data == DATA[start : received[sock]], "damaged bytes")


def fetch(connections: Sequence[Ends], size: int) -> None:
    ask(connections)
    finish(connections, size)


def windows(segments: Iterable[Segment], receiver: str) -> dict[object, list[range]]:
    """Each connection's advertised windows in turn, from its SYN on.

    A window is a range of offsets into the stream that the receiver receives.
    """
    scales: dict[object, int] = {}
    starts: dict[object, int] = {}
    found: dict[object, list[range]] = {}
    for segment in segments:
        key = segment.src, segment.dst
        if segment.src[0] != receiver or Flag.RST in segment.flags:
            continue
        if Flag.SYN in segment.flags:
            scales[key] = segment.wscale or 0
            starts.pop(key, None)
            found[key] = [range(segment.window)]
        elif key in found:
            left = (segment.ack - starts.setdefault(key, segment.ack)) % 2**32
            found[key].append(range(left, left + (segment.window << scales[key])))
    return found


def retractions(found: dict[object, list[range]]) -> list[tuple[range, range]]:
    """The windows whose right edge is behind that of the one before."""
    return [
        (before, after)
        for series in found.values()
        for before, after in ktap.steps(series)
        if after.stop < before.stop
    ]
