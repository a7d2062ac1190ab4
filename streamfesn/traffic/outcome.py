"""What becomes of a reading, and the one rule for a value that comes again: the last value stands."""

from enum import IntEnum

import numpy as np

from streamfesn.compiled import Array, kernel, step


class Outcome(IntEnum):
    ACCEPTED = 0
    DUPLICATE = 1
    CORRECTED = 2
    MISSING = 3
    TOO_OLD = 4
    INVALID = 5  # infinite, outside the bounds, or absurd
    HELD = 6  # days beyond the fleet's hour: forecast from, and kept once a second hour confirms it


@step
def last_value_stands(standing: float, value: float) -> int:
    """The Outcome of `value`, for an hour or a part that holds `standing`. NaN is no value.

    Values are kept in single precision, so two that agree in seven digits are the same.
    """
    if np.isnan(value):
        return Outcome.MISSING.value
    if np.isnan(standing):
        return Outcome.ACCEPTED.value
    return Outcome.DUPLICATE.value if np.float32(standing) == np.float32(value) else Outcome.CORRECTED.value


@kernel
def settle_repeats(values: Array, earlier: Array, later: Array, outcomes: Array) -> None:
    """For each reading that came again, in turn: its Outcome, and in `values` the one that then stands."""
    for i in range(len(later)):
        outcomes[i] = last_value_stands(values[earlier[i]], values[later[i]])
        if outcomes[i] == Outcome.MISSING.value:
            values[later[i]] = values[earlier[i]]
