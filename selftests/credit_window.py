#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml sanitize oldest arm64
"""What rx_credit does to a connection, and that none is ever left waiting."""

import errno
import time

from dclib.net import sockinfo
from dclib.net.netns import Netns
from dclib.testing import credit, ktap
from dclib.testing.capture import Capture
from dclib.testing.credit import (
    DATA,
    MSS,
    RECEIVER,
    Rack,
    ask,
    fetch,
    finish,
    promptly,
    push,
    unsent,
)

MANY = 12
SIZE = 10_000
STOCK_TIMER_S = 0.2
PAUSE_S = 0.004  # for which rx_credit awaits servers that are all silent


def windows_of(capture):
    return credit.windows(capture.read(), RECEIVER)


def lose_updates(rack):
    """Drop the receiver's segments without data, until the filter is deleted."""
    rack.sender.batch(
        "tc",
        [
            "qdisc add dev eth0 ingress",
            "filter add dev eth0 ingress protocol ip u32"
            " match u16 52 0xffff at 2 action drop",
        ],
    )


def test_settings__start_off_in_each_namespace():
    with Rack(), Netns() as other:
        ktap.eq(other.read_sysctl("net.rx_credit.enabled"), "0", "enabled")
        ktap.eq(other.read_sysctl("net.rx_credit.rate_mbit"), "0", "rate_mbit")
        ktap.eq(set(other.counters("rx_credit").values()), {0}, "counters")


@ktap.variants(
    enabled=("enabled", (2, -1, "on")), rate=("rate_mbit", (800_001, -1, "1gbit"))
)
def test_settings__refuse_a_bad_value(setting):
    name, values = f"net.rx_credit.{setting[0]}", setting[1]
    with Rack() as rack:
        before = rack.receiver.read_sysctl(name)
        for value in values:
            try:
                rack.receiver.sysctl({name: value})
            except OSError as error:
                ktap.eq(error.errno, errno.EINVAL, f"error for {value}")
            else:
                raise ktap.Failure(f"{name}={value} was accepted")
            ktap.eq(rack.receiver.read_sysctl(name), before, name)


def test_rate__is_the_devices_unless_it_has_none():
    with Rack() as rack:
        rack.receiver.batch("ip", ["link add none0 up type dummy"])
        rack.tell(0)
        counters = rack.counters()
        ktap.eq((counters["devices"], counters["unrated_devices"]), (1, 1))
        rack.tell(10)
        counters = rack.counters()
        ktap.eq((counters["devices"], counters["unrated_devices"]), (2, 0))


@ktap.variants("cubic_fine", "reno_fine", "dctcp_ext")
def test_algorithm__of_ours_is_governed(algorithm):
    ktap.need_modules("tcp_dctcp_ext")
    with Rack() as rack:
        fetch(rack.connect(MANY, algorithm), SIZE)
        rack.exercised("held_requests")


@ktap.variants(stock=("cubic", True), off=("cubic_fine", False))
def test_others__keep_their_windows(case):
    algorithm, enabled = case
    with Rack(enabled=enabled) as rack, Capture(rack.receiver, "eth0") as capture:
        fetch(rack.connect(MANY, algorithm), SIZE)
        least = min(len(w) for series in windows_of(capture).values() for w in series)
        ktap.ge(least, 30_000, "the least window")
        ktap.eq(rack.counters()["sockets"], 0, "sockets with state")


@ktap.variants(unscaled=0, scale_7=6 << 20, scale_10=32 << 20, scale_13=256 << 20)
def test_edge__never_moves_back(most_memory):
    with Rack(rate_mbit=50) as rack, Capture(rack.receiver, "eth0") as capture:
        rack.receiver.sysctl(
            {"net.ipv4.tcp_rmem": f"4096 131072 {most_memory}"}
            if most_memory
            else {"net.ipv4.tcp_window_scaling": 0}
        )
        connections = rack.connect(MANY)
        for size in SIZE, 700, SIZE, SIZE, 3 * SIZE + 1:
            fetch(connections, size)
        push(connections, SIZE)
        finish(connections, SIZE)
        rack.receiver.sysctl({"net.rx_credit.enabled": 0})
        found = windows_of(capture)
        ktap.eq(credit.retractions(found), [], "retractions")
        ktap.ge(len(found), MANY, "connections")
        rack.exercised("grants", MANY)


def test_checksums__hold_without_offload():
    with Rack() as rack:
        for ns in rack.receiver, rack.sender:
            ns.run("ethtool", "-K", "eth0", "tx", "off", "rx", "off")
        fetch(rack.connect(MANY), SIZE)
        rack.exercised("grants", MANY)
        ktap.eq(rack.sender.snmp()["TcpInCsumErrors"], 0, "bad checksums")


