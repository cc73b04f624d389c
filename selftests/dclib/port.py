# SPDX-License-Identifier: GPL-2.0-only
"""What a switch port is, and the tc commands that make one."""

import enum
import math
from dataclasses import dataclass

FRAME = 1514  # bytes in a full-sized packet, as a qdisc counts them

# A token bucket must hold what accrues while its timer is late, or it falls
# short of its rate. In virtual time a timer is under 2 us late.
_TIMER_SLACK_S = 2e-6


class Queue(enum.StrEnum):
    DCMARK = "dcmark"
    DROPTAIL = "droptail"
    RED = "red"  # as near to a step at K as tc can set it
    FQ_CODEL = "fq_codel"  # ce_threshold at the time that K takes to drain


def bucket(rate: int) -> int:
    """The least burst, in bytes, with which tbf holds this rate."""
    return FRAME + math.ceil(rate / 8 * _TIMER_SLACK_S)


@dataclass(frozen=True)
class Port:
    rate: int = 10**9  # bit/s
    buffer: int = 32768  # bytes
    threshold: int = 9000  # K, in bytes
    delay_us: float = 20  # one way along one link; a star's RTT is four of them
    queue: Queue = Queue.DCMARK
    options: str = ""  # more words for the qdisc, such as dcmark's pool

    def tc_commands(self, dev: str) -> list[str]:
        root = f"qdisc replace dev {dev} root handle 1:"
        if self.queue == Queue.DCMARK:
            sizes = f"limit {self.buffer} threshold {self.threshold}"
            return [f"{root} dcmark rate {self.rate}bit {sizes} {self.options}"]
        burst = bucket(self.rate)
        return [
            f"{root} tbf rate {self.rate}bit burst {burst} limit {self.buffer}",
            f"qdisc replace dev {dev} parent 1:1 handle 2: "
            f"{self._stock_queue()} {self.options}",
        ]

    def _stock_queue(self) -> str:
        if self.queue == Queue.RED:
            # When burst x avpkt is just min, tc picks its shortest average.
            burst = max(1, self.threshold // FRAME)
            return (
                f"red limit {self.buffer} min {self.threshold} "
                f"max {self.threshold + 1} avpkt {math.ceil(self.threshold / burst)} "
                f"burst {burst} bandwidth {min(self.rate, 32 * 10**9)}bit "
                "probability 1 ecn nodrop"
            )
        if self.queue == Queue.FQ_CODEL:
            drain_us = max(1, round(self.threshold * 8e6 / self.rate))
            return (
                f"fq_codel limit {self.buffer // FRAME} drop_batch 1 "
                f"ce_threshold {drain_us}us"
            )
        return f"bfifo limit {self.buffer}"
