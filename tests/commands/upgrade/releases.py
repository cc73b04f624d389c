#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""dctcpctl takes over from an earlier release, whose modules are loaded and in use."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from unittest import mock

import testbed
from busy import NEIGHBOUR, PEER6, POD, PREFIXES, STRANGER, Node, killed, sh
from ctl import (
    ALLOWED_SYSCTL,
    CREDIT_SYSCTL,
    DEFAULT_SYSCTL,
    RELEASE,
    change,
    modules,
    sockops,
    state,
    system,
)
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap
from rig import DCTCPCTL, algorithm, allowing, apply, ctl, has, sysctl

FIRST, SECOND, NO_MODULES = (
    Path(os.environ[name]) for name in ("FIRST", "SECOND", "NO_MODULES")
)
INSTALLED = Path("/lib/modules", os.uname().release)
NEW = INSTALLED.readlink()
MIN_US, SHIFT_G = "net.fine_rto.min_us", "net.dctcp_ext.shift_g"


def install(tree=None):
    """The modules of that tree, or else of this one."""
    INSTALLED.unlink()
    INSTALLED.symlink_to(tree / INSTALLED.relative_to("/") if tree else NEW)


def old_ctl(tree, command):
    env = os.environ | {"TC_LIB_DIR": str(tree / "sch_dcmark/tc"), "PYTHONPATH": ""}
    argv = [tree / "scripts/dctcpctl", *command.split()]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    ktap.eq(done.returncode, 0, f"status of the old {command}:\n{done.stderr}")


def builds():
    return {name: modules.loaded(name) for name in modules.references()}


def are_new(names):
    ktap.eq(builds(), {name: modules.installed(name) for name in names}, "modules")
    ktap.eq({build.version for build in builds().values()}, {RELEASE})


def settings(node):
    """All that an upgrade must keep, in the host and in the pod."""
    found = {"allowed": set(sysctl(ALLOWED_SYSCTL).read_text().split())}
    for name, ns in {"host": None, "pod": node.pod}.items():
        with ns.enter() if ns else contextlib.nullcontext():
            names = DEFAULT_SYSCTL, MIN_US, SHIFT_G, CREDIT_SYSCTL
            found |= {f"{name} {key}": system.read_sysctl(key) for key in names}
            shown = json.loads(sh("tc -j qdisc show"))
        found[f"{name} qdiscs"] = [
            [qdisc.get(key) for key in ("dev", "kind", "handle", "options")]
            for qdisc in shown
        ]
    return found


def routes():
    return sh("ip -d route; ip -d -6 route").replace(" linkdown", "")


@contextlib.contextmanager
def old_node(tree):
    """A node with that release installed. Afterwards no module is loaded."""
    install(tree)
    try:
        with Node() as node:
            yield node
    finally:
        install()
        testbed.unload()


def put_to_use(node, tree):
    """Enable with the old tool, and use the modules by hand as well."""
    node.connect("early", runs="reno")
    credit = "--credit" if tree is SECOND else ""
    old_ctl(
        tree,
        f"enable --prefix {PREFIXES} {credit} --set {MIN_US}=3000 "
        "--dev eth0 --threshold 33p",
    )
    sysctl(SHIFT_G).write_text("5")
    with allowing("dctcp_ext"):
        node.pod.sysctl({DEFAULT_SYSCTL: "dctcp_ext", MIN_US: 4000})
    node.callback(node.pod.sysctl, {DEFAULT_SYSCTL: "cubic"})
    node.pod.batch("tc", ["qdisc add dev eth0 root handle 7: dcmark threshold 44p"])
    node.connect("ipv4")
    node.connect("ipv6", PEER6)
    node.connect("by hand", STRANGER, runs="reno_fine")
    node.connect("outside", STRANGER)
    node.connect("pod", STRANGER, ns=node.pod)
    node.ends["pod's listener"] = node.listen(node.pod)
    running = dict.fromkeys(node.ends, "dctcp_ext")
    running |= {"early": "reno", "by hand": "reno_fine", "outside": "cubic"}
    node.start_traffic()
    node.expect(running, "under the old release")
    return running


