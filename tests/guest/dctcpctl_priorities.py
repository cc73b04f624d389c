#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""dctcpctl switches priorities and their queues on and off, and checks the path."""

import contextlib
import json
import re
import socket
import subprocess
import time
from types import SimpleNamespace
from unittest import mock

import testbed
from ctl import LIMITS_SYSCTL, PRIORITY_SYSCTL, RELEASE, change, modules, state
from dclib.net.netns import Netns
from dclib.testing import ktap
from dclib.traffic import Traffic
from node import meanwhile
from rig import (
    DCTCPCTL,
    apply,
    cable,
    check,
    connection,
    ctl,
    has,
    kinds,
    leaves,
    listen,
    pair,
    scrape,
    sent,
    snapshot,
    status,
    unchanged,
)
from testbed import await_links

ON = "enable --priorities EF,AF41,0"
SELECT = "--prefix 10.0.0.0/8,fd00::/16 --algorithm cubic_fine"
HOST, SWITCH = (f"{ON} --dev eth0 --queues {kind}" for kind in ("host", "switch"))
PEERS = {"ipv4": "10.0.2.2", "ipv6": "fd00:2::2"}


def lists(ns):
    return [ns.read_sysctl(name) for name in (PRIORITY_SYSCTL, LIMITS_SYSCTL)]


@contextlib.contextmanager
def routed():
    """A host, two routers and a peer. Each has eth0 towards the peer, and "back"."""
    with contextlib.ExitStack() as stack:
        row = [stack.enter_context(Netns("hop")) for _ in range(4)]
        for n, (left, right) in enumerate(ktap.steps(row)):
            cable(left, "eth0", right, "back")
            for ns, dev, own in ((left, "eth0", 1), (right, "back", 2)):
                to4, to6 = (
                    ("10.0.2.0/24", "fd00:2::/64") if own == 1 else ["default"] * 2
                )
                last = (n, own) == (2, 1)
                routes = [
                    f"route add {to4} via 10.0.{n}.{3 - own}",
                    f"route add {to6} via fd00:{n}::{3 - own}",
                ]
                addresses = [
                    f"address add 10.0.{n}.{own}/24 dev {dev}",
                    f"address add fd00:{n}::{own}/64 dev {dev} nodad",
                    f"address add fe80::{own}/64 dev {dev} nodad",
                ]
                ns.batch("ip", addresses + routes * (not last))
        for ns in row[1:3]:
            ns.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
        await_links(*row)
        yield row


def firewall(ns, hook, *rules):
    chain = (
        f"chain {hook} {{ type filter hook {hook} priority 0; {'; '.join(rules)}; }}"
    )
    ns.run("nft", "-f", "-", input=f"table inet test {{ {chain}; }}\n")


@ktap.variants(single=1, multi=3)
@ktap.variants(host=(HOST, "fq_codel"), switch=(SWITCH, "dcmark"))
def test_enable__is_idempotent_and_disable_restores(count, kind):
    command, leaf = kind
    with pair(count) as (ns, _):
        ns.batch("tc", ["qdisc add dev eth0 root handle 5: pfifo limit 77"])
        before = snapshot(ns)
        ns.run("sh", "-e", input=ctl(ns, f"{command} -n").output)
        tree = sorted([leaf, leaf, leaf, "htb", "htb"] * count + ["mq"] * (count > 1))
        ktap.eq((lists(ns)[0], kinds(ns)), ("46 34 0", tree), "after the script")
        ns.batch("tc", ["qdisc replace dev eth0 root handle 5: pfifo limit 77"])
        ns.sysctl({PRIORITY_SYSCTL: ""})

        ctl(ns, command)
        ktap.eq((lists(ns)[0], kinds(ns)), ("46 34 0", tree))
        ktap.eq(ctl(ns, command).lines, ["unchanged"])
        check(ns, [])
        ctl(ns, "enable --priorities 1 2 3 4 5 6 7 8")
        ktap.eq(kinds(ns).count(leaf), 8 * count, "queues")
        ctl(ns, "disable")
        unchanged(ns, before)
        ktap.eq(lists(ns), ["", ""])


