# SPDX-License-Identifier: GPL-2.0-only
"""What should be switched on, and the file that says so."""

import codecs
import difflib
import ipaddress
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from . import ALGORITHMS, DEFAULT_SYSCTL, Error, routes, system, units

PATH = Path("/etc/dctcp-ext.conf")
VERSION = 1

# dcmark's options, each with the function that puts a value in tc's form.
DCMARK_OPTIONS: dict[str, Callable[[str], str]] = {
    "limit": units.size,
    "threshold": units.size,
    "rate": lambda text: f"{units.rate(text)}bit",
    "rtt": lambda text: f"{units.time(text)}us",
    "nonect_limit": units.size,
    "split_gso": lambda text: "yes" if units.boolean(text) else "no",
    "pool": units.number,
    "pool_size": units.size,
    "pool_alpha": units.number,
}
OWN_SYSCTLS = {"net.fine_rto.": "fine_rto", "net.dctcp_ext.": "tcp_dctcp_ext"}
_TCP_KEYS = ("version", "algorithm", "default", "prefix")

Options = dict[str, str]


@dataclass
class Config:
    algorithm: str = "dctcp_ext"
    default: bool = False
    prefixes: list[str] = field(default_factory=list)
    devices: dict[str, Options] = field(default_factory=dict)
    sysctls: dict[str, str] = field(default_factory=dict)


def _choice(word: str, known: Iterable[str], what: str) -> str:
    names = list(known)
    if word in names:
        return word
    close = difflib.get_close_matches(word, names, 1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
    raise Error(f"unknown {what} {word!r}; {hint}")


def _name(text: str) -> str:
    return re.sub(r"[-\s]+", "_", text.strip().lower())


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;\"']+", text)


def algorithm(text: str) -> str:
    return _choice(_name(text), ALGORITHMS, "algorithm")


def _prefix(text: str) -> str:
    try:
        address = ipaddress.ip_interface(text)
    except ValueError:
        raise Error(f"{text!r} is not a prefix such as 10.0.0.0/8") from None
    if address.ip != address.network.network_address:
        raise Error(f"{text} has host bits set; did you mean {address.network}?")
    if not routes.usable(address.network):
        raise Error(f"{text} is link-local, multicast or loopback; leave it out")
    return str(address.network)


def prefixes(text: str) -> list[str]:
    return [_prefix(word) for word in _words(text) or [text]]


def sysctl(key: str, value: str) -> tuple[str, str]:
    key = key.strip()
    dotted = system.swap_separators(key) if re.match(r"\w+/", key) else key
    parts = [_name(part) for part in dotted.split(".")]
    if parts[2:3] in (["conf"], ["neigh"]):
        parts[3:4] = dotted.split(".")[3:4]  # a device
    name = ".".join(parts)
    if not re.fullmatch(r"net(\.[\w-]+(/[\w-]+)*)+", name):
        raise Error(f"{key!r} is not a sysctl under net.")
    if name == DEFAULT_SYSCTL:
        raise Error(f"{name} is set through 'default' and 'algorithm'")
    if name.startswith(tuple(OWN_SYSCTLS)):
        return name, units.setting(name, value)
    return name, " ".join(value.split())


class _Parser:
    """Builds a Config from one line at a time."""

    def __init__(self) -> None:
        self.config = Config()
        self._section = "tcp"
        self._devices: list[str] = []
        self.seen: dict[tuple[str, str], int] = {}
        self._line = 0

    def feed(self, number: int, line: str) -> None:
        self._line = number
        line = re.sub(r"#.*|(^|\s);.*", "", line).strip()
        if header := re.fullmatch(r"\[\s*(\w+)(.*)\]", line):
            self._start(header[1].lower(), _words(header[2]))
        elif pair := re.fullmatch(r"([\w./\s-]+?)\s*[=:]\s*(.*)", line):
            value = re.sub(r"^([\"'])(.*)\1$", r"\2", pair[2]).strip()
            if not value:
                raise Error(f"{pair[1]} has no value")
            self._set(pair[1], value)
        elif line:
            raise Error(f"expected 'name = value' or '[section]', not {line!r}")

    def _start(self, section: str, names: list[str]) -> None:
        self._section = _choice(section, ("tcp", "device", "sysctl"), "section")
        if bool(names) != (section == "device"):
            raise Error("a section is [tcp], [sysctl] or [device NAME]")
        self._devices = names
        for name in names:
            self.config.devices.setdefault(name, {})

    def _once(self, scope: str, key: str) -> None:
        first = self.seen.setdefault((scope, key), self._line)
        if first != self._line:
            raise Error(f"{key} was already set on line {first}")

    def _set(self, key: str, value: str) -> None:
        if self._section == "tcp":
            self._set_tcp(_choice(_name(key), _TCP_KEYS, "[tcp] setting"), value)
        elif self._section == "sysctl":
            name, value = sysctl(key, value)
            self._once("sysctl", name)
            self.config.sysctls[name] = value
        else:
            option = _choice(_name(key), DCMARK_OPTIONS, "[device] setting")
            for device in self._devices:
                self._once(f"device {device}", option)
                self.config.devices[device][option] = DCMARK_OPTIONS[option](value)

    def _set_tcp(self, key: str, value: str) -> None:
        if key == "prefix":
            self.config.prefixes += prefixes(value)
            return
        self._once("tcp", key)
        if key == "algorithm":
            self.config.algorithm = algorithm(value)
        elif key == "default":
            self.config.default = units.boolean(value)
        elif value != str(VERSION):
            raise Error(f"this dctcpctl reads version {VERSION}, not {value}")


def _decode(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def read(path: Path) -> Config:
    parser = _Parser()
    lines = re.split(r"\r\n|\r|\n", _decode(path.read_bytes()))
    for number, line in enumerate(lines, 1):
        try:
            parser.feed(number, line)
        except Error as error:
            raise Error(f"{path}: line {number}: {error}") from None
    # More likely a failed copy than a wish to switch everything off.
    if not parser.seen and parser.config == Config():
        raise Error(f"{path} sets nothing; to mean that, write 'default = no'")
    return parser.config
