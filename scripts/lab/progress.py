# SPDX-License-Identifier: GPL-2.0-only
"""Progress reports on standard error, and the commands that need them."""

import shlex
import subprocess
import sys
import textwrap
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import LabError

QUIET_S = 1  # A step that is over by then is not worth a line.
LOG_INTERVAL_S = 20  # Between lines, where they cannot be overwritten.
ERROR_LINES = 100
COMMAND_CHARS = 160


@dataclass
class Step:
    """A long step under way.  Its owner keeps `detail` up to date."""

    title: str
    detail: str = ""


@contextmanager
def step(title: str) -> Iterator[Step]:
    """Show that the body is running, and for how long it has been."""
    state = Step(title)
    start = time.monotonic()
    over = threading.Event()
    terminal = sys.stderr.isatty()

    def show(end: str) -> None:
        detail = f"{state.detail}, " if state.detail else ""
        line = f"dclab: {title} ({detail}{time.monotonic() - start:.0f} s)"
        erase = "\033[K" if terminal else ""
        print(line + erase, end=end, file=sys.stderr, flush=True)

    def report() -> None:
        if over.wait(QUIET_S):
            return
        while not over.is_set():
            show("\r" if terminal else "\n")
            over.wait(1 if terminal else LOG_INTERVAL_S)
        if terminal or time.monotonic() - start > LOG_INTERVAL_S:
            show("\n")

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield state
    finally:
        over.set()
        thread.join()


def call(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    counting: Step | None = None,
) -> str:
    """Run a command and return its output, which is shown only on failure.

    The step `counting` is told how many files Kbuild has compiled.
    """
    lines = []
    compiled = 0
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                lines.append(line)
                if counting and line.startswith("  CC "):
                    compiled += 1
                    counting.detail = f"{compiled} files"
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        tail = "".join(lines[-ERROR_LINES:]).rstrip()
        command = textwrap.shorten(shlex.join(map(str, argv)), COMMAND_CHARS)
        raise LabError(f"'{command}' failed:\n{tail}")
    return "".join(lines)
