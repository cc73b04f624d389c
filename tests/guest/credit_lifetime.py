#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml qemu sanitize
"""rx_credit is unloaded and switched under connections that wait for it."""

import itertools
import multiprocessing
import os
from pathlib import Path

import testbed
from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import ktap
from dclib.testing.credit import Rack, ask, fetch, finish, promptly, push, unsent

MANY = 12
SIZE = 10_000
HOST = Path("/proc/sys/net/rx_credit/enabled")


def test_unload__opens_windows_and_sends_requests():
    with Rack(rate_mbit=1) as rack:
        pushing, asking = rack.connect(MANY), rack.connect(MANY)
        push(pushing, SIZE)
        ask(asking)
        rack.exercised("held_requests")
        ktap.true(testbed.try_unload("rx_credit"), "rx_credit unloads in use")
        ktap.eq(unsent(asking), 0, "requests still held")
        rack.speed_up()
        with promptly():
            finish(pushing + asking, SIZE)
        testbed.load("rx_credit")
        rack.receiver.sysctl({"net.rx_credit.enabled": 1})
        fetch(asking, SIZE)
        rack.exercised("sockets", MANY)


def test_namespace__may_go_under_waiting_connections():
    with Rack(rate_mbit=1) as rack:
        connections = rack.connect(2 * MANY)
        push(connections[:MANY], SIZE)
        ask(connections[MANY:])
        for ends in connections:
            for sock in ends:
                sockinfo.reset(sock)
        ktap.eq(rack.counters()["governed"], 0, "governed connections")
    testbed.await_unused()


def test_cpus__share_a_link_while_it_is_switched():
    def work(cpu):
        os.sched_setaffinity(0, {cpu % os.cpu_count()})
        for _ in range(3):
            connections = rack.connect(MANY, "dctcp_ext", "dctcp_ext")
            for size in SIZE, 700, 3000:
                fetch(connections, size)
            ask(connections)
            for near, _ in connections:
                sockinfo.reset(near)

    with Rack(rate_mbit=20, stock_timers=True) as rack:
        workers = [multiprocessing.Process(target=work, args=(n,)) for n in (0, 1)]
        for worker in workers:
            worker.start()
        changes = itertools.cycle(
            [("rate_mbit", 50), ("enabled", 0), ("enabled", 1), ("rate_mbit", 20)]
        )
        for worker in workers:
            while worker.join(0.05) or worker.is_alive():
                name, value = next(changes)
                rack.receiver.sysctl({f"net.rx_credit.{name}": value})
        ktap.eq([worker.exitcode for worker in workers], [0, 0], "the workers' status")
        ktap.ge(rack.counters()["grants"], 1, "grants")
        ktap.eq(rack.counters()["sockets"], 0, "sockets with state")


def test_host__is_switched_while_namespaces_and_ports_come_and_go():
    def pods():
        for _ in range(3):
            with Rack(rate_mbit=20, enabled=False, stock_timers=True) as rack:
                connections = rack.connect(MANY)
                fetch(connections, 3000)
                for name in ("rx_credit_links", "rx_credit_flows"):
                    rack.receiver.proc_net(name)
                ask(connections)
                rack.receiver.batch("ip", ["link del eth0"])
                for sock in itertools.chain(*connections):
                    sockinfo.reset(sock)

    worker = multiprocessing.Process(target=pods)
    worker.start()
    values = itertools.cycle("1110")
    while worker.join(0.02) or worker.is_alive():
        HOST.write_text(next(values))
    ktap.eq(worker.exitcode, 0, "the worker's status")

    HOST.write_text("1")
    with Rack(enabled=False) as rack, Netns():
        connections = rack.connect(MANY)
        fetch(connections, SIZE)
        rack.exercised("sockets", MANY)
        ktap.true(testbed.try_unload("rx_credit"), "rx_credit unloads in use")
        fetch(connections, SIZE)
    testbed.load("rx_credit")


if __name__ == "__main__":
    ktap.main()
