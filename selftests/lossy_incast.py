#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu sanitize oldest arm64
"""An incast that overflows its port, on any kernel and in real time.

It asks nothing of speed, so it suits emulated and busy machines: every byte
must arrive, and the modules must have done the work.
"""

from dclib.scenarios import bottleneck
from dclib.stacks import STACKS
from dclib.testing import ktap

# Slow enough for an emulated CPU to fill.
LINK = bottleneck.Link(rate=4 * 10**6, rtt_us=400, buffer=12000, threshold=4000)
HOSTS = 3


@ktap.variants(
    dctcp_ext=("dctcp_ext", False),
    dctcp_ext_ipv6=("dctcp_ext", True),
    cubic_fine=("cubic_fine", False),
)
def test_incast__arrives_whole_despite_loss(case):
    name, ipv6 = case
    ktap.need_modules("tcp_dctcp_ext", "sch_dcmark")
    with bottleneck.star(LINK, STACKS[name], HOSTS, ipv6=ipv6) as star:
        result = star.incast(senders=32, block=128 * 1024, rounds=3)
        port = star.port.stats()
        timeouts = sum(h.ns.counters("fine_rto")["timeouts"] for h in star.senders)
        cuts = sum(h.ns.counters("dctcp_ext")["ecn_cuts"] for h in star.senders)
    ktap.note(f"{port['drops']} drops, {port['marks']} marks, {timeouts} timeouts")
    ktap.true(result["complete"], "the incast did not finish")
    ktap.ge(port["drops"], 1, "drops at the port")
    ktap.ge(timeouts, 1, "timeouts of the fine timer")
    if name == "dctcp_ext":
        ktap.ge(port["marks"], 1, "marks at the port")
        ktap.ge(cuts, 1, "windows cut for marks")


if __name__ == "__main__":
    ktap.main()
