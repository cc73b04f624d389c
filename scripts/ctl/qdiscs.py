# SPDX-License-Identifier: GPL-2.0-only
"""Putting dcmark on devices, and putting back what it displaced."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from . import Error
from .config import Options
from .system import Command, Step, attempt, run

Json = dict[str, Any]

NO_PLUGIN = (
    "tc has no plugin for dcmark. Install dctcp-ext-tools, or set TC_LIB_DIR "
    "to the folder that holds q_dcmark.so."
)
_DEFAULT_HANDLE = "0:"
_HANDLE = "dc:"
_SIZE_SUFFIX = {"bytes": "b", "packets": "p"}

# The qdiscs that can be put back. For each key of tc's JSON, the words that
# set it; a key that is not listed makes us refuse rather than lose it.
_CODEL = {
    "limit": "limit {}",
    "target": "target {}us",
    "interval": "interval {}us",
    "ce_threshold": "ce_threshold {}us",
    "ecn": "ecn",
}
_RESTORABLE: dict[str, dict[str, str]] = {
    "mq": {},
    "noqueue": {},
    "pfifo": {"limit": "limit {}"},
    "bfifo": {"limit": "limit {}"},
    "pfifo_fast": {"bands": "", "priomap": "", "multiqueue": ""},
    "codel": _CODEL,
    "fq_codel": _CODEL
    | {key: key + " {}" for key in ("flows", "quantum", "memory_limit", "drop_batch")},
    "fq": {
        key: key + " {}" + unit
        for unit, keys in {
            "": "limit flow_limit buckets orphan_mask quantum initial_quantum",
            "bps": "maxrate low_rate_threshold",
            "us": "refill_delay ce_threshold horizon",
            "ns": "timer_slack",
        }.items()
        for key in keys.split()
    }
    | {
        "pacing": "nopacing",
        "horizon_drop": "horizon_drop",
        "horizon_cap": "horizon_cap",
        "bands": "bands {}",
        "priomap": "priomap {}",
        "weights": "weights {}",
    },
}


class Saved(TypedDict):
    # The commands that make the old qdiscs; none if the kernel chose them.
    before: list[Command]
    after: Options


def have_plugin() -> bool:
    return "Usage" in attempt("tc", "qdisc", "add", "dcmark", "help").stderr


def show(*selector: str) -> list[Json]:
    """The egress qdiscs, with statistics. Without the plugin, dcmark's are absent."""
    text = run("tc", "-json", "-statistics", "-details", "qdisc", "show", *selector)
    # What tc prints, in the middle of its JSON, for a qdisc that it does not know.
    text = re.sub(r"\[Unknown qdisc, optlen=\d+\] ?", "", text)
    try:
        qdiscs: list[Json] = json.loads(text)
    except ValueError:
        raise Error("'tc -json qdisc show' does not print valid JSON") from None
    return [qdisc for qdisc in qdiscs if qdisc["kind"] not in ("ingress", "clsact")]


def links() -> dict[str, Json]:
    shown = json.loads(run("ip", "-json", "-details", "address", "show"))
    return {link["ifname"]: link for link in shown}


def sysfs(link: Json) -> Path | None:
    """The device's folder, unless /sys belongs to another namespace."""
    folder = Path("/sys/class/net", link["ifname"])
    try:
        found = [(folder / name).read_text().strip() for name in ("ifindex", "address")]
    except OSError:
        return None
    return folder if found == [str(link["ifindex"]), link.get("address", "")] else None


def _queues(link: Json) -> int:
    """The transmit queues in use; a driver may have allocated many more."""
    folder = sysfs(link)
    allocated: int = link["num_tx_queues"]
    return len(list(folder.glob("queues/tx-*"))) if folder else allocated


def _dcmark_options(shown: Json) -> Options:
    """From tc's JSON to the form that the configuration has."""
    options = {}
    for key, value in shown.items():
        if key == "split_gso":
            options[key] = "yes" if value else "no"
        elif key == "rate":
            options[key] = f"{value * 8}bit"
        elif not key.endswith("_unit"):
            suffix = {"rtt": "us", "pool_size": "b"}.get(key, "")
            suffix = _SIZE_SUFFIX.get(shown.get(f"{key}_unit", ""), suffix)
            options[key] = f"{value}{suffix}"
    return options


def _dcmark_words(options: Options) -> list[str]:
    words = []
    for key, value in options.items():
        if key == "split_gso":
            words.append("split_gso" if value == "yes" else "no_split_gso")
        else:
            words += [key, value]
    return words


def _agrees(wanted: str, shown: str | None) -> bool:
    """Compare two values, allowing for the kernel's rounding."""
    first, second = (re.findall(r"[\d.]+|\D+", text) for text in (wanted, shown or ""))
    if not first[0][0].isdigit() or wanted == shown:
        return wanted == shown
    if not second:
        return float(first[0]) == 0
    close = math.isclose(float(first[0]), float(second[0]), rel_tol=1e-3)
    return close and first[1:] == second[1:]


