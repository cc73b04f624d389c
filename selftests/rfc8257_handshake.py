#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""RFC 8257 sections 3.6 and 4.1: negotiation, fallback and control packets."""

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.packet import Ecn, Flag
from dclib.testing.peer import DEV, MSS, RTT_US, Offer, Peer, both_families

both_roles = ktap.variants(client=Peer.connect, server=Peer.accept)


def reset(flow):
    sockinfo.reset(flow.sock)
    segment = flow.expect()
    ktap.true(Flag.RST in segment.flags, f"not a reset: {segment}")
    return segment


@both_families
def test_ect__on_syn_and_synack(family):
    with Peer(family) as peer:
        syn, synack = peer.connect().log[0], peer.accept().log[0]
        ktap.eq((syn.flags, syn.ecn), (Flag.SYN | Flag.ECE | Flag.CWR, Ecn.ECT0))
        ktap.eq((synack.flags, synack.ecn), (Flag.SYN | Flag.ACK | Flag.ECE, Ecn.ECT0))


@both_families
@both_roles
def test_ect__on_every_packet_of_a_connection(family, establish):
    with Peer(family) as peer:
        flow, sent = establish(peer), {}
        flow.send(MSS)
        sent["pure ACK"] = flow.expect()
        flow.write(MSS)
        sent["data"], sent["retransmission"] = flow.expect(), flow.expect()
        flow.window = 0
        flow.ack()
        flow.write(MSS)
        sent["window probe"] = flow.expect()
        sent["reset"] = reset(flow)
        ktap.eq([s.length for s in sent.values()], [0, MSS, MSS, 0, 0], "lengths")
        for kind, segment in sent.items():
            ktap.eq(segment.ecn, Ecn.ECT0, kind)


@both_families
def test_limit__reset_without_a_socket_has_no_ect(family):
    """No algorithm is involved in such a reset; the manual says so."""
    with Peer(family, {"net.ipv4.tcp_congestion_control": "reno"}) as peer:
        flow = peer.connect()
        reset(flow)
        flow.send(MSS)
        segment = flow.expect()
        ktap.eq((segment.flags, segment.ecn), (Flag.RST, Ecn.NOT_ECT))


@both_families
@both_roles
def test_ce__ignored_in_the_handshake(family, establish):
    with Peer(family) as peer:
        flow = establish(peer, offer=Offer(codepoint=Ecn.CE))
        flow.write(10 * MSS)
        flow.round_trip()
        flow.send(MSS)
        flow.expect()
        ktap.eq([s for s in flow.log[1:] if s.ece], [], "segments with ECE")
        ktap.ge(flow.info().cwnd, 10, "window")
        counters = peer.ns.counters("dctcp_ext")
        ktap.eq((counters["ecn_cuts"], counters["bytes_marked"]), (0, 0))


@both_families
def test_ce__ignored_on_a_reset(family):
    with Peer(family) as peer:
        flow = peer.connect()
        flow.sent = 1  # in the window but not exact, so the connection lives
        flow.send(0, Ecn.CE, Flag.RST)
        ktap.eq(flow.expect().flags, Flag.ACK, "flags of the challenge ACK")
        flow.sent = 0
        flow.write(MSS)
        ktap.eq(flow.expect().ece, False, "ECE on later data")


@both_families
@both_roles
def test_negotiation__needs_no_ect_from_the_peer(family, establish):
    with Peer(family) as peer:
        flow = establish(peer, offer=Offer(codepoint=Ecn.NOT_ECT))
        ktap.true(flow.info().ecn, "ECN was not agreed")
        ktap.eq(sockinfo.algorithm(flow.sock), "dctcp_ext")
        flow.send(MSS, Ecn.CE)
        ktap.true(flow.expect().ece, "the mark was not echoed")


@both_families
@both_roles
def test_route__chooses_the_algorithm_for_each_peer(family, establish):
    with Peer(family, {"net.ipv4.tcp_congestion_control": "reno"}) as peer:
        peer.ns.run(
            "ip", "route", "add", peer.remote, "dev", DEV, "congctl", "dctcp_ext"
        )
        near = establish(peer, None)
        peer.remote += "0"
        far = establish(peer, None, Offer(ecn=False, codepoint=Ecn.NOT_ECT))
        for flow, expected in (near, ("dctcp_ext", Ecn.ECT0)), (far, ("reno", 0)):
            flow.write(MSS)
            ktap.eq((sockinfo.algorithm(flow.sock), flow.expect().ecn), expected)
        ktap.eq(peer.ns.counters("fine_rto")["sockets"], 1, "sockets with the timer")


@both_families
def test_limit__synack_has_no_ect_if_only_the_route_chooses(family):
    """It takes the listener's ECN field; the manual says so."""
    reno = {"net.ipv4.tcp_congestion_control": "reno"}
    with Peer(family, reno, route="congctl dctcp_ext") as peer:
        synack = peer.accept(None).log[0]
        ktap.eq((synack.ece, synack.ecn), (True, Ecn.NOT_ECT))


@both_families
@both_roles
def test_fallback__is_visible_and_keeps_the_fine_timer(family, establish):
    with Peer(family) as peer:
        flow = establish(peer, offer=Offer(ecn=False, codepoint=Ecn.NOT_ECT))
        ktap.eq(sockinfo.algorithm(flow.sock), "dctcp_ext_reno")
        ktap.eq(peer.ns.counters("dctcp_ext")["fallbacks"], 1, "fallbacks")
        shown = peer.ns.run("ss", "-tin").stdout
        ktap.true(" dctcp_ext_reno " in shown, shown)

        flow.warm_up()
        flow.write(2 * MSS)
        lost = flow.collect(RTT_US)
        ktap.le(flow.expect().time_us - lost[-1].time_us, 2000, "timeout in us")
        ktap.eq({s.ecn for s in flow.log[2:]}, {Ecn.NOT_ECT}, "ECN fields")


@both_families
def test_fallback__when_chosen_after_the_syn(family):
    with Peer(family) as peer:
        flow = peer.flow(peer.new_socket("reno"))
        flow.sock.connect_ex(flow.remote)
        sockinfo.set_algorithm(flow.sock, "dctcp_ext")
        flow.expect()
        flow.send_syn(Flag.ACK)
        flow.expect()
        flow.write(MSS)
        ktap.eq(flow.expect().ecn, Ecn.NOT_ECT, "ECN field of data")
        ktap.eq(sockinfo.algorithm(flow.sock), "dctcp_ext_reno")


if __name__ == "__main__":
    ktap.main()
