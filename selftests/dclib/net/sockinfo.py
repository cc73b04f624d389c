# SPDX-License-Identifier: GPL-2.0-only
"""What the owner of a TCP socket can learn about it, and set on it."""

import socket
import struct
from typing import NamedTuple

from dclib.net.netns import Netns

CA_OPEN, CA_DISORDER, CA_CWR, CA_RECOVERY, CA_LOSS = range(5)

_TCP_CONGESTION = 13
_TCP_CC_INFO = 26
_TCPI_OPT_ECN = 8
_TCP_INFO = struct.Struct("=BBBxBB2xI12xI40xI4xII16xI")
_DCTCP_INFO = struct.Struct("=4xI8x")


class TcpInfo(NamedTuple):
    """Part of struct tcp_info."""

    state: int
    ca_state: int
    retransmits: int
    backoff: int
    options: int
    rto_us: int
    unacked: int
    rtt_us: int
    ssthresh: int
    cwnd: int
    total_retrans: int

    @property
    def ecn(self) -> bool:
        """Whether the handshake agreed on ECN."""
        return bool(self.options & _TCPI_OPT_ECN)


def tcp_info(sock: socket.socket) -> TcpInfo:
    data = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    return TcpInfo(*_TCP_INFO.unpack(data))


def algorithm(sock: socket.socket) -> str:
    name = sock.getsockopt(socket.IPPROTO_TCP, _TCP_CONGESTION, 16)
    return name.rstrip(b"\0").decode()


def set_algorithm(sock: socket.socket, name: str) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, _TCP_CONGESTION, name.encode())


def reset_on_close(sock: socket.socket) -> None:
    """Have close() discard what is unsent, and send a RST in place of a FIN."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def reset(sock: socket.socket) -> None:
    """Close the socket with a RST, unless it is closed already."""
    if sock.fileno() >= 0:
        reset_on_close(sock)
        sock.close()


def alpha(sock: socket.socket) -> int:
    """DCTCP's alpha, in 1024ths."""
    data = sock.getsockopt(socket.IPPROTO_TCP, _TCP_CC_INFO, _DCTCP_INFO.size)
    return int(_DCTCP_INFO.unpack(data)[0])


def _flow(ns: Netns, sock: socket.socket) -> dict[str, str]:
    """The socket's line of /proc/net/fine_rto_flows."""
    header, *rows = map(str.split, ns.proc_net("fine_rto_flows").splitlines())
    ports = f":{sock.getsockname()[1]}", f":{sock.getpeername()[1]}"
    for local, remote, *rest in rows:
        if local.endswith(ports[0]) and remote.endswith(ports[1]):
            return dict(zip(header[2:], rest))
    raise LookupError("the socket has no fine timer")


def fine_timer(ns: Netns, sock: socket.socket) -> dict[str, int]:
    """The numbers that the fine timer shows for the socket."""
    return {name: int(text) for name, text in _flow(ns, sock).items() if text.isdigit()}


def modes(ns: Netns, sock: socket.socket) -> tuple[str, str]:
    """The mode of the socket's timer, and that of its window."""
    flow = _flow(ns, sock)
    return flow["mode"], flow["window"]
