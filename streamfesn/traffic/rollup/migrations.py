"""The roll-up's state of format 1, in today's layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfesn.state.archive import State
from streamfesn.traffic.rollup.off import OFF_STAMPS
from streamfesn.traffic.rollup.records import CELL, STORE
from streamfesn.traffic.rollup.rising import RISE
from streamfesn.traffic.rollup.states import Period, Sign


def rollup_from_format_1(state: State) -> State:
    """Format 1 kept scores in place of states: `trust` gained 2 for each next hour, `doubt` 2 for a stray."""
    old, old_stores = state["cell"], state["store"]
    cells, stores = _with_shared_fields(old, CELL), _with_shared_fields(old_stores, STORE)
    in_parts, complete = old["parts"] > 0, np.r_[0, old_stores["proof"]][old["store"]]
    known = (complete >= 3) | (state["period_minutes"] is not None)
    cells["state"] = np.select(
        [in_parts & known, in_parts, old["trust"] >= 48, old["trust"] >= 4],
        [Period.PARTS, Period.ASSUMED_PARTS, Period.SETTLED_HOURLY, Period.HOURLY],
    )
    cells["seen"][:, Sign.ON_TIME] = np.where(in_parts, 0, old["trust"] // 2)
    cells["seen"][:, Sign.STRAY] = np.where(in_parts, 0, old["doubt"] // 2)
    cells["seen"][:, Sign.COMPLETE_HOUR] = np.where(in_parts & ~known, complete * old["parts"].clip(max=4), 0)
    return state | {"cell": cells, "store": stores, "rise": np.zeros(0, RISE), "off": np.zeros(0, OFF_STAMPS)}


def _with_shared_fields(old: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    new = np.zeros(len(old), dtype)
    for name in {*(dtype.names or ())} & {*(old.dtype.names or ())}:
        new[name] = old[name]
    return new
