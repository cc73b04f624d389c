#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml arm64
"""One end runs the modules, and the other stock Linux, with its 40 ms ACKs."""

import contextlib
import itertools
import random
import socket
import time

from dclib import topo
from dclib.fabric import Fabric
from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.capture import Capture, repeats

MSS = 1448
REQUEST = 200
# A congestion control, and net.ipv4.tcp_ecn.
PEERS = {"no_ecn": ("cubic", 0), "classic_ecn": ("cubic", 1), "dctcp": ("dctcp", 2)}

# An ACK that is 100 us late ends the allowance for the peer's delay. On a busy
# machine one in each run of 16 quick ACKs may be, and then costs a request.
# With no allowance at all, nearly every delayed ACK would.
MOST_TWICE = 0.049 if ktap.virtual_time() else 2 / 16


class Pair:
    """A connection from `near`, which runs the modules, to `far`."""

    def __init__(self, stack, peer, algorithm="dctcp_ext", far_connects=False):
        ktap.need_modules("fine_rto", "tcp_dctcp_ext", "sch_dcmark")
        self.fabric = stack.enter_context(Fabric(topo.parse("star:hosts=2")))
        self.host, self.far_host = self.fabric.hosts
        self.far_host.ns.sysctl({"net.ipv4.tcp_ecn": peer[1]})
        if not ktap.virtual_time():
            # Above a real machine's hiccups, and still far below a delayed ACK.
            # The kernel's tail probe would now come first.
            self.host.ns.sysctl({"net.fine_rto.min_us": 1000 * ktap.slowdown()})
            self.host.ns.sysctl({"net.ipv4.tcp_early_retrans": 0})
        self._stack = stack
        self._ends = [(self.host, algorithm), (self.far_host, peer[0])]
        self._order = -1 if far_connects else 1
        self.connect()

    def connect(self):
        client, listener = (self._socket(*end) for end in self._ends[:: self._order])
        listener.listen()
        client.connect(listener.getsockname())
        server = self._stack.enter_context(listener.accept()[0])
        self.near, self.far = (client, server)[:: self._order]

    def _socket(self, host, algorithm):
        with host.ns.enter():
            sock = self._stack.enter_context(socket.socket())
        sockinfo.set_algorithm(sock, algorithm)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.bind((host.addr, 0))
        return sock

    def capture(self, host):
        return self._stack.enter_context(Capture(host.ns, host.dev))

    def impair(self, netem, towards=None):
        port = self.fabric.port_to(towards or self.far_host)
        port.ns.batch("tc", [f"qdisc replace dev {port.dev} root netem {netem}"])

    def from_near(self, capture):
        return [s for s in capture.read() if s.src[0] == self.host.addr and s.length]


@contextlib.contextmanager
def connected(*args, **options):
    with contextlib.ExitStack() as stack:
        yield Pair(stack, *args, **options)


def move(source, sink, size):
    """Carry a message across, check it, and return the time taken in ms."""
    data, start = random.randbytes(size), time.monotonic()
    source.sendall(data)
    ktap.true(sink.recv(size, socket.MSG_WAITALL) == data, "damaged data")
    return (time.monotonic() - start) * 1000


def pause(ms):
    if ms:
        time.sleep(ms / 1000)


def steady(work_ms=0, reply=REQUEST, idle_ms=0):
    return lambda _: (work_ms, reply, idle_ms)


# Each gives the far end's time to answer, its answer's size, and the time
# until the next request.
PATTERNS = {
    "reply_at_once": steady(),
    "reply_after_2ms": steady(work_ms=2),
    "reply_after_10ms": steady(work_ms=10),
    "reply_after_100ms": steady(work_ms=100),
    "long_reply_after_10ms": steady(work_ms=10, reply=10 * MSS),
    "no_reply_every_10ms": steady(reply=0, idle_ms=10),
    "no_reply_every_100ms": steady(reply=0, idle_ms=100),
    "after_idle_1s": steady(work_ms=10, idle_ms=1000),
    "mostly_quick": lambda rng: (10 * (rng.random() < 0.2), REQUEST, 0),
    "random": lambda rng: (rng.expovariate(0.1), REQUEST, rng.expovariate(0.05)),
}


