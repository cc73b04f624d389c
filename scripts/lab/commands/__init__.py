# SPDX-License-Identifier: GPL-2.0-only
"""The subcommands of dclab, one a module.

Each has `add_arguments(parser)` and `run(args) -> int`, and its docstring is
its help.  All are imported at every start, so import matplotlib lazily.
"""
