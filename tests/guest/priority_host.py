#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize
"""tx_priority with what a host sets: its lists, its default algorithm, and BPF."""

import contextlib
import socket
import subprocess
from pathlib import Path

import testbed
from dclib import dctcpctl
from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.capture import Capture
from dclib.testing.packet import Flag
from dclib.testing.priority import (
    DSCP,
    FIRST,
    LAST,
    LIMITS,
    LONG,
    classes,
    marking_peer,
    marks,
    message,
)
from rig import allowing
from testbed import Pair

HOST = Path("/proc/sys/net/tx_priority")
NO_LISTS = {DSCP: "", LIMITS: ""}


@contextlib.contextmanager
def host_has(dscp):
    try:
        (HOST / "dscp").write_text(dscp)
        yield
    finally:
        (HOST / "dscp").write_text("\n")


def test_namespace__follows_the_host_unless_it_has_its_own_list():
    with marking_peer(sysctl=NO_LISTS) as older:
        flow = older.connect()
        with host_has("34 18"), marking_peer(sysctl=NO_LISTS) as newer:
            ktap.eq(message(flow, LONG), 34, "in an older namespace")
            ktap.eq(message(newer.connect(), LONG), 34, "in a newer one")
            (HOST / "limits").write_text("100")
            ktap.eq(message(flow, LONG), 18, "with the host's limits")
            older.sysctl(classes())
            (HOST / "dscp").write_text("36 20")
            ktap.eq(message(flow, LONG), LAST, "with its own list")
            older.sysctl({DSCP: ""})
            ktap.eq(message(flow, LONG), 20, "without it again")
        ktap.eq(message(flow, LONG), 0, "with the host's list gone")


def test_tools__set_and_clear_the_lists():
    def shown():
        return [(HOST / name).read_text() for name in ("dscp", "limits")]

    def systemd(text):
        file.write_text(text)
        subprocess.run(["/lib/systemd/systemd-sysctl", file], check=True)

    def procps(text):
        file.write_text(text)
        subprocess.run(["sysctl", "-q", "-p", file], check=True)

    file = Path("/run/priority.conf")
    tools = (
        [procps, systemd] if Path("/lib/systemd/systemd-sysctl").exists() else [procps]
    )
    with host_has("\n"):
        for apply in tools:
            apply(f"{DSCP} = 46 26 0\n{LIMITS} = 5, 9\n")
            ktap.eq(shown(), ["46 26 0\n", "5 9\n"], apply.__name__)
            apply(f"{DSCP} = ,\n")
            ktap.eq(shown(), ["\n", "\n"], apply.__name__)


def test_listener__goes_by_the_default_that_its_children_get():
    default = "net.ipv4.tcp_congestion_control"
    with allowing("cubic_fine"), marking_peer() as peer:
        for before, after, dscp in (
            ("reno", "cubic_fine", FIRST),
            ("cubic_fine", "reno", 0),
        ):
            peer.sysctl({default: before})
            flow = peer.flow(peer.new_socket(None))
            flow.sock.listen()
            peer.sysctl({default: after})
            flow.send_syn(Flag(0))
            ktap.eq(flow.expect().dscp, dscp, f"the SYN-ACK under {after}")


def test_listener__may_be_gone_with_its_module_when_a_synack_is_resent():
    """Only Fast Open's request outlives its listener."""
    with marking_peer(sysctl={"net.ipv4.tcp_fastopen": 0x607}) as peer:
        flow = peer.flow(peer.new_socket("dctcp_ext"))
        with flow.sock as listener:
            listener.listen()
            flow.send_syn(Flag(0), 10)
            ktap.eq(flow.expect().dscp, FIRST, "the first SYN-ACK")
            child = listener.accept()[0]
        with child:
            child.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
            testbed.until(lambda: testbed.try_unload("tcp_dctcp_ext"), "the unload")
            again = flow.expect()
            flow.ack(0)
            sockinfo.reset(child)
    testbed.load()
    ktap.eq((Flag.SYN in again.flags, again.dscp), (True, 0), "the second")


def test_bpf__connections_are_marked_but_for_the_synack():
    """dctcpctl's program chooses a server's algorithm as the handshake ends."""
    with Pair() as pair, contextlib.ExitStack() as stack:
        for ns in pair.near, pair.far:
            ns.sysctl(classes())
            stack.enter_context(dctcpctl.credit(ns, "dctcp_ext", 0))
        capture = stack.enter_context(Capture(pair.near, "eth0"))
        near, far = pair.connect("cubic")
        testbed.carry(far, near)
        syn, synack, *rest = marks(capture.read())
        ktap.eq((syn, synack, 0 in rest), (FIRST, 0, False))


if __name__ == "__main__":
    ktap.main()
