# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""The suite bites: in a copy of the checkout, each fault fails its test."""

import subprocess
import unittest

from fault import COPY, applied, copied
from faults import FAULTS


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


class Faults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(copied())
        control = run_in_guest(*sorted({fault.test for fault in FAULTS.values()}))
        if control.returncode:
            raise AssertionError(f"tests fail without a fault:\n{control.stdout}")

    def check(self, fault):
        with applied(fault):
            output = run_in_guest(fault.test).stdout
        if fault.crash:
            self.assertRegex(output, f"(?s)reported a fault.*{fault.crash}")
            return
        # A broken build or any other crash would prove nothing about the test.
        self.assertIn("ktap.Failure", output)
        self.assertIn("\nnot ok", output)


for _name, _fault in FAULTS.items():
    setattr(Faults, f"test_{_name}", lambda self, fault=_fault: self.check(fault))
