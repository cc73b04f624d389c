# SPDX-License-Identifier: GPL-2.0-only
"""What a deliberate fault is, and a copy of the checkout to try one in."""

import contextlib
import shutil
from typing import NamedTuple

from lab import ROOT
from lab.vm import build, cache

# Modules are cached by the path of their checkout, so keep to one path.
COPY = cache.directory() / f"faults-{build.CHECKOUT}"


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    test: str  # a file of selftests/, if any, and the start of its cases' names
    crash: str = ""  # what the kernel says, if the fault is one that stops it

    def apply(self, source):
        if (count := source.count(self.right)) != 1:
            raise ValueError(f"{self.file} has {self.right!r} {count} times, not once")
        return source.replace(self.right, self.wrong)


@contextlib.contextmanager
def copied():
    with cache.lock(COPY.name):
        shutil.rmtree(COPY, ignore_errors=True)
        ignored = shutil.ignore_patterns(".*", "out", "__pycache__")
        shutil.copytree(ROOT, COPY, ignore=ignored)
        try:
            yield
        finally:
            shutil.rmtree(COPY)


@contextlib.contextmanager
def applied(fault):
    path = COPY / fault.file
    source = path.read_text()
    path.write_text(fault.apply(source))
    try:
        yield
    finally:
        path.write_text(source)
