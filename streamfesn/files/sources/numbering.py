"""Large delimited text straight to numbers, in one compiled pass.

Names and times repeat, so a row's are only compared with those seen before, and numbered. What is new, and
any value that is not bare digits with a decimal mark, is set aside as text for the ordinary parsers.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.compiled import Array, exact_kernel, step
from streamfesn.files.numbers import spelling_of
from streamfesn.files.sources.delimited import parse_block
from streamfesn.files.sources.number_columns import Numbers, parse_numbers

_NEWLINE, _QUOTE, _POINT, _COMMA, _ZERO = b'\n".,0'
_EXACT = 15  # digits that a double holds, so that one division rounds as a parser would
_POWERS = 10.0 ** np.arange(_EXACT + 1)
_ASIDE = 255  # in place of a Form
_MOST_KEYS = 1 << 20  # more, and they do not repeat
_FORMS = np.zeros((3, 2, _EXACT + 1, _EXACT + 1), np.uint8)  # by mark, first digit, and digits on each side
for _shape in itertools.product(range(3), range(2), range(1, _EXACT + 1), range(_EXACT + 1)):
    _FORMS[_shape] = spelling_of(
        str(_shape[1]) * _shape[2] + ("", ".", ",")[_shape[0]] + "0" * _shape[3]
    ).form


class _Keys(NamedTuple):
    """The distinct texts of some columns."""

    columns: Array
    text: Array  # a line for each, with a separator after every field
    starts: Array  # of each line, and of the free room
    table: Array  # by hash, a line's number from 1
    counts: Array  # of lines; and the number of the last one used


class Numbered(NamedTuple):
    keys: list[NDArray[np.int32]]  # for each group of columns, each row's number
    numbers: Numbers


class Numbering:
    """Reads blocks of rows whose columns from `width` on are empty."""

    def __init__(
        self, separator: str, groups: Sequence[Sequence[int]], values: Sequence[int], width: int
    ) -> None:
        self._separator, self._values = separator, np.array(values)
        self._bounds = np.zeros(width + 1, np.int64)
        self._keys = tuple(
            _Keys(
                np.array(group, np.int64),
                np.empty(64 * _MOST_KEYS, np.uint8),
                np.zeros(_MOST_KEYS + 1, np.int64),
                np.zeros(2 * _MOST_KEYS, np.int32),
                np.zeros(2, np.int64),
            )
            for group in groups
        )

    def read(self, block: str) -> Numbered | None:
        """None if the block needs the ordinary parser: for a loose quote, a long row, or too many keys."""
        text = np.frombuffer(block.encode(), np.uint8)
        rows = np.count_nonzero(text == _NEWLINE)
        codes, shape = np.empty((len(self._keys), rows), np.int32), (rows, len(self._values))
        numbers = Numbers(np.empty(shape), np.empty(shape, np.uint8), np.zeros(shape, np.uint8))
        aside = np.empty(len(text) + 2 * numbers.forms.size, np.uint8)
        columns = ord(self._separator), self._bounds, self._keys, self._values
        size = _read(text, *columns, codes, numbers.values, numbers.forms, aside)
        if size < 0:
            return None
        if size:
            odd, parsed = numbers.forms == _ASIDE, parse_numbers(self._parsed(aside[:size], [0]))
            numbers.values[odd], numbers.units[odd] = parsed.values[:, 0], parsed.units[:, 0]
            numbers.forms[odd] = parsed.forms[:, 0]
        return Numbered(list(codes), numbers)

    def distinct(self, group: int) -> pl.DataFrame:
        """The fields of a group's keys, by their numbers."""
        keys = self._keys[group]
        return self._parsed(keys.text[: keys.starts[keys.counts[0]]], keys.columns.tolist())

    def _parsed(self, text: Array, names: Sequence[int]) -> pl.DataFrame:
        lines = text.tobytes().decode()
        frame = parse_block(lines, self._separator, range(len(names)), 1, lines.count("\n"))
        return frame.select(pl.col(str(n)).alias(str(name)) for n, name in enumerate(names))


