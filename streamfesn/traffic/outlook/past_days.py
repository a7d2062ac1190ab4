"""What a cell's own last weeks say of its coming peak.

Two cells with the same hourly intervals differ in how their hours go together, and in how hard they burst.
So each past day's departure from the usual day is laid on the forecast, and the peaks of those are averaged.
Peaks also repeat, from the day before and from the same weekday, more than single hours do.

`past` is an array (hours ahead, DAYS) of roots: the same hours of the clock on earlier days, latest first.
"""

import numpy as np

from streamfesn.compiled import Array, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS
from streamfesn.traffic.outlook.estimates import ABOVE, CENTRE, TINY, hourly_peak

DAYS = 32  # a whole number of vectors
_OLDEST = KEPT_HOURS - 2 * DAY  # hours before the origin; a replay may have overwritten older ones
_KNOWN, _PEAK, _SQUARES, _LAID = range(4)  # the rows of `days`
_NORMAL_REACH = 1.645  # standard deviations

# The weights are round figures from a quantile regression on earlier weeks of ten public sets.
_OF_LAID, _OF_YESTERDAY, _OF_WEEKDAY = 0.6, 0.12, 0.22  # how far the centre moves towards each
_WIDENS = 0.9  # the logarithm of the reach, for each reach by which the laid days lie higher
_LAID_AT_MOST, _PEAK_AT_MOST = 1.5, 0.8  # reaches that one day counts for, so an incident weighs little


def room_for_past(horizon: int) -> tuple[Array, Array]:
    """A `past`, and the `days` in which `peak_of` works."""
    return np.empty((horizon, DAYS), np.float32), np.empty((4, DAYS), np.float32)


@step
def _days_back(horizon: int) -> int:
    """To the latest day on which all these hours have passed."""
    return (horizon + DAY - 1) // DAY


@step
def recall(ring: Array, newest: int, origin: int, minimum: float, past: Array) -> None:
    """Fill in `past` for a forecast from the hour `origin`, with NaN for what is not known."""
    horizon, count = past.shape
    for day in range(count - 1, -1, -1):
        first = origin + 1 - DAY * (_days_back(horizon) + day)
        if not max(origin - _OLDEST, newest - KEPT_HOURS, -1) < first <= newest - horizon + 1:
            past[:, day] = np.nan
            continue
        at = first % KEPT_HOURS
        before, after = ring[at : at + horizon], past[KEPT_HOURS - at :]  # the ring's end
        for h in range(len(before)):
            past[h, day] = before[h]
        for h in range(len(after)):
            after[h, day] = ring[h]
    least = np.float32(minimum)
    for h in range(horizon):
        for day in range(count):
            past[h, day] = np.sqrt(abs(past[h, day] - least))


@step
def peak_of(course: Array, hours: int, past: Array, days: Array) -> tuple[float, float]:
    """The first estimate of the highest of these hours. It uses up `past`."""
    centre, reach = hourly_peak(course, hours)
    _lay_days(course, hours, past, days)
    laid = yesterday = weekday = 0.0
    count = weekdays = 0
    for day in range(DAYS):
        if 2 * days[_KNOWN, day] >= hours:
            laid += min(max((days[_LAID, day] - centre) / reach, -_LAID_AT_MOST), _LAID_AT_MOST)
            peak = min(max((days[_PEAK, day] - centre) / reach, -_PEAK_AT_MOST), _PEAK_AT_MOST)
            count, yesterday = count + 1, yesterday if day else peak
            if (_days_back(len(past)) + day) % 7 == 0:
                weekdays, weekday = weekdays + 1, weekday + peak
    laid *= (count - 1) / max(count, 1) ** 2  # one day alone is the usual day, and departs from nothing
    # The next few hours are better known from the last ones, which the forecast has seen.
    repeated = (_OF_YESTERDAY * yesterday + _OF_WEEKDAY * weekday / (weekdays + 1)) * min(hours / DAY, 1.0)
    return centre + reach * (_OF_LAID * laid + repeated), reach * np.exp(_WIDENS * laid)


@step
def _lay_days(course: Array, hours: int, past: Array, days: Array) -> None:
    """Fill in `days`. Departures larger than the forecast's errors are shrunk: it foresees part of them."""
    zero, lanes = np.float32(0), past.shape[1]  # numba would unroll loops of a constant length into scalars
    for day in range(lanes):
        days[_KNOWN, day] = days[_PEAK, day] = days[_SQUARES, day] = days[_LAID, day] = zero
    for h in range(hours):
        total = count = zero
        for day in range(lanes):
            is_known = past[h, day] >= zero
            total, count = total + (past[h, day] if is_known else zero), count + np.float32(is_known)
        usual = total / count
        for day in range(lanes):
            value, peak = past[h, day], days[_PEAK, day]
            past[h, day] = departure = value - usual if value >= zero else zero
            days[_KNOWN, day] += np.float32(value >= zero)
            days[_PEAK, day] = value if value > peak else peak
            days[_SQUARES, day] += departure * departure
    squares = known = reach = 0.0
    for day in range(lanes):
        squares, known = squares + days[_SQUARES, day], known + days[_KNOWN, day]
    for h in range(hours):
        reach += course[ABOVE, h] / hours
    shrink = np.float32(min(reach / (_NORMAL_REACH * np.sqrt(squares / max(known, 1.0)) + TINY), 1.0))
    for h in range(hours):
        centre = np.float32(course[CENTRE, h])
        for day in range(lanes):
            value, peak = centre + shrink * past[h, day], days[_LAID, day]
            days[_LAID, day] = value if value > peak else peak
