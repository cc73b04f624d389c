# SPDX-License-Identifier: GPL-2.0-only
"""The guest as a node with a pod, and connections that are never idle."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import threading
from unittest import mock

import testbed
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap
from rig import algorithm, cgroup_v2, check, ctl, listen, sysctl

HOST, POD = "10.0.0.1", "10.0.1.2"
PEER, PEER6, NEIGHBOUR, STRANGER = "10.9.0.2", "fd09::2", "10.9.0.3", "10.8.0.2"
# They hold neither the node's addresses nor the stranger, so the far end is left alone.
PREFIXES = "10.9.0.0/24,fd09::/64"
CHUNK = 3000


def sh(script):
    return subprocess.run(
        ["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def ip(lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


def inside(ns):
    return ns.enter() if ns else contextlib.nullcontext()


class Node(contextlib.ExitStack):
    """The initial namespace, with eth0 towards `far`, and routing for `pod`.

    All that `far` sends waits in a slow queue, so that data is always in flight.
    """

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(cgroup_v2())
            self.far = stack.enter_context(Netns("far"))
            self.pod = stack.enter_context(Netns("pod"))
            self._wire()
            stack.callback(ip, ["link del eth0", "link del pod0"])
            self.push(stack.pop_all())
        for name in ("net.ipv4.ip_forward", "net.ipv4.tcp_ecn"):
            self.callback(sysctl(name).write_text, sysctl(name).read_text())
        sysctl("net.ipv4.ip_forward").write_text("1")
        self.callback(ctl, None, "disable")
        self.listener = self.enter_context(listen(self.far, "::"))
        # Any other would refuse ECN to a SYN that is itself ECN-capable.
        sockinfo.set_algorithm(self.listener, "dctcp")
        # They outlast the traffic, even if opened after its start.
        self._sockets = self.enter_context(contextlib.ExitStack())
        self.ends, self._pairs = {}, []
        return self

    def _wire(self):
        ip(
            [
                f"link add eth0 type veth peer eth0 netns {self.far.name}",
                f"link add pod0 type veth peer eth0 netns {self.pod.name}",
                *(f"link set {dev} addrgenmode none" for dev in ("eth0", "pod0")),
                *(f"link set {dev} up" for dev in ("eth0", "pod0")),
                f"address add {HOST}/24 dev eth0",
                "address add fd00::1/64 dev eth0 nodad",
                "address add 10.0.1.1/24 dev pod0",
                *(f"route add {x} dev eth0" for x in PREFIXES.split(",")),
                f"route add {STRANGER} dev eth0",
            ]
        )
        addresses = PEER, NEIGHBOUR, STRANGER, f"{PEER6} nodad"
        self.far.batch(
            "ip",
            [
                "link set eth0 up",
                *(f"address add dev eth0 {address}" for address in addresses),
                "route add 10.0.0.0/24 dev eth0",
                f"route add {POD} via {HOST}",
                "route add fd00::/64 dev eth0",
            ],
        )
        self.far.batch(
            "tc", ["qdisc add dev eth0 root tbf rate 1mbit burst 3k limit 1m"]
        )
        self.pod.batch(
            "ip",
            [
                "link set eth0 up",
                f"address add {POD}/24 dev eth0",
                "route add default via 10.0.1.1",
            ],
        )

    def _dial(self, ns, address, listener, ecn, runs=None):
        with inside(ns):
            setting = sysctl("net.ipv4.tcp_ecn")
            setting.write_text("1" if ecn else "2")
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            client = self._sockets.enter_context(socket.socket(family))
            if runs:
                sockinfo.set_algorithm(client, runs)
            client.settimeout(testbed.PATIENCE_S)
            client.connect((address, listener.getsockname()[1]))
            setting.write_text("2")
        server = self._sockets.enter_context(listener.accept()[0])
        server.settimeout(testbed.PATIENCE_S)
        self._pairs.append((client, server))
        return client, server

    def connect(self, name, address=PEER, *, ns=None, ecn=True, runs=None):
        """Open a connection from the host, or from `ns`. `ends` gets the near end."""
        self.ends[name], _ = self._dial(ns, address, self.listener, ecn, runs)
        return self.ends[name]

    def accept(self, name, listener, address=HOST, *, ecn=True):
        _, self.ends[name] = self._dial(self.far, address, listener, ecn)
        return self.ends[name]

    def listen(self, ns=None):
        with inside(ns):
            return self.enter_context(
                socket.create_server(
                    ("::", 0), family=socket.AF_INET6, dualstack_ipv6=True
                )
            )

    def algorithms(self):
        return {name: algorithm(sock) for name, sock in self.ends.items()}

    def expect(self, expected, when):
        """These run these algorithms, and all connections go on carrying data."""
        ktap.eq(self.algorithms(), expected, when)
        self.await_rounds()

    def await_credit(self, names):
        self.await_credit_on({self.ends[name].getsockname()[1] for name in names})

    def await_credit_on(self, ports):
        def governed():
            flows = json.loads(ctl(None, "flows --json").output)["flows"]
            return ports <= {
                int(flow["local"].rpartition(":")[2])
                for flow in flows
                if flow["credit"] and flow["credit"]["link"] == "eth0"
            }

        testbed.until(governed, f"credit to govern the ports {ports}")

    def start_traffic(self, one_round=None):
        """By default, send random bytes both ways on every connection, and compare."""
        self._rounds, self._error = 0, None
        stop = self._stop = threading.Event()

        def work():
            draw = random.Random(0)
            try:
                while not stop.is_set():
                    (one_round or self._round)(draw)
                    self._rounds += 1
            except Exception as error:
                self._error = error

        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()
        self.callback(self._stop_traffic)
        self.await_rounds()

    def _stop_traffic(self):
        self._stop.set()
        self._thread.join()
        self._raise_error()

    def check(self, expected):
        """As rig.check(), in a lull, since the slow queue looks like stalls."""
        self._stop_traffic()
        for sock in (end for pair in self._pairs for end in pair):
            testbed.until(lambda s=sock: not sockinfo.tcp_info(s).unacked, "an ACK")
        text = check(None, expected, "--interval 1s")
        self.start_traffic()
        return text

    def _round(self, draw):
        # The first finds the queue empty, and so measures the bare path.
        pairs = draw.sample(self._pairs, len(self._pairs))
        sent = []
        for pair in pairs:
            for source, sink in (pair, pair[::-1]):
                start = draw.randrange(len(testbed.DATA) - CHUNK)
                sent.append((sink, testbed.DATA[start : start + CHUNK]))
                source.sendall(sent[-1][1])
        for sink, data in sent:
            testbed.expect(sink, data)

    def _raise_error(self):
        if self._error:
            raise self._error

    def await_rounds(self):
        """Wait for a round that begins after now."""
        goal = self._rounds + 2
        testbed.until(lambda: self._error or self._rounds >= goal, "traffic")
        self._raise_error()


def killed(command, owner, name, when=lambda *_: True):
    """Run dctcpctl, and kill it as it calls that function with fitting arguments."""
    if not (pid := os.fork()):
        original = getattr(owner, name)

        def fatal(*args):
            if when(*args):
                os.kill(os.getpid(), signal.SIGKILL)
            return original(*args)

        try:
            with mock.patch.object(owner, name, fatal):
                ctl(None, command)
        finally:
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    ktap.eq(status, -signal.SIGKILL, f"the end of {command}")
