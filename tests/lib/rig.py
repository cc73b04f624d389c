# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of dctcpctl share. Importing it puts dclib and ctl on the path."""

import contextlib
import io
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ctl import ALLOWED_SYSCTL, DEFAULT_SYSCTL, cli
from dclib.net.netns import Netns
from dclib.testing import ktap
from testbed import await_links

ROOT = Path(__file__).resolve().parents[2]

if "DCLAB_GUEST" not in os.environ:
    sys.exit("This changes the machine's settings: run it with 'dclab run'.")

DCTCPCTL = ROOT / "scripts/dctcpctl"
CGROUPS = Path("/sys/fs/cgroup")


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


def status(ns):
    return json.loads(ctl(ns, "status --json").output)


def scrape(ns, options=""):
    # Not at the top: the oldest guest's Python does not have it.
    from prometheus_client.parser import text_string_to_metric_families

    text = ctl(ns, f"status --prometheus {options}").output
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def check(ns, expected, options=""):
    """Expect exactly these findings, and return their text."""
    report = json.loads(ctl(ns, f"check --json {options}", int(bool(expected))).output)
    text = "\n".join(" ".join(each.values()) for each in report["findings"])
    ktap.eq([each["name"] for each in report["findings"]], expected, f"in\n{text}\n")
    return text


def apply(ns, text, options="", status=0):
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        return ctl(ns, f"apply {options} {file.name}", status)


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
def cgroup_v2():
    """Mount it, as a real host has it. Without it, prefixes are chosen by routes."""
    subprocess.run(["mount", "-t", "cgroup2", "none", CGROUPS], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", CGROUPS], check=True)


@contextlib.contextmanager
def service(name):
    """A cgroup. Sockets belong to it if they are made within `with it():`."""

    @contextlib.contextmanager
    def inside():
        (CGROUPS / name / "cgroup.procs").write_text("0")
        try:
            yield
        finally:
            (CGROUPS / "cgroup.procs").write_text("0")

    (CGROUPS / name).mkdir()
    try:
        yield inside
    finally:
        (CGROUPS / name).rmdir()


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
        await_links(near, far)
        yield near, far


def cable(left, left_dev, right, right_dev, queues=1):
    size = f"numtxqueues {queues} numrxqueues {queues}"
    peer = f"{right_dev} {size} netns {right.name}"
    left.batch("ip", [f"link add {left_dev} {size} type veth peer {peer}"])
    for ns, dev in ((left, left_dev), (right, right_dev)):
        ns.batch("ip", [f"link set {dev} addrgenmode none", f"link set {dev} up"])


def listen(ns, address="", port=5001):
    """With the address "::", a listener for both IPv4 and IPv6."""
    both = (
        {"family": socket.AF_INET6, "dualstack_ipv6": True} if address == "::" else {}
    )
    with ns.enter():
        return socket.create_server((address, port), **both)


@contextlib.contextmanager
def connection(ns, listener, address="10.0.0.2"):
    """Both ends of a connection that has carried some data."""
    with ns.enter() if ns else contextlib.nullcontext():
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


def algorithms(ns, listener, address="10.0.0.2"):
    """What the two ends of a new connection run."""
    with connection(ns, listener, address) as ends:
        return list(map(algorithm, ends))


def kinds(ns, dev="eth0"):
    return sorted(qdisc["kind"] for qdisc in ns.qdiscs(dev))


def leaves(ns):
    """The queues for priorities on eth0, by transmit queue and class."""
    found = [q for q in ns.qdiscs("eth0") if q["kind"] not in ("mq", "htb", "prio")]
    return sorted(found, key=lambda each: each["handle"])


def sent(ns, unit="packets"):
    """By class, whose number ends a leaf's handle."""
    totals = Counter()
    for leaf in leaves(ns):
        totals[leaf["handle"][-2]] += leaf[unit]
    return list(totals.values())


def unchanged(ns, before):
    ktap.eq(set(snapshot(ns)) ^ set(before), set(), "differences")


def snapshot(ns):
    """All that dctcpctl may touch."""
    shown = ns.run("ip", "-d", "route", "show", "table", "all").stdout
    lines = re.sub(r"expires \d+", "expires", shown).splitlines()
    for qdisc in ns.qdiscs():
        kept = ("dev", "kind", "handle", "parent", "options")
        lines.append(repr([qdisc.get(key) for key in kept]))
    names = (DEFAULT_SYSCTL, "net.fine_rto.min_us", "net.ipv4.tcp_ecn")
    return sorted(lines) + [ns.read_sysctl(name) for name in names]
