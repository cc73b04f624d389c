#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: sanitize arm64
"""Send pfc, qcn_cp and qcn_rp damaged options and damaged frames.

FUZZ_SEED and FUZZ_ROUNDS set the run.
"""

import collections
import contextlib
import os
import random
import time

from dclib.scenarios.pauses import pause_frame, pfc_frame
from dclib.testing import fuzz, ktap
from dclib.testing.lossless import (
    BCN,
    ROCE_PORT,
    bth,
    cnm,
    cnp,
    lone_port,
    switch,
    tagged,
    udp,
)

SEED = int(os.environ.get("FUZZ_SEED", "1"))
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "2000"))

GB, ONE, RATES = 1 << 30, 1 << 24, (1000, 125 * 10**9)
# By type, from include/uapi/pfc.h and qcn.h.
OPTIONS = {
    "pfc": {
        2: (8, *RATES),
        3: (4, 0, 0x100),  # lossless
        4: (4, 0, 1),  # trust
        5: (64, 0, int.from_bytes(b"\7" * 64, "big")),  # dscp
        6: (8, 0, int.from_bytes(b"\x64" * 8, "big")),  # weights
        7: (4, 64, GB),  # xoff
        8: (4, 0, GB - 1),  # xon
        9: (4, 0, 10**6),  # delay
        10: (4, 0, GB),  # headroom
        11: (4, 0, 3600 * 10**6),  # watchdog
    },
    "qcn_cp": {
        1: (1, 0, 1),  # scheme
        2: (4, 1024, GB),  # limit
        3: (4, 64, 1 << 20),  # setpoint
        4: (4, 0, 16 * ONE),  # weight
        5: (4, 64, GB),  # sample
    },
    "qcn_rp": {
        2: (1, 0, 2),  # scheme
        3: (8, *RATES),
        4: (8, 0, RATES[1]),  # ai_rate
        5: (8, 0, RATES[1]),  # hai_rate
        6: (8, *RATES),  # min_rate
        7: (4, 1, 60 * 10**6),  # time_reset
        8: (4, 64, GB),  # byte_reset
        9: (4, 1, ONE),  # gd
        10: (4, 0, 128 * ONE),  # gi
        11: (4, 0, 60 * 10**6),  # cnp_interval
    },
}


def roce(**options):
    return udp(120, payload=bth(4), ports=(0xC000, ROCE_PORT), **options)


def samples(mac):
    """Frames for a port to send, and frames for it to receive."""
    out = [udp(), roce(), roce(ipv6=True), tagged(tagged(roce(), 3), 1)]
    back = [pfc_frame({3: 9, 0: 9}), pfc_frame({3: 0}), pause_frame(9)]
    back += [cnm(out[0], cut=20), cnm(out[2], BCN, offset=99), cnm(out[2], BCN)]
    for ipv6 in False, True:
        back.append(cnp(ipv6=ipv6, hosts=(3, 2)))
        back.append(roce(ipv6=ipv6, hosts=(3, 2), ecn=3, to=mac))
    return out, back + [tagged(frame, 3) for frame in back[::3]]


def damaged(rng, frame):
    frame = bytearray(frame)
    for _ in range(rng.choice((0, 1, 1, 3))):
        frame[rng.randrange(12, min(len(frame), 100))] = rng.choice(
            (0, 0x4F, 0xFF, rng.randrange(256))
        )
    return frame[: rng.randint(14, len(frame))] if rng.random() < 0.3 else frame


def exchange(rng, port, out, back):
    # A raw socket refuses some of these, and a full queue others.
    with contextlib.suppress(OSError):
        port.put(bytes(damaged(rng, rng.choice(out))))
    with contextlib.suppress(OSError):
        port.inject(damaged(rng, rng.choice(back)))
    if rng.random() < 0.1:
        time.sleep(0.0002)


def random_value(rng, kind, option):
    if kind == "pfc" and option in (5, 6):
        width = OPTIONS[kind][option][0]
        table = bytes(rng.choices(range(rng.choice((8, 8, 102))), k=width))
        return int.from_bytes(table, "big")
    return fuzz.random_value(rng, *OPTIONS[kind][option])


@ktap.variants(*OPTIONS)
def test_options__are_applied_whole_or_not_at_all(kind):
    rng = random.Random(SEED)
    outcomes = collections.Counter()
    with switch() as (port, other):
        out, back = samples(port.mac())
        qdisc = fuzz.Qdisc(port, kind, OPTIONS[kind])
        for _ in range(ROUNDS):
            chosen = rng.sample(list(OPTIONS[kind]), rng.choice((0, 1, 1, 2, 2, 3, 5)))
            values = {option: random_value(rng, kind, option) for option in chosen}
            outcomes[qdisc.try_options(rng, values)] += 1
            exchange(rng, port, out, back)
            other.inject(rng.choice(out))
            if rng.random() < 0.005:
                qdisc.delete()
        qdisc.sock.close()
    for outcome, count in outcomes.most_common():
        ktap.note(f"{count:6} {outcome}")
    ktap.between(outcomes["accepted"] / ROUNDS, 0.2, 0.8, "share accepted")


@ktap.variants(
    qcn=("lossless 3", "1:4 qcn_rp qcn"),
    bcn=("pause", "1:4 qcn_rp bcn"),
    dcqcn=("lossless 0,3 trust pcp", "1:1 qcn_rp dcqcn"),
)
def test_frames__are_counted_and_the_port_goes_on(case):
    rng = random.Random(SEED)
    root = f"root handle 1: pfc rate 1gbit {case[0]}"
    with lone_port(root, f"parent {case[1]} rate 1gbit") as port:
        out, back = samples(port.mac())
        for _ in range(3 * ROUNDS):
            exchange(rng, port, out, back)
        time.sleep(2 * ktap.slowdown())
        pfc, limiter = port.counters(), port.counters("qcn_rp")
    for name in "malformed", "unsolicited":
        ktap.ge(min(pfc[name], limiter[name]), 1, name)
    ktap.ge(min(sum(pfc["indications"]), limiter["notifications"]), 1, "obeyed")
    ktap.eq((pfc["qlen"], pfc["backlog"]), (0, 0), "what is left in the queue")


if __name__ == "__main__":
    ktap.main()
