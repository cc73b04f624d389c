# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import copy
import dataclasses
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from . import (
    ALGORITHMS,
    CREDIT_SYSCTL,
    DEFAULT_SYSCTL,
    MODULES,
    RELEASE,
    Error,
    change,
    check,
    config,
    devices,
    diagnose,
    flows,
    history,
    modules,
    namespaces,
    plan,
    qdiscs,
    recovery,
    sockops,
    stalls,
    status,
    switch,
    units,
    upgrade,
)
from .config import DCMARK_OPTIONS, Config
from .marking import Given
from .plan import Aim
from .qdiscs import Json
from .state import SavedSysctl, State, locked
from .steps import Command
from .system import read_sysctl

Args = argparse.Namespace
T = TypeVar("T")

EXIT_FINDINGS = 1
EXIT_ERROR = 2
# Watching for stalls costs CPU time, and the metrics are written every minute.
_METRICS_WATCH_S = 5


@contextlib.contextmanager
def _changing(args: Args, load: Callable[[], State]) -> Iterator[State]:
    if args.dry_run:
        yield load()
        return
    if os.geteuid():
        raise Error("changing settings needs root; --dry-run does not")
    with locked():
        state = load()
        if change.take_back_unfinished(state):
            _warn("took back an earlier command that had not finished")
        yield state


def _report(args: Args, commands: list[Command], changed: bool) -> None:
    # A comment keeps a dry run's output fit for a shell.
    verdict = "# " * args.dry_run + ("changed" if commands or changed else "unchanged")
    print(*map(shlex.join, commands), verdict, sep="\n")


def _replace_modules(args: Args, state: State) -> list[Command]:
    steps = upgrade.steps()
    if args.dry_run or not steps:
        return [step.do for step in steps] + change.undoing(steps)
    return upgrade.carry_out(steps, state)


def _bring_about(
    args: Args, aim: Aim, state: State, wanted: Config, commands: list[Command]
) -> int:
    """`commands` have been run already."""
    wanted.validate()
    # A new module cannot be loaded on top of an old one.
    if aim is Aim.ENABLE and not commands and plan.missing_modules(wanted):
        commands = _replace_modules(args, state)
    if args.dry_run:
        done, after = plan.plan(wanted, state, aim)
        if moves := switch.moves(after, onto=aim is Aim.ENABLE):
            done.gaps.append(f"would switch {switch.count(moves)}")
    else:
        if aim is Aim.ENABLE and wanted.selects and not state.config.selects:
            history.stalls(stalls.glance(namespaces.covered()), enabled=False)
        done = change.carry_out(wanted, state, aim)
        if not wanted.selects and (state.config.selects or aim is Aim.OFF):
            history.forget_stalls()
    news = aim is Aim.ENABLE and wanted != state.config
    for message in (*wanted.doubts(), *done.notes) if news else ():
        _warn(message)
    for message in done.obstacles + done.gaps:
        _warn(message)
    _report(args, commands + [step.do for step in done.steps], done.switched)
    return EXIT_ERROR if done.obstacles and aim in (Aim.KEEP, Aim.OFF) else 0


def _change(
    args: Args,
    aim: Aim,
    edit: Callable[[State], Config],
    load: Callable[[], State] = State.load,
) -> int:
    """Bring the system to an edited copy of what is enabled now."""
    with _changing(args, load) as state:
        return _bring_about(args, aim, state, edit(copy.deepcopy(state)), [])


def _joined(old: list[str], new: list[str]) -> list[str]:
    return list(dict.fromkeys(old + new))


def _without(old: list[str], gone: list[str]) -> list[str]:
    return [each for each in old if each not in gone]


