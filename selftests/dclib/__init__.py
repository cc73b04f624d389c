# SPDX-License-Identifier: GPL-2.0-only
"""What the selftests and the lab share: KTAP, namespaces, fabrics, traffic."""
