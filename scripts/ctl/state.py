# SPDX-License-Identifier: GPL-2.0-only
"""What dctcpctl has switched on in this namespace, and what was there before."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import fcntl
import json
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from . import Error, devices, system
from .config import Config
from .devices import Saved as SavedDevice
from .routes import Saved as SavedRoute
from .sockops import Words
from .steps import Command

# Like the settings that it describes, this folder does not survive a reboot.
DIRECTORY = Path("/run/dctcpctl")
# While this exists, the udev rule has work to do.
_WATCHED = DIRECTORY / "devices"
_VERSION = 3
_SO_NETNS_COOKIE = 71


class SavedSysctl(TypedDict):
    before: str
    written: str
    after: str  # as the kernel prints it


def namespace() -> str:
    """A name that no later namespace gets. The inode's number alone is soon reused."""
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            cookie = sock.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)
        return str(int.from_bytes(cookie, sys.byteorder))
    except OSError as error:
        if error.errno != errno.ENOPROTOOPT:
            raise
    # Before Linux 5.14. The kernel's own rtnetlink socket, of protocol 0 and
    # port 0, lives as long as the namespace, and sockets' inodes count upwards.
    table = Path("/proc/thread-self/net/netlink").read_text()
    rows = map(str.split, table.splitlines())
    inode = next(row[-1] for row in rows if row[1:3] == ["0", "0"])
    return f"{os.stat('/proc/thread-self/ns/net').st_ino}-{inode}"


def path(kind: str = "netns") -> Path:
    return DIRECTORY / f"{kind}-{namespace()}.json"


def write(file: Path, content: dict[str, Any], *, in_place: bool = False) -> None:
    """Replace a file at one stroke, or with no room for that, perhaps `in_place`."""
    draft, text = file.with_suffix(f".{os.getpid()}"), json.dumps(content)
    try:
        try:
            DIRECTORY.mkdir(exist_ok=True)
            draft.write_text(text)
            draft.replace(file)
        except OSError as error:
            if not in_place or error.errno != errno.ENOSPC:
                raise
            with file.open("r+") as old:
                old.write(text)
                old.truncate()
    except OSError as error:
        raise Error(f"cannot write {file}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@dataclass
class State:
    config: Config = field(default_factory=Config)
    sysctls: dict[str, SavedSysctl] = field(default_factory=dict)
    devices: dict[str, SavedDevice] = field(default_factory=dict)
    routes: dict[str, SavedRoute] = field(default_factory=dict)
    programs: dict[str, Words] = field(default_factory=dict)
    scope: str = ""  # the BPF program's; empty while routes choose
    # By cookie, what open connections ran before, if that was not the default.
    connections: dict[str, str] = field(default_factory=dict)
    # Former selections and their scopes, until their connections are given back.
    retiring: list[tuple[Config, str]] = field(default_factory=list)
    # While a change is under way, the commands that take it back.
    unfinished: list[Command] = field(default_factory=list)
    # Likewise, by cookie, the algorithms that an upgrade has taken from sockets.
    paused: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def exists() -> bool:
        return path().exists()

    @classmethod
    def load(cls) -> State:
        if not cls.exists():
            return cls()
        try:
            fields = json.loads(path().read_text())
            version = fields.pop("version")
            if version == 1:
                fields["devices"] = devices.upgraded(fields["devices"])
            elif version not in (2, _VERSION):
                raise ValueError("another version of dctcpctl wrote it")
            state = cls(Config(**fields.pop("config")), **fields)
            retiring = fields.get("retiring", [])
            state.retiring = [(Config(**old), scope) for old, scope in retiring]
            for loaded, blank in ((state, cls()), (state.config, Config())):
                for name, value in vars(blank).items():
                    if not isinstance(getattr(loaded, name), type(value)):
                        raise ValueError(f"'{name}' is damaged")
            return state
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Error(
                f"cannot read {path()}: {error}\n"
                "Run 'dctcpctl disable', which does without it, and enable again."
            ) from None

    def store(self, *, in_place: bool = False) -> None:
        records = self.sysctls, self.devices, self.routes, self.programs
        if self.config.enables or any((*records, self.retiring, self.unfinished)):
            # The empty ones are left out, so that switching off needs no more room.
            fields = {key: x for key, x in dataclasses.asdict(self).items() if x}
            write(path(), {"version": _VERSION} | fields, in_place=in_place)
        elif self.exists():
            try:
                path().unlink()
            except OSError as error:
                raise Error(f"cannot remove {path()}: {error.strerror}") from None
        if system.in_initial_netns():
            with contextlib.suppress(OSError):
                if self.config.devices:
                    _WATCHED.touch()
                    _WATCHED.chmod(0o600)  # The udev rule locks it.
                else:
                    _WATCHED.unlink()


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Wait for any other dctcpctl that is changing settings."""
    lock, flags = DIRECTORY / "lock", os.O_RDONLY
    with contextlib.ExitStack() as stack:
        # Where no lock can be made, no state can be written, and only
        # switching off gets any further.
        with contextlib.suppress(OSError):
            DIRECTORY.mkdir(exist_ok=True)
            fd = os.open(lock, flags if lock.exists() else flags | os.O_CREAT, 0o600)
            stack.callback(os.close, fd)
            os.set_inheritable(fd, True)
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
