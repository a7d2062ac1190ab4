"""The facts of a fleet: each cell's kept hours, and from which hour on the model has yet to learn them.

An hour that is announced as off or as an event is *hidden*: its value is set aside, and the model finds none.
"""

import zlib

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.watermark import WATERMARK

KEPT_HOURS = 36 * DAY  # five weeks and a day
LARGEST = 1e30  # far above any counter, and safe to square a root of in single precision
NEVER = 2**62

# A cell's `since` is the first hour that has changed under the model, or one of these.
UNLEARNED = -1  # what the model holds of the cell is void
NEW_FORECAST = NEVER - 1  # the cell is learned, but its forecast has to be made again
UP_TO_DATE = NEVER

MARKED, OFF, EVENT = 1, 2, 4  # the reasons to hide an hour: its reading says so, or a window of that kind
ASIDE = np.dtype([("values", "f4", (KEPT_HOURS,)), ("reasons", "u1", (KEPT_HOURS,))])  # indexed as a ring

FRESH = np.dtype(  # a reading that became its cell's newest hour
    [
        ("index", "i8"),  # among the readings of its call; -1 for a leap that an earlier call brought
        ("row", "i8"),
        ("ts", "i8"),
        ("hour", "i8"),
        ("value", "f8"),  # NaN asks for the forecast from this hour, with nothing to learn
        ("yesterday", "f8"),
        ("behind", "i4"),  # kept hours before it that are to be learned first
        ("skip", "i4"),  # nobody needs the forecast from it, so the model may leave that unfilled
    ]
)
BOOK = np.dtype(
    [
        ("key", "i8"),  # a hash of the name: an order of the cells that does not depend on their arrival
        ("previous", "i8"),  # the hour that was newest before the origin
        ("heard", "i8"),  # the watermark's moves when the cell last brought something new
        ("listed", "i8"),  # the last call that listed the cell as changed
        ("since", "i8"),
        ("leap_ts", "i8"),  # 0 if none is held
        ("leap_value", "f8"),
        ("aside", "i4"),  # its ASIDE, counted from 1; 0 if the row never needed one
        ("leap_hidden", "u2"),
        ("group", "u2"),  # its hours are made from other rows', so they say nothing of the fleet's time
    ]
)
TALLY = np.dtype(
    [
        ("calls", "i8"),
        ("accepted", "i8"),
        ("behind", "i8"),  # accepted, but over a day behind the watermark
        ("pending", "i8"),  # cells that are not UP_TO_DATE
        ("pause", "i8"),  # `admit` returns when the watermark reaches this hour
        ("minimum", "f8"),
        ("maximum", "f8"),
    ]
)


