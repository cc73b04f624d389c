# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import copy
import dataclasses
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from . import (
    ALGORITHMS,
    DEFAULT_SYSCTL,
    MODULES,
    RELEASE,
    Error,
    check,
    config,
    devices,
    diagnose,
    observe,
    plan,
    qdiscs,
    sockops,
    status,
    units,
)
from .config import DCMARK_OPTIONS, Config
from .marking import Given
from .plan import Aim
from .state import State, locked
from .steps import script
from .system import read_sysctl

Args = argparse.Namespace
T = TypeVar("T")

EXIT_FINDINGS = 1
EXIT_ERROR = 2


def _change(args: Args, aim: Aim, edit: Callable[[State], Config]) -> int:
    """Bring the system to an edited copy of what is enabled now."""
    if not args.dry_run and os.geteuid():
        raise Error("changing settings needs root; --dry-run does not")
    with contextlib.nullcontext() if args.dry_run else locked():
        state = State.load()
        wanted = edit(copy.deepcopy(state))
        wanted.validate()
        if args.dry_run:
            done, _ = plan.plan(wanted, state, aim)
        else:
            done = plan.carry_out(wanted, state, aim)
    news = aim is Aim.ENABLE and wanted != state.config
    for message in (*wanted.doubts(), *done.notes) if news else ():
        _warn(message)
    for message in done.obstacles + done.gaps:
        _warn(message)
    # A comment keeps a dry run's output fit for a shell.
    verdict = "# " * args.dry_run + ("changed" if done.steps else "unchanged")
    print(*script(done.steps), verdict, sep="\n")
    return EXIT_ERROR if done.obstacles and aim is Aim.KEEP else 0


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

    result = _change(args, Aim.KEEP, edit)
    default = read_sysctl(DEFAULT_SYSCTL)
    if default in ALGORITHMS and not State.load().config.default:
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


def _restore_qdisc(args: Args) -> int:
    qdiscs.restore(args.dev, args.parent, args.handle, args.kind, args.options)
    return 0


def _status(args: Args) -> int:
    if args.interval and not args.prometheus:
        raise Error("--interval needs --prometheus")
    if args.prometheus:
        found = check.findings(Given(), args.interval / 1e6, owners=False)
        lines = status.prometheus(status.collect(with_holders=False), found)
    else:
        report = status.collect(with_holders=True)
        lines = [json.dumps(report, indent=2)] if args.json else status.text(report)
    print(*lines, sep="\n")
    return 0


def _check(args: Args) -> int:
    found = check.findings(Given(args.rate, args.rtt), args.interval / 1e6, owners=True)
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
    lines = [json.dumps(report, indent=2)] if args.json else diagnose.text(report)
    print(*lines, sep="\n")
    return EXIT_FINDINGS if report["needed"] else 0


def _version(_: Args) -> int:
    print(f"dctcpctl {RELEASE}")
    loaded = observe.versions()
    for module in MODULES:
        print(module, loaded.get(module, "not loaded"))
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
        if run in (_enable, _disable, _apply, _mend):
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

    sub = command(_status, "show flows, timeouts, marks and who holds the modules")
    formats = sub.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true")
    formats.add_argument("--prometheus", action="store_true")
    _add_interval(sub, "0", "as for check, whose findings --prometheus includes")

    sub = command(_check, "look for the usual mistakes")
    sub.add_argument("--rate", type=_typed(units.rate), help="of the link, to judge K")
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
    try:
        return run(args)
    except Error as error:
        _warn(error)
    except OSError as error:
        _warn(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        _warn("interrupted")
    return EXIT_ERROR
