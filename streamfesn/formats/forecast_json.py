"""Forecasts as JSON. Writing their digits is most of a batched daemon's work, so a kernel does it."""

import math
from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel, step
from streamfesn.formats.encode import Bounds, iso

_DIGITS = 5  # far finer than any forecast's error, and a third of the bytes of a full float
_LONGEST_NUMBER = 26  # characters, with its comma
_PLAIN_FROM, _PLAIN_TO = -4, 9  # the powers of ten that are written without an exponent
_ONE = 50  # the index of 10⁰ in _POWERS, which spans every float32
_POWERS = 10.0 ** np.arange(-_ONE, _ONE + 1)
_ZERO, _POINT, _MINUS, _COMMA, _EXPONENT = b"0.-,e"

# The pieces of text that the kernel copies. The first three open the curves.
_PIECES = (b'","yhat":[', b'],"lower":[', b'],"upper":[', b"]}", b"null")
_CLOSING, _NULL, _MINIMUM, _MAXIMUM = 3, 4, 5, 6

_encode = msgspec.json.Encoder().encode


def forecast_payloads(
    names: Sequence[str],
    origin: NDArray[np.int64],
    yhat: Array,
    lower: Array,
    upper: Array,
    bounds: Bounds = (None, None),
) -> list[bytes]:
    """One payload a cell, from arrays [cells, horizon]. Rounding keeps their order, and within `bounds`."""
    curves = np.array([yhat, lower, upper], np.float32)
    text = np.empty((curves.size + 2 * len(names)) * _LONGEST_NUMBER, np.uint8)
    cuts = np.zeros(len(names) + 1, np.int64)
    _write_curves(curves, *_fittings(bounds), text, cuts)
    written, at = text[: cuts[-1]].tobytes(), cuts.tolist()
    origins = {ts: iso(ts).encode() for ts in set(origin.tolist())}
    return [
        b'{"cell":%b,"origin":"%b%b' % (_encode(name), origins[ts], written[start:end])
        for name, ts, start, end in zip(names, origin.tolist(), at, at[1:], strict=False)
    ]


def as_batch(payloads: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(payloads)


@cache
def _fittings(bounds: Bounds) -> tuple[float, float, Array]:
    """The bounds as numbers, and the pieces as rows that end in a zero."""
    low = -math.inf if bounds[0] is None else float(bounds[0])
    high = math.inf if bounds[1] is None else float(bounds[1])
    pieces = np.array([*_PIECES, _encode(low), _encode(high)], f"S{_LONGEST_NUMBER}")
    return low, high, pieces.view(np.uint8).reshape(len(pieces), -1)


@kernel
def _write_curves(curves: Array, low: float, high: float, pieces: Array, text: Array, cuts: Array) -> None:
    at, power = 0, _ONE
    for cell in range(curves.shape[1]):
        for curve in range(3):
            at = _copy(pieces, curve, text, at)
            for ahead in range(curves.shape[2]):
                value = float(np.float64(curves[curve, cell, ahead]))
                if not abs(value) < math.inf:
                    at = _copy(pieces, _NULL, text, at)
                else:
                    power = _power_of(abs(value), power)
                    digits = int(abs(value) * _POWERS[2 * _ONE + _DIGITS - 1 - power] + 0.5)
                    rounded = math.copysign(digits * _POWERS[power - _DIGITS + 1], value)
                    if rounded <= low or rounded >= high:
                        at = _copy(pieces, _MINIMUM if rounded <= low else _MAXIMUM, text, at)
                    else:
                        text[at] = _MINUS
                        at = _write_number(digits, power - _ONE, text, at + (value < 0))
                text[at] = _COMMA
                at += 1
            at -= 1
        at = _copy(pieces, _CLOSING, text, at)
        cuts[cell + 1] = at


@step
def _power_of(size: float, guess: int) -> int:
    """The index of the power of ten at or below `size`. Its neighbour's is a good guess."""
    if size == 0:
        return _ONE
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


@step
def _copy(pieces: Array, piece: int, text: Array, at: int) -> int:
    length = 0
    while pieces[piece, length]:
        text[at + length] = pieces[piece, length]
        length += 1
    return at + length