class History:
    """A ring of values a cell, indexed by hour modulo `KEPT_HOURS`, with NaN for a missing hour."""

    def __init__(self, minimum: float, maximum: float | None) -> None:
        self.table = Table(
            values=Column(np.float32, (KEPT_HOURS,), np.nan),
            origin=Column(np.int64, fill=-1),
            book=Column(BOOK),
        )
        self._asides = Table(aside=Column(ASIDE))
        self.mark = np.zeros(1, WATERMARK)
        self.mark["hour"] = -1
        self.tally = np.zeros(1, TALLY)
        self.tally["pause"] = NEVER
        self.bound(minimum, maximum)

    def bound(self, minimum: float, maximum: float | None) -> None:
        self.tally["minimum"] = max(minimum, -LARGEST)
        self.tally["maximum"] = LARGEST if maximum is None else min(maximum, LARGEST)

    def open(self, rows: Array, names: list[str]) -> None:
        """Give `rows` to new cells."""
        self.table.grow(int(rows.max(initial=-1)) + 1)
        self.table["values"][rows] = np.nan
        self.table["origin"][rows] = -1
        books = np.zeros(len(rows), BOOK)
        books["key"] = [zlib.crc32(name.encode(errors="replace")) for name in names]
        books["heard"], books["since"] = self.mark["moves"], UP_TO_DATE
        books["aside"] = asides = self.table["book"]["aside"][rows]
        self._asides.reset(asides[asides > 0] - 1)
        self.table["book"][rows] = books

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """The rings, origins, books and asides, for kernels."""
        return self.table["values"], self.table["origin"], self.table["book"], self._asides["aside"]

    @property
    def hour(self) -> int:
        """The watermark's, since 1970; -1 before any reading."""
        hour: int = self.mark["hour"].item()
        return hour

    def make_room_aside(self, rows: Array) -> None:
        """Ready these cells for hidden hours."""
        asides = self.table["book"]["aside"]
        rows = np.unique(rows[asides[rows] == 0])
        asides[rows] = len(self._asides) + 1 + np.arange(len(rows))
        self._asides.grow(len(self._asides) + len(rows))

    def postpone(self, rows: Array, since: Array | int) -> None:
        """Note that these distinct cells have to be learned again, from the hours `since`."""
        marks = self.table["book"]["since"]
        self.tally["pending"] += np.count_nonzero(marks[rows] == UP_TO_DATE)
        marks[rows] = np.minimum(marks[rows], since)

    def settle(self, rows: Array) -> None:
        """Note that these distinct cells are up to date."""
        marks = self.table["book"]["since"]
        self.tally["pending"] -= np.count_nonzero(marks[rows] != UP_TO_DATE)
        marks[rows] = UP_TO_DATE

    def at(self, rows: Array, hours: Array) -> Array:
        """The values at these hours since 1970; NaN where none is kept, or it is hidden."""
        age = self.table["origin"][rows] // 3600 - hours
        return np.where(
            (age >= 0) & (age < KEPT_HOURS), self.table["values"][rows, hours % KEPT_HOURS], np.nan
        )

    def reasons(self, rows: Array, hours: Array) -> Array:
        """Why the values at these hours are hidden; 0 where one is not, or none is kept."""
        age, asides = self.table["origin"][rows] // 3600 - hours, self.table["book"]["aside"][rows]
        found, kept = np.zeros(len(rows), np.uint8), (age >= 0) & (age < KEPT_HOURS) & (asides > 0)
        found[kept] = self._asides["aside"]["reasons"][asides[kept] - 1, hours[kept] % KEPT_HOURS]
        return found

    def of(self, row: int) -> tuple[Array, Array, Array]:
        """The times and values that a cell has, oldest first, and the reasons for which each is hidden."""
        ts = self.table["origin"][row] - 3600 * np.arange(KEPT_HOURS - 1, -1, -1)
        at, number = ts // 3600 % KEPT_HOURS, self.table["book"]["aside"][row]
        aside = self._asides["aside"][number - 1] if number else np.zeros((), ASIDE)
        values = np.where(aside["reasons"], aside["values"], self.table["values"][row])[at]
        present = ~np.isnan(values)
        return ts[present], values[present].astype(np.float64), aside["reasons"][at][present]

    def erase(self, rows: Array, ts: Array) -> Array:
        """Make these hours missing. Returns the rows that had any of them."""
        known = rows < len(self.table)
        rows, ts = rows[known], ts[known]
        leaps = self.table["book"]["leap_ts"]
        leapt = rows[leaps[rows] == ts]
        leaps[leapt] = 0
        age, odd = np.divmod(self.table["origin"][rows] - ts, 3600)
        in_ring = (age >= 0) & (age < KEPT_HOURS) & (odd == 0)
        rows, hours = rows[in_ring], ts[in_ring] // 3600
        at, asides = hours % KEPT_HOURS, self.table["book"]["aside"][rows]
        kept = ~np.isnan(self.at(rows, hours)) | (self.reasons(rows, hours) > 0)
        reasons, own = self._asides["aside"]["reasons"], asides > 0
        self.table["values"][rows, at], reasons[asides[own] - 1, at[own]] = np.nan, 0
        rows, hours = rows[kept], hours[kept]
        changed = np.union1d(rows, leapt)
        self.postpone(changed, NEW_FORECAST)
        np.minimum.at(self.table["book"]["since"], rows, hours)
        for row in rows[hours == self.table["origin"][rows] // 3600].tolist():
            self.table["origin"][row] = self.of(row)[0].max(initial=-1)
            self.table["book"]["since"][row] = UNLEARNED
        return changed

    def state(self) -> State:
        return {"table": self.table.state(), "mark": self.mark, "tally": self.tally} | self._asides.state()

    def restore(self, state: State) -> None:
        self.table.restore(state["table"])
        self._asides.restore(state)
        self.mark, self.tally = state["mark"], state["tally"]
        self.tally["pending"] = np.count_nonzero(self.table["book"]["since"] != UP_TO_DATE)


@step
def kept_value(ring: Array, origin: int, hour: int) -> float:
    """The value at `hour` of a cell whose newest hour is `origin`, or NaN."""
    return (
        ring[np.uint64(hour) % np.uint64(KEPT_HOURS)] if 0 <= hour <= origin < hour + KEPT_HOURS else np.nan
    )


@step
def hidden_reason(book: Record, asides: Array, origin: int, hour: int) -> int:
    """Why the value at `hour` is hidden; 0 if it is not, or there is none."""
    if book.aside and 0 <= hour <= origin < hour + KEPT_HOURS:
        return int(asides[book.aside - 1].reasons[hour % KEPT_HOURS])
    return 0


@step
def standing_value(ring: Array, book: Record, asides: Array, origin: int, hour: int) -> float:
    """The value at `hour`, hidden or not."""
    if hidden_reason(book, asides, origin, hour):
        return float(asides[book.aside - 1].values[hour % KEPT_HOURS])
    return kept_value(ring, origin, hour)
