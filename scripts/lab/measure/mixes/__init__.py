# SPDX-License-Identifier: GPL-2.0-only
"""Random mixes of traffic, in which no tenant may be worse off than with stock TCP."""
