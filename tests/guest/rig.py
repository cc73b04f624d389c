# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of dctcpctl share. Importing it puts dclib and ctl on the path."""

import contextlib
import io
import os
import re
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "selftests"), str(ROOT / "scripts")]

from ctl import ALLOWED_SYSCTL, DEFAULT_SYSCTL, cli  # noqa: E402
from dclib import ktap  # noqa: E402
from dclib.netns import Netns  # noqa: E402

if "DCLAB_GUEST" not in os.environ:
    sys.exit("This changes the machine's settings: run it with 'dclab run'.")

DCTCPCTL = ROOT / "scripts/dctcpctl"


@dataclass
class Outcome:
    status: int
    output: str

    @property
    def lines(self):
        return self.output.splitlines()


def ctl(ns, command, status=0):
    """Run dctcpctl in a namespace (None: the initial one), and check its status.

    It runs in this process, because starting Python is dear in a guest.
    """
    output = io.StringIO()
    with (
        ns.enter() if ns else contextlib.nullcontext(),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        outcome = Outcome(cli.main(command.split()), output.getvalue())
    if status is not None:
        ktap.eq(outcome.status, status, f"status of {command}:\n{outcome.output}")
    return outcome


def has(text, *parts):
    for part in parts:
        ktap.true(part in text, f"{part!r} is not in:\n{text}")


def sysctl(name):
    return Path("/proc/sys", name.replace(".", "/"))


@contextlib.contextmanager
def allowing(*algorithms):
    """Let namespaces default to these algorithms, and to Reno and cubic."""
    before = sysctl(ALLOWED_SYSCTL).read_text()
    sysctl(ALLOWED_SYSCTL).write_text(" ".join(["reno", "cubic", *algorithms]))
    try:
        yield
    finally:
        sysctl(ALLOWED_SYSCTL).write_text(before)


@contextlib.contextmanager
def pair(queues=1):
    """Two hosts, 10.0.0.1 and 10.0.0.2, with an eth0 each."""
    with Netns("near") as near, Netns("far") as far:
        size = f"numtxqueues {queues}"
        near.run(
            *f"ip link add eth0 {size} type veth peer eth0 {size} netns".split(),
            far.name,
        )
        for number, ns in enumerate((near, far), 1):
            ns.batch(
                "ip",
                [
                    "link set eth0 addrgenmode none",
                    f"address add 10.0.0.{number}/24 dev eth0",
                    f"address add fd00::{number}/64 dev eth0 nodad",
                    "link set eth0 up",
                ],
            )
        # The kernel may take a second to notice the carrier.
        time.sleep(1.1)
        yield near, far


def listen(ns, address="", port=5001):
    with ns.enter():
        return socket.create_server((address, port))


@contextlib.contextmanager
def connection(ns, listener, address="10.0.0.2"):
    """Both ends of a connection that has carried some data."""
    with ns.enter():
        client = socket.create_connection((address, listener.getsockname()[1]), 5)
    with client, listener.accept()[0] as server:
        for _ in range(3):
            client.sendall(bytes(1000))
            server.sendall(server.recv(1000, socket.MSG_WAITALL))
            client.recv(1000, socket.MSG_WAITALL)
        yield client, server


def algorithm(sock):
    name = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16)
    return name.rstrip(b"\0").decode()


def snapshot(ns):
    """All that dctcpctl may touch."""
    shown = ns.run("ip", "-d", "route", "show", "table", "all").stdout
    lines = re.sub(r"expires \d+", "expires", shown).splitlines()
    for qdisc in ns.qdiscs():
        kept = ("dev", "kind", "handle", "parent", "options")
        lines.append(repr([qdisc.get(key) for key in kept]))
    names = (DEFAULT_SYSCTL, "net.fine_rto.min_us", "net.ipv4.tcp_ecn")
    return sorted(lines) + [ns.read_sysctl(name) for name in names]
