#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize arm64
"""qcn_cp and qcn_rp, frame by frame, under BCN, QCN and DCQCN."""

import contextlib
import time

from dclib.scenarios.pauses import LONGEST, pfc_frame
from dclib.testing import ktap
from dclib.testing.lossless import (
    BCN,
    CNM,
    FAR_MAC,
    QCN,
    ROCE_PORT,
    bth,
    cnm,
    cnp,
    lone_port,
    switch,
    udp,
)

RATE = 1_000_000  # bytes a second
FLOW = udp()
ROCE = {"ports": (0xC000, ROCE_PORT)}
SEND_ONLY, ACK = 0x04, 0x11
CE = 3
# From the IP header on, as scapy makes it.
CNP_VECTOR = bytes.fromhex(
    "45c2003c00004000401125eb0a0000020a000003 c00012b700280000"
    f"8100ffff4000001100000000 {'00' * 16} 244d7e45"
)


@contextlib.contextmanager
def congestion_point(scheme):
    """A bridge, with a queue from which nothing leaves and that samples all."""
    pfc = "root handle 1: pfc rate 2mbit lossless 3 xoff 1mb watchdog 0"
    with switch(pfc) as (ingress, egress):
        egress.tc(f"add parent 1:4 qcn_cp {scheme} setpoint 6400 sample 64 limit 20000")
        egress.inject(pfc_frame({3: LONGEST}))
        yield ingress, egress


@contextlib.contextmanager
def reaction_point(scheme, options="time_reset 60s", flow=FLOW):
    """A host that has sent on one flow, and whose timer stands still."""
    with lone_port(f"root qcn_rp {scheme} rate {RATE}bps {options}") as port:
        port.put(flow)
        port.frames()
        yield port


def rate(port):
    return port.counters("qcn_rp")["slowest"]


