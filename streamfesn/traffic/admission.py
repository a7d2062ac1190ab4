"""How a reading enters the history: as new, repeated or corrected, or not at all.

A reading far beyond both its cell and the fleet is a *leap*: the feed may be back after a break, or a clock
may be wrong. Keeping it would push out the cell's history, so it is held until a second hour confirms it.
"""

from typing import NamedTuple

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.traffic.calendar import DAY, LAST_HOUR
from streamfesn.traffic.history import (
    KEPT_HOURS,
    MARKED,
    UNLEARNED,
    UP_TO_DATE,
    History,
    hidden_reason,
    kept_value,
    standing_value,
)
from streamfesn.traffic.outcome import Outcome, last_value_stands
from streamfesn.traffic.watermark import vote

LEAP = 2 * DAY  # a clock that is wrong by less mends itself within that time, and costs little history
_SPAN = 4 * DAY  # of readings admitted together, or the later would push out hours that the first look at


class Admitted(NamedTuple):
    done: int  # readings, of the whole call
    changed: int  # rows, likewise
    fresh: int
    leaps: bool  # the fresh readings are leaps, which the history does not hold yet
    overdue: bool  # the next reading would leave a change more than a day behind: revise its cell first


def admit(
    history: History,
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
    kept = *history.arrays, history.mark, history.tally
    return Admitted(*_admit(*kept, *readings, latest, not before, done, count, outcome, changed, fresh))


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
            if overdue or (found and (is_leap != leaps or hour > fresh[0].hour + _SPAN)):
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
            new.index, new.row, new.ts, new.hour, new.skip = index, row, stamp, hour, False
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
