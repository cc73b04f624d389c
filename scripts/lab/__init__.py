# SPDX-License-Identifier: GPL-2.0-only
"""The lab: builds guest kernels and runs tests and experiments in them."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class LabError(Exception):
    """A failure whose message says all that the user needs: no traceback."""