def test_enable__with_a_mistake_changes_nothing():
    with pair() as (ns, _):
        ctl(ns, f"{SWITCH} --set {LIMITS_SYSCTL}=500,600")
        before = snapshot(ns), lists(ns)
        for words, cause in {
            "46": "2 to 8",
            "1,2,3,4,5,6,7,8,9": "2 to 8",
            "46 ef 0": "twice",
            "184 34 0": "TOS byte",
            "046 34 0": "octal",
            "EF AF5 0": "unknown code point",
            "46 0": "makes 3 classes",
        }.items():
            has(ctl(ns, f"enable --credit --priorities {words}", 2).output, cause)
            text = f"priorities = {words}\n[sysctl]\n{LIMITS_SYSCTL} = 1 2"
            has(apply(ns, text, status=2).output, cause)
        ktap.eq((snapshot(ns), lists(ns)), before)
        # Only the kernel refuses this, half-way through the queues.
        refused = "--dev eth0 --limit 9p --threshold 20p"
        output = ctl(
            ns, f"enable --priorities 8 0 --set {LIMITS_SYSCTL}=7 {refused}", 2
        ).output
        has(output, "threshold is above limit", "Nothing was changed")
        ktap.eq(lists(ns), before[1])
        ktap.eq(ctl(ns, "enable").lines, ["unchanged"])


def test_enable__leaves_the_tree_of_an_admin():
    with pair() as (ns, _):
        ns.batch("tc", ["qdisc add dev eth0 root handle 1: htb"])
        has(ctl(ns, HOST, 2).output, "could not put back")
        ktap.eq((kinds(ns), lists(ns)[0]), (["htb"], ""))
        ns.batch("tc", ["qdisc del dev eth0 root"])
        ctl(ns, HOST)
        own = "dev eth0 parent dc: pref 99"
        ns.batch("tc", [f"filter add {own} matchall classid dc:2"])
        has(ctl(ns, "enable --priorities 8 0", 2).output, "has filters")
        ns.batch("tc", [f"filter del {own}"])
        ctl(ns, "disable")


def test_disable__of_priorities_leaves_a_switch_marking():
    with pair() as (host, switch):
        ctl(host, f"{HOST} --credit")
        ctl(switch, f"{SWITCH} --rate 1gbit --rtt 240us --limit 90kb")
        options = [leaf["options"] for leaf in leaves(switch)]
        shared = {(x["pool"], x["pool_size"], x["threshold"]) for x in options}
        ktap.eq([each[1:] for each in shared], [(90 << 10, 10000)], "buffer and K")
        for ns in (host, switch):
            ctl(ns, "disable --priorities")
        ktap.eq((kinds(host), lists(host)), (["noqueue"], ["", ""]))
        ktap.true(status(host)["credit"]["enabled"], "credit went too")
        ktap.eq(switch.qdisc("eth0")["options"]["threshold"], 10000)
        host.sysctl({PRIORITY_SYSCTL: "8 0"})
        ctl(host, "disable --priorities")
        ktap.eq(lists(host)[0], "", "what was set by hand")


def test_apply__early_sets_the_list_and_the_rest_follows():
    text = "priorities = EF, 0\n[device eth*]\nqueues = host"
    with pair() as (ns, _):
        apply(ns, text, "--early")
        ktap.eq((lists(ns)[0], kinds(ns)), ("46 0", ["noqueue"]))
        apply(ns, text)
        ktap.eq(kinds(ns), ["fq_codel", "fq_codel", "htb"])
        apply(ns, "priorities = no")
        ktap.eq((lists(ns)[0], kinds(ns)), ("", ["noqueue"]))


def ceilings(ns):
    """The rates of the HTB classes that borrow."""
    shown = ns.run("tc", "class", "show", "dev", "eth0").stdout
    rates = re.findall(r"rate (\w+) ceil (\w+)", shown)
    return sorted(rate for rate, ceil in rates if rate != ceil)


