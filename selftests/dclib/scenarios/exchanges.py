# SPDX-License-Identifier: GPL-2.0-only
"""Two-way traffic on many connections of one receiver, driven by a single loop.

    with Exchanges(network.receiver) as loop:
        shards = loop.connect(network.senders, 40)
        (download,) = loop.connect(network.senders[:1])
        download.inbound.flood()
        seconds = [loop.round(shards, 20_000) for _ in range(10)]

The loop owns both ends of each connection, so a message needs no framing: its
sender says what is to happen once the last byte has been read. Reading, timers
and handshakes advance only within run(), and the methods that call it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import heapq
import itertools
import math
import os
import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.traffic import Host

Action = Callable[[], object]

REQUEST = 100  # bytes in a request or a receipt, unless given
PATIENCE_S = 5  # for a round, or for a handshake

_BUFFER = memoryview(bytearray(1 << 20))
_ENDLESS = 1 << 62
_BACKLOG = 4096
_EDGES = select.EPOLLIN | select.EPOLLOUT | select.EPOLLET
_TFD_TIMER_ABSTIME = 1
_libc = ctypes.CDLL(None)


def _nothing() -> None:
    pass


class Stream:
    """One direction of a connection. `delivered` counts the bytes that were read."""

    def __init__(self) -> None:
        self.writer: socket.socket | None = None
        self.delivered = 0
        self._queued = self._written = 0
        self._ends: deque[tuple[int, Action]] = deque()

    def send(self, size: int, then: Action = _nothing) -> None:
        """Send a message, and act when all of it has been read."""
        if size < 1:
            raise ValueError(f"a message needs at least one byte, not {size}")
        self._queued += size
        self._ends.append((self._queued, then))
        self.fill()

    def flood(self) -> None:
        """Send without end."""
        self._queued = _ENDLESS
        self.fill()

    def stop(self) -> None:
        """End a flood. What the socket has already taken is still sent."""
        self._queued = self._written

    def fill(self) -> None:
        while self.writer and self._written < self._queued:
            try:
                part = _BUFFER[: self._queued - self._written]
                self._written += self.writer.send(part)
            except BlockingIOError:
                return

    def drain(self, reader: socket.socket) -> None:
        count = len(_BUFFER)
        while count == len(_BUFFER):
            try:
                count = reader.recv_into(_BUFFER, 0, socket.MSG_TRUNC)
            except BlockingIOError:
                break
            self.delivered += count
        while self._ends and self._ends[0][0] <= self.delivered:
            self._ends.popleft()[1]()


class Connection:
    """`inbound` flows from `peer` to the receiver, and `outbound` the other way."""

    def __init__(self, peer: Host) -> None:
        self.peer = peer
        self.inbound, self.outbound = Stream(), Stream()

    @property
    def established(self) -> bool:
        return bool(self.inbound.writer and self.outbound.writer)

    @property
    def near(self) -> socket.socket:
        """The receiver's socket."""
        assert self.outbound.writer, "not yet accepted, or closed"
        return self.outbound.writer

    @property
    def far(self) -> socket.socket:
        """The peer's socket."""
        assert self.inbound.writer, "not yet accepted, or closed"
        return self.inbound.writer


