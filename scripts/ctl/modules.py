# SPDX-License-Identifier: GPL-2.0-only
"""The modules that are loaded: their versions, and whoever keeps them so."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import (
    DEFAULT_SYSCTL,
    MODULES,
    PROVIDERS,
    RELEASE,
    Error,
    namespaces,
    qdiscs,
    sockets,
)
from .system import attempt, read_sysctl

_DEFAULT_QDISC = "net.core.default_qdisc"


class Build(NamedTuple):
    """Each is "unknown" for a module that does not state it."""

    version: str
    srcversion: str


def references() -> dict[str, int]:
    """The use count of each module of dctcp-ext that is loaded."""
    files = {name: Path("/sys/module", name, "refcnt") for name in MODULES}
    return {
        name: int(file.read_text()) for name, file in files.items() if file.exists()
    }


def users(module: str) -> list[str]:
    return [user.name for user in Path("/sys/module", module, "holders").iterdir()]


def loaded(module: str) -> Build:
    files = (Path("/sys/module", module, name) for name in Build._fields)
    return Build(*(x.read_text().strip() if x.exists() else "unknown" for x in files))


def installed(module: str) -> Build | None:
    """What modprobe would load."""
    try:
        done = attempt("modinfo", module)
    except Error:  # A container seldom has it.
        return None
    fields = dict(re.findall(r"^(\w+): +(.*)", done.stdout, re.MULTILINE))
    build = Build(*(fields.get(name, "unknown") for name in Build._fields))
    return None if done.returncode else build


def stale() -> list[str]:
    """Those that are of another release, or not the build that is installed."""
    return [
        name
        for name in references()
        if loaded(name).version != RELEASE
        or installed(name) not in (None, loaded(name))
    ]


def _holders_here(owners: dict[int, str]) -> Iterator[tuple[str, str]]:
    default = read_sysctl(DEFAULT_SYSCTL)
    if default in PROVIDERS:
        yield PROVIDERS[default], "the default algorithm of"

    counts = Counter(
        (PROVIDERS[sock.algorithm], owners.get(sock.inode, "no process"))
        for sock in sockets.read()
        if sock.algorithm in PROVIDERS
    )
    for (module, owner), count in counts.items():
        yield module, f"{count} socket{'s' * (count > 1)} of {owner} in"

    for dev in dict.fromkeys(q.dev for q in qdiscs.show() if q.kind == "dcmark"):
        yield "sch_dcmark", f"device {dev} in"


def holders() -> dict[str, list[str]]:
    """For each loaded module, what would make rmmod say "in use"."""
    found = {name: [f"module {x}" for x in users(name)] for name in references()}
    if not found:
        return found
    owners = sockets.owners()
    seen = namespaces.visit(namespaces.every(), lambda: list(_holders_here(owners)))
    for space, held in seen.items():
        for module, holder in held:
            found[module].append(f"{holder} {space.name}")
    if "sch_dcmark" in found and read_sysctl(_DEFAULT_QDISC) == "dcmark":
        found["sch_dcmark"].append(f"the sysctl {_DEFAULT_QDISC}")
    return found


def _is_tcp(fd: Path) -> bool:
    with contextlib.suppress(OSError):
        return os.getxattr(fd, "system.sockprotoname").startswith(b"TCP")
    return False


def unlisted_owners() -> list[str]:
    """The processes with a TCP socket that the kernel lists in no known namespace.

    Such a socket is not connected, or no longer. Its algorithm cannot be seen.
    """
    listed = {sock.inode for _, sock in sockets.within(namespaces.every())}
    found = (
        name
        for name, fd, inode in sockets.descriptors()
        if inode not in listed and _is_tcp(fd)
    )
    return list(dict.fromkeys(found))
