"""A forecast's numbers as text. Writing them is most of the work of bulk output, so kernels do it.

Text is handled as words of eight characters, the first in the lowest byte. Each is written whole, and the
next overwrites what was too much. So a buffer needs `SLACK` bytes beyond its text.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import msgspec
import numpy as np

from streamfesn.compiled import Array, step
from streamfesn.wire.encode import Bounds

LONGEST = 26  # characters in a number, with its comma
SLACK = 8
variable = cast(type[int], np.int64)  # for a literal, of which each would have a step compiled again

_DIGITS = 5  # far finer than any forecast's error, and a third of the bytes of a full float
_PLAIN_FROM, _PLAIN_TO = -4, 9  # the powers of ten that are written without an exponent
_ONE = 50  # the index of 10⁰ in _POWERS, which spans every float32
_POWERS = 10.0 ** np.arange(-_ONE, _ONE + 1)
_NULL, _MINIMUM, _MAXIMUM = range(3)
_MINUS = ord("-")


def _word(text: str) -> int:
    return int.from_bytes(text.encode(), "little")


def _layout(power: int) -> tuple[int, ...]:
    """How d.dddd × 10^power is written: a lead, the digits with any point among them, and a tail."""
    if not _PLAIN_FROM <= power <= _PLAIN_TO:
        lead, whole, tail = "", 1, f"e{power:03}," if power < 0 else f"e{power},"
    elif power < 0:
        lead, whole, tail = "0." + "0" * (-power - 1), _DIGITS, ","
    elif power >= _DIGITS - 1:
        lead, whole, tail = "", _DIGITS, "0" * (power - _DIGITS + 1) + ".0,"
    else:
        lead, whole, tail = "", power + 1, ","
    has_point = whole < _DIGITS
    shortest = whole + 2 if has_point else 1 if lead else _DIGITS  # once the last zeros are left out
    point, after_point = ord(".") << 8 * whole, -1 << 8 * whole
    return _word(lead), len(lead), point, after_point, _DIGITS + has_point, shortest, _word(tail), len(tail)


_LAYOUTS = np.array([_layout(power) for power in range(-_ONE, _ONE + 1)])
_LEAD, _LEAD_LENGTH, _POINT, _AFTER_POINT, _LONGEST_DIGITS, _SHORTEST_DIGITS, _TAIL, _TAIL_LENGTH = range(8)
# Three digits as a word, and how many zeros end them.
_TRIPLES = np.array([_word(f"{n:03}") for n in range(1000)], np.int32)
_ZEROS = np.array([3 - len(f"{n:03}".rstrip("0")) for n in range(1000)], np.int8)
# By a float64's exponent, the index of the power of ten at or below its least value. Zero's is that of one.
_FLOORS = (np.floor((np.arange(2048) - 1023) * math.log10(2)) + _ONE).clip(0, 2 * _ONE - 1).astype(np.uint8)
_FLOORS[0] = _ONE


class Limits(NamedTuple):
    low: float
    high: float
    texts: Array  # for what is not finite, and for each bound


@cache
def limits(bounds: Bounds) -> Limits:
    low = -math.inf if bounds[0] is None else float(bounds[0])
    high = math.inf if bounds[1] is None else float(bounds[1])
    return Limits(low, high, pieces([b"%b," % msgspec.json.encode(x) for x in (None, low, high)]))


def pieces(texts: Sequence[bytes]) -> Array:
    """Texts as the rows of an array, for `write_piece`: each one's length, and then its words."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    words = np.array(texts, f"S{lengths.max() // 8 * 8 + 8}").view("<i8").reshape(len(texts), -1)
    return np.column_stack([lengths, words])


def widest(texts: Array) -> int:
    """The length of the longest of some `pieces`."""
    return int(texts[:, 0].max())


@step
def write_piece(texts: Array, piece: int, text: Array, at: int) -> int:
    """Copy a row of `texts` into `text` at `at`, and return where it ends."""
    length: int = texts[piece, 0]
    word = 0
    while 8 * word < length:
        _write_word(texts[piece, word + 1], text, at + 8 * word)
        word += 1
    return at + length


@step
def write_figure(number: float, bounds: Limits, text: Array, at: int) -> int:
    """Write a rounded number and a comma, and return where they end.

    Rounding keeps numbers in their order, and within `bounds`.
    """
    size, piece = np.float64(abs(number)), _NULL
    if size < math.inf:
        power = np.uint32(_FLOORS[size.view(np.uint64) >> np.uint64(52)])
        power = np.uint32(power + (size >= _POWERS[np.uint32(power + 1)]))
        digits = np.int32(size * _POWERS[np.uint32(2 * _ONE + _DIGITS - 1 - power)] + 0.5)
        rounded = math.copysign(digits * _POWERS[np.uint32(power - _DIGITS + 1)], number)
        if bounds.low < rounded < bounds.high:
            if digits == 10**_DIGITS:
                digits, power = np.int32(10 ** (_DIGITS - 1)), np.uint32(power + 1)
            text[np.uint64(at)] = _MINUS
            return _write_digits(np.uint32(digits), _LAYOUTS[power], text, at + (number < 0))
        piece = _MINIMUM if rounded <= bounds.low else _MAXIMUM
    return write_piece(bounds.texts, piece, text, at)


@step
def _write_digits(digits: np.uint32, layout: Array, text: Array, at: int) -> int:
    high, low = np.uint32(digits // np.uint32(1000)), np.uint32(digits % np.uint32(1000))
    word = np.int64(_TRIPLES[high]) >> 8 | np.int64(_TRIPLES[low]) << 16
    zeros = _ZEROS[low] if low else 3 + _ZEROS[high]
    fraction = word & layout[_AFTER_POINT]
    _write_word(layout[_LEAD], text, at)
    at += layout[_LEAD_LENGTH]
    _write_word(word - fraction | layout[_POINT] | fraction << 8, text, at)
    length = layout[_LONGEST_DIGITS] - zeros
    at += length if length > layout[_SHORTEST_DIGITS] else layout[_SHORTEST_DIGITS]
    _write_word(layout[_TAIL], text, at)
    return int(at + layout[_TAIL_LENGTH])


@step
def _write_word(word: int, text: Array, at: int) -> None:
    """An unsigned index spares the check for a negative one, so the compiler can join the stores."""
    for byte in range(8):
        text[np.uint64(at + byte)] = word >> 8 * byte