@ktap.variants(d0c6e8e=FIRST, c841d97=SECOND)
def test_upgrade__keeps_connections_and_settings(tree):
    with old_node(tree) as node:
        sh("tc qdisc add dev eth0 root handle 5: pfifo limit 777")
        untouched, bare = settings(node), routes()
        running = put_to_use(node, tree)
        old, kept, config = builds(), settings(node), state.State.load().config
        ktap.eq(config.prefixes, PREFIXES.split(","), "the old state's prefixes")

        install()
        has(ctl(None, "check", 1).output, "stale-modules: ", "dctcpctl upgrade")
        has(ctl(None, "status").output, "of another release", "dctcpctl upgrade")
        has(ctl(None, "status --prometheus").output, 'name="stale-modules"} 1')
        has(ctl(None, "upgrade --dry-run").output, "rmmod ", "modprobe ")
        ktap.eq(builds(), old, "modules after a dry run")
        ktap.note(sh(f"{DCTCPCTL} upgrade 2>&1"))
        are_new(old)
        has(ctl(None, "status").output, "by the kernel's timer")
        ktap.true(builds()["fine_rto"] != old["fine_rto"], "the builds are the same")
        running["early"] = "dctcp_ext"
        node.expect(running, "after the upgrade")
        ktap.eq(settings(node), kept, "settings")
        ktap.eq(state.State.load().config, config, "what is enabled")
        ktap.eq(algorithm(node.connect("later")), "dctcp_ext", "a new connection")
        if config.credit:
            node.await_credit(["early", "ipv4", "ipv6", "later"])
        node.check([])
        ktap.eq(ctl(None, "upgrade").lines, ["unchanged"])

        ctl(None, "disable")
        back = {"early": "reno", "ipv4": "cubic", "ipv6": "cubic", "later": "cubic"}
        node.expect(running | back, "after disable")
        with Netns() as fresh:
            untouched[f"host {MIN_US}"] = fresh.read_sysctl(MIN_US)
        untouched[f"host {SHIFT_G}"] = "5"
        untouched[f"host {CREDIT_SYSCTL}"] = "0" if config.credit else None
        pods = {key: value for key, value in kept.items() if key.startswith("pod")}
        ktap.eq(settings(node), untouched | pods, "settings after disable")
        ktap.eq(routes(), bare, "routes")
        ktap.eq(sockops.all_attached(), {}, "BPF programs")
        ktap.true(not state.State.exists(), "the state is left")


@ktap.variants(d0c6e8e=FIRST, c841d97=SECOND)
def test_apply__loads_credit_though_old_modules_are_loaded(tree):
    with old_node(tree) as node:
        old_ctl(tree, f"enable --prefix {PREFIXES}")
        node.connect("open")
        node.start_traffic()
        install()
        ctl(None, "disable")
        node.expect({"open": "cubic"}, "after disable")
        ktap.true("fine_rto" in modules.stale(), "the old fine_rto is gone")
        apply(None, f"prefix = {PREFIXES}\ncredit = yes")
        are_new(["fine_rto", "tcp_dctcp_ext", "rx_credit"])
        node.expect({"open": "dctcp_ext"}, "after apply")
        node.await_credit(["open"])


def test_default__covers_what_is_opened_while_no_module_is_loaded():
    with old_node(FIRST) as node, allowing():
        old_ctl(FIRST, "enable --default")
        node.pod.sysctl({DEFAULT_SYSCTL: "dctcp_ext"})
        node.callback(node.pod.sysctl, {DEFAULT_SYSCTL: "cubic"})
        node.ends["listener"] = node.listen()
        listener = node.ends["pod's listener"] = node.listen(node.pod)
        node.accept("accepted", node.ends["listener"])
        node.start_traffic()
        kept = settings(node)
        install()

        def meanwhile(command, execute=change.execute):
            if command[0] == "modprobe":
                ktap.eq(builds(), {}, "modules")
                node.connect("host", ecn=False)
                node.accept("pod", listener, POD)
                node.await_rounds()
            execute(command)

        with mock.patch.object(change, "execute", meanwhile):
            ctl(None, "upgrade")
        are_new(["fine_rto", "tcp_dctcp_ext"])
        running = dict.fromkeys(node.ends, "dctcp_ext") | {"host": "cubic_fine"}
        node.expect(running, "after the upgrade")
        ktap.eq(settings(node), kept, "settings")
        ctl(None, "disable")