def _enable(args: Args) -> int:
    given = vars(args)
    options = {key: given[key] for key in DCMARK_OPTIONS if given[key]}
    if options and not args.dev:
        raise Error(f"--{next(iter(options)).replace('_', '-')} needs --dev")

    def edit(state: State) -> Config:
        wanted = state.config
        wanted.algorithm = args.algorithm or wanted.algorithm
        wanted.method = args.method or wanted.method
        wanted.default |= args.default
        wanted.credit |= args.credit or args.credit_rate is not None
        if args.credit_rate is not None:
            wanted.credit_rate_mbit = args.credit_rate
        wanted.excludes = _joined(wanted.excludes, args.exclude)
        for name in args.cgroup:
            wanted.cgroups[name] = _joined(wanted.cgroups.get(name, []), args.prefix)
            if not wanted.cgroups[name]:
                raise Error("--cgroup needs --prefix")
            if sockops.folder(sockops.ROOT) and not sockops.folder(name):
                raise Error(
                    f"there is no cgroup {name}; a service's is shown by: "
                    "systemctl show -P ControlGroup SERVICE"
                )
        if not args.cgroup:
            wanted.prefixes = _joined(wanted.prefixes, args.prefix)
        wanted.sysctls.update(args.set)
        for dev in args.dev:
            wanted.devices.setdefault(dev, {}).update(options)
        if args.algorithm and not wanted.selects:
            raise Error("--algorithm needs --prefix or --default")
        if args.method and not wanted.by_prefix:
            raise Error("--method needs --prefix")
        if not (wanted.enables or wanted.excludes):
            raise Error(
                "say what to enable: --prefix, --default, --credit, --dev or --set"
            )
        return wanted

    return _change(args, Aim.ENABLE, edit)


def _disable(args: Args) -> int:
    def edit(state: State) -> Config:
        wanted = state.config
        devs = [devices.enabled_as(dev, state.devices) for dev in args.dev]
        named = [*args.prefix, *args.exclude, *args.cgroup, *devs]
        if not (args.default or args.credit or named):
            return Config()
        on = [*wanted.by_prefix, *wanted.excludes, *wanted.cgroups, *wanted.devices]
        known = ", ".join(on) or "no prefix and no device"
        for name in _without(named, on):
            _warn(f"{name} was not enabled by that name; enabled are: {known}")
        wanted.default &= not args.default
        if args.credit:
            wanted.credit, wanted.credit_rate_mbit = False, 0
            wanted.sysctls.pop(CREDIT_SYSCTL, None)
        if not args.cgroup:
            wanted.prefixes = _without(wanted.prefixes, args.prefix)
        for name in wanted.cgroups.keys() & (args.cgroup or wanted.cgroups):
            own = wanted.cgroups[name]
            whole = args.cgroup and not args.prefix
            wanted.cgroups[name] = [] if whole else _without(own, args.prefix)
        wanted.cgroups = {name: own for name, own in wanted.cgroups.items() if own}
        holes = _without(wanted.excludes, args.exclude)
        wanted.excludes = holes if wanted.by_prefix else []
        for dev in devs:
            wanted.devices.pop(dev, None)
        return wanted

    def load() -> State:
        state = recovery.state_to_switch_off(_warn)
        if args.credit:  # Whoever switched it on.
            state.sysctls[CREDIT_SYSCTL] = SavedSysctl(
                before="0", written="1", after="1"
            )
        return state

    result = _change(args, Aim.OFF, edit, load)
    default = read_sysctl(DEFAULT_SYSCTL)
    everything = not (args.credit or args.prefix or args.exclude or args.cgroup)
    if (
        default in ALGORITHMS
        and not args.dry_run
        and (args.default or (everything and not args.dev))
    ):
        _warn(f"{default} stays the default: dctcpctl did not set {DEFAULT_SYSCTL}")
    return result


def _apply(args: Args) -> int:
    wanted = config.read(args.file, _warn)

    def early(state: State) -> Config:
        return dataclasses.replace(
            state.config,
            algorithm=wanted.algorithm,
            default=wanted.default,
            sysctls=wanted.sysctls,
            credit=wanted.credit,
            credit_rate_mbit=wanted.credit_rate_mbit,
        )

    def whole(state: State) -> Config:
        old, new = state.config.algorithm, wanted.algorithm
        if state.config.selects and wanted.selects and old != new:
            _warn(f"{new} replaces {old}; to keep that, write 'algorithm = {old}'")
        return wanted

    return _change(args, *((Aim.KEEP, early) if args.early else (Aim.ENABLE, whole)))


