import numpy as np

from streamfesn.traffic.rollup.migrations import rollup_from_format_1
from streamfesn.traffic.rollup.rollup import Rollup
from tests.support.rollup import HOUR, T

CELL = [("values", "f8", 3), ("stamps", "u4", 3), *((name, "u4") for name in ("latest", "first", "last"))]
CELL += [("store", "i4"), ("strays", "u4"), ("grid", "i2"), ("phase", "i2")]
CELL += [(name, "u1") for name in ("parts", "trust", "doubt", "rapid")]
STORE = [(name, kind, 160) for name, kind in (("values", "f8"), ("former", "f4"), ("given", "u1"))]
STORE += [("stamps", "u4", 160), ("touched", "u4", 160), ("count", "i4")]
STORE += [(name, "u4") for name in ("clock", "proof", "first", "last", "dropped", "whole", "padding")]


def test_format_1_keeps_its_waiting_parts_its_grids_and_what_it_knew_of_periods():
    """Cell 0 has two quarters waiting, 1 is hourly for good and on the half hour, and 2 has one reading."""
    cells, stores = np.zeros(3, CELL), np.zeros(1, STORE)
    cells["parts"], cells["store"], cells["trust"], cells["grid"] = (
        (4, 0, 0),
        (1, 0, 0),
        (0, 48, 0),
        (0, 1800, 0),
    )
    cells["latest"] = cells["stamps"][:, 0] = T + 900, T - 1800, T
    cells["first"], cells["last"], cells["values"][:, 0] = (0, T - 99 * HOUR + 1800, T), (0, T - 1800, T), 5
    stores["stamps"][0, :2], stores["values"][0, :2], stores["count"], stores["proof"] = (T, T + 900), 5, 2, 9
    settings = {"period_minutes": None, "rollup": "sum", "stamp": "start", "offset": 0}
    rollup = Rollup.from_state(rollup_from_format_1(settings | {"cell": cells, "store": stores}))

    readings = [
        (0, 1800),
        (0, 2700),
        *((1, 1800 + 900 * n) for n in range(4)),
        (2, 900),
        (2, 1800),
        (2, 2700),
    ]
    rows, ts = np.array(readings).T
    hours = rollup.add(rows, T + ts, np.ones(len(ts)))
    assert sorted(zip(hours.rows, hours.ts - T, hours.value, strict=True)) == [
        (0, 0, 12),
        (1, 1800, 4),
        (2, 0, 8),
    ]
    assert hours.erased_ts.min() == T
