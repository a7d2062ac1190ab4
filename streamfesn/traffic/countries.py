"""Which country a time zone belongs to, and that country's days off, from `tzdata` and `holidays`."""

import re
from collections import Counter
from datetime import date
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holidays import HolidayBase

NO_COUNTRY = "none"
_SATURDAY_AND_SUNDAY = (5, 6)
_FEW = 0.1  # of the regions: a holiday of no more, such as one town's saint, is left to the data


class Country:
    """The calendar of "IT" or "DE-BY". With None, it has the usual weekend and no holiday."""

    def __init__(self, code: str | None) -> None:
        self._code = code

    def weekend(self, day: date) -> tuple[int, ...]:
        """The weekdays that are off around this day, Monday being 0."""
        return _weekend(self._code, day.year) if self._code else _SATURDAY_AND_SUNDAY

    def is_working_weekend(self, day: date) -> bool:
        return self._code is not None and day in _holidays(self._code, day.year).weekend_workdays

    def share_on_holiday(self, day: date) -> float:
        """The share of the country's regions that have this day off."""
        return _shares(self._code, day.year).get(day, 0.0) if self._code else 0.0


@cache
def country_of(zone: str) -> str | None:
    """The code of the zone's country, with its region if the zone is that of one. None for such as UTC."""
    tables = files("tzdata.zoneinfo")
    rows = [line.split("\t") for line in (tables / "zone.tab").read_text("utf-8").splitlines()]
    places = {row[2]: (row[0], "".join(row[3:])) for row in rows if not row[0].startswith("#")}
    if zone not in places and "/" in zone:  # an old name, such as Asia/Calcutta; CET names no country
        link = re.search(rf"^L (\S+) {re.escape(zone)}$", (tables / "tzdata.zi").read_text("utf-8"), re.M)
        zone = link[1] if link else zone
    if zone not in places or not is_country(places[zone][0]):
        return None
    country, remark = places[zone]
    region = _holidays(country, None).subdivisions_aliases.get(remark.partition(" (")[0])
    return f"{country}-{region}" if region else country


def is_country(code: str) -> bool:
    try:
        _holidays(code, None)
    except (NotImplementedError, TypeError):
        return False
    return True


@cache
def _holidays(code: str, year: int | None) -> "HolidayBase":
    from holidays import country_holidays  # a slow import, which only those with a country pay for

    country, _, region = code.partition("-")
    return country_holidays(country, subdiv=region or None, years=year, expand=False)


@cache
def _weekend(code: str, year: int) -> tuple[int, ...]:
    last_week = (date(year, 12, day) for day in range(25, 32))
    return tuple(day.weekday() for day in last_week if _holidays(code, year).is_weekend(day))


@cache
def _shares(code: str, year: int) -> dict[date, float]:
    whole = _holidays(code, year)
    regions = () if whole.subdiv else whole.subdivisions
    counts = Counter(day for region in regions for day in _holidays(f"{code}-{region}", year))
    return {
        day: count / len(regions) for day, count in counts.items() if count > _FEW * len(regions)
    } | dict.fromkeys(whole, 1.0)
