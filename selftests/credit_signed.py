#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full
"""rx_credit and TCP-MD5, which the lab's User-Mode Linux is built without."""

import errno
import socket
import struct

from dclib.testing import ktap
from dclib.testing.credit import RECEIVER, SENDER, Rack, fetch

MANY = 12
SIZE = 10_000
TCP_MD5SIG = 14


def test_signed__segments_are_left_alone():
    def sign(sock, far):
        address = struct.pack("H2x4s", socket.AF_INET, socket.inet_aton(far))
        option = struct.pack("128s2xH4x80s", address, 3, b"key")
        try:
            sock.setsockopt(socket.IPPROTO_TCP, TCP_MD5SIG, option)
        except OSError as error:
            if error.errno == errno.ENOPROTOOPT:
                raise ktap.Skip("needs CONFIG_TCP_MD5SIG") from None
            raise
        return sock

    with Rack() as rack:
        listener = sign(rack.listen(), RECEIVER)
        sockets = (rack.open(rack.receiver, "cubic_fine") for _ in range(MANY))
        fetch([rack.join(sign(sock, SENDER), listener) for sock in sockets], SIZE)
        ktap.eq(rack.counters()["sockets"], 0, "sockets with state")
        ktap.ge(rack.counters()["signed_segments"], MANY, "signed segments")


if __name__ == "__main__":
    ktap.main()
