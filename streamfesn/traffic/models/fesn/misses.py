"""The last day's misses, and what they come to: as residuals, as a shift of level, or as another shape."""

import numpy as np

from streamfesn.compiled import Record, disjoint_step, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import FLOOR, LANES, ONE, ZERO, Real, agreed, clip, f32, ratio_of
from streamfesn.traffic.models.fesn.noise import RESIDUAL
from streamfesn.traffic.models.fesn.regimes import repetition

_REACH = 3  # hours each way, of the broad mean
_PER_HOUR = ("expected", "miss", "residual")  # all zero for a missing hour
MISSES = np.dtype(
    [
        *((name, "f4", (LANES,)) for name in _PER_HOUR),  # lane 24 is the origin
        *((f"timeline_{name}", "f4", (DAY + LANES,)) for name in _PER_HOUR),  # from the start of yesterday
        ("repeated", "f4", (LANES,)),  # the part of the miss that is sure to come again
        ("wide", "f4", (LANES,)),  # the rest, loosely bounded
        ("cut", "f4", (LANES,)),  # what is wild of the miss, or a spike beyond its neighbours
        ("broad", "f4", (LANES,)),  # the mean bounded miss within three hours, round the clock
        ("round", "f4", (LANES + 2 * _REACH,)),  # scratch
        ("mean_4", "f4"),  # of the bounded residuals, over about so many hours
        ("mean_12", "f4"),
        ("change", "f4"),  # the mean size of what the hour before does not explain of them
        ("fleet_lean", "f4"),
        # See inputs.TARGET for these.
        *((f"shift_{name}", "f4") for name in ("now", "6", "24", "lasting", "today")),
        ("amplitude", "f4"),
        ("reshaped", "f4"),  # from 0 to 1: how far the day had the usual traffic in another shape
    ]
)
_LANE = np.arange(LANES, dtype=f32)
_LAST_6, _LAST_12, _LAST_24 = (((DAY - n < _LANE) & (_LANE <= DAY)).astype(f32) for n in (6, 12, 24))
_MEAN_4, _MEAN_12 = (((1 - 1 / n) ** (DAY - _LANE) * _LAST_24 / n).astype(f32) for n in (4, 12))
_CONFIRMS = f32(1.5)  # a relative miss confirms one this many times as large in the next hour
_SPIKE = f32(4)  # typical errors: a smaller miss needs no confirming
_RESHAPED = f32(2)  # the mean residual, level apart, at which a day begins to be another shape
_RESHAPED_REPEATS = f32(0.4)  # the chance that such a day is the first of many
_LARGEST = f32(2)  # of the mean or the traffic: any larger miss is as wild
_SAME_LEVEL = f32(0.1)  # the shift at which that is half believed


@disjoint_step
def measure_misses(cell: Record, at: int, degree: Real, misses: Record) -> None:
    """Fill in `misses` up to today's hour `at`, given today's `degree`."""
    level = cell.level
    for day in range(2):
        for hour in range(DAY):
            i = DAY * day + hour
            known, guess = (
                cell.root[i] >= 0,
                max(cell.guess[i] + f32(day) * degree * cell.contrast[hour], ZERO),
            )
            misses.timeline_expected[i] = guess if known else ZERO
            misses.timeline_miss[i] = ratio_of(cell.root[i], level) - guess if known else ZERO
            misses.timeline_residual[i] = misses.timeline_miss[i] / cell.unit[hour]
    for lane in range(LANES):
        j = np.uint64(at + lane)
        misses.expected[lane], misses.miss[lane] = misses.timeline_expected[j], misses.timeline_miss[j]
        misses.residual[lane] = misses.timeline_residual[j]

    mean_4 = mean_12 = change = ZERO
    for lane in range(1, DAY + 1):
        bounded = clip(misses.residual[lane], RESIDUAL)
        mean_4, mean_12 = mean_4 + _MEAN_4[lane] * bounded, mean_12 + _MEAN_12[lane] * bounded
        change += abs(bounded - cell.hourly * clip(misses.residual[lane - 1], RESIDUAL)) / f32(DAY)
    misses.mean_4, misses.mean_12, misses.change = mean_4, mean_12, change
    for lane in range(1, DAY + 1):
        lone = _CONFIRMS * max(abs(misses.miss[lane - 1]), abs(misses.miss[lane + 1]))
        misses.cut[lane] = misses.miss[lane] - clip(
            misses.miss[lane], min(max(lone, _SPIKE * cell.error), _LARGEST)
        )
    _measure_shifts(at, cell.error, misses)
    _take_repeats(repetition(cell), misses)
    for lane in range(LANES):
        misses.round[_REACH + lane] = clip(misses.miss[lane], _SPIKE * cell.error)
    for hour in range(1, _REACH + 1):
        misses.round[hour], misses.round[DAY + _REACH + hour] = (
            misses.round[DAY + hour],
            misses.round[_REACH + hour],
        )
    for lane in range(LANES):
        total = ZERO
        for near in range(2 * _REACH + 1):
            total += misses.round[lane + near]
        misses.broad[lane] = total / f32(2 * _REACH + 1)


