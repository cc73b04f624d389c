#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml
"""What rx_credit never holds, what it costs, and which connections it covers."""

import time

from dclib.net import sockinfo
from dclib.testing import ktap
from dclib.testing.capture import Capture
from dclib.testing.credit import DATA, RECEIVER, Rack, ask, fetch, finish, push, unsent

MANY = 12
SIZE = 10_000
LEASE_BYTES = 64 * 1024


def accept(rack):
    """A connection that the sender has opened."""
    with rack.open(rack.receiver, "cubic_fine") as listener:
        listener.bind((RECEIVER, 0))
        listener.listen()
        far, near = rack.join(rack.open(rack.sender, "cubic"), listener)
    return near, far


def request(rack):
    (ends,) = rack.connect(1)
    fetch([ends], SIZE)
    return ends, 1


def reply(rack):
    ends = accept(rack)
    push([ends], SIZE)
    finish([ends], SIZE)
    return ends, 1


def larger_than_its_answer(rack):
    (ends,) = rack.connect(1)
    fetch([ends], 100)
    return ends, 200


def with_data_unread(rack):
    ends, size = request(rack)
    push([ends], 1)
    return ends, size


def before_a_reset(rack):
    ends, size = request(rack)
    sockinfo.reset_on_close(ends[0])
    return ends, size


@ktap.variants(
    request=(request, True),
    reply=(reply, False),
    larger_than_its_answer=(larger_than_its_answer, False),
    with_data_unread=(with_data_unread, False),
    before_a_reset=(before_a_reset, False),
)
def test_hold__is_only_for_a_request_that_can_wait(case):
    prepare, held = case
    with Rack() as rack:
        ends, size = prepare(rack)
        crowd = rack.connect(MANY)
        time.sleep(0.1)
        ask(crowd)
        ktap.ge(unsent(crowd), MANY // 2, "requests of the crowd that are held")
        ends[0].send(bytes(size))
        ktap.eq(unsent([ends]), size * held, "bytes held")


def carry(source, sink, rounds):
    for _ in range(rounds):
        source.sendall(DATA[:LEASE_BYTES])
        ktap.eq(len(sink.makefile("rb").read(LEASE_BYTES)), LEASE_BYTES, "bytes")


@ktap.variants(opened=lambda rack: rack.connect(1)[0], accepted=accept)
def test_lock__is_never_taken_for_a_flow_that_only_sends(connect):
    with Rack(rate_mbit=1000) as rack:
        near, far = connect(rack)
        for _ in range(4):
            carry(near, far, 4)
            time.sleep(0.01)
        ktap.eq(rack.counters()["governed"], 1, "connections under credit")
        ktap.eq(rack.counters()["locked_segments"], 0, "locked segments")


def test_lock__is_taken_once_in_64_kb_of_a_lone_download():
    with Rack(rate_mbit=1000) as rack:
        ((near, far),) = rack.connect(1)
        leases = 32
        carry(far, near, leases)
        locked = rack.counters()["locked_segments"]
        ktap.between(locked, leases // 2, leases * 3 // 2, "locked segments")


def test_device__without_a_speed_is_covered():
    with Rack() as rack:
        rack.receiver.batch(
            "ip", ["link add none0 up type dummy", "route add default dev none0"]
        )
        rack.tell(0)
        with Capture(rack.receiver, "none0") as capture:
            near = rack.open(rack.receiver, "cubic_fine")
            near.setblocking(False)
            near.connect_ex(("10.0.1.2", 80))
            (syn,) = capture.read()
        rack.exercised("unrated_devices")
        ktap.eq(syn.window, 2 * 1460, "the SYN's window")


if __name__ == "__main__":
    ktap.main()
