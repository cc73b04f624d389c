#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""dctcpctl check and status, with each mistake staged and then cured."""

import os
import re
import subprocess
import time
from unittest import mock

from ctl import DEFAULT_SYSCTL, MODULES, RELEASE, findings
from ctl.state import State
from dclib import topo
from dclib.fabric import Fabric, Port, Queue
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap
from dclib.testing.credit import Rack, ask
from dclib.traffic import Traffic, towards
from rig import allowing, check, connection, ctl, has, listen, pair, scrape, status


def test_check__can_read_the_state_without_root():
    with pair() as (ns, _):
        os.umask(0o077)
        ctl(ns, "enable --prefix 10.0.0.0/24")
        with ns.enter():
            os.seteuid(65534)
            try:
                ktap.eq(State.load().config.prefixes, ["10.0.0.0/24"])
            finally:
                os.seteuid(0)


def test_check__host_that_is_off():
    with allowing("dctcp_ext"), pair() as (ns, _):
        has(ctl(ns, "check", 1).output, "off: ", "\n  Run 'dctcpctl enable")
        ctl(ns, "enable --prefix 10.0.0.0/24")
        ktap.eq(ctl(ns, "check").output, "ok\n")


def test_check__router_that_only_marks():
    with pair() as (ns, _):
        ns.batch("tc", ["qdisc add dev eth0 root dcmark"])
        ns.sysctl({"net.fine_rto.enabled": 0})
        check(ns, [])


@ktap.variants(enabled=0, min_us=500_000)
def test_check__timer_that_is_off(value):
    name = "net.fine_rto." + ("min_us" if value else "enabled")
    with pair() as (near, far), listen(far) as listener:
        for ns in (near, far):
            ctl(ns, "enable --prefix 10.0.0.0/24")
        with connection(near, listener):
            ktap.le(status(near)["rto_us"]["max"], 1000, "RTO")
            near.sysctl({name: value})
            has(check(near, ["timer-off"]), name)
            ktap.between(status(near)["rto_us"]["max"], 200_000, 210_000, "RTO")
            exported = scrape(near)
    for each in findings.NAMES:
        ktap.eq(exported["dctcp_ext_finding", each], each == "timer-off", each)


def test_check__default_beside_a_prefix():
    with allowing("dctcp_ext"), pair() as (ns, _):
        ctl(ns, "enable --prefix 10.0.0.0/24")
        ns.sysctl({DEFAULT_SYSCTL: "dctcp_ext"})
        has(check(ns, ["host-wide"]), "10.0.0.0/24", "sysctl.d")
        ns.sysctl({DEFAULT_SYSCTL: "cubic"})
        has(ctl(ns, "enable --default").output, "the prefixes limit nothing")
        has(check(ns, ["host-wide"]), "disable --default")
        ctl(ns, "disable --default")
        check(ns, [])


def test_check__beside_hfsc_whose_json_is_broken():
    with pair() as (ns, _):
        ns.batch(
            "tc",
            [
                "qdisc add dev eth0 root handle 1: hfsc default 1",
                "class add dev eth0 parent 1: classid 1:1 hfsc sc rate 100mbit",
                "qdisc add dev eth0 parent 1:1 dcmark limit 9p threshold 9p",
            ],
        )
        ctl(ns, "enable --dev lo")
        ktap.eq(sorted(status(ns)["devices"]), ["eth0", "lo"])
        has(check(ns, ["threshold-large"]), "eth0")
        ctl(ns, "disable")


def test_check__one_sided():
    with pair() as (near, far), listen(far) as listener:
        ctl(near, "enable --prefix 10.0.0.0/24")
        with connection(near, listener):
            has(check(near, ["one-sided"]), "10.0.0.2")
            ktap.eq(status(near)["flows"]["dctcp_ext_reno"], 1)
        time.sleep(0.1)
        has(check(near, ["one-sided"]), "1 of 1 connections")
        check(near, [], "--interval 10ms")
        ktap.eq(scrape(near)["dctcp_ext_finding", "one-sided"], 1)
        ktap.eq(scrape(near, "--interval 10ms")["dctcp_ext_finding", "one-sided"], 0)

        ctl(far, "enable --prefix 10.0.0.0/24")
        with connection(near, listener):
            check(near, [])


