"""A day's *degree*: how far it is like a Sunday rather than its own weekday, or for a weekend day, a workday.

    ratio = guess + degree · contrast + noise

Regressing the day's misses so far on the contrast estimates the degree. The calendar gives the prior: with
some chance the degree is normal about some mean, and otherwise it is zero. A forecast uses the posterior
mean under the median estimate of a panel of cells, which shows an unlisted day off within a few hours.
A cell whose own hours plainly differ does not follow the fleet, so an outage of most cells spares the rest.
What a cell learns uses its own estimate, since a whole day of one cell shows any contrast that matters.
"""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import HALF, LANES, ONE, VOTES, ZERO, Real, agreed, clip, f32

_SPREAD = f32(0.07)  # the variance of odd days' degrees about their mean
_LEAST_VARIANCE = f32(0.01)  # of an estimate: ordinary days differ by this much, as with the weather
_INFLATION = f32(1.6)  # a normal error's variance, in squared mean absolute errors
_CORRELATION = f32(0.25)  # between the errors of one day's hours, which so count as fewer
_COMMON = f32(0.4)  # the share of the errors' variance that cells have in common
_BETWEEN_CELLS = f32(0.06)  # the variance of cells' own degrees on one day, which caps a vote's weight
_MORNING = 5  # earlier hours belong to the night before, and count for little
_NIGHT_WEIGHT = f32(0.2)
_LOWEST, _HIGHEST = f32(-1), f32(2)  # of an estimate: beyond lies an outage or a crowd
_NO_DAY = f32(2.5)  # a factor in the root from both the weekday and the Sunday, which no day off explains
_DISSENT = f32(2)  # standard errors from the fleet's degree, at which a cell follows it halfway
_MOST = f32(1.6)  # of a degree: Christmas is quieter than any Sunday
_RUN_CHANCE = f32(0.85)  # that a workday is like the two before it, as in school holidays
_FIRST_HOLIDAYS = f32(0.7)  # what the belief that a holiday is a Sunday is worth
_HOLIDAY_MEMORY = f32(8)  # about a year's

_FIXED_POINT = f32(80)  # so that a byte holds a bounded residual

COMMON = np.dtype(  # what a panel's votes come to
    [
        ("estimate", "f4"),
        ("variance", "f4"),
        ("observance", "f4"),  # negative without a vote
        ("last_degree", "f4"),  # their mean
        ("lean", "f4"),  # their mean, shrunk if they are few
        ("residuals", "f4", (LANES,)),  # likewise, for the 24 hours up to the vote's, in lanes 1 to 24
        ("sums", "f4", (LANES,)),
    ]
)


@step
def start_days_off(cell: Record) -> None:
    cell.observance, cell.holidays = ONE, _FIRST_HOLIDAYS


@step
def prior(day: Record, observance: Real, run: Real) -> tuple[Real, Real]:
    """The chance that this day is odd, and its mean degree if so. `run` is that of the last workdays."""
    if day.holiday:
        return day.chance, observance
    if run > day.chance * day.degree + f32(0.05) and not day.weekend[day.weekday]:
        return _RUN_CHANCE, run
    return day.chance, day.degree


@step
def posterior(chance: Real, mean: Real, estimate: Real, variance: Real) -> Real:
    """The expected degree, given an estimate of it with this variance."""
    ordinary = variance + _LEAST_VARIANCE
    odd = ordinary + _SPREAD
    evidence = HALF * (estimate * estimate / ordinary - (estimate - mean) * (estimate - mean) / odd)
    odds = chance / (ONE - chance) * np.sqrt(ordinary / odd) * np.exp(min(evidence, f32(30)))
    return odds / (ONE + odds) * min(max(mean + (estimate - mean) * _SPREAD / odd, ZERO), _MOST)


@step
def last_workdays(cell: Record, day: Record) -> tuple[Real, Real]:
    """The degrees of the last workday before this day, and of the one before that."""
    last = -ONE
    for back in range(1, 8):
        weekday = (day.weekday + 7 - back) % 7
        if not day.weekend[weekday]:
            if last >= 0:
                return last, cell.degrees[weekday]
            last = cell.degrees[weekday]
    return ZERO, ZERO


@step
def own_prior(cell: Record, day: Record) -> tuple[Real, Real]:
    last, before = last_workdays(cell, day)
    return prior(day, cell.observance, min(last, before))


