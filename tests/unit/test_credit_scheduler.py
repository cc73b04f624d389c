# SPDX-License-Identifier: GPL-2.0-only
"""rx_credit's scheduler in user space: each case of credit/ is a test here."""

import re
import tempfile
import unittest

import credit_program

NAMES = [
    name
    for source in credit_program.TESTS.glob("*.c")
    for name in re.findall(r"^static void (\w+__\w+)\(", source.read_text(), re.M)
]


class Scheduler(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.program = credit_program.build(folder)

    def check(self, name):
        result = credit_program.run(self.program, name)
        self.assertEqual(result.returncode, 0, f"\n{result.stdout}")

    def test_every_case_is_run(self):
        self.assertCountEqual(credit_program.run(self.program).stdout.split(), NAMES)


for _name in NAMES:
    setattr(Scheduler, f"test_{_name}", lambda self, name=_name: self.check(name))

if __name__ == "__main__":
    unittest.main()
