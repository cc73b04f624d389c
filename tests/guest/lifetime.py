#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize qemu-slow
"""The ways in which a socket, a namespace or a module can go under the timer.

Documentation/safety.rst describes each hazard. Beyond what a case asserts, the
lab fails the run on any warning or leak in the kernel.
"""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import testbed
from dclib.net import sockinfo
from dclib.testing import ktap
from testbed import DATA, FAR, FINE, Pair, await_timeout, carry, counter, expect, until

REQUEST = DATA[:3000]
TCP_SYN_SENT, TCP_SYN_RECV, TCP_CLOSE = 2, 3, 7


@contextlib.contextmanager
def network():
    """A Pair that must leave no reference to any module behind."""
    with Pair() as pair:
        yield pair
    testbed.await_unused()


def check_timer_works(pair, near, far):
    before = counter(pair.near, "timeouts")
    with pair.outage():
        near.sendall(REQUEST)
        until(lambda: counter(pair.near, "timeouts") > before, "the fine timer")
    expect(far, REQUEST)


def check_timer_is_quiet(ns):
    before = counter(ns, "timeouts")
    time.sleep(0.1)
    ktap.eq(counter(ns, "timeouts"), before, "timeouts")


def await_no_state(ns):
    until(lambda: counter(ns, "sockets") == 0, "the socket's state to be released")


@ktap.variants("dctcp_ext", "cubic_fine")
def test_handshake__hooks_run_before_init(algorithm):
    with network() as pair:
        listener = pair.listen(algorithm)
        near = pair.socket(pair.near, algorithm)
        with pair.outage():
            near.setblocking(False)
            near.connect_ex(listener.getsockname())
            until(lambda: sockinfo.tcp_info(near).retransmits, "a second SYN")
            ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
        far = pair.accept(listener)
        near.settimeout(testbed.PATIENCE_S)
        carry(near, far)
        check_timer_works(pair, near, far)


@ktap.variants(
    "dctcp_ext-cubic",
    "dctcp_ext-cubic_fine",
    "cubic_fine-reno",
    "cubic_fine-dctcp_ext",
    "bbr-dctcp_ext",
    "dctcp-dctcp_ext",
    "bbr-reno_fine",
)
def test_route__replaces_an_initialised_algorithm(change):
    """The first gets init and no release; the second, release and no init."""
    chosen, routed = change.split("-")
    with network() as pair:
        testbed.route_algorithm(pair.near, routed)
        listener = pair.listen("dctcp_ext")
        near = pair.socket(pair.near, "reno")
        near.setsockopt(socket.IPPROTO_TCP, testbed.TCP_FASTOPEN_CONNECT, 1)
        near.connect(listener.getsockname())
        ktap.eq(sockinfo.tcp_info(near).state, TCP_SYN_SENT, "state")
        sockinfo.set_algorithm(near, chosen)
        near.sendall(b"x")
        far = pair.accept(listener)
        expect(far, b"x")
        carry(near, far)

        ktap.eq(sockinfo.algorithm(near), routed, "algorithm")
        ktap.eq(counter(pair.near, "sockets"), int(routed in FINE), "sockets")
        if routed == "dctcp_ext":
            ktap.between(sockinfo.alpha(near), 128, 960, "alpha, after a few windows")
        if routed in FINE:
            check_timer_works(pair, near, far)
        sockinfo.reset(near)
        await_no_state(pair.near)


@ktap.variants("dctcp_ext", "cubic_fine")
def test_listener__has_no_state_for_its_children_to_share(algorithm):
    with network() as pair:
        listener = pair.listen("reno")
        sockinfo.set_algorithm(listener, algorithm)
        ktap.eq(counter(pair.far, "sockets"), 0, "sockets with state")
        for children in (1, 2):
            near = pair.socket(pair.near, algorithm)
            near.connect(listener.getsockname())
            carry(pair.accept(listener), near)
            ktap.eq(counter(pair.far, "sockets"), children, "sockets with state")


@ktap.variants(*FINE)
def test_switch__in_flight_starts_and_stops_the_timer(algorithm):
    with network() as pair:
        near, far = pair.connect("dctcp")
        with pair.outage():
            near.sendall(REQUEST)
            sockinfo.set_algorithm(near, algorithm)
            await_timeout(pair.near)
            sockinfo.set_algorithm(near, "cubic")
            ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
            check_timer_is_quiet(pair.near)
        expect(far, REQUEST)


def test_switch__races_with_lockless_readers():
    with network() as pair:
        near, far = pair.connect("dctcp_ext")
        stop, stopper = socket.socketpair(type=socket.SOCK_STREAM)
        if not (reader := os.fork()):
            stopper.close()
            stop.setblocking(False)
            while True:
                near.getsockopt(socket.IPPROTO_TCP, testbed.TCP_CC_INFO, 32)
                pair.near.proc_net("fine_rto_flows")
                time.sleep(50e-6)
                with contextlib.suppress(BlockingIOError):
                    os._exit(len(stop.recv(1)))
        with stop, stopper:
            for turn in range(100):
                near.sendall(REQUEST)
                for algorithm in ("bbr", FINE[turn % len(FINE)]):
                    sockinfo.set_algorithm(near, algorithm)
                    time.sleep(50e-6)
                expect(far, REQUEST)
        ktap.eq(os.waitpid(reader, 0)[1], 0, "the reader's status")
        ktap.eq(counter(pair.near, "sockets"), 1, "sockets with state")


