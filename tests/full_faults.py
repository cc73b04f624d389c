# SPDX-License-Identifier: GPL-2.0-only
"""The suite bites: in a copy of the checkout, each fault fails its test."""

import contextlib
import shutil
import subprocess
import unittest

from faults import FAULTS

from lab import ROOT, build, cache

# Modules are cached by the path of their checkout, so keep to one path.
COPY = cache.directory() / f"faults-{build.CHECKOUT}"


def run_in_guest(*tests):
    script = " && ".join(f"selftests/{test}" for test in tests)
    return subprocess.run(
        ["scripts/dclab", "run", "--", "sh", "-c", script],
        cwd=COPY,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


@contextlib.contextmanager
def applied(fault):
    path = COPY / fault.file
    source = path.read_text()
    path.write_text(fault.apply(source))
    try:
        yield
    finally:
        path.write_text(source)


class Faults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(cache.lock(COPY.name))
        shutil.rmtree(COPY, ignore_errors=True)
        cls.addClassCleanup(shutil.rmtree, COPY)
        shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns(".*", "out"))
        control = run_in_guest(*(fault.test for fault in FAULTS.values()))
        if control.returncode:
            raise AssertionError(f"tests fail without a fault:\n{control.stdout}")

    def check(self, fault):
        with applied(fault):
            output = run_in_guest(fault.test).stdout
        # A broken build or a crash would prove nothing about the test.
        self.assertIn("dclib.ktap.Failure", output)
        self.assertIn("\nnot ok", output)


for _name, _fault in FAULTS.items():
    setattr(Faults, f"test_{_name}", lambda self, fault=_fault: self.check(fault))
