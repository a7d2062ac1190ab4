"""What the roll-up believes of a cell's period, and the events that change its mind.

The stamps are the only evidence, and chance can make parts look like hours: a half-hourly feed that loses
half its readings shows only the first of an hour's two in one hour of four. So a belief starts as assumed,
and the hours given under it are erased if it falls.

`observe` is the one way from state to state. `hourly`, `parts` and `polls` each serve their own states.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from streamfesn.compiled import exact_step


class Period(IntEnum):
    ASSUMED_HOURLY = 0  # a new cell. Any two stamps that are close show parts
    HOURLY = 1  # a lone stray is refused. If parts begin, its hours stand unless chance may have made them
    SETTLED_HOURLY = 2  # its hours stand, whatever follows
    ASSUMED_PARTS = 3  # any shorter gap gives a shorter period, and erases the hours made so far
    PARTS = 4  # a stray is refused, and only a run of gaps or hours changes the period
    POLLED = 5  # its stamps keep to no period of a minute or more, so its hours are measured by time


class Sign(IntEnum):
    """What readings show. The first `COUNTED` of them must be seen several times."""

    ON_TIME = 0  # an hourly stamp in its place
    STRAY = 1  # one out of place. The next one in place starts the count again
    ROUND_STRAY = 2  # one out of place by a multiple of five minutes. A day without a change starts it again
    COMPLETE_HOUR = 3  # once for each of its parts, up to four: chance more easily makes an hour of few
    SECONDS_APART = 4  # from the stamp before; in a row
    CROWDED = 5  # stamps too close together for an hourly cell's
    DECLARED = 6  # `period_minutes` is under an hour
    SHORTER_PERIOD = 7
    SINGLES = 8  # a run of hours with one reading each
    UNEVEN = 9  # gaps that fit no period
    REGULAR = 10  # even gaps of a minute or more, or one of an hour
    LOSSY = 11  # hours without a reading, besides a round stray


COUNTED = 5

_P, _S = Period, Sign
_PARTS_BEGIN = {
    _S.CROWDED: (1, _P.ASSUMED_PARTS),
    _S.STRAY: (3, _P.ASSUMED_PARTS),
    _S.ROUND_STRAY: (3, _P.ASSUMED_PARTS),
    _S.DECLARED: (1, _P.PARTS),
}
_POLLS_BEGIN = {_S.SECONDS_APART: (4, _P.POLLED), _S.UNEVEN: (1, _P.POLLED)}  # fewer are corrections

# state: {sign: (the times that it must be seen, the next state)}
TRANSITIONS = {
    _P.ASSUMED_HOURLY: {_S.ON_TIME: (2, _P.HOURLY), _S.LOSSY: (1, _P.ASSUMED_PARTS)}
    | _PARTS_BEGIN
    | _POLLS_BEGIN,
    _P.HOURLY: {_S.ON_TIME: (23, _P.SETTLED_HOURLY), _S.LOSSY: (1, _P.ASSUMED_PARTS)}
    | _PARTS_BEGIN
    | _POLLS_BEGIN,
    _P.SETTLED_HOURLY: _PARTS_BEGIN | _POLLS_BEGIN,
    _P.ASSUMED_PARTS: {
        _S.COMPLETE_HOUR: (12, _P.PARTS),
        _S.DECLARED: (1, _P.PARTS),
        _S.SHORTER_PERIOD: (1, _P.ASSUMED_PARTS),
        _S.SINGLES: (1, _P.HOURLY),
    }
    | _POLLS_BEGIN,
    _P.PARTS: {_S.SINGLES: (1, _P.SETTLED_HOURLY)} | _POLLS_BEGIN,
    _P.POLLED: {_S.REGULAR: (1, _P.ASSUMED_HOURLY)},
}

_TABLE = np.array([[TRANSITIONS[state].get(sign, (0, state)) for sign in Sign] for state in Period], np.uint8)


@exact_step
def observe(cell: Any, sign: Sign) -> bool:
    """Count a sign, and return whether it moved the cell. Only hourly stamps are counted on across a move."""
    seen = 1
    if sign < COUNTED:
        seen = cell.seen[sign.value] = min(cell.seen[sign.value] + 1, 255)
    if not 0 < _TABLE[cell.state, sign.value, 0] <= seen:
        return False
    cell.state = _TABLE[cell.state, sign.value, 1]
    if sign != Sign.ON_TIME:
        for counted in range(1, COUNTED):
            cell.seen[counted] = 0
    return True


@exact_step
def times_seen(cell: Any, sign: Sign) -> int:
    return int(cell.seen[sign.value])


@exact_step
def recount(cell: Any, sign: Sign, times: int) -> None:
    cell.seen[sign.value] = times


@exact_step
def is_hourly(cell: Any) -> bool:
    return bool(cell.state <= Period.SETTLED_HOURLY)
