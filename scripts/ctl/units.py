# SPDX-License-Identifier: GPL-2.0-only
"""Values as people write them, and as tc wants them."""

import re
from fractions import Fraction

from . import Error

_PACKETS = ("p", "pkt", "pkts", "packet", "packets")
# As in tc, a kilobyte is 1024 bytes and a kilobit 1000 bits.
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmg", 1)
    for suffix in ("", "b", "ib")
}
_BITS = {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g", "t"))
    for suffix in ("bit", "bits", "bit/s", "bits/s")
}
_MICROSECONDS = {"\N{GREEK SMALL LETTER MU}s": 1} | {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("u", "m", ""))
    for suffix in ("s", "sec", "secs")
}
_BOOLEANS = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(
    ("no", "false", "off", "0"), False
)
# A bare number below this was more likely meant as packets than as bytes.
_LEAST_BARE_SIZE = 1500
_MOST = 1 << 52


def _scale(text: str, units: dict[str, int], example: str) -> int:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(\S*)", text.strip().casefold())
    if text.strip() == "0":
        return 0
    if not match or match[2] not in units:
        raise Error(f"{text!r} is not {example}")
    value = round(Fraction(match[1]) * units[match[2]])
    if value >= _MOST:
        raise Error(f"{text!r} is too large")
    return value


def size(text: str) -> str:
    """A queue length, as "20p" or "30720b"."""
    match = re.fullmatch(r"([0-9]+)\s*([a-z]+)", text.strip().lower())
    if match and match[2] in _PACKETS:
        return f"{int(match[1])}p"
    value = _scale(text, _BYTES, "a size such as 30 KB or 20 packets")
    if text.strip()[-1].isdigit() and 0 < value < _LEAST_BARE_SIZE:
        raise Error(f"{text!r} needs a unit: {value}p is packets, {value}b bytes")
    return f"{value}b"


def rate(text: str) -> int:
    """Bits a second."""
    if re.search(r"b(ps|/s)\s*$", text, re.IGNORECASE):
        raise Error(f"{text!r} could be bits or bytes; write it as in 10 Gbit/s")
    return _scale(text, _BITS, "a rate such as 10 Gbit/s")


def time(text: str) -> int:
    """Microseconds."""
    return _scale(text, _MICROSECONDS, "a time such as 100 us or 1.5 ms")


def number(text: str) -> str:
    if fraction := re.fullmatch(r"([0-9]{1,9})/([1-9][0-9]{0,8})", text):
        return f"{int(fraction[1]) / int(fraction[2]):.7f}".rstrip("0").rstrip(".")
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise Error(f"{text!r} is not a number")
    return text


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise Error(f"{text!r} is neither yes nor no")
    return _BOOLEANS[text.lower()]


def setting(name: str, text: str) -> str:
    """The value of one of our sysctls, as the kernel would print it."""
    if re.fullmatch(r"[0-9]+", text):
        return str(int(text))
    if name.endswith("_us"):
        return str(time(text))
    if text.lower() in _BOOLEANS:
        return str(int(boolean(text)))
    return text.lower()
