#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""dctcpctl on a host whose routes BIRD 2 learns from two switches, by BGP."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from dclib.net.netns import Netns
from dclib.testing import ktap
from rig import (
    ROOT,
    algorithm,
    algorithms,
    cgroup_v2,
    connection,
    ctl,
    has,
    listen,
    service,
    snapshot,
    unchanged,
)

BIRD = Path(os.environ["BIRD"])
os.environ["LD_LIBRARY_PATH"] = str(BIRD / "usr/lib/x86_64-linux-gnu")

SERVER = "10.9.0.1"
ON, OFF = ["dctcp_ext"] * 2, ["cubic"] * 2
SESSION = """
protocol bgp link{n} {{
    local 10.0.{n}.{me} as 6500{me};
    neighbor 10.0.{n}.{peer} as 6500{peer};
    connect delay time 1;
    error wait time 1, 1;
    ipv4 {{ import all; export where {export}; }};
}}
"""
HOST = "protocol kernel { merge paths; ipv4 { export all; }; }" + "".join(
    SESSION.format(n=n, me=1, peer=2, export="false") for n in (1, 2)
)
# One daemon plays both switches. Only the second announces 10.0.0.0/8.
SWITCHES = (
    "protocol static world { ipv4; route 0.0.0.0/0 blackhole; }"
    "protocol static site { disabled; ipv4; route 10.0.0.0/8 blackhole; }"
    + SESSION.format(n=1, me=2, peer=1, export="net.len = 0")
    + SESSION.format(n=2, me=2, peer=1, export="true")
)


class Bird:
    def __init__(self, ns, folder, number, text):
        self.ns, self.file = ns, Path(folder, f"{number}.conf")
        self.socket = self.file.with_suffix(".ctl")
        self.file.write_text(f"router id {number}; protocol device {{}} {text}")
        self.start()

    def start(self):
        options = "-f", "-c", self.file, "-s", self.socket
        self.process = self.ns.popen(BIRD / "usr/sbin/bird", *options)

    def tell(self, command):
        self.ns.run(BIRD / "usr/sbin/birdc", "-s", self.socket, command)
        time.sleep(10)


@contextlib.contextmanager
def site():
    with (
        tempfile.TemporaryDirectory() as folder,
        Netns("host") as host,
        Netns("far") as far,
    ):
        for n in (1, 2):
            host.batch("ip", [f"link add up{n} type veth peer up{n} netns {far.name}"])
            for me, ns in enumerate((host, far), 1):
                address = f"address add 10.0.{n}.{me}/30 dev up{n}"
                ns.batch("ip", [address, f"link set up{n} addrgenmode none up"])
        far.batch("ip", [f"address add {SERVER}/32 dev lo"])
        birds = Bird(host, folder, 1, HOST), Bird(far, folder, 2, SWITCHES)
        time.sleep(10)
        ktap.eq(links(host), {"up1", "up2"}, "links at the start")
        ctl(far, "enable --prefix 10.0.0.0/8")
        with listen(far) as listener:
            yield host, *birds, listener


def links(host):
    """Those by which packets for 10.0.0.0/8 leave."""
    asked = "\n".join(f"route get 10.{n}.0.1" for n in range(9, 41))
    shown = host.run("ip", "-force", "-batch", "-", input=asked, check=False).stdout
    return set(re.findall(r" dev (\S+)", shown))


@ktap.variants("bpf", "routes")
def test_packets__go_where_bird_sends_them(method):
    def expect(wanted, stale):
        if method == "routes":
            ktap.eq("stale-route" in ctl(host, "check", None).output, stale, "stale")
            ctl(host, "enable")
        ktap.eq(links(host), wanted, "links")
        if wanted:
            ktap.eq(algorithms(host, listener, SERVER), ON)
            # This guest cannot switch BIRD's own session, if that was open before.
            report = json.loads(ctl(host, "check --json", None).output)
            for finding in report["findings"]:
                ktap.eq(finding["name"], "left-out")
                has(finding["problem"], ": bird (pid")

    with site() as (host, bird, switches, listener):
        before = snapshot(host)
        ctl(host, f"enable --prefix 10.0.0.0/8 --method {method}")
        expect({"up1", "up2"}, False)
        switches.tell("disable link2")  # drain
        expect({"up1"}, True)
        switches.tell("enable link2")
        expect({"up1", "up2"}, True)

        switches.tell("enable site")
        has(host.run("ip", "route", "show", "10.0.0.0/8").stdout, "proto bird")
        ktap.eq(links(host), {"up2"}, "links before dctcpctl has seen the new route")
        expect({"up2"}, True)
        switches.tell("disable site")  # withdraw
        expect({"up1", "up2"}, False)

        bird.tell("down")  # restart
        bird.process.wait()
        expect(set(), True)
        bird.start()
        time.sleep(10)
        expect({"up1", "up2"}, False)
        ctl(host, "disable")
        unchanged(host, before)


def test_canary__takes_the_five_commands_of_the_manual():
    page = (ROOT / "Documentation/deploying.rst").read_text().replace("\\\n", "")
    block = re.search(r":name: canary\n\n((?:   .*\n)+)", page)[1]
    install, enable, verify, show, disable = map(str.strip, block.splitlines())
    has(install, "apt install")
    # What the package holds. The modules are in the guest already.
    tools = ["make", "-s", "-C", ROOT, "-o", "tc", "-o", "bpf", "install-tools"]
    subprocess.run([*tools, "PREFIX=/usr"], check=True, capture_output=True)

    def run(line):
        return host.run("sh", "-c", f"/usr/sbin/{line}").stdout

    with (
        site() as (host, _, switches, listener),
        service("system.slice"),
        service("system.slice/web.service") as web,
    ):
        ctl(switches.ns, "disable")
        before = snapshot(host)
        run(enable)
        ktap.eq(algorithms(host, listener, SERVER), OFF, "another service")
        with web(), connection(host, listener, SERVER) as (client, _):
            ktap.eq(algorithm(client), "cubic_fine")
            ktap.eq(run(verify), "ok\n")
            has(run(show), "web.service, 1 connection so", "of 1 connections")
        unchanged(host, before)
        run(disable)
        ktap.eq(host.read_sysctl("net.rx_credit.enabled"), "0")
        with web():
            ktap.eq(algorithms(host, listener, SERVER), OFF)


if __name__ == "__main__":
    with cgroup_v2():
        ktap.main()