def test_mend__follows_the_device_and_leaves_a_person_alone():
    with pair(4) as (ns, _):
        ctl(ns, HOST)
        ns.batch("tc", ["qdisc del dev eth0 root"])
        ctl(ns, "mend")
        ktap.eq(kinds(ns).count("htb"), 8, "HTBs")
        ktap.eq(ceilings(ns), [], "ceilings at an unknown speed")
        # Only with the namespace's own /sys is the speed known.
        ns.run("ip", "netns", "exec", ns.name, DCTCPCTL, "mend", "--devices")
        ktap.eq(ceilings(ns), ["8800Mbit"] * 4 + ["9Gbit"] * 4)
        ns.batch("ip", ["link set eth0 mtu 9000"])
        ktap.eq(ctl(ns, "mend").lines[-1], "changed")
        for damage in (
            "filter del dev eth0 parent 102a: pref 1",
            "filter del dev eth0 parent 102b: pref 1",
            "qdisc replace dev eth0 parent 103b:3 pfifo",
            "qdisc replace dev eth0 parent 103a:2 pfifo",
            "qdisc del dev eth0 parent 104a:2",
        ):
            ns.batch("tc", [damage])
            ktap.eq(ctl(ns, "mend").lines, ["unchanged"])
            has(check(ns, ["drift"]), "make-queues")
            ctl(ns, "enable")
            ktap.eq(ctl(ns, "enable").lines, ["unchanged"])


@ktap.variants("killed", "damaged")
def test_recovery__takes_all_back(how):
    with pair(2) as (ns, _):
        before = snapshot(ns)
        if how == "killed":
            dying = mock.patch.object(change, "_as_printed", side_effect=SystemExit)
            with dying, contextlib.suppress(SystemExit):
                ctl(ns, SWITCH)
        else:
            ctl(ns, SWITCH)
            with ns.enter():
                state.path().write_text("{")
        ktap.eq((lists(ns)[0], kinds(ns).count("htb")), ("46 34 0", 4))
        ctl(ns, "disable")
        unchanged(ns, before)
        ktap.eq(lists(ns)[0], "")


def test_state__of_a_release_without_priorities_is_read():
    with pair() as (ns, _):
        ctl(ns, "enable --dev eth0 --threshold 30p")
        with ns.enter():
            fields = json.loads(state.path().read_text())
            del fields["config"]["priorities"]
            state.path().write_text(json.dumps(fields))
        ktap.eq(ctl(ns, "enable").lines, ["unchanged"])
        ctl(ns, SWITCH)
        ktap.eq([leaf["options"]["threshold"] for leaf in leaves(ns)], [30] * 3)


def test_upgrade__keeps_the_lists_and_the_queues():
    testbed.await_unused()  # by what earlier cases left to the kernel
    with pair(2) as (ns, _):
        ctl(ns, f"{SWITCH} --set {LIMITS_SYSCTL}=500,600")
        before = snapshot(ns)
        with (
            mock.patch.object(modules, "stale", lambda: ["tx_priority"]),
            mock.patch.object(
                modules, "installed", lambda _: modules.Build(RELEASE, "")
            ),
        ):
            has(ctl(None, "upgrade").output, "rmmod", "tx_priority rx_credit fine_rto")
        ktap.eq(lists(ns), ["46 34 0", "500 600"])
        unchanged(ns, before)
        ktap.eq(ctl(ns, "enable").lines, ["unchanged"])


def test_check__finds_no_credit_and_no_module():
    with pair() as (ns, _):
        ctl(ns, f"{ON} {SELECT}")
        check(ns, ["priorities-without-credit"])
        ctl(ns, "enable --credit")
        check(ns, [])
        subprocess.run(["rmmod", "tx_priority"], check=True)
        has(check(ns, ["drift"]), "modprobe -a tx_priority")
        ctl(ns, "enable")
        ktap.eq(lists(ns)[0], "46 34 0")


def test_check__judges_k_by_the_shaper_and_the_shared_buffer():
    with Netns() as ns:
        ns.batch("ip", ["link add eth0 type bridge"])
        ctl(ns, f"{SWITCH} --rate 1gbit --limit 90kb")
        check(ns, [])
        ctl(ns, "enable --dev eth0 --threshold 80kb")
        has(check(ns, ["threshold-large"]), "drops before it marks")


