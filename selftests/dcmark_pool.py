#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""dcmark's shared buffers: the dynamic threshold, and the accounting."""

import contextlib
from fractions import Fraction

from dclib.net.netns import CommandError, Netns
from dclib.testing import ktap
from dclib.testing.dcmark import Wire, frame, lone_wire

SIZE = 120_000
FRAME = frame(1000)


@contextlib.contextmanager
def held_ports(count, options=""):
    """Ports in pool 1 that send nothing for now."""
    with Netns("pool") as ns, contextlib.ExitStack() as stack:
        ports = [stack.enter_context(Wire(ns, f"port{i}")) for i in range(count)]
        for port in ports:
            port.hold(f"pool 1 pool_size {SIZE} {options}")
        yield ports


def used(port):
    return port.stats()["pool_used"]


def expect_refusal(port, verb, options, reason):
    try:
        port.qdisc(verb, options)
    except CommandError as error:
        ktap.true(reason in str(error), f"{error} lacks {reason!r}")
    else:
        raise ktap.Failure(f"{options} was accepted")


@ktap.variants("1/4", "1", "3")
@ktap.variants(1, 3)
def test_threshold__congested_ports_settle_at_equal_shares(alpha, count):
    share = Fraction(alpha) / (1 + count * Fraction(alpha)) * SIZE / 1000
    with held_ports(count, f"pool_alpha {alpha}") as ports:
        for _ in range(100):
            for port in ports:
                port.send(FRAME)
        queues = [port.stats() for port in ports]
    for queue in queues:
        # One port's share is a whole number of frames, and must be met exactly.
        ktap.le(abs(queue["qlen"] - share), 0 if count == 1 else 1, "frames off share")
        ktap.eq(queue["drops_pool"], 100 - queue["qlen"], "drops")
        ktap.eq(queue["pool_used"], sum(q["backlog"] for q in queues), "bytes in use")


def test_threshold__leaves_room_for_a_quiet_port():
    with held_ports(2) as (busy, quiet):
        ktap.eq(busy.send(FRAME, 200), 60, "frames of the busy port")
        ktap.eq(quiet.send(FRAME, 200), 30, "frames of the quiet port")


def test_threshold__alpha_belongs_to_the_port():
    with held_ports(2) as (small, large):
        small.qdisc("change", "pool_alpha 1/5")
        ktap.eq(small.send(FRAME, 200), 20, "frames at 1/5")
        ktap.eq(large.send(FRAME, 200), 50, "frames at 1")


def test_threshold__pool_is_never_overdrawn():
    with held_ports(2, "pool_alpha 128") as (first, second):
        ktap.eq(first.send(frame(1400), 200), 85, "frames that fit")
        ktap.eq(second.send(frame(1001)), 0, "frames a byte too long")
        ktap.eq(second.send(frame(1000)), 1, "frames that fill the pool")


def test_threshold__limit_still_applies():
    with held_ports(1, "limit 10p") as (port,):
        ktap.eq(port.send(FRAME, 20), 10, "frames")
        ktap.eq(used(port), 10_000, "bytes in use")


@ktap.variants(
    drain="tc qdisc change dev port0 root dcmark rate 0",
    leave="tc qdisc change dev port0 root dcmark pool 0",
    replace="tc qdisc replace dev port0 root handle 5: dcmark pool 1",
    delete="tc qdisc del dev port0 root",
    link_down="ip link set port0 down",
    link_gone="ip link del port0",
)
def test_accounting__bytes_come_back(command):
    with held_ports(2, "no_split_gso") as (going, staying):
        staying.send(FRAME, 7)
        going.send(FRAME, 10)
        going.send(frame(1000, segments=10))
        ktap.eq(used(staying), 27_000, "bytes in use before")
        going.ns.run(*command.split())
        staying.receive()
        ktap.eq(used(staying), 7000, "bytes in use after")


def test_accounting__bytes_come_back_when_the_device_changes_namespace():
    with held_ports(2) as (going, staying), Netns("other") as other:
        going.send(FRAME, 10)
        ktap.eq(used(staying), 10_000, "bytes in use before")
        going.ns.run("ip", "link", "set", "port0", "netns", other.name)
        ktap.eq(used(staying), 0, "bytes in use")


def test_accounting__queue_takes_its_bytes_to_another_pool():
    with held_ports(2) as (moving, staying):
        staying.send(FRAME, 7)
        moving.send(FRAME, 20)
        moving.qdisc("change", "pool 2 pool_size 5000")
        ktap.eq((used(staying), used(moving)), (7000, 20_000), "bytes in use")
        ktap.eq(moving.send(FRAME), 0, "frames taken by the overfull pool")
        ktap.eq(len(moving.release()), 20, "frames delivered")
        ktap.eq((used(staying), used(moving)), (7000, 0), "bytes in use")


def test_accounting__packet_that_a_parent_peeked_at_is_given_back_once():
    with held_ports(1) as (witness,), Wire(witness.ns) as port:
        tbf = "tbf rate 80bit burst 1100 limit 1mb"
        port.ns.batch("tc", [f"qdisc add dev port root handle 1: {tbf}"])
        port.qdisc("add", "pool 1 rate 1gbit", at="parent 1:1")
        port.send(FRAME, 10)
        port.receive()
        ktap.eq((port.stats()["backlog"], used(port)), (9000, 8000), "backlog, in use")
        port.ns.run("ip", "link", "set", "port", "down")
        ktap.eq(used(witness), 0, "bytes in use")


def test_size__belongs_to_the_pool():
    with held_ports(2) as (one, other), Wire(one.ns) as late:
        one.qdisc("change", "pool_size 40000")
        ktap.eq(other.send(FRAME, 200), 20, "frames of another member")
        expect_refusal(late, "add", "pool 1 pool_size 50000", "another pool_size")
        late.qdisc("add", "pool 1")
        ktap.eq(late.stats()["options"]["pool_size"], 40000, "size")


def test_lifetime__pool_goes_with_its_last_member():
    with lone_wire() as port:
        port.qdisc("add", "pool 1 pool_size 1mb")
        port.qdisc("change", "pool 0")
        expect_refusal(port, "change", "pool 1", "A new pool needs a pool_size")


def test_lifetime__namespaces_do_not_share():
    with held_ports(1) as (here,), held_ports(1) as (there,):
        here.send(FRAME, 10)
        ktap.eq((used(here), used(there)), (10_000, 0), "bytes in use")


if __name__ == "__main__":
    ktap.main()
