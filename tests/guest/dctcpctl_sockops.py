#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""dctcpctl with prefixes chosen by its BPF program."""

import contextlib
import ctypes
import os
import struct
import subprocess
import time
from unittest import mock

from ctl import ALGORITHMS, MODULES
from dclib import topo
from dclib.fabric import Fabric, Port, Queue
from dclib.net.netns import Netns
from dclib.testing import ktap
from dclib.traffic import Traffic, towards
from rig import (
    CGROUPS,
    DCTCPCTL,
    algorithm,
    algorithms,
    apply,
    cgroup_v2,
    check,
    connection,
    ctl,
    has,
    listen,
    pair,
    service,
    snapshot,
    status,
    unchanged,
)
from testbed import await_links

ON, OFF = ["dctcp_ext"] * 2, ["cubic"] * 2
BPF_PROG_LOAD, BPF_PROG_ATTACH, BPF_PROG_DETACH, BPF_PROG_QUERY = 5, 8, 9, 16
PROG_TYPE_SOCK_OPS, CGROUP_SOCK_OPS, ALLOW_MULTI = 13, 3, 2


def bpf(command, form, *fields):
    attributes = ctypes.create_string_buffer(struct.pack(form, *fields), 128)
    result = ctypes.CDLL(None, use_errno=True).syscall(321, command, attributes, 128)
    ktap.ge(result, 0, f"bpf({command}), with errno {ctypes.get_errno()}")
    return result, attributes.raw


@contextlib.contextmanager
def root_cgroup():
    fd = os.open(CGROUPS, os.O_RDONLY)
    yield fd
    os.close(fd)


def attached():
    """How many sock_ops programs the root cgroup has."""
    with root_cgroup() as fd:
        _, reply = bpf(BPF_PROG_QUERY, "II", fd, CGROUP_SOCK_OPS)
    return struct.unpack_from("I", reply, 24)[0]


@contextlib.contextmanager
def other_program(flags):
    """Someone else's program on the hook: "return 1"."""
    code = ctypes.create_string_buffer(
        struct.pack("BBhi" * 2, 0xB7, 0, 0, 1, 0x95, 0, 0, 0)
    )
    licence = ctypes.create_string_buffer(b"GPL")
    places = map(ctypes.addressof, (code, licence))
    program, _ = bpf(BPF_PROG_LOAD, "IIQQ", PROG_TYPE_SOCK_OPS, 2, *places)
    with root_cgroup() as fd:
        bpf(BPF_PROG_ATTACH, "IIII", fd, program, CGROUP_SOCK_OPS, flags)
        yield
        bpf(BPF_PROG_DETACH, "III", fd, program, CGROUP_SOCK_OPS)


@contextlib.contextmanager
def hosts():
    """Two hosts, and a listener that was open before anything was enabled."""
    with pair() as (near, far), listen(far, "::") as listener:
        try:
            yield near, far, listener
        finally:
            ctl(near, "disable")
            ctl(far, "disable")


def both(near, far, command):
    return [ctl(ns, command) for ns in (near, far)][0]


def test_prefix__gives_both_ends_the_algorithm_and_touches_no_route():
    with hosts() as (near, far, listener):
        before = snapshot(near)
        command = "enable --prefix 10.0.0.0/8,fd00::/8"
        both(near, far, command)
        unchanged(near, before)
        ktap.eq(ctl(near, command).lines, ["unchanged"])
        for address in ("10.0.0.2", "fd00::2", "::ffff:10.0.0.2"):
            with connection(near, listener, address) as ends:
                ktap.eq(list(map(algorithm, ends)), ON, address)
                for ns in (near, far):
                    ktap.eq(ns.counters("fine_rto")["sockets"], 1, "fine timers")
            time.sleep(0.1)
        with listen(far, port=5002) as plain:
            ktap.eq(algorithms(near, plain), ON, "with an IPv4 listener")
        for ns in (near, far):
            ktap.eq(ns.counters("dctcp_ext")["flows"], 4, "connections with ECN")
            has(ctl(ns, "status").output, "fd00::/8: dctcp_ext, 4 connections")
            check(ns, [])
        near.batch("ip", ["link set eth0 down", "link set eth0 up"])
        await_links(near, far)
        ktap.eq(algorithms(near, listener), ON, "after the link was down")
        both(near, far, "disable")
        ktap.eq((algorithms(near, listener), attached()), (OFF, 0))


