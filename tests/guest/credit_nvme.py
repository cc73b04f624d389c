#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-slow
"""Striped reads by the kernel's NVMe/TCP client do not stall behind a shallow port.

The link is slow enough for an emulated CPU, and counters judge, not the clock.
"""

import contextlib
import dataclasses
import hashlib
import math
import os
import random
import subprocess
import time

import nvme
from dclib.net.port import bucket
from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import STACKS
from dclib.testing import ktap
from rig import cgroup_v2, ctl

HOSTS, DISKS = 4, 16
DISK_BYTES = 1 << 20
BLOCK, CHUNK = 4096, 32 * 1024
# The port holds two segments from each disk, and an eighth of a stripe.
LINK = Link(rate=10**7, rtt_us=200, buffer=64 * 1024)
ENABLE = "enable --prefix 10.0.0.0/8 --algorithm cubic_fine --credit --method bpf"


def take_over(host, rate):
    """Make the first namespace this host, since that is where NVMe's sockets live."""
    host.ns.run("ip", "link", "set", host.dev, "netns", 1)
    for command in (
        f"ip link set {host.dev} up",
        f"ip addr add {host.addr} dev {host.dev}",
        f"ip route add 10.0.0.0/8 via {host.switch.addr} dev {host.dev} onlink",
        f"tc qdisc add dev {host.dev} root tbf rate {rate}bit "
        f"burst {bucket(rate)} limit 10m",
    ):
        subprocess.run(command.split(), check=True)


class Array:
    """Disks that are read and written side by side, and what each should hold."""

    def __init__(self, disks, hosts, credit):
        """A busy emulator can make a handshake as slow as a path that credit leaves
        alone. Such a disk has TCP's own first window, and is not used.
        """
        self.draw = random.Random(1)
        self.contents = {}
        for _ in range(10 * DISKS):
            host = hosts[len(self.contents) % len(hosts)]
            content = bytearray(self.draw.randbytes(DISK_BYTES))
            fd = disks.add(host, content)
            if not credit or disks.widest_window(host) < CHUNK:
                self.contents[fd] = content
            if len(self.contents) == DISKS:
                return
        raise ktap.Failure("credit covers too few connections from their start")

    def _offset(self, size):
        return self.draw.randrange(0, DISK_BYTES - size, BLOCK)

    def _read(self, fds, offset, size):
        """Asking for readahead puts all the commands under way at once."""
        for advice in os.POSIX_FADV_DONTNEED, os.POSIX_FADV_WILLNEED:
            for fd in fds:
                os.posix_fadvise(fd, offset, size, advice)
        for fd in fds:
            stored = self.contents[fd][offset : offset + size]
            read = os.pread(fd, size, offset)
            ktap.eq(*(hashlib.sha256(d).hexdigest() for d in (read, stored)), "SHA-256")

    def read_stripe(self, chunk=CHUNK):
        self._read(list(self.contents), self._offset(chunk), chunk)

    def read_blocks(self):
        for fd in list(self.contents) * 3:
            self._read([fd], self._offset(BLOCK), BLOCK)

    def write_and_read_back(self):
        offset = self._offset(CHUNK)
        for fd, content in self.contents.items():
            content[offset : offset + CHUNK] = data = self.draw.randbytes(CHUNK)
            os.pwrite(fd, data, offset)
            os.fsync(fd)
        self._read(list(self.contents), offset, CHUNK)


@contextlib.contextmanager
def storage(credit):
    ktap.need_modules("fine_rto", "rx_credit")
    link = dataclasses.replace(LINK, rate=LINK.rate // math.isqrt(ktap.slowdown()))
    with (
        star(link, STACKS["cubic"], HOSTS) as net,
        cgroup_v2(),
        contextlib.ExitStack() as cleanup,
    ):
        take_over(net.receiver, link.rate)
        cleanup.callback(subprocess.run, ["ip", "link", "del", net.receiver.dev])
        if credit:
            ctl(None, f"{ENABLE} --credit-rate {link.rate}bit")
            cleanup.callback(ctl, None, "disable")
        yield net, Array(cleanup.enter_context(nvme.Disks()), net.senders, credit)


def timeouts(net):
    return sum(host.ns.snmp()["TcpExtTCPTimeouts"] for host in net.senders)


def stalled_steps(net, steps):
    """The steps in which the port dropped and a target's timer ran out.

    A timeout alone may only mean that the emulator was kept from its CPU.
    """
    stalled = []
    before = timeouts(net), net.port.stats()["drops"]
    for name, step in steps.items():
        step()
        after = timeouts(net), net.port.stats()["drops"]
        expired, dropped = (new - old for old, new in ktap.pairs(before, after))
        ktap.note(f"{name}: {expired} timeouts, {dropped} drops")
        if expired and dropped:
            stalled.append(name)
        before = after
    return stalled


def test_striped_reads__stall_with_stock_tcp():
    with storage(credit=False) as (net, array):
        steps = {f"stripe {n}": array.read_stripe for n in range(1, 4)}
        ktap.true(stalled_steps(net, steps), "no read stalled")


def test_striped_reads__never_stall_with_credit():
    with storage(credit=True) as (net, array):
        steps = {
            "the first stripe": array.read_stripe,
            "the second stripe": array.read_stripe,
            "single blocks": array.read_blocks,
            "a stripe after single blocks": array.read_stripe,
            "a stripe after writes": array.write_and_read_back,
            "a thin stripe": lambda: array.read_stripe(BLOCK),
            "a thick stripe after a thin one": lambda: array.read_stripe(3 * CHUNK),
            "a pause": lambda: time.sleep(2),
            "a stripe after a pause": array.read_stripe,
        }
        ktap.eq(stalled_steps(net, steps), [], "steps that stalled")
        with open("/proc/net/rx_credit") as lines:
            counters = {name: int(value) for name, value in map(str.split, lines)}
        ktap.ge(counters["sockets"], DISKS, "sockets under credit")
        ktap.ge(counters["grants"], 1, "grants")


if __name__ == "__main__":
    ktap.main()
