"""The file of each cell's capacity. The daemon reads it at start, so it loads no table library."""

import re
import unicodedata
from pathlib import Path

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.sources.rows import separator_of, split_rows

_CAPACITY = headings.Heading(r"capacity", r".*(capacity|limit|threshold|容量).*|max(imum)?|value")
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_capacities(path: Path) -> dict[str, float]:
    """Rows of `cell,capacity`, with or without a header. A cell whose capacity is blank has none."""
    try:
        return _capacities(path.read_text("utf-8-sig").split("\n"))
    except UnicodeError:
        raise InputError(f"{path}: this is not text in UTF-8; save it as CSV UTF-8") from None
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _capacities(lines: list[str]) -> dict[str, float]:
    separator = separator_of(lines[:100])
    rows = [(line, list(map(fields.tidy, row))) for line, row in split_rows(lines, separator, 1)]
    rows = [(line, row) for line, row in rows if any(row) and not row[0].startswith(("#", "```"))]
    start = next((n for n, (_, row) in enumerate(rows) if _holds_a_capacity(row)), None)
    if start is None:
        if len(rows) > 1 or not any(_CAPACITY(name) for _, row in rows for name in row):
            raise InputError("no row has a cell and a capacity")
        return {}
    cell, value, width, body = _columns([row for _, row in rows[: start + 1]])
    texts = []
    for line, row in rows[body:]:
        row += [""] * width
        if any(map(fields.is_number, row[width:])):
            raise InputError(
                f"line {line} has too many fields; put quotes around a name or number with a comma"
            )
        if not (fields.is_gap(row[value]) or fields.is_total(row[cell])):
            texts.append((line, fields.unguarded(row[cell]), unicodedata.normalize("NFKC", row[value])))
    marks = {_decimal_mark(text) for _, _, text in texts} - {None}
    mark = marks.pop() if len(marks) == 1 else None if marks or separator == ";" else "."
    capacities: dict[str, float] = {}
    for line, name, text in texts:
        capacity = _number(text, mark, line)
        if not name or capacities.setdefault(name, capacity) != capacity:
            raise InputError(
                f"line {line} " + (f"gives {name!r} a second capacity" if name else "names no cell")
            )
    return capacities


def _holds_a_capacity(row: list[str]) -> bool:
    return sum(map(bool, row)) > 1 and any(map(fields.is_number, row)) and not row[0].endswith(":")


def _columns(rows: list[list[str]]) -> tuple[int, int, int, int]:
    """The cell's column, the capacity's, the width, and the first row; given the rows down to a capacity."""
    for n, names in reversed(list(enumerate(rows[:-1]))):
        cells, values = headings.CELL.among(names), _CAPACITY.among(names)
        if values and len(names) > 1:
            units = all(map(fields.is_unit, filter(None, rows[n + 1])))
            return cells[0] if cells else int(values[0] == 0), values[0], len(names), n + 1 + units
    if sum(map(bool, rows[-1])) > 2:
        raise InputError("it has over two columns, so it needs a header with cell and capacity")
    return 0, 1, 2, len(rows) - 1


def _decimal_mark(text: str) -> str | None:
    marks = re.findall("[.,]", text)
    if not marks or _DOUBTFUL.fullmatch(text):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,"[marks[-1] == "."]


def _number(text: str, mark: str | None, line: int) -> float:
    mark = _decimal_mark(text) or mark
    if mark is None and _DOUBTFUL.fullmatch(text):
        raise InputError(
            f"line {line}: the mark in {text} could be decimal or part thousands; write it without"
        )
    digits = re.sub(r"[\s'’%.]" if mark == "," else r"[\s'’%,]", "", text).replace(",", ".")
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", digits) or float(digits) == 0:
        raise InputError(f"line {line}: the capacity {text!r:.40} is not a positive number")
    return float(digits)