@ktap.variants(*FINE)
def test_disconnect__in_flight_then_connect_again(algorithm):
    with network() as pair:
        near, _ = pair.connect(algorithm)
        with pair.outage():
            near.sendall(REQUEST)
            await_timeout(pair.near)
            testbed.disconnect(near)
            ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
            check_timer_is_quiet(pair.near)
        listener = pair.listen(algorithm)
        near.connect(listener.getsockname())
        far = pair.accept(listener)
        carry(near, far)
        check_timer_works(pair, near, far)


def test_disconnect__ends_the_fallback():
    with network() as pair:
        pair.far.sysctl({"net.ipv4.tcp_ecn": 0})
        near, far = pair.connect("dctcp_ext", "cubic")
        ktap.eq(sockinfo.algorithm(near), "dctcp_ext_reno", "algorithm")
        check_timer_works(pair, near, far)
        testbed.disconnect(near)
        ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
        listener = pair.listen("dctcp_ext")
        near.connect(listener.getsockname())
        carry(near, pair.accept(listener))
        ktap.eq(sockinfo.algorithm(near), "dctcp_ext", "algorithm")


def test_reset__silences_a_socket_that_stays_open():
    with network() as pair:
        near, far = pair.connect("dctcp_ext")
        with pair.outage():
            near.sendall(REQUEST)
            await_timeout(pair.near)
            sockinfo.reset(far)
            until(lambda: sockinfo.tcp_info(near).state == TCP_CLOSE, "the reset")
            check_timer_is_quiet(pair.near)
        near.close()
        await_no_state(pair.near)


@ktap.variants("dctcp_ext", "cubic_fine")
def test_orphan__is_given_up_only_by_the_kernels_timer(algorithm):
    """That timeout calls release, while the fine timer is running."""
    with network() as pair:
        near, _ = pair.connect(algorithm)
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 20)
        with pair.outage():
            start = time.monotonic()
            near.sendall(REQUEST)
            near.close()
            await_no_state(pair.near)
            if ktap.virtual_time():
                ktap.between(time.monotonic() - start, 0.2, 1, "seconds")
        ktap.eq(pair.near.snmp()["TcpExtTCPAbortOnTimeout"], 1, "aborts")


def test_fast_open__child_keeps_the_stock_timer_for_its_synack():
    with network() as pair:
        listener = pair.listen("dctcp_ext")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 8)
        near = pair.socket(pair.near, "dctcp_ext")
        with pair.outage(pair.near):
            near.sendto(b"x", socket.MSG_FASTOPEN, listener.getsockname())
            far = pair.accept(listener)
            far.sendall(REQUEST)
            time.sleep(0.3)
            ktap.eq(sockinfo.tcp_info(far).state, TCP_SYN_RECV, "state")
            ktap.eq(counter(pair.far, "timeouts"), 0, "timeouts")
        expect(near, REQUEST)
        expect(far, b"x")
        ktap.eq(counter(pair.far, "sockets"), 1, "sockets with state")


@ktap.variants("dctcp_ext", "cubic_fine")
def test_mptcp__is_left_to_the_stock_timer(algorithm):
    with network() as pair:
        for ns in (pair.near, pair.far):
            testbed.route_algorithm(ns, algorithm)
        near, far = pair.connect(algorithm, protocol=socket.IPPROTO_MPTCP)
        ktap.true(algorithm in pair.near.run("ss", "-ti").stdout, "algorithm in use")
        with pair.outage():
            near.sendall(REQUEST)
            check_timer_is_quiet(pair.near)
        expect(far, REQUEST)
        ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
        ktap.ge(counter(pair.near, "unsupported"), 1, "unsupported")
        near.shutdown(socket.SHUT_WR)
        ktap.eq(far.recv(1), b"", "end of stream")
        far.close()
        ktap.eq(near.recv(1), b"", "end of stream")


@ktap.variants("dctcp_ext", "cubic_fine")
def test_kernel_socket__outlives_our_part_of_its_namespace(algorithm):
    # A namespace is taken down in the reverse order of loading.
    testbed.unload()
    testbed.load("ksock_test", *testbed.MODULES)
    with network() as pair:
        listener = pair.listen("dctcp_ext")
        request = f"{FAR} {listener.getsockname()[1]} {algorithm}"
        with pair.near.enter():
            Path("/sys/module/ksock_test/parameters/connect").write_text(request)
        far = pair.accept(listener)
        expect(far, bytes(8192))
        ktap.eq(counter(pair.near, "sockets"), 0, "sockets with state")
        ktap.eq(counter(pair.near, "unsupported"), 1, "unsupported")
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 100)
        far.sendall(REQUEST)
        pair.near.close()
        until(lambda: "eth0" not in pair.far.proc_net("dev"), "the namespace to go")
        sockinfo.reset(far)
    ktap.true(testbed.try_unload("ksock_test"), "ksock_test unloads")


