# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""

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

from . import ALGORITHMS, DEFAULT_SYSCTL, Error, check, config, plan, status, units
from .config import DCMARK_OPTIONS, Config
from .state import State, locked
from .system import read_sysctl

Args = argparse.Namespace
T = TypeVar("T")

EXIT_FINDINGS = 1
EXIT_ERROR = 2


def _change(args: Args, edit: Callable[[Config], Config]) -> int:
    """Bring the system to an edited copy of what is enabled now."""
    if not args.dry_run and os.geteuid():
        raise Error("changing settings needs root; --dry-run does not")
    with contextlib.nullcontext() if args.dry_run else locked():
        state = State.load()
        wanted = edit(copy.deepcopy(state.config))
        if args.dry_run:
            steps, _ = plan.plan(wanted, state)
        else:
            steps = plan.carry_out(wanted, state)
    # A comment keeps a dry run's output fit for a shell.
    verdict = "# " * args.dry_run + ("changed" if steps else "unchanged")
    print(*plan.script(steps), verdict, sep="\n")
    return 0


def _enable(args: Args) -> int:
    given = vars(args)
    options = {key: given[key] for key in DCMARK_OPTIONS if given[key]}
    if options and not args.dev:
        raise Error(f"--{next(iter(options)).replace('_', '-')} needs --dev")

    def edit(wanted: Config) -> Config:
        wanted.algorithm = args.algorithm or wanted.algorithm
        wanted.default |= args.default
        wanted.prefixes = list(dict.fromkeys(wanted.prefixes + args.prefix))
        wanted.sysctls.update(args.set)
        for dev in args.dev:
            wanted.devices.setdefault(dev, {}).update(options)
        if args.algorithm and not (wanted.default or wanted.prefixes):
            raise Error("--algorithm needs --prefix or --default")
        if wanted == Config():
            raise Error("say what to enable: --prefix, --default, --dev or --set")
        return wanted

    return _change(args, edit)


def _disable(args: Args) -> int:
    def edit(wanted: Config) -> Config:
        if not (args.default or args.prefix or args.dev):
            return Config()
        on = [*wanted.prefixes, *wanted.devices]
        known = ", ".join(on) or "no prefix and no device"
        for name in {*args.prefix, *args.dev} - {*on}:
            _warn(f"{name} was not enabled by that name; enabled are: {known}")
        wanted.default &= not args.default
        wanted.prefixes = [each for each in wanted.prefixes if each not in args.prefix]
        for dev in args.dev:
            wanted.devices.pop(dev, None)
        return wanted

    result = _change(args, edit)
    default = read_sysctl(DEFAULT_SYSCTL)
    if default in ALGORITHMS and not State.load().config.default:
        _warn(f"{default} stays the default: dctcpctl did not set {DEFAULT_SYSCTL}")
    return result


def _apply(args: Args) -> int:
    wanted = config.read(args.file)
    if args.early:
        return _change(
            args,
            lambda now: dataclasses.replace(
                wanted, prefixes=now.prefixes, devices=now.devices
            ),
        )
    return _change(args, lambda _: wanted)


def _status(args: Args) -> int:
    report = status.collect(with_holders=not args.prometheus)
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        render = status.prometheus if args.prometheus else status.text
        print(*render(report), sep="\n")
    return 0


def _check(args: Args) -> int:
    found = check.findings(check.Link(args.rate, args.rtt), args.interval / 1e6)
    for finding in found:
        print(f"{finding.name}: {finding.problem}\n  {finding.cure}")
    if not found:
        print("ok")
    return EXIT_FINDINGS if found else 0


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
    parser.add_argument(
        "--prefix",
        action="extend",
        default=[],
        type=_typed(config.prefixes),
        help="connections with these addresses, through their routes",
    )
    parser.add_argument(
        "--default", action="store_true", help="every connection of this namespace"
    )
    parser.add_argument(
        "--dev", action="append", default=[], help="dcmark on this device"
    )


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="dctcpctl",
        description="Switch dctcp-ext on and off, and tell whether it is working.",
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Args], int], summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__[1:], help=summary, description=summary)
        sub.set_defaults(run=run)
        if run in (_enable, _disable, _apply):
            sub.add_argument(
                "-n", "--dry-run", action="store_true", help="only print the commands"
            )
        return sub

    sub = command(_enable, "switch something on, in addition to what is on")
    _add_selectors(sub)
    sub.add_argument(
        "--algorithm", type=_typed(config.algorithm), help=", ".join(ALGORITHMS)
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
        "--early", action="store_true", help="leave routes and devices as they are"
    )

    sub = command(_status, "show flows, timeouts, marks and who holds the modules")
    formats = sub.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true")
    formats.add_argument("--prometheus", action="store_true")

    sub = command(_check, "look for the usual mistakes")
    sub.add_argument("--rate", type=_typed(units.rate), help="of the link, to judge K")
    sub.add_argument("--rtt", type=_typed(units.time), help="of the path, to judge K")
    sub.add_argument(
        "--interval",
        type=_typed(units.time),
        default=0,
        help="judge the counters over this time, such as 10s, not since boot",
    )
    return top


def _warn(message: object) -> None:
    print(f"dctcpctl: {message}", file=sys.stderr)


def main(argv: list[str]) -> int:
    args = parser().parse_args(argv)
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
