"""Simulated networks of every character, from smooth city totals to small cells where one user shows.

The forecaster's prior is learned from these. Each has the holidays, odd days and shifts that real ones show.
All variation is in the logarithm of the traffic, and each kind of it is partly common to all cells.
"""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from streamfesn.simulate.fleet import START, simulated_traffic

Array = NDArray[np.float64]
_WARM_UP = 500  # hours of a random process that are thrown away


class Network(NamedTuple):
    start: int  # the time of the first row, in UTC
    traffic: Array  # (hours, cells)
    holidays: tuple[date, ...]  # those that its calendar lists


def simulated_network(seed: int, cells: int = 12, weeks: int = 8) -> Network:
    rng = np.random.default_rng(seed)
    start, hours = START + 3600 * int(rng.integers(168)), 168 * weeks
    holidays, days_off = _calendar(rng, datetime.fromtimestamp(start, UTC).date(), 7 * weeks)
    draw = _Draws(rng, hours, cells)
    plain, clean = (
        np.log(simulated_traffic(cells, hours, seed, start, noise=0, events=0, days_off=each))
        for each in (None, days_off)
    )
    daily = np.tile(plain.reshape(-1, 24, cells).mean(axis=0), (7 * weeks, 1))
    week = 2 * rng.uniform(0, 1) ** 1.5 * rng.uniform(0.3, 1.6, cells)  # mostly mild, at times very strong
    shape = daily + week * (plain - daily + rng.normal(1, 0.15, cells) * (clean - plain))
    shape = (shape - shape.mean(axis=0)) * rng.uniform(0.4, 1.6)
    _move_days(rng, shape)
    _close_places(rng, shape, start)
    rough = draw.between(0.02, 0.6) * np.exp(rng.normal(0, 0.3, cells))
    log = shape + _variation(draw, shape, rough)
    days = (datetime.fromtimestamp(start + 3600 * hour, UTC).date() for hour in range(hours))
    degrees = np.array([[days_off.get(day, 0.0)] for day in days])
    log += degrees * draw.between(0.05, 0.4) * draw.wander(8, 2)  # each day off has its own ways
    _add_shocks(draw, log)
    if rng.random() < 0.04:  # so large and calm that little changes but its growth
        log = daily + 0.1 * draw.wander(2000, 100) + draw.between(5e-4, 3e-3) * draw.wander(1)
    traffic = np.exp(log)
    if rng.random() < 0.05:  # so quiet that many hours are empty
        traffic *= rng.poisson(traffic * draw.between(0.1, 2))
    return Network(start, traffic, holidays)


class _Draws:
    def __init__(self, rng: np.random.Generator, hours: int, cells: int) -> None:
        self.rng, self.hours, self.cells = rng, hours, cells
        self._common = rng.uniform(0.05, 0.7)

    def between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def wander(self, memory: float, smoothing: float = 0.01) -> Array:
        """Autoregressive noise (hours, cells) of unit variance, smoothed over some hours."""
        noise = self.rng.normal(size=(self.hours + _WARM_UP, self.cells + 1))
        for keep in np.exp([-1 / memory, -1 / smoothing]):
            noise = lfilter([1], [1, -keep], noise, axis=0)
        noise = noise[_WARM_UP:] / noise[_WARM_UP:].std()
        mixed: Array = np.sqrt(1 - self._common) * noise[:, 1:] + np.sqrt(self._common) * noise[:, :1]
        return mixed


def _calendar(rng: np.random.Generator, first: date, days: int) -> tuple[tuple[date, ...], dict[date, float]]:
    """The listed holidays, and the degree of every day that is unlike its weekday."""
    listed, degrees = set(), {}
    kept = rng.uniform(0.75, 1.15)
    for day in (first + timedelta(int(n)) for n in rng.integers(days, size=rng.poisson(days / 25))):
        degree = rng.normal(kept, 0.2) if rng.random() < 0.85 else rng.uniform(0, 0.4)
        for each in (day + timedelta(n) for n in range(rng.choice([1, 1, 1, 2]))):
            listed.add(each)
            degrees[each] = degree
        for side in (timedelta(-1), timedelta(1)):
            bridge = (day + 2 * side).weekday() > 4
            degrees.setdefault(day + side, degree * rng.uniform(0, 0.7 if bridge else 0.15))
    for n in rng.integers(days, size=rng.poisson(days / 70)):  # strikes and storms
        degrees.setdefault(first + timedelta(int(n)), rng.uniform(0.3, 1.3))
    for n in rng.integers(days, size=rng.poisson(days / 100)):  # school holidays
        degree = rng.uniform(0.15, 0.7)
        for later in range(rng.integers(4, 15)):
            degrees.setdefault(first + timedelta(int(n) + later), degree * rng.uniform(0.8, 1.2))
    return tuple(sorted(listed)), degrees


