#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Credit leaves no sender waiting for a timer, and no connection for dead."""

import random
import statistics
import time

from dclib.stacks import STACKS
from dclib.testing import ktap, repair, trial
from dclib.testing.trial import ALL_HOSTS, Setting

DEEP = 4 * 10**6  # bytes: a port that none of these cases overflows
BLOCK_ALL = """
table inet frozen {
    chain arriving { type filter hook input priority filter; policy drop; }
    chain leaving { type filter hook output priority filter; policy drop; }
}
"""
TRACK_ALL = """
table inet stateful {
    chain arriving { type filter hook input priority filter; ct state invalid drop; }
}
"""
UNACKNOWLEDGED_LIFE_S = 300  # what conntrack leaves after repeated segments


def stalled_rounds(rig, count, size, loss_percent, rounds):
    servers = rig.connect(count)
    rig.loop.round(servers, size)
    for host in rig.senders:
        rig.network.fabric.set_path(host, loss=loss_percent / 100)
    rig.loop.nap_s = 0.0005
    times = [rig.loop.round(servers, size) for _ in range(rounds)]
    resent = sum(host.ns.snmp()["TcpRetransSegs"] for host in rig.senders)
    ktap.ge(resent, rounds / 4, "segments retransmitted")
    return trial.stalls(times)


@ktap.variants(
    long_answers=(Setting(buffer=DEEP), 8, 100_000, 0.5, 150),
    many_answers_ipv6=(Setting(buffer=DEEP, ipv6=True), 16, 30_000, 0.2, 100),
    all_hosts=(Setting(buffer=DEEP, stack=ALL_HOSTS), 8, 40_000, 1, 50),
)
def test_random_loss__stalls_hardly_more_rounds_than_stock(case):
    ours, stock = trial.both(case[0], stalled_rounds, *case[1:])
    ktap.le(ours, stock + 0.08 * case[-1], "rounds that stall")


def clamped_round_ms(rig, mss, count, size):
    """The servers advertise a small MSS, and still send full-sized segments."""
    rig.network.fabric.route_options(f"advmss {mss}", rig.senders)
    servers = rig.connect(count)
    rig.warm_up(servers, size)
    return 1000 * statistics.median(rig.loop.round(servers, size) for _ in range(5))


@ktap.variants(
    mss_1200=(Setting(buffer=DEEP, tso=False), 1200, 16, 30_000),
    mss_536=(Setting(buffer=DEEP), 536, 16, 70_000),
    mss_1220_ipv6=(Setting(100, DEEP, ipv6=True), 1220, 24, 20_000),
)
def test_clamped_mss__leaves_room_for_the_senders_segments(case):
    ours, stock = trial.both(case[0], clamped_round_ms, *case[1:])
    ktap.le(ours, 2 * stock, "ms a round")


def slowest_farewell_ms(rig, senders, size):
    """Some time after an incast, servers in turn send `size` bytes and close."""
    if senders:
        STACKS[senders].apply(rig.network.fabric, rig.senders)
    servers = rig.connect(24)
    rig.warm_up(servers, 30_000)
    rig.loop.run(0.1)
    times = []
    for server in servers[:8]:
        start = time.monotonic()
        server.far.sendall(bytes(size))
        server.far.close()
        server.near.settimeout(5)
        with server.near.makefile("rb") as stream:
            ktap.eq(len(stream.read()), size, "bytes before the end")
        times.append(time.monotonic() - start)
    return 1000 * max(times)


@ktap.variants(
    fine_senders=(Setting(buffer=DEEP, tso=False), "cubic_fine", 1000),
    stock_senders_ipv6=(Setting(buffer=DEEP, ipv6=True), None, 8000),
    all_hosts=(Setting(buffer=DEEP, stack=ALL_HOSTS), None, 1000),
)
def test_write_and_close__arrives_at_once(case):
    ktap.le(trial.run(case[0], slowest_farewell_ms, *case[1:]), 10, "ms")


def restored_round_ms(rig, count, size, into_s):
    """The time that a round still takes, after its client was restored in it."""
    servers = rig.connect(count)
    rig.warm_up(servers, size)
    total = servers[0].inbound.delivered + size
    for server in servers:
        rig.loop.fetch(server, size)
    rig.loop.run(into_s)
    rig.firewall(BLOCK_ALL)
    images = [repair.checkpoint(server.near) for server in servers]
    for server, image in ktap.pairs(servers, images):
        repair.restore(rig.receiver.ns, server.near, image)
    rig.firewall("")
    for server, image in ktap.pairs(servers, images):
        repair.resume(server.near, image)

    def unfinished():
        """The loop watches the old sockets, so the new ones are read here."""
        for server in servers:
            server.inbound.drain(server.near)
        return [s for s in servers if s.inbound.delivered < total]

    start = time.monotonic()
    while unfinished():
        ktap.le(time.monotonic() - start, 5, "seconds without the last answer")
        rig.loop.run(0.001)
    return 1000 * (time.monotonic() - start)


@ktap.variants(
    mid_round=(Setting(buffer=DEEP), 40, 25_000, 0.003),
    early_ipv6=(Setting(buffer=DEEP, ipv6=True), 16, 60_000, 0.0005),
    many=(Setting(buffer=DEEP), 100, 12_000, 0.002),
)
def test_checkpoint__the_round_goes_on_after_the_restore(case):
    ours, stock = trial.both(case[0], restored_round_ms, *case[1:])
    ktap.le(ours, stock + 50, "ms")


def shortened_entries(rig, count, largest):
    """Conntrack takes three identical ACKs for a connection in trouble."""
    rig.firewall(TRACK_ALL)
    servers, draw = rig.connect(count), random.Random(1)
    rig.warm_up(servers, largest)
    for _ in range(5):
        rig.loop.round(servers, lambda: draw.randint(100, largest))
    time.sleep(2)
    try:
        table = rig.receiver.ns.proc_net("nf_conntrack")
    except FileNotFoundError:
        raise ktap.Skip("needs CONFIG_NF_CONNTRACK_PROCFS") from None
    entries = [line.split() for line in table.splitlines()]
    lives_s = [int(words[4]) for words in entries if words[5] == "ESTABLISHED"]
    ktap.eq(len(lives_s), count, "tracked connections")
    return sum(life <= UNACKNOWLEDGED_LIFE_S for life in lives_s)


@ktap.variants(
    uneven=(Setting(buffer=DEEP), 100, 20_000),
    small_ipv6=(Setting(buffer=DEEP, ipv6=True), 60, 6000),
    all_hosts=(Setting(buffer=DEEP, stack=ALL_HOSTS), 100, 20_000),
)
def test_firewall__keeps_idle_connections(case):
    ktap.eq(trial.run(case[0], shortened_entries, *case[1:]), 0, "entries cut short")


if __name__ == "__main__":
    ktap.main()
