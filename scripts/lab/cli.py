# SPDX-License-Identifier: GPL-2.0-only
"""Run tests and experiments on real kernel TCP, in guests."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys

from lab import LabError, commands


def _parser() -> argparse.ArgumentParser:
    """Make a subcommand of each module in lab.commands."""
    parser = argparse.ArgumentParser(prog="dclab", description=__doc__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"lab.commands.{found.name}")
        text = module.__doc__ or ""
        subparser = subparsers.add_parser(
            found.name.replace("_", "-"),
            help=text.partition("\n")[0].replace("%", "%%"),
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subparser)
        subparser.set_defaults(subcommand=module)
    return parser


def main() -> int:
    """Run the subcommand that the command line names."""
    args = _parser().parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        status: int = args.subcommand.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LabError, OSError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.filename:
            text = f"{error.filename}: {error.strerror}"
        print(f"dclab: {text}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("dclab: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