def test_prefix__longest_match_decides():
    with hosts() as (near, far, listener):
        far.batch("ip", [f"address add 10.0.0.{n}/24 dev eth0" for n in (130, 200)])
        ctl(far, "enable --prefix 10.0.0.1")
        ctl(near, "enable --prefix 10.0.0.0/8,10.0.0.200 --exclude 10.0.0.128/25")
        for last, expected in {2: "dctcp_ext", 130: "cubic", 200: "dctcp_ext"}.items():
            ktap.eq(algorithms(near, listener, f"10.0.0.{last}")[0], expected, last)
        ctl(near, "disable --exclude 10.0.0.128/25")
        ktap.eq(algorithms(near, listener, "10.0.0.130"), ON)
        ktap.eq(attached(), 2, "programs")


def test_prefix__as_many_as_are_allowed():
    many = [f"10.{n >> 8}.{n & 255}.0/24" for n in range(10_000)]
    with hosts() as (near, _, listener):
        apply(near, f"algorithm = cubic_fine\nprefix = {' '.join(many)}")
        ktap.eq(algorithms(near, listener)[0], "cubic_fine")
        ktap.eq(ctl(near, "mend").lines, ["unchanged"])


def test_prefix__leaves_out_the_other_family_and_this_host():
    with hosts() as (near, far, listener):
        has(both(near, far, "enable --prefix ::/0").output, "public Internet")
        ktap.eq(algorithms(near, listener, "::ffff:10.0.0.2"), OFF)
        has(both(near, far, "enable --prefix 0.0.0.0/0").output, "0.0.0.0/0 takes in")
        for address in ("10.0.0.2", "127.0.0.2", "fd00::2", "::1"):
            ktap.eq(algorithms(far, listener, address), OFF, address)


def test_prefix__stays_in_its_namespace_and_ends_with_it():
    with pair() as (near, far), listen(far) as listener:
        ctl(near, "enable --prefix 10.0.0.0/8 --algorithm cubic_fine")
        with connection(near, listener) as ends:
            ktap.eq(list(map(algorithm, ends)), ["cubic_fine", "cubic"])
            has(near.run("ss", "-tio").stdout, " sack cubic_fine ")  # and no ECN
        time.sleep(0.1)
    time.sleep(2)
    with Netns() as ns:
        ctl(ns, "enable --prefix 10.0.0.0/8")
        ktap.eq(attached(), 1, "programs, once the dead one is swept")
        ctl(ns, "disable")


def test_prefix__overrides_a_route_unless_that_is_locked():
    with hosts() as (near, far, listener):
        both(near, far, "enable --prefix 10.0.0.0/8")
        for ns in (near, far):
            ns.batch("ip", ["route change 10.0.0.0/24 dev eth0 congctl reno"])
        ktap.eq(algorithms(near, listener), ON)
        near.batch("ip", ["route change 10.0.0.0/24 dev eth0 congctl lock reno"])
        ktap.eq(algorithms(near, listener)[0], "reno")
        has(check(near, ["refused"]), "1 connections", "congctl lock")


def test_cgroup__lets_one_service_go_first():
    with hosts() as (near, far, listener):
        ctl(far, "enable --prefix 10.0.0.0/8")
        command = f"enable --prefix 10.0.0.0/8 --cgroup {CGROUPS}/web"
        has(ctl(near, command, 2).output, "no cgroup /web")
        with service("web") as web, service("web/worker") as worker:
            has(ctl(near, "enable --cgroup web", 2).output, "needs --prefix")
            ctl(near, command)
            for inside in (web, worker):
                with inside():
                    ktap.eq(algorithms(near, listener), ON)
            ktap.eq(algorithms(near, listener)[0], "cubic")
            ktap.eq(status(near)["programs"]["/web"]["chosen"], 2)
        # A restart makes the cgroup anew.
        has(check(near, ["drift"]), "no cgroup /web")
        with service("web") as web:
            check(near, ["drift"])
            ctl(near, "mend")
            with web():
                ktap.eq(algorithms(near, listener), ON)
            ctl(near, "enable --prefix 10.0.0.0/8")
            ktap.eq(algorithms(near, listener), ON, "once the rest of the host follows")
            ctl(near, "disable --cgroup /web")
            ktap.eq(list(status(near)["programs"]), ["/"])


