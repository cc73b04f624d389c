# SPDX-License-Identifier: GPL-2.0-only
"""Changing the algorithm of connections that are already open."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from . import (
    DEFAULT_SYSCTL,
    FALLBACK,
    PROVIDERS,
    Error,
    namespaces,
    sockets,
    sockops,
    system,
)
from .coverage import Coverage
from .namespaces import Namespace
from .sockets import LISTEN, SYN_SENT, Socket
from .state import State


@dataclass(frozen=True)
class Move:
    space: Namespace
    sock: Socket
    algorithm: str


def _fitting(algorithm: str, sock: Socket) -> str:
    """DCTCP needs ECN, which only a handshake can agree on."""
    if algorithm != "dctcp_ext" or sock.ecn or sock.state == LISTEN:
        return algorithm
    if sock.algorithm in PROVIDERS:
        return sock.algorithm
    return "reno_fine" if sock.algorithm == "reno" else "cubic_fine"


def _selected(coverage: Coverage, space: Namespace, sock: Socket) -> bool:
    has_peer = sock.outward or sock.state == SYN_SENT
    return has_peer and not coverage.outside(space, sock)


def _usual(space: Namespace, default: str, state: State) -> str:
    """The algorithm that a socket would have got without dctcpctl."""
    record = state.sysctls.get(DEFAULT_SYSCTL) if space.own else None
    return record["before"] if record else default


def moves(state: State, *, onto: bool) -> list[Move]:
    """The sockets to give back, and with `onto` those to take over.

    What such a socket ran goes into `state`, unless that is the usual one.
    """
    if not (state.retiring or (onto and state.config.selects)):
        return []
    now = Coverage(state.config, state.scope)
    former = [Coverage(config, scope) for config, scope in state.retiring]
    earlier, state.connections = state.connections, {}

    def within(space: Namespace, default: str, socks: list[Socket]) -> Iterator[Move]:
        usual = _usual(space, default, state)
        for sock in socks:
            key, ours = str(sock.cookie), sock.algorithm in PROVIDERS
            by_default = now.by_default(space) and (ours or sock.algorithm == usual)
            if by_default or _selected(now, space, sock):
                if key in earlier or not (ours or sock.algorithm == usual):
                    state.connections[key] = earlier.get(key, sock.algorithm)
                if onto and sock.state != SYN_SENT:
                    yield Move(space, sock, _fitting(state.config.algorithm, sock))
            elif ours and any(
                old.by_default(space) or _selected(old, space, sock) for old in former
            ):
                state.connections.update({key: earlier[key]} if key in earlier else {})
                yield Move(space, sock, earlier.get(key, default))

    def look() -> tuple[str, list[Socket], bool]:
        default = system.read_sysctl(DEFAULT_SYSCTL) or ""
        return default, sockets.read(), State.exists()

    found: list[Move] = []
    for space, seen in namespaces.visit(namespaces.covered(), look).items():
        # A container that runs dctcpctl itself looks after its own.
        if space.own or not seen[2]:
            found += within(space, *seen[:2])
    return [move for move in found if not _runs(move.sock, move.algorithm)]


def _runs(sock: Socket, algorithm: str) -> bool:
    return algorithm in (sock.algorithm, sock.algorithm.replace(FALLBACK, "dctcp_ext"))


def make(wanted: list[Move]) -> list[Move]:
    """Returns those that the kernel refused. Raises Error if it can make none."""
    spaces = list(dict.fromkeys(move.space for move in wanted))
    sockops.switch(
        {move.sock.cookie: move.algorithm for move in wanted},
        [space.path for space in spaces],
    )
    after = {sock.cookie: sock for _, sock in sockets.within(spaces)}
    return [
        move
        for move in wanted
        if move.sock.cookie in after
        if not _runs(after[move.sock.cookie], move.algorithm)
    ]


def count(wanted: list[Move]) -> str:
    return f"{len(wanted)} open socket{'s' * (len(wanted) != 1)}"


def attempt(wanted: list[Move], notes: list[str]) -> bool:
    """Make what moves can be made, and say how it went. Returns whether any was."""
    if not wanted:
        return False
    try:
        left, why = make(wanted), "a route's 'congctl lock' forbids it"
    except Error as error:
        left, why = wanted, str(error)
    refused = {move.sock.cookie for move in left}
    if made := [move for move in wanted if move.sock.cookie not in refused]:
        names = ", ".join(sorted({move.algorithm for move in made}))
        notes.append(f"switched {count(made)} to {names}")
    if left:
        notes.append(f"{count(left)} cannot be switched until closed: {why}")
    return bool(made)
