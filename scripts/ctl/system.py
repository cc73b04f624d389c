# SPDX-License-Identifier: GPL-2.0-only
"""Commands, sysctls and modules."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ALLOWED_SYSCTL, DEFAULT_SYSCTL, OWN_SYSCTLS, Error
from .steps import Command

# What a failure may say, and what to do about it.
_CURES = {
    "Key was rejected": "This kernel loads only signed modules. Enrol the key "
    "that DKMS signs with: mokutil --import /var/lib/dkms/mok.pub (on Ubuntu, "
    "/var/lib/shim-signed/mok/MOK.der), and reboot.",
    "not found in directory": "The modules are not installed for this kernel. "
    "Install its headers and run: dkms autoinstall. In a container, load them "
    "on the host.",
    "Unknown symbol": "Modules of another release are still loaded. Run: "
    "dctcpctl upgrade",
    "Read-only file system": "In a container, have the runtime set the sysctl.",
    "Operation not permitted": "This needs root.",
    "Permission denied": "This needs root.",
}


def _failure(command: Sequence[str], reason: str) -> Error:
    cures = [cure for symptom, cure in _CURES.items() if symptom in reason]
    return Error("\n".join([f"{shlex.join(command)}: {reason}", *cures[:1]]))


def attempt(*command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # Users other than root often lack sbin in their path.
    path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    try:
        # Not a pipe, whose SIGPIPE would end this process if the command fails.
        with open(os.memfd_create("stdin"), "w+") as given:
            given.write(stdin)
            given.seek(0)
            # In a session of its own, so that Ctrl-C cannot leave a step half done.
            # It inherits the lock, in case this process is killed before it ends.
            return subprocess.run(
                command,
                stdin=given,
                capture_output=True,
                errors="surrogateescape",
                close_fds=False,
                env=os.environ | {"PATH": path, "LC_ALL": "C"},
                start_new_session=True,
                check=False,
            )
    except FileNotFoundError:
        raise Error(f"{command[0]} is not installed") from None


def run(*command: str) -> str:
    done = attempt(*command)
    if done.returncode:
        raise _failure(command, done.stderr.strip())
    return done.stdout


def swap_separators(name: str) -> str:
    """Between a sysctl's path and its name, in which a device's dot is a slash."""
    return name.translate(str.maketrans("./", "/."))


def _sysctl_path(name: str) -> Path:
    return Path("/proc/sys", swap_separators(name))


def read_sysctl(name: str) -> str | None:
    try:
        return " ".join(_sysctl_path(name).read_text().split())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def own_sysctls() -> dict[str, str]:
    """All that the loaded modules have, whichever their release."""
    names = (
        f"net.{group}.{path.name}"
        for group in OWN_SYSCTLS
        for path in sorted(_sysctl_path(f"net.{group}").glob("*"), reverse=True)
    )
    return {name: read_sysctl(name) or "" for name in names}


def available_algorithms() -> list[str]:
    return (read_sysctl("net.ipv4.tcp_available_congestion_control") or "").split()


def stock_algorithm() -> str:
    """One of the kernel's own, which any namespace may have as its default."""
    allowed = (read_sysctl(ALLOWED_SYSCTL) or "cubic").split()
    return "cubic" if "cubic" in allowed else "reno"


def sysctl_command(name: str, value: str) -> Command:
    return ["sysctl", "-w", f"{name}={value}"]


def execute(command: Command) -> None:
    if command[0] != "sysctl":
        run(*command)
        return
    # sysctl(8) exits with 0 after some refusals, so do its work here.
    name, _, value = command[-1].partition("=")
    before = read_sysctl(name)
    try:
        _sysctl_path(name).write_text(f"{value}\n")
    except OSError as error:
        # Of several numbers, the kernel keeps those before the one it refuses.
        if read_sysctl(name) != before:
            _sysctl_path(name).write_text(f"{before}\n")
        raise _failure(command, str(error.strerror)) from None


def in_initial_netns() -> bool:
    """Other namespaces see the list of allowed algorithms read-only, or not at all."""
    path = _sysctl_path(ALLOWED_SYSCTL)
    return path.exists() and bool(path.stat().st_mode & 0o200)


def forbidden_default(algorithm: str) -> str | None:
    """Why this namespace may not default to the algorithm, if it may not."""
    allowed = (read_sysctl(ALLOWED_SYSCTL) or algorithm).split()
    if in_initial_netns() or algorithm in (*allowed, read_sysctl(DEFAULT_SYSCTL)):
        return None
    command = sysctl_command(ALLOWED_SYSCTL, " ".join([*allowed, algorithm]))
    return (
        f"{algorithm} can be a container's default only if the host allows it. "
        f"On the host, run: {shlex.join(command)}"
    )


def process(pid: int) -> str:
    name = os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes().rstrip(b"\n"))
    return f"{printable(name)} (pid {pid})"


def printable(name: str) -> str:
    """With escapes for control characters, and for bytes that are not UTF-8."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def mounts(pid: str, root: str, kind: str) -> Iterator[str]:
    """Where a process has a file system of this kind, whose root matches."""
    text = os.fsdecode(Path("/proc", pid, "mountinfo").read_bytes())
    pattern = rf"^(?:\S+ ){{3}}{root} (\S+) .* - {kind} "
    for path in re.findall(pattern, text, re.MULTILINE | re.ASCII):
        yield re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def loaded(module: str) -> bool:
    return Path("/sys/module", module).exists()
