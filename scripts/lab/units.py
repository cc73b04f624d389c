# SPDX-License-Identifier: GPL-2.0-only
"""Quantities on the command line, as argparse types, and back as text.

As in tc, a kilobyte is 1024 bytes and a kilobit 1000 bits.
"""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

from dclib.port import FRAME

T = TypeVar("T")

_BITS = {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g"))
    for suffix in ("bit", "bit/s")
} | {"m": 10**6, "g": 10**9}
_BYTES = {"": 1, "b": 1, "p": FRAME} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmg", 1)
    for suffix in ("", "b", "ib")
}
_MICROSECONDS = {"us": 1, "ms": 1000, "s": 10**6}


def _scale(text: str, units: dict[str, int], example: str) -> float:
    match = re.fullmatch(r"([0-9]{0,15}\.?[0-9]{1,15})\s*(\S*)", text.strip().lower())
    if not match or match[2] not in units:
        raise ArgumentTypeError(f"'{text}' is not {example}")
    return float(match[1]) * units[match[2]]


def rate(text: str) -> int:
    """Bits a second, from 1 Mbit/s to 100 Gbit/s."""
    value = round(_scale(text, _BITS, "a rate such as 100mbit or 10gbit"))
    if not 10**6 <= value <= 10**11:
        raise ArgumentTypeError(f"'{text}' is not from 1mbit to 100gbit")
    return value


def size(text: str) -> int:
    """Bytes, from 1 to 1 GB.  "20p" is twenty full-sized packets."""
    value = round(_scale(text, _BYTES, "a size such as 32kb, 1mb or 20p"))
    if not 1 <= value <= 1 << 30:
        raise ArgumentTypeError(f"'{text}' is not from 1 byte to 1gb")
    return value


def time_us(text: str) -> float:
    if text == "0":
        return 0
    return _scale(text, _MICROSECONDS, "a time such as 80us or 1.5ms")


def count(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"'{text}' is not a number from {least} to {most}")
        return int(text)

    return parse


def one_of(*names: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise ArgumentTypeError(f"'{text}' is not one of {', '.join(names)}")
        return text

    return parse


def list_of(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    """Values between commas, each kept once."""
    return lambda text: list(dict.fromkeys(parse(w.strip()) for w in text.split(",")))


def show_rate(bits: float) -> str:
    return f"{bits / 1e9:g} Gbit/s" if bits >= 1e9 else f"{bits / 1e6:g} Mbit/s"


def show_size(size: float) -> str:
    return f"{size / 2**20:.4g} MB" if size >= 2**20 else f"{size / 1024:.4g} KB"


def show_time(us: float) -> str:
    return f"{us / 1000:g} ms" if us >= 1000 else f"{us:g} us"
