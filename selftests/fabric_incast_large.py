#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: full
"""Incast across a fat-tree of 208 namespaces."""

from dclib import ktap
from fabric_incast import goodput_mbps


def test_incast__127_to_1_across_k_8():
    ktap.ge(goodput_mbps(8, "ours", rounds=20), 880, "goodput in Mbit/s")


if __name__ == "__main__":
    ktap.main()
