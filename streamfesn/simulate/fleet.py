"""Simulated hourly traffic of a mobile network, for the demo, tests and benchmarks.

A cell is a blend of kinds of place, each with its own workday and weekend. Its level wanders and now
and then shifts for good; small cells and quiet hours are noisier; crowds bring bursts of a few hours.
"""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import routine

START = 1_704_067_200  # Monday 1 January 2024, 00:00 UTC

# Each kind's busy periods as (local hour, width in hours, height), on a workday and at the weekend.
_KINDS = {
    "homes": (((8, 1.5, 0.3), (14, 4, 0.45), (21, 2.4, 0.9)), ((13, 3.5, 0.7), (21, 2.8, 0.9))),
    "offices": (((10.5, 2, 0.9), (15.5, 2.4, 0.95)), ((14, 4, 0.2),)),
    "commute": (((8, 1.1, 0.9), (13, 3, 0.4), (18, 1.4, 1.0)), ((12, 2.5, 0.35), (18, 2.8, 0.4))),
    "shops": (((12.5, 2, 0.55), (18, 2.2, 0.7)), ((12, 2, 0.7), (16.5, 2.6, 1.0))),
    "nightlife": (((13, 2.5, 0.35), (21, 2.2, 0.6)), ((14, 3, 0.45), (23, 2.8, 1.1))),
}
_PREVALENCE = (0.6, 0.3, 0.15, 0.2, 0.1)  # Dirichlet weights below one: most cells are mainly one kind
_NIGHT = 0.1  # what is left of the busy hour's traffic when nobody is about
_MEDIAN_LEVEL = 500.0
_HOURS_BETWEEN_SHIFTS = 24 * 90  # a neighbour is built, or a sector is retuned
_HOURS_BETWEEN_BURSTS = 24 * 12


def simulated_traffic(
    cells: int,
    hours: int,
    seed: int = 0,
    start: int = START,
    *,
    timezone: str = "UTC",
    noise: float = 1.0,
    events: float = 1.0,
    missing: float = 0.0,
    days_off: Mapping[date, float] | None = None,
) -> NDArray[np.float64]:
    """Traffic (hours, cells), row t being the hour at `start` + 3600 t. A longer run extends a shorter one.

    `noise` scales the random variation, `events` the rate of shifts and bursts, and `missing` is the
    share of readings that are NaN. Days and weeks follow the local time of `timezone`. `days_off` gives
    holidays, bridge days and strikes, each with how far it is like a Sunday: 1 wholly, 0 not at all.
    """
    rng = np.random.default_rng(seed)
    zone = ZoneInfo(timezone)
    local = [datetime.fromtimestamp(start + 3600 * t, zone) for t in range(hours)]
    hour_of_week = np.array([24 * t.weekday() + t.hour for t in local], np.int64)
    size = rng.normal(0, 1, cells)
    traffic: NDArray[np.float64] = _run(
        rng,
        _shapes(local, hour_of_week, days_off or {}),
        hour_of_week,
        rng.dirichlet(_PREVALENCE, cells),
        rng.normal(0, 0.08, (cells, 4)),
        np.log(_MEDIAN_LEVEL) + size,
        noise * 0.08 * np.exp(rng.normal(0, 0.35, cells) - 0.25 * size),
        float(noise),
        float(events),
        float(missing),
    )
    return traffic


def _shapes(
    local: list[datetime], hour_of_week: NDArray[Any], days_off: Mapping[date, float]
) -> NDArray[Any]:
    """Each kind's traffic (hours, kinds). The evening before a day off is like a Friday's or a Saturday's."""
    weeks, hour = _weeks(), hour_of_week % 24
    shapes: NDArray[Any] = weeks[hour_of_week]
    if days_off:
        today, tomorrow = (
            np.array([[days_off.get(t.date() + timedelta(ahead), 0.0)] for t in local]) for ahead in (0, 1)
        )
        shapes *= (weeks[6 * 24 + hour] / shapes) ** today
        eve = np.minimum(tomorrow, 1) * np.clip((hour[:, None] - 16) / 6, 0, 1)
        shapes *= (weeks[np.where(hour_of_week < 5 * 24, 4, 5) * 24 + hour] / weeks[hour_of_week]) ** eve
    return shapes


def _weeks() -> NDArray[np.float64]:
    """Each kind's week (168, kinds) from Monday 00:00. A late evening runs on into the next day."""
    weeks = np.full((168, len(_KINDS)), _NIGHT)
    for kind, (workday, weekend) in enumerate(_KINDS.values()):
        for day, busyness in enumerate((0.97, 1.0, 1.01, 1.02, 0.98, 1.05, 0.85)):
            for hour, width, height in workday if day < 5 else weekend:
                away = (np.arange(168) - 24 * day - hour + 84) % 168 - 84
                weeks[:, kind] += busyness * height * np.exp(-0.5 * (away / width) ** 2)
    return weeks


@routine
def _run(
    rng: np.random.Generator,
    shapes: NDArray[Any],
    hour_of_week: NDArray[Any],
    blend: NDArray[Any],
    habits: NDArray[Any],
    level: NDArray[Any],
    roughness: NDArray[Any],
    noise: float,
    events: float,
    missing: float,
) -> NDArray[np.float64]:
    """Step every cell through the hours. All the variation is in the logarithm of the traffic."""
    cells = len(level)
    traffic = np.empty((len(shapes), cells))
    wander, spell, burst = np.zeros(cells), np.zeros(cells), np.zeros(cells)
    weather = 0.0  # shared by the whole network
    for t in range(len(shapes)):
        angle = 2 * np.pi * hour_of_week[t] / 24
        harmonics = (np.sin(angle), np.cos(angle), np.sin(3 * angle), np.cos(3 * angle))
        weather = 0.95 * weather + 0.01 * noise * rng.standard_normal()
        for c in range(cells):
            shape = habit = 0.0
            for kind in range(blend.shape[1]):
                shape += blend[c, kind] * shapes[t, kind]
            for k in range(4):
                habit += habits[c, k] * harmonics[k]
            wander[c] = 0.998 * wander[c] + 0.008 * noise * rng.standard_normal()  # weeks
            spell[c] = 0.8 * spell[c] + 0.5 * rng.standard_normal()  # hours
            burst[c] *= 0.55
            chance = rng.random()
            if chance < events / _HOURS_BETWEEN_SHIFTS:
                level[c] += 0.35 * rng.standard_normal()
            elif chance > 1 - events / _HOURS_BETWEEN_BURSTS:
                burst[c] += 0.25 + 0.3 * rng.standard_exponential()
            jitter = roughness[c] * (spell[c] + 0.7 * rng.standard_normal()) / np.sqrt(np.sqrt(shape))
            value = shape * np.exp(level[c] + habit + wander[c] + weather + burst[c] + jitter)
            traffic[t, c] = np.nan if rng.random() < missing else value
    return traffic
