"""How a history's readings make an hour, as its words and values show. Where they do not, it stops."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.numbers import Unit
from streamfesn.files.traffic.raw import Raw
from streamfesn.traffic.rollup.measures import (
    LONG_RISE_HOURS,
    RAMP_STEP,
    SLOW_HOURS,
    SLOW_RISES,
    named_rollup,
    sounds_running,
)

_BY_UNIT = dict.fromkeys((Unit.PERCENT, Unit.BYTES_A_SECOND, Unit.BITS_A_SECOND, Unit.A_SECOND), "mean")
_JUDGED_CELLS, _JUDGED_READINGS = 25, 5000  # of each
_SUSPECT = 8  # rises, where a cell never falls at all
_TEETH = 12  # falls, all to near zero and each after several rises, of a total that is often reset
_MORNING = 18  # rises in a row that real traffic, with its noise, never has


class Measure(NamedTuple):
    """What one table says of its values."""

    name: str
    rollup: str | None  # "open" if it could be more than one
    sounds_running: bool


def measure_of(headings: Sequence[str], unit: Unit, titles: Sequence[str]) -> Measure:
    """`headings` has all that heads each column of values. A title can only raise a doubt."""
    said = list(map(named_rollup, headings))
    rollup = _BY_UNIT.get(unit) or (said[0] if len(set(said)) == 1 else None)
    differ = 2 * said.count(None) < len(said)  # fewer are the names of cells, such as Park Ave
    if rollup is None and (differ or any(named_rollup(title) in ("mean", "max") for title in titles)):
        rollup = "open"
    return Measure(headings[0], rollup, all(map(sounds_running, headings)))


def chosen_rollup(measures: Sequence[Measure], given: str | None, raw: Raw, cells: int) -> str:
    """For readings in order of time. "auto" and "open" leave it to the roll-up to find that it matters."""
    said = {measure.rollup for measure in measures} - {None}
    named = "open" if len(said) > 1 else said.pop() if said else None
    if given not in (None, "counter") or (not given and named in ("mean", "max")):
        return str(given or named)
    raw = raw.some(np.flatnonzero((np.arange(cells) % -(-cells // _JUDGED_CELLS) == 0)[raw.cell]))
    series = (
        raw.some((raw.cell == n) & ~np.isnan(raw.value)).some(slice(_JUDGED_READINGS))
        for n in np.unique(raw.cell)
    )
    running = any(measure.sounds_running for measure in measures)
    votes = [vote for one in series if (vote := _is_total(one.each("ts"), one.value, running))]
    if given:
        if 2 * votes.count("never") > len(votes):
            raise InputError("the values fall too often to be running totals; give --rollup sum, mean or max")
        return given
    if 2 * votes.count("yes") > len(votes) and "never" not in votes:
        return "counter"
    if "yes" in votes or 2 * votes.count("maybe") > len(votes):
        raise InputError(
            f"the values of {measures[0].name!r} only rise, at least for some cells or between resets; "
            "give --rollup counter if they are running totals, else --rollup sum or mean"
        )
    return "open" if named == "open" else "auto"


def _is_total(
    ts: NDArray[np.int64], values: NDArray[np.float64], sounds_so: bool
) -> Literal["yes", "maybe", "no", "never"] | None:
    """Whether one cell's readings are a running total. None if they are too few to say."""
    steps, hours = np.diff(values), np.maximum(np.diff(ts), 1) / 3600
    rising, falling = steps > 0, steps < 0
    rises, falls = rising.sum(), falling.sum()
    if rises + falls < 3:
        return None
    restarts = (falling & (values[1:] <= 3 * steps.max()) & (values[1:] < values[:-1] / 2)).sum()
    is_sawtooth = restarts >= max(0.9 * falls, _TEETH) and rises > 2.5 * falls
    is_sawtooth &= len(set(steps[rising])) > rises / 4  # a made-up pattern repeats its steps
    if falls > rises / 3 and not is_sawtooth:
        return "never" if falls > 3 else "no"
    if falls - restarts > max(rises / 50, sounds_so):
        return "maybe" if is_sawtooth else "no"
    rates = steps[rising] / hours[rising]
    age = np.quantile(values[1:][rising] / rates, 0.75)  # the hours that it would have taken to get so high
    bounds = np.r_[0, np.flatnonzero(falling) + 1, len(ts)]
    longest = (ts[bounds[1:] - 1] - ts[bounds[:-1]]).max() / 3600
    slow = age >= SLOW_HOURS and rises >= SLOW_RISES
    long = min(longest, rises) >= LONG_RISE_HOURS
    is_ramp = np.ptp(rates) <= 1e-3 * rates.max() and np.median(steps[rising]) <= RAMP_STEP
    if not is_ramp and (slow or long):
        return "yes"
    if sounds_so:
        return "yes" if long or age >= SLOW_HOURS or rises >= _MORNING else "maybe"
    suspect = _MORNING * (1 + falls) if falls else _SUSPECT
    return "maybe" if slow or is_sawtooth or (not is_ramp and rises >= suspect) else "no"
