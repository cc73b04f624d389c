# SPDX-License-Identifier: GPL-2.0-only
"""Choosing the algorithm for each connection, with the BPF program in bpf/."""

from __future__ import annotations

import ipaddress
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import Error, system
from .steps import Command, Plan, Step

LOADER = Path(__file__).resolve().with_name("bpf") / "sockops"
ROOT = "/"
# Whose connections a program serves, of those in its cgroup.
NETNS, ALL = "netns", "all"

# What follows the cgroup in "sockops attach": scope, algorithm and prefixes.
Words = list[str]


@dataclass(frozen=True)
class Program:
    words: Words
    chosen: int | None = None
    refused: int | None = None

    @property
    def algorithm(self) -> str:
        return self.words[1]

    def prefixes(self, sign: str) -> list[str]:
        return [word[1:] for word in self.words[2:] if word[0] == sign]


def _mounts(pid: str) -> Iterator[str]:
    return system.mounts(pid, "/", "cgroup2")


def _hierarchy() -> Path | None:
    """Where cgroup v2 can be reached. Mounting it anew would reset its options."""
    # "ip netns exec" covers /sys, but not for the first process.
    for pid, root in (("self", ""), ("1", "/proc/1/root")):
        for mount in _mounts(pid):
            if os.path.exists(f"{root}{mount}/cgroup.procs"):
                return Path(root + mount)
    return None


def cgroup(text: str) -> str:
    """A cgroup's name as /proc/PID/cgroup has it, given that or its folder."""
    path = os.path.normpath("/" + text.strip().removeprefix("0::").lstrip("/"))
    if not text.strip():
        raise Error("'' is not a cgroup such as /system.slice/memcached.service")
    mounts = (*_mounts("self"), "/sys/fs/cgroup/unified", "/sys/fs/cgroup")
    for mount in mounts:
        if Path(path).is_relative_to(mount):
            return path.removeprefix(mount) or ROOT
    return path


def folder(name: str) -> Path | None:
    top = _hierarchy()
    path = top / name.lstrip("/") if top else None
    return path if path and path.is_dir() else None


def subfolders(path: str) -> list[os.DirEntry[str]]:
    """None, for a cgroup that has just been removed."""
    try:
        return [entry for entry in os.scandir(path) if entry.is_dir()]
    except FileNotFoundError:
        return []


def _need_loader() -> None:
    if not LOADER.exists():
        raise Error(f"{LOADER} is not built: that takes clang and libbpf")


def _try(*command: str, stdin: str = "") -> None:
    """Raises Error with the loader's own reason, less what libbpf has logged."""
    done = system.attempt(*command, stdin=stdin)
    if done.returncode:
        raise Error(done.stderr.strip().rpartition("\n")[2].removeprefix("sockops: "))


def switch(algorithms: dict[int, str], namespaces: list[str]) -> None:
    """Set the algorithm of open sockets, by their cookies."""
    _need_loader()
    lines = "".join(f"{cookie} {name}\n" for cookie, name in algorithms.items())
    _try(str(LOADER), "switch", str(len(algorithms)), *namespaces, stdin=lines)


def _loader(verb: str, path: Path, *words: str) -> Command:
    return [str(LOADER), verb, str(path), *words]


def probe() -> str:
    """The scope to use here. Raises Error, with the reason, if there is none."""
    _need_loader()
    top = _hierarchy()
    if not top:
        raise Error("cgroup v2 is not mounted")
    on_host = system.in_initial_netns()
    if on_host and (top / "cgroup.type").exists():
        raise Error("this container sees only its own cgroup, but the host's network")
    # The host chooses for its containers, but they may not choose for the host.
    scope = ALL if on_host else NETNS
    if not os.geteuid():  # A dry run may not be able to try.
        _try(*_loader("probe", top, scope))
    return scope


def _words(scope: str, algorithm: str, signed: list[str]) -> Words:
    def canonical(word: str) -> str:
        return f"{word[0]}{ipaddress.ip_network(word[1:])}"

    return [scope, algorithm, *sorted(set(map(canonical, signed)))]


def wanted(
    prefixes: list[str],
    cgroups: dict[str, list[str]],
    excludes: list[str],
    algorithm: str,
    scope: str,
) -> dict[str, Words]:
    """The program for each cgroup."""
    chosen = {name: list(own) for name, own in cgroups.items()}
    if prefixes:
        chosen.setdefault(ROOT, []).extend(prefixes)
    # A cgroup that the host names may well be a container's.
    named = ALL if system.in_initial_netns() else scope
    return {
        name: _words(
            named if name in cgroups else scope,
            algorithm,
            [f"+{each}" for each in {*own} - {*excludes}]
            + [f"-{each}" for each in excludes],
        )
        for name, own in chosen.items()
    }


def attached(name: str, saved: dict[str, Words]) -> Program | None:
    """This namespace's program on a cgroup. Only root can look; others trust."""
    if os.geteuid():
        return Program(saved[name]) if name in saved else None
    path = folder(name)
    if not path or not (shown := system.run(*_loader("show", path)).split()):
        return None
    chosen, refused, scope, algorithm, *signed = shown
    return Program(_words(scope, algorithm, signed), int(chosen), int(refused))


def programs(saved: dict[str, Words]) -> dict[str, Program]:
    return {name: found for name in saved if (found := attached(name, saved))}


def all_attached() -> dict[str, Program]:
    """This namespace's programs, on whichever cgroups they are."""
    top = _hierarchy()
    if not top or os.geteuid() or not LOADER.exists():
        return {}
    paths = system.attempt(*_loader("list", top)).stdout.split("\n")[:-1]
    return programs({path.removeprefix(str(top)) or ROOT: [] for path in paths})


def plan(goal: dict[str, Words], saved: dict[str, Words], out: Plan) -> None:
    """Attach these programs alone, and bring `saved` up to date."""
    if (goal or saved) and not _hierarchy():
        # Under "ip netns exec", it is only for root to reach.
        out.obstacles += [] if os.geteuid() else ["cgroup v2 is no longer mounted"]
        return
    for name in goal | saved:
        path, program = folder(name), attached(name, saved)
        old, new = program.words if program else None, goal.get(name)
        saved.pop(name, None)
        if not path:
            out.gaps += [f"there is no cgroup {name} at present"] if new else []
            continue
        if new:
            saved[name] = new
        if old != new:
            do, undo = (
                _loader("attach", path, *words) if words else _loader("detach", path)
                for words in (new, old)
            )
            out.steps.append(Step(do, [undo]))
