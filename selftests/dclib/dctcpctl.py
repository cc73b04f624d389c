# SPDX-License-Identifier: GPL-2.0-only
"""Set a host up as an operator does: with dctcpctl and its BPF program."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dclib.net.netns import Netns, mounted

PREFIXES = "10.0.0.0/8", "fd00::/8"  # of every fabric


def installed() -> bool:
    return shutil.which("dctcpctl") is not None


@contextlib.contextmanager
def _cgroup_v2() -> Iterator[None]:
    """The program is attached there. A lab's guest does not mount it."""
    if " - cgroup2 " in Path("/proc/self/mountinfo").read_text():
        yield
        return
    with tempfile.TemporaryDirectory() as folder, mounted("cgroup2", Path(folder)):
        yield


@contextlib.contextmanager
def credit(ns: Netns, algorithm: str, rate_mbit: int) -> Iterator[None]:
    """Meanwhile have credit on in `ns`. With a rate of 0 it is told none."""
    words = ["--prefix", ",".join(PREFIXES), "--algorithm", algorithm, "--credit"]
    if rate_mbit:
        words += ["--credit-rate", f"{rate_mbit}mbit"]
    with _cgroup_v2():
        # Naming the method turns a silent fallback to routes into an error.
        ns.run("dctcpctl", "enable", *words, "--method", "bpf")
        try:
            yield
        finally:
            ns.run("dctcpctl", "disable")
