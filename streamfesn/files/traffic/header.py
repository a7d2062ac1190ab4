"""Finds the header of a traffic table among titles, group names and units."""

from collections import Counter

from streamfesn.errors import InputError
from streamfesn.files import fields, headings

_LEADING = 40  # columns looked at: in a table with a column for each cell, the rest are alike
_HEADER_ROWS = 3  # groups, names and units


def find_header(head: list[list[str]]) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of the body."""
    head = [row if len(row) <= _LEADING else row[: _LEADING - 2] + row[-2:] for row in head]
    sizes = sorted(size for row in head if (size := sum(map(bool, row))))
    if not sizes:
        raise InputError("the file is empty")
    usual = sizes[len(sizes) * 3 // 4]
    first = _first_reading(head, usual)
    scores: dict[int, int] = {}
    for n in range(first - 1, -1, -1):
        names = set(filter(None, head[n]))
        if len(scores) == _HEADER_ROWS or (scores and not names):
            break
        roles = sum(headings.TIME(name) or headings.CELL(name) for name in names)
        if not any(map(fields.has_date, names)) and (roles or not all(map(fields.is_unit, names))):
            scores[n] = len(names) + roles
    header = max(scores, key=scores.__getitem__, default=None)
    if header is None or scores[header] < 2 < usual or 3 * scores[header] < usual:
        return None, first
    body = header + 1
    while body < first and not any(fields.is_number(field) or fields.has_date(field) for field in head[body]):
        body += 1  # units
    return header, body


def _first_reading(head: list[list[str]], usual: int) -> int:
    """The first row with a date where most rows have theirs; in a table without dates, with numbers."""
    filled = [row for row in head if sum(map(bool, row)) > 1]
    late = filled[len(filled) // 2 :][:20]
    dated = Counter(n for row in late for n, field in enumerate(row) if fields.has_date(field))
    if dated and 2 * max(dated.values()) >= len(late):
        column = dated.most_common(1)[0][0]
        rows = [n for n, row in enumerate(head) if fields.has_date(row[column])]
        # A title may have a date there too, but it stands above the column's name or has no number.
        named = next((n for n in range(rows[-1]) if headings.TIME(head[n][column])), -1)
        rows = [n for n in rows if n > named]
        return next((n for n in rows if any(map(fields.is_number, head[n]))), rows[0])
    for n, row in enumerate(head):
        full = sum(map(bool, row)) > max(usual // 2, 1)
        if full and any(map(fields.is_number, row)) and not any(map(headings.TIME, row)):
            return n
    raise InputError("there are no readings in it: no row has a time and a number; see --encoding")
