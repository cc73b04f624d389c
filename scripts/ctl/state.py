# SPDX-License-Identifier: GPL-2.0-only
"""What dctcpctl has switched on in this namespace, and what was there before."""

import contextlib
import dataclasses
import fcntl
import json
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypedDict

from . import Error
from .config import Config
from .qdiscs import Saved as SavedDevice
from .routes import Saved as SavedRoute

# Like the settings that it describes, this folder does not survive a reboot.
DIRECTORY = Path("/run/dctcpctl")
_VERSION = 1
_SO_NETNS_COOKIE = 71


class SavedSysctl(TypedDict):
    before: str
    written: str
    after: str  # as the kernel prints it


def _path() -> Path:
    # A namespace's inode number is soon reused. Its cookie never is.
    with socket.socket(socket.AF_UNIX) as sock:
        cookie = sock.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)
    return DIRECTORY / f"netns-{int.from_bytes(cookie, sys.byteorder)}.json"


@dataclass
class State:
    config: Config = field(default_factory=Config)
    sysctls: dict[str, SavedSysctl] = field(default_factory=dict)
    devices: dict[str, SavedDevice] = field(default_factory=dict)
    routes: dict[str, SavedRoute] = field(default_factory=dict)

    @classmethod
    def load(cls) -> Self:
        path = _path()
        if not path.exists():
            return cls()
        try:
            fields = json.loads(path.read_text())
            if fields.pop("version") != _VERSION:
                raise ValueError("another version of dctcpctl wrote it")
            return cls(Config(**fields.pop("config")), **fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Error(
                f"cannot read {path}: {error}\n"
                "Remove it to take the present settings as the original ones."
            ) from None

    def store(self) -> None:
        path = _path()
        if not (self.sysctls or self.devices or self.routes):
            path.unlink(missing_ok=True)
            return
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps({"version": _VERSION} | dataclasses.asdict(self)))
        draft.replace(path)


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Wait for any other dctcpctl that is changing settings."""
    os.umask(0o022)  # "check" and "status" read the state without root.
    DIRECTORY.mkdir(exist_ok=True)
    lock = os.open(DIRECTORY / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
