# SPDX-License-Identifier: GPL-2.0-only
"""Find the tests, and run each on the host or in the guests that it names."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lab import PYTHON_PATH, ROOT, LabError
from lab.checks import verdict
from lab.checks.lint import LINTERS
from lab.vm import guest, kernels

# For each tier, the labels of a "# guests:" line, and the guests they stand for.
# "qemu-slow" leaves the repeat on 6.12 to the soak, since "uml" is a 6.12 too.
TIERS: dict[str, dict[str, tuple[str, ...]]] = {
    "test": {"qemu": kernels.CURRENT, "uml": ("uml",)},
    "full": {
        "oldest": (kernels.OLDEST,),
        "qemu-full": kernels.CURRENT,
        "qemu-slow": ("qemu-6.1",),
        "sanitize": ("sanitize",),
        "full": ("uml",),
    },
    "soak": {
        "soak": ("sanitize", *kernels.CURRENT),
        "qemu-slow": ("qemu-6.12",),
        "arm64": (kernels.ARM64,),
    },
}
# An emulated case costs a second, and layers.py has IPv6 in every one of its own.
OPTIONS = {kernels.OLDEST: "--without ipv6"}
TIMEOUT_S = {"test": 900, "full": 3600, "soak": 4 * 3600}
KTAP_FILES = ("selftests/*.py", "tests/guest/*.py")
# It goes first, or the other cores would be idle while it ended.
LONGEST_JOB = "tests/mutation/test_faults.py"
UNITTEST_FILES = "tests/*/test_*.py"
RUN_EACH = """
for test; do
    log=$DCLAB_OUT/$(echo "$test" | tr / -)
    "$0/$test" $OPTIONS >"$log.log" 2>&1
    echo $? >"$log.status"
    echo >>"$DCLAB_HEARTBEAT"
done
"""


@dataclass(frozen=True)
class Result:
    name: str
    tally: verdict.Tally
    output: str
    seconds: float = 0


@dataclass(frozen=True)
class HostJob:
    """A linter, or a file of unit tests."""

    name: str
    argv: tuple[str, ...]
    judge: Callable[[str, int | None], verdict.Tally]
    timeout_s: int

    def run(self, logs: Path, stop: threading.Event) -> list[Result]:
        start = time.time()
        log = logs / f"{self.name.replace('/', '-')}.log"
        path = os.pathsep.join(str(ROOT / name) for name in PYTHON_PATH)
        env = os.environ | {"PYTHONPATH": path}
        for key in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
            env.pop(key, None)
        with (
            open(log, "wb") as file,
            subprocess.Popen(
                ["timeout", "--verbose", "-k10", str(self.timeout_s), *self.argv],
                cwd=ROOT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            ) as process,
        ):
            while process.poll() is None:
                if stop.wait(guest.POLL_S):
                    process.send_signal(signal.SIGINT)
                    process.wait()
        output = log.read_text(errors="replace")
        tally = self.judge(output, process.returncode)
        return [Result(self.name, tally, output, time.time() - start)]


@dataclass(frozen=True)
class GuestJob:
    """KTAP programs that share one boot of a guest."""

    guest: str
    files: tuple[str, ...]
    tier: str

    @property
    def name(self) -> str:
        return f"{self.guest}:{self.files[0]}" if len(self.files) == 1 else self.guest

    def run(self, logs: Path, stop: threading.Event, tries: int = 5) -> list[Result]:
        out = logs / self.guest
        stems = {name: out / name.replace("/", "-") for name in self.files}
        for stem in stems.values():
            Path(f"{stem}.log").unlink(missing_ok=True)
            Path(f"{stem}.status").unlink(missing_ok=True)
        faults = []
        start = time.time()
        try:
            argv = ["sh", "-c", RUN_EACH, str(ROOT), *self.files]
            options = guest.Options(self.guest, timeout_s=TIMEOUT_S[self.tier])
            env = {"DCLAB_TIER": self.tier, "OPTIONS": OPTIONS.get(self.guest, "")}
            guest.run(argv, options, out=out, env=env, stop=stop)
        except LabError as error:
            if isinstance(error, guest.EmulatorError) and tries > 1:
                print(f"{error}\nStarting {self.name} again.", file=sys.stderr)
                return self.run(logs, stop, tries - 1)
            faults.append(Result(self.name, verdict.Tally(failed=1), str(error)))
        results = []
        for name, stem in stems.items():
            log, ended = Path(f"{stem}.log"), Path(f"{stem}.status")
            output = log.read_text(errors="replace") if log.exists() else "never ran"
            status = int(ended.read_text()) if ended.exists() else None
            end = time.time() if status is None else ended.stat().st_ctime
            tally = verdict.ktap(output, status, self.guest in kernels.UML)
            results.append(Result(f"{self.guest}:{name}", tally, output, end - start))
            start = end
        return results + faults


Job = HostJob | GuestJob


def labels(path: Path) -> list[str]:
    """Return the labels on a KTAP program's "# guests:" line."""
    line = re.search(r"^# guests:(.*)", path.read_text(), re.MULTILINE)
    found = line[1].split() if line else ["uml"]
    known = dict.fromkeys(label for tier in TIERS.values() for label in tier)
    if not found or not set(found) <= set(known):
        raise LabError(f"{path}: '# guests:' takes any of {', '.join(known)}")
    return found


def tier_of(path: Path) -> str:
    """Return the tier on the "# tier:" line of a file of unit tests."""
    line = re.search(r"^# tier:(.*)", path.read_text(), re.MULTILINE)
    tier = line[1].strip() if line else "test"
    if tier not in TIERS:
        raise LabError(f"{path}: '# tier:' takes one of {', '.join(TIERS)}")
    return tier


def _jobs(tier: str, wanted: Callable[[str], bool]) -> Iterator[Job]:
    timeout_s = TIMEOUT_S[tier]
    programs = {
        str(path.relative_to(ROOT)): labels(path)
        for pattern in KTAP_FILES
        for path in sorted(ROOT.glob(pattern))
        if path.read_text().startswith("#!")
    }
    by_guest: dict[str, list[str]] = {}
    for label, guests in TIERS[tier].items():
        for name in guests:
            by_guest.setdefault(name, []).extend(
                f for f in programs if label in programs[f] and wanted(f"{name}:{f}")
            )
    for name, files in by_guest.items():
        if name in kernels.UML:
            yield from (GuestJob(name, (file,), tier) for file in files)
        elif files:  # An emulated boot is too slow to repeat.
            yield GuestJob(name, tuple(files), tier)
    for path in sorted(ROOT.glob(UNITTEST_FILES)):
        if tier_of(path) == tier and wanted(name := str(path.relative_to(ROOT))):
            where = ("-s", str(path.parent), "-p", path.name)
            argv = (sys.executable, "-m", "unittest", "discover", "-v", *where)
            yield HostJob(name, argv, verdict.unittest, timeout_s)
    for linter in LINTERS if tier == "test" else ():
        if wanted(name := f"lint:{linter}"):
            lint = (sys.executable, "scripts/dclab", "lint", linter)
            yield HostJob(name, lint, verdict.exit_status, timeout_s)


def find(tiers: list[str], words: list[str]) -> list[Job]:
    """Return the jobs of these tiers whose names hold any of `words`, if given."""

    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    jobs = [job for tier in dict.fromkeys(tiers) for job in _jobs(tier, wanted)]
    return sorted(jobs, key=lambda job: getattr(job, "name", "") != LONGEST_JOB)