def test_check__old_listener():
    with allowing("dctcp_ext"), pair() as (near, far):
        with listen(far) as old, listen(far, "127.0.0.1", 25):
            ctl(near, "enable --default")
            ctl(far, "enable --default")
            has(check(far, ["old-listener"]), f"pid {os.getpid()}", "0.0.0.0:5001")
            with connection(near, old):
                ktap.eq(status(near)["flows"]["dctcp_ext_reno"], 1, "in fallback")
        time.sleep(0.1)
        with listen(far, port=5002) as new, connection(near, new):
            check(far, [])


def test_check__route_that_lost_congctl():
    with pair() as (ns, _):
        ctl(ns, "enable --prefix 10.0.0.0/24,fd00::/64")
        ns.batch("ip", ["route change 10.0.0.0/24 dev eth0 rto_min 5ms"])
        has(check(ns, ["drift"]), "10.0.0.0/24")
        ctl(ns, "enable")
        has(ns.run("ip", "route").stdout, "rto_min lock 5ms congctl dctcp_ext")
        check(ns, [])


def test_check__queue_that_lost_dcmark():
    with pair(2) as (ns, _):
        ctl(ns, "enable --prefix 10.0.0.0/24 --dev eth0")
        ns.batch("tc", ["qdisc replace dev eth0 parent dc:2 pfifo"])
        check(ns, ["drift"])
        ctl(ns, "enable")
        check(ns, [])


@ktap.variants(
    droptail=(Queue.DROPTAIL, ["loss-without-marks"]), marking=(Queue.DCMARK, [])
)
def test_check__loss_without_marks(case):
    queue, expected = case
    with Fabric(topo.parse("star:hosts=3"), Port(rate=10**8, queue=queue)) as fabric:
        receiver, *senders = fabric.hosts
        fabric.route_options("congctl dctcp_ext")
        # dcmark on the sender does not help: the queue builds at the switch.
        senders[0].ns.batch("tc", ["qdisc replace dev eth0 root dcmark"])
        with Traffic(senders) as traffic:
            pairs = towards(receiver, senders)
            traffic.long(pairs, flows=6, duration_us=150_000).result()
        ktap.note(senders[0].ns.counters("dctcp_ext"))
        check(senders[0].ns, expected)


@ktap.variants(
    wrong_rule=("ip ecn != not-ect ip ecn set ce", 1, ["marks-without-queue"]),
    two_flows=("counter", 2, []),
    many_flows=("counter", 40, []),
)
def test_check__marks_without_a_queue(case):
    rule, flows, expected = case
    chain = f"chain qos {{ type filter hook forward priority 0; {rule}; }}"
    with Fabric(topo.parse("star:hosts=3"), Port()) as fabric:
        receiver, *senders = fabric.hosts
        fabric.route_options("congctl dctcp_ext")
        fabric.port_to(receiver).ns.run("nft", f"table ip qos {{ {chain}; }}")
        with Traffic(senders) as traffic:
            pairs = towards(receiver, senders[:flows])
            traffic.long(pairs, flows=flows, duration_us=40_000).result()
        ktap.note(senders[0].ns.counters("dctcp_ext"))
        check(senders[0].ns, expected)


def test_check__kernel_timeouts():
    with pair() as (near, far), listen(far) as listener:
        for ns in (near, far):
            ctl(ns, "enable --prefix 10.0.0.0/24")
        with connection(near, listener) as (client, server):
            check(near, [])
            far.batch("ip", ["address flush dev eth0"])
            client.send(b"?")
            time.sleep(30)  # The next is then more than 20 s away.
            count = near.counters("fine_rto")["kernel_timeouts"]
            has(check(near, ["kernel-timeouts"]), f"{count} timeouts")
            has(ctl(near, "status").output, f"{count} by the kernel's timer")
            ktap.eq(scrape(near)["fine_rto_kernel_timeouts_total",], count)
            sockinfo.reset(client)
            sockinfo.reset(server)


def test_check__credit_on_a_device_with_no_speed():
    with Netns() as ns:
        ns.batch("ip", ["link add eth0 up type dummy", "route add default dev eth0"])
        ctl(ns, "enable --prefix 10.0.0.0/8 --credit")
        check(ns, [])
        ktap.eq(scrape(ns)["rx_credit_unrated_devices",], 1, "unrated devices")
        ctl(ns, "enable --credit-rate 2.5gbit")
        check(ns, [])
        has(ctl(ns, "status").output, "link      eth0: 2500 Mbit/s, as set")
        exported = scrape(ns)
        ktap.eq(
            [exported[n,] for n in ("dctcp_ext_credit_enabled", "rx_credit_devices")],
            [1, 1],
        )
        ns.sysctl({"net.rx_credit.enabled": 0})
        check(ns, ["drift"])
        ctl(ns, "enable")
        ctl(ns, "disable --credit")
        ktap.eq(status(ns)["credit"], {"enabled": False, "rate_mbit": 0})


