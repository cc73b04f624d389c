#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml qemu sanitize soak
"""Seeded churn: connections begin and end in every way, on a changing network.

Each round makes two namespaces, has two processes run connections across a
lossy link while qdiscs and settings change, deletes the namespaces under
sockets that are still retransmitting, and unloads the modules. Every byte is
checked. CHURN_SEED, CHURN_ROUNDS and CHURN_CONNECTIONS (a round) set the run.
The seed fixes what is done, though not how the kernel interleaves it.
"""

import collections
import contextlib
import multiprocessing
import os
import random
import select
import socket
import subprocess
import time
from pathlib import Path

import testbed
from dclib.net import sockinfo
from dclib.testing import ktap
from testbed import DATA, FAR, FAR6, FINE, STOCK, Pair

# Each guest's first seed, and its rounds in the soak: 102,000 connections and
# 204 reloads in all. A connection costs several times more under emulation.
PLANS = {"sanitize": (1000, 180), "qemu-6.1": (2000, 12), "qemu-6.12": (3000, 12)}
FIRST_SEED, SOAK_ROUNDS = PLANS.get(os.environ["DCLAB_GUEST"], (1, 0))
SOAK = os.environ.get("DCLAB_TIER") == "soak"
SEED = int(os.environ.get("CHURN_SEED", FIRST_SEED))
ROUNDS = int(os.environ.get("CHURN_ROUNDS", SOAK_ROUNDS if SOAK else 2))
CONNECTIONS = int(os.environ.get("CHURN_CONNECTIONS", 500 if SOAK else 120))
SPARE_ROUNDS = 6
WORKERS = 2
AT_ONCE = 24  # connections a worker
CHANGE_EVERY = 12  # connections

ALGORITHMS = (*FINE * 3, "dctcp_ext", "dctcp_ext", "dctcp_ext", *STOCK)
# A route hands its algorithm another's state. Stock ones need not survive that.
ROUTED = ("dctcp_ext", "reno_fine", "reno", None, None)
SIZES = (*(1, 700, 1448, 3000) * 4, 9000, 9000, 30000)
OPENINGS = ("plain", "plain", "plain", "fast_open", "deferred", "mptcp")
ENDINGS = ("close", "close", "orphan", "reset", "disconnect")

# Handshakes are spared: a lost SYN only adds a second of waiting.
LOSS = [
    "qdisc add dev eth0 ingress",
    "filter add dev eth0 ingress prio 1 protocol ip flower"
    " ip_proto tcp tcp_flags 2/2 action pass",
    "filter add dev eth0 ingress prio 2 protocol ipv6 flower"
    " ip_proto tcp tcp_flags 2/2 action pass",
    "filter add dev eth0 ingress prio 3 matchall action pass random netrand drop 25",
]
ROOT = "qdisc replace dev eth0 root handle"
QDISCS = (
    f"{ROOT} 1: dcmark rate 200mbit limit 64kb threshold 3kb split_gso",
    f"{ROOT} 1: dcmark rate 1gbit limit 40p threshold 0p no_split_gso",
    f"{ROOT} 1: dcmark rate 100mbit limit 90kb threshold 6kb pool 1 pool_size 128kb",
    f"{ROOT} 2: dcmark rate 400mbit rtt 100us pool 1 pool_size 128kb",
    f"{ROOT} 3: tbf rate 200mbit burst 8kb limit 64kb\n"
    "qdisc replace dev eth0 parent 3:1 handle 4: dcmark limit 50p threshold 2p",
    f"{ROOT} 5: netem delay 300us 200us",
    f"{ROOT} 6: dcmark\nqdisc del dev eth0 root",
)
SYSCTLS = {
    "net.fine_rto.enabled": (0, 1, 1, 1, 1),
    "net.fine_rto.min_us": (50, 200, 1000),
    "net.fine_rto.jitter_pct": (0, 50, 100),
    "net.fine_rto.backoff": ("gentle", "classic"),
    "net.fine_rto.delack_us": (0, 1, 100, 5000),
    "net.dctcp_ext.shift_g": (1, 4, 10),
    "net.dctcp_ext.alpha_init": (0, 1024),
    "net.dctcp_ext.subpacket": (0, 1, 1),
    "net.dctcp_ext.max_rtt_us": (100, 1000, 10_000, 10_000),
    "net.rx_credit.enabled": (0, 1, 1, 1, 1),
    "net.rx_credit.rate_mbit": (0, 20, 20, 200),
    "net.tx_priority.dscp": ("", "46 0", "46 26 10", "7 6 5 4 3 2 1 0"),
    "net.ipv4.tcp_reflect_tos": (0, 0, 1),
    "net.ipv4.tcp_ecn": (0, 1, 1),
    "net.ipv4.tcp_sack": (0, 1, 1, 1),
}


