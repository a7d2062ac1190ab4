"""Replays a history through the fleet in time order, as the daemon would have met it live."""

from collections.abc import Callable
from itertools import pairwise
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.traffic.backtest.scores import HOUR, CellScore, Example, HorizonScore, Score, Scorer
from streamfesn.traffic.fleet import Fleet, Forecasts
from streamfesn.traffic.history import LARGEST
from streamfesn.traffic.settings import ForecastSettings

_BLOCK = 4096  # readings learned in one call: enough to hide its cost, with forecasts that fit the cache


class HourlyTable(Protocol):
    """Hourly readings as columns, one for each cell and hour, as `read_traffic` returns them."""

    names: list[str]
    cell: NDArray[np.int32]  # index into `names`
    ts: NDArray[np.int64]
    value: NDArray[np.float64]


class Backtest(Struct, kw_only=True, omit_defaults=True):
    settings: ForecastSettings
    last: int | None  # the hours scored at the end of each cell; None for all
    start: int  # the first and the last hour read, in seconds since 1970
    end: int
    readings: int  # learned
    rejected: int  # outside the bounds: neither learned nor scored against
    forecasts: int
    overall: Score
    horizons: list[HorizonScore]
    cells: list[CellScore]  # the worst first
    examples: list[Example] = []


def backtest(
    history: HourlyTable,
    settings: ForecastSettings,
    last: int | None = None,
    on_forecasts: Callable[[NDArray[np.int32], Forecasts], None] | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> Backtest:
    """Score the forecasts whose first step lies in each cell's `last` hours.

    `on_forecasts` gets them in time order, with their cells as indices into `history.names`.
    `on_progress` gets the number of readings learned so far.
    """
    if last is not None and last < 1:
        raise InputError("last must be at least 1 hour")
    low = max(settings.minimum, -LARGEST)
    high = LARGEST if settings.maximum is None else min(settings.maximum, LARGEST)
    usable = np.flatnonzero((history.value >= low) & (history.value <= high))
    rejected = int(np.count_nonzero(~np.isnan(history.value))) - len(usable)
    if not len(usable):
        raise InputError(f"there is no reading to replay; {rejected} lie outside `minimum` and `maximum`")
    usable = usable[np.argsort(history.ts[usable], kind="stable")]
    ts, value = history.ts[usable], history.value[usable]
    codes, firsts, cell = _by_first_appearance(history.cell[usable], len(history.names))
    names = [history.names[code] for code in codes.tolist()]

    scorer = Scorer(names, cell, ts, value, settings.horizon)
    to_go = scorer.ends[cell] - ts
    scored = (to_go > 0) if last is None else (to_go > 0) & (to_go <= last * HOUR)
    del usable, to_go

    # A block also ends at each hour that brings a new cell: the fleet must not know of one before its time.
    debuts = np.searchsorted(ts, ts[firsts])
    fleet = Fleet(settings)
    made = np.empty((_BLOCK, 3, settings.horizon), np.float32)
    for first, stop in pairwise(np.unique(np.r_[0 : len(ts) : _BLOCK, debuts, len(ts)]).tolist()):
        fleet.rows(names[len(fleet) : np.searchsorted(debuts, first, side="right")])
        fleet.learn(cell[first:stop], ts[first:stop], value[first:stop], made)
        wanted = first + np.flatnonzero(scored[first:stop])
        if len(wanted):
            forecasts = Forecasts(ts[wanted], *made[wanted - first].swapaxes(0, 1))
            scorer.add(wanted, cell[wanted], forecasts)
            if on_forecasts:
                on_forecasts(codes[cell[wanted]], forecasts)
        if on_progress:
            on_progress(stop)

    cells = scorer.by_cell()
    return Backtest(
        settings=settings,
        last=last,
        start=int(ts[0]),
        end=int(ts[-1]),
        readings=len(ts),
        rejected=rejected,
        forecasts=int(scored.sum()),
        overall=scorer.overall(),
        horizons=scorer.by_horizon(),
        cells=cells,
        examples=scorer.examples(cells),
    )


def _by_first_appearance(
    cell: NDArray[np.int32], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
    """The cells that occur, in order of their first readings; those readings; and `cell` renumbered so."""
    firsts = np.full(count, len(cell))
    np.minimum.at(firsts, cell, np.arange(len(cell)))
    codes = np.argsort(firsts)[: np.count_nonzero(firsts < len(cell))].astype(np.int32)
    index = np.zeros(count, np.int64)
    index[codes] = np.arange(len(codes))
    return codes, firsts[codes], index[cell]
