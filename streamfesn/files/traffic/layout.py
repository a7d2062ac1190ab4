"""Finds a traffic table's header, and which of its columns hold the time, the cell and the values."""

import itertools
import re
from collections.abc import Collection

from msgspec.structs import replace

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.fields import pick
from streamfesn.files.options import FileOptions
from streamfesn.files.sources.grids import Grid
from streamfesn.files.traffic.columns import Columns, TrafficLayout
from streamfesn.files.traffic.header import find_header
from streamfesn.files.traffic.time_columns import find_period, find_time

_MERGED_SHARE = 0.4  # of a column: with fewer blanks than this, they are gaps
_DIVIDERS_TRIED = 40  # of a table's unused columns, the first: its codes stand before its counters


def find_layout(grid: Grid, options: FileOptions) -> TrafficLayout:
    header, body = (0, 1) if grid.named else find_header(grid.head)
    names = [str(n + 1) for n in range(len(grid.head[0]))] if header is None else grid.head[header]
    rows = [row for row in grid.head[body:] if any(row) and row != names and not fields.is_total(row[0])]
    if not rows:
        raise InputError("there are no readings below its header")
    fullest = max(sum(map(bool, row)) for row in rows)
    columns = Columns(names, [row for row in rows if sum(map(bool, row)) > 1 or fullest == 1])
    columns.take([n for n, name in enumerate(names) if not name and n and columns.blank[n]])
    options = _as_the_stream_names(options, names)
    layout = TrafficLayout(names, body, [], [], columns.given("--cell", options.cell) if options.cell else [])
    layout.counter = next((n for n in columns.named(headings.COUNTER) if not columns.numeric(n)), None)
    layout.wanted = options.value
    if layout.counter is not None:
        columns.take([layout.counter])
        layout.wanted = options.value or _counter_of(options.stream_value, columns.filled[layout.counter])
    if options.value and options.value != "*" and (layout.counter is None or options.value in names):
        layout.values = columns.take([pick("--value", options.value, names)])
    find_time(columns, layout, options)
    find_period(columns, layout, grid.head[: header or 0])
    tags = [n for n in columns.free if names[n] in grid.tags and names[n] != "host"]
    if not options.cell and options.value != "*":
        _find_cell(columns, layout, tags)
    layout.spare += columns.take([n for n in tags if n in columns.free])  # a tag is never a value
    if not layout.values:
        _find_values(columns, layout, options)
    if header is None and layout.wide and options.value != "*":
        raise InputError(
            f"it has no header to say what the columns {columns.choices(layout.values)} hold; "
            "give --cell and --value by their numbers, or --value '*' for one column a cell"
        )
    columns.take(layout.values)
    if not layout.wide:
        layout.capacity = next(iter(columns.take(columns.named(headings.CAPACITY)[:1])), None)
    layout.unit = next((n for n in columns.named(headings.UNIT) if not columns.numeric(n)), None)
    above = grid.head[header:body] if header is not None else [names]
    layout.headings = [" ".join(row[n] for row in above).strip() for n in layout.values]
    layout.titles = [" ".join(row) for row in grid.head[: header or 0] if any(row)]
    if not grid.named:
        layout.carried = _merged_columns(columns.rows, layout)
    layout.spare += [n for n in columns.free if columns.filled[n] and not headings.REMARK(names[n])]
    layout.dividers = _dividers(columns, layout)
    numbers = " ".join(field for n in columns.free for field in columns.filled[n] if fields.is_number(field))
    marks = set(re.findall(r"\d([.,])(?:\d\d?|\d{4,})\b", numbers))
    layout.mark = {".": "point", ",": "comma"}[marks.pop()] if len(marks) == 1 else None
    return layout


def _as_the_stream_names(options: FileOptions, names: list[str]) -> FileOptions:
    """The stream's own field is the column of values, if the table has it and no flag names another."""
    field = options.stream_value or ""
    known = {fields.folded(name): name for name in names if name}
    found = known.get(fields.folded(field)) or known.get(fields.folded(field.rpartition(".")[2]))
    return replace(options, value=found) if field and found and not options.value else options


def _counter_of(field: str | None, counters: Collection[str]) -> str | None:
    return field if field is None or field in counters else field.rpartition(".")[2]


def _dividers(columns: Columns, layout: TrafficLayout) -> list[int]:
    """The unused columns of a few codes, such as a country's, that differ wherever cell and time do not."""
    keys = [n for n in (*layout.cell, layout.site, layout.counter, *layout.time) if n is not None]
    if layout.carried or (times := columns.distinct(keys)) == len(columns.rows):
        return []
    rows, found = columns.distinct([*keys, *layout.values, *layout.spare]), []
    for n in layout.spare[:_DIVIDERS_TRIED]:
        name, codes = layout.names[n], {row[n] for row in columns.rows}
        is_code = all(code and (code.isdecimal() or not fields.is_number(code)) for code in codes)
        is_label = not (headings.measure_words(name) or headings.BOOKKEEPING(name))
        if is_code and is_label and 2 * len(codes) <= rows and times < columns.distinct([*keys, n]) == rows:
            found.append(n)
    return found


