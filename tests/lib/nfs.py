# SPDX-License-Identifier: GPL-2.0-only
"""A folder that the kernel's nfsd serves, and that its NFS client mounts.

NFSv4 needs no daemon once the server's caches hold the answers that mountd
would give, so they are written there.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from dclib.net.netns import Netns, mounted
from dclib.testing import ktap

PORT = 2049
# From linux/nfsd/export.h: no subtree check, and the export is known by a number.
_FLAGS = 0x400 | 0x2000
_libc = ctypes.CDLL(None, use_errno=True)


def _export(folder: Path, client: str) -> None:
    """As number 0, which makes it the root of NFSv4."""
    expiry = int(time.time()) + 24 * 3600
    for cache, line in {
        "auth.unix.ip": f"nfsd {client} {expiry} lab",
        "nfsd.export": f"lab {folder} {expiry} {_FLAGS} 0 0 0",
        "nfsd.fh": rf"lab 1 \x00000000 {expiry} {folder}",
    }.items():
        Path("/proc/thread-self/net/rpc", cache, "channel").write_text(f"{line}\n")


@contextlib.contextmanager
def share(server: Netns, address: str, client: str) -> Iterator[tuple[Path, Path]]:
    """The served folder, and the one where this namespace has mounted it."""
    ktap.need_modules("nfsd", "nfsv4")
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        control, served, mount = folders = [top / x for x in ("nfsd", "there", "here")]
        for folder in folders:
            folder.mkdir()
        stack.enter_context(mounted("tmpfs", served))
        with server.enter():
            stack.enter_context(mounted("nfsd", control))
            _export(served, client)
            (control / "versions").write_text("-3 +4\n")
            # The least that it takes. No file can be opened until then.
            (control / "nfsv4gracetime").write_text("10\n")
            (control / "portlist").write_text(f"tcp {PORT}\n")
            (control / "threads").write_text("2\n")
            stack.callback((control / "threads").write_text, "0\n")
        options = f"vers=4.2,addr={address},clientaddr={client},rsize=32768,wsize=32768"
        source, flags = f"{address}:/".encode(), ctypes.c_ulong(0)
        if _libc.mount(source, bytes(mount), b"nfs4", flags, options.encode()):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), mount)
        stack.callback(_libc.umount, bytes(mount))
        yield served, mount
