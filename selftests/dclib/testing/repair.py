# SPDX-License-Identifier: GPL-2.0-only
"""Checkpoint and restore a connection with TCP_REPAIR, as CRIU does.

The connection must have SACK, timestamps and window scaling, and a firewall must
keep its packets away from checkpoint() until resume(). Numbers are those of
linux/tcp.h.
"""

from __future__ import annotations

import fcntl
import os
import socket
import struct
from dataclasses import dataclass

from dclib.net.netns import Netns

_TCP = socket.IPPROTO_TCP
_REPAIR, _REPAIR_QUEUE, _QUEUE_SEQ, _REPAIR_OPTIONS = 19, 20, 21, 22
_TIMESTAMP, _REPAIR_WINDOW = 24, 29
_RECV_QUEUE, _SEND_QUEUE = 1, 2
_OPT_MSS, _OPT_WINDOW, _OPT_SACK_PERM, _OPT_TIMESTAMP = 2, 3, 4, 8
_SIOCOUTQNSD = 0x894B
_WINDOW_SIZE = 20  # of struct tcp_repair_window
_MOST_QUEUED = 1 << 22


@dataclass(frozen=True)
class _Queue:
    kind: int
    first_seq: int
    data: bytes


@dataclass(frozen=True)
class Image:
    """All that is needed to make the connection's socket again."""

    local: tuple[object, ...]
    remote: tuple[object, ...]
    queues: tuple[_Queue, _Queue]  # unread, and sent but not acknowledged
    unsent: bytes
    settings: dict[int, bytes]  # socket options that only repair mode takes


def _queue(sock: socket.socket, kind: int) -> _Queue:
    sock.setsockopt(_TCP, _REPAIR_QUEUE, kind)
    end = sock.getsockopt(_TCP, _QUEUE_SEQ)
    try:
        data = sock.recv(_MOST_QUEUED, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        data = b""
    return _Queue(kind, (end - len(data)) & 0xFFFFFFFF, data)


def _handshake_options(sock: socket.socket) -> bytes:
    (scales,) = struct.unpack("6xB", sock.getsockopt(_TCP, socket.TCP_INFO, 7))
    receive_scale, send_scale = divmod(scales, 16)
    options = {
        _OPT_MSS: sock.getsockopt(_TCP, socket.TCP_MAXSEG),
        _OPT_WINDOW: receive_scale << 16 | send_scale,
        _OPT_SACK_PERM: 0,
        _OPT_TIMESTAMP: 0,
    }
    return b"".join(struct.pack("II", *option) for option in options.items())


def checkpoint(sock: socket.socket) -> Image:
    """Freeze the socket, so that closing it tells the peer nothing."""
    sock.setsockopt(_TCP, _REPAIR, 1)
    unread, written = _queue(sock, _RECV_QUEUE), _queue(sock, _SEND_QUEUE)
    (waiting,) = struct.unpack("I", fcntl.ioctl(sock, _SIOCOUTQNSD, b"\0" * 4))
    cut = len(written.data) - waiting
    return Image(
        sock.getsockname(),
        sock.getpeername(),
        (unread, _Queue(_SEND_QUEUE, written.first_seq, written.data[:cut])),
        written.data[cut:],
        {
            _REPAIR_OPTIONS: _handshake_options(sock),
            _TIMESTAMP: sock.getsockopt(_TCP, _TIMESTAMP, 4),
            _REPAIR_WINDOW: sock.getsockopt(_TCP, _REPAIR_WINDOW, _WINDOW_SIZE),
        },
    )


def restore(ns: Netns, sock: socket.socket, image: Image) -> None:
    """Put a new socket, still frozen, behind the descriptor of the old one."""
    kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
    with ns.enter(), socket.socket(sock.family, kind) as blank:
        os.dup2(blank.fileno(), sock.fileno(), inheritable=False)
    sock.setsockopt(_TCP, _REPAIR, 1)
    for queue in image.queues:
        sock.setsockopt(_TCP, _REPAIR_QUEUE, queue.kind)
        sock.setsockopt(_TCP, _QUEUE_SEQ, struct.pack("I", queue.first_seq))
    sock.bind(image.local)
    sock.connect(image.remote)
    for option in _REPAIR_OPTIONS, _TIMESTAMP:
        sock.setsockopt(_TCP, option, image.settings[option])
    for queue in image.queues:
        sock.setsockopt(_TCP, _REPAIR_QUEUE, queue.kind)
        sock.sendall(queue.data)
    # The kernel checks the window against the end of the receive queue.
    sock.setsockopt(_TCP, _REPAIR_WINDOW, image.settings[_REPAIR_WINDOW])


def resume(sock: socket.socket, image: Image) -> None:
    sock.setsockopt(_TCP, _REPAIR, 0)
    sock.sendall(image.unsent)
