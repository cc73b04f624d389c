# SPDX-License-Identifier: GPL-2.0-only
"""Give a shell, or run a command, in a guest with a fabric up.

Each host and switch is a namespace that is named by its IPv4 address.  Host
10.a.b.c is also fd00:0:a:b::c.  "dclab topo --help" describes SPEC.  If you set
a switch port down, routes move off its link, unless they are two-level.

    dclab shell fattree:k=4 -- ip netns exec 10.0.1.2 traceroute -n 10.2.0.3
    dclab shell clos:routing=bgp -- ip netns exec 10.0.0.1 birdc show route

A command, or a script on standard input, runs in virtual time.  A shell on a
terminal runs in real time, in which the guest cannot keep up with a fast link.
"""

import argparse
import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

from dclib import topo
from dclib.fabric import Fabric
from dclib.net.netns import CommandError
from dclib.net.routing import daemons
from dclib.stacks import STACKS
from lab import ROOT
from lab.measure import fabrics, report
from lab.vm import deps, guest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="such as fattree:k=4")
    parser.add_argument(
        "--stack",
        type=fabrics.stack_name,
        default="dctcp_ext",
        help="the hosts' TCP and the ports' qdisc: "
        f"{', '.join(STACKS)} (default: %(default)s)",
    )
    fabrics.add_port_arguments(parser, buffer="32kb", k="9kb")
    report.add_out_argument(parser, "the one folder whose files outlive the guest")
    # With nargs="*", argparse refuses options between SPEC and the command.
    parser.add_argument("command", nargs="+", default=[]).required = False
    parser.usage = "%(prog)s [OPTION ...] SPEC [-- COMMAND ...]"


def run(args: argparse.Namespace) -> int:
    fabrics.bootable(args.spec)
    job = {"fabric": args.spec, "port": fabrics.port(args), "stack": args.stack}
    deps.need("shell")
    options = guest.Options(
        interactive=not args.command,
        virtual_time=bool(args.command) or not os.isatty(0),
    )
    return guest.run(
        ["python3", "-m", __name__, json.dumps(job), *args.command],
        options,
        out=args.out,
        env={"PYTHONPATH": f"{ROOT}/scripts:{ROOT}/selftests"},
    )


def _reroute_until_exit(fabric: Fabric, events: socket.socket, pid: int) -> None:
    exited = os.pidfd_open(pid)
    while exited not in select.select([events, exited], [], [])[0]:
        with contextlib.suppress(OSError):  # until none is left
            while events.recv(1):
                pass
        try:
            fabric.reroute()
        except CommandError:
            # A port that went down meanwhile has left an event, and gets a new try.
            if not select.select([events], [], [], 0.01)[0]:
                raise
        except topo.SpecError as error:
            print(f"dclab: {error}", file=sys.stderr)


def _offer_birdc(fabric: Fabric) -> None:
    """Lead birdc's usual socket through /etc, which "ip netns exec" varies."""
    links = {Path("/run/bird"): Path("/etc/bird")}
    Path("/etc/bird").mkdir(exist_ok=True)
    for router in fabric.routing.routers:
        links[Path("/etc/netns", router.ns.name, "bird")] = daemons.folder(router)
    for link, target in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def _in_guest(job: str, *command: str) -> int:
    if os.isatty(0):
        print("Building the fabric. 'ip netns' will list its hosts and switches.")
    with fabrics.build(json.loads(job), ipv6=True, named=True) as fabric:
        if fabric.topology.routing == "bgp":
            _offer_birdc(fabric)
        events = fabric.link_events()
        # Ctrl-C is for the command.  A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        try:
            child = subprocess.Popen(command or ["bash", "--norc"])
        except OSError as error:
            print(f"dclab: {command[0]}: {error.strerror}", file=sys.stderr)
            return 127
        _reroute_until_exit(fabric, events, child.pid)
        status = child.wait()
        return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_in_guest(*sys.argv[1:]))