def test_status__counts_what_each_class_sent():
    ktap.need_virtual_time("the class of a segment depends on when ACKs come")
    with pair() as (ns, far), listen(far) as listener:
        ctl(ns, f"{HOST} {SELECT}")
        with connection(ns, listener) as (client, server):
            client.sendall(bytes(20000))
            server.recv(20000, socket.MSG_WAITALL)
        expected = {"dscp": [46, 34, 0], "limits": [10000, 100000]}
        ktap.eq(status(ns)["priorities"], expected | {"queues": {"eth0": "host"}})
        has(ctl(ns, "status").output, "DSCP 46 for messages up to 10000 bytes")
        metrics = scrape(ns)
        ktap.eq(metrics["dctcp_ext_priority_classes",], 3)
        ktap.ge(metrics["tx_priority_class2_bytes_total",], 10000, "bytes")
        ktap.eq(metrics["rx_credit_short_first_entries_total",], 0)
        ktap.ge(sent(ns, "bytes")[1], 10000, "bytes in the second queue")


@contextlib.contextmanager
def flood(ns, *points):
    """Send 150 Mbit/s with each code point."""
    with ns.enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, 32, 1 << 28)  # SO_SNDBUFFORCE

        def send():
            for dscp in points:
                sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dscp << 2)
                sock.sendto(bytes(1458), ("10.0.0.2", 9))
            time.sleep(80e-6)

        with meanwhile(send):
            yield


@ktap.variants(
    three=((46, 34, 0), (0.88, 0.02, 0.10)),
    six=((46, 40, 34, 26, 18, 0), (0.84, 0, 0.02, 0.02, 0.02, 0.10)),
)
def test_queues__are_strict_but_starve_no_class(classes):
    """But for the second of six, which is a band of the prio."""
    points, shares = classes
    ktap.need_virtual_time("it fills a link")
    with pair() as (ns, _):
        listed = ",".join(map(str, points))
        ctl(ns, f"enable --priorities {listed} --dev eth0 --queues host --rate 100mbit")
        with flood(ns, *points):
            time.sleep(0.03)
            ktap.le(sum(sent(ns)[1:]), 5, "packets that passed the first class")
            time.sleep(0.1)  # until the ceilings have no burst left
            start = sent(ns, "bytes")
            time.sleep(0.2)
            end = sent(ns, "bytes")
        grown = [b - a for a, b in ktap.pairs(start, end)]
        for got, share in ktap.pairs(grown, shares):
            ktap.between(got / sum(grown), share - 0.005, share + 0.005, "share")


@ktap.variants(four="40,32,16,0", eight="46,40,34,32,26,18,10,0")
@ktap.variants("host", "switch")
def test_queues__do_not_reorder_a_connection(points, kind):
    """A message is demoted while its first segments wait in a more urgent queue."""
    ktap.need_virtual_time("a stalled machine retransmits")
    with routed() as (host, switch, _, peer):
        on = f"enable --priorities {points}"
        for ns in (host, peer):
            ctl(ns, f"{on} --prefix 10.0.0.0/8")
        port, limit = (host, "") if kind == "host" else (switch, "--limit 4mb")
        ctl(port, f"{on} --dev eth0 --queues {kind} --rate 1gbit {limit}")
        # A wait behind more urgent traffic can outlast the fine timer, even in order.
        host.sysctl({"net.fine_rto.min_us": 20000})
        sender = SimpleNamespace(ns=host, addr="10.0.0.1")
        receiver = SimpleNamespace(ns=peer, addr=PEERS["ipv4"])
        with Traffic([receiver]) as traffic:
            result = traffic.messages(
                [(sender, receiver)], sizes="w4", messages=300, rate="500mbit", seed=1
            ).result()
        ktap.true(result["complete"], "not all messages arrived")
        ktap.ge(min(sent(port)), 1, "packets in the least used class")
        ktap.eq(
            (peer.snmp()["TcpExtTCPOFOQueue"], host.snmp()["TcpRetransSegs"]),
            (0, 0),
            "segments out of order, and retransmitted",
        )


