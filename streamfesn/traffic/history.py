"""Each cell's kept hours, and what a reading means beside them: new, late, repeated or corrected."""

import zlib

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, LAST_HOUR
from streamfesn.traffic.outcome import Outcome
from streamfesn.traffic.watermark import WATERMARK, vote

KEPT_HOURS = 36 * DAY  # five weeks and a day
LARGEST = 1e30  # far above any counter, and safe to square a root of in single precision
_BUCKETS, _BUCKET_SIZE = 2**19, 8  # the fleet remembers its last four million replaced values, in 16 MB
_MUCH = 8  # late or corrected hours that have a cell rebuilt; fewer are applied approximately
_SLIGHT = 0.2  # a correction by less than this share counts as only part of an hour
_WILD = 10  # one of a reading this many times too large counts as three
_FORGIVEN = 0.25  # of an hour with each new one, so that a trickle of changes never adds up
_YOUNG = 2 * DAY  # a cell with fewer hours is rebuilt for any change: each matters, and they are few
_PATIENCE = 4  # in a burst of late hours, a cell is rebuilt when they span 1/4 of their distance from now


# A reading that became its cell's newest hour. `ahead` is the hours since the one before, 0 if none.
FRESH = np.dtype(
    [("index", "i8"), ("row", "i8"), ("hour", "i8"), ("ahead", "i8"), ("value", "f8"), ("yesterday", "f8")]
)
# A reading for an hour that its cell has passed. `was` is the value that it replaces, or NaN.
LATE = np.dtype([("row", "i8"), ("hour", "i8"), ("value", "f8"), ("was", "f8")])
_BOOK = np.dtype(
    [
        ("key", "i8"),  # a hash of the name: an order of the cells that does not depend on their arrival
        ("serial", "i8"),  # tells this cell's replaced values from those of the row's earlier tenants
        ("previous", "i8"),  # the hour that was newest before the origin
        ("heard", "i8"),  # the watermark's moves when the cell last brought something new
        ("listed", "i8"),  # the last call that listed the cell as changed
        ("hours", "i8"),  # accepted
        ("late", "f4"),  # hours that the model has seen only approximately, or not yet
        ("in_burst", "u2"),  # rebuilt since its newest hour came
        ("due", "u2"),  # to be rebuilt at the end of this call
    ]
)
_TALLY = np.dtype(
    [
        ("calls", "i8"),
        ("serials", "i8"),
        ("accepted", "i8"),
        ("behind", "i8"),  # accepted, but over a day behind the watermark
        ("late", "i8"),  # readings that this call has put in `late`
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
            book=Column(_BOOK),
        )
        self.mark = np.zeros(1, WATERMARK)
        self.mark["hour"] = -1
        self.tally = np.zeros(1, _TALLY)
        self.bound(minimum, maximum)
        self._replaced = np.zeros((_BUCKETS, _BUCKET_SIZE), np.uint32)  # costs no memory until written

    def bound(self, minimum: float, maximum: float | None) -> None:
        self.tally["minimum"] = max(minimum, -LARGEST)
        self.tally["maximum"] = LARGEST if maximum is None else min(maximum, LARGEST)

    def open(self, rows: Array, names: list[str]) -> None:
        """Give `rows` to new cells."""
        self.table["values"][rows] = np.nan
        self.table["origin"][rows] = -1
        books = np.zeros(len(rows), _BOOK)
        books["key"] = [zlib.crc32(name.encode(errors="replace")) for name in names]
        books["serial"] = self.tally["serials"] + np.arange(len(rows))
        books["heard"] = self.mark["moves"]
        self.tally["serials"] += len(rows)
        self.table["book"][rows] = books

    def admit(
        self,
        readings: tuple[Array, Array, Array],
        start: int,
        outcome: Array,
        changed: Array,
        count: int,
        fresh: Array,
        late: Array,
    ) -> tuple[int, int, int, bool]:
        """Take (rows, ts, values) from `start` on, until `fresh` is full or the watermark reaches the pause.

        Rows are appended to the `count` already in `changed`, and hours to be applied approximately to the
        `tally["late"]` in `late`. Returns where it stopped, the numbers of fresh readings and of
        changed rows, and whether a cell needs an amendment or a rebuild.
        """
        table = self.table
        kept = table["values"], table["origin"], table["book"]
        common = self.mark, self.tally, self._replaced
        return _admit(*kept, *common, *readings, start, outcome, changed, count, fresh, late)

    def at(self, rows: Array, hours: Array) -> Array:
        """The values at these hours since 1970; NaN where none is kept."""
        age = self.table["origin"][rows] // 3600 - hours
        return np.where(
            (age >= 0) & (age < KEPT_HOURS), self.table["values"][rows, hours % KEPT_HOURS], np.nan
        )

    def of(self, row: int) -> tuple[Array, Array]:
        """The times and values that a cell has, oldest first."""
        ts = self.table["origin"][row] - 3600 * np.arange(KEPT_HOURS - 1, -1, -1)
        values = self.table["values"][row, ts // 3600 % KEPT_HOURS]
        present = ~np.isnan(values)
        return ts[present], values[present].astype(np.float64)

    def erase(self, rows: Array, ts: Array) -> Array:
        """Make these hours missing. Returns the rows that had any of them."""
        known = rows < len(self.table)
        rows, ts = rows[known], ts[known]
        held = ~np.isnan(self.at(rows, ts // 3600)) & ((ts - self.table["origin"][rows]) % 3600 == 0)
        self.table["values"][rows[held], ts[held] // 3600 % KEPT_HOURS] = np.nan
        changed = np.unique(rows[held])
        for row in changed:
            self.table["origin"][row] = self.of(row)[0].max(initial=-1)
        return changed

    def state(self) -> State:
        used = np.flatnonzero(self._replaced[:, 0])
        replaced = {"buckets": used, "prints": self._replaced[used]}
        return {"table": self.table.state(), "mark": self.mark, "tally": self.tally, "replaced": replaced}

    def restore(self, state: State) -> None:
        self.table.restore(state["table"])
        self.mark, self.tally = state["mark"], state["tally"]
        self._replaced[state["replaced"]["buckets"]] = state["replaced"]["prints"]


@step
def kept_value(ring: Array, origin: int, hour: int) -> float:
    """The value at `hour` of a cell whose newest hour is `origin`, or NaN."""
    return (
        ring[np.uint64(hour) % np.uint64(KEPT_HOURS)] if 0 <= hour <= origin < hour + KEPT_HOURS else np.nan
    )


@kernel
def _admit(
    rings: Array,
    origins: Array,
    books: Array,
    marks: Array,
    tallies: Array,
    replaced: Array,
    rows: Array,
    ts: Array,
    values: Array,
    start: int,
    outcome: Array,
    changed: Array,
    count: int,
    fresh: Array,
    late: Array,
) -> tuple[int, int, int, bool]:
    mark, tally = marks[0], tallies[0]
    if start == 0:
        tally.calls, tally.late = tally.calls + 1, 0
    found, revised = 0, False
    for i in range(start, len(rows)):
        row, hour, value = rows[i], ts[i] // 3600, values[i]
        if not 0 <= row < len(origins):
            raise IndexError("no such row")
        ring, book, origin = rings[row], books[row], origins[row] // 3600
        outcome[i] = _judge(ring, book, tally, replaced, origin, hour, value)
        if outcome[i] != Outcome.ACCEPTED.value and outcome[i] != Outcome.CORRECTED.value:
            continue
        book.heard = mark.moves
        if outcome[i] == Outcome.ACCEPTED.value:
            book.hours += 1
            tally.accepted += 1
            tally.behind += hour < mark.hour - DAY
        much, amended = _MUCH if book.hours > _YOUNG else 1e-9, False
        if hour > origin:
            new = fresh[found]
            found += 1
            new.index, new.row, new.hour, new.value = i, row, hour, np.float32(value)
            new.ahead = hour - origin if origin >= 0 else 0
            new.yesterday = kept_value(ring, origin, hour - DAY)
            for skipped in range(max(origin + 1, hour - KEPT_HOURS), hour):
                ring[skipped % KEPT_HOURS] = np.nan
            origins[row], book.previous = ts[i], origin
            book.due |= book.late >= much
            book.in_burst = False
            book.late = max(book.late - _FORGIVEN, 0.0)
            vote(mark, hour)
        else:
            was = ring[hour % KEPT_HOURS]
            book.late += _gravity(was, value)
            amended = book.late < much
            if amended:
                old = late[tally.late]
                tally.late += 1
                old.row, old.hour, old.value, old.was = row, hour, np.float32(value), was
            else:
                book.due |= not book.in_burst or book.late * _PATIENCE >= origin - hour
        ring[hour % KEPT_HOURS] = value
        revised |= amended or book.due > 0
        if (hour > origin or amended or book.due) and book.listed != tally.calls:
            book.listed = tally.calls
            changed[count] = row
            count += 1
        if found == len(fresh) or mark.hour >= tally.pause:
            return i + 1, found, count, revised
    return len(rows), found, count, revised


@step
def _gravity(was: float, value: float) -> float:
    """How many hours a change counts as. A run of wild readings leaves the most to undo."""
    if np.isnan(was):
        return 1.0
    share = abs(value - was) / (_SLIGHT * max(abs(value), abs(was)))
    return 3.0 if was > _WILD * value > 0 else min(share, 1.0)


@step
def _judge(
    ring: Array, book: Record, tally: Record, replaced: Array, origin: int, hour: int, value: float
) -> int:
    """The outcome of a reading. If it is a correction, the value that it replaces is remembered."""
    if np.isnan(value):
        return Outcome.MISSING.value
    if not (tally.minimum <= value <= tally.maximum and 0 <= hour < LAST_HOUR):
        return Outcome.INVALID.value
    if hour <= origin - KEPT_HOURS:
        return Outcome.TOO_OLD.value
    standing = kept_value(ring, origin, hour)
    if np.isnan(standing):
        return Outcome.ACCEPTED.value
    if standing == np.float32(value):
        return Outcome.DUPLICATE.value
    bucket, mark = _fingerprint(book.serial, hour, value)
    for i in range(_BUCKET_SIZE):
        if replaced[bucket, i] == mark:
            return Outcome.DUPLICATE.value
    bucket, mark = _fingerprint(book.serial, hour, standing)
    for i in range(_BUCKET_SIZE - 1, 0, -1):
        replaced[bucket, i] = replaced[bucket, i - 1]
    replaced[bucket, 0] = mark
    return Outcome.CORRECTED.value


@step
def _fingerprint(serial: int, hour: int, value: float) -> tuple[int, int]:
    """A bucket and a 32-bit mark that is never zero. A small fleet touches few pages of buckets."""
    mixed = (serial * LAST_HOUR + hour) * 0x2545F4914F6CDD1D + int(np.float32(value).view(np.int32))
    for _ in range(2):
        mixed = (mixed ^ (mixed >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D
    return (serial * 1021 + (mixed >> 12 & 0xFFF)) % _BUCKETS, mixed >> 32 & 0xFFFFFFFF | 1
