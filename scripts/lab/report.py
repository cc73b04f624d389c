# SPDX-License-Identifier: GPL-2.0-only
"""How results leave the lab: as tables, versioned JSON and plots."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab import LabError, deps, kernels

# Raised when a key is removed or changes its meaning, not when one is added.
JSON_VERSION = 1
CAVEAT = "User-Mode Linux in virtual time: real kernel TCP, but no CPU cost or NIC"

# By the start of a stack's name.  People who confuse red and green can tell
# these apart.
_COLOURS = {
    "ours": "#0072b2",
    "dctcp": "#e69f00",
    "cubic_fine": "#56b4e9",
    "cubic": "#d55e00",
    "bbr": "#cc79a7",
    "no_marking": "#d55e00",
    "no_timer": "#e69f00",
    "no_jitter": "#cc79a7",
    "no_subpacket": "#009e73",
}


def add_out_argument(
    parser: argparse.ArgumentParser, what: str = "where the JSON and the plots go"
) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help=f"{what} (default: out)",
    )


def prepare(out: Path) -> None:
    """Fail before a long run, rather than after it, if results cannot be kept."""
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise LabError(f"cannot write to {out}")
    deps.need("plot")


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    decimals = 0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table.  Floats get three digits, and None is a dash."""
    body = [list(row) for row in rows]
    lines = [list(header), *([_cell(value) for value in row] for row in body)]
    columns = []
    for index, cells in enumerate(zip(*lines, strict=True)):
        words = all(isinstance(row[index], str) for row in body)
        width = max(map(len, cells))
        columns.append([c.ljust(width) if words else c.rjust(width) for c in cells])
    print(f"\n{title}")
    for line in zip(*columns, strict=True):
        print(("  " + "  ".join(line)).rstrip())
    sys.stdout.flush()


def save_json(path: Path, results: Mapping[str, object]) -> None:
    """Write results, with what a reader needs to know about their origin."""
    head = {
        "version": JSON_VERSION,
        "command": ["dclab", *sys.argv[1:]],
        "kernel": kernels.get().release,
        "guest": CAVEAT,
    }
    path.write_text(json.dumps({**head, **results}, indent=1) + "\n")
    print(f"Wrote {path}")


def load_json(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_text())
    except ValueError as error:
        raise LabError(f"{path} is not JSON: {error}") from None
    if not isinstance(results, dict) or results.get("version") != JSON_VERSION:
        raise LabError(f"{path} does not hold results of version {JSON_VERSION}")
    return results


def style(stack: str) -> dict[str, Any]:
    """Arguments for Axes.plot() that draw a stack alike in every plot."""
    colour = next((c for k, c in _COLOURS.items() if stack.startswith(k)), "#666666")
    untuned = stack in ("cubic", "bbr", "dctcp")
    return {
        "label": stack,
        "color": colour,
        "linestyle": ":" if stack.endswith("_fq") else "--" if untuned else "-",
        "linewidth": 2.5 if stack == "ours" else 1.4,
        "zorder": 3 if stack == "ours" else 2,
    }


@contextmanager
def figure(path: Path, title: str, rows: int = 1, columns: int = 1) -> Iterator[Any]:
    """Yield a flat list of matplotlib Axes; then add one legend and save."""
    deps.need("plot")
    from matplotlib.figure import Figure

    size = (max(7.5, 4 * columns), 1.2 + 3 * rows)
    canvas = Figure(figsize=size, dpi=110, layout="constrained")
    panels = list(canvas.subplots(rows, columns, squeeze=False).flat)
    yield panels

    legend: dict[str, Any] = {}
    for axes in panels:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    if legend:
        panels[columns - 1].legend(
            legend.values(),
            legend.keys(),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
        )
    canvas.suptitle(title)
    canvas.supxlabel(CAVEAT, fontsize="x-small", color="#666666")
    canvas.savefig(path)
    print(f"Wrote {path}")
