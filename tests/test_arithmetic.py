# SPDX-License-Identifier: GPL-2.0-only
"""The modules' arithmetic, under UBSan, against the formulas in exact numbers."""

import ctypes
import random
import subprocess
import tempfile
import unittest
from fractions import Fraction
from pathlib import Path

U32_MAX = 2**32 - 1
TRIALS = 5000


class Library(ctypes.CDLL):
    """Every function takes 32-bit numbers or pointers, and returns a u32."""

    _func_restype_ = ctypes.c_uint32


def setUpModule():
    global lib, ONE, RTO_MAX_US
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
    def cut(self, cwnd, alpha, carry):
        return lib.dctcp_cut_window(cwnd, alpha, ctypes.byref(carry))

    def test_worked_examples(self):
        for alpha, expected in (ONE, 50), (ONE // 4, 88), (0, 100):
            self.assertEqual(self.cut(100, alpha, ctypes.c_uint32()), expected)

    def test_is_within_a_packet_of_the_formula(self):
        for _ in range(TRIALS):
            cwnd, alpha = self.number(1, U32_MAX), self.number(0, ONE)
            got = self.cut(cwnd, alpha, ctypes.c_uint32(self.number(0, U32_MAX)))
            exact = cwnd * (1 - Fraction(alpha, 2 * ONE))
            self.assertLess(abs(got - exact), 1, (cwnd, alpha))

    def test_fractions_of_a_packet_add_up(self):
        carry, total, exact = ctypes.c_uint32(), 0, 0
        for _ in range(TRIALS):
            cwnd, alpha = self.rng.randint(2, 10), self.number(0, ONE)
            total += cwnd - self.cut(cwnd, alpha, carry)
            exact += cwnd * alpha / ONE / 2
        self.assertNear(total, exact, 1.01)

    def test_garbage_never_more_than_halves(self):
        for _ in range(TRIALS):
            cwnd, alpha, carry = (self.number(0, U32_MAX) for _ in range(3))
            got = self.cut(cwnd, alpha, ctypes.c_uint32(carry))
            self.assertTrue(cwnd // 2 <= got <= cwnd, (cwnd, alpha, carry))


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


if __name__ == "__main__":
    unittest.main()
