#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-slow
"""dctcpctl switches open connections, and back. That takes a kernel with BTF."""

import os
import random
import types
from unittest import mock

import nfs
import nvme
import testbed
from busy import HOST, NEIGHBOUR, PEER, PEER6, POD, PREFIXES, STRANGER, Node, killed, sh
from ctl import DEFAULT_SYSCTL, modules, sockets, sockops, state
from dclib.net import sockinfo
from dclib.testing import ktap
from rig import algorithm, ctl, has, service, sysctl

ENABLE = f"enable --prefix {PREFIXES}"


def unloads():
    """The modules go at the first try, and come back for the next case."""
    try:
        for module in testbed.MODULES:
            ktap.true(testbed.try_unload(module), f"held: {modules.holders()}")
    finally:
        testbed.load()


def test_prefix__switches_what_matches_and_disable_switches_back():
    ktap.need_modules("tcp_bbr", "tcp_dctcp")
    with Node() as node:
        listener = node.listen()
        node.connect("ipv4")
        node.connect("ipv6", PEER6)
        node.connect("mapped", f"::ffff:{PEER}")
        node.connect("pod", ns=node.pod)
        node.accept("accepted", listener)
        node.accept("accepted ipv6", listener, "fd00::1")
        node.accept("accepted in pod", node.listen(node.pod), POD)
        node.connect("bbr", runs="bbr")
        after = dict.fromkeys(node.ends, "dctcp_ext")
        for runs, gets in {
            "cubic": "cubic_fine",
            "reno": "reno_fine",
            "bbr": "cubic_fine",
        }.items():
            node.connect(f"{runs} without ECN", ecn=False, runs=runs)
            after[f"{runs} without ECN"] = gets
        sockinfo.set_algorithm(node.connect("fallen back", ecn=False), "dctcp")
        after["fallen back"] = "reno_fine"
        node.connect("excluded", NEIGHBOUR)
        node.connect("outside", STRANGER)
        before = node.algorithms()
        ktap.eq(before["fallen back"], "dctcp-reno")
        node.start_traffic()

        command = f"{ENABLE} --exclude {NEIGHBOUR} --credit"
        has(ctl(None, f"{command} --dry-run").output, f"switch {len(after)} open")
        ktap.eq(node.algorithms(), before, "after a dry run")
        has(ctl(None, command).output, f"switched {len(after)} open sockets")
        node.expect(before | after, "after enable")
        ktap.eq(algorithm(listener), "cubic", "the listener")
        node.await_credit(after)
        ktap.eq(ctl(None, command).lines, ["unchanged"])

        ktap.eq(algorithm(node.connect("later")), "dctcp_ext")
        ctl(None, "disable --prefix fd09::/64")
        after |= {"ipv6": "cubic", "accepted ipv6": "cubic", "later": "dctcp_ext"}
        node.expect(before | after, "without one prefix")
        has(ctl(None, "disable --dry-run").output, "would switch 11 open")
        ktap.eq(node.algorithms(), before | after, "after a dry run")
        ctl(None, "disable")
        unloads()
        node.expect(before | {"later": "cubic"}, "after disable")


def test_cgroup__narrows_it_and_a_pod_keeps_its_own_choice():
    with Node() as node, service("a") as outer, service("a/b") as inner:
        with outer():
            node.connect("member")
            node.connect("outside", STRANGER)
            node.connect("pod's choice", NEIGHBOUR, ns=node.pod)
        with inner():
            node.connect("below, in pod", ns=node.pod)
        node.connect("other")
        before = node.algorithms()
        node.start_traffic()
        ctl(node.pod, f"enable --prefix {NEIGHBOUR} --algorithm reno_fine")
        before["pod's choice"] = "reno_fine"
        ctl(None, f"{ENABLE} --cgroup /a")
        members = dict.fromkeys(["member", "below, in pod"], "dctcp_ext")
        node.expect(before | members, "after enable")
        ctl(None, "disable")
        node.expect(before, "after disable")
        ctl(node.pod, "disable")
        unloads()


def test_default__switches_listeners_and_what_they_accept_meanwhile():
    with Node() as node:
        listener = node.ends["listener"] = node.listen()
        node.accept("accepted", listener)
        node.connect("without ECN", STRANGER, ecn=False)
        node.connect("own choice", runs="reno")
        node.connect("pod", ns=node.pod)
        before = node.algorithms()
        node.start_traffic()
        ctl(None, "enable --default")
        node.accept("later", listener)
        after = dict.fromkeys(["listener", "accepted", "later"], "dctcp_ext")
        node.expect(before | after | {"without ECN": "cubic_fine"}, "after enable")

        def late(*args, switch=sockops.switch):
            if "meanwhile" not in node.ends:
                ktap.eq(algorithm(node.accept("meanwhile", listener)), "dctcp_ext")
            switch(*args)

        with mock.patch.object(sockops, "switch", late):
            ctl(None, "disable")
        unloads()
        node.expect(before | {"later": "cubic", "meanwhile": "cubic"}, "after disable")
        ktap.eq(sysctl(DEFAULT_SYSCTL).read_text(), "cubic\n")


