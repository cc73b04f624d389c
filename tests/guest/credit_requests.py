#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Credit delays no heartbeat, reply or small call, and idles no link for a request."""

import random
import statistics
import time

from dclib.testing import ktap, trial
from dclib.testing.trial import ALL_HOSTS, Setting

DEEP = 4 * 10**6  # bytes: a port that the case does not overflow
REFUSAL = b"507 no room for this upload\n"


def longest_silence_ms(rig, count, size, accepted):
    """A follower's longest wait for a heartbeat, while its leader gathers answers."""
    workers, follower = rig.crowd_and_loner(count, accepted=accepted)
    heard = []

    def hear():
        heard.append(time.monotonic())
        follower.inbound.send(50)

    def beat():
        follower.outbound.send(100, hear)
        rig.loop.after(0.01, beat)

    rig.loop.nap_s = 0.0003
    for worker in workers:
        rig.loop.round([worker], size)
    beat()
    rig.loop.run(0.05)
    rig.loop.round(workers, size)
    rig.loop.run(0.05)
    return 1000 * max(b - a for a, b in ktap.steps([*heard, time.monotonic()]))


@ktap.variants(
    accepted=(Setting(), 400, 64_000, True),
    opened_ipv6=(Setting(200, ipv6=True), 40, 100_000, False),
    all_hosts=(Setting(200, stack=ALL_HOSTS), 150, 30_000, True),
)
def test_heartbeat__does_not_wait_for_an_incast(case):
    ktap.le(trial.run(case[0], longest_silence_ms, *case[1:]), 50, "ms")


def uploads_a_second(rig, count, mean_size, pause_s):
    """Clients fill two thirds of the link, and the server pauses once."""
    think_s = count * mean_size * 8 / (0.71 * rig.network.link.rate)
    confirmed, awake_at = [], 0

    def rest(client, draw):
        rig.loop.after(draw.expovariate(1 / think_s), lambda: upload(client, draw))

    def upload(client, draw):
        def again():
            confirmed.append(client)
            rest(client, draw)

        def confirm():
            asleep_s = awake_at - time.monotonic()
            rig.loop.after(asleep_s, lambda: client.outbound.send(100, again))

        client.inbound.send(draw.randint(500, 2 * mean_size - 500), confirm)

    # With a series of its own, a client does the same under each stack.
    for seed, client in enumerate(rig.connect(count, accepted=True)):
        rest(client, random.Random(seed))
    rig.loop.run(0.05)
    awake_at = time.monotonic() + pause_s
    rig.loop.run(pause_s + 0.1)
    before = len(confirmed)
    seconds = rig.loop.run(0.1)
    return (len(confirmed) - before) / seconds


@ktap.variants(
    small_uploads=(Setting(buffer=DEEP), 200, 8000, 0.005),
    long_pause_ipv6=(Setting(500, DEEP, ipv6=True), 60, 20_000, 0.02),
    all_hosts=(Setting(buffer=DEEP, stack=ALL_HOSTS), 200, 8000, 0.005),
)
def test_busy_server__recovers_from_a_pause(case):
    ours, stock = trial.both(case[0], uploads_a_second, *case[1:])
    ktap.ge(ours, 0.9 * stock, "uploads a second")


def queries_mbps(rig, count, mean_size, think_s):
    """Each connection always has one query under way."""
    draw = random.Random(1)

    def query(server):
        size = round(mean_size * draw.uniform(0.1, 1.9))
        delay_s = think_s * draw.uniform(0.5, 1.5)
        rig.loop.fetch(server, size, lambda: query(server), think_s=delay_s)

    servers = rig.connect(count)
    for server in servers:
        rig.loop.after(draw.uniform(0, think_s), lambda server=server: query(server))
    rig.loop.run(0.03)
    return rig.inbound_mbps(servers, 0.05)


@ktap.variants(
    for_1ms=(Setting(buffer=500_000), 100, 2000, 0.001),
    for_5ms_ipv6=(Setting(buffer=DEEP, ipv6=True), 80, 10_000, 0.005),
    all_hosts=(Setting(buffer=500_000, stack=ALL_HOSTS), 100, 2000, 0.001),
)
def test_thinking_servers__still_fill_the_link(case):
    ours, stock = trial.both(case[0], queries_mbps, *case[1:])
    ktap.ge(ours, 0.9 * stock, "Mbit/s")


def refusals_heard(rig, count, size):
    """Closing with data unread sends a reset, and discards what has not left."""
    *refused, _bystander = clients = rig.connect(count + 1, accepted=True)
    for client in clients:
        client.inbound.send(size)
    rig.loop.run(0.05)
    for client in refused:
        client.far.send(b"more")
    time.sleep(0.001)
    for client in refused:
        client.near.send(REFUSAL)
        client.near.close()
    time.sleep(2)

    def heard(client):
        try:
            return client.far.recv(100) == REFUSAL
        except (BlockingIOError, ConnectionResetError):
            return False

    return sum(map(heard, refused))


@ktap.variants(
    fifty=(Setting(buffer=DEEP), 50, 20_000),
    small_ipv6=(Setting(buffer=DEEP, ipv6=True), 150, 5000),
    all_hosts=(Setting(buffer=DEEP, stack=ALL_HOSTS), 50, 20_000),
)
def test_last_words__leave_before_the_reset(case):
    ours, stock = trial.both(case[0], refusals_heard, *case[1:])
    ktap.ge(stock, 1, "clients that stock TCP tells")
    ktap.ge(ours, stock, "clients that were told")


def small_call_ms(rig, busy, value, small):
    rig.use_fifo(rig.senders)
    crowd, caller = rig.crowd_and_loner(busy)
    for _ in range(3):
        rig.loop.round([caller], small)
    for server in crowd:
        rig.keep_fetching(server, value)
    # By then the windows that the handshakes offered are used up.
    rig.loop.nap_s = 0.0002
    rig.loop.run(0.12)
    rig.loop.nap_s = 0
    times = []
    for _ in range(15):
        times.append(rig.loop.round([caller], small))
        rig.loop.run(0.003)
    return 1000 * statistics.median(times)


@ktap.variants(
    beside_100=(Setting(), 100, 100_000, 100),
    one_segment_ipv6=(Setting(buffer=300_000, ipv6=True), 60, 30_000, 1000),
    all_hosts=(Setting(stack=ALL_HOSTS), 100, 100_000, 100),
)
def test_small_call__does_not_wait_behind_large_ones(case):
    ours, stock = trial.both(case[0], small_call_ms, *case[1:])
    ktap.le(ours, 2 * stock, "median ms")


if __name__ == "__main__":
    ktap.main()
