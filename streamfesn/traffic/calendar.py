"""The local clock, and what the calendar says of each local day."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from streamfesn.compiled import Array
from streamfesn.traffic.countries import Country
from streamfesn.traffic.settings import MAX_HORIZON, ForecastSettings

DAY = 24
WEEK = 168
LAST_HOUR = 2**32 // 3600  # early in 2106
_PAGE = 64 * DAY  # hours worked out at a time
_PAST = 30 * DAY  # that a forecast looks back
_FEW = 16  # origins that are quicker looked up one by one
_FIRST_DATE = date(1969, 12, 31)  # day 0, so that no local hour is negative
_FRIDAY, _SUNDAY = 4, 6

# How likely a day is to be unlike its weekday, and its degree if it is: 1 is wholly like its `other`.
_ORDINARY = (0.004, 0.7)  # a strike or a storm comes about once a year
_BRIDGE = (0.8, 0.45)  # many take the day off, but most shops and offices open
_CERTAIN = (0.99, 1.0)  # a holiday or a working weekend day; the data can still overrule it
_BETWEEN_HOLIDAYS = 4  # workdays between two holidays that count as bridge days, as after Christmas

LOCAL_DAY = np.dtype(
    [
        ("weekday", "u1"),  # Monday is 0
        ("other", "u1"),  # the weekday that it may be like instead: a Sunday, or for a weekend day midweek
        ("like", "u1"),  # which of those two the calendar expects
        ("evening", "u1"),  # the weekday whose evening it has, since that depends on the next day
        ("weekend", "u1", (7,)),  # which weekdays are days off
        ("holiday", "u1"),  # whether it is listed, if only in some regions
        ("chance", "f4"),
        ("degree", "f4"),
    ]
)


class Calendar:
    """For hours since 1970 that have been `cover`ed, the local hour is `hour + offsets[hour]`.

    Divided by 24, that gives the index into `days` and the hour of the day.
    """

    def __init__(self, settings: ForecastSettings) -> None:
        self.offsets = np.zeros(LAST_HOUR + 2 * _PAGE, np.uint8)  # pages never covered cost no memory
        self.days = np.zeros(len(self.offsets) // DAY, LOCAL_DAY)
        self._covered: set[int] = set()
        self._zone = ZoneInfo(settings.timezone)
        self._listed = set(settings.holidays)
        self._country = Country(settings.calendar_country)

    def cover(self, origin: int) -> None:
        """Work out all that a forecast from this hour looks at."""
        page = origin // _PAGE
        if page not in self._covered:
            self._covered.add(page)
            hours = range(max(page * _PAGE - _PAST, 0), (page + 1) * _PAGE + MAX_HORIZON + 2 * DAY)
            self.offsets[hours.start : hours.stop] = [self._offset(hour) for hour in hours]
            for day in range(hours.start // DAY, hours.stop // DAY + 3):
                self.days[day] = self._describe(_FIRST_DATE + timedelta(day))

    def cover_all(self, origins: Array) -> None:
        if len(origins) > _FEW:
            first, last = int(origins.min()), int(origins.max())
            origins = np.array([first, last]) if last - first < _PAGE else np.unique(origins // _PAGE) * _PAGE
        for origin in origins.tolist():
            self.cover(origin)

    def _offset(self, hour: int) -> int:
        # Mid-hour, so that a grid on the half hour, as in India, lands in the same local hour.
        local = datetime.fromtimestamp(3600 * hour + 1800, self._zone)
        return DAY * (local.date() - _FIRST_DATE).days + local.hour - hour

    def _describe(self, day: date) -> tuple[int, int, int, int, list[bool], bool, float, float]:
        weekend, weekday = self._country.weekend(day), day.weekday()
        first_off = next(each for each in weekend if (each - 1) % 7 not in weekend)
        last_off = next(each for each in weekend if (each + 1) % 7 not in weekend)
        rest = _SUNDAY if _SUNDAY in weekend else _FRIDAY if _FRIDAY in weekend else last_off
        midweek, share = (last_off + 3) % 7, self._share(day)
        other = rest if weekday not in weekend else midweek
        if self._country.is_working_weekend(day) and day not in self._listed:
            share, (chance, degree) = 0.0, _CERTAIN
        elif share and weekday != rest:
            other, chance, degree = rest, max(share * _CERTAIN[0], _ORDINARY[0]), _CERTAIN[1]
        else:
            share, (chance, degree) = 0.0, _ORDINARY
        like = other if chance * degree > 0.5 else weekday
        if chance * degree < _BRIDGE[0] * _BRIDGE[1] and self._is_bridge(day):
            share, (chance, degree) = 0.0, _BRIDGE

        evening, next_off = like, self._is_off(day + timedelta(1))
        if next_off != ((like + 1) % 7 in weekend):
            if like in weekend:
                evening = first_off if next_off else last_off
            else:
                evening = (first_off - 1) % 7 if next_off else midweek
        return (
            weekday,
            other,
            like,
            evening,
            [each in weekend for each in range(7)],
            share > 0,
            chance,
            degree,
        )

    def _share(self, day: date) -> float:
        return 1.0 if day in self._listed else self._country.share_on_holiday(day)

    def _is_holiday(self, day: date) -> bool:
        return self._share(day) > 0.5

    def _is_off(self, day: date) -> bool:
        in_weekend = day.weekday() in self._country.weekend(day)
        return self._is_holiday(day) or (in_weekend and not self._country.is_working_weekend(day))

    def _is_bridge(self, day: date) -> bool:
        """A workday alone between a holiday and a day off, one of few between holidays, or Christmas Eve."""
        if self._is_off(day):
            return False
        before, after = ([day + timedelta(side * n) for n in range(1, 8)] for side in (-1, 1))
        if self._is_holiday(after[0]) and (day.month, day.day) == (12, 24):
            return True
        if self._is_off(before[0]) and self._is_off(after[0]):
            return self._is_holiday(before[0]) or self._is_holiday(after[0])
        workdays = 1
        for side in (before, after):
            holiday = next((n for n, each in enumerate(side) if self._is_holiday(each)), None)
            if holiday is None:
                return False
            workdays += sum(not self._is_off(each) for each in side[:holiday])
        return workdays <= _BETWEEN_HOLIDAYS