def test_qcn__tells_the_source_of_a_queue_that_is_long_or_growing():
    sample = udp(1280)
    with congestion_point("qcn") as (ingress, egress):
        ingress.inject(sample, 11)
        told = ingress.frames()
        ktap.eq(egress.counters("qcn_cp")["notifications"], len(told), "counted")
    fields = [CNM.unpack_from(frame, 14) for frame in told]
    # The queue grows by 20 pages a sample, towards a set point of 100.
    expected = [
        (64 * (offset + 2 * 20) // 500, offset, 20) for offset in range(-20, 101, 20)
    ]
    ktap.eq([(f[0], f[2], f[3]) for f in fields], expected, "q, Qoff and Qdelta")
    ktap.eq(told[0][:6] + told[0][12:14], FAR_MAC + b"\x22\xe7", "address and type")
    ktap.eq(fields[0][4:], (3 << 13, sample[:6], 64), "priority, address and length")
    ktap.eq(told[0][14 + CNM.size :], sample[12:76], "quote")


def test_bcn__also_tells_of_a_short_queue_and_clamps_a_long_one():
    with congestion_point("bcn") as (ingress, egress):
        ingress.inject(udp(1280), 17)
        told = ingress.frames()
        ktap.eq(egress.counters("qcn_cp")["drops"], 2, "drops at the limit")
    offsets = [CNM.unpack_from(frame, 14)[2] for frame in told]
    ktap.eq((offsets[0], max(offsets)), (-100, 100), "the first Qoff, and the most")
    ktap.eq(told[0][12:14], b"\x88\xb5", "type")


def test_qcn__tells_nobody_of_the_switchs_own_frames():
    with congestion_point("qcn") as (ingress, egress):
        egress.put(udp(1280), 11)
        ktap.eq(ingress.frames(), [], "notifications")
        ktap.eq(egress.counters("qcn_cp")["unreachable"], 7, "counted")


def test_qcn__cuts_by_q_and_recovers_by_halves():
    with reaction_point("qcn", "time_reset 60s byte_reset 3000 min_rate 8kbit") as port:
        port.inject(cnm(FLOW, cut=32))
        rates = [rate(port)]
        for _ in range(2):
            port.put(FLOW, 3)
            port.frames()
            rates.append(rate(port))
    ktap.eq(rates, [750_000, 875_000, 937_500], "rates")


@ktap.variants(near=(2, 625_000), far=(4, 93_750))
def test_qcn__keeps_its_target_through_a_run_of_cuts(case):
    cuts, after_a_cycle = case
    options = "time_reset 60s byte_reset 1000 min_rate 8kbit gd 1/64"
    with reaction_point("qcn", options) as port:
        port.inject(cnm(FLOW, cut=32), cuts)
        port.put(FLOW)
        port.frames()
        ktap.eq(rate(port), after_a_cycle, "rate")


def test_qcn__slows_only_the_flow_named():
    other = udp(900, ports=(5, 6))
    options = "time_reset 60s min_rate 80kbit"
    with reaction_point("qcn", options) as port:
        port.inject(cnm(FLOW, cut=63), 10)
        port.put(FLOW, 3)
        port.put(other, 3)
        got = port.receive(0.25)
    ktap.eq([frame.size for frame in got], [1000, 900, 900, 900, 1000, 1000], "order")
    ktap.ge((got[-1].time_ns - got[0].time_ns) / 1e6, 190, "ms for two at min_rate")


def test_qcn__frees_a_flow_that_hears_no_more():
    with reaction_point("qcn", "time_reset 10ms") as port:
        port.inject(cnm(FLOW, cut=63))
        time.sleep(0.3 * ktap.slowdown())
        counters = port.counters("qcn_rp")
    ktap.eq((counters["notifications"], counters["limited_flows"]), (1, 0), "counters")


def test_bcn__is_raised_only_by_the_queue_that_cut_it():
    with reaction_point("bcn", "time_reset 60s gd 1/256 gi 1/8 min_rate 8kbit") as port:
        rates = []
        for speaker, offset in (1, 64), (2, -8), (1, -8), (1, 1875):
            port.inject(cnm(FLOW, BCN, offset=offset, speaker=speaker))
            rates.append(rate(port))
    ktap.eq(rates, [750_000, 750_000, 875_000, 437_500], "rates")


@ktap.variants(
    cut_short=("malformed", cnm(FLOW, cut=9)[:30]),
    quote_cut_short=("malformed", cnm(FLOW, cut=9)[:-1]),
    version=("malformed", cnm(FLOW, cut=0x1009)),
    no_cut=("malformed", cnm(FLOW, QCN)),
    other_flow=("unsolicited", cnm(udp(ports=(5, 6)), cut=9)),
    other_scheme=("unsolicited", cnm(FLOW, BCN, cut=9, offset=9)),
)
def test_notification__that_is_wrong_is_counted_and_slows_nothing(case):
    counter, wrong = case
    with reaction_point("qcn") as port:
        port.inject(wrong)
        counters = port.counters("qcn_rp")
    ktap.eq((counters[counter], counters["limited_flows"]), (1, 0), "counters")


def test_table__is_bounded_and_keeps_the_limited_flows():
    with reaction_point("qcn") as port:
        for number in range(1100):
            port.put(flow := udp(100, ports=(number, 1)))
            port.inject(cnm(flow, cut=9))
        ktap.eq(len(port.frames()), 1100, "frames sent")
        counters = port.counters("qcn_rp")
    ktap.eq(counters["limited_flows"], 1024, "limited flows")
    ktap.eq(counters["table_full"], 76, "packets with no room")


def roce(opcode=SEND_ONLY, **options):
    return udp(100, payload=bth(opcode), **ROCE, **options)


@ktap.variants(ipv4=False, ipv6=True)
def test_dcqcn__answers_marks_with_one_cnp_an_interval(ipv6):
    with reaction_point("dcqcn", "cnp_interval 60s", roce(ACK, ipv6=ipv6)) as port:
        towards_us = {"ipv6": ipv6, "hosts": (3, 2), "to": port.mac()}
        port.inject(roce(ecn=2, **towards_us))
        port.inject(roce(ACK, ecn=CE, **towards_us))
        ktap.eq(port.frames(), [], "answers to unmarked data, and to a marked ACK")
        port.inject(roce(ecn=CE, **towards_us), 5)
        sent = port.frames()
        expected = FAR_MAC + port.mac() + cnp(ipv6=ipv6)[12:]
    ktap.eq(sent, [expected], "CNPs")
    ktap.eq(cnp()[14:], CNP_VECTOR, "the test's own CNP")


@ktap.variants(ipv4=False, ipv6=True)
def test_dcqcn__halves_on_a_cnp_that_is_whole(ipv6):
    whole = cnp(ipv6=ipv6, hosts=(3, 2))
    with reaction_point("dcqcn", flow=roce(ipv6=ipv6)) as port:
        port.inject(whole[:-1])
        port.inject(whole[:-1] + bytes([whole[-1] ^ 1]))
        port.inject(cnp(ipv6=ipv6, hosts=(4, 2)))
        port.inject(whole, 2)
        counters = port.counters("qcn_rp")
    names = "malformed", "unsolicited", "notifications", "slowest"
    ktap.eq([counters[name] for name in names], [2, 1, 2, RATE // 4], f"{names}")


def test_dcqcn__makes_only_roce_data_ecn_capable():
    with reaction_point("dcqcn") as port:
        for frame in roce(), roce(ACK), udp(100):
            port.put(frame)
        ktap.eq(port.frames(), [roce(ecn=2), roce(ACK), udp(100)], "frames")


@ktap.variants(
    no_scheme=("qcn_cp", "needs qcn or bcn"),
    two_schemes=("qcn_cp qcn bcn", "exclude each other"),
    setpoint=("qcn_cp qcn limit 20000", "setpoint must be below limit"),
    no_rate=("qcn_rp dcqcn", "the link's rate"),
    floor=("qcn_rp qcn rate 1mbit min_rate 2mbit", "min_rate is above rate"),
    gain=("qcn_rp qcn rate 1gbit gd 2", "gd must be"),
)
def test_options__are_refused_with_the_cause(case):
    words, cause = case
    with lone_port() as port:
        done = port.ns.run(*f"tc qdisc add dev port root {words}".split(), check=False)
        ktap.true(done.returncode and cause in done.stderr, done.stderr)
        ktap.eq(port.ns.qdisc("port")["kind"], "noqueue", "qdisc")


if __name__ == "__main__":
    ktap.main()
