"""The small tables that settings name, as people save them. The daemon reads them, so no table library does.

A table may have titles, units, comments, totals and more columns than are asked for, in any order. Without
a header, its columns are those asked for, in their order.
"""

import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.headings import Heading
from streamfesn.files.numbers import Form, Unit, grouped_form, shown_mark, spelling_of, value_of
from streamfesn.files.sources.rows import separator_of, split_rows
from streamfesn.files.text import decoded

_Entry = TypeVar("_Entry")
_TITLE_ROWS = 20


class WantedColumn(NamedTuple):
    """A column to read."""

    heading: Heading
    numeric: bool = False
    optional: bool = False


class Row:
    """One row's fields, by the names of the wanted columns. A gap or an absent column is ""."""

    def __init__(self, texts: dict[str, str], mark: str | None) -> None:
        self._texts, self._mark = texts, mark

    def __getitem__(self, column: str) -> str:
        return self._texts.get(column, "")

    def number(self, column: str) -> float | None:
        if not (text := self[column]):
            return None
        spelling = spelling_of(text)
        if spelling.form == Form.UNREADABLE or spelling.unit > Unit.PERCENT:
            raise InputError(f"the {column} {text!r:.40} is not a plain number")
        if spelling.form <= Form.COMMA:
            return value_of(text, spelling)
        if self._mark not in ("point", "comma"):
            raise InputError(f"the mark in {text} could be decimal or part thousands; write it without")
        value = value_of(text, spelling)
        return round(1000 * value, 6) if spelling.form == grouped_form(self._mark) else value


def read_small_table(
    path: Path,
    columns: Mapping[str, WantedColumn],
    read: Callable[[Row], _Entry],
    survey: Callable[[list[Row]], None] = lambda rows: None,
) -> list[_Entry]:
    """What `read` makes of each row, once `survey` has seen them all.

    An InputError of their own is given the file's name, and the line if there is one.
    """
    place = ""
    try:
        entries, rows = [], _rows("".join(decoded([path.read_bytes()])).split("\n"), columns)
        survey([row for _, row in rows])
        for line, row in rows:
            place = f"line {line}: "
            entries.append(read(row))
        return entries
    except UnicodeError:
        raise InputError(f"{path}: this is not text in UTF-8; save it as CSV UTF-8") from None
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {place}{getattr(error, 'strerror', error)}") from None


def _rows(lines: list[str], columns: Mapping[str, WantedColumn]) -> list[tuple[int, Row]]:
    lines = ["" if line.lstrip().startswith(("#", "```")) else line for line in lines]
    separator = separator_of(lines[:100])
    tidy, unguarded = cache(fields.tidy), cache(fields.unguarded)  # most fields come many times
    rows = [(line, list(map(tidy, row))) for line, row in split_rows(lines, separator, 1)]
    rows = [(line, row) for line, row in rows if any(row)]
    places, width, body = _layout([row for _, row in rows[:_TITLE_ROWS]], columns)
    numeric = [name for name in places if columns[name].numeric]
    table = []
    for line, row in rows[body:]:
        if any(map(fields.is_number if numeric else bool, row[width:])):
            raise InputError(
                f"line {line} has too many fields; put quotes around a name or number with a comma"
            )
        texts = {name: unguarded(row[n]) for name, n in places.items() if n < len(row)}
        for name in texts.keys() & numeric:
            texts[name] = "" if fields.is_gap(texts[name]) else unicodedata.normalize("NFKC", texts[name])
        is_total = numeric and fields.is_total(texts.get(next(iter(columns)), ""))
        if not is_total and not (body and row == rows[body - 1][1]):
            table.append((line, texts))
    mark = shown_mark({spelling_of(texts.get(name, "")).form for _, texts in table for name in numeric})
    return [(line, Row(texts, mark or (None if separator == ";" else "point"))) for line, texts in table]


def _layout(head: list[list[str]], columns: Mapping[str, WantedColumn]) -> tuple[dict[str, int], int, int]:
    """The place of each column that is there, the table's width, and its first row."""
    needed = [name for name, wanted in columns.items() if not wanted.optional]
    full = [n for n, row in enumerate(head) if sum(map(bool, row)) > 1 and not row[0].endswith(":")]
    if not full:
        raise InputError(f"no row has the columns {', '.join(needed)}")
    named = {n: _places(head[n], columns) for n in full if not any(map(fields.is_number, head[n]))}
    if not any(wanted.numeric for wanted in columns.values()):  # then a row such as `A1,site` is data
        named = {
            n: places
            for n, places in named.items()
            if len(places) > 1 or (n == full[0] and _lacks_digits(head[n]))
        }
    header = max(named, key=lambda n: len(named[n]), default=None)
    if header is None or not (named[header].keys() >= {*needed[1:]} or (named[header] and header == full[0])):
        header = full[0] if _is_unknown_header(head[full[0]], columns) else None
    first = head[full[0] if header is None else header]
    places = {} if header is None else named[header]
    unnamed = [n for n, field in enumerate(first) if n not in places.values() and (field or header is None)]
    if header is None:
        if any(first[len(columns) :]):
            raise InputError(f"it has over {len(columns)} columns, so it needs a header: {','.join(columns)}")
        return {name: n for n, name in enumerate(columns)}, len(columns), full[0]
    lacking = [name for name in needed if name not in places]
    if len(unnamed) < len(lacking) or (len(unnamed) > len(lacking) and lacking not in ([], needed[:1])):
        raise InputError(f"its header has no column {lacking[-1]!r}, only {fields.listed(first)}")
    below = head[header + 1] if header + 1 < len(head) else []
    units = any(wanted.numeric for wanted in columns.values()) and all(
        map(fields.is_unit, filter(None, below))
    )
    return places | dict(zip(lacking, unnamed, strict=False)), len(first), header + 1 + bool(below and units)


def _places(names: list[str], columns: Mapping[str, WantedColumn]) -> dict[str, int]:
    places: dict[str, int] = {}
    for name, wanted in columns.items():
        if free := [n for n in wanted.heading.among(names) if n not in places.values()]:
            places[name] = free[0]
    return places


def _lacks_digits(row: list[str]) -> bool:
    return not any(character.isdigit() for character in "".join(row))


def _is_unknown_header(row: list[str], columns: Mapping[str, WantedColumn]) -> bool:
    """Whether it has words where a number belongs, and no digit at all."""
    numeric = any(wanted.numeric and not wanted.optional for wanted in columns.values())
    return numeric and _lacks_digits(row)