class Exchanges:
    """The loop, and its connections. Leaving the block resets them all.

    With `nap_s` the loop sleeps that long before each look at its sockets, which
    makes bulk traffic much cheaper to simulate and each message that much later.
    """

    def __init__(self, receiver: Host, *, ipv6: bool = False, nap_s: float = 0) -> None:
        self.receiver = receiver
        self.nap_s = nap_s
        self.delivered = 0  # bytes, by all streams together
        self._ipv6 = ipv6
        self._poll = select.epoll()
        # epoll's own timeout is in milliseconds.
        self._alarm: int = _libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        self._alarm_at = math.inf
        self._poll.register(self._alarm, _EDGES)
        self._handlers: dict[int, Callable[[int], None]] = {}
        self._timers: list[tuple[float, int, Action]] = []
        self._serial = itertools.count()
        self._listeners: dict[Netns, tuple[socket.socket, int]] = {}
        self._dialled: dict[tuple[Netns, str, int], tuple[Stream, Stream]] = {}
        # Not a set, whose order would follow the addresses of its members.
        self._connections: dict[Connection, None] = {}

    def __enter__(self) -> Exchanges:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in list(self._connections):
            self.close(connection, reset=True)
        for listener, _port in self._listeners.values():
            listener.close()
        self._poll.close()
        os.close(self._alarm)

    def dial(
        self, peer: Host, *, accepted: bool = False, receiver: Host | None = None
    ) -> Connection:
        """Begin a handshake, from the receiver or else to it. Messages wait for it.

        Another `receiver` takes the place of the loop's own.
        """
        new, near = Connection(peer), receiver or self.receiver
        client, server = (peer, near) if accepted else (near, peer)
        up, down = new.outbound, new.inbound
        if accepted:
            up, down = down, up
        port = self._listen(server)
        sock = self._socket(client)
        with contextlib.suppress(BlockingIOError):
            sock.connect((self._address(server), port))
        address, source_port = sock.getsockname()[:2]
        self._dialled[server.ns, address, source_port] = down, up
        self._connections[new] = None
        self._watch(sock, up, down)
        return new

    def connect(
        self,
        peers: Sequence[Host],
        count: int | None = None,
        *,
        accepted: bool = False,
        receiver: Host | None = None,
    ) -> list[Connection]:
        """Establish `count` connections, or one to each peer, one after another."""
        made = []
        wanted = len(peers) if count is None else count
        for peer in itertools.islice(itertools.cycle(peers), wanted):
            made.append(self.dial(peer, accepted=accepted, receiver=receiver))
            self.run(PATIENCE_S, lambda: made[-1].established)
            if not made[-1].established:
                raise TimeoutError(f"no handshake with {peer.addr} in {PATIENCE_S} s")
        return made

    def close(self, connection: Connection, *, reset: bool = False) -> None:
        """Close both ends. Messages that are still under way are forgotten."""
        self._connections.pop(connection, None)
        for stream in connection.inbound, connection.outbound:
            sock, stream.writer = stream.writer, None
            if sock and sock.fileno() >= 0:
                del self._handlers[sock.fileno()]
                if reset:
                    sockinfo.reset_on_close(sock)
                sock.close()

    def after(self, seconds: float, then: Action) -> None:
        """Act later, or at once if `seconds` is 0."""
        if seconds <= 0:
            then()
            return
        due = time.monotonic() + seconds
        heapq.heappush(self._timers, (due, next(self._serial), then))

    def fetch(
        self,
        connection: Connection,
        size: int,
        then: Action = _nothing,
        *,
        request: int = REQUEST,
        think_s: float = 0,
    ) -> None:
        """The receiver sends a request, and the peer answers with `size` bytes."""
        answer = functools.partial(connection.inbound.send, size, then)
        connection.outbound.send(request, lambda: self.after(think_s, answer))

    def push(
        self,
        connection: Connection,
        size: int,
        then: Action = _nothing,
        *,
        receipt: int = REQUEST,
    ) -> None:
        """The peer sends `size` bytes unsolicited, and the receiver confirms them."""
        connection.inbound.send(size, lambda: connection.outbound.send(receipt, then))

    def round(
        self,
        connections: Iterable[Connection],
        size: int | Callable[[], int],
        *,
        pushed: bool = False,
    ) -> float:
        """Fetch from all at once. Returns the seconds taken, PATIENCE_S at most."""
        start, waiting = time.monotonic(), list(connections)
        done: list[None] = []
        begin: Callable[[Connection, int, Action], None] = self.fetch
        if pushed:
            begin = self.push
        for connection in waiting:
            count = size() if callable(size) else size
            begin(connection, count, lambda: done.append(None))
        self.run(PATIENCE_S, lambda: len(done) == len(waiting))
        return time.monotonic() - start

    def goodput_mbps(self, streams: Sequence[Stream], seconds: float) -> list[float]:
        """Run for so long, and return what each stream delivered meanwhile."""
        before = [stream.delivered for stream in streams]
        took = self.run(seconds)
        return [(s.delivered - old) * 8e-6 / took for s, old in zip(streams, before)]

    def run(self, seconds: float, until: Callable[[], object] = _nothing) -> float:
        """Run for so long, or until the condition holds. Returns the time taken."""
        start = now = time.monotonic()
        end = start + seconds
        while now < end and not until():
            self._wake_by(min(end, self._timers[0][0]) if self._timers else end, now)
            if self.nap_s:
                time.sleep(self.nap_s)
            for fd, events in self._poll.poll():
                if fd == self._alarm:
                    self._alarm_at = math.inf
                elif handler := self._handlers.get(fd):
                    handler(events)
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()
        return now - start

    def _wake_by(self, due: float, now: float) -> None:
        """An alarm that is already set for earlier stays, to save a system call."""
        if not now < self._alarm_at <= due:
            self._alarm_at = due
            when = struct.pack("4l", 0, 0, *divmod(math.ceil(due * 1e9), 10**9))
            _libc.timerfd_settime(self._alarm, _TFD_TIMER_ABSTIME, when, None)

    def _address(self, host: Host) -> str:
        return host.addr6 if self._ipv6 else host.addr

    def _socket(self, host: Host) -> socket.socket:
        family = socket.AF_INET6 if self._ipv6 else socket.AF_INET
        with host.ns.enter():
            sock = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def _listen(self, host: Host) -> int:
        """The port of the host's listener, which is made on first use."""
        if host.ns not in self._listeners:
            listener = self._socket(host)
            listener.bind((self._address(host), 0))
            listener.listen(_BACKLOG)
            self._listeners[host.ns] = listener, listener.getsockname()[1]
            self._handlers[listener.fileno()] = lambda _: self._accept(host.ns)
            self._poll.register(listener, select.EPOLLIN)
        return self._listeners[host.ns][1]

    def _accept(self, ns: Netns) -> None:
        try:
            sock, client = self._listeners[ns][0].accept()
        except BlockingIOError:
            return
        written, read = self._dialled.pop((ns, client[0], client[1]))
        if not read.writer:  # closed during the handshake
            sock.close()
            return
        sock.setblocking(False)
        self._watch(sock, written, read)

    def _watch(self, sock: socket.socket, written: Stream, read: Stream) -> None:
        def handle(events: int) -> None:
            if events & select.EPOLLOUT:
                written.fill()
            if events & select.EPOLLIN:
                before = read.delivered
                read.drain(sock)
                self.delivered += read.delivered - before

        written.writer = sock
        self._handlers[sock.fileno()] = handle
        self._poll.register(sock, _EDGES)
