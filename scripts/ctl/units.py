# SPDX-License-Identifier: GPL-2.0-only
"""Values as people write them, and as tc wants them."""

import re
from collections.abc import Callable
from typing import TypeVar

import quantities

from . import Error

T = TypeVar("T")

_BOOLEANS = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(
    ("no", "false", "off", "0"), False
)
# A bare number below this was more likely meant as packets than as bytes.
_LEAST_BARE_SIZE = 1500


def _parsed(parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise Error(str(error)) from None


def size(text: str) -> str:
    """A queue length, as "20p" or "30720b"."""
    value, in_packets = _parsed(quantities.size, text)
    if in_packets:
        return f"{value // quantities.FRAME}p"
    if text.strip()[-1].isdigit() and 0 < value < _LEAST_BARE_SIZE:
        raise Error(f"{text!r} needs a unit: {value}p is packets, {value}b bytes")
    return f"{value}b"


def rate(text: str) -> int:
    """Bits a second."""
    return _parsed(quantities.rate, text)


def megabits(text: str) -> int:
    if 0 < (value := rate(text)) < 10**6:
        raise Error(f"{text!r} is below 1 Mbit/s")
    return round(value / 10**6)


def time(text: str) -> int:
    """Microseconds."""
    return round(_parsed(quantities.time_us, text))


def number(text: str) -> str:
    if fraction := re.fullmatch(r"([0-9]{1,9})/([1-9][0-9]{0,8})", text):
        return f"{int(fraction[1]) / int(fraction[2]):.7f}".rstrip("0").rstrip(".")
    if not re.fullmatch(r"[0-9]+|[0-9]*\.[0-9]+", text):
        raise Error(f"{text!r} is not a number")
    return text


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise Error(f"{text!r} is neither yes nor no")
    return _BOOLEANS[text.lower()]


def setting(name: str, text: str) -> str:
    """The value of one of the modules' sysctls, as the kernel would print it."""
    if re.fullmatch(r"[0-9]+", text):
        return str(int(text))
    if name.endswith("_us"):
        return str(time(text))
    if name.endswith("_mbit"):
        return str(megabits(text))
    if text.lower() in _BOOLEANS:
        return str(int(boolean(text)))
    return text.lower()