def test_own_choice__outlasts_mend_and_is_found_by_check():
    ktap.need_modules("tcp_bbr", "tcp_vegas")
    with Node() as node:
        chooser = node.connect("chooser", runs="bbr")
        node.connect("unloaded", runs="vegas")
        node.start_traffic()
        ctl(None, ENABLE)
        node.check([])
        sockinfo.set_algorithm(chooser, "reno")
        ktap.eq(ctl(None, "mend").lines, ["unchanged"])
        node.expect({"chooser": "reno", "unloaded": "dctcp_ext"}, "after mend")
        has(node.check(["left-out"]), f"(pid {os.getpid()}) runs reno with {PEER}")
        has(ctl(None, "enable").output, "switched 1 open socket to dctcp_ext")
        ktap.true(testbed.try_unload("tcp_vegas"), "tcp_vegas is in use")
        ctl(None, "disable")
        node.expect({"chooser": "reno", "unloaded": "cubic"}, "after disable")


def test_locked_route__is_reported():
    with Node() as node:
        sh(f"ip route add {NEIGHBOUR} dev eth0 congctl lock reno")
        node.connect("locked", NEIGHBOUR)
        node.connect("free")
        has(
            ctl(None, ENABLE).output,
            "switched 1 open socket to",
            "1 open socket cannot be switched until closed: a route's 'congctl lock'",
        )
        ktap.eq(node.algorithms(), {"locked": "reno", "free": "dctcp_ext"})


def test_kill__before_or_after_the_switch_ends_right_when_run_again():
    with Node() as node:
        node.connect("cubic")
        node.connect("reno", ns=node.pod, runs="reno")
        before = node.algorithms()
        after = dict.fromkeys(before, "dctcp_ext")
        node.start_traffic()
        for command, old, new in ((ENABLE, before, after), ("disable", after, before)):
            killed(command, sockops, "switch")
            ktap.eq(node.algorithms(), old, f"before the switch of {command}")
            killed(command, sockets, "within", lambda _, n=new: node.algorithms() == n)
            ctl(None, command)
            node.expect(new, f"after {command}")
        ktap.true(not state.State.exists(), "the state is left")
        unloads()


def kernel_sockets(port):
    """What the host's connections to that port run, by cookie."""
    return {s.cookie: s.algorithm for s in sockets.read() if s.remote.port == port}


def carries_on(node, port, count, write_and_read):
    """The same connections are switched and back, with I/O under way all along."""
    before = kernel_sockets(port)
    ktap.eq(list(before.values()), ["cubic"] * count)
    node.start_traffic(write_and_read)
    ctl(None, f"{ENABLE} --credit")
    node.await_rounds()
    ktap.eq(kernel_sockets(port), dict.fromkeys(before, "cubic_fine"), "after enable")
    ours = [sock for sock in sockets.read() if sock.cookie in before]
    busiest = max(ours, key=lambda sock: sock.info.bytes_received)
    node.await_credit_on({busiest.local.port})
    ctl(None, "disable")
    unloads()
    node.await_rounds()
    ktap.eq(kernel_sockets(port), before, "after disable")


def rewrite(fd, draw: random.Random):
    """Write, and read back past the page cache. Returns what was written."""
    data = draw.randbytes(16384)
    os.pwrite(fd, data, 0)
    os.fsync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    ktap.true(os.pread(fd, len(data), 0) == data, "other bytes were read back")
    return data


def test_nvme__is_switched_and_back():
    with Node() as node:
        target = types.SimpleNamespace(ns=node.far, addr=PEER)
        fd = node.enter_context(nvme.Disks()).add(target, bytes(1 << 16))
        carries_on(node, nvme.FIRST_PORT + 1, 2, lambda draw: rewrite(fd, draw))


def test_nfs__is_switched_and_back():
    with Node() as node:
        served, mount = node.enter_context(nfs.share(node.far, PEER, HOST))
        fd = os.open(mount / "file", os.O_RDWR | os.O_CREAT)
        node.callback(os.close, fd)

        def work(draw):
            data = rewrite(fd, draw)
            ktap.true((served / "file").read_bytes() == data, "the server's copy")

        carries_on(node, nfs.PORT, 1, work)


if __name__ == "__main__":
    testbed.await_unused()  # Earlier files of this boot may have left sockets closing.
    ktap.main()