def test_queues__do_not_shape_without_a_rate():
    ktap.need_virtual_time()
    with pair() as (ns, _):
        ctl(ns, HOST)
        with ns.enter(), socket.socket(type=socket.SOCK_DGRAM) as sock:
            for _ in range(5000):
                sock.sendto(bytes(1458), ("10.0.0.2", 9))
        root = ns.qdisc("eth0")
        ktap.ge(root["packets"], 5000, "packets")
        ktap.eq((root["backlog"], root["drops"]), (0, 0), "backlog and drops")


def test_queues__let_a_short_message_pass_a_long_one():
    def short_message_s():
        with (
            connection(host, listener, PEERS["ipv4"]) as (long, long_sink),
            connection(host, listener, PEERS["ipv4"]) as (short, sink),
        ):
            long.setsockopt(socket.SOL_SOCKET, 32, 1 << 22)  # SO_SNDBUFFORCE
            long.sendall(bytes(1 << 20))
            with meanwhile(lambda: long_sink.recv(1 << 16)):
                time.sleep(0.02)
                start = time.monotonic()
                short.sendall(bytes(1000))
                sink.recv(1000)
                took = time.monotonic() - start
                long.shutdown(socket.SHUT_WR)
        return took

    ktap.need_virtual_time()
    with routed() as (host, switch, _, peer), listen(peer) as listener:
        ctl(switch, f"{SWITCH} --rate 100mbit --limit 1mb")
        ctl(host, f"enable {SELECT}")
        behind = short_message_s()
        ctl(host, ON)
        passing = short_message_s()
        ktap.note(f"{behind * 1e6:.0f} us without priorities, {passing * 1e6:.0f} with")
        ktap.ge(behind, 2e-3, "seconds without priorities")
        ktap.le(passing, 3e-4, "seconds with them")


def probed(ns, peer):
    """What check finds on the path, and its notes."""
    report = json.loads(ctl(ns, f"check --json --peer {peer}", None).output)
    lost = [x["problem"] for x in report["findings"] if x["name"] == "priorities-lost"]
    return "".join(lost), "".join(report["notes"])


@ktap.variants(**PEERS)
def test_path__that_clears_code_points_is_found_with_its_hop(peer):
    family, hops = "ip", "10.0.0.2 and 10.0.1.2"
    if ":" in peer:
        family, hops = "ip6", "fd00::2 and fd00:1::2"
    with routed() as (host, first, _, far):
        has(ctl(host, f"check --peer {peer}", 2).output, "none is enabled")
        ctl(host, "enable --priorities 46 40 34 32 26 18 10 0")
        ktap.eq(probed(host, peer), ("", ""))
        firewall(first, "forward", f"{family} dscp != 34 {family} dscp set 0")
        lost, _ = probed(host, peer)
        has(lost, "46 becomes 0, 40 becomes 0, 32 becomes 0", "10 becomes 0; 46")
        has(lost, f"changes between {hops}")
        # The routers still tell, if the peer answers nothing but echoes.
        firewall(far, "input", "meta l4proto udp drop")
        has(probed(host, peer)[0], f"46 changes between {hops}")


@ktap.variants(**PEERS)
def test_path__is_not_blamed_for_the_peer(peer):
    family = "ip6" if ":" in peer else "ip"
    with routed() as (host, _, _, far):
        ctl(host, ON)
        for hook, rule, note in (
            ("output", f"{family} dscp set 0", "but its echoes differ"),
            ("input", "meta l4proto udp drop", "it sends no ICMP error"),
            ("prerouting", f"{family} daddr {peer} drop", "it does not answer"),
        ):
            firewall(far, hook, rule)
            lost, notes = probed(host, peer)
            ktap.eq(lost, "", "the finding")
            has(notes, note)
        has(probed(host, "10.9.9.9")[1], "cannot probe 10.9.9.9")


if __name__ == "__main__":
    ktap.main()
