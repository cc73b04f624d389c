# SPDX-License-Identifier: GPL-2.0-only
# tier: soak
"""The guest in which the selftests run on arm64."""

import io
import unittest

from lab.vm import guest, kernels


class Arm64Guest(unittest.TestCase):
    def test_it_is_arm64_and_has_no_network_card(self):
        # By PCI class too, as the guest has no drivers for cards.
        script = "uname -m; ls /sys/class/net; grep -h ^0x02 /sys/bus/pci/*/*/class"
        output = io.BytesIO()
        guest.run(["sh", "-c", script], guest.Options(kernels.ARM64), output=output)
        self.assertEqual(output.getvalue().decode().split(), ["aarch64", "lo"])
