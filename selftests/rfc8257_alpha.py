#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""RFC 8257 sections 3.3 and 4.2: dctcp_ext's estimate of congestion."""

import random
import re
import socket

from dclib.testing import ktap
from dclib.testing.peer import MSS, RTT_US, Peer, both_families

ONE = 1024
# No timeouts while the script delays an ACK.
PLAIN = {"net.fine_rto.min_us": 1_000_000}


def settings(**dctcp_ext):
    return PLAIN | {f"net.dctcp_ext.{key}": value for key, value in dctcp_ext.items()}


class Model:
    """The estimator in floating point. A window ends as in the kernel's DCTCP."""

    def __init__(self, shift_g, alpha):
        self.gain = 2.0**-shift_g
        self.alpha = alpha
        self.snd_una = self.window_end = self.acked = self.marked = 0

    def ack(self, upto, ece, snd_nxt):
        self.acked += upto - self.snd_una
        self.marked += (upto - self.snd_una) * ece
        self.snd_una = upto
        if upto >= self.window_end:
            self.alpha += self.gain * (self.marked / self.acked - self.alpha)
            self.window_end, self.acked, self.marked = snd_nxt, 0, 0


def near(flow, expected, what="alpha"):
    ktap.between(flow.alpha(), expected * ONE - 1.1, expected * ONE + 1.1, what)


def send(flow, *sizes):
    """Put one segment of each size in flight."""
    for size in sizes:
        flow.sock.send(bytes(size), socket.MSG_EOR)
    return [flow.expect() for _ in sizes]


def window(flow, size=MSS, ece=False):
    """One observation window, of one segment."""
    send(flow, size)
    flow.collect(RTT_US)
    flow.ack(ece=ece)


@both_families
def test_alpha__starts_at_one_and_decays_by_a_sixteenth(family):
    with Peer(family, PLAIN) as peer:
        for flow in peer.connect(), peer.accept():
            # The handshake ends with an ACK, which is the first clean window.
            first = flow.alpha() < ONE
            for count in range(first, 30):
                near(flow, (15 / 16) ** count, f"alpha after {count} clean windows")
                window(flow)


@both_families
def test_alpha__counts_bytes_not_segments(family):
    with Peer(family, settings(shift_g=1, alpha_init=0)) as peer:
        for marked_size, clean_size in (50, 900), (900, 50):
            flow = peer.connect()
            window(flow)
            first, marked, clean, last = send(flow, 10, marked_size, clean_size, 10)
            flow.ack(first.end)
            flow.ack(marked.end, ece=True)
            flow.ack(clean.end)
            flow.ack(last.end)
            near(flow, marked_size / 960 / 2)


@both_families
def test_alpha__ignores_sack_blocks(family):
    with Peer(family, settings(shift_g=1, alpha_init=0)) as peer:
        flow = peer.connect()
        first, _, third = send(flow, MSS, MSS, MSS)
        flow.ack(first.end)
        flow.ack(first.end, ece=True, sack=[(third.seq, third.end)])
        flow.ack(third.end)
        window(flow)
        ktap.eq(flow.alpha(), 0, "alpha after ECE on a duplicate ACK")


@both_families
def test_alpha__moves_only_when_an_ack_reaches_the_window_end(family):
    with Peer(family, settings(shift_g=1)) as peer:
        flow = peer.connect()
        for _ in range(3):
            alpha = flow.alpha() / ONE
            *segments, last = send(flow, *[MSS] * 5)
            for segment in segments:
                flow.ack(segment.end)
                near(flow, alpha / 2, f"alpha at byte {segment.end}")
            flow.ack(last.end)
            near(flow, alpha / 4, "alpha at the end of the window")


@both_families
def test_alpha__decays_as_in_the_kernels_dctcp(family):
    """It does so for any ACK while nothing is in flight, such as a request's."""
    ktap.need_modules("tcp_dctcp")
    alphas = {}
    with Peer(family, PLAIN) as peer:
        for algorithm in "dctcp", "dctcp_ext":
            flow = peer.connect(algorithm)
            for _ in range(4):
                flow.ack()
                for segment in send(flow, MSS, MSS):
                    flow.ack(segment.end)
            alphas[algorithm] = flow.alpha()
    ktap.between(alphas["dctcp_ext"], alphas["dctcp"] - 8, alphas["dctcp"] + 1, "alpha")


@both_families
@ktap.variants(g2=1, g16=4)
def test_alpha__follows_the_model_under_random_traffic(family, shift_g):
    rng = random.Random(shift_g)
    with Peer(family, settings(shift_g=shift_g)) as peer:
        flow = peer.connect()
        model = Model(shift_g, flow.alpha() / ONE)
        for _ in range(200):
            flow.sock.send(bytes(rng.randint(1, 2 * MSS)), socket.MSG_EOR)
            flow.collect(RTT_US)
            ends = [s.end for s in flow.log[-20:] if s.end > flow.acked]
            if ends:
                upto, ece = rng.choice(ends[:4]), rng.random() < 0.3
                model.ack(upto, ece, flow.highest)
                flow.ack(upto, ece=ece)
                near(flow, model.alpha, f"alpha at byte {upto}")
        ktap.ge(flow.acked, 100 * MSS, "bytes acknowledged")


@both_families
def test_alpha__registers_one_per_cent(family):
    """With ten bits of precision, a sixteenth of 1% rounds to nothing."""
    with Peer(family, settings(alpha_init=0)) as peer:
        flow = peer.connect()
        for _ in range(80):
            # One segment: on Linux 5.10 a cut lets no more out at first.
            (segment,) = send(flow, 1000)
            flow.collect(RTT_US)
            flow.ack(segment.end - 1000 + 1)
            flow.ack(segment.end - 10)
            flow.ack(segment.end, ece=True)
        # Each round is two windows: a clean one of a byte, and the rest.
        near(flow, 0.01 * 16 / 31)


@both_families
def test_alpha__reaches_zero(family):
    with Peer(family, PLAIN) as peer:
        flow = peer.connect()
        for _ in range(130):
            window(flow)
        ktap.eq(flow.alpha(), 0, "alpha after 130 clean windows")


@both_families
def test_alpha__never_exceeds_one(family):
    with Peer(family, PLAIN, route="initcwnd 100") as peer:
        for shift_g in range(1, 11):
            peer.ns.sysctl({"net.dctcp_ext.shift_g": shift_g})
            flow = peer.connect()
            for _ in range(2):
                before = flow.alpha()
                flow.write(min(flow.info().cwnd, 70) * MSS)
                flow.collect(RTT_US)
                flow.ack(ece=True)
                ktap.between(flow.alpha(), before, ONE, f"with shift_g={shift_g}")


@both_families
def test_alpha__shown_by_ss(family):
    with Peer(family, settings(shift_g=2)) as peer:
        flow = peer.connect()
        window(flow)
        shown = peer.ns.run("ss", "-tin").stdout
        ktap.true(re.search(r"\bdctcp_ext .*dctcp:\(.*alpha:576\b", shown), shown)


@both_families
def test_counters__add_up_acked_and_marked_bytes(family):
    with Peer(family, PLAIN) as peer:
        flow = peer.connect()
        for size, ece in (700, False), (200, True), (30, False), (4, True):
            window(flow, size, ece)
        counters = peer.ns.counters("dctcp_ext")
        ktap.eq((counters["bytes_acked"], counters["bytes_marked"]), (934, 204))


if __name__ == "__main__":
    ktap.main()