def test_cgroup__that_the_host_names_narrows_it_to_those_containers():
    with hosts() as (near, far, outside), service("pods") as pods:
        apply(None, "prefix = 10.0.0.0/8")
        ktap.eq(algorithms(near, outside), ON)
        apply(None, "cgroup = /pods\nprefix = 10.0.0.0/8")
        ktap.eq(algorithms(near, outside), OFF)
        with pods(), listen(far, port=80) as listener:
            ktap.eq(algorithms(near, listener), ON)
            ctl(None, "disable --cgroup /pods")
            ktap.eq(algorithms(near, listener), OFF)


def test_credit__on_the_receiver_alone_ends_the_stalls():
    def rounds_ms():
        with Traffic(senders) as traffic:
            run = traffic.incast(towards(receiver, senders), senders=47, rounds=5)
            return sorted(us / 1000 for us in run.result()["round_us"][1:])

    with Fabric(topo.parse("star:hosts=4"), Port(queue=Queue.DROPTAIL)) as fabric:
        receiver, *senders = fabric.hosts
        ktap.ge(rounds_ms()[-1], 200, "the slowest round before, in ms")
        lines = "algorithm = cubic_fine", "credit = yes", "credit_rate = 1 Gbit/s"
        apply(receiver.ns, "\n".join(["prefix = 10.0.0.0/8", *lines]))
        ktap.le(rounds_ms()[-1], 20, "the slowest round, in ms")
        ktap.ge(status(receiver.ns)["counters"]["rx_credit"]["grants"], 47, "grants")
        check(receiver.ns, [])
        ctl(receiver.ns, "disable")


def test_hook__is_shared_with_other_programs():
    with other_program(ALLOW_MULTI):
        with hosts() as (near, far, listener):
            both(near, far, "enable --prefix 10.0.0.0/8")
            ktap.eq((algorithms(near, listener), attached()), (ON, 3))
        ktap.eq(attached(), 1)


def test_hook__that_is_taken_leaves_routes():
    with other_program(0), hosts() as (near, far, listener):
        said = both(near, far, "enable --prefix 10.0.0.0/24").output
        has(said, "choosing by routes", "has the cgroup to itself")
        ktap.eq(algorithms(near, listener), ON)


def test_method__can_be_changed_either_way():
    with hosts() as (near, far, listener):
        before = snapshot(near)
        both(near, far, "enable --prefix 10.0.0.0/24")
        for method, programs in (("routes", 1), ("auto", 2)):
            ctl(near, f"enable --method {method}")
            ktap.eq((algorithms(near, listener), attached()), (ON, programs), method)
        unchanged(near, before)
        refused = ctl(near, "enable --method routes --exclude 10.0.0.9", 2)
        has(refused.output, "needs the BPF program")


def test_failure__leaves_the_program_as_it_was():
    with hosts() as (near, _, _):
        ctl(near, "enable --prefix 10.0.0.0/24")
        before = status(near)["programs"]
        # The program is detached before ip refuses an algorithm that has gone.
        with mock.patch.dict(ALGORITHMS, gone="fine_rto"):
            failed = ctl(near, "enable --method routes --algorithm gone", 2)
        has(failed.output, "Nothing was changed")
        ktap.eq(status(near)["programs"], before)


def test_dry_run__gives_a_script_that_works_under_ip_netns_exec():
    with hosts() as (near, far, listener):
        ctl(far, "enable --prefix 10.0.0.0/8")
        enter = "ip", "netns", "exec", near.name
        script = near.run(
            *enter, DCTCPCTL, "enable", "-n", "--prefix=10.0.0.0/8"
        ).stdout
        ktap.eq(attached(), 1, "programs")
        near.run(*enter, "sh", "-e", input=script)
        ktap.eq(algorithms(near, listener), ON)
        ktap.eq(ctl(near, "enable --prefix 10.0.0.0/8").lines, ["unchanged"])


def test_module__that_was_unloaded_is_noticed():
    time.sleep(200)  # Sockets of earlier cases may still be closing.
    with hosts() as (near, _, listener):
        ctl(near, "enable --prefix 10.0.0.0/8")
        subprocess.run(["rmmod", *reversed(MODULES)], check=True)
        ktap.eq(algorithms(near, listener), OFF)
        has(check(near, ["drift", "refused"]), "modprobe")
        ctl(near, "enable")
        ktap.eq(algorithms(near, listener)[0], "dctcp_ext_reno")


if __name__ == "__main__":
    with cgroup_v2():
        ktap.main()
