# SPDX-License-Identifier: GPL-2.0-only
"""What the lifetime tests share. Importing it puts dclib on the path."""

import contextlib
import ctypes
import json
import os
import random
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap

if "DCLAB_GUEST" not in os.environ:
    sys.exit("This unloads modules and injects faults: run it with 'dclab run'.")

# In the order of unloading.
MODULES = ("tx_priority", "rx_credit", "tcp_dctcp_ext", "fine_rto", "sch_dcmark")
FINE = ("dctcp_ext", "reno_fine", "cubic_fine")
STOCK = ("reno", "cubic", "dctcp", "bbr")
FAR, FAR6 = "10.0.0.2", "fd00::2"
DATA = random.Random(0).randbytes(1 << 17)
PATIENCE_S = 150  # longer than any of TCP's own waits here

TCP_CC_INFO = 26
TCP_FASTOPEN_CONNECT = 30
FASTOPEN_WITHOUT_COOKIES = 0x207

_libc = ctypes.CDLL(None, use_errno=True)


class Pair(contextlib.ExitStack):
    """Two namespaces, `near` and `far`, joined by eth0."""

    def __init__(self):
        super().__init__()
        self.near = self.enter_context(Netns("near"))
        self.far = self.enter_context(Netns("far"))
        veth = f"link add eth0 type veth peer name eth0 netns {self.far.name}"
        for number, ns in enumerate((self.near, self.far), 1):
            ns.batch(
                "ip",
                [
                    *([veth] if ns is self.near else []),
                    f"link set eth0 address 2:0:0:0:0:{number} up",
                    f"addr add 10.0.0.{number}/24 dev eth0 noprefixroute",
                    f"addr add fd00::{number}/64 dev eth0 nodad noprefixroute",
                    "route add 10.0.0.0/24 dev eth0",
                    "route add fd00::/64 dev eth0",
                    *(
                        f"neigh add {prefix}{3 - number} dev eth0"
                        f" lladdr 2:0:0:0:0:{3 - number}"
                        for prefix in ("10.0.0.", "fd00::")
                    ),
                ],
            )
            ns.sysctl(
                {
                    "net.ipv4.tcp_ecn": 1,
                    "net.ipv4.tcp_fastopen": FASTOPEN_WITHOUT_COOKIES,
                    "net.ipv4.tcp_no_metrics_save": 1,
                }
            )
        self.near.await_carrier("eth0")

    def socket(self, ns, algorithm, protocol=0):
        with ns.enter():
            sock = self.enter_context(socket.socket(proto=protocol))
        sock.settimeout(PATIENCE_S)
        sockinfo.set_algorithm(sock, algorithm)
        return sock

    def listen(self, algorithm, protocol=0):
        listener = self.socket(self.far, algorithm, protocol)
        listener.bind((FAR, 0))
        listener.listen()
        return listener

    def accept(self, listener):
        sock = self.enter_context(listener.accept()[0])
        sock.settimeout(PATIENCE_S)
        return sock

    def connect(self, algorithm, far_algorithm=None, protocol=0):
        """Both ends of a connection that has carried enough to know its RTT."""
        with self.listen(far_algorithm or algorithm, protocol) as listener:
            near = self.socket(self.near, algorithm, protocol)
            near.connect(listener.getsockname())
            far = self.accept(listener)
        carry(near, far)
        return near, far

    def cut(self, towards=None):
        """Lose all that arrives at one end, by default the far one."""
        (towards or self.far).batch(
            "tc",
            [
                "qdisc add dev eth0 ingress",
                "filter add dev eth0 ingress matchall action drop",
            ],
        )

    @contextlib.contextmanager
    def outage(self, towards=None):
        self.cut(towards)
        yield
        (towards or self.far).batch("tc", ["qdisc del dev eth0 ingress"])


def route_algorithm(ns, algorithm):
    """Make the routes to the other end choose this algorithm."""
    ns.batch(
        "ip",
        [
            f"route replace {prefix} dev eth0 congctl {algorithm}"
            for prefix in ("10.0.0.0/24", "fd00::/64")
        ],
    )


def expect(sock, data):
    got = bytearray()
    while len(got) < len(data) and (more := sock.recv(len(data) - len(got))):
        got += more
    ktap.true(got == data, f"{len(data)} bytes arrived short or damaged")


def carry(source, sink):
    for start in range(0, 40000, 8000):
        source.sendall(DATA[start : start + 8000])
        expect(sink, DATA[start : start + 8000])
    until(lambda: not sockinfo.tcp_info(source).unacked, "the last ACK")


def until(condition, what, first_pause_s=0.001):
    deadline, pause = time.monotonic() + PATIENCE_S, first_pause_s
    while not condition():
        ktap.true(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.5)


def _noticed(link):
    """Do the device's state, and its bond's or bridge's view of it, fit its carrier?"""
    member = link.get("linkinfo", {}).get("info_slave_data", {})
    views = []
    if link["operstate"] != "UNKNOWN":
        views.append(link["operstate"] == "UP")
    if "mii_status" in member:
        views.append(member["mii_status"] == "UP")
    elif "state" in member:
        views.append(member["state"] == "forwarding")
    return all(up == ("LOWER_UP" in link["flags"]) for up in views)


def await_links(*namespaces):
    """Wait until the kernel has acted on each change of carrier in the namespaces.

    That can take a second, in which a device drops all that it is to send.
    """

    def noticed(ns):
        return all(map(_noticed, json.loads(ns.run("ip", "-d", "-j", "link").stdout)))

    for ns in namespaces:
        until(lambda ns=ns: noticed(ns), f"the links of {ns.name}", first_pause_s=0.05)


def counter(ns, name):
    return ns.counters("fine_rto")[name]


def await_timeout(ns):
    """Wait until the fine timer retransmits. Call it in an outage."""
    until(lambda: counter(ns, "timeouts"), "a timeout of the fine timer")


def disconnect(sock):
    unspecified = struct.pack("H14x", socket.AF_UNSPEC)
    if _libc.connect(sock.fileno(), unspecified, len(unspecified)):
        raise OSError(ctypes.get_errno(), "disconnect")


def users(module):
    """How many references, other than from modules, keep this one loaded."""
    folder = Path("/sys/module", module)
    holders = len(list((folder / "holders").iterdir()))
    return int((folder / "refcnt").read_text()) - holders


def await_unused():
    for module in MODULES:
        until(lambda m=module: users(m) == 0, f"the last user of {module} to go")


def try_unload(module):
    return _libc.delete_module(module.encode(), os.O_NONBLOCK) == 0


def unload():
    """Unload each module at the first moment that the kernel allows it."""
    for module in MODULES:
        if Path("/sys/module", module).exists():
            until(lambda m=module: try_unload(m), f"{module} to unload")


def load(*modules):
    subprocess.run(["modprobe", "-a", *(modules or MODULES)], check=True)


@contextlib.contextmanager
def slab_failures(percent):
    """Fail this share of the fine timer's allocations. Needs the sanitizer guest."""
    settings = {
        "/sys/kernel/slab/fine_rto/failslab": (1, 0),
        "/sys/kernel/debug/failslab/cache-filter": (1, 0),
        "/sys/kernel/debug/failslab/verbose": (0, 0),
        "/sys/kernel/debug/failslab/times": (-1, 0),
        "/sys/kernel/debug/failslab/probability": (percent, 0),
    }
    for path, (value, _) in settings.items():
        Path(path).write_text(str(value))
    try:
        yield
    finally:
        for path, (_, value) in reversed(settings.items()):
            Path(path).write_text(str(value))
