"""Finds a traffic table's header, and which of its columns hold the time, the cell and the values."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.formats.file_options import FileOptions
from streamfesn.formats.files import fields, headings
from streamfesn.formats.files.fields import listed, pick
from streamfesn.formats.files.grids import Grid
from streamfesn.formats.files.header import find_header
from streamfesn.formats.files.stamps import minutes_in

_SAMPLED_FIELDS, _SAMPLED_ROWS = 4_000, 6  # the more of the two is enough to tell what a column holds


class Layout(Struct):
    """Columns are given by position."""

    names: list[str]
    body: int  # rows above the first reading
    time: list[int]  # one column, or the parts of a time from the largest down
    values: list[int]  # one column, or one a cell
    cell: list[int] = []
    site: int | None = None  # tells apart cells of one name
    counter: int | None = None  # the column of counters' names, where each row has its own
    end: int | None = None  # the period's end, beside its start
    period: int | None = None
    stated_minutes: int | None = None  # the period, as a title gives it
    stamp: str | None = None  # "end" where the time's heading says so
    wide: bool = False
    spare: list[int] = []  # unused columns that hold more than remarks
    mark: str | None = None  # the decimal mark that the unused columns show


class _Columns:
    """The head of a table, by column."""

    def __init__(self, names: list[str], rows: list[list[str]]) -> None:
        self.names, self.rows = names, rows
        sample = rows[:: len(rows) // max(_SAMPLED_FIELDS // len(names), _SAMPLED_ROWS) or 1]
        self.filled = [Counter(column) for column in zip(*sample, strict=True)]
        for counts in self.filled:
            for gap in list(filter(fields.is_gap, counts)):
                del counts[gap]
        self.blank = [not any(row[n] for row in rows) for n in range(len(names))]
        self.free = dict.fromkeys(range(len(names)))  # an ordered set

    def hold(self, column: int, test: Callable[[str], object]) -> bool:
        """Whether most of its fields pass, gaps aside."""
        return (
            sum(count if test(field) else -count for field, count in self.filled[column].most_common(9)) > 0
        )

    def numeric(self, column: int) -> bool:
        return not self.filled[column] or self.hold(column, fields.is_number)

    def named(self, heading: headings.Heading) -> list[int]:
        """The free columns with such a name, the best first."""
        return [n for n in heading.among(self.names) if n in self.free]

    def take(self, columns: Sequence[int]) -> list[int]:
        for column in columns:
            self.free.pop(column, None)
        return list(columns)

    def given(self, flag: str, text: str) -> list[int]:
        whole = any(fields.folded(name) == fields.folded(text) for name in self.names)
        return self.take([pick(flag, name, self.names) for name in ([text] if whole else text.split(","))])

    def distinct(self, columns: Sequence[int]) -> int:
        return len({tuple(row[n] for n in columns) for row in self.rows})

    def choices(self, columns: Sequence[int] | None = None) -> str:
        return listed(self.names[n] or str(n + 1) for n in (self.free if columns is None else columns))


def find_layout(grid: Grid, options: FileOptions) -> Layout:
    header, body = (0, 1) if grid.named else find_header(grid.head)
    names = [str(n + 1) for n in range(len(grid.head[0]))] if header is None else grid.head[header]
    rows = [row for row in grid.head[body:] if any(row) and row != names and not fields.is_total(row[0])]
    if not rows:
        raise InputError("there are no readings below its header")
    fullest = max(sum(map(bool, row)) for row in rows)
    columns = _Columns(names, [row for row in rows if sum(map(bool, row)) > 1 or fullest == 1])
    columns.take([n for n, name in enumerate(names) if not name and n and columns.blank[n]])
    layout = Layout(names, body, [], [], columns.given("--cell", options.cell) if options.cell else [])
    layout.counter = next((n for n in columns.named(headings.COUNTER) if not columns.numeric(n)), None)
    if layout.counter is not None:
        columns.take([layout.counter])
    if options.value and options.value != "*" and (layout.counter is None or options.value in names):
        layout.values = columns.take([pick("--value", options.value, names)])
    _find_time(columns, layout, options)
    _find_period(columns, layout, grid.head[: header or 0])
    if not options.cell and options.value != "*":
        _find_cell(columns, layout)
    if not layout.values:
        _find_values(columns, layout, options)
    columns.take(layout.values)
    layout.spare += [n for n in columns.free if columns.filled[n] and not headings.REMARK(names[n])]
    numbers = " ".join(field for n in columns.free for field in columns.filled[n] if fields.is_number(field))
    marks = set(re.findall(r"\d([.,])(?:\d\d?|\d{4,})\b", numbers))
    layout.mark = {".": "point", ",": "comma"}[marks.pop()] if len(marks) == 1 else None
    return layout


def _find_time(columns: _Columns, layout: Layout, options: FileOptions) -> None:
    names = columns.names
    dated = [n for n in columns.free if columns.hold(n, fields.has_date) and not headings.CELL(names[n])]
    counted = [n for n in columns.named(headings.TIME) if columns.hold(n, fields.may_count_time)]
    clocks = [n for n in columns.free if columns.hold(n, fields.is_clock) and not headings.PERIOD(names[n])]
    small = [n for n in columns.named(headings.HOUR) if columns.hold(n, _is_hour)]
    minutes = [n for n in columns.named(headings.MINUTE) if columns.hold(n, str.isdecimal)]
    calendar = [n for part in (headings.YEAR, headings.MONTH, headings.DAY) for n in columns.named(part)[:1]]
    if dated:  # beside these, a number of five digits is more likely a reading than a serial day
        counted = [n for n in counted if columns.hold(n, _is_whole_epoch) or len(names[n]) > 1]
    times = dated + counted
    if options.time:
        layout.time = columns.given("--time", options.time)
    elif times:
        layout.time = [_best_time(columns, times, bool(clocks or small))]
    elif len(calendar) == 3:
        layout.time = calendar
    elif options.time_format and (named := columns.named(headings.TIME)):
        layout.time = named[:1]
    elif len(epochs := [n for n in list(columns.free)[:2] if columns.hold(n, _is_whole_epoch)]) == 1:
        layout.time = epochs
    else:
        raise InputError(
            f"no column holds dates that can be read; give --time (one of {columns.choices()}) and, "
            "for an unusual spelling, --time-format"
        )
    first = layout.time[0]
    whole = len(layout.time) == 1 and columns.hold(first, _has_clock)
    if not whole and len(layout.time) in (1, 3) and not {*layout.time} & {*clocks, *small}:
        starts = [n for n in clocks if not headings.END(names[n])] or clocks
        layout.time += starts[:1] or (small[:1] + minutes[:1] if small else [])
    layout.time += [n for n in columns.named(headings.ZONE) if columns.hold(n, _is_zone)][:1]
    if any(headings.END(names[n]) for n in layout.time):
        layout.stamp = "end"
    elif headings.stated_zone(names[first]) is None or len(times) == 2:
        ends = [n for n in times + clocks if headings.END(names[n])]
        zone = headings.stated_zone(names[first])
        layout.end = next((n for n in ends if headings.stated_zone(names[n]) == zone), None)
    columns.take(layout.time + times + clocks + small + minutes)


def _best_time(columns: _Columns, times: list[int], has_hours: bool) -> int:
    def rank(column: int) -> tuple[bool, ...]:
        name = columns.names[column]
        timed = any(re.search(r"\d:\d\d", field) for field in columns.filled[column])
        zoned = headings.stated_zone(name) or columns.hold(
            column, lambda f: re.search(r":\d\d(Z|[+-]\d\d)", f)
        )
        return (
            headings.BOOKKEEPING(name),
            not (timed or has_hours or columns.hold(column, _is_whole_epoch)),
            headings.END(name),
            not zoned,
            not headings.START(name),
            not columns.hold(column, _has_clock),
            not timed,
            not headings.TIME(name),
        )

    best = [n for n in times if rank(n) == min(map(rank, times))]
    if any(row[n] != row[best[0]] for row in columns.rows for n in best):
        raise InputError(f"several columns hold times; give --time, one of {columns.choices(best)}")
    return best[0]


def _has_clock(field: str) -> bool:
    """A date at plain midnight may be waiting for an hour from another column."""
    if fields.is_number(field):
        return len(field) > 8
    found = re.match(fields.STAMP, field)
    return not found or bool(
        found["zone"] or found["east"] or int(found["hour"] or 0) or int(found["minute"] or 0)
    )


def _is_hour(field: str) -> bool:
    return re.fullmatch(r"\d{1,2}(\.\d+)?([eE]\+?0\d|[h时])?|[012]?\d[0-5]\d", field) is not None


def _is_whole_epoch(field: str) -> bool:
    return len(field) > 9 and field.isdecimal() and fields.may_count_time(field) and int(field) % 60 == 0


def _is_zone(field: str) -> bool:
    return re.fullmatch(r"[A-Z]{3,5}|(UTC|GMT)?[+-]\d\d?:?\d\d", field) is not None


def _find_period(columns: _Columns, layout: Layout, titles: list[list[str]]) -> None:
    found = [n for n in columns.named(headings.PERIOD) if columns.hold(n, minutes_in)]
    # Periods numbered through the day, or a counter called duration, are no length of a period.
    found = [n for n in found if len(columns.filled[n]) <= 3 and columns.hold(n, _is_usual_period)]
    layout.period = next(iter(columns.take(found)), None)
    for row in titles:
        key, *rest = re.split(r"\s*[:：=\t]+\s*", "\t".join(filter(None, row)).lstrip("# "), maxsplit=1)
        if rest and headings.PERIOD(key) and not rest[0].isdecimal():
            layout.stated_minutes = minutes_in(rest[0])


def _is_usual_period(field: str) -> bool:
    minutes = minutes_in(field)
    return minutes is not None and (60 % minutes == 0 or minutes % 60 == 0)


def _find_cell(columns: _Columns, layout: Layout) -> None:
    def names_things(column: int) -> bool:
        """Unlike the readings of a cell that happens to be called Station."""
        times, rows = columns.distinct(layout.time), len(columns.rows)
        varies = times == rows > 3 and 2 * columns.distinct([column]) > rows
        return bool(columns.filled[column]) and not (varies and columns.numeric(column))

    cells = [n for n in columns.named(headings.CELL) if names_things(n)]
    sites = [n for n in columns.named(headings.SITE) if names_things(n)]
    if not cells and not sites and (blank := columns.named(headings.CELL)) and columns.blank[blank[0]]:
        raise InputError(f"the column {columns.choices(blank[:1])} is empty; name another with --cell")
    columns.take(cells + sites)
    if cells or sites:
        layout.cell = (cells or sites)[:1]
        layout.site = sites[0] if cells and sites else None
        layout.spare = cells[1:]
        return
    texts = [n for n in columns.free if not columns.numeric(n) and not headings.REMARK(columns.names[n])]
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


def _sound_like_counters(columns: _Columns, numbers: list[int]) -> bool:
    """Columns such as "A1 (MB)" and "A2 (MB)" measure one thing, so it is cells that they name."""
    words = [headings.measure_words(columns.names[n]) for n in numbers]
    return len(set(words)) > 1 and 8 * sum(map(bool, words)) >= len(words)


def _find_values(columns: _Columns, layout: Layout, options: FileOptions) -> None:
    names = columns.names
    numbers = [n for n in columns.free if columns.numeric(n)]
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
