#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""Short messages pass long ones, and long ones keep the link and their share."""

import dataclasses
import functools
import math

from dclib.scenarios.messages import LINK, Load, downloads_beside_calls, play
from dclib.stacks import STACKS
from dclib.testing import ktap

BASELINE = "dctcp_tuned"
FAR = dataclasses.replace(LINK, rtt_us=600)


def need():
    ktap.need_virtual_time("it fills a fast link")
    ktap.need_modules("tcp_dctcp_ext", "sch_dcmark", "rx_credit", "tx_priority")


@functools.cache
def all_to_all(name):
    need()
    outcome = play(Load("w4", 2500), STACKS[name])
    ktap.note(f"{name}: p99 of short messages {outcome.percentile('short', 99):.1f}")
    return outcome


@ktap.variants(receiver_only=("receiver_only", 2), priorities=("priorities", 6))
def test_all_to_all__short_messages_beat_tuned_dctcp(case):
    name, factor = case
    ours, stock = all_to_all(name), all_to_all(BASELINE)
    for kind, most in ("short", 1 / factor), ("medium", 1), ("long", 1.5):
        limit = most * stock.percentile(kind, 99)
        ktap.le(ours.percentile(kind, 99), limit, f"p99 slowdown of {kind} messages")
    ktap.le(ours.retransmitted_percent, 0.1, "% retransmitted")


@ktap.variants("receiver_only", "priorities")
def test_overload__starves_no_long_message(name):
    need()
    load = Load("w4", 600, share=1.5, to_one=True, watch_s=0.2)
    outcome = play(load, STACKS[name])
    ktap.ge(outcome.long_percent, 50, "long messages' % of the link")
    ktap.true(max(outcome.of("long")) < math.inf, "a long message never arrived")


@ktap.variants(one=(1, LINK), four=(4, LINK), one_far=(1, FAR), four_far=(4, FAR))
def test_calls__pass_downloads_that_keep_the_link(case):
    need()
    downloads, link = case
    _, stock_us = downloads_beside_calls(link, STACKS[BASELINE], downloads)
    percent, us = downloads_beside_calls(link, STACKS["receiver_only"], downloads)
    ktap.note(f"calls take {us:.0f} us, and {stock_us:.0f} us with tuned dctcp")
    ktap.ge(percent, 98, "the downloads' % of the link")
    ktap.le(us, stock_us, "p90 of the calls, in us")


if __name__ == "__main__":
    ktap.main()
