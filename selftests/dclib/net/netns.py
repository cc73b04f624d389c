# SPDX-License-Identifier: GPL-2.0-only
"""Network namespaces that clean up after themselves.

They are made and entered with system calls, because starting a process is the
dearest thing that a guest does. "ip netns" sees them like any others.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import errno
import fcntl
import itertools
import json
import os
import shlex
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

RUN_DIR = Path("/run/netns")

_CURRENT = b"/proc/thread-self/ns/net"
_CLONE_NEWNET = 0x40000000
_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_SHARED = 0x100000
_MNT_DETACH = 2
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1

_libc = ctypes.CDLL(None, use_errno=True)
_serial = itertools.count()


class CommandError(Exception):
    """A command failed; the message has its command line and its output."""


def _call(function: str, *args: object) -> None:
    if getattr(_libc, function)(*args):
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")


def _mount(source: bytes, target: Path, flags: int) -> None:
    _call("mount", source, bytes(target), None, ctypes.c_ulong(flags), None)


@contextlib.contextmanager
def mounted(kind: str, folder: Path) -> Iterator[None]:
    """Meanwhile have a file system of the kernel's own, such as cgroup2, there."""
    _call("mount", b"none", bytes(folder), kind.encode(), ctypes.c_ulong(0), None)
    try:
        yield
    finally:
        _call("umount2", bytes(folder), _MNT_DETACH)


def _prepare_run_dir() -> None:
    """Make RUN_DIR a shared mount point, or "ip netns add" would cover it."""
    RUN_DIR.mkdir(parents=True, exist_ok=True)
    try:
        _mount(b"", RUN_DIR, _MS_SHARED | _MS_REC)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        _mount(bytes(RUN_DIR), RUN_DIR, _MS_BIND | _MS_REC)
        _mount(b"", RUN_DIR, _MS_SHARED | _MS_REC)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    held = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    """Bring this thread back to its present namespace afterwards."""
    with open(_CURRENT, "rb", buffering=0) as home:
        try:
            yield
        finally:
            _call("setns", home.fileno(), _CLONE_NEWNET)


