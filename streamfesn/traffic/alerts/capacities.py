"""Each cell's capacity: from its readings, else the per-cell list, else the default, else NaN."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.state.table import Column, Table
from streamfesn.traffic.fleet import Fleet, Outcome
from streamfesn.traffic.plan import Plan


def listed_capacities(
    names: Sequence[str], plan: Plan, by_name: dict[str, float], default: float | None
) -> NDArray[np.float64]:
    """Each one's own, else the default, else NaN. A cell's default says nothing of a sum of cells."""
    sums = () if plan.mean else plan.groups
    return np.array([by_name.get(name, None if name in sums else default) for name in names], np.float64)


class Capacities:
    def __init__(self, default: float | None) -> None:
        self._default = default
        self.cells = Table(capacity=Column(np.float64, fill=np.nan))  # as its readings last gave it
        self.set_list({}, Plan())

    def set_list(self, by_name: dict[str, float], plan: Plan) -> None:
        """The list is no part of the state. It serves later cells too."""
        self.listed = by_name, plan
        self._found = Table(capacity=Column(np.float64), looked_up=Column(np.bool_))

    def of(self, fleet: Fleet, rows: Array) -> NDArray[np.float64]:
        self._found.grow(len(fleet.names))
        found, looked_up, (by_name, plan) = self._found["capacity"], self._found["looked_up"], self.listed
        if len(unknown := rows[~looked_up[rows]]):
            self.cells.grow(len(fleet.names))
            names, given = [fleet.names[row] for row in unknown.tolist()], self.cells["capacity"][unknown]
            listed = listed_capacities(names, plan, by_name, self._default)
            found[unknown] = np.where(np.isnan(given), listed, given)
            looked_up[unknown] = [name != "" for name in names]  # a free row may get another name
        return found[rows]

    def note(self, fleet: Fleet, rows: Array, ts: Array, capacity: Array, outcome: Array) -> Array:
        """Keep the capacity of each cell's newest reading; an older one's serves only where there is none.

        Returns the rows that were given one.
        """
        self._found.grow(len(fleet.names))
        own = self.cells["capacity"]
        used = (capacity > 0) & np.isin(outcome, (Outcome.ACCEPTED, Outcome.CORRECTED, Outcome.DUPLICATE))
        given = np.flatnonzero(used & ((ts == fleet.origins[rows]) | np.isnan(own[rows])))
        given = given[np.argsort(ts[given], kind="stable")]
        own[rows[given]] = self._found["capacity"][rows[given]] = capacity[given]
        return rows[given]

    def look_up_again(self, rows: Array) -> None:
        """Call when these rows change their names."""
        self._found.reset(rows)