def _find_cell(columns: Columns, layout: TrafficLayout, tags: list[int]) -> None:
    def names_things(column: int) -> bool:
        """Unlike the readings of a cell that happens to be called Station."""
        times, rows = columns.distinct(layout.time), len(columns.rows)
        varies = times == rows > 3 and 2 * columns.distinct([column]) > rows
        return bool(columns.filled[column]) and not (varies and columns.numeric(column))

    cells = [n for n in columns.named(headings.CELL) if names_things(n)]
    cells = cells or (tags if len(tags) == 1 else [])  # as over MQTT
    sites = [n for n in columns.named(headings.SITE) if names_things(n) and n not in cells]
    if not cells and not sites and (blank := columns.named(headings.CELL)) and columns.blank[blank[0]]:
        raise InputError(f"the column {columns.choices(blank[:1])} is empty; name another with --cell")
    columns.take(cells + sites)
    if cells or sites:
        layout.cell = (cells or sites)[:1]
        layout.site = sites[0] if cells and sites else None
        layout.spare = cells[1:]
        return
    texts = tags or [n for n in columns.free if not (columns.numeric(n) or headings.REMARK(columns.names[n]))]
    texts = texts or [n for n in columns.free if fields.folded(columns.names[n]) == "id"]
    numbers = [n for n in columns.free if columns.numeric(n) and not headings.SERIAL(columns.names[n])]
    repeats = columns.distinct(layout.time) < columns.distinct([*layout.time, *texts])
    if not texts or not (
        repeats or layout.values or len(numbers) == 1 or _sound_like_counters(columns, numbers)
    ):
        return
    most = max(columns.distinct([n]) for n in texts)
    best = [n for n in texts if columns.distinct([n]) == most]
    if not repeats and most > max(len(columns.rows) // 3, 1):
        return  # it changes with the time, so it names no series
    if len(texts) > 1 and (len(best) > 1 or not repeats):
        raise InputError(f"several columns could name the cell; give --cell, from {columns.choices(texts)}")
    layout.cell = columns.take(best[:1])


def _merged_columns(rows: list[list[str]], layout: TrafficLayout) -> list[int]:
    """The columns of cells and times that give a name only where it changes, as merged cells do."""
    keys = [n for n in (*layout.cell, layout.site, *layout.time, layout.counter) if n is not None]
    filled: list[list[str]] = []
    merged = []
    for n in keys:
        column = [row[n] for row in rows]
        repeats = any(field and field == above for above, field in itertools.pairwise(column))
        if column[0] and column.count("") >= _MERGED_SHARE * len(rows) and not repeats:
            merged.append(n)
            column = [*itertools.accumulate(column, _or_above)]
        filled.append(column)
    readings = [key for key in zip(*filled, strict=True) if all(key)]
    return merged if len(merged) < len(keys) and len(set(readings)) >= 0.9 * len(readings) else []


def _or_above(above: str, field: str) -> str:
    return field or above


def _sound_like_counters(columns: Columns, numbers: list[int]) -> bool:
    """Columns such as "A1 (MB)" and "A2 (MB)" measure one thing, so it is cells that they name."""
    words = [headings.measure_words(columns.names[n]) for n in numbers]
    return len(set(words)) > 1 and 8 * sum(map(bool, words)) >= len(words)


def _find_values(columns: Columns, layout: TrafficLayout, options: FileOptions) -> None:
    names = columns.names
    numbers = [n for n in columns.free if columns.numeric(n) and not headings.CAPACITY(names[n])]
    numbers = numbers or [n for n in columns.free if columns.numeric(n)]
    numbers = [n for n in numbers if not headings.SERIAL(names[n])] or numbers
    numbers = [n for n in numbers if columns.filled[n] or not headings.REMARK(names[n])]
    if layout.cell and options.value == "*":
        raise InputError("--value '*' takes the cells from the header, so it cannot go with --cell")
    exact = [n for n in numbers if fields.folded(names[n]) == "value"]
    if options.value != "*" and len(exact) == 1:
        numbers = exact
    elif layout.cell:
        numbers = [n for n in numbers if not headings.REMARK(names[n])] or numbers
        numbers = [n for n in numbers if not re.search(r"(?i:[\s_.]id)$|[a-z]I[Dd]$", names[n])] or numbers
        numbers = [n for n in numbers if not columns.blank[n] or headings.measure_words(names[n])] or numbers
    if not numbers:
        raise InputError(
            f"no column holds numbers; give --value, one of {columns.choices(range(len(names)))}"
        )
    if len(numbers) > 1 and layout.cell:
        raise InputError(f"several columns hold values; give --value, one of {columns.choices(numbers)}")
    if len(numbers) > 1 and options.value != "*" and _sound_like_counters(columns, numbers):
        raise InputError(
            f"{columns.choices(numbers)} could be counters of one cell, or cells; "
            "give --value with one of them, or --value '*' for one column a cell"
        )
    layout.wide = len(numbers) > 1 or options.value == "*"
    layout.values = [n for n in numbers if not (layout.wide and fields.is_total(names[n]))]
    if layout.wide and len({names[n] for n in layout.values}) < len(layout.values):
        raise InputError("two columns have one name; give each cell its own, or choose a column with --value")
