"""What a user can say about how readings make hours."""

from streamfesn.errors import InputError

PERIODS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60)  # the minutes that divide an hour


def check_rollup(period_minutes: int | None, rollup: str, stamp: str) -> None:
    if period_minutes is not None and period_minutes not in PERIODS:
        raise InputError(f"period_minutes must be one of {PERIODS}, not {period_minutes}")
    if stamp not in ("start", "end"):
        raise InputError(f"stamp must be start or end, not {stamp!r}")
    if rollup not in ("sum", "mean", "max"):
        raise InputError(f"rollup must be sum, mean or max, not {rollup!r}")
