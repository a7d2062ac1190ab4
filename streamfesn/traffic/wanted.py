"""Which forecasts are made of a history. Most would be replaced before anybody saw them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.traffic.plan import Plan


class Wanted(NamedTuple):
    since: NDArray[np.int64]  # each row's first time whose forecast is wanted
    outlooks: bool  # which are calibrated on the audited forecasts of all the history
    drift: bool = False  # which is judged from those too, by a test that loads river


def last_times(names: Sequence[str], plan: Plan, rows: Array, ts: Array) -> NDArray[np.int64]:
    """For each of the rows `names`, the time from which these readings make its last forecast; or 0."""
    ends = np.zeros(len(names), np.int64)
    np.maximum.at(ends, rows, ts)
    if plan.groups:
        by_name = dict(zip(names, ends.tolist(), strict=True))
        for row, name in enumerate(names):
            if cells := plan.groups.get(name):  # it may wait an hour for a member
                ends[row] = min(filter(None, map(by_name.get, cells)), default=3600) - 3600
    return ends
