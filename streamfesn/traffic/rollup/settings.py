"""What a user can say about how readings make hours."""

from typing import Literal, TypeAlias, get_args

from streamfesn.errors import InputError

PERIODS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60)  # the minutes that divide an hour

# A counter is a running total. "auto" is the sum, of readings that show no sign of needing another.
How: TypeAlias = Literal["auto", "sum", "mean", "max", "counter"]


def check_rollup(period_minutes: int | None, rollup: str, stamp: str) -> None:
    if period_minutes is not None and period_minutes not in PERIODS:
        raise InputError(f"period_minutes must be one of {PERIODS}, not {period_minutes}")
    if stamp not in ("start", "end"):
        raise InputError(f"stamp must be start or end, not {stamp!r}")
    if rollup not in get_args(How):
        raise InputError(f"rollup must be one of {', '.join(get_args(How))}, not {rollup!r}")
