#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: sanitize
"""Send dcmark random and damaged netlink options while it holds packets.

A refusal must give a reason and change nothing. What is accepted must be in
range, and must be what is then in force. FUZZ_SEED and FUZZ_ROUNDS set the run.
"""

import collections
import os
import random
import socket
import struct
import sys
import time

from dclib import ktap
from dclib.dcmark import Wire, frame
from dclib.netns import Netns
from dclib.packet import Ecn

SEED = int(os.environ.get("FUZZ_SEED", "1"))
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "4000"))

RTM_NEWQDISC, RTM_DELQDISC, RTM_GETQDISC = 36, 37, 38
NLM_F_REQUEST, NLM_F_ACK, NLM_F_ECHO, NLM_F_CREATE = 1, 4, 8, 0x400
SOL_NETLINK, NETLINK_CAP_ACK, NETLINK_EXT_ACK = 270, 10, 11
NLMSGERR_ATTR_MSG, NLA_F_NESTED = 1, 0x8000
TCA_KIND, TCA_OPTIONS, TC_H_ROOT = 1, 2, 0xFFFFFFFF
HEADER = struct.Struct("IHHII")
TCMSG = struct.Struct("4xiIII")

# By type, from include/uapi/dcmark.h: the width, and the range of a value in force.
OPTIONS = {
    2: (4, 64, 1 << 30),  # limit
    3: (4, 1, 10**6),
    4: (4, 0, 1 << 30),  # threshold
    5: (4, 0, 10**6),
    6: (4, 64, 1 << 30),  # nonect_limit
    7: (4, 1, 10**6),
    8: (8, 1000, 125 * 10**9),  # rate
    9: (4, 1, 10**6),  # rtt
    10: (1, 0, 1),  # split_gso
    11: (4, 1, (1 << 32) - 1),  # pool
    12: (4, 64, 1 << 30),  # pool_size
    13: (4, 1 << 9, 1 << 23),  # pool_alpha
}
PAD, POOL = 1, 11


def attribute(kind, payload):
    return (
        struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)
    )


def attributes(data):
    found = {}
    while data:
        size, kind = struct.unpack_from("HH", data)
        found[kind & ~NLA_F_NESTED] = data[4:size]
        data = data[size + -size % 4 :]
    return found


def random_value(rng, kind):
    width, least, most = OPTIONS[kind]
    if kind == POOL:
        return rng.choice((0, 1, 1, 2, most))
    if rng.random() < 0.3:
        edges = (0, 1, least - 1, least, most, most + 1, -1, 1 << (8 * width - 1))
        return rng.choice(edges) % (1 << 8 * width)
    return min(most, least + rng.getrandbits(rng.randint(1, most.bit_length())))


def random_request(rng):
    """Return TCA_OPTIONS, and the values that it sets, or None if it is damaged."""
    kinds = rng.sample(list(OPTIONS), rng.choice((0, 1, 1, 1, 2, 2, 3, 6)))
    values = {kind: random_value(rng, kind) for kind in kinds}
    body = bytearray().join(
        attribute(kind, value.to_bytes(OPTIONS[kind][0], sys.byteorder))
        for kind, value in values.items()
    )
    flag = NLA_F_NESTED
    match rng.randrange(20):
        case 0:
            body += attribute(rng.randrange(20), rng.randbytes(rng.randrange(12)))
        case 1 if body:
            body[rng.randrange(len(body))] ^= 1 << rng.randrange(8)
        case 2 if body:
            del body[rng.randrange(len(body)) :]
        case 3:
            body = rng.randbytes(rng.randrange(64))
        case 4:
            flag = 0
        case _:
            return attribute(TCA_OPTIONS | flag, body), values
    return attribute(TCA_OPTIONS | flag, body), None


class Qdisc:
    """The root qdisc of a device, by raw netlink."""

    def __init__(self, wire):
        with wire.ns.enter():
            self.sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
            index = socket.if_nametoindex(wire.dev)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_CAP_ACK, 1)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_EXT_ACK, 1)
        self.tcmsg = TCMSG.pack(index, 0, TC_H_ROOT, 0)

    def ask(self, kind, flags, body=b""):
        size = HEADER.size + TCMSG.size + len(body)
        header = HEADER.pack(size, kind, NLM_F_REQUEST | flags, 0, 0)
        self.sock.send(header + self.tcmsg + body)
        return self.sock.recv(1 << 16)[HEADER.size :]

    def set(self, options):
        """Add or change. Return the error number and the kernel's message."""
        body = attribute(TCA_KIND, b"dcmark\0") + options
        reply = self.ask(RTM_NEWQDISC, NLM_F_ACK | NLM_F_CREATE, body)
        message = attributes(reply[4 + HEADER.size :]).get(NLMSGERR_ATTR_MSG, b"")
        return -struct.unpack_from("i", reply)[0], message.decode().rstrip("\0")

    def delete(self):
        self.ask(RTM_DELQDISC, NLM_F_ACK)

    def options(self):
        found = attributes(self.ask(RTM_GETQDISC, NLM_F_ECHO)[TCMSG.size :])
        return {
            kind: int.from_bytes(value, sys.byteorder)
            for kind, value in attributes(found.get(TCA_OPTIONS, b"")).items()
            if kind != PAD
        }


def try_request(qdisc, request, values):
    before = qdisc.options()
    error, message = qdisc.set(request)
    after = qdisc.options()
    if error:
        ktap.true(message, f"{request.hex()}: error {error} came with no reason")
        ktap.eq(after, before, f"options after {request.hex()} was refused")
        return message
    for kind, value in after.items():
        ktap.between(value, *OPTIONS[kind][1:], f"{request.hex()}: option {kind}")
    for kind, value in (values or {}).items():
        ktap.eq(after.get(kind, 0), value, f"{request.hex()}: option {kind}")
    return "accepted"


def test_options__are_applied_whole_or_not_at_all():
    ktap.note(f"seed {SEED}, {ROUNDS} rounds")
    rng = random.Random(SEED)
    frames = [frame(64), frame(ecn=Ecn.NOT_ECT), frame(500, ipv6=True, segments=5)]
    outcomes = collections.Counter()
    with Netns("fuzz") as ns, Wire(ns, "port0") as one, Wire(ns, "port1") as other:
        qdiscs = {wire: Qdisc(wire) for wire in (one, other)}
        for _ in range(ROUNDS):
            wire, qdisc = rng.choice(list(qdiscs.items()))
            outcomes[try_request(qdisc, *random_request(rng))] += 1
            wire.send(rng.choice(frames), rng.randrange(3))
            if rng.random() < 0.05:
                qdisc.delete()
            if rng.random() < 0.1:
                time.sleep(0.0002)
        for qdisc in qdiscs.values():
            qdisc.sock.close()
    for outcome, count in outcomes.most_common():
        ktap.note(f"{count:6} {outcome}")
    ktap.between(outcomes["accepted"] / ROUNDS, 0.2, 0.8, "share accepted")


if __name__ == "__main__":
    ktap.main()