def _mend(args: Args) -> int:
    aim = Aim.MEND_DEVICES if args.devices else Aim.MEND
    return _change(args, aim, lambda state: state.config)


def _upgrade(args: Args) -> int:
    with _changing(args, State.load) as state:
        commands = _replace_modules(args, state)
        return _bring_about(args, Aim.ENABLE, state, state.config, commands)


def _restore_qdisc(args: Args) -> int:
    qdiscs.restore(args.dev, args.parent, args.handle, args.kind, args.options)
    return 0


def _status(args: Args) -> int:
    if args.interval and not args.prometheus:
        raise Error("--interval needs --prometheus")
    interval_s = args.interval / 1e6
    seen, counters = check.survey(interval_s, min(interval_s, _METRICS_WATCH_S))
    report = status.collect(seen, with_holders=not args.prometheus)
    if args.prometheus:
        found = check.findings(seen, counters, Given(), named=False)
        print(*status.prometheus(report, found), sep="\n")
    else:
        _show(args, report, status.text)
    return 0


def _show(args: Args, report: Json, text: Callable[[Json], list[str]]) -> None:
    print(*[json.dumps(report, indent=2)] if args.json else text(report), sep="\n")


def _flows(args: Args) -> int:
    _show(args, flows.collect(), flows.text)
    return 0


def _check(args: Args) -> int:
    seen, counters = check.survey(args.interval / 1e6, args.interval / 1e6)
    found = check.findings(seen, counters, Given(args.rate, args.rtt), named=True)
    if args.json:
        listed = [dataclasses.asdict(finding) for finding in found]
        report = {"version": check.VERSION, "ok": not found, "findings": listed}
        print(json.dumps(report, indent=2))
    else:
        lines = [f"{each.name}: {each.problem}\n  {each.cure}" for each in found]
        print(*lines or ["ok"], sep="\n")
    return EXIT_FINDINGS if found else 0


def _diagnose(args: Args) -> int:
    if args.interval < diagnose.LEAST_INTERVAL_US:
        raise Error("--interval must be 1s or more, to hold a few timeouts")
    report = diagnose.collect(args.interval / 1e6)
    _show(args, report, diagnose.text)
    return EXIT_FINDINGS if report["needed"] else 0


def _version(_: Args) -> int:
    print(f"dctcpctl {RELEASE}")
    loaded = modules.references()
    for name in MODULES:
        print(name, modules.loaded(name).version if name in loaded else "not loaded")
    return 0


def _typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            return parse(text)
        except Error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value.strip():
        raise Error(f"{text!r} is not NAME=VALUE")
    return config.sysctl(name, value.strip())


def _add_selectors(parser: argparse.ArgumentParser) -> None:
    prefixes = _typed(lambda text: config.prefixes(text, _warn))
    for flag, summary in {
        "--prefix": "connections with these addresses",
        "--exclude": "but not with these",
    }.items():
        parser.add_argument(
            flag,
            action="extend",
            default=[],
            type=prefixes,
            metavar="PREFIX",
            help=summary,
        )
    parser.add_argument(
        "--cgroup",
        action="append",
        default=[],
        type=_typed(sockops.cgroup),
        metavar="PATH",
        help="limit --prefix to this cgroup, such as /system.slice/memcached.service",
    )
    parser.add_argument(
        "--default", action="store_true", help="every connection of this namespace"
    )
    parser.add_argument(
        "--credit", action="store_true", help="pace the senders from this receiver"
    )
    parser.add_argument(
        "--dev",
        action="append",
        default=[],
        help="dcmark on this device, or on those that match, as in 'eth*'",
    )