def _restoring_words(dev: str, qdisc: Json) -> list[str]:
    kind, options = qdisc["kind"], qdisc.get("options", {})
    if kind == "dcmark":
        return _dcmark_words(_dcmark_options(options))
    forms = _RESTORABLE.get(kind)
    options = {key.strip(): value for key, value in options.items()}
    if forms is None or set(options) - set(forms) or "stab" in qdisc:
        raise Error(
            f"{dev} has a {kind} qdisc that dctcpctl could not put back. Remove "
            f"it (tc qdisc del dev {dev} root), or place dcmark by hand with tc."
        )
    words = ["noecn"] if "codel" in kind and "ecn" not in options else []
    for key, value in options.items():
        if "codel" in kind and forms[key].endswith("us"):
            # CoDel counts in 1024 ns, and rounds down on the way in and out.
            value += 1
        text = " ".join(map(str, value)) if isinstance(value, list) else value
        words += forms[key].format(text).split()
    return words


def _tc(verb: str, dev: str, *words: str) -> Command:
    return ["tc", "qdisc", verb, "dev", dev, *words]


def _recipe(dev: str, qdiscs: list[Json]) -> list[Command]:
    """The commands that make these qdiscs on a device that has the default."""
    commands = []
    for qdisc in sorted(qdiscs, key=lambda qdisc: "root" not in qdisc):
        if qdisc["handle"] == _DEFAULT_HANDLE:
            continue
        words = ["handle", qdisc["handle"], qdisc["kind"]]
        words += _restoring_words(dev, qdisc)
        if run("tc", "filter", "show", "dev", dev, "parent", qdisc["handle"]):
            raise Error(f"{dev} has filters that dctcpctl could not put back")
        place = ["root"] if "root" in qdisc else ["parent", qdisc["parent"]]
        commands.append(_tc("replace", dev, *place, *words))
    return commands


def _dcmark_recipe(link: Json, options: Options) -> list[Command]:
    """One dcmark for each transmit queue, but a shaper must see all the traffic."""
    dev, queues = link["ifname"], _queues(link)
    dcmark = ["dcmark", *_dcmark_words(options)]
    root = _tc("replace", dev, "root", "handle", _HANDLE)
    if queues == 1 or options.get("rate", "0bit") != "0bit":
        return [root + dcmark]
    # The queues of the kernel's own mq, which has no handle, cannot be named.
    return [root + ["mq"]] + [
        _tc("replace", dev, "parent", f"{_HANDLE}{queue:x}", *dcmark)
        for queue in range(1, queues + 1)
    ]


def _swap(swaps: dict[str, tuple[list[Command], list[Command]]]) -> Iterator[Step]:
    """Delete all the old first, or their options and their pools would live on."""
    for dev, (old, _) in swaps.items():
        if old:
            yield Step(_tc("del", dev, "root"), old)
    for dev, (_, new) in swaps.items():
        for command in new:
            yield Step(command, [_tc("del", dev, "root")] if command is new[0] else [])


def _in_force(options: Options, qdiscs: list[Json]) -> bool:
    leaves = [qdisc for qdisc in qdiscs if qdisc["kind"] != "mq"]
    if not leaves or any(qdisc["kind"] != "dcmark" for qdisc in leaves):
        return False
    shown = [_dcmark_options(qdisc["options"]) for qdisc in leaves]
    return all(
        _agrees(options[key], each.get(key)) for each in shown for key in options
    )


def _still_ours(qdiscs: list[Json]) -> bool:
    return any("root" in qdisc and qdisc["handle"] == _HANDLE for qdisc in qdiscs)


def plan(wanted: dict[str, Options], saved: dict[str, Saved]) -> Iterator[Step]:
    """Put dcmark on these devices alone, and bring `saved` up to date."""
    if not wanted and not saved:
        return
    if wanted and not have_plugin():
        raise Error(NO_PLUGIN)
    present = links()
    if gone := [dev for dev in wanted if dev in saved and dev not in present]:
        cure = " ".join(f"--dev {dev}" for dev in gone)
        raise Error(f"{', '.join(gone)}: no longer there; run: dctcpctl disable {cure}")

    swaps = {}
    for dev in [dev for dev in saved if dev not in wanted]:
        before = saved.pop(dev)["before"]
        if dev in present and _still_ours(qdiscs := show("dev", dev)):
            swaps[dev] = _recipe(dev, qdiscs), before

    for dev, options in wanted.items():
        if dev not in present:
            raise Error(f"there is no device {dev}; there are: {', '.join(present)}")
        qdiscs = show("dev", dev)
        current = _recipe(dev, qdiscs)
        record = saved.get(dev) if _still_ours(qdiscs) else None
        if not _in_force(options, qdiscs) or (record and record["after"] != options):
            swaps[dev] = current, _dcmark_recipe(present[dev], options)
        saved[dev] = Saved(
            before=record["before"] if record else current, after=options
        )
    yield from _swap(swaps)
