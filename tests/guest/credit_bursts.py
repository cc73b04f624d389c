#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Credit protects bursts that follow small answers, and bursts of uploads."""

import statistics
import time

from dclib.testing import ktap, trial
from dclib.testing.trial import ALL_HOSTS, Setting

FAST = {"rate_mbit": 10_000, "buffer": 200_000, "rtt_us": 40, "tso": False}
# Until then uploaders may still have the window that the handshake offered.
FIRST_ROUNDS = 2


def summary(rig, rounds_s, round_bytes):
    """The median round over its payload's time on the link, and the stalls."""
    payload_s = round_bytes * 8 / rig.network.link.rate
    return round(statistics.median(rounds_s) / payload_s, 3), trial.stalls(rounds_s)


def fetches_among_small_ones(rig, count, size, small, repeats):
    shards, rounds_s = rig.connect(count), []
    for _ in range(22):
        rounds_s.append(rig.loop.round(shards, size))
        time.sleep(0.005)
        for shard in shards * repeats:
            rig.loop.round([shard], small)
    return summary(rig, rounds_s, count * size)


@ktap.variants(
    two_between=(Setting(**FAST), 24, 40_000, 5, 2),
    five_between_ipv6=(Setting(buffer=64_000, ipv6=True), 16, 30_000, 300, 5),
    all_hosts=(Setting(**FAST, stack=ALL_HOSTS), 24, 40_000, 5, 2),
)
def test_small_answers__do_not_cost_large_rounds_their_protection(case):
    stretch, stalls = trial.run(case[0], fetches_among_small_ones, *case[1:])
    ktap.eq(stalls, 0, "rounds that stall")
    ktap.le(stretch, 1.95, "the median round over its time on the link")


def upload_bursts(rig, count, size, gap_s):
    """The port holds two segments from each client."""
    clients, rounds_s = rig.connect(count, accepted=True), []
    for _ in range(FIRST_ROUNDS + 15):
        rounds_s.append(rig.loop.round(clients, size, pushed=True))
        time.sleep(gap_s)
    return summary(rig, rounds_s[FIRST_ROUNDS:], count * size)


@ktap.variants(
    from_48=(Setting(**FAST), 48, 64_000, 0.02),
    seldom_ipv6=(Setting(buffer=100_000, ipv6=True), 20, 70_000, 1),
    all_hosts=(Setting(**FAST, stack=ALL_HOSTS), 48, 64_000, 0.02),
)
def test_uploads__that_start_together_do_not_stall(case):
    stretch, stalls = trial.run(case[0], upload_bursts, *case[1:])
    ktap.eq(stalls, 0, "rounds that stall")
    ktap.le(stretch, 1.42, "the median round over its time on the link")


if __name__ == "__main__":
    ktap.main()
