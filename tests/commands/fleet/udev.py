#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""The udev rule, under Debian's udevd."""

import fcntl
import json
import os
import struct
import subprocess
import time
from pathlib import Path

from dclib.testing import ktap
from rig import DCTCPCTL, ROOT, ctl

UDEV = Path(os.environ["UDEV"])
RUNS, GATE = Path("/run/mends"), Path("/run/gate")
# Stands for dctcpctl. Each run is counted, and cannot end while GATE is locked.
COUNTED = f"""\
#!/bin/sh
{DCTCPCTL} "$@"
echo >>{RUNS}
flock {GATE} true
"""
TUNSETIFF, TAP_WITH_QUEUES = 0x400454CA, 0x1102


def sh(command):
    """Run it, and wait for the events that it caused."""
    script = f"{command}; {UDEV}/bin/udevadm settle"
    return subprocess.run(
        ["sh", "-ec", script], check=True, stdout=subprocess.PIPE
    ).stdout


def add_queue(tap):
    queue = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(queue, TUNSETIFF, struct.pack("16sH22x", tap.encode(), TAP_WITH_QUEUES))
    sh("true")


def dcmarks(dev):
    shown = json.loads(sh(f"tc -json qdisc show dev {dev}"))
    return [qdisc["kind"] for qdisc in shown].count("dcmark")


def handled(dev):
    """Has udev finished with its event?"""
    return Path("/run/handled", dev).exists()


def test_device__that_comes_is_renamed_or_grows_gets_dcmark():
    ctl(None, "enable --dev lan*")
    sh("ip link add lan0 type dummy")
    ktap.eq(dcmarks("lan0"), 1, "on a new device")

    add_queue("new")
    ktap.eq(dcmarks("new"), 0, "under another name")
    sh("ip link set new name lan1 up")
    ktap.eq(dcmarks("lan1"), 1, "after a rename")
    for queues in (2, 3):
        add_queue("lan1")
        ktap.eq(dcmarks("lan1"), queues, "on more queues")

    ctl(None, "disable")
    ktap.eq(dcmarks("lan0") + dcmarks("lan1"), 0, "after disable")
    ktap.true(not Path("/run/dctcpctl/devices").exists(), "the rule still runs")


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        ktap.true(time.monotonic() < deadline, f"never {what}")
        time.sleep(0.1)


def test_events__of_one_device_merge():
    ctl(None, "enable --dev many*")
    RUNS.write_text("")
    sh("ip link add many0 numtxqueues 32 type veth peer name many1 numtxqueues 32")
    runs = len(RUNS.read_text())
    ktap.note(f"{runs} runs")
    ktap.true(1 <= runs <= 16, f"{runs} runs for 64 queues")
    ktap.true(dcmarks("many0") and dcmarks("many1"), "no dcmark")
    ctl(None, "disable")


def test_events__during_a_run_get_one_more_run():
    ctl(None, "enable --dev late*")
    RUNS.write_text("")
    names = [f"late{number}" for number in range(5)]
    with GATE.open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        for name in names:
            subprocess.run(["ip", "link", "add", name, "type", "dummy"], check=True)
            # The first run has now done its work, and has missed the others.
            wait_until(RUNS.read_text, "ran")
        wait_until(lambda: sum(map(handled, names)) == 3, "left only two events")
    sh("true")
    ktap.eq([dcmarks(name) for name in names], [1] * 5, "dcmarks")
    ktap.eq(len(RUNS.read_text()), 2, "runs")
    ctl(None, "disable")


if __name__ == "__main__":
    # As installed, but for the plugin, to which a rule of this test points.
    Path("/usr/sbin/dctcpctl").write_text(COUNTED)
    Path("/usr/sbin/dctcpctl").chmod(0o755)
    rules = Path("/run/udev/rules.d")
    rules.mkdir(parents=True)
    (rules / "00-plugin.rules").write_text(
        f'ENV{{TC_LIB_DIR}}="{os.environ["TC_LIB_DIR"]}"\n'
    )
    Path("/run/handled").mkdir()
    (rules / "99-handled.rules").write_text(
        'SUBSYSTEM=="net", RUN+="/usr/bin/touch /run/handled/%k"\n'
    )
    for rule in (ROOT / "packaging/udev").iterdir():
        (rules / rule.name).symlink_to(rule)
    subprocess.run(["modprobe", "tun"], check=True)
    daemon = ["systemd-udevd", "--resolve-names=never"]
    subprocess.Popen(daemon, executable=UDEV / "bin/udevadm")
    while not Path("/run/udev/control").exists():
        time.sleep(0.1)
    ktap.main()