def test_stock_sender__never_needs_its_persist_timer():
    """Messages are longer than foretold, and end at and around a segment."""
    with Rack(rate_mbit=100) as rack:
        connections = rack.connect(MANY)
        for size in 5000, 5000, 5000, 9000, 1448, 1448, 1448, 2896, 1, 1, 1, 1449:
            with promptly():
                fetch(connections, size)
        push(connections, SIZE)
        with promptly():
            finish(connections, SIZE)
        rack.exercised("incasts")


def test_stock_sender__goes_on_after_messages_that_fill_their_windows():
    with Rack() as rack:
        rack.receiver.sysctl({"net.ipv4.tcp_rmem": f"4096 131072 {6 << 20}"})
        connections = rack.connect(3 * MANY)
        # The first window, as the scale rounds it, and then one unit of the scale.
        for size in 2944, 128:
            push(connections, size)
            finish(connections, size)
        rack.exercised("incasts")
        time.sleep(0.5)
        rack.speed_up()
        rack.tell(1000)
        push(connections, SIZE)
        with promptly():
            finish(connections, SIZE)


def test_held_request__is_neither_resent_nor_timed():
    ktap.need_virtual_time()
    with Rack() as rack:
        rack.route("quickack 1")
        rack.speed_up()
        connections = rack.connect(MANY)
        before = [sockinfo.tcp_info(near).rto_us for near, _ in connections]
        fetch(connections, 3 * SIZE)
        rack.exercised("held_requests", MANY // 2)
        infos = [sockinfo.tcp_info(near) for near, _ in connections]
        ktap.eq(sum(info.total_retrans for info in infos), 0, "retransmissions")
        ktap.eq([info.rto_us for info in infos], before, "the RTOs")


def test_requests__without_answers_soon_pass():
    """The first might each draw two segments, at half the link's rate."""
    ktap.need_virtual_time()
    with Rack(rate_mbit=1000) as rack:
        connections = rack.connect(300)
        paced_s = 2 * rack.seconds_for(len(connections) * 2 * MSS)
        for most_s in 2 * PAUSE_S + paced_s, 0.001, 0.001:
            start = time.monotonic()
            ask(connections)
            for _, far in connections:
                far.recv(1)
            ktap.le(time.monotonic() - start, most_s, "seconds for all to arrive")
            time.sleep(0.1)


def test_slow_readers__hold_no_credit():
    ktap.need_virtual_time()
    with Rack(rate_mbit=1000) as rack:
        rack.receiver.sysctl({"net.ipv4.tcp_rmem": "4096 16384 16384"})
        stuck, readers = rack.connect(MANY), rack.connect(MANY)
        push(stuck, 10 * SIZE)
        time.sleep(0.005)
        start = time.monotonic()
        fetch(readers, 10 * SIZE)
        # The link needs 10 ms.
        ktap.le(time.monotonic() - start, 0.012, "seconds for the others")
        ktap.ge(rack.counters()["governed"], 1.5 * MANY, "governed connections")
        finish(stuck, 10 * SIZE)


def test_lost_update__is_repeated_until_routes_converge():
    ktap.need_virtual_time()
    with Rack() as rack:
        connections = rack.connect(MANY)
        rack.speed_up()
        push(connections, SIZE)
        time.sleep(0.001)
        lose_updates(rack)
        rack.tell(1000)
        time.sleep(0.05)
        rack.sender.batch("tc", ["filter del dev eth0 ingress"])
        start = time.monotonic()
        finish(connections, SIZE)
        ktap.le(time.monotonic() - start, 0.01, "seconds until all has arrived")
        rack.exercised("repeated_updates")


def test_lost_updates__are_made_up_for_by_the_persist_timer():
    with Rack(stock_timers=True) as rack:
        connections = rack.connect(MANY)
        push(connections, SIZE)
        lose_updates(rack)
        time.sleep(2 * STOCK_TIMER_S)
        rack.sender.batch("tc", ["qdisc del dev eth0 ingress"])
        finish(connections, SIZE)


def switch_off(rack, _):
    rack.receiver.sysctl({"net.rx_credit.enabled": 0})


def change_algorithm(_, connections):
    for near, _ in connections:
        sockinfo.set_algorithm(near, "cubic")


@ktap.variants(off=switch_off, algorithm=change_algorithm)
def test_leaving__opens_windows_and_sends_requests(leave):
    with Rack(rate_mbit=1) as rack:
        pushing, asking = rack.connect(MANY), rack.connect(MANY)
        # With nothing in flight, no ACK of data can open a window by chance.
        rack.speed_up()
        push(pushing, SIZE)
        time.sleep(0.01)
        ask(asking)
        rack.exercised("held_requests")
        leave(rack, pushing + asking)
        ktap.eq(unsent(asking), 0, "requests still held")
        ktap.eq(rack.counters()["sockets"], 0, "sockets with state")
        with promptly():
            finish(pushing + asking, SIZE)


def test_device__may_vanish():
    with Rack(rate_mbit=2, stock_timers=True) as rack:
        pushing, asking = rack.connect(MANY), rack.connect(MANY)
        push(pushing, SIZE)
        ask(asking)
        rack.receiver.batch("ip", ["link del eth0"])
        ktap.eq(rack.counters()["devices"], 0, "devices")
        rack.tell(100)
        rack.plug("eth1")
        rack.speed_up(100)
        finish(pushing + asking, SIZE)


def test_hold__is_bounded():
    ktap.need_virtual_time()
    with Rack(rate_mbit=1) as rack:
        connections = rack.connect(8 * MANY)
        start = time.monotonic()
        ask(connections)
        connections[-1][1].recv(1)
        ktap.le(time.monotonic() - start, 1.2, "seconds held")
        rack.exercised("hold_timeouts")


def test_short_message__does_not_wait_for_a_round_of_long_ones():
    ktap.need_virtual_time()
    with Rack(rate_mbit=1000) as rack:
        rack.receiver.sysctl({"net.ipv4.tcp_rmem": f"4096 {len(DATA)} {len(DATA)}"})
        short, *long = rack.connect(1 + 2 * MANY)
        push(long, len(DATA) // 4)
        time.sleep(0.035)
        start = time.monotonic()
        fetch([short], 1000)
        # A round of grants takes 1.2 ms.
        ktap.le(time.monotonic() - start, 0.0003, "seconds for the short message")
        rack.exercised("held_requests")


def test_vlans__share_the_link_of_their_device():
    """A request waits for the credit that another namespace has taken."""
    ktap.need_virtual_time("the request must come while the credit is out")
    with Rack(rate_mbit=1) as rack, Netns("container") as container:
        vlan = "link add link eth0 name vlan0 type vlan id 7"
        rack.sender.batch("ip", [vlan, "link set vlan0 up"])
        rack.sender.batch("ip", ["addr add 10.0.7.2/24 dev vlan0"])
        rack.receiver.batch("ip", [vlan, f"link set vlan0 netns {container.name}"])
        container.batch(
            "ip",
            [
                "link set vlan0 up",
                "addr add 10.0.7.1/24 dev vlan0",
                "route add default via 10.0.7.2",
            ],
        )
        container.sysctl({"net.rx_credit.rate_mbit": 1, "net.rx_credit.enabled": 1})
        inside = rack.join(rack.open(container, "cubic_fine"), rack.listen())
        outside = rack.connect(MANY)
        fetch([*outside, inside], 1000)
        ktap.eq(container.counters("rx_credit")["held_requests"], 1, "held requests")


def test_lone_connection__gets_its_window_back():
    ktap.need_virtual_time()
    with Rack(rate_mbit=100) as rack, Capture(rack.receiver, "eth0") as capture:
        connections = rack.connect(MANY)
        fetch(connections, SIZE)
        rack.exercised("incasts")
        time.sleep(0.1)
        fetch(connections[:1], len(DATA) // 8)
        first = next(iter(windows_of(capture).values()))
        ktap.ge(len(first[-1]), 30_000, "its last window")


def test_new_connection__offers_two_segments_until_it_asks():
    """A request on a quiet link then makes room for a sender's initial window."""
    with Rack() as rack, Capture(rack.receiver, "eth0") as capture:
        connections = rack.connect(1)
        ask(connections)
        connections[0][1].recv(1)
        *_, (syn, ack, request, *_) = windows_of(capture).values()
        ktap.eq(len(syn), 2 * 1460, "the SYN's window")
        ktap.between(len(ack), 2 * MSS, 3 * MSS, "the window after the handshake")
        ktap.ge(len(request), 10 * MSS, "the request's window")


@ktap.variants(ours=("cubic_fine", True), stock=("cubic", False))
def test_accepted_connection__offers_one_first_flight(case):
    algorithm, governed = case
    with Rack() as rack, Capture(rack.receiver, "eth0") as capture:
        with rack.open(rack.receiver, algorithm) as listener:
            listener.bind((RECEIVER, 0))
            listener.listen()
            far, near = rack.join(rack.open(rack.sender, "cubic"), listener)
        near.send(b"!")
        far.recv(1)
        syn_ack, first = [s for s in capture.read() if s.src[0] == RECEIVER][:2]
        ktap.eq(syn_ack.window == 10 * 1460, governed, f"{syn_ack.window} is narrow")
        ktap.ge(first.window << syn_ack.wscale, syn_ack.window, "the next window")


if __name__ == "__main__":
    ktap.main()
