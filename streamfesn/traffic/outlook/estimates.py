"""First estimates from an hourly forecast. They work in square roots, where errors are of a like size.

A *course* is an array (3, hours): each hour's centre, and how far its 90% interval reaches below and above.
An estimate is a centre and a reach likewise, and its *miss* is the outcome's distance from it, in reaches.
"""

from functools import cache
from statistics import NormalDist

import numpy as np

from streamfesn.compiled import Array, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.scores import LOWER, UPPER, YHAT

CENTRE, BELOW, ABOVE = range(3)
SHORTEST_QUIET = 2  # hours

_SOFTNESS = 0.3  # reaches: hours within about this of the highest are its rivals, and lift the peak
_OTHERS = 0.32  # reaches: where the other hours are as unsure as those, they may be the highest too
_BURSTS = 0.12  # reaches, by the logarithm of the days: each further day may bring a burst in any hour
_OUTER = 0.185  # the weight of each end of a 90% interval in the mean (Pearson and Tukey)
_CANCELLING = 0.17  # up to a day, n hours' reach shrinks by n to this power; free errors would give 0.5
_HAZARD = 0.03  # of an hour one reach under a limit. Bursts make it fall only with the distance squared
_SHARED = 0.4  # of an hour's reach is taken from the other hours': a burst is no smaller at night
_LEAST_REACH = 1e-3  # of the centre
TINY = 1e-15


@cache
def widening(level: float) -> float:
    """What makes a 90% interval of one at `level`."""
    return NormalDist().inv_cdf(0.95) / NormalDist().inv_cdf(0.5 + level / 2)


@step
def root(value: float, minimum: float) -> float:
    return float(np.sqrt(max(value - minimum, 0.0)))


@step
def chart(forecast: Array, h: int, minimum: float, widen: float, course: Array, place: int) -> None:
    """Put step `h` of a forecast (3, horizon) in its `place` in a course."""
    centre = course[CENTRE, place] = root(forecast[YHAT, h], minimum)
    course[BELOW, place] = min(widen * (centre - root(forecast[LOWER, h], minimum)), centre)
    course[ABOVE, place] = max(widen * (root(forecast[UPPER, h], minimum) - centre), _LEAST_REACH * centre)


@step
def hourly_peak(course: Array, hours: int) -> tuple[float, float]:
    """A soft maximum, with the reach of the hours that could be highest."""
    top = highest = usual = 0.0
    for h in range(hours):
        top, highest = max(top, course[CENTRE, h]), max(highest, course[CENTRE, h] + course[ABOVE, h])
        usual += course[ABOVE, h] / hours
    reach = weights = 0.0
    for h in range(hours):
        weight = max(1 - (highest - course[CENTRE, h] - course[ABOVE, h]) / (usual + TINY), 0.0) ** 2
        reach, weights = reach + weight * course[ABOVE, h], weights + weight
    reach = max(reach / max(weights, TINY), TINY)
    rivals = 0.0
    for h in range(hours):
        rivals += np.exp((course[CENTRE, h] - top) / (_SOFTNESS * reach))
    others = _OTHERS * (min(usual / reach, 1.5) - 0.8) * (hours - 1) / hours
    return top + reach * (
        _SOFTNESS * np.log(rivals) + others + _BURSTS * np.log(max(hours / DAY, 1.0))
    ), reach


@step
def total_of(course: Array, hours: int) -> tuple[float, float]:
    """The sum of the hours' means, which lie above their medians."""
    middle = low = high = 0.0
    for h in range(hours):
        middle += course[CENTRE, h] ** 2
        low += (course[CENTRE, h] - course[BELOW, h]) ** 2
        high += (course[CENTRE, h] + course[ABOVE, h]) ** 2
    reach = (np.sqrt(high) - np.sqrt(low)) / 2 / min(hours, DAY) ** _CANCELLING
    return np.sqrt(middle + _OUTER * (low + high - 2 * middle)), max(reach, TINY)


@step
def find_hazards(course: Array, hours: int, limit: float, hazards: Array) -> None:
    """About the chance that each hour passes the root `limit`; 1 where it is more."""
    usual = 0.0
    for h in range(hours):
        usual += course[ABOVE, h] / hours
    for h in range(hours):
        reach = (1 - _SHARED) * course[ABOVE, h] + _SHARED * usual
        room = limit - course[CENTRE, h]
        hazards[h] = min(_HAZARD * (reach / room) ** 2, 1.0) if room > 0 else 1.0


@step
def longest_run(hazards: Array, hours: int, allowed: float) -> tuple[int, int]:
    """The start and end of the longest run whose hazards sum to at most `allowed`; of equals, the safest.

    They are (0, 0) if it would be too short.
    """
    start, end, least = 0, 0, 0.0
    first, hazard = 0, 0.0
    for h in range(hours):
        hazard += hazards[h]
        while hazard > allowed and first <= h:
            hazard, first = hazard - hazards[first], first + 1
        if h + 1 - first > end - start or (h + 1 - first == end - start and hazard < least - 1e-9):
            start, end, least = first, h + 1, hazard
    return (start, end) if end - start >= SHORTEST_QUIET else (0, 0)
