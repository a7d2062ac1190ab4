"""What a user can set about a stream's forecasts."""

import math
from datetime import date
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.traffic.countries import NO_COUNTRY, country_of, is_country

MAX_HORIZON = 168  # a week: beyond it the profiles only repeat
RULES = 4  # fuzzy rules, as in the paper's traffic experiment
UNITS = 8  # neurons a rule; more cost time and gained nothing


class ForecastSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    horizon: int = 24  # hours ahead
    level: float = 0.9  # the share of readings that should fall inside the interval
    timezone: str = "UTC"  # whose clock the days and weeks follow
    country: str | None = None  # whose days off apply: "IT", "DE-BY" or "none"; by default the zone's
    holidays: tuple[date, ...] = ()  # further days that behave like a Sunday
    minimum: float = 0.0  # readings outside the bounds are rejected, and forecasts stay inside
    maximum: float | None = None
    preset: Literal["default", "paper"] = "default"
    retire_days: int = 90  # a cell silent for longer is dropped
    rules: int = RULES  # 1 turns the fuzzy rules off, for the ablation
    units: int = UNITS  # 0 turns the reservoirs off, likewise

    def __post_init__(self) -> None:
        checks = {
            "horizon": (1 <= self.horizon <= MAX_HORIZON, f"from 1 to {MAX_HORIZON} hours"),
            "level": (0 < self.level < 1, "between 0 and 1, such as 0.9"),
            "timezone": (_is_zone(self.timezone), "an IANA time zone, such as Europe/Rome"),
            "country": (_is_country(self.country), "an ISO 3166 code, such as IT or DE-BY, or none"),
            "minimum": (math.isfinite(self.minimum), "a finite number"),
            "maximum": (self.maximum is None or self.maximum > self.minimum, "above the minimum"),
            "preset": (self.preset in ("default", "paper"), "default or paper"),
            "retire_days": (self.retire_days >= 1, "at least 1"),
            "rules": (self.rules in (1, RULES), f"1 or {RULES}"),
            "units": (self.units in (0, UNITS), f"0 or {UNITS}"),
        }
        for key, (holds, wanted) in checks.items():
            if not holds:
                raise InputError(f"{key} must be {wanted}, not {getattr(self, key)!r}")

    @property
    def calendar_country(self) -> str | None:
        """The country whose holidays and weekend apply, if any."""
        if self.country is None:
            return country_of(self.timezone)
        return None if self.country.lower() == NO_COUNTRY else self.country.upper()


def _is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def _is_country(code: str | None) -> bool:
    return code is None or (
        isinstance(code, str) and (code.lower() == NO_COUNTRY or is_country(code.upper()))
    )