@exact_kernel
def _read(
    text: Array,
    separator: int,
    bounds: Array,
    groups: Any,
    columns: Array,
    codes: Array,
    values: Array,
    forms: Array,
    aside: Array,
) -> int:
    """Returns the size of what was set aside, or -1."""
    at = size = 0
    for row in range(len(values)):
        at = _split(text, at, separator, bounds)
        if at < 0:
            return -1
        for group in range(len(groups)):
            codes[group, row] = _number_of(groups[group], text, bounds, separator)
            if codes[group, row] < 0:
                return -1
        for k in range(len(columns)):
            start, stop = bounds[columns[k]], bounds[columns[k] + 1] - 1
            digits, decimals, forms[row, k] = _bare_number(text, start, stop)
            values[row, k] = digits / _POWERS[decimals]
            if forms[row, k] == _ASIDE:
                size = _append(aside, size, text, start, stop, separator)
                aside[size], size = _NEWLINE, size + 1
    return size


@step
def _split(text: Array, at: int, separator: int, bounds: Array) -> int:
    """Note where each of a row's fields starts, and return where the next row does; or -1."""
    field, bounds[0] = 0, at
    while True:
        start = at
        while text[at] == _QUOTE:  # a doubled quote closes and opens again
            at += 1
            while text[at] != _QUOTE:
                if text[at] == _NEWLINE:
                    return -1
                at += 1
            at += 1
        quoted, byte = at, text[np.uint64(at)]
        while byte != separator and byte != _NEWLINE and byte != _QUOTE:
            at += 1
            byte = text[np.uint64(at)]
        field += 1
        if byte == _QUOTE or start < quoted < at or (field >= len(bounds) and at > start):
            return -1
        at += 1
        if field < len(bounds):
            bounds[field] = at
        if byte == _NEWLINE:
            for absent in range(field + 1, len(bounds)):
                bounds[absent] = bounds[absent - 1] + 1  # empty, so its place is never read
            return at


@step
def _number_of(keys: Any, text: Array, bounds: Array, separator: int) -> int:
    """Rows come by cell or by time, so the last number or the next is most often the one."""
    count, last = keys.counts[0], keys.counts[1]
    for guess in range(last, min(last + 2, count)):
        if _is_key(keys, guess, text, bounds, separator):
            keys.counts[1] = guess
            return guess
    digest, length = 0, 1
    for column in keys.columns:
        length += bounds[column + 1] - bounds[column]
        for at in range(bounds[column], bounds[column + 1] - 1):
            digest = (digest ^ text[at]) * 16777619 & 0xFFFFFFFF  # FNV
    slot = digest % len(keys.table)
    while keys.table[slot] and not _is_key(keys, keys.table[slot] - 1, text, bounds, separator):
        slot = (slot + 1) % len(keys.table)
    if not keys.table[slot]:
        size = keys.starts[count]
        if count == _MOST_KEYS or size + length > len(keys.text):
            return -1
        for column in keys.columns:
            size = _append(keys.text, size, text, bounds[column], bounds[column + 1] - 1, separator)
        keys.text[size], keys.starts[count + 1] = _NEWLINE, size + 1
        keys.table[slot] = keys.counts[0] = count + 1
    keys.counts[1] = keys.table[slot] - 1
    return int(keys.counts[1])


@step
def _is_key(keys: Any, number: int, text: Array, bounds: Array, separator: int) -> bool:
    at, end = keys.starts[number], keys.starts[number + 1] - 1
    for column in keys.columns:
        start, length = bounds[column], bounds[column + 1] - 1 - bounds[column]
        if at + length >= end or keys.text[at + length] != separator:
            return False
        for k in range(length - 1, -1, -1):  # names and times differ most at their ends
            if keys.text[np.uint64(at + k)] != text[np.uint64(start + k)]:
                return False
        at += length + 1
    return bool(at == end)


@step
def _append(target: Array, size: int, text: Array, start: int, stop: int, separator: int) -> int:
    for at in range(start, stop):
        target[size + at - start] = text[at]
    target[size + stop - start] = separator
    return size + stop - start + 1


@step
def _bare_number(text: Array, start: int, stop: int) -> tuple[int, int, int]:
    """Its digits as a whole number, how many are decimals, and its Form."""
    digits, mark, place = 0, 0, stop
    if not 0 < stop - start <= _EXACT:
        return 0, 0, _ASIDE
    for at in range(start, stop):
        byte = text[np.uint64(at)]
        if _ZERO <= byte <= _ZERO + 9:
            digits = 10 * digits + byte - _ZERO
        elif mark or at == start or (byte != _POINT and byte != _COMMA):
            return 0, 0, _ASIDE
        else:
            mark, place = 1 + (byte == _COMMA), at
    decimals = max(stop - place - 1, 0)
    return digits, decimals, int(_FORMS[mark, int(text[start] != _ZERO), place - start, decimals])