@ktap.variants(
    right=("1gbit", 6 << 20, []),
    too_low=("100mbit", 6 << 20, []),
    too_high=("25gbit", 6 << 20, []),
    huge_buffers=("1gbit", 128 << 20, ["credit-coarse"]),
)
def test_check__credit_under_incast(case):
    rate, rmem, expected = case
    with Fabric(topo.parse("star:hosts=4"), Port(queue=Queue.DROPTAIL)) as fabric:
        receiver, *senders = fabric.hosts
        receiver.ns.sysctl({"net.ipv4.tcp_rmem": f"4096 131072 {rmem}"})
        command = "enable --algorithm cubic_fine --default --credit-rate"
        with allowing("cubic_fine"):
            ctl(receiver.ns, f"{command} {rate}")
        with Traffic(senders) as traffic:
            traffic.incast(towards(receiver, senders), senders=47, rounds=10).result()
        ktap.note(receiver.ns.counters("rx_credit"))
        check(receiver.ns, expected)


def test_check__credit_for_more_than_the_link_carries():
    with Rack(rate_mbit=1) as rack:
        ask(rack.connect(100))
        time.sleep(1.2)
        has(check(rack.receiver, ["credit-slow"]), "ask for less")


def test_check__credit_on_a_lossy_path():
    with Fabric(topo.parse("star:hosts=4"), Port(queue=Queue.DROPTAIL)) as fabric:
        receiver, *senders = fabric.hosts
        with allowing("cubic_fine"):
            ctl(receiver.ns, "enable --algorithm cubic_fine --default --credit")
        for sender in senders:
            fabric.set_path(sender, loss=0.05)
        with Traffic(senders) as traffic:
            traffic.incast(towards(receiver, senders), senders=47, rounds=10).result()
        has(check(receiver.ns, ["credit-losses"]), "faulty link")


@ktap.variants(
    below_a_packet=("threshold 1000b", "--rate 1gbit", "threshold-small"),
    small=("rate 10gbit threshold 3p", "--rtt 100us", "threshold-small"),
    own_rtt=("rate 10gbit rtt 1ms threshold 20p", "", "threshold-small"),
    large=("rate 1gbit threshold 500p", "--rtt 100us", "threshold-large"),
    for_any_path=("rate 100mbit threshold 500p", "", "threshold-large"),
    at_the_limit=("limit 20p threshold 20p", "", "threshold-large"),
    usual_1g=("rate 1gbit threshold 20p", "--rtt 100us", None),
    usual_10g=("threshold 65p", "--rate 10gbit --rtt 100us", None),
    derived=("rate 10gbit rtt 200us", "", None),
)
def test_check__threshold(case):
    qdisc, options, finding = case
    with pair() as (ns, _):
        ns.batch("ip", ["route add 10.9.0.0/16 dev eth0 congctl dctcp_ext"])
        ns.batch("tc", [f"qdisc add dev eth0 root dcmark {qdisc}"])
        check(ns, [finding] if finding else [], options)


def test_check__threshold_by_the_link_speed_and_the_flows_rtt():
    with pair() as (near, far), listen(far) as listener:
        far.batch("tc", ["qdisc add dev eth0 root netem delay 1ms"])
        ctl(far, "enable --prefix 10.0.0.0/24")
        ctl(near, "enable --prefix 10.0.0.0/24 --dev eth0 --threshold 20p")
        with connection(near, listener):
            done = near.run(
                *("ip", "netns", "exec", near.name, "dctcpctl", "check"), check=False
            )
        ktap.eq(done.returncode, 1, done.stdout + done.stderr)
        has(done.stdout, "threshold-small", "10000 Mbit/s and a round trip of 10")


def test_check__missing_plugin():
    with pair() as (ns, _):
        ctl(ns, "enable --prefix 10.0.0.0/24 --dev eth0 --threshold 20p")
        with mock.patch.dict(os.environ, TC_LIB_DIR="/nonexistent"):
            has(check(ns, ["no-plugin"]), "q_dcmark.so")
            has(ctl(ns, "enable --dev eth0", 2).output, "q_dcmark.so")
            has(ctl(ns, "status").output, "eth0: dcmark", "q_dcmark.so")
            ctl(ns, "disable")
        ktap.eq(ns.qdisc("eth0")["kind"], "noqueue")