def _move_days(rng: np.random.Generator, shape: Array) -> None:
    """In some networks, have the day start hours later for a time, as in Ramadan."""
    if rng.random() < 0.12:
        first = rng.integers(len(shape))
        span = slice(first, first + 24 * rng.integers(5, 30))
        shape[span] = np.roll(shape, rng.integers(1, 6), axis=0)[span]


def _close_places(rng: np.random.Generator, shape: Array, start: int) -> None:
    """Have single cells spend a week or two partly as on a Sunday, as at a school or a campus."""
    monday = (start - START) // 3600  # hours before the first
    sunday = np.tile(np.roll(shape[:168], monday, axis=0)[144:], (len(shape) // 24, 1))
    sunday = np.roll(sunday, -monday, axis=0)
    for cell in np.flatnonzero(rng.random(shape.shape[1]) < 0.15):
        first = 168 * rng.integers(2, len(shape) // 168) - monday
        span = slice(first, first + 168 * rng.integers(1, 4))
        shape[span, cell] += rng.uniform(0.3, 1) * (sunday - shape)[span, cell]


def _variation(draw: _Draws, shape: Array, rough: Array) -> Array:
    rng, hours, between, wander = draw.rng, draw.hours, draw.between, draw.wander
    slow = np.minimum(rough, 0.15)
    jagged = between(0.05, 1) ** (1 - min(rough.mean() / 0.3, 1))
    smoothing = 0.01 + 3 * max(0.3 - jagged, 0) / 0.3
    noise = 0.7 * jagged * rng.standard_t(6, shape.shape) + between(0.3, 1) * wander(between(1, 6), smoothing)
    log: Array = rough * noise * np.exp(-rng.uniform(0, 0.5) * shape + 0.25 * wander(100))
    log += slow * between(0.15, 1.5) * wander(between(12, 80), 3)
    log += slow * between(0.2, 1.5) * wander(between(150, 800))
    log += slow * between(0.05, 0.8) * wander(between(10, 200), 3) * shape / shape.std(axis=0)
    restless = between(0.1, 0.7)
    for phase in range(0, 24, 3):  # habits at each time of day drift over days and weeks
        near = np.exp(-0.5 * (((np.arange(hours) - phase + 12) % 24 - 12) / 1.8) ** 2)
        log += restless * slow * near[:, None] * wander(between(30, 300), 3)
    weekday = np.tile(wander(between(2, 12), smoothing)[:168], (hours // 168, 1))  # each has its own habits
    log += slow * between(0.2, 1.5) * weekday
    log += np.linspace(0, 1, hours)[:, None] * rng.normal(0, between(0.02, 0.15), draw.cells)
    return log


def _add_shocks(draw: _Draws, log: Array) -> None:
    rng, hours, months = draw.rng, draw.hours, draw.hours / 840
    for _ in range(rng.poisson(months * draw.between(0.2, 4))):  # rain, which all cells feel
        at, length = rng.integers(hours), rng.integers(2, 14)
        log[at : at + length] -= rng.exponential(0.15) * rng.uniform(0.3, 1.7, draw.cells)
    for cell in log.T:
        for _ in range(rng.poisson(2 * months)):  # crowds
            at, length = rng.integers(hours), rng.integers(1, 8)
            cell[at : at + length] += 0.2 + rng.exponential(0.3)
        for _ in range(rng.poisson(0.4 * months)):  # outages, and a neighbour's
            at, depth = rng.integers(hours), rng.choice([-5, -2.5, -1, -0.5, 0.4])
            cell[at : at + int(draw.between(3, 60))] += depth * rng.uniform(0.5, 1.2)
        for _ in range(rng.poisson(0.3 * months)):  # lasting shifts
            cell[rng.integers(hours) :] += rng.normal(0, 0.5)