def sent_twice(pair, pattern, requests=200, connections=1):
    """The share of requests sent more than once, all of which must be counted."""
    rng, capture = random.Random(1), pair.capture(pair.host)
    before = pair.host.ns.counters("fine_rto")
    for number in range(connections):
        if number:
            pair.connect()
        for _ in range(requests // connections):
            work_ms, reply, idle_ms = pattern(rng)
            move(pair.near, pair.far, REQUEST)
            pause(work_ms)
            if reply:
                move(pair.far, pair.near, reply)
            pause(idle_ms)
    pause(500)

    copies = repeats(pair.from_near(capture))
    twice = len({(segment.src, segment.seq) for segment in copies})
    ktap.note(f"{twice} of {requests} requests sent twice")
    after = pair.host.ns.counters("fine_rto")
    for name in "timeouts", "spurious_timeouts":
        ktap.eq(after[name] - before[name], len(copies), name)
    return twice / requests


@ktap.variants(**PATTERNS)
@ktap.variants(dctcp=PEERS["dctcp"], no_ecn=PEERS["no_ecn"])
def test_requests__few_are_sent_twice(pattern, peer):
    if pattern is PATTERNS["after_idle_1s"]:
        ktap.need_virtual_time("it takes minutes")
    with connected(peer) as pair:
        ktap.le(sent_twice(pair, pattern), MOST_TWICE, "share sent twice")


@ktap.variants("reno_fine", "cubic_fine")
def test_requests__few_are_sent_twice_by_a_wrapper(algorithm):
    with connected(PEERS["no_ecn"], algorithm) as pair:
        ktap.le(sent_twice(pair, steady(work_ms=10)), MOST_TWICE, "share sent twice")


def test_requests__few_are_sent_twice_to_a_slow_reader():
    with connected(PEERS["dctcp"]) as pair:
        capture = pair.capture(pair.host)
        for _ in range(200):
            pair.near.sendall(bytes(REQUEST))
            pause(50)
            pair.far.recv(REQUEST)
        copies = len(repeats(pair.from_near(capture)))
        ktap.le(copies / 200, MOST_TWICE, "copies a request")


@ktap.variants(loss="loss 20%", marks="loss 100% ecn")
def test_requests__few_are_sent_twice_once_congestion_is_over(netem):
    with connected(PEERS["dctcp"]) as pair:
        pair.impair(netem)
        for _ in range(10):
            move(pair.near, pair.far, 8 * MSS)
        pair.impair("delay 0")
        pause(500)
        ktap.le(sent_twice(pair, steady(work_ms=10)), MOST_TWICE, "share sent twice")


def test_requests__few_are_sent_twice_on_brief_connections():
    with connected(PEERS["dctcp"]) as pair:
        share = sent_twice(pair, steady(work_ms=10), connections=40)
        ktap.le(share, MOST_TWICE, "share sent twice")


def test_responses__few_are_sent_twice():
    """The far end is now a client, which thinks before it asks again."""
    with connected(PEERS["dctcp"], far_connects=True) as pair:
        ktap.le(sent_twice(pair, steady(work_ms=10)), MOST_TWICE, "share sent twice")


@ktap.variants(**PEERS, dctcp_ext=("dctcp_ext", 2))
@ktap.variants(subpacket=1, plain=0)
def test_smallest_window__never_waits_for_a_delayed_ack(peer, subpacket):
    with connected(peer, far_connects=True) as pair:
        pair.host.ns.sysctl({"net.dctcp_ext.subpacket": subpacket})
        # Without ECN this drops, so mark only where it was agreed.
        ecn = sockinfo.tcp_info(pair.near).ecn
        pair.impair("loss 100% ecn" if ecn else "loss 10%")
        times, windows = [], []
        for _ in range(100 if ecn else 600):
            times.append(move(pair.near, pair.far, 3 * MSS))
            windows.append(sockinfo.tcp_info(pair.near).cwnd)
            move(pair.far, pair.near, REQUEST)
        ktap.note(f"slowest message: {max(times):.1f} ms")
        ktap.le(min(windows), 2, "smallest window")
        slow = sum(ms > 30 for ms in times) / len(times)
        ktap.le(slow, 0 if ecn else 0.02, "share of messages over 30 ms")


def test_window_of_one__never_waits_for_a_delayed_ack():
    """Marks cut that far only after timeouts, and for 32 windows at most."""
    ktap.need_virtual_time("it counts timeouts in a few milliseconds")
    with connected(PEERS["dctcp"], far_connects=True) as pair:
        pair.impair("loss 100% ecn")
        for _ in range(30):
            move(pair.near, pair.far, 3 * MSS)
        pair.impair("limit 0")  # netem keeps "ecn" for as long as it lives
        pair.near.sendall(bytes(2 * MSS))
        pause(20)
        pair.impair("loss 100% ecn")
        pair.far.recv(2 * MSS, socket.MSG_WAITALL)
        times, windows = [], []
        for _ in range(10):
            times.append(move(pair.near, pair.far, 3 * MSS))
            windows.append(sockinfo.tcp_info(pair.near).cwnd)
            move(pair.far, pair.near, REQUEST)
        ktap.eq(min(windows), 1, "smallest window")
        ktap.le(max(times), 30, "slowest message, in ms")


@ktap.variants(*PEERS)
@ktap.variants(we_connect=False, peer_connects=True)
def test_transfer__finishes_despite_loss(name, far_connects):
    # A Linux listener with classic ECN refuses a SYN that carries ECT.
    ecn = name == "dctcp" or (name == "classic_ecn" and far_connects)
    with connected(PEERS[name], far_connects=far_connects) as pair:
        pair.impair("loss 5%")
        for _ in range(40):
            move(pair.near, pair.far, 8 * MSS)
            move(pair.far, pair.near, 2 * MSS)
        expected = "dctcp_ext" if ecn else "dctcp_ext_reno"
        shown = pair.host.ns.run("ss", "-tin").stdout
        ktap.true(f" {expected} " in shown, shown)
        ktap.eq(pair.host.ns.counters("dctcp_ext")["fallbacks"], int(not ecn))

        pair.impair("loss 100%")
        before = pair.host.ns.counters("fine_rto")["timeouts"]
        pair.near.sendall(bytes(2 * MSS))
        pause(150)
        ktap.ge(pair.host.ns.counters("fine_rto")["timeouts"], before + 1, "timeouts")


@ktap.variants("gentle", "classic")
def test_counters__agree_with_captures_at_both_ends(backoff):
    """A retransmission was spurious if the far end received that segment twice."""
    ktap.need_virtual_time("each fault must end before the kernel's own timeout")
    with connected(PEERS["dctcp"]) as pair:
        pair.host.ns.sysctl({"net.fine_rto.backoff": backoff})
        pair.fabric.route_options("quickack 1", [pair.far_host])
        sent, received = pair.capture(pair.host), pair.capture(pair.far_host)
        real = spurious = 0
        for fault, _ in itertools.product(("late", "lost"), range(3)):
            pair.impair("delay 0")
            pair.connect()
            for _ in range(30):
                move(pair.near, pair.far, 2 * MSS)
            pair.impair("delay 100ms" if fault == "late" else "loss 100%")
            pair.near.sendall(bytes(MSS))
            pause(100)
            if fault == "lost":
                pair.impair("delay 0")
            pair.far.recv(MSS, socket.MSG_WAITALL)
            pause(500)

            twice = len(repeats(pair.from_near(received)))
            spurious += twice
            real += len(repeats(pair.from_near(sent))) - twice
            counters = pair.host.ns.counters("fine_rto")
            ktap.eq(counters["timeouts"], real + spurious, "timeouts")
            ktap.eq(counters["spurious_timeouts"], spurious, "spurious_timeouts")
        ktap.note(f"{real} real timeouts, {spurious} spurious")
        ktap.ge(min(real, spurious), 3, "timeouts of each kind")


if __name__ == "__main__":
    ktap.main()
