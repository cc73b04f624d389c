#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full
"""GSO bundles from an IP-in-IP device, which User-Mode Linux is built without."""

from dclib.testing import ktap
from dclib.testing.dcmark import check_bundles_in_tunnel


@ktap.variants("split_gso", "no_split_gso")
def test_gso__in_ip_is_marked_outside(option):
    ktap.need_modules("ipip")
    check_bundles_in_tunnel("ipip", 20, option)


if __name__ == "__main__":
    ktap.main()
