# SPDX-License-Identifier: GPL-2.0-only
"""From a Config to the commands that make it so, run as all or nothing."""

import copy
import shlex
import signal
from collections.abc import Iterator

from . import ALGORITHMS, ALLOWED_SYSCTL, DEFAULT_SYSCTL, Error, qdiscs, routes, system
from .config import OWN_SYSCTLS, Config
from .state import SavedSysctl, State
from .system import Step

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def _owner(sysctl: str) -> str | None:
    return OWN_SYSCTLS.get(sysctl.rpartition(".")[0] + ".")


def _load_modules(config: Config) -> list[Step]:
    """There is no undoing this: another namespace's routes may need them."""
    needed = {_owner(name) for name in config.sysctls}
    needed |= set(map(ALGORITHMS.get, config.sysctls.get(ALLOWED_SYSCTL, "").split()))
    if config.default or config.prefixes:
        needed.add(ALGORITHMS[config.algorithm])
    if config.devices:
        needed.add("sch_dcmark")
    missing = sorted(name for name in needed if name and not system.loaded(name))
    return [Step(["modprobe", "-a", *missing])] if missing else []


def _wanted_sysctls(config: Config, saved: dict[str, SavedSysctl]) -> dict[str, str]:
    wanted = dict(config.sysctls)
    if not config.default:
        return wanted
    if reason := system.forbidden_default(config.algorithm):
        raise Error(reason)
    # The kernel allows the host's default to every user, and goes on allowing
    # it afterwards. Taking that step openly lets it be taken back.
    allowed = (system.read_sysctl(ALLOWED_SYSCTL) or "").split()
    if system.in_initial_netns():
        if ALLOWED_SYSCTL in saved:
            ours = saved[ALLOWED_SYSCTL]
            added = set(ours["after"].split()) - set(ours["before"].split())
            allowed = [name for name in allowed if name not in added]
        allowed = wanted.get(ALLOWED_SYSCTL, " ".join(allowed)).split()
        if config.algorithm not in allowed:
            wanted[ALLOWED_SYSCTL] = " ".join([*allowed, config.algorithm])
    return wanted | {DEFAULT_SYSCTL: config.algorithm}


def _same(name: str, first: str, second: str) -> bool:
    if name == ALLOWED_SYSCTL:
        return set(first.split()) == set(second.split())
    return first == second


def _write(name: str, old: str, new: str) -> Iterator[Step]:
    if not _same(name, old, new):
        yield Step(system.sysctl_command(name, new), [system.sysctl_command(name, old)])


def _plan_sysctls(config: Config, saved: dict[str, SavedSysctl]) -> Iterator[Step]:
    wanted = _wanted_sysctls(config, saved)
    for name, value in wanted.items():
        current = system.read_sysctl(name)
        if current is None:
            module = _owner(name)
            if not module or system.loaded(module):
                raise Error(f"there is no sysctl {name}")
            yield Step(system.sysctl_command(name, value))
            continue
        record = saved.get(name)
        if record and (record["written"], record["after"]) == (value, current):
            continue
        before = record["before"] if record else current
        saved[name] = SavedSysctl(before=before, written=value, after=value)
        yield from _write(name, current, value)

    for name in [name for name in reversed(saved) if name not in wanted]:
        record, current = saved.pop(name), system.read_sysctl(name)
        if current is not None and _same(name, current, record["after"]):
            yield from _write(name, current, record["before"])


def plan(config: Config, state: State) -> tuple[list[Step], State]:
    """The steps from the running system to `config`, and the state after them."""
    after = copy.deepcopy(state)
    after.config = config
    steps = _load_modules(config)
    steps += _plan_sysctls(config, after.sysctls)
    steps += qdiscs.plan(config.devices, after.devices)
    steps += routes.plan(config.prefixes, config.algorithm, after.routes)
    return steps, after


def _roll_back(done: list[Step]) -> str:
    failures = []
    for command in (command for step in reversed(done) for command in step.undo):
        try:
            system.execute(command)
        except Error as error:
            failures.append(f"Could not roll back: {error}")
    return "\n".join(failures) or "Nothing was changed."


def carry_out(config: Config, state: State) -> list[Step]:
    """Make `config` hold, or leave everything as it was. Returns what was done."""
    steps, after = plan(config, state)
    done: list[Step] = []
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        if loading := _load_modules(config):
            system.execute(loading[0].do)
            done += loading
            # Only now can their sysctls be read.
            steps, after = plan(config, state)
        for step in steps:
            system.execute(step.do)
            done.append(step)
            if signal.sigtimedwait(_INTERRUPTS, 0):
                raise Error("interrupted")
        for name, record in after.sysctls.items():
            record["after"] = system.read_sysctl(name) or ""
        after.store()
    except (Error, OSError) as error:
        raise Error(f"{error}\n{_roll_back(done)}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return done


def script(steps: list[Step]) -> list[str]:
    return [shlex.join(step.do) for step in steps]
