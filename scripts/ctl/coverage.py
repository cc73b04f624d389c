# SPDX-License-Identifier: GPL-2.0-only
"""Which open connections a Config selects, and why not the others."""

from __future__ import annotations

import enum
import ipaddress
import os
from collections.abc import Iterable
from functools import cached_property

from . import PROVIDERS, sockops
from .config import Config
from .namespaces import Namespace
from .sockets import Address, Socket


class Gap(enum.Enum):
    """What keeps a connection from having one of the algorithms."""

    OFF = "no prefix is enabled"
    NAMESPACE = "the prefixes do not reach its namespace"
    PREFIX = "it is outside the prefixes"
    EXCLUDED = "it is excluded"
    CGROUP = "it is outside the cgroups"
    ALGORITHM = "it was open before enable, or its program chose another algorithm"


class _Prefixes:
    """Finds the longest match among thousands, with a lookup for each length."""

    def __init__(self, prefixes: Iterable[str]) -> None:
        self._tops: dict[tuple[int, int], set[int]] = {}
        for network in map(ipaddress.ip_network, prefixes):
            spare = network.max_prefixlen - network.prefixlen
            tops = self._tops.setdefault((network.version, network.prefixlen), set())
            tops.add(int(network.network_address) >> spare)

    def longest(self, address: Address) -> int:
        """The length of the match, or -1."""
        matches = (
            bits
            for (version, bits), tops in self._tops.items()
            if version == address.version
            if int(address) >> (address.max_prefixlen - bits) in tops
        )
        return max(matches, default=-1)


def _descendants(cgroup: str) -> set[int]:
    """The inodes of a cgroup and of all below it."""
    top = sockops.folder(cgroup)
    if not top:
        return set()
    below = (
        entry.inode()
        for folder, _, _ in os.walk(top)
        for entry in sockops.subfolders(folder)
    )
    return {top.stat().st_ino, *below}


class Coverage:
    """The choice that bpf/sockops.bpf.c or the routes make for a new connection."""

    def __init__(self, config: Config, scope: str) -> None:
        self.config = config
        self._everywhere = scope == sockops.ALL
        self._prefixes = _Prefixes(config.prefixes)
        self._excludes = _Prefixes(config.excludes)

    @cached_property
    def _cgroups(self) -> list[tuple[_Prefixes, set[int]]]:
        cgroups = self.config.cgroups.items()
        return [(_Prefixes(own), _descendants(name)) for name, own in cgroups]

    def outside(self, space: Namespace, sock: Socket) -> Gap | None:
        """Why no prefix selects this connection, or None if one does."""
        if not self.config.by_prefix:
            return Gap.OFF
        peer = sock.remote.address
        if peer.version == 6 and peer.is_link_local:
            return Gap.PREFIX
        hole, bits = self._excludes.longest(peer), self._prefixes.longest(peer)
        gap = Gap.EXCLUDED if hole >= 0 else Gap.PREFIX
        if bits > hole:
            if space.own or self._everywhere:
                return None
            gap = Gap.NAMESPACE
        for prefixes, members in self._cgroups:
            if prefixes.longest(peer) > hole:
                if sock.cgroup in members:
                    return None
                gap = Gap.CGROUP
        return gap

    def by_default(self, space: Namespace) -> bool:
        return self.config.default and space.own

    def gap(self, space: Namespace, sock: Socket) -> Gap | None:
        """None for a connection that has one of the algorithms."""
        if sock.algorithm in PROVIDERS:
            return None
        outside = None if self.by_default(space) else self.outside(space, sock)
        return outside or Gap.ALGORITHM
