# SPDX-License-Identifier: GPL-2.0-only
"""The few rtnetlink requests that a fabric makes for each host and link.

Running ip and tc in every host would take far longer than most experiments.
Besides, tc 6.1 can neither seed netem nor give it a fraction of a microsecond.
Numbers and layouts are those of linux/rtnetlink.h and linux/pkt_sched.h.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Union

from dclib.net.netns import Netns
from dclib.net.port import MTU

Address = Union[IPv4Address, IPv6Address]
Network = Union[IPv4Network, IPv6Network]

_RTM_NEWLINK, _RTM_GETLINK, _RTM_SETLINK = 16, 18, 19
_RTM_NEWADDR, _RTM_NEWROUTE, _RTM_NEWQDISC, _RTM_GETQDISC = 20, 24, 36, 38
_RTM_GETROUTE = 26
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_NLM_F_REQUEST, _NLM_F_ACK, _NLM_F_ECHO = 1, 4, 8
_NLM_F_REPLACE, _NLM_F_CREATE, _NLM_F_DUMP = 0x100, 0x400, 0x300
NLA_F_NESTED = 0x8000
_IFF_UP, _IFF_NOARP = 1, 0x80
_IFLA_MTU = 4
_TC_H_ROOT = 0xFFFFFFFF
_HEADER = struct.Struct("IHHII")
_IFINFOMSG = struct.Struct("4xiII")
_TCMSG = struct.Struct("4xiIII")
_RTMSG = struct.Struct("BB2xBBxBI")  # family, length, table, protocol, type, flags
_RTNEXTHOP = struct.Struct("HBxi")  # size, flags, device
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_METRICS, _RTA_MULTIPATH = 1, 4, 5, 8, 9
_RT_TABLE_MAIN, _RTPROT_BOOT, _RTN_UNICAST, _RTN_UNREACHABLE = 254, 3, 1, 7
_RTNH_F_DEAD, _RTNH_F_ONLINK = 1, 4

# Without ARP a device sends to its own address. If all have the same one,
# no neighbour is ever resolved, and a cold start measures TCP alone.
MAC = "02:00:00:00:00:01"
_MAC = bytes.fromhex(MAC.replace(":", ""))

_NEVER_FULL = 1 << 20  # packets


def pack(attributes: dict[int, bytes | int | str]) -> bytes:
    """Pack attributes by type; an int is a u32."""
    packed = b""
    for kind, value in attributes.items():
        if isinstance(value, int):
            value = struct.pack("I", value)
        elif isinstance(value, str):
            value = value.encode() + b"\0"
        packed += struct.pack("HH", 4 + len(value), kind) + value
        packed += bytes(-len(value) % 4)
    return packed


def _records(data: bytes, length: str = "H") -> Iterator[bytes]:
    """Split messages, attributes or next hops, which all begin with their size."""
    offset = 0
    while offset < len(data):
        (size,) = struct.unpack_from(length, data, offset)
        yield data[offset : offset + size]
        offset += size + -size % 4


def unpack(attributes: bytes) -> dict[int, bytes]:
    """The reverse of pack(), with each value as bytes."""
    return {
        struct.unpack_from("2xH", record)[0] & ~NLA_F_NESTED: record[4:]
        for record in _records(attributes)
    }


def _family(version: int) -> int:
    return socket.AF_INET if version == 4 else socket.AF_INET6


def _metrics(options: str) -> bytes:
    """Pack the TCP options of a route, written as for "ip route"."""
    lock, advmss, initcwnd, rto_min, quickack, cc_algo = 1, 8, 11, 13, 15, 16  # RTAX_*
    words = options.split()
    if len(words) % 2:
        raise ValueError(f"the route option {words[-1]} has no value")
    metrics: dict[int, bytes | int | str] = {}
    for name, value in zip(words[::2], words[1::2]):
        if name == "rto_min" and value.endswith("ms"):
            metrics |= {rto_min: int(value[:-2]), lock: 1 << rto_min}
        elif name == "quickack":
            metrics[quickack] = int(value)
        elif name == "initcwnd":
            metrics[initcwnd] = int(value)
        elif name == "advmss":
            metrics[advmss] = int(value)
        elif name == "congctl":
            metrics[cc_algo] = value
        else:
            raise ValueError(f"unsupported route option: {name} {value}")
    return pack(metrics)


@dataclass(frozen=True)
class Device:
    ns: Netns
    name: str
    index: int


class Rtnl:
    """A connection to a namespace, or to ours, which it keeps alive until close()."""

    def __init__(self, ns: Netns | None = None) -> None:
        with ns.enter() if ns else contextlib.nullcontext():
            self._sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)

    def close(self) -> None:
        self._sock.close()

    def _send(self, kind: int, body: bytes, flags: int) -> None:
        size = _HEADER.size + len(body)
        self._sock.send(_HEADER.pack(size, kind, _NLM_F_REQUEST | flags, 0, 0) + body)

    def _dump(self, kind: int, body: bytes) -> Iterator[bytes]:
        self._send(kind, body, _NLM_F_DUMP)
        while True:
            for reply in _records(self._sock.recv(32768), "I"):
                if _HEADER.unpack_from(reply)[1] in (_NLMSG_ERROR, _NLMSG_DONE):
                    return
                yield reply[_HEADER.size :]

    def _request(self, kind: int, body: bytes, flags: int) -> bytes:
        self._send(kind, body, flags)
        reply = self._sock.recv(8192)
        code = -struct.unpack_from("i", reply, _HEADER.size)[0]
        if _HEADER.unpack_from(reply)[1] == _NLMSG_ERROR and code:
            raise OSError(code, f"rtnetlink request {kind}: {os.strerror(code)}")
        return reply[_HEADER.size :]

    def _put(self, kind: int, body: bytes) -> None:
        self._request(kind, body, _NLM_F_ACK | _NLM_F_CREATE | _NLM_F_REPLACE)

    def add_veth(
        self, here: Device, peer: Device, *, peer_gso: bool, mtu: int = MTU
    ) -> None:
        """Join two namespaces. This end comes up, and sends single segments."""
        address, ifname, linkinfo, net_ns_fd, gso_max_segs = 1, 3, 18, 28, 40  # IFLA_*
        info_kind, info_data, veth_info_peer = 1, 2, 1

        def end(device: Device, flags: int, gso: bool) -> bytes:
            message = _IFINFOMSG.pack(device.index, flags, flags)
            message += pack({ifname: device.name, address: _MAC, _IFLA_MTU: mtu})
            return message if gso else message + pack({gso_max_segs: 1})

        with peer.ns.path.open("rb", buffering=0) as there:
            far = end(peer, _IFF_NOARP, peer_gso) + pack({net_ns_fd: there.fileno()})
            info = pack({info_kind: "veth", info_data: pack({veth_info_peer: far})})
            near = end(here, _IFF_NOARP | _IFF_UP, False)
            self._put(_RTM_NEWLINK, near + pack({linkinfo: info}))

    def set_link(self, index: int, *, up: bool) -> None:
        body = _IFINFOMSG.pack(index, _IFF_UP if up else 0, _IFF_UP)
        self._request(_RTM_SETLINK, body, _NLM_F_ACK)

    def is_up(self, index: int) -> bool:
        reply = self._request(_RTM_GETLINK, _IFINFOMSG.pack(index, 0, 0), 0)
        return bool(_IFINFOMSG.unpack_from(reply)[1] & _IFF_UP)

    def link_events(self) -> socket.socket:
        """Use this connection, from now on, only to hear of changes to links."""
        sol_netlink, add_membership, rtnlgrp_link = 270, 1, 1
        self._sock.setsockopt(sol_netlink, add_membership, rtnlgrp_link)
        self._sock.setblocking(False)
        return self._sock

    def add_address(
        self, index: int, addr: Address, peer: Address | None = None
    ) -> None:
        """With a peer, the kernel keeps a route to it while the device is up."""
        ifa_address, ifa_local, ifa_f_nodad = 1, 2, 2
        message = struct.pack(
            "BBBxI", _family(addr.version), addr.max_prefixlen, ifa_f_nodad, index
        )
        message += pack({ifa_local: addr.packed, ifa_address: (peer or addr).packed})
        self._put(_RTM_NEWADDR, message)

    def set_default_route(self, index: int, gateway: Address, options: str) -> None:
        message = _RTMSG.pack(
            _family(gateway.version),
            0,
            _RT_TABLE_MAIN,
            _RTPROT_BOOT,
            _RTN_UNICAST,
            _RTNH_F_ONLINK,
        )
        message += pack({_RTA_OIF: index, _RTA_GATEWAY: gateway.packed})
        self._put(_RTM_NEWROUTE, message + pack({_RTA_METRICS: _metrics(options)}))

    def set_route(self, prefix: Network, gateways: Mapping[int, Address]) -> None:
        """Lead the prefix through these, by device. With none it is unreachable."""
        hops = b""
        for index, gateway in gateways.items():
            via = pack({_RTA_GATEWAY: gateway.packed})
            hops += _RTNEXTHOP.pack(_RTNEXTHOP.size + len(via), _RTNH_F_ONLINK, index)
            hops += via
        message = _RTMSG.pack(
            _family(prefix.version),
            prefix.prefixlen,
            _RT_TABLE_MAIN,
            _RTPROT_BOOT,
            _RTN_UNICAST if hops else _RTN_UNREACHABLE,
            0,
        )
        message += pack({_RTA_DST: prefix.network_address.packed})
        self._put(_RTM_NEWROUTE, message + (hops and pack({_RTA_MULTIPATH: hops})))

    def routes(self, version: int) -> dict[Network, list[int]]:
        """The devices by which the main table leads to each prefix."""
        found = {}
        query = _RTMSG.pack(_family(version), 0, 0, 0, 0, 0)
        for route in self._dump(_RTM_GETROUTE, query):
            _, length, table, _, kind, _ = _RTMSG.unpack_from(route)
            if (table, kind) != (_RT_TABLE_MAIN, _RTN_UNICAST) or not length:
                continue
            attrs = unpack(route[_RTMSG.size :])
            hops = map(_RTNEXTHOP.unpack_from, _records(attrs.get(_RTA_MULTIPATH, b"")))
            devices = [index for _, flags, index in hops if not flags & _RTNH_F_DEAD]
            devices += memoryview(attrs.get(_RTA_OIF, b"")).cast("i")
            found[ip_network((attrs[_RTA_DST], length))] = devices
        return found

    def _add_qdisc(
        self, index: int, kind: str, options: bytes, parent: int = _TC_H_ROOT
    ) -> None:
        tca_kind, tca_options = 1, 2
        handle = (1 if parent == _TC_H_ROOT else 2) << 16
        message = _TCMSG.pack(index, handle, parent, 0)
        self._put(_RTM_NEWQDISC, message + pack({tca_kind: kind, tca_options: options}))

    def add_line_rate(self, index: int, rate: int, burst: int, turn: int = 0) -> None:
        """Send at rate bit/s, taking flows in turn; never drop or mark.

        A flow's turn is one frame, or else `turn` bytes.
        """
        parms, rate64, tbf_burst = 1, 4, 6  # TCA_TBF_*
        ethernet = 1
        ratespec = struct.pack("xB6xI", ethernet, min(rate // 8, 0xFFFFFFFF))
        tbf = pack(
            {
                parms: ratespec + bytes(24),
                rate64: struct.pack("Q", rate // 8),
                tbf_burst: burst,
            }
        )
        self._add_qdisc(index, "tbf", tbf)
        target_us, limit, ecn, quantum, memory_limit = 1, 2, 4, 6, 9  # TCA_FQ_CODEL_*
        flows = pack(
            {target_us: 10**9, limit: _NEVER_FULL, ecn: 0, memory_limit: 1 << 30}
        )
        flows += pack({quantum: turn}) if turn else b""
        self._add_qdisc(index, "fq_codel", flows, parent=0x10001)

    def add_delay(
        self,
        index: int,
        delay_ns: int,
        jitter_ns: int = 0,
        rate: int = 0,
        seed: int = 0,
        *,
        loss: float = 0,
        slot_ns: int = 0,
    ) -> None:
        """Delay each packet by delay_ns, plus from 0 to jitter_ns; lose a share.

        With a rate in bit/s, packets keep their order and that spacing. With
        slot_ns they leave in batches, at least that far apart.
        Kernels before 6.6 ignore the seed.
        """
        netem_rate, rate64, latency64, jitter64, prng_seed = 6, 8, 10, 11, 14
        slot = 12
        netem = struct.pack("4xII12x", _NEVER_FULL, round(0xFFFFFFFF * loss)) + pack(
            {
                slot: struct.pack("qq24x", slot_ns, slot_ns),
                netem_rate: bytes(16),
                rate64: struct.pack("Q", rate // 8),
                latency64: struct.pack("q", delay_ns + jitter_ns // 2),
                jitter64: struct.pack("q", jitter_ns // 2),
                prng_seed: struct.pack("Q", seed),
            }
        )
        self._add_qdisc(index, "netem", netem)

    def backlog(self, index: int) -> int:
        """Bytes in the device's root qdisc."""
        tca_stats, backlog_offset = 3, 32
        query = _TCMSG.pack(index, 0, _TC_H_ROOT, 0)
        reply = self._request(_RTM_GETQDISC, query, _NLM_F_ECHO)
        stats = unpack(reply[_TCMSG.size :])[tca_stats]
        return int(struct.unpack_from("I", stats, backlog_offset)[0])
