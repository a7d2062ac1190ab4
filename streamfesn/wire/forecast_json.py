"""Forecasts as JSON payloads."""

from collections.abc import Sequence
from itertools import repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel
from streamfesn.wire.encode import Bounds, iso
from streamfesn.wire.figures import LONGEST, ONE, Limits, limits, pieces, write_figure, write_piece

_PIECES = pieces([b'","yhat":[', b'],"lower":[', b'],"upper":[', b"]"])  # around the three curves
_CHANCES = np.array([b',"congestion":%r' % (n / 1000) for n in range(1001)], object)

_encode = msgspec.json.Encoder().encode


def forecast_payloads(
    names: Sequence[str],
    origin: NDArray[np.int64],
    yhat: Array,
    lower: Array,
    upper: Array,
    bounds: Bounds = (None, None),
    outlooks: Array | None = None,
) -> list[bytes]:
    """One payload a cell, from arrays [cells, horizon]. Rounding keeps their order, and within `bounds`.

    Those of the cells' `outlooks` that have a capacity add to them.
    """
    curves = np.array([yhat, lower, upper], np.float32)
    text = np.empty((curves.size + 2 * len(names)) * LONGEST, np.uint8)
    cuts = np.zeros(len(names) + 1, np.int64)
    _write_curves(curves, limits(bounds), _PIECES, text, cuts)
    written, at = text[: cuts[-1]].tobytes(), cuts.tolist()
    origins = {ts: iso(ts).encode() for ts in set(origin.tolist())}
    ends = repeat(b"}") if outlooks is None else _ends(outlooks)
    return [
        b'{"cell":%b,"origin":"%b%b%b' % (_encode(name), origins[ts], written[start:stop], end)
        for name, ts, start, stop, end in zip(names, origin.tolist(), at, at[1:], ends, strict=False)
    ]


def _ends(outlooks: Array) -> list[bytes]:
    """Few windows are distinct, so each is written once."""
    ends = np.full(len(outlooks), b"}", object)
    known = outlooks[limited := ~np.isnan(outlooks["congestion"])]
    start, end = known["quiet_start"], known["quiet_end"]
    _, firsts, which = np.unique(start << 20 | (end - start), return_index=True, return_inverse=True)
    windows = np.array([*map(_window, start[firsts].tolist(), end[firsts].tolist())], object)
    ends[limited] = _CHANCES[np.rint(1000 * known["congestion"]).astype(int)] + windows[which]
    return list(ends)


def _window(start: int, end: int) -> bytes:
    times = [_encode(iso(ts) if ts >= 0 else None) for ts in (start, end)]
    return b',"quiet_start":%b,"quiet_end":%b}' % (times[0], times[1])


def as_batch(payloads: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(payloads)


@kernel
def _write_curves(curves: Array, bounds: Limits, around: Array, text: Array, cuts: Array) -> None:
    at, power = 0, ONE
    for cell in range(curves.shape[1]):
        for curve in range(3):
            at = write_piece(around, curve, text, at)
            for ahead in range(curves.shape[2]):
                at, power = write_figure(curves[curve, cell, ahead], power, bounds, text, at)
            at -= 1
        at = cuts[cell + 1] = write_piece(around, 3, text, at)