def _add_interval(parser: argparse.ArgumentParser, default: str, what: str) -> None:
    parser.add_argument(
        "--interval",
        type=_typed(units.time),
        default=default,
        metavar="TIME",
        help=what,
    )


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="dctcpctl",
        description="Switch dctcp-ext on and off, and tell whether it is working.",
    )
    top.add_argument(
        "--version",
        action="store_const",
        dest="run",
        const=_version,
        help="show the versions of this tool and of the loaded modules",
    )
    commands = top.add_subparsers(metavar="COMMAND")

    def command(run: Callable[[Args], int], summary: str) -> argparse.ArgumentParser:
        name = run.__name__[1:].replace("_", "-")
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        if run in (_enable, _disable, _apply, _mend, _upgrade):
            sub.add_argument(
                "-n", "--dry-run", action="store_true", help="only print the commands"
            )
        return sub

    sub = command(_diagnose, "tell whether this host needs dctcp-ext")
    _add_interval(sub, "10s", "how long to watch (default: %(default)s)")
    sub.add_argument("--json", action="store_true")

    sub = command(_enable, "switch something on, in addition to what is on")
    _add_selectors(sub)
    sub.add_argument(
        "--algorithm", type=_typed(config.algorithm), help=", ".join(ALGORITHMS)
    )
    sub.add_argument(
        "--method",
        type=_typed(config.method),
        help=f"how prefixes choose it: {', '.join(config.METHODS)}",
    )
    sub.add_argument(
        "--credit-rate",
        type=_typed(units.megabits),
        metavar="RATE",
        help="--credit, with a first guess at the link's speed; it is learned anyway",
    )
    sub.add_argument(
        "--set",
        action="append",
        default=[],
        type=_typed(_assignment),
        metavar="SYSCTL=VALUE",
        help="a sysctl under net.",
    )
    group = sub.add_argument_group("options for --dev, as in tc-dcmark(8)")
    for key, parse in DCMARK_OPTIONS.items():
        group.add_argument(f"--{key.replace('_', '-')}", type=_typed(parse))

    _add_selectors(command(_disable, "put back what was there; by default, all of it"))

    sub = command(_apply, "switch on what a file says, and nothing else")
    sub.add_argument(
        "file", nargs="?", type=Path, default=config.PATH, help="default: %(default)s"
    )
    sub.add_argument(
        "--early", action="store_true", help="leave prefixes and devices as they are"
    )

    sub = command(_mend, "follow devices, routes and cgroups that came or changed")
    sub.add_argument("--devices", action="store_true", help="only the devices")

    command(_upgrade, "replace old modules with the installed ones, without a reboot")

    sub = command(_status, "show stalls, links, marks and who holds the modules")
    formats = sub.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true")
    formats.add_argument("--prometheus", action="store_true")
    _add_interval(sub, "0", "as for check, whose findings --prometheus includes")

    sub = command(_flows, "show each connection, and what holds it back")
    sub.add_argument("--json", action="store_true")

    sub = command(_check, "look for stalls, and for the usual mistakes")
    sub.add_argument("--rate", type=_typed(units.rate), help="of the link, if known")
    sub.add_argument("--rtt", type=_typed(units.time), help="of the path, to judge K")
    _add_interval(sub, "0", "judge the counters over this time, not since boot")
    sub.add_argument("--json", action="store_true")

    sub = command(_restore_qdisc, "put back a qdisc, as a dry run's script does")
    for name in ("dev", "parent", "handle", "kind", "options"):
        sub.add_argument(name)
    return top


def _warn(message: object) -> None:
    print(f"dctcpctl: {message}", file=sys.stderr)


def main(argv: list[str]) -> int:
    top = parser()
    args = top.parse_args(argv)
    if not args.run:
        top.error("the following arguments are required: COMMAND")
    run: Callable[[Args], int] = args.run
    os.umask(0o022)  # "check" and "status" read the state without root.
    try:
        return run(args)
    except Error as error:
        _warn(error)
    except OSError as error:
        _warn(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        _warn("interrupted")
    return EXIT_ERROR
