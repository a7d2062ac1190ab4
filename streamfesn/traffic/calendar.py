"""Where each UTC hour falls in the local week."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from streamfesn.compiled import Array
from streamfesn.traffic.settings import MAX_HORIZON, ForecastSettings, country_calendar

DAY = 24
WEEK = 168
LAST_HOUR = 2**32 // 3600  # early in 2106
WEEKEND = 5 * DAY  # the first slot of the days off
_PAGE = 2048  # hours worked out at a time
_FEW = 16  # origins that are quicker looked up one by one


class Calendar:
    """`slots[hour]` is the local hour of the week, for hours since 1970 that have been `cover`ed.

    The week is turned so that it ends with the country's weekend, and a holiday takes the slots of
    its last day.
    """

    def __init__(self, settings: ForecastSettings) -> None:
        self.slots = np.zeros(LAST_HOUR + 2 * _PAGE, np.uint8)  # pages never covered cost no memory
        self._covered: set[int] = set()
        self._zone = ZoneInfo(settings.timezone)
        self._listed = set(settings.holidays)
        self._public = None if settings.country is None else country_calendar(settings.country)

    def cover(self, origin: int) -> None:
        """Work out the slots that a forecast from this hour looks at."""
        page = origin // _PAGE
        if page not in self._covered:
            self._covered.add(page)
            hours = range(max(page * _PAGE - 3 * WEEK, 0), (page + 1) * _PAGE + MAX_HORIZON + 1)
            self.slots[hours.start : hours.stop] = [self._slot(hour) for hour in hours]

    def cover_all(self, origins: Array) -> None:
        pages = origins // _PAGE
        if len(pages) > _FEW:
            pages = np.append(pages[0], pages[1:][pages[1:] != pages[:-1]])
        for page in pages.tolist():
            self.cover(page * _PAGE)

    def _slot(self, hour: int) -> int:
        # Mid-hour, so that a grid on the half hour, as in India, lands in the same local hour.
        local = datetime.fromtimestamp(3600 * hour + 1800, self._zone)
        day, weekday = local.date(), local.weekday()
        if day in self._listed or (self._public is not None and day in self._public):
            weekday = 6
        elif self._public is not None and 6 not in self._public.weekend:  # it ends on Saturday
            weekday = (weekday + 1) % 7
        return DAY * weekday + local.hour
