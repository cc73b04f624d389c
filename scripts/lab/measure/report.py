# SPDX-License-Identifier: GPL-2.0-only
"""How results leave the lab: as tables, versioned JSON and plots."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dclib.stacks import DCTCP_EXT
from lab import LabError
from lab.measure import migration
from lab.vm import deps, kernels

Json = dict[str, Any]

# Raised when a key is removed or changes its meaning, not when one is added.
JSON_VERSION = 2
CAVEAT = "User-Mode Linux in virtual time: real kernel TCP, but no CPU cost or NIC"

# By the start of a stack's name.  People who confuse red and green can tell
# these apart.
_COLOURS = {
    "dctcp_ext_pfc": "#56b4e9",
    "dctcp_ext": "#0072b2",
    "roce_dcqcn": "#009e73",
    "roce": "#cc79a7",
    "watchdog": "#0072b2",
    "qcn": "#0072b2",
    "bcn": "#e69f00",
    "credit": "#000000",
    "receiver_only": "#009e73",
    "host_priorities": "#56b4e9",
    "priorities": "#cc79a7",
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


def short_label(stack: str) -> str:
    """A stack's name for a narrow column, where + means tuned."""
    return stack.replace("_tuned", "+").replace("_fq", " fq")


def cell(value: object) -> str:
    """Floats get three digits, and None is a dash."""
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    decimals = 0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f}"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""  # what the rows alone do not say

    def lines(self) -> list[tuple[str, ...]]:
        """The header and the rows, with the cells of a column equally wide."""
        columns = []
        for name, *values in zip(self.header, *self.rows, strict=True):
            cells = [cell(value) for value in (name, *values)]
            words = all(re.search("[A-Za-z]", text) for text in cells[1:])
            width = max(1, *map(len, cells))
            columns.append([c.ljust(width) if words else c.rjust(width) for c in cells])
        return list(zip(*columns, strict=True))

    def only(self, *names: str) -> "Table":
        """The first column and those named, without the note."""
        kept = [0, *map(self.header.index, names)]
        header, *rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return Table(list(map(str, header)), rows)

    def show(self, title: str) -> None:
        print(f"\n{title}")
        for line in self.lines():
            print(("  " + "  ".join(line)).rstrip())
        if self.note:
            print(f"  {self.note}")
        sys.stdout.flush()


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    Table(header, list(rows)).show(title)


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


def load_json(path: Path) -> Json:
    """Read results of any version, in the form of the present one."""
    try:
        results = json.loads(path.read_text())
    except ValueError as error:
        raise LabError(f"{path} is not JSON: {error}") from None
    if not isinstance(results, dict) or results.get("version") not in (1, JSON_VERSION):
        raise LabError(f"{path} does not hold results of version 1 to {JSON_VERSION}")
    if results["version"] == 1:
        try:
            return migration.from_version_1(results)
        except (
            argparse.ArgumentError,
            AttributeError,
            LookupError,
            TypeError,
        ) as error:
            raise LabError(f"{path} is damaged: {error!r}") from None
    return results


def style(stack: str) -> dict[str, Any]:
    """Arguments for Axes.plot() that draw a stack alike in every plot."""
    colour = next((c for k, c in _COLOURS.items() if stack.startswith(k)), "#666666")
    untuned = stack in ("cubic", "bbr", "dctcp", "qcn", "bcn")
    return {
        "label": stack,
        "color": colour,
        "linestyle": ":" if stack.endswith("_fq") else "--" if untuned else "-",
        "linewidth": 2.5 if stack == DCTCP_EXT else 1.4,
        "zorder": 3 if stack == DCTCP_EXT else 2,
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
