# SPDX-License-Identifier: GPL-2.0-only
"""Disks that the kernel's nvmet-tcp serves, and that its NVMe/TCP client attaches."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path

import testbed
from dclib.fabric import Host
from dclib.net.netns import mounted
from dclib.testing import ktap

FIRST_PORT = 4420


def _write(folder: Path, **settings: object) -> None:
    for name, value in settings.items():
        (folder / name).write_text(f"{value}\n")


class Disks(contextlib.ExitStack):
    """Each disk is a subsystem of its own, with one I/O queue. Leaving removes all."""

    def __init__(self) -> None:
        super().__init__()
        ktap.need_modules("nvmet_tcp", "nvme_tcp")
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        configfs = self._make(self._folder / "configfs")
        self.enter_context(mounted("configfs", configfs))
        self._nvmet = configfs / "nvmet"
        self._count = 0

    def add(self, host: Host, content: bytes) -> int:
        """Serve `content` from the host, attach it here, and return its descriptor."""
        self._count += 1
        name, port = f"nqn.2014-08.org.example:{self._count}", FIRST_PORT + self._count
        self._serve(host, name, port, content)
        controller = self._attach(host.addr, name, port)

        def disks() -> list[Path]:
            return list(controller.glob("nvme*n1"))

        testbed.until(disks, f"the disk of {name}")
        # With multipath, the controller's nvme3c3n1 stands behind nvme3n1.
        device = Path("/dev", re.sub(r"c\d+", "", disks()[0].name))
        testbed.until(device.exists, device)
        fd = os.open(device, os.O_RDWR)
        self.callback(os.close, fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)  # no readahead but ours
        return fd

    def widest_window(self, host: Host) -> int:
        """Of those that the newest disk's target, on this host, has been offered."""
        shown = host.ns.run("ss", "-tin", f"sport = :{FIRST_PORT + self._count}").stdout
        return max(map(int, re.findall(r"snd_wnd:(\d+)", shown)))

    def _make(self, folder: Path) -> Path:
        folder.mkdir()
        self.callback(folder.rmdir)
        return folder

    def _serve(self, host: Host, name: str, port: int, content: bytes) -> None:
        file = self._folder / str(port)
        file.write_bytes(content)
        subsystem = self._make(self._nvmet / "subsystems" / name)
        _write(subsystem, attr_allow_any_host=1)
        namespace = self._make(subsystem / "namespaces/1")
        _write(namespace, device_path=file, buffered_io=1, enable=1)
        listener = self._make(self._nvmet / "ports" / str(port))
        _write(listener, addr_trtype="tcp", addr_adrfam="ipv4")
        _write(listener, addr_traddr=host.addr, addr_trsvcid=port)
        link = listener / "subsystems" / name
        with host.ns.enter():  # The target listens where the link is made.
            link.symlink_to(subsystem)
        self.callback(link.unlink)

    def _attach(self, addr: str, name: str, port: int) -> Path:
        """Both ends check a CRC32C of each header, and of each piece of data."""
        options = (
            f"transport=tcp,traddr={addr},trsvcid={port},nqn={name},"
            "nr_io_queues=1,queue_size=16,hdr_digest,data_digest"
        )
        with open("/dev/nvme-fabrics", "r+b", buffering=0) as fabrics:
            fabrics.write(options.encode())
            answer = dict(w.split("=") for w in fabrics.read(100).decode().split(","))
        controller = Path(f"/sys/class/nvme/nvme{answer['instance']}")
        self.callback(_write, controller, delete_controller=1)
        return controller
