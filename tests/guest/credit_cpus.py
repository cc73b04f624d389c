#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: uml qemu
"""rx_credit serves a socket that a system call owns, also on another CPU.

UML has one CPU, so there only the system call is put to the test.
"""

import fcntl
import sys
import termios
import time
from pathlib import Path

import testbed
from dclib.testing import ktap
from dclib.testing.credit import Rack, finish, on_cpu, promptly, push

OWN = Path("/sys/module/owner_test/parameters/own")
SIZE = 30_000


def unread(sock):
    return int.from_bytes(fcntl.ioctl(sock, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_grant__is_not_lost_to_a_system_call():
    """One socket is owned all but a few microseconds of each millisecond."""
    testbed.load("owner_test")
    with Rack() as rack:
        connections = rack.connect(12)
        busy, paced_s = connections[-1][0], rack.seconds_for(len(connections) * SIZE)
        rack.speed_up()
        with promptly(paced_s):
            with on_cpu(0):
                push(connections, SIZE)
            end = time.monotonic() + testbed.PATIENCE_S
            with on_cpu(1), OWN.open("wb", buffering=0) as own:
                while unread(busy) < SIZE and time.monotonic() < end:
                    own.write(b"%d 1000" % busy.fileno())
            finish(connections, SIZE)
        rack.exercised("deferred_updates")
        ktap.eq(rack.counters()["repeated_updates"], 0, "repeated updates")


if __name__ == "__main__":
    ktap.main()
