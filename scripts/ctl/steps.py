# SPDX-License-Identifier: GPL-2.0-only
"""What planning yields: commands to run, and things to say."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

Command = list[str]


@dataclass
class Step:
    """A command, and the commands that take it back."""

    do: Command
    undo: list[Command] = field(default_factory=list)
    # What "check" calls it, when this is left to do.
    finding: str = "drift"


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    # What cannot be done. It stops "enable" and "apply", but not the others.
    obstacles: list[str] = field(default_factory=list)
    # What cannot be done yet, and is left for "mend".
    gaps: list[str] = field(default_factory=list)
    # What is done otherwise than the user may think.
    notes: list[str] = field(default_factory=list)
    # Open connections have changed their algorithm.
    switched: bool = False


def script(steps: list[Step]) -> list[str]:
    return [shlex.join(step.do) for step in steps]
