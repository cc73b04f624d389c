#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full oldest
"""Segments that come back from an NFQUEUE, which the lab's own kernels lack."""

import contextlib
import shutil
import socket
import struct
import threading

from dclib.net import rtnl
from dclib.testing import ktap
from dclib.testing.credit import Rack, fetch
from dclib.testing.priority import classes

# From linux/netfilter/nfnetlink_queue.h.
NETLINK_NETFILTER = 12
PACKET, VERDICT, CONFIG = 0x300, 0x301, 0x302
PACKET_HEADER, VERDICT_HEADER, CONFIG_COMMAND, CONFIG_PARAMS = 1, 2, 1, 2
BIND = b"\1\0\0\0"
COPY_META = b"\0\0\0\0\1"
ACCEPT = b"\0\0\0\1"
HEADER = struct.Struct("IHH12x")  # with an empty nfgenmsg, which means queue 0


@contextlib.contextmanager
def queued(ns, priority):
    """Meanwhile pass all that `ns` sends through this process."""

    def send(kind, attributes):
        body = rtnl.pack(attributes)
        sock.send(HEADER.pack(HEADER.size + len(body), kind, 1) + body)

    def accept_all():
        while not done.is_set():
            with contextlib.suppress(socket.timeout):
                header = rtnl.unpack(sock.recv(1 << 16)[HEADER.size :])[PACKET_HEADER]
                send(VERDICT, {VERDICT_HEADER: ACCEPT + header[:4]})

    with ns.enter():
        sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    done, thread = threading.Event(), threading.Thread(target=accept_all)
    with sock:
        sock.settimeout(0.1)
        send(CONFIG, {CONFIG_COMMAND: BIND, CONFIG_PARAMS: COPY_META})
        chain = f"type filter hook output priority {priority}; ip protocol tcp queue;"
        ns.run("nft", f"table ip test {{ chain c {{ {chain} }}; }}")
        thread.start()
        try:
            yield
        finally:
            ns.run("nft", "delete table ip test")  # or no connection could close
            done.set()
            thread.join()


@ktap.variants(before=(-(2**31), False), after=(0, True))
def test_queue__before_the_hooks_has_them_leave_segments_alone(case):
    """A segment comes back without its socket's lock."""
    priority, hooked = case
    ktap.need_modules("tx_priority", "nfnetlink_queue", "nft_queue")
    if not shutil.which("nft"):
        raise ktap.Skip("nft is not installed")
    with Rack() as rack:
        rack.receiver.sysctl(classes())
        # First, or credit could take the queue's delay for a wide-area path.
        connections = rack.connect(4)
        with queued(rack.receiver, priority):
            earlier = rack.counters()["locked_segments"]
            fetch(connections, 10_000)
            locked = rack.counters()["locked_segments"] - earlier
        marked = rack.receiver.counters("tx_priority")["class1_bytes"]
        ktap.eq(marked > 0, hooked, "requests were marked")
        ktap.eq(locked > 0, hooked, "credit was given")


if __name__ == "__main__":
    ktap.main()
