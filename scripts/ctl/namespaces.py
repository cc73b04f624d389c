# SPDX-License-Identifier: GPL-2.0-only
"""The network namespaces that a command covers, and working inside one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import system

T = TypeVar("T")

_CURRENT = "/proc/thread-self/ns/net"
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with open(_CURRENT, "rb", buffering=0) as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """Be in a new namespace meanwhile."""
    with _returning():
        _check(_libc.unshare(_CLONE_NEWNET))
        yield


@dataclass(frozen=True)
class Namespace:
    name: str
    path: str

    @property
    def own(self) -> bool:
        return self.path == _CURRENT

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        if self.own:
            yield
            return
        with open(self.path, "rb", buffering=0) as target, _returning():
            _check(_libc.setns(target.fileno(), _CLONE_NEWNET))
            yield


OWN = Namespace("this namespace", _CURRENT)


def every() -> list[Namespace]:
    """This one, and for root each other that a mount or a process keeps."""
    if os.geteuid():
        return [OWN]
    candidates = [OWN]
    for path in system.mounts("self", r"net:\S+", "nsfs"):
        name = path.removeprefix("/run/netns/")
        candidates.append(Namespace(f"namespace {name}", path))
    for pid in sorted(int(x) for x in os.listdir("/proc") if re.fullmatch(r"\d+", x)):
        with contextlib.suppress(OSError):
            name = f"the namespace of {system.process(pid)}"
            candidates.append(Namespace(name, f"/proc/{pid}/ns/net"))

    found: dict[int, Namespace] = {}
    for each in candidates:
        with contextlib.suppress(OSError):
            found.setdefault(Path(each.path).stat().st_ino, each)
    return list(found.values())


def covered() -> list[Namespace]:
    """The host speaks for its containers, and a container only for itself."""
    return every() if system.in_initial_netns() else [OWN]


def visit(spaces: list[Namespace], look: Callable[[], T]) -> dict[Namespace, T]:
    """What `look` returns in each, but for those that have gone or are closed."""
    found = {}
    for space in spaces:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(space.entered())
            except OSError:
                continue
            found[space] = look()
    return found
