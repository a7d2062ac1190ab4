"""Whether a column is a capture's time, and what rate it shows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_EVEN = 0.25  # of a step: how far rounding may put a time from its place on an even grid
_GAP = 1.75  # steps: one lost sample makes two
_EVEN_RUN = 3  # steps on either side, that tell a gap from a simulator's changing step


def rises_like_time(column: Floats) -> bool:
    """A time may stand still for a row, or start again for another capture. A channel does so far more."""
    column = column[np.isfinite(column)]
    steps = np.diff(column)
    if not len(steps) or not steps.max() > 0:
        return False
    return bool((steps <= 0).sum() <= max(len(steps) // 20, len(steps) > 7) or even_rate(column, None))


def keeps_step(column: Floats, step: float, tolerance: float) -> bool:
    """Whether it rises by `step` in some unit of time, to within a factor; or counts the samples."""
    column = column[np.isfinite(column)]
    steps = np.diff(column)
    found = np.array([np.median(steps), steps.mean()])
    in_units = np.isclose(found[:, None], [1, 1e3 * step, 1e6 * step, 1e9 * step], rtol=0.02, atol=0)
    return bool(in_units.any() or ((found > step / tolerance) & (found < step * tolerance)).any())


def first_break(times: Floats) -> int | None:
    """The first sample that is not of the same capture: its time is missing, goes back, or follows a gap."""
    steps = np.diff(times)
    if len(back := np.flatnonzero(~(steps >= 0))):
        return int(back[0]) + 1
    if not times[-1] > times[0]:
        return len(times) - 1
    usual = np.median(steps)
    even = np.abs(steps - usual) <= _EVEN * usual
    gaps = np.flatnonzero(steps > _GAP * usual)
    if not usual or even.mean() < 0.75 or (len(gaps) > 2 and _line(times)[1] <= 0.6 * usual):  # rounding
        return None
    sides = (np.r_[even[max(gap - _EVEN_RUN, 0) : gap], even[gap + 1 :][:_EVEN_RUN]] for gap in gaps)
    return next((int(gap) + 1 for gap, side in zip(gaps, sides, strict=True) if side.all()), None)


def even_rate(times: Floats, stated_step: float | None) -> float | None:
    """Times are often printed with few digits, so the step is that of the best line through them."""
    step, error = _line(times)
    if stated_step and abs(step / stated_step - 1) < 0.01:
        return float(f"{1 / stated_step:.7g}")
    rounding = np.diff(times)
    coarse = (rounding == 0).mean() > 0.05 and error <= min(rounding.max(), np.ptp(times) / 20)
    return float(f"{1 / step:.7g}") if step > 0 and (error <= _EVEN * step or coarse) else None


def _line(times: Floats) -> tuple[float, float]:
    """The best line's step, and the furthest that a time lies from it."""
    places, centred = np.arange(len(times)) - (len(times) - 1) / 2, times - times.mean()
    step = float(places @ centred / (places @ places))
    return step, float(np.abs(centred - places * step).max())
