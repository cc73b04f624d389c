# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of everyday traffic share: a star, and plain sockets on it."""

import contextlib
import itertools
import socket
import time

from dclib.net import sockinfo
from dclib.scenarios import bottleneck, long_flows
from dclib.stacks import STACKS
from dclib.testing import ktap

MS = 1000  # in microseconds
ROOMY = long_flows.LINK
SHALLOW = bottleneck.Link(threshold=15000)
NO_SACK = {"net.ipv4.tcp_sack": 0}
NO_TIMESTAMPS = {"net.ipv4.tcp_timestamps": 0}

both_algorithms = ktap.variants("dctcp_ext", "cubic_fine")
tcp_options = ktap.variants(usual={}, no_sack=NO_SACK, no_timestamps=NO_TIMESTAMPS)


class Network(contextlib.ExitStack):
    """A star whose hosts all run one stack. Its sockets end with it."""

    def __init__(self, stack, senders=1, link=ROOMY, sysctls=None, **options):
        super().__init__()
        ktap.need_virtual_time()
        stack = STACKS[stack].with_sysctls(sysctls or {})
        self.star = self.enter_context(bottleneck.star(link, stack, senders, **options))
        self.receiver, self.senders = self.star.receiver, self.star.senders
        self.sender = self.senders[0]

    def run_instead(self, stack, hosts):
        STACKS[stack].apply(self.star.fabric, hosts)

    def adopt(self, sock):
        self.callback(sockinfo.reset, sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def socket(self, host):
        family = socket.AF_INET6 if self.star.fabric.ipv6 else socket.AF_INET
        with host.ns.enter():
            return self.adopt(socket.socket(family))

    def listen(self, host):
        listener = self.socket(host)
        listener.bind((host.addr6 if self.star.fabric.ipv6 else host.addr, 0))
        listener.listen()
        return listener

    def connect(self, count=1, target=None):
        """(near, far) for each connection. The near ends are dealt over the senders.

        With another target than the receiver, they are all on the first sender.
        """
        hosts = itertools.cycle([self.sender] if target else self.senders)
        pairs = []
        with self.listen(target or self.receiver) as listener:
            for host in itertools.islice(hosts, count):
                near = self.socket(host)
                near.connect(listener.getsockname())
                pairs.append((near, self.adopt(listener.accept()[0])))
        return pairs

    def warm(self, count=1):
        """Idle connections that have timed their path."""
        pairs = self.connect(count)
        for pair in pairs * 5:
            exchange(*pair)
        time.sleep(0.1)
        return pairs

    def delay_acks(self, ms):
        """Delay what the receiver sends from now on. A rate keeps it in order."""
        netem = f"netem delay {ms}ms rate 1gbit limit 100000"
        self.receiver.ns.batch("tc", [f"qdisc replace dev eth0 root handle 9: {netem}"])

    @contextlib.contextmanager
    def stall(self, ms):
        """What is sent within is answered this late. Nothing is lost."""
        self.delay_acks(ms)
        yield
        time.sleep(2 * ms / 1000)
        self.delay_acks(0)

    @contextlib.contextmanager
    def outage(self):
        """Meanwhile the switch drops all that is for the receiver."""
        switch, dev = self.receiver.switch.ns, self.star.port.dev
        drop = f"filter add dev {dev} egress matchall action drop"
        switch.batch("tc", [f"qdisc add dev {dev} clsact", drop])
        yield
        switch.batch("tc", [f"qdisc del dev {dev} clsact"])

    def forward_rules(self, *rules):
        """Give the switch these rules of nftables."""
        chain = "\n".join(["type filter hook forward priority 0", *rules])
        table = f"table inet test {{\nchain forward {{\n{chain}\n}}\n}}\n"
        self.receiver.switch.ns.run("nft", "-f", "-", input=table)

    def count(self, name, module="fine_rto"):
        """One of a module's counters, over all the senders."""
        return sum(host.ns.counters(module)[name] for host in self.senders)

    def snmp(self, name):
        return sum(host.ns.snmp()[name] for host in self.senders)


def deliver(source, sink, size=100):
    source.sendall(bytes(size))
    ktap.eq(len(sink.recv(size, socket.MSG_WAITALL)), size, "bytes that arrived")


def exchange(near, far):
    deliver(near, far)
    deliver(far, near)


def resent(pairs):
    """The segments that the near ends have retransmitted."""
    return sum(sockinfo.tcp_info(near).total_retrans for near, _ in pairs)


def resent_percent(result):
    return 100 * result["retransmitted_bytes"] / result["bytes"]


def at_most(got, most, what):
    ktap.note(f"{what}: {got:.4g}")
    ktap.le(got, most, what)


def at_least(got, least, what):
    ktap.note(f"{what}: {got:.4g}")
    ktap.ge(got, least, what)
