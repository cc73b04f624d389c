#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: full
"""dctcpctl leaves no host half on, and switching off always works."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path
from unittest import mock

from ctl import CREDIT_SYSCTL, Error, change, sockops, state
from dclib.testing import ktap
from rig import allowing, cgroup_v2, check, ctl, has, pair, service, snapshot

EVERYTHING = (
    "enable --prefix 10.0.0.0/8,10.0.0.0/24 --credit --default --dev eth0 "
    "--set net.fine_rto.min_us=900 --method"
)


def picture(ns):
    with ns.enter():
        programs = {name: x.words for name, x in sockops.all_attached().items()}
    return snapshot(ns), ns.read_sysctl(CREDIT_SYSCTL), programs


@contextlib.contextmanager
def host():
    with allowing("dctcp_ext", "cubic_fine"), pair(2) as (ns, _):
        ns.batch("tc", ["qdisc add dev eth0 root handle 5: pfifo limit 77"])
        ns.batch("ip", ["route add default via 10.0.0.2"])
        yield ns


def killed(ns, command, moment):
    """Was the command killed? There is a moment before each step or write."""
    moments = itertools.count()

    def mortal(function):
        def call(*args, **options):
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            function(*args, **options)

        return call

    if not (child := os.fork()):
        try:
            change.execute, state.write = mortal(change.execute), mortal(state.write)
            ctl(ns, command)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    ktap.true(status in (0, signal.SIGKILL), f"{command} failed")
    return bool(status)


@ktap.variants("bpf", "routes")
@ktap.variants(
    enable=(False, EVERYTHING),
    change=(True, "enable --algorithm cubic_fine --dev eth0 --limit 99p --method"),
    disable=(True, "disable"),
)
def test_kill__at_each_step_is_followed_by_a_whole_disable(method, case):
    enabled, command = case
    command += f" {method}" * command.endswith("--method")
    with host() as ns:
        before = picture(ns)
        for moment in itertools.count():
            if enabled:
                ctl(ns, f"{EVERYTHING} {method}")
            was_killed = killed(ns, command, moment)
            ctl(ns, "disable")
            ktap.eq(picture(ns), before, f"after a kill at moment {moment}")
            with ns.enter():
                ktap.true(not state.State.exists(), "the state is left")
            if not was_killed:
                break
    ktap.ge(moment, 8, "moments")


def test_kill__is_found_by_check_and_enable_starts_again():
    with host() as ns:
        before = picture(ns)
        ktap.true(killed(ns, f"{EVERYTHING} bpf", 5), "not killed")
        has(ctl(ns, "check", 1).output, "drift: a dctcpctl command has not finished")
        has(ctl(ns, f"{EVERYTHING} bpf").output, "took back")
        check(ns, ["host-wide"])
        ctl(ns, "disable")
        ktap.eq(picture(ns), before)


def damage(text):
    return lambda path: path.write_text(text)


@ktap.variants(
    removed=("bpf", Path.unlink),
    cut_short=("bpf", damage('{"version": 3, "con')),
    of_routes=("routes", damage("")),
    wrong_type=("bpf", damage('{"version": 3, "config": {}, "sysctls": 7}')),
)
def test_state__that_is_lost_does_not_keep_anything_on(case):
    method, harm = case
    with allowing("dctcp_ext"), pair(2) as (ns, _), service("web"):
        ns.batch("ip", ["route add default via 10.0.0.2"])
        before = picture(ns)
        ctl(ns, f"enable --prefix 10.0.0.0/8 --credit --default --method {method}")
        ctl(ns, "enable --dev eth0")
        if method == "bpf":
            ctl(ns, "enable --prefix 11.0.0.0/8 --cgroup web")
        with ns.enter():
            harm(state.path())
        if harm is not Path.unlink:
            has(ctl(ns, "enable", 2).output, "Run 'dctcpctl disable'")
        has(ctl(ns, "disable").output, "going by what is in force")
        ktap.eq(picture(ns), before)
        ktap.eq(ctl(ns, "disable").lines, ["unchanged"])


def test_state__that_was_removed_and_begun_anew_leaves_no_program():
    with pair() as (ns, _), service("web"):
        before = picture(ns)
        ctl(ns, "enable --prefix 11.0.0.0/8 --cgroup web")
        with ns.enter():
            state.path().unlink()
        ctl(ns, "enable --prefix 10.0.0.0/8")
        ctl(ns, "disable")
        ktap.eq(picture(ns), before)


@contextlib.contextmanager
def own_run():
    state.DIRECTORY.mkdir(exist_ok=True)
    mount = "mount", "-t", "tmpfs", "-o", "size=64k", "none", state.DIRECTORY
    subprocess.run(mount, check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", state.DIRECTORY], check=True)


def fill():
    with contextlib.suppress(OSError):
        (state.DIRECTORY / "filler").write_bytes(bytes(1 << 20))


def remount(mode="ro"):
    subprocess.run(["mount", "-o", f"remount,{mode}", state.DIRECTORY], check=True)


@ktap.variants(full=fill, read_only=remount)
def test_run__that_cannot_be_written_stops_only_switching_on(spoil):
    with own_run(), host() as ns:
        before = picture(ns)
        ctl(ns, f"{EVERYTHING} bpf")
        spoil()
        whole = picture(ns)
        refused = ctl(ns, "enable --prefix 11.0.0.0/8", 2).output
        has(refused, "cannot write", "Nothing was changed")
        ktap.eq(picture(ns), whole)
        said = ctl(ns, "disable --credit").output
        ktap.eq(ns.read_sysctl(CREDIT_SYSCTL), "0")
        if spoil is fill:
            ktap.eq(said.splitlines(), [f"sysctl -w {CREDIT_SYSCTL}=0", "changed"])
            check(ns, ["host-wide"])
        else:
            has(said, "Read-only file system; run this again")
        ctl(ns, "disable")
        ktap.eq(picture(ns), before)


def test_disable__goes_on_past_a_failure_and_tries_again_next_time():
    execute = change.execute

    def failing(command):
        if "detach" in command:
            raise Error("not now")
        execute(command)

    with host() as ns:
        before = picture(ns)
        ctl(ns, f"{EVERYTHING} bpf")
        with mock.patch.object(change, "execute", failing):
            has(ctl(ns, "disable", 2).output, "not now")
        ktap.eq(picture(ns)[:2], before[:2])
        ctl(ns, "disable")
        ktap.eq(picture(ns), before)


def test_disable__of_credit_holds_whoever_switched_it_on():
    with pair() as (ns, _):
        ns.sysctl({CREDIT_SYSCTL: 1})
        ktap.eq(ctl(ns, "disable").lines, ["unchanged"])
        ctl(ns, "disable --credit")
        ktap.eq(ns.read_sysctl(CREDIT_SYSCTL), "0")


if __name__ == "__main__":
    with cgroup_v2():
        ktap.main()
