# SPDX-License-Identifier: GPL-2.0-only
"""The arithmetic behind the benchmark's targets for rx_credit."""

import unittest
from collections.abc import Iterable

from lab.measure.benchmark.parts import (
    credit_cards,
    credit_instructions,
    credit_rates,
    credit_roll_out,
    credit_stalls,
)
from lab.measure.benchmark.targets import Verdict


def misses(verdicts: Iterable[Verdict]) -> list[str]:
    return [verdict.what for verdict in verdicts if not verdict.met]


class Targets(unittest.TestCase):
    def test_slow_rounds_and_missing_ones_have_stalled(self) -> None:
        runs = [
            {"round_us": times, "elapsed_us": 10**6, "bytes": 10**6}
            for times in ([9000] * 3, [209_000, 9000, 9000], [9000], [])
        ]
        found = credit_stalls.summarise(runs, 3)
        counts = [found[key] for key in ("rounds", "stalled", "stalled_first")]
        self.assertEqual(counts, [12, 6, 2])

    def test_one_round_in_500_may_stall(self) -> None:
        for stalled, count in (1, 0), (2, 1):
            results = {"case": {"credit": {"stalled": stalled, "rounds": 500}}}
            self.assertEqual(len(misses(credit_stalls.judge(results))), count)

    def test_a_rate_must_be_learnt_in_100_ms(self) -> None:
        learnt = credit_rates.learnt_mbps
        self.assertAlmostEqual(learnt([0.06, 0.05] + [0.01] * 9), 838.8608)
        self.assertLess(learnt([0.06, 0.05, 0.05] + [0.01] * 9), 500)
        self.assertEqual(learnt([0.01] * 3), 0)

    def test_a_step_is_held_against_each_that_it_can_follow(self) -> None:
        steps = zip(credit_roll_out.STEPS, (20, 800, 900, 759, 850, 850), strict=True)
        results = {case: {"credit": {"goodput_mbps": mbps}} for case, mbps in steps}
        expected = ["Mbit/s", "% of step 2", "% of step 3a"]
        self.assertEqual(misses(credit_roll_out.judge(results)), expected)

    def test_segments_are_held_against_stock(self) -> None:
        found = {"goodput_mbps": 84_000, "retransmitted_percent": 1}
        for segments, count in (130, 0), (131, 1):
            stacks = {
                "cubic": {"segments_a_round": 100},
                "receiver_only": found | {"segments_a_round": segments},
            }
            verdicts = credit_cards.judge({"16 senders": stacks})
            self.assertEqual(len(misses(verdicts)), count)

    def test_an_incast_may_cost_more_instructions(self) -> None:
        stacks = {"dctcp_ext": {"instructions": 100}, "credit": {"instructions": 105}}
        verdicts = credit_instructions.judge(
            dict.fromkeys(credit_instructions.CASES, stacks)
        )
        self.assertEqual([verdict.met for verdict in verdicts], [False, False, True])
