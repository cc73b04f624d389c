# SPDX-License-Identifier: GPL-2.0-only
"""Each deliberate fault still matches the source, in exactly one place."""

import unittest

import credit_faults
from faults import FAULTS
from lab import ROOT


class Patterns(unittest.TestCase):
    def test_each_changes_its_file(self):
        for name, fault in (*FAULTS.items(), *credit_faults.FAULTS.items()):
            with self.subTest(name):
                source = (ROOT / fault.file).read_text()
                self.assertNotEqual(fault.apply(source), source)

    def test_stale_pattern_is_an_error(self):
        fault = FAULTS["wrong_gain"]
        for source in "", fault.right * 2:
            self.assertRaisesRegex(ValueError, "not once", fault.apply, source)