class Worker:
    """Runs connections as generators, which yield what they wait to read."""

    def __init__(self, pair, seed):
        self.pair = pair
        self.random = random.Random(seed)
        self.done = collections.Counter()
        self.spares = collections.defaultdict(list)

    def socket(self, ns, rng, family, protocol):
        # In batches: entering a namespace costs more than a short connection.
        spares = self.spares[ns, family, protocol]
        if not spares:
            kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
            with ns.enter():
                spares += (socket.socket(family, kind, protocol) for _ in range(16))
        sock = spares.pop()
        sockinfo.set_algorithm(sock, rng.choice(ALGORITHMS))
        # Room for any message, so that sending never waits.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, len(DATA))
        return sock

    def send(self, rng, sock):
        start = rng.randrange(len(DATA) // 2)
        data = DATA[start : start + rng.choice(SIZES)]
        ktap.eq(sock.send(data), len(data), "bytes queued")
        return data

    def receive(self, sock, data, *, whole=True):
        """Check what arrives. Unless `whole`, the stream may be cut short."""
        while data:
            yield sock
            got = b""
            with contextlib.suppress(*(() if whole else (ConnectionError,))):
                got = sock.recv(len(data))
            ktap.true(data.startswith(got), "damaged bytes")
            if not got:
                ktap.true(not whole, f"the last {len(data)} bytes never came")
                return
            self.done["bytes"] += len(got)
            data = data[len(got) :]

    def open(self, rng, near, listener, opening):
        address = listener.getsockname()
        first = b""
        if opening == "fast_open":
            first = DATA[: near.sendto(DATA[:500], socket.MSG_FASTOPEN, address)]
        elif opening == "deferred":
            near.setsockopt(socket.IPPROTO_TCP, testbed.TCP_FASTOPEN_CONNECT, 1)
            near.connect(address)
            sockinfo.set_algorithm(near, rng.choice(ALGORITHMS))
            first = DATA[: near.send(DATA[:500])]
        else:
            near.connect_ex(address)
        yield (near, select.POLLOUT)
        # Data also makes up for a lost last ACK of the handshake.
        first += self.send(rng, near)
        yield listener
        far = listener.accept()[0]
        far.setblocking(False)
        yield from self.receive(far, first)
        self.done.update(("connections", opening))
        return far

    def connection(self, rng):
        family, host = rng.choice(((socket.AF_INET, FAR), (socket.AF_INET6, FAR6)))
        opening = rng.choice(OPENINGS)
        mptcp = opening == "mptcp"
        if mptcp:  # The lab's own kernels have it for IPv4 only.
            family, host = socket.AF_INET, FAR
        protocol = socket.IPPROTO_MPTCP if mptcp else 0
        near = self.socket(self.pair.near, rng, family, protocol)
        with self.socket(self.pair.far, rng, family, protocol) as listener:
            if not mptcp:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 4)
            listener.bind((host, 0))
            listener.listen()
            far = yield from self.open(rng, near, listener, opening)

        with near, far:
            for _ in range(rng.randrange(3)):
                source, sink = rng.sample((near, far), 2)
                data = self.send(rng, source)
                if rng.random() < 0.5:
                    sock = rng.choice((source, sink))
                    sockinfo.set_algorithm(sock, rng.choice(ALGORITHMS))
                    self.done["switch"] += 1
                yield from self.receive(sink, data)
            source, sink = rng.sample((near, far), 2)
            yield from self.end(rng, source, sink, "close" if mptcp else None)

    def end(self, rng, source, sink, ending):
        ending = ending or rng.choice(ENDINGS)
        data = self.send(rng, source)
        if ending == "close":
            source.shutdown(socket.SHUT_WR)
            yield from self.receive(sink, data)
            sink.shutdown(socket.SHUT_WR)
            for sock in (sink, source):
                yield sock
                ktap.eq(sock.recv(1), b"", "end of stream")
        elif ending == "orphan":
            source.close()
            yield from self.receive(sink, data)
        else:
            (sockinfo.reset if ending == "reset" else testbed.disconnect)(source)
            # The reset may be lost, so take only what is there.
            with contextlib.suppress(BlockingIOError):
                list(self.receive(sink, data, whole=False))
        self.done[ending] += 1

    def change_something(self, shells):
        ns = self.random.choice((self.pair.near, self.pair.far))
        print(self.random.choice(QDISCS), file=shells[ns], flush=True)
        name = self.random.choice(list(SYSCTLS))
        ns.sysctl({name: self.random.choice(SYSCTLS[name])})
        ns.proc_net("fine_rto_flows")
        self.done["changes"] += 1

    def run(self, count, shells):
        poll = select.poll()
        waiting = {}

        def resume(task):
            if event := next(task, None):
                sock, mask = event if type(event) is tuple else (event, select.POLLIN)
                waiting[sock.fileno()] = task
                poll.register(sock, mask)

        while count or waiting:
            while count and len(waiting) < AT_ONCE:
                count -= 1
                if count % CHANGE_EVERY == 0:
                    self.change_something(shells)
                resume(self.connection(random.Random(self.random.random())))
            if not (events := poll.poll(2000 * testbed.PATIENCE_S)):
                sockets = (ns.run("ss", "-tanoi").stdout for ns in shells)
                raise ktap.Failure("connections hang:\n" + "".join(sockets))
            for fd, _ in events:
                poll.unregister(fd)
                resume(waiting.pop(fd))


