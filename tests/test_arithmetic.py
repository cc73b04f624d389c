# SPDX-License-Identifier: GPL-2.0-only
"""The modules' arithmetic, under UBSan, against the formulas in exact numbers."""

import ctypes
import math
import random
import subprocess
import tempfile
import unittest
from fractions import Fraction
from pathlib import Path

U32_MAX = 2**32 - 1
TRIALS = 5000
COLD, CLEAN, LOSSY = range(3)


class Library(ctypes.CDLL):
    """Every function takes 32-bit numbers or pointers, and returns a u32."""

    _func_restype_ = ctypes.c_uint32


def setUpModule():
    global lib, ONE, GAP_MAX_US, RTO_MAX_US
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "linux").mkdir()
        for header in "math64.h", "minmax.h", "types.h":
            Path(folder, "linux", header).touch()
        source, built = Path(__file__).with_name("arithmetic.c"), f"{folder}/math.so"
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "-O1", "-Wall", "-Werror", f"-I{folder}"]
            + ["-fsanitize=undefined", "-fno-sanitize-recover", source, "-o", built],
            check=True,
        )
        lib = Library(built)
    ONE, RTO_MAX_US = constant("alpha_one"), constant("rto_max_us")
    GAP_MAX_US = constant("gap_max_us")


def constant(name):
    return ctypes.c_uint32.in_dll(lib, name).value


class Seeded(unittest.TestCase):
    def setUp(self):
        self.rng = random.Random(self.id())

    def number(self, least, most):
        """Any magnitude is as likely as another, and the ends come up often."""
        if self.rng.random() < 0.1:
            return self.rng.choice((least, most))
        bits = self.rng.randint(1, (most - least).bit_length() or 1)
        return min(least + self.rng.getrandbits(bits), most)

    def assertNear(self, got, exact, tolerance, inputs=()):
        self.assertLessEqual(abs(got - exact), tolerance, (got, float(exact), inputs))


