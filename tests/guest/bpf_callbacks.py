#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""A sock_ops program may replace the algorithm inside any packet that we send."""

import contextlib
import ctypes
import functools
import os
import socket
import subprocess
import sysconfig

import rig
import testbed
from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Ecn
from dclib.testing.peer import MSS, Peer

RTO_CB, RETRANS_CB, WRITE_HDR_OPT_CB = 8, 9, 15
SOURCE = rig.ROOT / "tests/lib/switch_algorithm.bpf.c"
OBJECT = "/run/switch_algorithm.bpf.o"

both_algorithms = ktap.variants("dctcp_ext", "cubic_fine")


@functools.cache
def libbpf(name):
    function = getattr(ctypes.CDLL("libbpf.so.1", use_errno=True), name)
    function.restype = ctypes.c_void_p
    return lambda *args: ctypes.c_void_p(function(*args))


@functools.cache
def program():
    headers = f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    clang = ["clang", "-target", "bpf", "-O2", "-idirafter", headers]
    subprocess.run([*clang, "-c", "-o", OBJECT, SOURCE], check=True)
    loaded = libbpf("bpf_object__open")(OBJECT.encode())
    libbpf("bpf_object__load")(loaded)
    return libbpf("bpf_object__next_program")(loaded, None)


@contextlib.contextmanager
def watched_flow(algorithm):
    with rig.cgroup_v2():
        cgroup = os.open(rig.CGROUPS, os.O_RDONLY)
        link = libbpf("bpf_program__attach_cgroup")(program(), cgroup)
        os.close(cgroup)
        ktap.true(link, "the program did not attach")
        try:
            with Peer() as peer:
                yield peer.warm_flow(algorithm)
        finally:
            libbpf("bpf_link__destroy")(link)
    testbed.await_unused()


def switch_in(flow, callback):
    flow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, callback)


def expect_plain_cubic(flow):
    """The timer is gone, and the connection carries on without it."""
    ktap.eq(sockinfo.algorithm(flow.sock), "cubic", "algorithm")
    ktap.eq(testbed.counter(flow.peer.ns, "sockets"), 0, "sockets with state")
    flow.ack()
    flow.collect(1000)
    flow.write(100)
    ktap.eq([each.length for each in flow.collect() if each.length], [100], "sent")
    flow.ack()
    ktap.eq(flow.info().unacked, 0, "packets in flight")


@both_algorithms
@ktap.variants(retransmit=RETRANS_CB, header=WRITE_HDR_OPT_CB)
@ktap.variants(probe="gentle", loss="classic")
def test_switch__inside_a_retransmission(algorithm, callback, backoff):
    with watched_flow(algorithm) as flow:
        flow.peer.sysctl({"net.fine_rto.backoff": backoff})
        flow.write(100)
        flow.expect()
        switch_in(flow, callback)
        ktap.eq(len(flow.collect(20_000)), 1, "retransmissions")
        expect_plain_cubic(flow)


def send_unacknowledged(flow):
    """Deliver one segment whose ACK the kernel delays."""
    flow.send(100)
    flow.collect(1000)
    flow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    flow.send(100)
    ktap.eq(flow.collect(), [], "ACKs at once")


@both_algorithms
def test_switch__inside_a_delayed_ack(algorithm):
    with watched_flow(algorithm) as flow:
        send_unacknowledged(flow)
        switch_in(flow, WRITE_HDR_OPT_CB)
        ktap.eq(flow.expect(1000).ack, flow.sent, "the ACK")
        expect_plain_cubic(flow)


def test_switch__inside_the_ack_of_the_old_state():
    with watched_flow("dctcp_ext") as flow:
        send_unacknowledged(flow)
        switch_in(flow, WRITE_HDR_OPT_CB)
        unmarked = flow.sent
        flow.send(MSS, Ecn.CE)
        ktap.eq(flow.expect().ack, unmarked, "the first ACK")
        expect_plain_cubic(flow)


@both_algorithms
def test_rto_callback__runs_only_for_the_kernels_timeout(algorithm):
    with watched_flow(algorithm) as flow:
        switch_in(flow, RTO_CB)
        flow.write(100)
        ktap.ge(len(flow.collect(50_000)), 3, "transmissions")
        ktap.eq(sockinfo.algorithm(flow.sock), algorithm, "algorithm")
        flow.collect(500_000)
        expect_plain_cubic(flow)


if __name__ == "__main__":
    ktap.main()
