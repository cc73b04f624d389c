# SPDX-License-Identifier: GPL-2.0-only
"""What makes a host's veth behave as a network card does."""

import array
import fcntl
import socket
import struct

from dclib.net.rtnl import MAC, Device

INTERRUPT_US = 20  # between two interrupts of a busy card
TSO_BYTES = 1 << 16  # of one flow, which a card sends back to back

_SIOCETHTOOL = 0x8946
_ETHTOOL_STSO, _ETHTOOL_SGRO = 0x1F, 0x2C


def _ethtool(device: Device, command: int, value: int) -> None:
    request = array.array("I", (command, value))
    ifreq = struct.pack("16sP16x", device.name.encode(), request.buffer_info()[0])
    with device.ns.enter(), socket.socket() as sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, ifreq)


def enable_gro(device: Device, peer: Device) -> None:
    """A veth uses NAPI, and so GRO, only for what a peer without TSO sends."""
    _ethtool(peer, _ETHTOOL_STSO, 0)
    _ethtool(device, _ETHTOOL_SGRO, 1)


def hide_speed(device: Device, front: Device, mtu: int) -> None:
    """Put a device that reports no speed, as virtio does, in front of a veth.

    Packets lose their socket on the way out, so TCP Small Queues does not see them.
    """
    link = f"{front.name} index {front.index} address {MAC} mtu {mtu} up"
    device.ns.batch("ip", [f"link add {link} type dummy"])
    redirect = "matchall action mirred"
    device.ns.batch(
        "tc",
        [
            *(f"qdisc add dev {each.name} clsact" for each in (device, front)),
            f"filter add dev {front.name} egress {redirect} egress "
            f"redirect dev {device.name}",
            f"filter add dev {device.name} ingress {redirect} ingress "
            f"redirect dev {front.name}",
        ],
    )