def test_status__agrees_with_the_kernel():
    with Fabric(topo.parse("star:hosts=2"), Port(), host_rate=10**10) as fabric:
        receiver, sender = fabric.hosts
        fabric.route_options("congctl dctcp_ext")
        with Traffic([sender]) as traffic:
            traffic.incast([(sender, receiver)], senders=40, rounds=1).result()
        with (
            listen(receiver.ns) as listener,
            connection(sender.ns, listener, receiver.addr),
        ):
            time.sleep(0.1)
            report, text = status(sender.ns), ctl(sender.ns, "status").output
            samples = scrape(sender.ns)
            timer = sender.ns.counters("fine_rto")
            flows = map(str.split, sender.ns.proc_net("fine_rto_flows").splitlines())
            rto_us = int(dict(zip(*flows, strict=True))["rto_us"])
            alpha = re.search(r"alpha:(\d+)", sender.ns.run("ss", "-ti").stdout)[1]
        port = fabric.port_to(receiver)
        device, queue = status(port.ns)["devices"][port.dev], port.stats()
        switch = scrape(port.ns)

    ktap.ge(min(timer["timeouts"], queue["marks"], queue["drops"]), 1, "events")
    ktap.eq(report["flows"]["dctcp_ext"], 1, "flows")
    ktap.eq(report["counters"]["fine_rto"], timer)
    ktap.eq(report["rto_us"]["median"], rto_us)
    ktap.eq(report["alpha"]["max"], int(alpha) / 1024)
    ktap.eq((device["marks"], device["drops"]), (queue["marks"], queue["drops"]))
    spurious = timer["spurious_timeouts"]
    has(text, f"{timer['timeouts'] - spurious} real, {spurious} spurious")

    ktap.eq(samples["dctcp_ext_rto_seconds", "max"], rto_us / 1e6)
    ktap.eq(switch["dcmark_marks_total", port.dev], queue["marks"])
    ktap.eq(samples["fine_rto_timeouts_total",], timer["timeouts"])


def test_version__names_each_loaded_module():
    expected = [f"{name} {RELEASE}" for name in ("dctcpctl", *MODULES)]
    ktap.eq(ctl(None, "--version").lines, expected)


def test_status__shows_each_threshold_of_a_device():
    with pair(2) as (ns, _):
        ctl(ns, "enable --dev eth0 --threshold 20p")
        ns.batch("tc", ["qdisc change dev eth0 parent dc:2 dcmark threshold 9kb"])
        has(ctl(ns, "status").output, "20 packets", "9216 bytes")


def test_status__names_who_holds_the_modules():
    def holders(module):
        return "\n".join(status(None)["modules"][module]["holders"])

    ctl(None, "enable --default")
    with pair() as (near, far), listen(far):
        container = subprocess.Popen(["unshare", "--net", "sleep", "60"])
        time.sleep(0.1)
        ctl(None, "disable")
        ctl(near, "enable --dev eth0")
        refused = subprocess.run(["rmmod", "tcp_dctcp_ext"], capture_output=True)
        has(refused.stderr.decode(), "in use")
        has(
            holders("tcp_dctcp_ext"),
            f"default algorithm of namespace {near.name}",
            f"default algorithm of the namespace of sleep (pid {container.pid})",
            f"(pid {os.getpid()}) in namespace {far.name}",
        )
        has(holders("sch_dcmark"), f"eth0 in namespace {near.name}")
        has(ctl(None, "status").output, "held by module tcp_dctcp_ext")
        container.kill()
        container.wait()
    time.sleep(2)
    ktap.eq(holders("tcp_dctcp_ext") + holders("sch_dcmark"), "")
    subprocess.run(["rmmod", *reversed(MODULES)], check=True)
    with Netns() as ns:
        ktap.eq(ns.read_sysctl(DEFAULT_SYSCTL), "cubic")
        has(ctl(ns, "status").output, "none is loaded")
        has(ctl(ns, "--version").output, f"dctcpctl {RELEASE}", "fine_rto not loaded")
        ctl(ns, "status --prometheus")
        check(ns, ["off"])


if __name__ == "__main__":
    ktap.main()
