"""What becomes of a reading in the roll-up."""

from enum import IntEnum


class Fate(IntEnum):
    HOUR = 0  # it gave or completed an hour
    PART = 1  # kept as a part of an hour
    DUPLICATE = 2  # of a part
    CORRECTED = 3  # a part of an hour that is still incomplete
    MISSING = 4
    OFF_GRID = 5  # fits neither the cell's period nor, so far, another
    TOO_OLD = 6
    UNEVEN = 7
    RISING = 8
    UNCLEAR = 9


REFUSALS = {  # the kind of each refusal, and its cause
    Fate.OFF_GRID: ("time", "it is off the cell's time grid; check `period_minutes`"),
    Fate.TOO_OLD: ("too_old", "the other parts of its hour are no longer kept"),
    Fate.UNEVEN: (
        "time",
        'its cell is polled at uneven times; set `rollup` to "mean", "max", "sum" or "counter"',
    ),
    Fate.RISING: (
        "value",
        'its cell\'s values only rise; set `rollup` to "counter" for a running total, else "sum"',
    ),
    Fate.UNCLEAR: (
        "value",
        'it is part of an hour, and could be an amount or a level; set `rollup` to "sum", "mean" or "max"',
    ),
}
