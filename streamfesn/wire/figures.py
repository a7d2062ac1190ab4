"""A forecast's numbers as text. Writing them is most of the work of bulk output, so kernels do it."""

import math
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from streamfesn.compiled import Array, step
from streamfesn.wire.encode import Bounds

LONGEST = 26  # characters in a number, with its comma

_DIGITS = 5  # far finer than any forecast's error, and a third of the bytes of a full float
_PLAIN_FROM, _PLAIN_TO = -4, 9  # the powers of ten that are written without an exponent
ONE = 50  # the index of 10⁰ in _POWERS, which spans every float32
_POWERS = 10.0 ** np.arange(-ONE, ONE + 1)
_ZERO, _POINT, _MINUS, _EXPONENT, _COMMA = b"0.-e,"
_END = 0xFF  # of a piece; no UTF-8 text has this byte
_NULL, _MINIMUM, _MAXIMUM = range(3)


class Limits(NamedTuple):
    low: float
    high: float
    texts: Array  # for what is not finite, and for each bound


@cache
def limits(bounds: Bounds) -> Limits:
    low = -math.inf if bounds[0] is None else float(bounds[0])
    high = math.inf if bounds[1] is None else float(bounds[1])
    return Limits(low, high, pieces([b"null", msgspec.json.encode(low), msgspec.json.encode(high)]))


def pieces(texts: list[bytes]) -> Array:
    """Texts as the rows of an array, for `write_piece`."""
    width = max(map(len, texts)) + 1
    rows = bytearray().join(text.ljust(width, bytes([_END])) for text in texts)
    return np.frombuffer(rows, np.uint8).reshape(-1, width)


@step
def write_piece(texts: Array, piece: int, text: Array, at: int) -> int:
    """Copy a row of `texts` into `text` at `at`, and return where it ends."""
    length = 0
    while texts[piece, length] != _END:
        text[at + length] = texts[piece, length]
        length += 1
    return at + length


@step
def write_figure(number: float, power: int, bounds: Limits, text: Array, at: int) -> tuple[int, int]:
    """Write a rounded number and a comma. Returns where they end, and the `power` for the next; ONE at first.

    Rounding keeps numbers in their order, and within `bounds`.
    """
    value = float(np.float64(number))
    if not abs(value) < math.inf:
        at = write_piece(bounds.texts, _NULL, text, at)
    else:
        power = _power_of(abs(value), power)
        digits = int(abs(value) * _POWERS[2 * ONE + _DIGITS - 1 - power] + 0.5)
        rounded = math.copysign(digits * _POWERS[power - _DIGITS + 1], value)
        if rounded <= bounds.low or rounded >= bounds.high:
            at = write_piece(bounds.texts, _MINIMUM if rounded <= bounds.low else _MAXIMUM, text, at)
        else:
            text[at] = _MINUS
            at = _write_number(digits, power - ONE, text, at + (value < 0))
    text[at] = _COMMA
    return at + 1, power


@step
def _power_of(size: float, guess: int) -> int:
    """The index of the power of ten at or below `size`. Its neighbour's is a good guess."""
    if size == 0:
        return ONE
    while size >= _POWERS[guess + 1]:
        guess += 1
    while size < _POWERS[guess]:
        guess -= 1
    return guess


@step
def _write_number(digits: int, power: int, text: Array, at: int) -> int:
    """Write d.dddd × 10^power, and return where it ends."""
    if digits == 10**_DIGITS:
        digits, power = digits // 10, power + 1
    exponent = 0 if _PLAIN_FROM <= power <= _PLAIN_TO else power
    power -= exponent
    places = max(_DIGITS - 1 - power, 1)
    for _ in range(power + places + 1 - _DIGITS):
        digits *= 10
    point = at + max(power, 0) + 1
    end = point + places + 1
    rest = np.uint64(digits)  # unsigned, so that dividing is one multiplication
    for position in range(end - 1, at - 1, -1):
        if position != point:
            text[position] = _ZERO + np.uint8(rest % np.uint64(10))
            rest //= np.uint64(10)
    text[point] = _POINT
    while text[end - 1] == _ZERO and end > point + 2:
        end -= 1
    if exponent:
        text[end], text[end + 1] = _EXPONENT, _MINUS
        end += 1 + (exponent < 0)
        text[end], text[end + 1] = _ZERO + abs(exponent) // 10, _ZERO + abs(exponent) % 10
        end += 2
    return end
