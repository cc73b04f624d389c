# SPDX-License-Identifier: GPL-2.0-only
"""A receiver whose devices a test arranges itself, behind shallow 1 Gbit/s ports.

The stock senders are in SENDERS, so that enabling that prefix on the initial
namespace, which covers every other, leaves them stock.
"""

import contextlib
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dclib.net.netns import Netns, reap
from dclib.scenarios.exchanges import Exchanges
from dclib.testing import ktap, trial
from testbed import await_links

SENDERS, ADDRESS, GATEWAY = "10.2.0.0/16", "10.1.0.2", "10.1.0.1"
ENABLE = f"enable --prefix {SENDERS} --algorithm cubic_fine --credit"
CALLS, ANSWER = 47, 21_000
# What a port that is never idle takes for one answer from each.
ROUND_S = CALLS * ANSWER * 1514 / 1448 * 8 / 1e9
PLUGINS = Path("/usr/lib/cni")


@dataclass
class Host:
    ns: Netns
    addr: str
    addr6: str = ""


class Initial(Netns):
    """The namespace that the guest booted with."""

    def __init__(self):
        self.name, self.path = "node", Path("/run/netns/node")
        self._children, self._handle, self._open = [], None, True
        subprocess.run(["ip", "netns", "attach", self.name, "1"], check=True)


class Node(contextlib.ExitStack):
    """With `cabled`, the receiver has ADDRESS on the port eth0."""

    def __init__(self, *, initial=False, cabled=True):
        super().__init__()
        ktap.need_virtual_time("it fills a fast link")
        self.switch = self.enter_context(Netns("switch"))
        self.ns = self.enter_context(Initial() if initial else Netns("node"))
        self.host = Host(self.ns, ADDRESS)
        if initial:
            self.callback(self._clear)
        for ns in (self.switch, self.ns):
            ns.sysctl({"net.ipv4.ip_forward": 1})
        self.senders = [self._sender(n) for n in range(4)]
        if cabled:
            self.cable("eth0")
            self.address("eth0", "eth0")

    def _clear(self):
        self.ns.run("nft", "flush ruleset")
        for link in json.loads(self.ns.run("ip", "-json", "link").stdout):
            self.ns.run("ip", "link", "del", link["ifname"], check=False)
        time.sleep(2)  # Namespaces are freed in the background.

    def _veth(self, port, ns, dev):
        ends = f"{port} up gso_max_segs 1", f"{dev} netns {ns.name} gso_max_segs 1"
        self.switch.batch("ip", ["link add name {} type veth peer {}".format(*ends)])
        ns.batch("ip", [f"link set {dev} up"])

    def _sender(self, number):
        ns, net = self.enter_context(Netns("sender")), f"10.2.{number}"
        self._veth(f"s{number}", ns, "eth0")
        self.switch.batch("ip", [f"address add {net}.1/24 dev s{number}"])
        ns.batch("ip", [f"a add {net}.2/24 dev eth0", f"route add default via {net}.1"])
        ns.batch("tc", ["qdisc add dev eth0 root tbf rate 1gbit burst 1600 limit 10m"])
        return Host(ns, f"{net}.2")

    def cable(self, dev):
        """Both ends have this name."""
        self._veth(dev, self.ns, dev)
        self.shape(dev)

    def shape(self, dev):
        port = "tbf rate 1gbit burst 3100 limit 32768"
        self.switch.batch("tc", [f"qdisc add dev {dev} root {port}"])
        card = "netem delay 80us rate 1gbit limit 100000"
        self.ns.batch("tc", [f"qdisc add dev {dev} root {card}"])

    def address(self, dev, port):
        """The switch sends all that is not for a sender to the receiver."""
        for ns, own, name, peer in (
            (self.ns, ADDRESS, dev, GATEWAY),
            (self.switch, GATEWAY, port, ADDRESS),
        ):
            lines = f"a add {own}/24 dev {name}", f"route add default via {peer}"
            ns.batch("ip", [f"link set {name} up", *lines])
        await_links(self.ns, self.switch, *(host.ns for host in self.senders))

    def pod(self, plugin):
        """As a container runtime makes one."""
        ns = self.enter_context(Netns("pod"))
        addresses = {
            "type": "host-local",
            "subnet": "10.244.0.0/24",
            "routes": [{"dst": "0.0.0.0/0"}],
            "dataDir": f"/run/cni-{self.switch.name}",
        }
        network = {"cniVersion": "0.4.0", "name": "pods", "type": plugin}
        env = {"COMMAND": "ADD", "CONTAINERID": ns.name, "NETNS": ns.path}
        env |= {"IFNAME": "eth0", "PATH": PLUGINS}
        process = self.ns.popen(
            *("env", *(f"CNI_{key}={value}" for key, value in env.items())),
            PLUGINS / plugin,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with process.stdin, process.stdout:
            json.dump(network | {"isGateway": True, "ipam": addresses}, process.stdin)
            process.stdin.close()
            result = json.load(process.stdout)
        reap(process)
        ktap.eq(process.returncode, 0, f"the status after {result}")
        await_links(ns, self.ns)
        return Host(ns, result["ips"][0]["address"].partition("/")[0])

    def loop(self):
        return self.enter_context(Exchanges(self.host))


def stalls(loop, calls, rounds=10):
    """Of so many incasts, those that waited for a stock timeout."""
    times = [loop.round(calls, ANSWER) for _ in range(rounds)]
    ktap.note(f"ms a round: {' '.join(f'{1000 * s:.1f}' for s in times)}")
    return trial.stalls(times)


def table(ns, name):
    """The lines of a file in /proc/net whose first names the columns."""
    header, *rows = map(str.split, ns.proc_net(name).splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def ports_in_use(owner, *users):
    """The devices of `owner` whose links govern the connections of the users."""
    names = {row["link"]: row["device"] for row in table(owner, "rx_credit_links")}
    flows = (row for ns in users or [owner] for row in table(ns, "rx_credit_flows"))
    return {names.get(row["link"], "another's") for row in flows}


@contextlib.contextmanager
def meanwhile(work):
    """Repeat `work` in another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            repeating.result()