@ktap.variants("dctcp_ext", "cubic_fine")
def test_kernel_socket__of_the_first_namespace_has_the_timer(algorithm):
    def run(command):
        subprocess.run(command.split(), check=True)

    def timeouts():
        words = Path("/proc/net/fine_rto").read_text().split()
        return int(words[words.index("timeouts") + 1])

    testbed.load("ksock_test")
    before = timeouts()
    run("ip link set lo up")
    run("tc qdisc add dev lo ingress")
    # Of all packets, only its data is longer than 255 bytes.
    run("tc filter add dev lo ingress prio 1 u32 match u8 0 0xff at 2 action ok")
    run("tc filter add dev lo ingress prio 2 matchall action drop")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        try:
            request = f"127.0.0.1 {listener.getsockname()[1]} {algorithm}"
            Path("/sys/module/ksock_test/parameters/connect").write_text(request)
            until(lambda: timeouts() > before, "a timeout of the fine timer")
        finally:
            run("tc qdisc del dev lo ingress")
        with listener.accept()[0] as far:
            expect(far, bytes(8192))
            sockinfo.reset(far)
    ktap.true(testbed.try_unload("ksock_test"), "ksock_test unloads")
    testbed.await_unused()


def test_namespace__deleted_under_an_orphan_and_a_full_queue():
    with network() as pair:
        near, _ = pair.connect("dctcp_ext")
        _, far = pair.connect("dctcp_ext")
        shaper = "dcmark rate 1mbit pool 1 pool_size 1mb"
        pair.far.batch("tc", [f"qdisc add dev eth0 root {shaper}"])
        pair.cut()
        for ns, sock in ((pair.near, near), (pair.far, far)):
            ns.sysctl({"net.ipv4.tcp_orphan_retries": 1})
            sock.sendall(DATA[:20000])
            sock.close()
        await_timeout(pair.near)
        ktap.ge(testbed.users("tcp_dctcp_ext"), 1, "users before the deletion")


@ktap.variants(dctcp_ext="tcp_dctcp_ext", cubic_fine="fine_rto")
def test_unload__waits_for_the_socket_but_not_for_its_timer(module):
    algorithm = "dctcp_ext" if module == "tcp_dctcp_ext" else "cubic_fine"
    with network() as pair:
        if module == "fine_rto":
            for user in "tx_priority", "rx_credit", "tcp_dctcp_ext":
                until(lambda m=user: testbed.try_unload(m), f"{user} to unload")
        near, far = pair.connect(algorithm, "dctcp")
        with pair.outage():
            near.sendall(REQUEST)
            await_timeout(pair.near)
            ktap.true(not testbed.try_unload(module), f"{module} unloaded in use")
            sockinfo.set_algorithm(near, "reno")
            testbed.unload()
        expect(far, REQUEST)

        # The same socket and namespace, with a new instance of the modules.
        sockinfo.set_algorithm(near, algorithm)
        carry(near, far)
        check_timer_works(pair, near, far)
        testbed.load()


def test_autoload__by_a_route_while_a_namespace_is_made():
    """The route waits for the module, that for the namespace, and that for RTNL."""
    helper = Path("/run/slow-modprobe")
    helper.write_text('#!/bin/sh\nunshare -n true &\nsleep 1\nexec modprobe "$@"\n')
    helper.chmod(0o755)
    setting = Path("/proc/sys/kernel/modprobe")
    route = "ip route replace 10.0.0.0/24 dev eth0 congctl dctcp_ext"

    def routed():
        done = pair.near.run(*route.split(), check=False, timeout=testbed.PATIENCE_S)
        return done.returncode == 0

    with network() as pair:
        testbed.unload()
        pair.callback(setting.write_text, setting.read_text())
        setting.write_text(str(helper))
        ktap.note("accepted at once" if routed() else "refused at the first try")
        until(routed, "the route to be accepted")
        near, _ = pair.connect("cubic", "dctcp")
        ktap.eq(sockinfo.algorithm(near), "dctcp_ext", "algorithm")
        testbed.load()


def test_unload__leaves_a_route_that_names_us_harmless():
    with network() as pair:
        testbed.route_algorithm(pair.near, "dctcp_ext")
        testbed.unload()
        near, _ = pair.connect("cubic")
        ktap.eq(sockinfo.algorithm(near), "cubic", "algorithm")
        testbed.load()
        near, _ = pair.connect("cubic", "dctcp")
        ktap.eq(sockinfo.algorithm(near), "dctcp_ext", "algorithm")


if __name__ == "__main__":
    ktap.main()
