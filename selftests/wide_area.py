#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""Above max_rtt_us, dctcp_ext is the kernel's cubic with classic ECN."""

from dclib.net import sockinfo
from dclib.scenarios.bottleneck import Link, star
from dclib.stacks import STACKS
from dclib.testing import ktap
from dclib.testing.packet import Ecn, Flag
from dclib.testing.peer import MSS, Offer, Peer, both_families

MAX_RTT = "net.dctcp_ext.max_rtt_us"
FAR_US, NEAR_US = 20_000, 2000
CLASSIC_ECN = {"net.ipv4.tcp_ecn": 1}


def entries(peer):
    return peer.ns.counters("dctcp_ext")["wide_area_entries"]


@both_families
def test_window__is_cut_and_grows_as_cubics(family):
    ktap.need_virtual_time("cubic grows by the clock")
    flights, sysctl = {}, CLASSIC_ECN | {"net.dctcp_ext.alpha_init": 0}
    with Peer(family, sysctl) as peer:
        for algorithm in "cubic", "dctcp_ext":
            flow = peer.connect(algorithm, rtt_us=FAR_US)
            flow.write(2000 * MSS)
            marks = (number in (2, 12) for number in range(20))
            flights[algorithm] = [len(flow.round_trip(FAR_US, ece=m)) for m in marks]
        ktap.eq((entries(peer), flow.window_mode()), (1, "wide"))
        ktap.eq(sockinfo.algorithm(flow.sock), "dctcp_ext")
    ktap.le(flights["cubic"][4], 0.8 * flights["cubic"][2], "flight after a mark")
    for got, stock in ktap.pairs(flights["dctcp_ext"], flights["cubic"]):
        ktap.between(got, stock - 1, stock + 1, f"one of {flights}")


def test_echo__lasts_until_cwr():
    with Peer(grain_us=None) as peer:
        flow = peer.accept(rtt_us=FAR_US)
        echoes = []
        for ecn, flags in (Ecn.CE, Flag(0)), (Ecn.ECT0, Flag(0)), (Ecn.ECT0, Flag.CWR):
            flow.send(MSS, ecn, flags)
            echoes.append(flow.expect().ece)
        ktap.eq(echoes, [True, True, False], "ECE")


@both_families
@ktap.variants(agreed=(True, Ecn.ECT0), refused=(False, Ecn.NOT_ECT))
def test_ect__is_on_data_only_if_agreed(family, case):
    agreed, ecn = case
    with Peer(family, grain_us=None) as peer:
        flow = peer.connect(offer=Offer(ecn=agreed), rtt_us=FAR_US)
        flow.send(MSS, Ecn.NOT_ECT)
        ktap.eq(flow.expect().ecn, Ecn.NOT_ECT, "ECN field of an ACK")
        flow.write(MSS)
        ktap.eq(flow.expect().ecn, ecn, "ECN field of data")


def test_queued_handshake__is_put_right_by_a_short_round_trip():
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = peer.connect(rtt_us=FAR_US)
        flow.warm_up(rounds=2, rtt_us=NEAR_US)
        ktap.eq((entries(peer), flow.window_mode()), (1, "steady"))
        ktap.eq(peer.ns.counters("dctcp_ext")["flows"], 1, "flows")


def test_setting__moves_open_connections():
    ktap.need_virtual_time()
    with Peer() as peer:
        flow = peer.warm_flow(rtt_us=NEAR_US)
        modes = []
        for most_us in 2 * NEAR_US, NEAR_US // 2, 2 * NEAR_US:
            peer.ns.sysctl({MAX_RTT: most_us})
            flow.warm_up(rounds=2, rtt_us=NEAR_US)
            modes.append(flow.window_mode())
        ktap.eq(modes, ["steady", "wide", "steady"])


def share_beside_cubic(max_rtt_us):
    """Four flows of each cross one CoDel queue, which marks in place of a drop."""
    stack = STACKS["dctcp_ext_fq"].with_sysctls({MAX_RTT: max_rtt_us})
    with star(Link(20 * 10**6, FAR_US, 500_000, 30_000), stack, 8) as net:
        STACKS["cubic"].with_sysctls(CLASSIC_ECN).apply(net.fabric, net.senders[4:])
        codel = "parent 1:1 handle 9: fq_codel flows 1 ecn"
        net.port.ns.batch("tc", [f"qdisc replace dev {net.port.dev} {codel}"])
        flows = net.long(warmup_us=4e6, duration_us=16e6)["flows"]
    mbps = [flow["goodput_mbps"] for flow in flows]
    ktap.note(f"max_rtt_us={max_rtt_us}: Mbit/s {mbps}")
    return sum(mbps[:4]) / sum(mbps)


def test_classic_queue__is_shared_fairly_with_cubic():
    ktap.need_virtual_time("it takes half a minute")
    ktap.need_modules("tcp_dctcp_ext", "sch_dcmark")
    ktap.ge(share_beside_cubic(10 * FAR_US), 0.7, "share as DCTCP")
    ktap.between(share_beside_cubic(10_000), 0.4, 0.6, "share")


if __name__ == "__main__":
    ktap.main()
