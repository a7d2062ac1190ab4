"""How outlooks fare against the hours that came, for the backtest and the daemon alike."""

import numpy as np
from msgspec import Struct

from streamfesn.compiled import Array, kernel
from streamfesn.traffic.outlook.calibration import LEAST_KNOWN
from streamfesn.traffic.outlook.estimates import SHORTEST_QUIET

CALL = np.dtype(  # the fields of an OUTLOOK that people act on
    [("origin", "i8"), ("capacity", "f8"), ("congestion", "f8"), ("quiet_start", "i8"), ("quiet_end", "i8")]
)
_CHANCE_BINS = 5
COUNTS = np.dtype(
    [
        *((name, "i8") for name in ("caught", "missed", "false_alarm", "clear")),  # calls of congestion
        *((name, "i8") for name in ("held", "broken")),  # quiet windows
        ("offered_hours", "i8"),
        ("possible_hours", "i8"),  # in the longest quiet window that came
        ("excess", "f8", _CHANCE_BINS),  # of the stated chances over what came, by their size
    ]
)


class CallScore(Struct, kw_only=True):
    """A figure is None where there is nothing to compute it from."""

    calls: int
    congested: float | None  # the share of them after which some hour exceeded capacity
    recall: float | None
    precision: float | None
    f1: float | None
    calibration: float | None  # the mean distance between the stated chance and how often it came
    quiet_windows: int
    quiet_held: float | None
    quiet_hours: float | None  # offered, over those of the longest quiet windows that came


def calls_of(outlooks: Array) -> Array:
    return np.ascontiguousarray(outlooks[list(CALL.names or ())], CALL)


def count_calls(calls: Array, came: Array, share: float, likely: float, counts: Array) -> None:
    """Add to `counts`, one COUNTS. `came` (calls, horizon) is NaN for a missing or announced hour.

    Congestion is called at a chance of `likely`, and quiet is at most `share` of capacity.
    """
    _count(calls, came.astype(np.float32), float(share), float(likely), counts)


def call_score(counts: Array) -> CallScore:
    caught, missed, false_alarm, clear, held, broken, offered, possible, excess = counts[0].item()
    calls = caught + missed + false_alarm + clear
    return CallScore(
        calls=calls,
        congested=ratio(caught + missed, calls),
        recall=ratio(caught, caught + missed),
        precision=ratio(caught, caught + false_alarm),
        f1=ratio(2 * caught, 2 * caught + missed + false_alarm),
        calibration=ratio(np.abs(excess).sum(), calls),
        quiet_windows=held + broken,
        quiet_held=ratio(held, held + broken),
        quiet_hours=ratio(offered, possible),
    )


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


@kernel
def _count(calls: Array, came: Array, share: float, likely: float, all_counts: Array) -> None:
    counts = all_counts[0]
    for i in range(len(came)):
        call = calls[i]
        capacity, limit = np.float32(call.capacity), np.float32(share * call.capacity)  # as hours are kept
        known = run = longest = 0
        over = broken = unseen = False
        for h in range(came.shape[1]):
            value, offered = came[i, h], call.quiet_start <= call.origin + 3600 * (h + 1) < call.quiet_end
            known += not np.isnan(value)
            over |= value > capacity
            run = run + 1 if value <= limit else 0
            longest = max(longest, run)
            broken |= offered and value > limit
            unseen |= offered and np.isnan(value)
        if known < LEAST_KNOWN * came.shape[1] or np.isnan(capacity):
            continue
        called = call.congestion >= likely
        counts.caught += called and over
        counts.missed += over and not called
        counts.false_alarm += called and not over
        counts.clear += not (called or over)
        counts.excess[min(int(_CHANCE_BINS * call.congestion), _CHANCE_BINS - 1)] += call.congestion - over
        if not unseen:
            counts.held += call.quiet_end > call.quiet_start and not broken
            counts.broken += broken
            counts.offered_hours += (call.quiet_end - call.quiet_start) // 3600
            counts.possible_hours += longest if longest >= SHORTEST_QUIET else 0
