"""The shapes of a cell's days, each a running mean of ratios by hour of the day.

    shape = day + (kind − day) · n / (n + 1 − distinct) + weekday · share

`kind` is that of a workday or a day off, `day` is their mean, and `weekday` is what a weekday adds to its
kind. A mean of n days moves by w / n toward a day of weight w. Departures from the shape are smoothed at
shorter memories too, which follow habits that drift.
"""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import HALF, ONE, TINY, ZERO, Real, clip, f32, signed

# Memories are in days of the thing remembered. They were searched for on stretches of real traffic before
# the scored weeks.
KIND_MEMORY = f32(30)
WEEKDAY_MEMORY = f32(9)
MID_MEMORY = f32(6)
TREND_MEMORY = f32(2.5)
_WEEKDAY_NOISE = f32(2.5)  # the mean square of one day's departures, in typical errors, that is half habit
_LEAST_SHARE = f32(0.35)  # since a faint habit is still one
_DAYS_OFF = f32(0.4)  # to each workday
_DISTINCT = f32(3)  # typical errors: kinds this far apart are as likely habit as chance
_USUAL_ERROR = f32(0.08)  # for a cell that has yet to measure its own
_PACKED = f32(90)  # times its root, a byte holds a departure of up to twice the mean, and small ones finely
_SEEN = 3  # days, after which an hour is like any other


@step
def share_off(cell: Record) -> Real:
    """The weight of days off in the mean day."""
    off = min(cell.kind_days[1], _DAYS_OFF * KIND_MEMORY)
    return off / (cell.kind_days[0] + off + TINY)


@step
def kind_factor(cell: Record, off: int) -> Real:
    """`shrunk(kind − day)` is this times the day off less the workday."""
    days = cell.kind_days[off]
    return (f32(off) - share_off(cell)) * days / (days + ONE - cell.distinct + TINY)


@step
def day_rate(cell: Record, more: Real) -> Real:
    """The rate at which the mean day learns, once `more` days have come."""
    days = cell.kind_days[0] + min(cell.kind_days[1], _DAYS_OFF * KIND_MEMORY)
    return ONE / max(days + more, ONE)


@step
def last_week(cell: Record, weekday: int, at: int) -> Real:
    root = f32(cell.last_week[weekday, at]) / _PACKED
    return root * abs(root)


@step
def keep_for_next_week(cell: Record, weekday: int, at: int, departure: Real) -> None:
    cell.last_week[weekday, at] = np.int8(
        np.copysign(min(np.sqrt(abs(departure)) * _PACKED + HALF, f32(127)), departure)
    )


@step
def meet_hours(cell: Record, ratios: Array) -> None:
    """Take hours that are read for the first time as they are, and those never read from between.

    A first reading far above both its neighbours and the second reading was wild, and is replaced.
    """
    for at in range(DAY):
        ratio, first = ratios[at], cell.kind[0, at]
        if ratio >= 0:
            around = max(min(cell.kind[0, (at + DAY - 1) % DAY], cell.kind[0, (at + 1) % DAY]), ratio)
            if cell.seen[at] == 0 or (cell.seen[at] == 1 and first > 4 * around > 0):
                cell.kind[0, at] = cell.kind[1, at] = ratio
                cell.seen[at] = 0
    for at in range(DAY):
        if ratios[at] < 0 and cell.seen[at] == 0:
            back, on = _to_known(cell, ratios, at, signed(-1)), _to_known(cell, ratios, at, signed(1))
            for kind in range(2):
                before, after = cell.kind[kind, (at + DAY - back) % DAY], cell.kind[kind, (at + on) % DAY]
                cell.kind[kind, at] = before + (after - before) * f32(back / (back + on))


@step
def _to_known(cell: Record, ratios: Array, at: int, stride: int) -> int:
    """The hours from `at` to the nearest that has been read, round the clock."""
    for hours in range(1, DAY):
        near = (at + DAY + stride * hours) % DAY
        if ratios[near] >= 0 or cell.seen[near] > 0:
            return hours
    return DAY


