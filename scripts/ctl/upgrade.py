# SPDX-License-Identifier: GPL-2.0-only
"""Replacing the loaded modules with the installed ones, under open connections.

Whatever uses the modules, in any namespace and whoever set it, is moved aside.
Once they are unloaded, taking all those steps back brings up the new ones.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

from . import (
    ALGORITHMS,
    ALLOWED_SYSCTL,
    DEFAULT_SYSCTL,
    FALLBACK,
    MODULES,
    PROVIDERS,
    RELEASE,
    Error,
    change,
    modules,
    namespaces,
    qdiscs,
    routes,
    sockets,
    sockops,
    switch,
    system,
)
from .namespaces import Namespace
from .state import State
from .steps import Command, Plan, Step
from .switch import Move

# A socket that is being opened or closed is out of sight for a moment.
_TRIES = 10
_PAUSE_S = 0.2


def _in(space: Namespace, command: Command) -> Command:
    return command if space.own else ["nsenter", f"--net={space.path}", *command]


def _aside_here(stock: str) -> list[Step]:
    """Keep new connections, and the devices, from using the modules."""
    out = Plan()
    sockops.plan({}, State.load().programs, out)
    routes.plan_pause(out)
    default = system.read_sysctl(DEFAULT_SYSCTL) or ""
    if default in ALGORITHMS:
        do, undo = (system.sysctl_command(DEFAULT_SYSCTL, x) for x in (stock, default))
        out.steps.append(Step(do, [undo]))
    return out.steps + qdiscs.pause_dcmarks()


def _settings(spaces: list[Namespace]) -> Iterator[Command]:
    """The modules' sysctls that someone has changed. A new default holds otherwise."""
    with namespaces.scratch():
        defaults = system.own_sysctls()
    for space, values in namespaces.visit(spaces, system.own_sysctls).items():
        for name, value in values.items():
            if value != defaults[name]:
                yield _in(space, system.sysctl_command(name, value))


def steps() -> list[Step]:
    """The last unloads the modules. There are none if no module is stale."""
    if not modules.stale():
        return []
    if not system.in_initial_netns():
        raise Error("old modules are loaded: run 'dctcpctl upgrade' on the host")
    loaded = list(modules.references())
    for name in loaded:
        build = modules.installed(name)
        if not build or build.version != RELEASE:
            raise Error(
                f"{name} {RELEASE} is not installed for this kernel, so the old "
                "modules stay. Install its headers and run: dkms autoinstall"
            )
    spaces, stock = namespaces.every(), system.stock_algorithm()
    aside = namespaces.visit(spaces, lambda: _aside_here(stock))

    # A container gets its default back only while that is allowed.
    allowed = system.read_sysctl(ALLOWED_SYSCTL) or ""
    available = system.available_algorithms()
    wide = dict.fromkeys([*allowed.split(), *(ALGORITHMS.keys() & available)])
    narrow = system.sysctl_command(ALLOWED_SYSCTL, allowed)
    load = [
        ["modprobe", "-a", *loaded],
        system.sysctl_command(ALLOWED_SYSCTL, " ".join(wide)),
        *_settings(spaces),
    ]
    return [
        Step(narrow, [narrow]),
        *(
            Step(_in(space, step.do), [_in(space, undo) for undo in step.undo])
            for space, own in aside.items()
            for step in own
        ),
        Step(["rmmod", *(name for name in reversed(MODULES) if name in loaded)], load),
    ]


def _on_the_modules(algorithm: str) -> list[Move]:
    return [
        Move(space, sock, algorithm)
        for space, sock in sockets.within(namespaces.every())
        if sock.algorithm in PROVIDERS
    ]


def _in_use() -> list[str]:
    counts = modules.references().items()
    return [name for name, count in counts if count > len(modules.users(name))]


def _release_sockets(moved: list[Move]) -> None:
    """Unloading only some would leave an old one that a new one cannot load on."""
    for _ in range(_TRIES):
        if wanted := _on_the_modules(system.stock_algorithm()):
            moved += wanted
            switch.make(wanted)
        if not _in_use():
            return
        time.sleep(_PAUSE_S)
    holders = modules.holders()
    unseen = ["a socket that is not connected, or a namespace that has no name"]
    raise Error(
        "\n".join(
            f"{name} is held by {holder}"
            for name in _in_use()
            for holder in [x for x in holders[name] if not x.startswith("module ")]
            or unseen
        )
    )


def _can_switch() -> None:
    if wanted := _on_the_modules(""):
        try:
            switch.make([])
        except Error as error:
            raise Error(
                f"{switch.count(wanted)} hold the old modules, and cannot be "
                f"switched: {error}. Close them, or reboot.\nNothing was changed."
            ) from None


def carry_out(planned: list[Step], state: State) -> list[Command]:
    """Returns the commands that were run."""
    _can_switch()
    done: list[Step] = []
    moved: list[Move] = []
    failures = []
    with change.uninterrupted():
        change.note_intent(state, planned)
        try:
            for step in planned:
                if step is planned[-1]:
                    _release_sockets(moved)
                done.append(step)
                change.execute(step.do)
        except (Error, OSError) as error:
            failures.append(f"the old modules stay loaded:\n{error}")
        failures += change.execute_all(change.undoing(done))
        if moved:
            names = (x.sock.algorithm.replace(FALLBACK, "dctcp_ext") for x in moved)
            switch.make([Move(x.space, x.sock, name) for x, name in zip(moved, names)])
        state.store()
    if failures:
        raise Error("\n".join(failures))
    return [step.do for step in done] + change.undoing(done)
