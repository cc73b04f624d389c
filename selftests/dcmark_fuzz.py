#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: sanitize arm64
"""Send dcmark random and damaged netlink options while it holds packets.

A refusal must give a reason and change nothing. What is accepted must be in
range, and must be what is then in force. FUZZ_SEED and FUZZ_ROUNDS set the run.
"""

import collections
import os
import random
import time

from dclib.net.netns import Netns
from dclib.testing import fuzz, ktap
from dclib.testing.dcmark import Wire, frame
from dclib.testing.packet import Ecn

SEED = int(os.environ.get("FUZZ_SEED", "1"))
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "4000"))

# By type, from include/uapi/dcmark.h: the width, and the range of a value in force.
OPTIONS = {
    2: (4, 64, 1 << 30),  # limit
    3: (4, 1, 10**6),
    4: (4, 0, 1 << 30),  # threshold
    5: (4, 0, 10**6),
    6: (4, 64, 1 << 30),  # nonect_limit
    7: (4, 1, 10**6),
    8: (8, 1000, 125 * 10**9),  # rate
    9: (4, 1, 10**6),  # rtt
    10: (1, 0, 1),  # split_gso
    11: (4, 1, (1 << 32) - 1),  # pool
    12: (4, 64, 1 << 30),  # pool_size
    13: (4, 1 << 9, 1 << 23),  # pool_alpha
}
POOL = 11


def random_value(rng, kind):
    if kind == POOL:
        return rng.choice((0, 1, 1, 2, OPTIONS[POOL][2]))
    return fuzz.random_value(rng, *OPTIONS[kind])


def try_request(qdisc, rng):
    kinds = rng.sample(list(OPTIONS), rng.choice((0, 1, 1, 1, 2, 2, 3, 6)))
    return qdisc.try_options(rng, {kind: random_value(rng, kind) for kind in kinds})


def test_options__are_applied_whole_or_not_at_all():
    ktap.note(f"seed {SEED}, {ROUNDS} rounds")
    rng = random.Random(SEED)
    frames = [frame(64), frame(ecn=Ecn.NOT_ECT), frame(500, ipv6=True, segments=5)]
    outcomes = collections.Counter()
    with Netns("fuzz") as ns, Wire(ns, "port0") as one, Wire(ns, "port1") as other:
        qdiscs = {wire: fuzz.Qdisc(wire, "dcmark", OPTIONS) for wire in (one, other)}
        for _ in range(ROUNDS):
            wire, qdisc = rng.choice(list(qdiscs.items()))
            outcomes[try_request(qdisc, rng)] += 1
            wire.send(rng.choice(frames), rng.randrange(3))
            if rng.random() < 0.05:
                qdisc.delete()
            if rng.random() < 0.1:
                time.sleep(0.0002)
        for qdisc in qdiscs.values():
            qdisc.sock.close()
    for outcome, count in outcomes.most_common():
        ktap.note(f"{count:6} {outcome}")
    ktap.between(outcomes["accepted"] / ROUNDS, 0.2, 0.8, "share accepted")


if __name__ == "__main__":
    ktap.main()
