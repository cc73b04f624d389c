# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""The modules build for Debian's arm64 kernel, at W=1 and without a warning."""

import unittest

from lab import progress
from lab.vm import build, guest, kernels


class Arm64(unittest.TestCase):
    def test_the_modules_build(self):
        built = build.modules(kernels.get(kernels.ARM64)) / "updates"
        for name in (*guest.MODULES, "sch_pfc", "sch_qcn"):
            header = progress.call(["readelf", "--file-header", built / f"{name}.ko"])
            self.assertIn("AArch64", header, name)
