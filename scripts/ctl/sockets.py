# SPDX-License-Identifier: GPL-2.0-only
"""The TCP sockets of a namespace, as the kernel reports them to ss."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Union

from . import namespaces, netlink, system
from .namespaces import Namespace

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]

ESTABLISHED, SYN_SENT, LISTEN = 1, 2, 10
# On a longer path the kernel's floor is under 40 round trips, and the fine
# timer has less to win than it has to lose.
SHORT_PATH_US = 5000

_SOCK_DIAG_BY_FAMILY = 20
_INFO, _VEGASINFO, _CONG, _DCTCPINFO, _CGROUP_ID = 2, 3, 4, 9, 21
# A request has eight bits, so DCTCP's record answers to Vegas's.
_WANTED = sum(1 << (attribute - 1) for attribute in (_INFO, _VEGASINFO, _CONG))
# All but SYN-RECV, TIME-WAIT and CLOSE.
_STATES = sum(1 << state for state in (1, 2, 4, 5, 8, 9, 10, 11))
_REQUEST = struct.Struct("BBBxI48x")
_REPLY = struct.Struct("BB2x2s2s16s16s4xII16xI")
# Those fields of struct tcp_info that Info has.
_TCP_INFO = struct.Struct("5xB2xI4xI4xI16xI4xI12xI8xI16xI16xQQ12xI72xI")
_OPTION_ECN = 8
_DCTCP_ALPHA = struct.Struct("4xI")
_ALPHA_ONE = 1024


class Info(NamedTuple):
    options: int
    rto_us: int
    mss: int
    unacked: int
    since_sent_ms: int
    since_data_ms: int
    rtt_us: int
    cwnd: int
    retransmits: int
    bytes_acked: int
    bytes_received: int
    min_rtt_us: int  # all ones before the first sample
    out_of_order: int


class End(NamedTuple):
    address: Address
    port: int

    @classmethod
    def of(cls, address: str | bytes, port: int) -> End:
        parsed = ipaddress.ip_address(address)
        return cls(getattr(parsed, "ipv4_mapped", None) or parsed, port)

    @classmethod
    def parse(cls, text: str) -> End:
        address, _, port = text.rpartition(":")
        return cls.of(address.strip("[]"), int(port))

    def __str__(self) -> str:
        form = "[{}]:{}" if self.address.version == 6 else "{}:{}"
        return form.format(*self)


class Socket:
    """Parsed on demand, because watching for stalls reads each many times."""

    def __init__(self, message: bytes) -> None:
        self._family, state, *self._ends, low, high, inode = _REPLY.unpack_from(message)
        self.state: int = state
        self.cookie: int = high << 32 | low
        self.inode: int = inode
        self.attributes = netlink.unpack(message[_REPLY.size :])

    def _end(self, port: bytes, address: bytes) -> End:
        size = 16 if self._family == socket.AF_INET6 else 4
        return End.of(address[:size], int.from_bytes(port, "big"))

    @cached_property
    def local(self) -> End:
        return self._end(*self._ends[::2])

    @cached_property
    def remote(self) -> End:
        return self._end(*self._ends[1::2])

    @cached_property
    def info(self) -> Info:
        return Info(*_TCP_INFO.unpack_from(self.attributes[_INFO]))

    @property
    def algorithm(self) -> str:
        return netlink.text(self.attributes.get(_CONG, b""))

    @property
    def ecn(self) -> bool:
        return bool(self.info.options & _OPTION_ECN)

    @property
    def alpha(self) -> float | None:
        record = self.attributes.get(_DCTCPINFO)
        return _DCTCP_ALPHA.unpack_from(record)[0] / _ALPHA_ONE if record else None

    @property
    def cgroup(self) -> int:
        """The inode of the cgroup's folder."""
        return int.from_bytes(self.attributes.get(_CGROUP_ID, b""), sys.byteorder)

    @property
    def outward(self) -> bool:
        """Is this a connection, with a peer outside the namespace?"""
        peer = self.remote.address
        inside = peer.is_loopback or peer == self.local.address
        return self.state not in (LISTEN, SYN_SENT) and not inside

    @property
    def near(self) -> bool:
        return self.info.min_rtt_us <= SHORT_PATH_US


def read() -> list[Socket]:
    found = []
    for family in (socket.AF_INET, socket.AF_INET6):
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _WANTED, _STATES)
        messages = netlink.dump(netlink.SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, request)
        found += [sock for sock in map(Socket, messages) if _INFO in sock.attributes]
    return found


def within(spaces: list[Namespace]) -> list[tuple[Namespace, Socket]]:
    found = namespaces.visit(spaces, read)
    return [(space, sock) for space, socks in found.items() for sock in socks]


def descriptors() -> Iterator[tuple[str, Path, int]]:
    """Each open socket's process, file and inode. This reads all of /proc."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name = system.process(int(folder.name))
            for fd in (folder / "fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    kind, _, inode = os.readlink(fd).partition(":")
                    if kind == "socket":
                        yield name, fd, int(inode.strip("[]"))


def owners() -> dict[int, str]:
    """A process that has each socket open, by inode."""
    found: dict[int, str] = {}
    for name, _, inode in descriptors():
        found.setdefault(inode, name)
    return found
