# SPDX-License-Identifier: GPL-2.0-only
"""Run dctraffic between the hosts of a fabric.

    with Traffic(senders) as traffic:
        result = traffic.incast(towards(receiver, senders), rounds=5).result()

Keyword arguments are dctraffic's options, with sizes in bytes and times in
microseconds: ``time_limit_us=500`` is ``--time-limit 500us``, and
``unasked=True`` is ``--unasked``. A result is its JSON.
Documentation/man/dctraffic.1 describes both.
"""

from __future__ import annotations

import contextlib
import json
import math
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from dclib.net.netns import CommandError, Netns

Result = dict[str, Any]

_EXIT_TIME_LIMIT = 3


class Host(Protocol):
    @property
    def ns(self) -> Netns: ...

    @property
    def addr(self) -> str: ...

    @property
    def addr6(self) -> str: ...


Pair = tuple[Host, Host]
"""A sender and a receiver."""


@dataclass(frozen=True)
class Flow:
    """A line of a schedule: `size` bytes, or else as many as `duration_us` allows."""

    start_us: float
    sender: Host
    receiver: Host
    size: int = 0
    duration_us: float = 0


def towards(receiver: Host, senders: Iterable[Host]) -> list[Pair]:
    return [(sender, receiver) for sender in senders]


def jain(values: Sequence[float]) -> float:
    """Jain's fairness index: 1 if all are equal, 1/n if one has everything."""
    squares = sum(value * value for value in values)
    return sum(values) ** 2 / (len(values) * squares) if squares else 0.0


def percentile(values: Iterable[float], percent: float) -> float:
    """The smallest value that at least `percent` of the values do not exceed."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * percent / 100), 1) - 1]


def program() -> str:
    """The dctraffic that was built beside this library, or else the one on PATH."""
    beside = Path(__file__).parents[1] / "dctraffic"
    found = shutil.which("dctraffic", path=beside) or shutil.which("dctraffic")
    if not found:
        raise FileNotFoundError(f"dctraffic is not built: run make -C {beside}")
    return found


def _flags(options: dict[str, object]) -> Iterator[str]:
    for name, value in options.items():
        unit = "us" if name.endswith("_us") else ""
        flag = f"--{name.removesuffix('_us').replace('_', '-')}"
        if value is not False:
            yield flag if value is True else f"{flag}={value}{unit}"


class Run:
    """A dctraffic process that has connected, and waits to be started."""

    def __init__(self, ns: Netns, *argv: str) -> None:
        pipe = subprocess.PIPE
        self._mode = argv[0]
        self._started = False
        self._process = ns.popen(program(), *argv, stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._process.stdout
        if self._process.stdout.readline() != "ready\n":
            self._finish()

    def _finish(self) -> str:
        output, errors = self._process.communicate()
        if self._process.returncode not in (0, _EXIT_TIME_LIMIT):
            raise CommandError(
                f"dctraffic {self._mode}: status {self._process.returncode}\n"
                f"{errors}".rstrip()
            )
        return str(output)

    def start(self) -> Run:
        """Start the traffic, and return at once."""
        if not self._started:
            assert self._process.stdin
            print(file=self._process.stdin, flush=True)
            self._started = True
        return self

    def result(self) -> Result:
        """Start the traffic if need be, and wait for its end.

        A damaged byte or a lost connection raises CommandError. A run that
        reached its time limit does not: its "complete" is false.
        """
        result: Result = json.loads(self.start()._finish())
        return result

    def stop(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


class Traffic:
    """A server on each of `senders`, and the clients that fetch from them.

    A listener decides about ECN by the congestion control that it was made
    with, so configure the hosts first. To run several clients together, make
    them all before starting any: then no handshake meets a full queue.
    """

    def __init__(
        self, senders: Sequence[Host], *, ipv6: bool = False, **options: object
    ) -> None:
        self._ipv6 = ipv6
        self._runs = contextlib.ExitStack()
        self._ns = senders[0].ns
        names = dict.fromkeys(host.ns.name for host in senders)
        self._spawn("server", *_flags(options), *names)

    def __enter__(self) -> Traffic:
        return self

    def __exit__(self, *_: object) -> None:
        self._runs.close()

    def _spawn(self, *argv: str) -> Run:
        run = Run(self._ns, *argv)
        self._runs.callback(run.stop)
        return run

    def _path(self, sender: Host, receiver: Host) -> str:
        return f"{receiver.ns.name}@{sender.addr6 if self._ipv6 else sender.addr}"

    def _client(
        self, mode: str, pairs: Iterable[Pair], options: dict[str, object]
    ) -> Run:
        paths = (self._path(*pair) for pair in pairs)
        return self._spawn(mode, "--wait", *_flags(options), *paths)

    def incast(self, pairs: Iterable[Pair], **options: object) -> Run:
        """Rounds with one barrier over all pairs, even if receivers differ."""
        return self._client("incast", pairs, options)

    def long(self, pairs: Iterable[Pair], **options: object) -> Run:
        return self._client("long", pairs, options)

    def rr(self, server: Host, client: Host, **options: object) -> Run:
        return self._client("rr", [(server, client)], options)

    def messages(self, pairs: Iterable[Pair], **options: object) -> Run:
        """Unless rpc=True the senders push, so the receivers need the servers."""
        if not options.get("rpc"):
            pairs = [(receiver, sender) for sender, receiver in pairs]
        return self._client("messages", pairs, options)

    def schedule(self, flows: Iterable[Flow], **options: object) -> Run:
        """The result's "flows" are in the order given."""
        with tempfile.NamedTemporaryFile("w") as file:
            for flow in flows:
                path = self._path(flow.sender, flow.receiver)
                amount = flow.size or f"{flow.duration_us:.3f}us"
                print(f"{flow.start_us:.3f}us", path, amount, file=file)
            file.flush()
            return self._spawn("schedule", "--wait", *_flags(options), file.name)
