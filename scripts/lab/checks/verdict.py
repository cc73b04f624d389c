# SPDX-License-Identifier: GPL-2.0-only
"""Count passes and failures in a test program's output.

The lab's guests have all that the tests need, so a skip is a failure.  So are
a case that never reported, a program that ran none, and an exit status that
disagrees with the cases.  Only a case that needs virtual time, in a guest that
cannot have it, counts neither way.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    passed: int = 0
    failed: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.failed + other.failed)

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed"


def _tally(passed: int, failed: int, status: int | None) -> Tally:
    return Tally(passed, failed or int(status != 0 or not passed))


def ktap(output: str, status: int | None, virtual_time: bool = True) -> Tally:
    """Judge a kselftest.  `status` is None if it never ended."""
    plan = re.search(r"^1\.\.(\d+)", output, re.MULTILINE)
    results = re.findall(r"^(?:not )?ok \d+.*", output, re.MULTILINE)
    passed = sum(
        line.startswith("ok") and not re.search(r"#\s*skip", line, re.IGNORECASE)
        for line in results
    )
    planned = int(plan[1]) if plan else -1
    failed = max(planned, len(results)) - passed
    if not virtual_time:
        failed -= sum("# SKIP needs virtual time" in line for line in results)
    return _tally(passed, failed or int(planned != len(results)), status)


def causes(output: str) -> list[str]:
    """The last lines of a failed job's output, without the cases that passed."""
    passed = re.compile(r"ok \d+(?!.*#\s*skip)", re.IGNORECASE)
    return [line for line in output.splitlines() if not passed.match(line)][-30:]


def unittest(output: str, status: int | None) -> Tally:
    """Judge the output of `python3 -m unittest`."""
    ends = re.findall(r"^Ran (\d+) tests? in .*\n\n(.*)", output, re.MULTILINE)
    if not ends:
        return Tally(failed=1)
    ran, summary = ends[-1]
    failed = sum(map(int, re.findall(r"=(\d+)", summary)))
    return _tally(max(int(ran) - failed, 0), failed, status)


def exit_status(output: str, status: int | None) -> Tally:
    """Judge a program that is one check."""
    return Tally(passed=1) if status == 0 else Tally(failed=1)
