# SPDX-License-Identifier: GPL-2.0-only
"""Run a file's ``test_subject__case`` functions and report them in KTAP.

    @ktap.variants(ipv4=socket.AF_INET, ipv6=socket.AF_INET6)
    def test_echo__follows_ce(family):
        ktap.need_modules("tcp_dctcp_ext")
        ktap.eq(count_echoes(family), 3, "ACKs with ECE")

    if __name__ == "__main__":
        ktap.main()

That reports ``echo__follows_ce.ipv4`` and ``echo__follows_ce.ipv6``.
Arguments pick cases by prefix or by glob, and ``--list`` names them.
"""

import argparse
import fnmatch
import functools
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

KSFT_PASS = 0
KSFT_FAIL = 1
KSFT_SKIP = 4

Test = Callable[..., object]
Cases = dict[str, Callable[[], object]]


class Skip(Exception):
    """The case cannot run here; the argument says why."""


class Failure(AssertionError):
    """A check did not hold."""


@dataclass(frozen=True)
class _Variants:
    test: "Test | _Variants"
    values: dict[str, object]


def variants(
    *values: object, **named: object
) -> Callable[[Test | _Variants], _Variants]:
    """Run a test once for each value, which it takes as an argument.

    A variant is named by its keyword, or else by str(value). Stacked
    decorators multiply, and the topmost gives the first argument.
    """
    table = {str(value): value for value in values} | named
    return lambda test: _Variants(test, table)


def note(text: object) -> None:
    """Print a diagnostic, such as a measured figure."""
    for line in str(text).splitlines():
        print(f"# {line}", flush=True)


def true(condition: object, what: str = "condition is false") -> None:
    if not condition:
        raise Failure(what)


def _expect(holds: bool, what: str, got: object, expected: str) -> None:
    true(holds, f"{what}: got {got!r}, expected {expected}")


def eq(got: object, expected: object, what: str = "value") -> None:
    _expect(got == expected, what, got, repr(expected))


def ge(got: float, least: float, what: str = "value") -> None:
    _expect(got >= least, what, got, f"at least {least}")


def le(got: float, most: float, what: str = "value") -> None:
    _expect(got <= most, what, got, f"at most {most}")


def between(got: float, least: float, most: float, what: str = "value") -> None:
    _expect(least <= got <= most, what, got, f"{least} to {most}")


def need_modules(*names: str) -> None:
    """Skip the case unless these modules are loaded, or can be."""
    for name in names:
        if Path("/sys/module", name).exists():
            continue
        try:
            probe = subprocess.run(
                ["modprobe", name], capture_output=True, text=True, check=False
            )
        except FileNotFoundError:
            raise Skip(f"{name} is not loaded, and there is no modprobe") from None
        if "Key was rejected" in probe.stderr:
            raise Skip(f"{name} is not signed with a key that this kernel trusts")
        if probe.returncode:
            raise Skip(f"cannot load {name}: {probe.stderr}")


def virtual_time() -> bool:
    """Is this User-Mode Linux with a clock that computing does not advance?"""
    return "time-travel=inf-cpu" in Path("/proc/cmdline").read_text().split()


def need_virtual_time() -> None:
    if not virtual_time():
        raise Skip("needs virtual time (User-Mode Linux, time-travel=inf-cpu)")


def _expand(
    name: str, test: Test | _Variants, *args: object
) -> Iterator[tuple[str, Callable[[], object]]]:
    if isinstance(test, _Variants):
        for label, value in test.values.items():
            yield from _expand(f"{name}.{label}", test.test, *args, value)
    else:
        yield name, functools.partial(test, *args)


def _collect() -> Cases:
    cases: Cases = {}
    for name, test in vars(sys.modules["__main__"]).items():
        if name.startswith("test_"):
            cases.update(_expand(name.removeprefix("test_"), test))
    return cases


def _choose(cases: Cases, patterns: list[str]) -> Cases:
    chosen: Cases = {}
    for pattern in patterns or [""]:
        names = fnmatch.filter(cases, pattern.removeprefix("test_") + "*")
        if not names:
            sys.exit(f"no case matches {pattern!r}; --list names them")
        chosen.update({name: cases[name] for name in names})
    return chosen


def _run(number: int, name: str, case: Callable[[], object]) -> int:
    try:
        if os.geteuid():
            raise Skip("needs root")
        case()
    except Skip as reason:
        print(f"ok {number} {name} # SKIP", *str(reason).split(), flush=True)
        return KSFT_SKIP
    except Exception:
        note(traceback.format_exc())
        print(f"not ok {number} {name}", flush=True)
        return KSFT_FAIL
    print(f"ok {number} {name}", flush=True)
    return KSFT_PASS


def main() -> NoReturn:
    """Run the calling script's cases, and exit as a kselftest does."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("case", nargs="*", help="prefix or glob; default: all")
    parser.add_argument("-l", "--list", action="store_true", help="name the cases")
    args = parser.parse_args()
    cases = _choose(_collect(), args.case)
    if args.list:
        print(*cases, sep="\n")
        sys.exit(KSFT_PASS)

    # Raising lets the case's "with" blocks remove what it has made.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.default_int_handler)

    print(f"KTAP version 1\n1..{len(cases)}", flush=True)
    try:
        results = [_run(i, *case) for i, case in enumerate(cases.items(), 1)]
    except KeyboardInterrupt:
        print("Bail out! Interrupted", flush=True)
        sys.exit(KSFT_FAIL)

    passed, failed, skipped = map(results.count, (KSFT_PASS, KSFT_FAIL, KSFT_SKIP))
    note(f"Totals: pass:{passed} fail:{failed} xfail:0 xpass:0 skip:{skipped} error:0")
    sys.exit(KSFT_FAIL if failed else KSFT_PASS if passed else KSFT_SKIP)
