"""What a cell typically carries at an hour, from its kept hours alone. It stands in for a reading."""

import numpy as np

from streamfesn.compiled import Array, step
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import KEPT_HOURS, kept_value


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