def run_workers(pair, rng):
    def work(seed, results):
        worker = Worker(pair, seed)
        worker.run(CONNECTIONS // WORKERS, shells)
        results.send(worker.done)

    # The workers share a tc at each end. Their commands may clash, and fail.
    tc = ("tc", "-force", "-batch", "-")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    shells = {ns: ns.popen(*tc, **pipes).stdin for ns in (pair.near, pair.far)}
    workers = []
    for _ in range(WORKERS):
        reader, writer = multiprocessing.Pipe()
        process = multiprocessing.Process(target=work, args=(rng.random(), writer))
        process.start()
        writer.close()
        workers.append((process, reader))
    for process, _ in workers:
        process.join()
    ktap.true(not any(p.exitcode for p, _ in workers), "a worker failed")
    return sum((pipe.recv() for _, pipe in workers), collections.Counter())


def abandon_connections(pair, rng):
    """Leave a kernel socket, and orphans that will give up in mid-timeout."""
    listener = pair.listen("dctcp_ext")
    request = f"{FAR} {listener.getsockname()[1]} {rng.choice(FINE)}"
    with pair.near.enter():
        Path("/sys/module/ksock_test/parameters/connect").write_text(request)
    testbed.expect(pair.accept(listener), bytes(8192))
    ends = [sock for algorithm in FINE for sock in pair.connect(algorithm)]
    pair.far.run("ip", "link", "set", "eth0", "netns", pair.near.name, "name", "gone")
    for ns in (pair.near, pair.far):
        ns.sysctl({"net.ipv4.tcp_orphan_retries": 1})
    for sock in ends:
        sock.send(DATA[:3000])


def one_round(rng):
    testbed.load()
    with Pair() as pair:
        for ns in (pair.near, pair.far):
            ns.batch("tc", [*LOSS, *QDISCS, QDISCS[0]])
            ns.sysctl({"net.rx_credit.rate_mbit": 20, "net.rx_credit.enabled": 1})
            ns.sysctl({"net.tx_priority.dscp": "46 26 10"})
            if algorithm := rng.choice(ROUTED):
                testbed.route_algorithm(ns, algorithm)
        faulty = Path("/sys/kernel/debug/failslab").exists()
        with testbed.slab_failures(10) if faulty else contextlib.nullcontext():
            done = run_workers(pair, rng)
        for ns in (pair.near, pair.far):
            counters = ns.counters("fine_rto") | ns.counters("dctcp_ext")
            for name in ("timeouts", "alloc_failures", "fallbacks", "ecn_cuts"):
                done[name] += counters[name]
            for name in ("grants", "held_requests"):
                done[name] += ns.counters("rx_credit")[name]
            done["class2_bytes"] += ns.counters("tx_priority")["class2_bytes"]
        abandon_connections(pair, rng)
    testbed.unload()
    return done + collections.Counter(reloads=1)


def test_churn__damages_nothing():
    # Loaded first, it closes its socket after the modules have left a namespace.
    testbed.unload()
    testbed.load("ksock_test")
    done = collections.Counter()
    counted = "switch", "timeouts", "fallbacks", "ecn_cuts", "grants", "class2_bytes"
    wanted = {*OPENINGS, *ENDINGS, *counted}
    # A short run goes on until chance has brought each of those about.
    for seed in range(SEED, SEED + ROUNDS + SPARE_ROUNDS):
        if done["reloads"] >= ROUNDS and all(done[name] for name in wanted):
            break
        start = time.monotonic()
        done += one_round(random.Random(seed))
        ktap.note(f"seed {seed}: {time.monotonic() - start:.1f} s")
    testbed.load()

    ktap.note(" ".join(f"{name}={count}" for name, count in sorted(done.items())))
    each = CONNECTIONS // WORKERS * WORKERS
    ktap.eq(done["connections"], done["reloads"] * each, "count")
    for name in wanted:
        ktap.ge(done[name], 1, f"how often the run exercised '{name}'")


if __name__ == "__main__":
    ktap.main()
