#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Credit leaves long transfers the goodput that they have with stock TCP."""

import statistics

from dclib.net import sockinfo
from dclib.testing import ktap, trial
from dclib.testing.trial import ALL_HOSTS, Setting

NAP_S = 0.0002
# DCTCP itself is slower than cubic on a long path, since K suits a short one.
UPGRADED = {"stack": ALL_HOSTS, "baseline": "dctcp_ext"}


def far_download_mbps(rig, polled, answer):
    """The polls take 3% of the link."""
    near, far = rig.crowd_and_loner(polled)
    period_s = polled * answer * 8 / (0.03 * rig.network.link.rate)

    def poll():
        for server in near:
            rig.loop.fetch(server, answer)
        rig.loop.after(period_s, poll)

    poll()
    rig.loop.run(0.05)
    rig.download(far)
    rig.loop.nap_s = NAP_S
    rig.loop.run(0.1)
    return rig.inbound_mbps([far], 0.1)


@ktap.variants(
    at_1ms=(Setting(buffer=500_000, last_rtt_us=1000), 16, 4000),
    at_3ms_ipv6=(Setting(buffer=10**6, last_rtt_us=3000, ipv6=True), 40, 3000),
    all_hosts=(Setting(buffer=500_000, last_rtt_us=1000, **UPGRADED), 16, 4000),
)
def test_far_download__keeps_its_rate_beside_polls_of_near_servers(case):
    ours, stock = trial.both(case[0], far_download_mbps, *case[1:])
    ktap.ge(ours, 0.8 * stock, "Mbit/s")


def duplex_download_mbps(rig, downloads, uploads):
    """The receiver's ACKs wait behind its uploads, in one first-in first-out queue."""
    rig.use_fifo([rig.receiver])
    servers, sinks = rig.connect(downloads), rig.connect(uploads)
    rig.loop.round(servers, 20_000)
    rig.loop.nap_s = 0.0005
    for server in servers:
        rig.download(server)
    rig.loop.run(0.01)
    for sink in sinks:
        sink.outbound.flood()
    rig.loop.run(0.1)
    mbps = rig.inbound_mbps(servers, 0.1)
    ktap.ge(min(sink.outbound.delivered for sink in sinks), 10**5, "bytes uploaded")
    return mbps


@ktap.variants(
    one_upload=(Setting(buffer=10**6, tso=False), 8, 1),
    three_uploads_ipv6=(Setting(500, buffer=10**6, ipv6=True, tso=False), 20, 3),
    all_hosts=(Setting(buffer=10**6, tso=False, stack=ALL_HOSTS), 8, 1),
)
def test_duplex__downloads_keep_their_rate_beside_uploads(case):
    ours, stock = trial.both(case[0], duplex_download_mbps, *case[1:])
    ktap.ge(ours, 0.8 * stock, "Mbit/s")


def fetches_mbps(rig, count, size):
    """A plain cubic flow, which credit does not cover, was in the port first."""
    servers, rival = rig.crowd_and_loner(count)
    sockinfo.set_algorithm(rival.near, "cubic")
    rival.inbound.flood()
    rig.loop.nap_s = NAP_S
    rig.loop.run(0.02)
    rig.loop.round(servers, 2000)
    for server in servers:
        rig.keep_fetching(server, size)
    rig.loop.run(0.25)
    return rig.inbound_mbps(servers, 0.3)


@ktap.variants(
    shallow_port=(Setting(buffer=100_000), 16, 64_000),
    deep_port=(Setting(250, buffer=400_000), 32, 20_000),
    far_rival_ipv6=(Setting(250, 100_000, last_rtt_us=500, ipv6=True), 10, 200_000),
)
def test_other_flow__is_competed_with(case):
    ours, stock = trial.both(case[0], fetches_mbps, *case[1:])
    ktap.ge(ours, stock / 2, "Mbit/s")


def downloads_mbps(rig, count, settle_s, measure_s):
    servers = rig.connect(count)
    rig.loop.round(servers, 20_000)
    for server in servers:
        rig.download(server)
    rig.loop.nap_s = measure_s / 100
    rig.loop.run(settle_s)
    return rig.inbound_mbps(servers, measure_s)


# Told 0, rx_credit takes the device's word, and a veth always says 10 Gbit/s.
@ktap.variants(
    veth_at_40g=(Setting(40_000, 16 * 10**6, 30, told_mbit=0), 0.8, 8, 0.015, 0.005),
    veth_at_25g_ipv6=(
        Setting(25_000, 16 * 10**6, 30, ipv6=True, told_mbit=0),
        *(0.8, 24, 0.004, 0.006),
    ),
    told_a_tenth=(Setting(buffer=4 * 10**6, told_mbit=100), 0.9, 12, 0.1, 0.05),
)
def test_nominal_rate__is_no_cap(case):
    setting, share, *load = case
    # The search for the rate takes from 3 to 7 ms at 25 Gbit/s, by chance.
    runs = [trial.both(setting, downloads_mbps, *load) for _ in range(3)]
    ktap.ge(statistics.fmean(ours / stock for ours, stock in runs), share, "of stock")


if __name__ == "__main__":
    ktap.main()