@step
def _take_repeats(repeats: Real, misses: Record) -> None:
    """Where large misses surely repeat, they join the first guess, and leave the network only the rest."""
    sure = max(repeats**4 / (repeats**4 + (ONE - repeats) ** 4), _RESHAPED_REPEATS * misses.reshaped)
    rest, miss = ONE - sure, misses.miss
    for lane in range(1, DAY + 1):  # a spike is cut to its neighbours' size
        lone = max(abs(miss[lane - 1]), abs(miss[lane + 1]))
        wide = clip(miss[lane], min(_CONFIRMS * lone, _LARGEST))
        misses.repeated[lane], misses.wide[lane] = sure * wide, rest * wide
    for lane in range(LANES):
        misses.miss[lane] *= rest
        misses.residual[lane] *= rest
    for hour in range(DAY):
        misses.timeline_miss[DAY + hour] *= rest
    misses.mean_4 *= rest
    misses.amplitude *= rest
    misses.shift_now *= rest
    misses.shift_6 *= rest
    misses.shift_24 *= rest
    misses.shift_lasting *= rest
    misses.shift_today *= rest


@step
def _measure_shifts(at: int, error: Real, misses: Record) -> None:
    """The relative misses over the last hours. One hour counts as at most twice its traffic."""
    miss, expected = misses.miss, misses.expected
    miss_6 = miss_12 = miss_24 = miss_today = size_6 = size_12 = size_24 = size_today = ZERO
    along = across = misfit = ZERO
    for lane in range(LANES):
        size, today = expected[lane], f32(lane >= DAY - at) * _LAST_24[lane]
        bounded = clip(miss[lane], size + FLOOR)
        miss_6, size_6 = miss_6 + _LAST_6[lane] * bounded, size_6 + _LAST_6[lane] * size
        miss_12, size_12 = miss_12 + _LAST_12[lane] * bounded, size_12 + _LAST_12[lane] * size
        miss_24, size_24 = miss_24 + _LAST_24[lane] * bounded, size_24 + _LAST_24[lane] * size
        miss_today, size_today = miss_today + today * bounded, size_today + today * size
    misses.shift_6, misses.shift_today = miss_6 / (size_6 + ONE), miss_today / (size_today + f32(3))
    misses.shift_24 = shift = miss_24 / (size_24 + ONE)
    misses.shift_lasting = agreed(miss_12 / (size_12 + ONE), (miss_24 - miss_12) / (size_24 - size_12 + ONE))
    newest, before = miss[DAY] / (expected[DAY] + FLOOR), miss[DAY - 1] / (expected[DAY - 1] + FLOOR)
    misses.shift_now = clip(newest, min(_CONFIRMS * abs(agreed(newest, before)), _LARGEST))
    for lane in range(LANES):
        height = _LAST_24[lane] * f32(expected[lane] > 0) * (expected[lane] - size_24 / f32(DAY))
        left = _LAST_24[lane] * clip(miss[lane] - shift * expected[lane], f32(6) * error)
        along, across, misfit = along + height * left, across + height * height, misfit + abs(left)
    misses.amplitude = along / (across + f32(0.1))
    reshaped = min(max(misfit / (f32(DAY) * error * _RESHAPED) - ONE, ZERO), ONE)
    misses.reshaped = reshaped / (ONE + (shift / _SAME_LEVEL) ** 2)