def test_not_installed__is_refused_before_any_change():
    with old_node(FIRST) as node:
        old_ctl(FIRST, f"enable --prefix {PREFIXES}")
        node.connect("open")
        old, before = builds(), (routes(), state.path().read_text())
        for tree in (FIRST, NO_MODULES):
            install(tree)
            for command in ("upgrade", "enable --credit"):
                with mock.patch.object(change, "execute") as execute:
                    output = ctl(None, command, 2).output
                has(output, f"fine_rto {RELEASE} is not installed for this kernel")
                ktap.eq(execute.mock_calls, [], "commands")
        ktap.eq((routes(), state.path().read_text()), before)
        ktap.eq(builds(), old, "modules")
        ktap.eq(node.algorithms(), {"open": "dctcp_ext"})


def test_failed_load__is_named_and_finished_once_mended():
    block = Path("/etc/modprobe.d/block.conf")
    with old_node(FIRST) as node:
        sh("modprobe tcp_dctcp_ext")
        sysctl(MIN_US).write_text("3000")
        node.connect("by hand", runs="dctcp_ext")
        node.start_traffic()
        kept = settings(node)
        install()
        block.parent.mkdir(exist_ok=True)
        block.write_text("install fine_rto /bin/false\n")
        try:
            output = ctl(None, "upgrade", 2).output
        finally:
            block.unlink()
        has(output, "the new modules do not load", "modprobe -a fine_rto")
        node.expect({"by hand": "cubic"}, "without modules")
        ctl(None, "upgrade")
        are_new(["fine_rto", "tcp_dctcp_ext"])
        node.expect({"by hand": "dctcp_ext"}, "after the upgrade")
        ktap.eq(settings(node), kept, "settings")


def test_holder__is_named_and_everything_stays_on():
    with old_node(SECOND) as node:
        running = put_to_use(node, SECOND)
        sh(f"ip route add {NEIGHBOUR} dev eth0 congctl lock cubic_fine")
        with (
            socket.create_connection((NEIGHBOUR, node.listener.getsockname()[1])),
            node.listener.accept()[0],
            socket.socket() as idle,
        ):
            sockinfo.set_algorithm(idle, "dctcp_ext")
            old, kept = builds(), (settings(node), routes())
            install()
            me = system.process(os.getpid())
            has(
                ctl(None, "upgrade", 2).output,
                "the old modules stay loaded",
                f"fine_rto is held by 1 socket of {me} in this namespace",
                "tcp_dctcp_ext is held by a socket that is not connected, "
                f"perhaps of {me}",
            )
            ktap.eq(builds(), old, "modules")
            ktap.eq((settings(node), routes()), kept, "settings")
            node.expect(running, "after the refusal")
            ktap.eq(algorithm(node.connect("later")), "dctcp_ext", "a new connection")


def test_kill__is_recovered_by_the_next_command():
    def running_one(program):
        return change, "execute", lambda command: command[0] == program

    with old_node(SECOND) as node:
        running = put_to_use(node, SECOND)
        old, kept = builds(), settings(node)
        install()
        for program in ("tc", "rmmod", "modprobe"):
            killed("upgrade", *running_one(program))
            ktap.eq(builds(), {} if program == "modprobe" else old, "modules")
            node.await_rounds()
            has(ctl(None, "mend").output, "took back an earlier command")
            node.expect(running, f"after a kill at {program}")
            ktap.eq(settings(node), kept, f"settings after a kill at {program}")
            ktap.eq(list(sockops.all_attached()), ["/"], "BPF programs")
        are_new(old)
        ktap.eq(algorithm(node.connect("later")), "dctcp_ext", "a new connection")


if __name__ == "__main__":
    ktap.main()
