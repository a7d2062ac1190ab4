"""The facts of a fleet: each cell's kept hours, and from which hour on the model has yet to learn them.

A reading far beyond both its cell and the fleet is a *leap*: the feed may be back after a break, or a clock
may be wrong. Keeping it would push out the cell's history, so it is held until a second hour confirms it.

An hour that is announced as off or as an event is *hidden*: its value is set aside, and the model finds none.
"""

import zlib
from typing import NamedTuple

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, LAST_HOUR, WEEK
from streamfesn.traffic.outcome import Outcome, last_value_stands
from streamfesn.traffic.watermark import WATERMARK, vote

KEPT_HOURS = 36 * DAY  # five weeks and a day
LARGEST = 1e30  # far above any counter, and safe to square a root of in single precision
LEAP = 2 * DAY  # a clock that is wrong by less mends itself within that time, and costs little history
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
        ("skip", "i8"),  # nobody needs the forecast from it, so the model may leave that unfilled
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


class Admitted(NamedTuple):
    done: int  # readings, of the whole call
    changed: int  # rows, likewise
    fresh: int
    leaps: bool  # the fresh readings are leaps, which the history does not hold yet
    overdue: bool  # the next reading would leave a change more than a day behind: revise its cell first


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

    def make_room_aside(self, rows: Array) -> None:
        """Ready these cells for hidden hours."""
        asides = self.table["book"]["aside"]
        rows = np.unique(rows[asides[rows] == 0])
        asides[rows] = len(self._asides) + 1 + np.arange(len(rows))
        self._asides.grow(len(self._asides) + len(rows))

    def admit(
        self,
        readings: tuple[Array, Array, Array, Array],
        latest: int,
        before: Admitted | None,
        outcome: Array,
        changed: Array,
        fresh: Array,
    ) -> Admitted:
        """Take (rows, ts, values, reasons to hide), on from `before`, until the model has to be told.

        A held leap beyond the time `latest` came from a wrong clock, and is dropped.
        """
        done, count = before[:2] if before else (0, 0)
        kept = *self.arrays, self.mark, self.tally
        return Admitted(*_admit(*kept, *readings, latest, not before, done, count, outcome, changed, fresh))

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
        kept, reasons, own = ~np.isnan(self.at(rows, hours)), self._asides["aside"]["reasons"], asides > 0
        kept[own] |= reasons[asides[own] - 1, at[own]] > 0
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
def typical_value(ring: Array, origin: int, hour: int) -> float:
    """What is usual at this hour of the week, else of the day, else at the nearest hours that have any."""
    value = _recent_median(ring, origin, hour, WEEK)
    for apart in range(DAY // 2 + 1):
        if not np.isnan(value):
            break
        before = _recent_median(ring, origin, hour - apart, DAY)
        after = _recent_median(ring, origin, hour + apart, DAY) if apart else before
        value = after if np.isnan(before) else before if np.isnan(after) else (before + after) / 2
    return value


@step
def _recent_median(ring: Array, origin: int, hour: int, period: int) -> float:
    """Of a cell's last three values at this hour of the period; NaN if it has none."""
    count, total, low, high = 0, 0.0, np.inf, -np.inf
    for then in range(origin - (origin - hour) % period, origin - KEPT_HOURS, -period):
        value = kept_value(ring, origin, then)
        if not np.isnan(value):
            count, total, low, high = count + 1, total + value, min(low, value), max(high, value)
            if count == 3:
                return float(min(max(total - low - high, low), high))
    return total / count if count else np.nan


@kernel
def _admit(
    rings: Array,
    origins: Array,
    books: Array,
    asides: Array,
    marks: Array,
    tallies: Array,
    rows: Array,
    ts: Array,
    values: Array,
    reasons: Array,
    latest: int,
    begins: bool,
    i: int,
    count: int,
    outcome: Array,
    changed: Array,
    fresh: Array,
) -> tuple[int, int, int, bool, bool]:
    mark, tally = marks[0], tallies[0]
    tally.calls += begins
    found, leaps = 0, False
    while i < len(rows) and found < len(fresh):
        row, index, stamp, value, hidden = rows[i], i, ts[i], values[i], reasons[i]
        if not 0 <= row < len(origins):
            raise IndexError("no such row")
        ring, book, origin, hour = rings[row], books[row], origins[row] // 3600, stamp // 3600
        if hidden & MARKED and np.isnan(value):  # the mark alone is news; an hour that is off carries nothing
            value = standing_value(ring, book, asides, origin, hour)
            value = min(max(tally.minimum, 0.0), tally.maximum) if np.isnan(value) else value
        if not (tally.minimum <= value <= tally.maximum and 0 <= hour < LAST_HOUR):
            outcome[i] = Outcome.MISSING.value if np.isnan(value) else Outcome.INVALID.value
            i += 1
            continue

        book.leap_ts *= book.leap_ts <= latest
        held, leaping = book.leap_ts // 3600, mark.hour >= 0 and hour > max(origin, mark.hour) + LEAP
        is_leap = hour == held if held else leaping
        if held and not is_leap and hour >= held - (LEAP if leaping else 1):  # confirmed, so it goes first
            index, stamp, hour, value, hidden = -1, book.leap_ts, held, book.leap_value, book.leap_hidden
        if hour > origin:
            overdue = not is_leap and max(origin - DAY, UNLEARNED) < book.since <= hour - DAY
            if overdue or (found and is_leap != leaps):
                return i, count, found, leaps, overdue
            leaps = is_leap

        if is_leap:
            result = _hold(book, stamp, value)
            book.leap_hidden = hidden
        elif hour <= origin - KEPT_HOURS:
            result = Outcome.TOO_OLD.value
        else:
            result = _compare(ring, book, asides, origin, hour, value, hidden)
        if index < 0:
            book.leap_ts = 0
        else:
            outcome[i] = result
            i += 1
        if result == Outcome.DUPLICATE.value or result == Outcome.TOO_OLD.value:
            continue

        book.heard = mark.moves
        if book.listed != tally.calls:
            book.listed, changed[count] = tally.calls, row
            count += 1
        if hour > origin:
            new = fresh[found]
            found += 1
            new.index, new.row, new.ts, new.hour = index, row, stamp, hour
            new.value = np.nan if hidden else np.float32(value)
            new.yesterday = kept_value(ring, origin, hour - DAY)
        if is_leap:
            continue
        _keep(ring, book, asides, tally, origin, hour, value, hidden)
        if result == Outcome.ACCEPTED.value and not book.group:
            tally.accepted += 1
            tally.behind += hour < mark.hour - DAY
        if hour > origin:
            origins[row] = stamp
            if index >= 0 and not book.group:
                vote(mark, hour)
            if mark.hour >= tally.pause:
                break
    return i, count, found, leaps, False


@step
def _hold(book: Record, stamp: int, value: float) -> int:
    if book.leap_ts and last_value_stands(book.leap_value, value) == Outcome.DUPLICATE.value:
        return Outcome.DUPLICATE.value
    book.leap_ts, book.leap_value = stamp, value
    return Outcome.HELD.value


@step
def standing_value(ring: Array, book: Record, asides: Array, origin: int, hour: int) -> float:
    """The value at `hour`, hidden or not."""
    if hidden_reason(book, asides, origin, hour):
        return float(asides[book.aside - 1].values[hour % KEPT_HOURS])
    return kept_value(ring, origin, hour)


@step
def _compare(
    ring: Array, book: Record, asides: Array, origin: int, hour: int, value: float, hidden: int
) -> int:
    was_hidden = hidden_reason(book, asides, origin, hour)
    result = last_value_stands(standing_value(ring, book, asides, origin, hour), value)
    return Outcome.CORRECTED.value if result == Outcome.DUPLICATE.value and hidden != was_hidden else result


@step
def _keep(
    ring: Array, book: Record, asides: Array, tally: Record, origin: int, hour: int, value: float, hidden: int
) -> None:
    if hour > origin:
        for skipped in range(max(origin + 1, hour - KEPT_HOURS), hour):
            ring[skipped % KEPT_HOURS] = np.nan
            if book.aside:
                asides[book.aside - 1].reasons[skipped % KEPT_HOURS] = 0
        book.previous = origin
    else:
        tally.pending += book.since == UP_TO_DATE
        book.since = min(book.since, hour)
    ring[hour % KEPT_HOURS] = np.nan if hidden else value
    if book.aside:
        aside = asides[book.aside - 1]
        aside.values[hour % KEPT_HOURS], aside.reasons[hour % KEPT_HOURS] = value, hidden
