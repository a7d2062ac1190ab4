"""The outlooks of forecasts. Every command, message and page gets them from here."""

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import KEPT_HOURS, History, kept_value
from streamfesn.traffic.outlook.calibration import PEAK, TOTAL, allowed_hazard, chance_above
from streamfesn.traffic.outlook.estimates import (
    ABOVE,
    CENTRE,
    TINY,
    chart,
    find_hazards,
    longest_run,
    root,
    total_of,
    widening,
)
from streamfesn.traffic.outlook.past_days import peak_of, recall, room_for_past
from streamfesn.traffic.settings import ForecastSettings

LEAST_HOURS = 48  # of readings, before anyone should act on an outlook: one day may be unlike all others
_IDLE, _LAPSE = 0.02, 3  # of a quiet window's limit; and the hours of that which are an outage

OUTLOOK = np.dtype(  # Times are seconds since 1970, and -1 for none
    [
        ("origin", "i8"),
        ("peak", "f4"),  # the median of the highest hour
        ("peak_lower", "f4"),
        ("peak_upper", "f4"),
        ("total", "f4"),  # the mean of the sum
        ("total_lower", "f4"),
        ("total_upper", "f4"),
        ("peak_ts", "i8"),
        ("capacity", "f8"),  # NaN if there is none, and so no figure below
        ("congestion", "f8"),  # the chance that any hour exceeds it, to three places
        ("when", "i8"),  # the first hour forecast to exceed it; failing that, the likeliest
        ("quiet_start", "i8"),
        ("quiet_end", "i8"),  # exclusive
        ("young", "?"),  # it rests on under LEAST_HOURS, so it offers no window and raises no alert
    ],
    align=True,
)


def outlooks_of(
    history: History,
    rows: Array,
    forecasts: Array,
    origins: NDArray[np.int64],
    capacities: NDArray[np.float64],
    quiet: tuple[float, float],
    settings: ForecastSettings,
    solved: Array,
) -> Array:
    """An OUTLOOK for each of the `forecasts` (rows, 3, horizon), by a Calibration's `solved`.

    `quiet` is the share of capacity that a quiet window stays within, and the probability that it does.
    """
    outlooks = np.zeros(len(origins), OUTLOOK)
    outlooks["origin"], outlooks["capacity"] = origins, capacities
    bounds = float(settings.minimum), float(np.inf if settings.maximum is None else settings.maximum)
    asked = widening(settings.level), float(quiet[0]), float(quiet[1])
    work = np.empty((4, settings.horizon)), *room_for_past(settings.horizon)
    _look(*history.arrays[:3], rows, forecasts, solved, *bounds, *asked, *work, outlooks)
    outlooks["congestion"] /= 1000  # here, since a kernel may divide inexactly
    return outlooks


@kernel
def _look(
    rings: Array,
    origins: Array,
    books: Array,
    rows: Array,
    forecasts: Array,
    all_solved: Array,
    minimum: float,
    maximum: float,
    widen: float,
    share: float,
    probability: float,
    work: Array,
    past: Array,
    days: Array,
    outlooks: Array,
) -> None:
    hours, hazards = forecasts.shape[2], work[3]
    for i in range(len(outlooks)):
        outlook, highest = outlooks[i], 0
        ring, newest, origin = rings[rows[i]], origins[rows[i]] // 3600, outlook.origin // 3600
        solved = all_solved[int(origin >= all_solved[1, 0].since), min(books[rows[i]].group, 1)]
        for h in range(hours):
            chart(forecasts[i], h, minimum, widen, work, h)
            if work[CENTRE, h] > work[CENTRE, highest]:
                highest = h
        _fill_total(outlook, solved, work, hours * minimum, hours * maximum)

        recall(ring, newest, origin, minimum, past)
        centre, reach = peak_of(work, hours, past, days)
        misses = solved.quantiles[PEAK]
        centre = max(centre, work[CENTRE, highest] - reach * misses[1])  # no hour lies above the peak
        outlook.peak_lower = _value(centre + reach * misses[0], minimum, maximum)
        outlook.peak = _value(centre + reach * misses[1], minimum, maximum)
        outlook.peak_upper = _value(centre + reach * misses[2], minimum, maximum)
        outlook.peak_ts = outlook.origin + 3600 * (highest + 1)

        outlook.congestion, outlook.when, outlook.quiet_start, outlook.quiet_end = np.nan, -1, -1, -1
        if np.isnan(outlook.capacity):
            continue
        outlook.young = _is_young(ring, newest, origin)
        limit = root(outlook.capacity, minimum)
        chance = chance_above(solved, (limit - centre) / reach) if outlook.capacity < maximum else 0.0
        outlook.congestion = np.rint(1000 * (1.0 if outlook.capacity < minimum else chance))
        outlook.when = outlook.origin + 3600 * (_likeliest_over(work, limit) + 1)
        limit = root(share * outlook.capacity, minimum)
        find_hazards(work, hours, limit, hazards)
        start, end = longest_run(
            hazards, hours, allowed_hazard(solved, probability, (limit / (centre + TINY)) ** 2)
        )
        if end and not outlook.young and not _has_lapsed(ring, newest, origin, minimum, limit):
            outlook.quiet_start = outlook.origin + 3600 * (start + 1)
            outlook.quiet_end = outlook.origin + 3600 * (end + 1)


@step
def _is_young(ring: Array, newest: int, origin: int) -> bool:
    hours = 0
    for hour in range(origin, origin - KEPT_HOURS, -1):
        hours += not np.isnan(kept_value(ring, newest, hour))
        if hours == LEAST_HOURS:
            return False
    return True


@step
def _has_lapsed(ring: Array, newest: int, origin: int, minimum: float, limit: float) -> bool:
    """Whether the cell was idle in its last day, for hours that were over the root `limit` the time before.

    The forecast follows an outage down, but the demand is still there when the cell comes back.
    """
    hours, idle = 0, minimum + _IDLE * limit**2
    for hour in range(origin - DAY + 1, origin + 1):
        if kept_value(ring, newest, hour) <= idle:
            before = kept_value(ring, newest, hour - WEEK)
            before = kept_value(ring, newest, hour - 2 * DAY) if np.isnan(before) else before
            hours += before > minimum + limit**2
    return hours >= _LAPSE


@step
def _fill_total(outlook: Record, solved: Record, course: Array, least: float, most: float) -> None:
    centre, reach = total_of(course, course.shape[1])
    square = centre**2 + 2 * centre * reach * solved.moments[0] + reach**2 * solved.moments[1]
    mean, misses = np.sqrt(max(square, 0.0)), solved.quantiles[TOTAL]
    outlook.total = _value(mean, least, most)
    outlook.total_lower = _value(min(centre + reach * misses[0], mean), least, most)
    outlook.total_upper = _value(max(centre + reach * misses[2], mean), least, most)


@step
def _value(root: float, minimum: float, maximum: float) -> float:
    return min(minimum + (root**2 if root > 1e-12 else 0.0), maximum)


@step
def _likeliest_over(course: Array, limit: float) -> int:
    likeliest, least = 0, np.inf
    for h in range(course.shape[1]):
        room = max(limit - course[CENTRE, h], 0.0) / (course[ABOVE, h] + 1e-30)
        if room < least:
            likeliest, least = h, room
    return likeliest