class Alpha(Seeded):
    def test_worked_examples(self):
        self.assertEqual(lib.dctcp_next_alpha(ONE, 0, 1000, 4), ONE * 15 // 16)
        self.assertEqual(lib.dctcp_next_alpha(0, 1000, 1000, 4), ONE // 16)
        self.assertEqual(lib.dctcp_next_alpha(ONE // 2, 250, 1000, 1), ONE * 3 // 8)

    def test_one_step_is_the_formula(self):
        for _ in range(TRIALS):
            acked = self.number(1, U32_MAX)
            alpha, marked = self.number(0, ONE), self.number(0, acked)
            shift_g = self.rng.randint(1, 10)
            gain = Fraction(1, 2**shift_g)
            exact = (1 - gain) * alpha + gain * Fraction(marked, acked) * ONE
            inputs = alpha, marked, acked, shift_g
            self.assertNear(lib.dctcp_next_alpha(*inputs), exact, 2, inputs)

    def test_rounding_does_not_build_up(self):
        for shift_g in range(1, 11):
            alpha, exact = ONE, 1.0
            for _ in range(TRIALS):
                marked = self.number(0, 100_000)
                alpha = lib.dctcp_next_alpha(alpha, marked, 100_000, shift_g)
                exact += (marked / 100_000 - exact) / 2**shift_g
                self.assertNear(alpha / ONE, exact, 2 / 1024, shift_g)

    def settle(self, alpha, marked, shift_g):
        for _ in range(20 << shift_g):
            alpha = lib.dctcp_next_alpha(alpha, marked, 10_000, shift_g)
        return alpha

    def test_settles_on_the_marked_share_at_every_gain(self):
        for shift_g in range(1, 11):
            self.assertEqual(self.settle(ONE, 0, shift_g), 0)
            self.assertEqual(self.settle(ONE, 10_000, shift_g), ONE)
            self.assertNear(self.settle(0, 100, shift_g) / ONE, 0.01, 0.0015, shift_g)
            self.assertNear(self.settle(0, 10_000, shift_g) / ONE, 1, 0.001, shift_g)

    def test_garbage_stays_in_range(self):
        """A route can hand the module another algorithm's private bytes."""
        for _ in range(TRIALS):
            garbage = [self.number(0, U32_MAX) for _ in range(3)]
            alpha = lib.dctcp_next_alpha(*garbage, self.rng.randint(1, 10))
            self.assertLessEqual(alpha, ONE, garbage)


class Cut(Seeded):
    def test_worked_examples(self):
        for alpha, expected in (ONE, 50), (ONE // 4, 88), (0, 100):
            self.assertEqual(lib.dctcp_cut_window(100, alpha, False), expected)
        self.assertEqual(lib.dctcp_cut_window(2, ONE, False), 2)
        self.assertEqual(lib.dctcp_cut_window(2, ONE * 3 // 4, True), 1)

    def test_is_the_formula_rounded(self):
        for _ in range(TRIALS):
            cwnd, alpha = self.number(1, U32_MAX), self.number(0, ONE)
            exact = cwnd * (1 - Fraction(alpha, 2 * ONE))
            plain, crowded = (lib.dctcp_cut_window(cwnd, alpha, c) for c in (0, 1))
            self.assertEqual(plain, max(math.ceil(exact), 2), (cwnd, alpha))
            self.assertNear(crowded, max(exact, 1), 0.5, (cwnd, alpha))

    def test_garbage_never_more_than_halves(self):
        for _ in range(TRIALS):
            cwnd, alpha = self.number(0, U32_MAX), self.number(0, U32_MAX)
            got = lib.dctcp_cut_window(cwnd, alpha, self.rng.random() < 0.5)
            self.assertTrue(max(cwnd // 2, 1) <= got <= max(cwnd, 2), (cwnd, alpha))


class Gap(Seeded):
    def draw(self):
        return self.number(0, GAP_MAX_US), self.number(1, GAP_MAX_US)

    def test_mark_lengthens_it(self):
        for _ in range(TRIALS):
            gap, rtt = self.draw()
            for timed_out, step in (False, rtt / 16), (True, 2 * rtt):
                got = lib.dctcp_longer_gap(gap, rtt, timed_out)
                self.assertNear(got, min(gap + step, GAP_MAX_US), 1, (gap, rtt))
                self.assertGreaterEqual(got, min(gap + 1, GAP_MAX_US))

    def test_clean_ack_shortens_it(self):
        for _ in range(TRIALS):
            gap, rtt = self.draw()
            exact = gap / (1 + gap / (256 * rtt))
            exact = max(exact - (exact + rtt) / 16, 0)
            for port_idle, expected in (False, exact), (True, exact / 2):
                got = lib.dctcp_shorter_gap(gap, rtt, port_idle)
                self.assertNear(got, expected, 1, (gap, rtt))

    def test_clean_acks_close_any_gap(self):
        for rtt in 1, 2, 15, 100, 10_000, GAP_MAX_US:
            gap = GAP_MAX_US
            for _ in range(100):
                gap = lib.dctcp_shorter_gap(gap, rtt, False)
            self.assertEqual(gap, 0, rtt)

    def test_garbage_stays_in_range(self):
        for _ in range(TRIALS):
            inputs = self.number(0, U32_MAX), self.number(0, U32_MAX), self.number(0, 1)
            self.assertLessEqual(lib.dctcp_longer_gap(*inputs), GAP_MAX_US, inputs)
            self.assertLessEqual(lib.dctcp_shorter_gap(*inputs), GAP_MAX_US, inputs)


def estimator(*samples_us):
    state = ctypes.create_string_buffer(constant("estimator_size"))
    for rtt_us in samples_us:
        lib.rto_sample(state, rtt_us)
    return state


class Classic(Seeded):
    def test_worked_examples(self):
        self.assertEqual(lib.rto_classic_us(estimator(100), 50), 300)
        self.assertEqual(lib.rto_classic_us(estimator(100), 1000), 1000)
        self.assertEqual(lib.rto_classic_us(estimator(800, 1600), 50), 900 + 4 * 500)

    def test_estimator_is_rfc_6298(self):
        for _ in range(100):
            longest_us = self.number(1, RTO_MAX_US)
            srtt = self.rng.randint(1, longest_us)
            state, rttvar = estimator(srtt), srtt / 2
            for _ in range(100):
                rtt_us = self.number(1, longest_us)
                lib.rto_sample(state, rtt_us)
                rttvar += (abs(srtt - rtt_us) - rttvar) / 4
                srtt += (rtt_us - srtt) / 8
                exact = min(max(srtt + 4 * rttvar, 50), RTO_MAX_US)
                self.assertNear(lib.rto_classic_us(state, 50), exact, 8, longest_us)

    def test_wild_samples_saturate(self):
        state = estimator()
        for _ in range(TRIALS):
            rtt_us = self.rng.choice((0, U32_MAX, self.number(0, U32_MAX)))
            lib.rto_sample(state, rtt_us)
            rto_us = lib.rto_classic_us(state, 50)
            self.assertTrue(max(50, min(rtt_us, RTO_MAX_US) // 8) <= rto_us)
            self.assertLessEqual(rto_us, RTO_MAX_US)

    def test_wait_is_the_formula_of_the_paper(self):
        for _ in range(TRIALS):
            rto_us, backoff = self.number(50, RTO_MAX_US), self.number(0, 255)
            pct, rand = self.number(0, 100), self.number(0, 0xFFFF)
            doubled = lib.rto_doubled_us(rto_us, backoff)
            self.assertEqual(doubled, min(rto_us * 2**backoff, RTO_MAX_US))
            exact = doubled * (1 + Fraction(pct, 100) * Fraction(rand, 2**16))
            got = lib.rto_jittered_us(doubled, pct, rand)
            self.assertNear(got, exact, 1 + doubled / 2**16, (doubled, pct, rand))
            self.assertGreaterEqual(got, doubled)


class Drained(Seeded):
    def test_a_queue_shows_above_a_quarter_and_drains_to_a_third(self):
        for _ in range(TRIALS):
            least, marked, now = (self.number(1, U32_MAX) for _ in range(3))
            queue = marked - least
            shows = lib.dctcp_queue_shows(least, marked) & 1
            self.assertEqual(shows, queue > least // 4, (least, marked))
            drained = queue > 0 and now - least < queue // 3
            got = lib.dctcp_queue_drained(least, marked, now) & 1
            self.assertEqual(got, drained, (least, marked, now))


class Gentle(Seeded):
    def test_rto_is_the_formula(self):
        for _ in range(TRIALS):
            samples = [self.number(1, U32_MAX) for _ in range(self.rng.randint(1, 3))]
            peak, min_us = min(max(samples), RTO_MAX_US), self.number(50, 10**6)
            backoff = self.number(0, 255)
            cold = max(3 * peak, min(24 * peak, 2000 * 2**backoff))
            clean = max(9 * peak // 8, min(12 * peak, 1000))
            for history, rto_us in (
                (COLD, clean if backoff and peak <= 170 else cold),
                (CLEAN, clean),
                (LOSSY, 9 * peak // 8),
            ):
                got = lib.rto_gentle_us(estimator(*samples), min_us, backoff, history)
                self.assertEqual(got, min(max(rto_us, min_us), RTO_MAX_US), samples)

    def test_peak_rises_at_once_and_sinks_by_sixteenths(self):
        state, peak = estimator(1000), 1000
        lib.rto_end_epoch(state)
        for _ in range(TRIALS):
            epoch = [self.number(100, 10**6) for _ in range(self.rng.randint(0, 3))]
            for rtt_us in epoch:
                self.rng.choice((lib.rto_sample, lib.rto_lower_bound))(state, rtt_us)
            lib.rto_end_epoch(state)
            if epoch:
                peak = max(peak, *epoch)
                peak -= (peak - max(epoch)) / 16
            self.assertNear(lib.rto_gentle_us(state, 50, 0, LOSSY), 9 / 8 * peak, 19)

    def test_wait_is_level_then_grows_then_doubles(self):
        factors = [1] * 8 + [9 / 8] * 12 + [5 / 4] * 10 + [2] * 225
        for _ in range(100):
            rto_us = self.number(50, RTO_MAX_US)
            waits = [lib.rto_gentle_wait_us(rto_us, backoff) for backoff in range(256)]
            self.assertEqual((waits[0], waits[-1]), (rto_us, RTO_MAX_US))
            for wait, later, factor in zip(waits, waits[1:], factors, strict=False):
                self.assertNear(later, min(wait * factor, RTO_MAX_US), 1, rto_us)


if __name__ == "__main__":
    unittest.main()
