# SPDX-License-Identifier: GPL-2.0-only
"""Quantities on the command line, as argparse types, and back as text."""

import itertools
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

import quantities

T = TypeVar("T")

MOST_SEEDS = 10_000


def _parsed(parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def rate(text: str) -> int:
    """Bits a second, from 1 Mbit/s to 100 Gbit/s."""
    value = _parsed(quantities.rate, text)
    if not 10**6 <= value <= 10**11:
        raise ArgumentTypeError(f"'{text}' is not from 1mbit to 100gbit")
    return value


def size(text: str) -> int:
    """Bytes, from 1 to 1 GB.  "20p" is twenty full-sized packets."""
    value, _ = _parsed(quantities.size, text)
    if not 1 <= value <= 1 << 30:
        raise ArgumentTypeError(f"'{text}' is not from 1 byte to 1gb")
    return value


def time_us(text: str) -> float:
    return _parsed(quantities.time_us, text)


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


def seeds(text: str) -> list[int]:
    """Numbers and ranges between commas, as in 0-49,300."""
    found: list[int] = []
    for span in text.split(","):
        first, dash, last = span.partition("-")
        least, most = map(count(0, 2**32), (first, last if dash else first))
        if least > most:
            raise ArgumentTypeError(f"the range '{span}' runs backwards")
        if len(found) + most - least >= MOST_SEEDS:
            raise ArgumentTypeError(f"'{text}' is more than {MOST_SEEDS} seeds")
        found += range(least, most + 1)
    return list(dict.fromkeys(found))


def show_seeds(numbers: list[int]) -> str:
    """The reverse of seeds()."""
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{s[0]}-{s[-1]}" if s[1:] else str(s[0]) for s in spans)


def show_rate(bits: float) -> str:
    return f"{bits / 1e9:g} Gbit/s" if bits >= 1e9 else f"{bits / 1e6:g} Mbit/s"


def show_size(size: float) -> str:
    return f"{size / 2**20:.4g} MB" if size >= 2**20 else f"{size / 1024:.4g} KB"


def show_time(us: float) -> str:
    return f"{us / 1000:g} ms" if us >= 1000 else f"{us:g} us"