@step
def smooth_shapes(
    cell: Record, day: Record, weekday: int, ratios: Array, foretold: Array, weight: Real
) -> None:
    """Move a weekday and its kind toward these ratios, of which the negative ones are missing.

    What recent days `foretold` of their departure is no habit of this weekday: it moves both kinds alike.
    """
    off = day.weekend[weekday]
    is_new = cell.kind_days[off] < HALF
    if is_new and cell.kind_days[1 - off] > 0:
        weight = max(weight, HALF)
    read = ZERO
    for at in range(DAY):
        read += f32(ratios[at] >= 0) / f32(DAY)
    cell.kind_days[off] = min(cell.kind_days[off] + weight * read, KIND_MEMORY)
    cell.weekday_days[weekday] = min(cell.weekday_days[weekday] + weight * read, WEEKDAY_MEMORY)
    kind_rate = weight / max(cell.kind_days[off], weight + TINY)
    weekday_rate = weight / max(cell.weekday_days[weekday], weight + TINY)
    both_rate = weight * day_rate(cell, ZERO)
    # While the kind is a plain mean of few days, the other weekdays keep their own shapes as it moves.
    young, alone = ONE - cell.kind_days[off] / KIND_MEMORY, cell.kind_days[1 - off] == 0
    for at in range(DAY):
        if ratios[at] >= 0:
            habit = cell.weekday[weekday, at]
            ratio = ratios[at] - foretold[at]
            moved = kind_rate * (ratio - cell.kind[off, at] - (ONE - young) * habit) + TINY
            cell.kind[off, at] += moved
            for each in range(7):
                if day.weekend[each] == off and cell.weekday_days[each] > 0:
                    cell.weekday[each, at] -= young * moved
            beyond = ratio - cell.kind[off, at]
            for kind in range(2):
                cell.kind[kind, at] += both_rate * foretold[at]
            cell.weekday[weekday, at] += weekday_rate * (beyond - cell.weekday[weekday, at]) + TINY
            if alone:
                cell.kind[1 - off, at] = cell.kind[off, at]


@step
def judge_weekdays(cell: Record) -> None:
    """A weekday's departures count as far as they exceed what the noise of so few days would give."""
    for weekday in range(7):
        square, days = ZERO, cell.weekday_days[weekday]
        for at in range(DAY):
            departure = cell.weekday[weekday, at] / (cell.error * cell.noise[at])
            square += min(departure * departure, f32(25)) / f32(DAY)
        excess = (square * days / _WEEKDAY_NOISE) ** 2
        least = _LEAST_SHARE * days / (days + f32(3))
        cell.weekday_share[weekday] = least + (ONE - least) * excess / (excess + ONE)


@step
def smooth_recent(
    before: Record,
    after: Record,
    review: Record,
    plan: Record,
    taken: Real,
    grown: Real,
    weight: Real,
) -> None:
    """Move a RECENT toward a day's departures from `plan`, less what the mean day has moved by them.

    `taken` is the mean day's rate, and `grown` the share by which the level has risen.
    """
    mid, trend = weight * max(ONE / MID_MEMORY, taken), weight / TREND_MEMORY
    for at in range(DAY):
        departure = clip(review.departure[at] / plan.size[at], f32(2))
        change = departure - before.yesterday[at]
        after.mid[at] = before.mid[at] + mid * (departure - before.mid[at]) - review.moved[at] + TINY
        after.yesterday[at] = before.yesterday[at] + weight * change - review.moved[at] + TINY
        after.trend[at] = (
            (ONE - ONE / TREND_MEMORY) * before.trend[at] + trend * (change + grown * plan.day[at]) + TINY
        )


@step
def count_hours(cell: Record, ratios: Array) -> None:
    for at in range(DAY):
        cell.seen[at] = min(cell.seen[at] + (ratios[at] >= 0), _SEEN)


@step
def normalise(cell: Record) -> Real:
    """Make the mean day average one again, and return the factor that the level must take over."""
    mean = apart = ZERO
    off = share_off(cell)
    for at in range(DAY):
        for kind in range(2):
            cell.kind[kind, at] = max(cell.kind[kind, at], ZERO)
        mean += (cell.kind[0, at] + off * (cell.kind[1, at] - cell.kind[0, at])) / f32(DAY)
        apart += abs(cell.kind[1, at] - cell.kind[0, at]) / f32(DAY)
    mean = max(mean, f32(0.01))
    for at in range(DAY):
        for kind in range(2):
            cell.kind[kind, at] /= mean
        for weekday in range(7):
            cell.weekday[weekday, at] /= mean
    # Over a whole day the noise averages out, so one day off is enough to show a strong working week.
    cell.distinct = ONE - ONE / (ONE + (apart / (mean * _DISTINCT * min(cell.error, _USUAL_ERROR))) ** 4)
    return mean
