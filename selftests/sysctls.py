#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize qemu-full arm64
"""The sysctls and counters of fine_rto and tcp_dctcp_ext."""

import contextlib
import errno
import os
import socket
import time

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap

RANGES = {
    "net.fine_rto.enabled": (0, 1),
    "net.fine_rto.min_us": (50, 1_000_000),
    "net.fine_rto.jitter_pct": (0, 100),
    "net.fine_rto.delack_us": (0, 40_000),
    "net.dctcp_ext.shift_g": (1, 10),
    "net.dctcp_ext.alpha_init": (0, 1024),
    "net.dctcp_ext.subpacket": (0, 1),
    "net.dctcp_ext.max_rtt_us": (100, 10_000_000),
}
BACKOFF = "net.fine_rto.backoff"
NEVER_VALID = -1, 2**32, 2**32 + 1, 2**32 + 200, 2**64, "fast", "1.5", "200us"
ALGORITHMS = "dctcp_ext", "reno_fine", "cubic_fine"


def namespace():
    ktap.need_modules("fine_rto", "tcp_dctcp_ext")
    return Netns()


def read_all(ns):
    return {name: ns.read_sysctl(name) for name in (*RANGES, BACKOFF)}


def refused(ns, name, value):
    before = read_all(ns)
    try:
        ns.sysctl({name: value})
    except OSError as error:
        ktap.eq(error.errno, errno.EINVAL, f"error for {name}={value}")
    else:
        raise ktap.Failure(f"{name}={value} was accepted")
    ktap.eq(read_all(ns), before, f"settings after {name}={value}")


@contextlib.contextmanager
def connection(ns, algorithm):
    with ns.enter():
        listener, client = socket.socket(), socket.socket()
    with listener, client:
        for sock in listener, client:
            sockinfo.set_algorithm(sock, algorithm)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            yield client, server


def exchange(client, server):
    data = os.urandom(20_000)
    client.sendall(data)
    ktap.true(server.recv(len(data), socket.MSG_WAITALL) == data, "damaged data")


def test_sysctl__defaults():
    expected = {
        "net.fine_rto.enabled": "1",
        "net.fine_rto.jitter_pct": "50",
        "net.fine_rto.backoff": "gentle",
        "net.dctcp_ext.shift_g": "4",
        "net.dctcp_ext.alpha_init": "1024",
        "net.dctcp_ext.subpacket": "1",
        "net.dctcp_ext.max_rtt_us": "10000",
    }
    with namespace() as ns:
        ktap.eq({name: ns.read_sysctl(name) for name in expected}, expected)


@ktap.variants(*RANGES)
def test_sysctl__range_is_enforced_under_traffic(name):
    least, most = RANGES[name]
    with namespace() as ns, connection(ns, "dctcp_ext") as pair:
        for good in least, most:
            ns.sysctl({name: good})
            ktap.eq(ns.read_sysctl(name), str(good), name)
            for bad in least - 1, most + 1, *NEVER_VALID:
                refused(ns, name, bad)
                exchange(*pair)


def test_sysctl__backoff_takes_only_its_names():
    with namespace() as ns, connection(ns, "dctcp_ext") as pair:
        for good in "classic", "gentle":
            ns.sysctl({BACKOFF: good})
            ktap.eq(ns.read_sysctl(BACKOFF), good, BACKOFF)
            for bad in 0, "", "class", "classical", "gentle" * 50, *NEVER_VALID:
                refused(ns, BACKOFF, bad)
                exchange(*pair)


def test_sysctl__change_stays_in_its_namespace():
    with namespace() as older, namespace() as changed:
        defaults = read_all(older)
        changed.sysctl({BACKOFF: "classic"})
        for name, (least, most) in RANGES.items():
            changed.sysctl({name: most if defaults[name] == str(least) else least})
        ktap.eq(read_all(changed).items() & defaults.items(), set(), "unchanged")
        with namespace() as newer:
            ktap.eq(read_all(newer), defaults, "a newer namespace")
        ktap.eq(read_all(older), defaults, "an older namespace")


@ktap.variants(*ALGORITHMS)
def test_counters__follow_the_namespaces_own_sockets(algorithm):
    with namespace() as ns, namespace() as other:
        with connection(ns, algorithm) as pair, connection(ns, "reno"):
            exchange(*pair)
            ktap.eq(ns.counters("fine_rto")["sockets"], 2, "sockets")
            flows = 2 if algorithm == "dctcp_ext" else 0
            ktap.eq(ns.counters("dctcp_ext")["flows"], flows, "flows")
            ktap.eq(len(ns.proc_net("fine_rto_flows").splitlines()), 1 + 2, "lines")
            ktap.eq(len(other.proc_net("fine_rto_flows").splitlines()), 1, "lines")
            for name in "fine_rto", "dctcp_ext":
                ktap.eq(set(other.counters(name).values()), {0}, f"{name} elsewhere")
        for _ in range(500):
            if not ns.counters("fine_rto")["sockets"]:
                break
            time.sleep(0.01)
        ktap.eq(ns.counters("fine_rto")["sockets"], 0, "sockets after closing")


if __name__ == "__main__":
    ktap.main()
