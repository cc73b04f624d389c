# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""Each fault of rx_credit's scheduler fails its case in tests/unit/credit."""

import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from credit_faults import FAULTS
from lab import ROOT

sys.path.append(str(ROOT / "tests/unit"))
import credit_program


class CreditFaults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.sound = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        credit_program.build(cls.sound)

    def build_with(self, fault):
        """Compile only the scheduler's files that the fault changes."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for built in self.sound.glob("*.o"):
            shutil.copy(built, folder)
        module = shutil.copytree(credit_program.MODULE, folder / "rx_credit")
        path = folder / fault.file
        path.write_text(fault.apply(path.read_text()))
        names = credit_program.SCHEDULER if path.suffix == ".h" else [path.name]
        credit_program.compile_into(folder, [module / n for n in names], ["-w"])
        return credit_program.link(folder)

    def check(self, fault):
        control = credit_program.run(self.sound / "credit", fault.test)
        self.assertEqual(control.returncode, 0, f"without a fault:\n{control.stdout}")
        # A crash would prove nothing about the test.
        output = credit_program.run(self.build_with(fault), fault.test).stdout
        self.assertRegex(output, fault.crash or "check failed")
        self.assertIn("; repeat: ", output)


for _name, _fault in FAULTS.items():
    setattr(CreditFaults, f"test_{_name}", lambda self, fault=_fault: self.check(fault))
