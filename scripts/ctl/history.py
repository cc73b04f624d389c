# SPDX-License-Identifier: GPL-2.0-only
"""What earlier runs have seen. Only root adds to it, and its loss does no harm."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from . import Error, namespaces, observe, state
from .namespaces import Namespace
from .observe import Counters
from .stalls import Watch

# Under "before" and "since", a number of "stalls" in so many "seconds".
Tallies = dict[str, dict[str, float]]


def _load(kind: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(state.path(kind).read_text()))
    return {}


def _store(kind: str, content: dict[str, Any]) -> None:
    with contextlib.suppress(Error):
        state.write(state.path(kind), content)


def stalls(watch: Watch, *, enabled: bool) -> Tallies:
    """All the stalls that were seen before and since enable, these included."""
    tallies: Tallies = _load("stalls")
    if watch.seconds and watch.connections:
        nothing = {"stalls": 0.0, "seconds": 0.0}
        tally = tallies.setdefault("since" if enabled else "before", nothing)
        tally["stalls"] = round(tally["stalls"] + watch.stalls)
        tally["seconds"] += watch.seconds
        _store("stalls", tallies)
    return tallies


def forget_stalls() -> None:
    with contextlib.suppress(OSError):
        state.path("stalls").unlink()


def counters(spaces: list[Namespace]) -> Counters:
    """The counters of these namespaces and of those that have ended.

    Prometheus would take a total that falls for one that began again at 0.
    """
    seen = namespaces.visit(spaces, lambda: (state.namespace(), observe.counters()))
    now, earlier = dict(seen.values()), _load("counters")
    ended = observe.added_up(
        {
            file: {key: n for key, n in values.items() if key not in observe.GAUGES}
            for file, values in earlier[name].items()
        }
        for name in earlier.keys() - now.keys()
    )
    if len(now) > 1 or earlier:
        _store("counters", now | {"ended": ended})
    return observe.added_up([*now.values(), ended])
