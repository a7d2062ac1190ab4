"""How likely a forecast is to cross a capacity, and when."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.traffic.fleet import Forecasts

_NORMAL = NormalDist()


class Outlook(NamedTuple):
    margin: NDArray[np.float64]  # of the likeliest hour over capacity, in standard deviations
    when: NDArray[np.int64]  # the first hour likely enough to be over; failing that, the likeliest
    peak: NDArray[np.float64]


def margin_at(probability: float) -> float:
    return _NORMAL.inv_cdf(probability)


def probability_at(margin: float) -> float:
    return round(_NORMAL.cdf(margin), 3)


def outlook(forecasts: Forecasts, capacity: NDArray[Any], level: float, likely: float) -> Outlook:
    """Each hour's distribution is taken as two halves of a normal, through the interval at `level`."""
    origin, yhat, lower, upper = forecasts
    excess = yhat - capacity[:, None].astype(yhat.dtype)
    reach = np.where(excess > 0, yhat - lower, upper - yhat).astype(np.float64)
    margins = excess / np.maximum(reach, 1e-30) * margin_at((1 + level) / 2)
    margin = margins.max(axis=1)
    step = (margins >= np.minimum(margin, margin_at(likely))[:, None]).argmax(axis=1)
    return Outlook(margin, origin + 3600 * (step + 1), yhat.max(axis=1).astype(np.float64))