@step
def add_evidence(cell: Record, at: int, miss: Real) -> None:
    """Take today's hour `at`, which missed the ordinary day's guess by this much."""
    guess, contrast = cell.guess[DAY + at], cell.contrast[at]
    low, high = guess + min(contrast, ZERO), guess + max(contrast, ZERO)
    if not low / _NO_DAY - cell.unit[at] < guess + miss < high * _NO_DAY + cell.unit[at]:
        return
    contrast /= cell.unit[at]
    weight = _NIGHT_WEIGHT if at < _MORNING else ONE
    cell.along += weight * contrast * clip(miss / cell.unit[at], _HIGHEST * abs(contrast) + f32(2))
    cell.across += weight * contrast * contrast


@step
def own_estimate(cell: Record, at: int) -> tuple[Real, Real]:
    """The estimate of today's degree from the cell's hours up to `at`, and its variance."""
    across = cell.across + f32(1e-4)
    variance = _INFLATION * (ONE + _CORRELATION * f32(max(at - _MORNING, 0))) / across
    return min(max(cell.along / across, _LOWEST), _HIGHEST), variance


@step
def follow(expected: Real, fleet: Real, estimate: Real, variance: Real) -> Real:
    """The `fleet`'s degree; or if the cell's `estimate` is far from it, what the two agree on."""
    apart = ((estimate - fleet) ** 2 / (_DISSENT**2 * (variance + _BETWEEN_CELLS))) ** 2
    return fleet + apart / (ONE + apart) * (expected + agreed(estimate - expected, fleet - expected) - fleet)


@step
def cast_vote(cell: Record, day: Record, at: int, residual: Real) -> None:
    vote = cell.votes[cell.hour % VOTES]
    vote.hour, vote.observance, vote.lean = cell.hour, cell.observance, cell.lean
    cell.residuals[cell.hour % LANES] = np.int8(_FIXED_POINT * residual)
    vote.last_degree = last_workdays(cell, day)[0]
    vote.estimate, vote.variance = own_estimate(cell, at)


@step
def count_votes(
    cells: Array, panel: Array, hour: int, estimates: Array, weights: Array, common: Record
) -> None:
    """Fill in `common` from the votes that the `panel` of rows cast at this hour. The rest is scratch."""
    count = 0
    total = squares = variance = observance = lean = last_degree = ZERO
    for slot in range(LANES):
        common.sums[slot] = 0
    for row in panel:
        if row < 0:
            break
        vote = cells[row].votes[hour % VOTES]
        if vote.hour == hour and vote.variance > 0:
            weight = ONE / (vote.variance + _BETWEEN_CELLS)
            estimates[count], weights[count] = vote.estimate, weight
            count += 1
            total, squares = total + weight, squares + weight * weight
            variance, observance = variance + weight * vote.variance, observance + vote.observance
            lean, last_degree = lean + vote.lean, last_degree + min(vote.last_degree, ONE)
            for slot in range(LANES):
                common.sums[slot] += f32(cells[row].residuals[slot])
    common.lean, scale = lean / f32(count + 3), ONE / (_FIXED_POINT * f32(count + 3))
    for lane in range(DAY + 1):  # lane 24 is the hour after the vote, which is not in yet
        common.residuals[lane] = scale * common.sums[(hour + min(lane - DAY + 1, 0) + LANES) % LANES]
    common.last_degree = last_degree / f32(max(count, 1))
    if count == 0:
        common.estimate, common.variance, common.observance = 0, 1e4, -1
        return
    common.observance = observance / f32(count)
    common.variance = variance / total * (_COMMON + (ONE - _COMMON) * squares / (total * total))
    low, high = _LOWEST, _HIGHEST
    for _ in range(12):  # the weighted median, by bisection: no few cells can move it
        middle, above = HALF * (low + high), ZERO
        for i in range(count):
            above += weights[i] if estimates[i] > middle else ZERO
        low, high = (middle, high) if above > f32(0.55) * total else (low, middle)
    common.estimate = HALF * (low + high)


@step
def learn_holiday(cell: Record, degree: Real, variance: Real) -> None:
    """Take a holiday's degree into the observance, as far as the cell could tell it."""
    weight = _SPREAD / (_SPREAD + variance)
    cell.holidays = min(cell.holidays + weight, _HOLIDAY_MEMORY)
    cell.observance += (degree - cell.observance) * weight / cell.holidays
