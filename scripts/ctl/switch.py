# SPDX-License-Identifier: GPL-2.0-only
"""Changing the algorithm of connections that are already open."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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
from .config import Config
from .coverage import Coverage
from .namespaces import Namespace
from .sockets import LISTEN, SYN_SENT, Socket
from .state import State

# Without ECN, a socket that asks for a DCTCP shows a name that none can ask for.
_FALLBACKS = {FALLBACK: "dctcp_ext", "dctcp-reno": "dctcp"}


@dataclass(frozen=True)
class Move:
    space: Namespace
    sock: Socket
    algorithm: str


def chosen(sock: Socket) -> str:
    """The name by which a socket got the algorithm that it runs."""
    return _FALLBACKS.get(sock.algorithm, sock.algorithm)


def fitting(algorithm: str, sock: Socket) -> str:
    """DCTCP needs ECN, which only a handshake can agree on."""
    if algorithm != "dctcp_ext" or sock.ecn or sock.state == LISTEN:
        return algorithm
    if sock.algorithm in PROVIDERS:
        return chosen(sock)
    return "reno_fine" if sock.algorithm.endswith("reno") else "cubic_fine"


def _selected(coverage: Coverage, space: Namespace, sock: Socket) -> bool:
    has_peer = sock.outward or sock.state == SYN_SENT
    return has_peer and not coverage.outside(space, sock)


def _covers(coverage: Coverage, space: Namespace, sock: Socket) -> bool:
    return coverage.by_default(space) or _selected(coverage, space, sock)


def _usual(space: Namespace, default: str, state: State) -> str:
    """The algorithm that a socket would have got without dctcpctl."""
    record = state.sysctls.get(DEFAULT_SYSCTL) if space.own else None
    return record["before"] if record else default


def _look() -> tuple[str, list[Socket], Coverage]:
    """A namespace's default, its sockets, and what dctcpctl selects when run there."""
    try:
        config = State.load().config
    except Error:
        config = Config()
    default = system.read_sysctl(DEFAULT_SYSCTL) or ""
    return default, sockets.read(), Coverage(config, sockops.NETNS)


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
            ran = earlier.get(key, usual) if ours else chosen(sock)
            by_default = now.by_default(space) and (ours or ran == usual)
            if by_default or _selected(now, space, sock):
                if onto and sock.state != SYN_SENT:
                    yield Move(space, sock, fitting(state.config.algorithm, sock))
            elif ours and any(_covers(old, space, sock) for old in former):
                yield Move(space, sock, fitting(ran, sock))
            else:
                continue
            if ran != usual:
                state.connections[key] = ran

    found: list[Move] = []
    seen = namespaces.visit(namespaces.covered(), _look)
    for space, (default, socks, own) in seen.items():
        if not space.own:
            # What a container has enabled for itself is its own affair.
            socks = [x for x in socks if not _covers(own, namespaces.OWN, x)]
        found += within(space, default, socks)
    return [move for move in found if chosen(move.sock) != move.algorithm]


def make(wanted: list[Move]) -> list[Move]:
    """Returns those that the kernel refused. Raises Error if it can make none."""
    spaces = list(dict.fromkeys(move.space for move in wanted))
    sockops.switch(
        {move.sock.cookie: move.algorithm for move in wanted},
        [space.path for space in spaces],
    )
    after = {sock.cookie: chosen(sock) for _, sock in sockets.within(spaces)}
    return [x for x in wanted if after.get(x.sock.cookie, x.algorithm) != x.algorithm]


def count(wanted: list[Move]) -> str:
    return f"{len(wanted)} open socket{'s' * (len(wanted) != 1)}"


def _possible(move: Move, available: list[str]) -> Move:
    """BPF loads no module, and may not choose cdg. A socket must leave ours anyway."""
    if move.algorithm in (*PROVIDERS, *available) and move.algorithm != "cdg":
        return move
    return Move(move.space, move.sock, system.stock_algorithm())


def carry_out(
    state: State, store: Callable[[], None], notes: list[str], *, onto: bool
) -> bool:
    """Make what moves can be made, and say how it went. Returns whether any was.

    `store` saves the state, which must hold what a socket ran before it is switched.
    """
    available = system.available_algorithms()
    tried: dict[int, Move] = {}
    left: list[Move] = []
    why = "a route's 'congctl lock' forbids it"
    # Until a listener is switched, it hands its algorithm on to new connections.
    for _ in range(2):
        found = (x for x in moves(state, onto=onto) if x.sock.cookie not in tried)
        wanted = [_possible(move, available) for move in found]
        store()
        tried |= {move.sock.cookie: move for move in wanted}
        try:
            left += make(wanted) if wanted else []
        except Error as error:
            left, why = left + wanted, str(error)
            break
        if all(move.sock.state != LISTEN for move in wanted):
            break

    refused = {move.sock.cookie for move in left}
    if made := [move for cookie, move in tried.items() if cookie not in refused]:
        names = ", ".join(sorted({move.algorithm for move in made}))
        notes.append(f"switched {count(made)} to {names}")
    if left:
        notes.append(f"{count(left)} cannot be switched until closed: {why}")
    return bool(made)


def resume(paused: dict[str, str]) -> list[Move]:
    """Give back what an upgrade took, by cookie. Returns as make() does."""
    stock = system.stock_algorithm()
    wanted = [
        Move(space, sock, paused[str(sock.cookie)])
        for space, sock in (sockets.within(namespaces.every()) if paused else ())
        if str(sock.cookie) in paused and sock.algorithm == stock
    ]
    return make(wanted) if wanted else []