def _loopback_up() -> None:
    with socket.socket() as sock:
        fcntl.ioctl(sock, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _sysctl_path(name: str) -> Path:
    return Path("/proc/sys", name.replace(".", "/"))


def reap(child: subprocess.Popen[str]) -> None:
    """Wait for a process that is ending, once its threads are quite gone.

    The kernel's wait() spins while one of them is still leaving /proc. In virtual
    time no tick would come to let it.
    """
    if child.returncode is None:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        time.sleep(1e-6)
        child.wait()


class Netns:
    """A new namespace with its loopback up, which lasts until close().

    Its name is the label made unique, or with exact=True the label itself.
    Commands keep the caller's mounts, so /sys/class/net is not this
    namespace's; "ip netns exec" gives that view.
    """

    def __init__(self, label: str = "ns", *, exact: bool = False) -> None:
        self.name = label if exact else f"{label}-{os.getpid()}-{next(_serial)}"
        self.path = RUN_DIR / self.name
        self._children: list[subprocess.Popen[Any]] = []
        self._handle: IO[bytes] | None = None
        _prepare_run_dir()
        with _uninterrupted(), _returning():
            _call("unshare", _CLONE_NEWNET)
            self.path.touch(0o444, exist_ok=False)
            self._open = True
            atexit.register(self.close)
            _mount(_CURRENT, self.path, _MS_BIND)
            _loopback_up()

    def __enter__(self) -> Netns:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def hide(self) -> None:
        """Take the name away, so that only this object can still reach it."""
        with _uninterrupted():
            self._handle = self.path.open("rb", buffering=0)
            self._unlink()
            self.path = Path(f"/proc/self/fd/{self._handle.fileno()}")

    def _unlink(self) -> None:
        # Fails only if the name is already gone, as by "ip netns del".
        _libc.umount2(bytes(self.path), _MNT_DETACH)
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        """Kill what popen() started, and remove the namespace."""
        with _uninterrupted():
            if not self._open:
                return
            self._open = False
            atexit.unregister(self.close)
            for child in self._children:
                if child.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
                    reap(child)
            if self._handle:
                self._handle.close()
                self.path = RUN_DIR / self.name
            else:
                self._unlink()

    @contextlib.contextmanager
    def enter(self) -> Iterator[None]:
        """Move this thread in. Sockets made meanwhile stay in the namespace."""
        with _returning(), self.path.open("rb", buffering=0) as target:
            _call("setns", target.fileno(), _CLONE_NEWNET)
            yield

    def popen(self, *argv: object, **options: Any) -> subprocess.Popen[Any]:
        """Start a command, in text mode unless Popen's options say otherwise."""
        options.setdefault("text", True)
        options.setdefault("stdin", subprocess.DEVNULL)
        with self.enter():
            words = list(map(str, argv))
            child = subprocess.Popen(words, start_new_session=True, **options)
            self._children.append(child)
        return child

    def run(
        self,
        *argv: object,
        check: bool = True,
        input: str | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end and capture its output."""
        words = list(map(str, argv))
        with self.enter():
            done = subprocess.run(
                words,
                input=input or "",
                capture_output=True,
                text=True,
                timeout=timeout,
                check=False,
            )
        if check and done.returncode:
            raise CommandError(
                f"{shlex.join(words)} in {self.name}: status {done.returncode}\n"
                f"{done.stdout}{done.stderr}".rstrip()
            )
        return done

    def batch(self, tool: str, lines: Iterable[str]) -> None:
        """Run many "ip", "ip -6" or "tc" commands in one process; stop at a failure."""
        script = list(lines)
        if not script:
            return
        argv = *tool.split(), "-batch", "-"
        done = self.run(*argv, input="\n".join(script), check=False)
        if done.returncode:
            # The report ends with "Command failed -:LINE".
            number = done.stderr.rpartition("-:")[2].strip()
            line = script[int(number) - 1] if number.isdigit() else "-batch"
            raise CommandError(f"{tool} {line} in {self.name}: {done.stderr.strip()}")

    def await_carrier(self, dev: str) -> None:
        """Wait until the kernel has noticed that the far end is up.

        That can take a second, in which the device drops all that it is to send.
        """
        for _ in range(1000):
            if " state UP " in self.run("ip", "link", "show", "dev", dev).stdout:
                return
            time.sleep(0.01)
        raise CommandError(f"{dev} in {self.name} has no carrier")

    def sysctl(self, settings: Mapping[str, object]) -> None:
        """Write sysctls, by dotted name. A refused value raises OSError."""
        with self.enter():
            for name, value in settings.items():
                try:
                    _sysctl_path(name).write_text(f"{value}\n")
                except OSError as error:
                    error.filename = f"{name}={value} in {self.name}"
                    raise

    def read_sysctl(self, name: str) -> str:
        with self.enter():
            return _sysctl_path(name).read_text().strip()

    def proc_net(self, name: str) -> str:
        """The text of this namespace's /proc/net/NAME."""
        with self.enter():
            return Path("/proc/thread-self/net", name).read_text()

    def counters(self, name: str) -> dict[str, int]:
        """The "name value" lines of /proc/net/NAME."""
        rows = map(str.split, self.proc_net(name).splitlines())
        return {key: int(value) for key, value in rows}

    def snmp(self) -> dict[str, int]:
        """The stack's counters under nstat's names, such as TcpRetransSegs."""
        lines = (self.proc_net("snmp") + self.proc_net("netstat")).splitlines()
        counters = {}
        for header, values in zip(lines[::2], lines[1::2]):
            group, *names = header.split()
            for name, value in zip(names, values.split()[1:]):
                counters[group.rstrip(":") + name] = int(value)
        return counters

    def qdiscs(self, dev: str | None = None) -> list[dict[str, Any]]:
        """What "tc -j -s qdisc show" says, of one device or of all."""
        where = ("dev", dev) if dev else ()
        shown: list[dict[str, Any]] = json.loads(
            self.run("tc", "-j", "-s", "qdisc", "show", *where).stdout
        )
        return shown

    def qdisc(self, dev: str, kind: str | None = None) -> dict[str, Any]:
        """The device's root qdisc, or its first qdisc of this kind."""
        for qdisc in self.qdiscs(dev):
            if qdisc["kind"] == kind or (kind is None and qdisc.get("root")):
                return qdisc
        raise LookupError(f"no {kind or 'root'} qdisc on {dev} in {self.name}")
