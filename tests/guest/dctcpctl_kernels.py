#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full oldest
"""dctcpctl where Debian's kernels differ: the BPF verifier, bonds and VRFs."""

import contextlib
import os
import socket
import subprocess

from dclib.net.netns import Netns
from dclib.testing import ktap
from rig import (
    algorithm,
    algorithms,
    cgroup_v2,
    check,
    connection,
    ctl,
    has,
    kinds,
    listen,
    pair,
    status,
)


@contextlib.contextmanager
def host_and_peer():
    """The initial namespace, which is the only one with BPF before Linux 5.15."""
    with Netns() as far:
        script = f"""
            ip link add eth0 up type veth peer eth0 netns {far.name}
            ip address add 10.0.0.1/24 dev eth0
            ip address add fd00::1/64 dev eth0 nodad
        """
        subprocess.run(["sh", "-ec", script], check=True)
        addresses = "10.0.0.2/24", "fd00::2/64 nodad"
        far.batch(
            "ip", ["link set eth0 up", *(f"a add {a} dev eth0" for a in addresses)]
        )
        try:
            yield far
        finally:
            ctl(None, "disable")
            subprocess.run(["ip", "link", "del", "eth0"], check=True)


def test_program__loads_and_chooses():
    with (
        cgroup_v2(),
        host_and_peer() as far,
        listen(far, "::") as there,
        socket.create_server(
            ("::", 5002), family=socket.AF_INET6, dualstack_ipv6=True
        ) as here,
    ):
        ktap.note(ctl(None, "enable --method bpf --prefix 10.0.0.2,fd00::2").output)
        ctl(far, "enable --method routes --prefix 10.0.0.0/24,fd00::/64")
        for network in ("10.0.0.", "fd00::"):
            ktap.eq(algorithms(far, here, f"{network}1"), ["dctcp_ext"] * 2, "incoming")
            ktap.eq(
                algorithms(None, there, f"{network}2"), ["dctcp_ext"] * 2, "outgoing"
            )
        ktap.eq(status(None)["programs"]["/"]["chosen"], 4)


def test_open_sockets__are_switched_or_else_counted():
    """Before Linux 5.15, BPF cannot switch them."""
    can = os.environ["DCLAB_GUEST"] != "qemu-5.10"

    def told(command, count):
        text = ctl(None, command).output
        sockets = f"{count} open sockets"
        if can:
            has(text, f"switched {sockets}")
        else:
            has(text, f"{sockets} cannot be switched until closed", "Linux 5.15")

    with cgroup_v2(), host_and_peer() as far, contextlib.ExitStack() as stack:
        there = stack.enter_context(listen(far))

        def opened(count):
            ends = (stack.enter_context(connection(None, there)) for _ in range(count))
            return [client for client, _ in ends]

        early = opened(2)
        told("enable --prefix 10.0.0.2 --algorithm cubic_fine", 2)
        ktap.eq(set(map(algorithm, early)), {"cubic_fine" if can else "cubic"})
        late = opened(3)
        told("disable", 5 if can else 3)
        ktap.eq(set(map(algorithm, late)), {"cubic" if can else "cubic_fine"})


def test_bond__stands_for_its_ports():
    with Netns() as ns:
        ns.batch("ip", ["link add bond0 up type bond"])
        has(ctl(ns, "enable --dev bond0", 2).output, "bond0 is a bond", "no port")
        ports = [f"link add eth{n} master bond0 type dummy" for n in range(3)]
        ns.batch("ip", [*ports[:2], "link add link bond0 name v7 up type vlan id 7"])
        has(ctl(ns, "enable --dev v7").output, "dcmark goes on eth0, eth1")
        ns.batch("ip", ports[2:])
        ctl(ns, "mend")
        marking = [qdisc["dev"] for qdisc in ns.qdiscs() if qdisc["kind"] == "dcmark"]
        ktap.eq(marking, ["eth0", "eth1", "eth2"])
        ctl(ns, "disable")
        ktap.eq(kinds(ns, "eth2"), ["noqueue"])


def test_vrf__gets_the_algorithm_by_routes():
    with pair() as (near, far), listen(far) as listener:
        for ns in (near, far):
            ctl(ns, "enable --prefix 10.0.0.0/24")
        near.batch(
            "ip", ["link add red up type vrf table 7", "link set eth0 master red"]
        )
        has(check(near, ["table-left-out"]), "table 7")
        ctl(near, "enable")
        with near.enter(), socket.socket() as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"red")
            client.connect(("10.0.0.2", listener.getsockname()[1]))
            ktap.eq(algorithm(client), "dctcp_ext")


if __name__ == "__main__":
    ktap.main()
