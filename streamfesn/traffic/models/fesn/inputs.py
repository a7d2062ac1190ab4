"""What the network is told about a cell. Most is in typical errors, so one readout fits all cells.

The prior is learned on exactly these inputs: after any change, run benchmarks/forecast_prior.py.
"""

import numpy as np

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import (
    FAST,
    KIND,
    LANES,
    ONE,
    OPINIONS,
    SLOT,
    TINY,
    ZERO,
    Real,
    clip,
    f32,
)

DRIVES = 6  # inputs of the reservoirs
PREMISES = 4  # inputs of the fuzzy rules
NOW, AHEAD = 16, 24  # inputs of the readout that describe the origin, and each target hour
DOUBTS = 12  # inputs from which the size of the error is predicted
EPISODE = 15  # the input that is the offset of an episode
YOUTH = 4  # the doubt that falls from one to zero as the cell ages

_MOST = f32(12)  # typical errors; no input but an episode's is larger
_HALF = f32(0.5)

SIGNALS = np.dtype(
    [
        ("drives", "f4", (DRIVES,)),
        ("premises", "f4", (PREMISES,)),
        ("now", "f4", (NOW,)),
        ("ahead", "f4", (AHEAD, LANES)),
        ("doubts", "f4", (DOUBTS, LANES)),
        (
            "common",
            "f4",
            (LANES,),
        ),  # how the whole fleet differs from its kind of day, at that hour of the week
        ("off", "f4"),  # whether the origin is on a day off
    ]
)
_DEPARTURE = 8  # the input that is the first guess less the usual day


@step
def describe_reading(cell: Record, at: int, signals: Record) -> None:
    """The reservoirs' drive: the newest miss, the level, and where the day stands and is heading."""
    drives, mean = signals.drives, cell.mean + TINY
    drives[0] = 1.0
    drives[1] = cell.recent[0]
    drives[2] = clip(4 * cell.departure, 3.0)
    drives[3] = clip(4 * (cell.level / cell.usual - 1), 2.0)
    drives[4] = clip(3 * (cell.day[at] / mean - 1), 2.0)
    drives[5] = clip(3 * (cell.day[(at + 3) % DAY] - cell.day[at]) / mean, 2.0)


@step
def describe_origin(cell: Record, view: Record, signals: Record) -> None:
    """The premises, which say what sort of cell this is now, and its recent past. Lane 0 is the origin."""
    hourly, daily = clip(cell.hourly / cell.power, 1.0), clip(3 * cell.daily / cell.power, 1.5)
    noise, youth = min(cell.error / (cell.mean + TINY), 0.5), 1 / (1 + cell.age / (3 * DAY))
    premises, now, newest = signals.premises, signals.now, cell.recent[0]
    premises[0] = -0.5 * np.log(1.03 - hourly)  # smooth or jagged
    premises[1] = 3 * np.sqrt(noise)  # regular or noisy
    premises[2] = min(abs(cell.means[1]), 2.0) / 2  # on course or off it
    premises[3] = 1.5 * youth
    now[0] = 1.0
    for k in range(3):
        now[1 + k], now[4 + k] = cell.recent[k], cell.means[k]
    now[7], now[8], now[9] = newest * hourly, newest * daily, cell.means[1] * daily
    now[10] = clip(view.miss[0] / view.unit[0], 6.0) - newest  # what clipping took from it
    now[11], now[12], now[13] = cell.rough - 1, 5 * noise, 3 * cell.zeros
    now[14] = clip((view.guess[0] - view.day[0]) / view.unit[0], _MOST)
    now[15] = signals.common[0]
    signals.off = view.off[0]
    for k, doubt in enumerate((ONE, cell.change, cell.rough, abs(cell.means[1]), f32(youth), f32(daily))):
        for i in range(LANES):
            signals.doubts[k, i] = doubt
    for i in range(LANES):
        signals.doubts[6, i] = abs(now[10]) + abs(newest)


@step
def describe_targets(cell: Record, view: Record, signals: Record) -> None:
    """The inputs for each lane of `view`, but the first and the last, which only serve as neighbours."""
    ahead, doubts = signals.ahead, signals.doubts
    for k in range(OPINIONS):
        for i in range(LANES):
            ahead[k, i] = clip(view.opinions[k, i] / view.unit[i], _MOST)

    mean, error, level, off = cell.mean + TINY, cell.error, cell.level, signals.off
    reversion, drift = clip(cell.usual / level - ONE, ONE), cell.means[1]
    offset, lean, departure = cell.offset, cell.lean, cell.departure if cell.span else ZERO
    lasted, unproven = f32(cell.span / (cell.span + 8)), doubts[YOUTH, 0] * (ONE - cell.contrast)
    for i in range(LANES):
        guess, inverse = view.guess[i], ONE / view.unit[i]
        ahead[_DEPARTURE, i] = clip((guess - view.day[i]) * inverse, _MOST)
        ahead[9, i] = ahead[_DEPARTURE, i] * unproven
        ahead[10, i] = clip(reversion * view.shape[i] * inverse, _MOST)
        ahead[11, i] = clip(view.miss[i] * inverse, f32(3))
        ahead[12, i] = clip(f32(2) * (view.shape[i] / mean - ONE), f32(3))
        ahead[13, i] = drift * abs(view.off[i] - off)  # a workday says less about a day off
        ahead[14, i] = signals.common[i]
        ahead[EPISODE, i] = clip(offset * guess * inverse, f32(30))
        ahead[16, i] = ahead[EPISODE, i] * lasted
        ahead[17, i] = clip(departure * guess * inverse, f32(30))
        ahead[18, i] = clip(lean * guess * inverse, _MOST)
        median = _median(view.past[0, i], view.past[1, i], view.past[2, i])
        ahead[19, i] = clip((median / level - guess) * inverse, f32(4)) if median >= 0 else ZERO
        doubts[7, i] = min(error * inverse, f32(4))
        doubts[8, i] = abs(ahead[10, i]) + abs(ahead[EPISODE, i])
        doubts[9, i] = abs(ahead[11, i])
        doubts[10, i] = ONE - min(view.day_n[i], ONE)
        doubts[11, i] = ONE - min(view.kind_n[i], ONE)

    for i in range(1, DAY + 1):  # shapes learned from few days are ragged: let the readout smooth them
        bend = _HALF * (view.guess[i - 1] + view.guess[i + 1]) - view.guess[i]
        ahead[20, i] = clip(bend / view.unit[i], f32(3))
        ahead[21, i] = _HALF * (ahead[KIND, i - 1] + ahead[KIND, i + 1])
        ahead[22, i] = _HALF * (ahead[SLOT, i - 1] + ahead[SLOT, i + 1])
        ahead[23, i] = _HALF * (ahead[FAST, i - 1] + ahead[FAST, i + 1])


@step
def _median(a: Real, b: Real, c: Real) -> Real:
    """Of those that are not negative; negative if none."""
    low, middle, high = min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)
    return middle if low >= 0 else _HALF * (middle + high) if middle >= 0 else high
