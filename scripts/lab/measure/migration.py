# SPDX-License-Identifier: GPL-2.0-only
"""Bring saved results of version 1 to version 2, as they are loaded.

Command lines in the results stay as they were typed.
"""

import argparse
from typing import Any

_STACKS = {"ours": "dctcp_ext", "ours_fq": "dctcp_ext_fq"}
_LONG_FLOWS = {"crowd": "hundreds"}


def _rename_stacks(node: Any) -> Any:
    """A stack's name stands as a key, or as the value of "stack"."""
    if isinstance(node, list):
        return [_rename_stacks(item) for item in node]
    if not isinstance(node, dict):
        return node
    renamed = {_STACKS.get(key, key): _rename_stacks(x) for key, x in node.items()}
    if "stack" in renamed:
        renamed["stack"] = _STACKS.get(renamed["stack"], renamed["stack"])
    return renamed


def _draw(options: list[str]) -> dict[str, int]:
    """The random links of a benchmark that recorded them only in its options."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--links", dest="count", type=int, default=20)
    parser.add_argument("--draw", dest="seed", type=int, default=1)
    return vars(parser.parse_known_args(options)[0])


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    new: dict[str, Any] = _rename_stacks(old) | {"version": 2}
    if "long_flows" in new:  # Every benchmark has it, and nothing else.
        cases = new["long_flows"].items()
        new["long_flows"] = {_LONG_FLOWS.get(case, case): x for case, x in cases}
        if "draw" not in new:
            new["draw"] = _draw(new["command"][2:])
    return new
