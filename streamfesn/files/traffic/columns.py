"""The columns of a traffic table: what each holds, and the roles that they are given."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from streamfesn.files import fields, headings
from streamfesn.files.fields import listed, pick
from streamfesn.files.numbers import Form, spelling_of

_SAMPLED_FIELDS, _SAMPLED_ROWS = 4_000, 6  # the more of the two is enough to tell what a column holds


class TrafficLayout(Struct):
    """Columns are given by position."""

    names: list[str]
    body: int  # rows above the first reading
    time: list[int]  # one column, or the parts of a time from the largest down
    values: list[int]  # one column, or one a cell
    cell: list[int] = []
    site: int | None = None  # tells apart cells of one name
    counter: int | None = None  # the column of counters' names, where each row has its own
    unit: int | None = None  # and of their units
    end: int | None = None  # the period's end, beside its start
    period: int | None = None
    stated_minutes: int | None = None  # the period, as a title gives it
    stamp: str | None = None  # "end" where the time's heading says so
    wide: bool = False
    carried: list[int] = []  # a blank there stands for the field above, as in merged cells
    spare: list[int] = []  # unused columns that hold more than remarks
    dividers: list[int] = []  # those of them whose codes tell apart rows of one cell and time
    capacity: int | None = None
    wanted: str | None = None  # the column or counter of values, if one was asked for
    headings: list[str] = []  # of each column of values: its name, and the unit below it
    titles: list[str] = []  # the text above the header
    mark: str | None = None  # the decimal mark that the unused columns show


class Columns:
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
        return not self.filled[column] or self.hold(column, fields.is_number) or self._has_prefixes(column)

    def _has_prefixes(self, column: int) -> bool:
        """Readings such as 812M, and not a few names such as 4G."""
        counts = self.filled[column]
        return 2 * len(counts) > counts.total() and self.hold(
            column, lambda x: spelling_of(x).form < Form.MISSING
        )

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
