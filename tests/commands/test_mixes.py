# SPDX-License-Identifier: GPL-2.0-only
"""A few fixed mixes, in which credit must do no harm and rescue what stock fails."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from lab import ROOT

# Fan-out beside downloads over IPv6, fan-out with cards, and a rate far too low.
# Each must pass in every run, so none has an upload: the queue that it keeps in the
# host makes the other tenants vary fourfold from run to run.
SEEDS = "13,28,200"


class Mixes(unittest.TestCase):
    def test_mixes__pass_for_stock_itself_and_for_credit(self) -> None:
        out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        saved = out / "mixes.json"
        for stack in "cubic", "receiver_only", "credit":
            argv = [ROOT / "scripts/dclab", "mixes", "--stack", stack, "--out", out]
            argv += ["--seeds", SEEDS, *["--baselines-from", saved] * saved.exists()]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            with self.subTest(stack):
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
                self.assertEqual(json.loads(saved.read_text())["tally"]["mixes"], 3)
