"""Forecasts as JSON payloads."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel, step
from streamfesn.wire.encode import Bounds, iso
from streamfesn.wire.figures import (
    LONGEST,
    SLACK,
    Limits,
    limits,
    pieces,
    variable,
    widest,
    write_figure,
    write_piece,
)

_KEYS = pieces([b'{"cell":', b',"yhat":[', b'],"lower":[', b'],"upper":['])
_CHANCES = pieces([*(b'],"congestion":%r' % (n / 1000) for n in range(1001)), b"]"])
_NO_WINDOW = b"},"  # each forecast ends in a comma
_ALL_KEYS = int(_KEYS[:, 0].sum()) + widest(_CHANCES)
_QUOTE, _BACKSLASH = b'"\\'

_encode = msgspec.json.Encoder().encode


class ForecastJson:
    """From arrays [cells, horizon]. Rounding keeps their order, and within `bounds`.

    Those of the cells' `outlooks` that have a capacity add to them.
    """

    def __init__(
        self,
        names: Sequence[str],
        origin: NDArray[np.int64],
        yhat: Array,
        lower: Array,
        upper: Array,
        bounds: Bounds = (None, None),
        outlooks: Array | None = None,
    ) -> None:
        curves, quoted = np.array([yhat, lower, upper], np.float32), np.frombuffer(_encode(names), np.uint8)
        picks = np.zeros((3, len(names)), np.int64)  # each cell's row of the origins, chances and windows
        times = np.unique(origin)
        origins = pieces([b',"origin":"%b"' % iso(ts).encode() for ts in times.tolist()])
        picks[0], picks[1] = np.searchsorted(times, origin), len(_CHANCES) - 1
        windows = pieces([_NO_WINDOW] if outlooks is None else _pick_outlooks(outlooks, picks))
        frame = _ALL_KEYS + 8 * (origins.shape[1] + windows.shape[1])
        self._text = np.empty(curves.size * LONGEST + len(quoted) + len(names) * frame + SLACK, np.uint8)
        self._cuts = np.empty(len(names) + 1, np.int64)  # where each begins, and where the next would
        texts = _KEYS, origins, _CHANCES, windows
        _write(quoted, curves, limits(bounds), texts, picks, self._text, self._cuts)

    def each(self) -> list[bytes]:
        text = self._text[: self._cuts[-1]].tobytes()
        return [text[start : stop - 1] for start, stop in pairwise(self._cuts.tolist())]

    def together(self) -> bytes:
        """As one array."""
        text = self._text[: self._cuts[-1]]
        text[0], text[-1] = b"[]"
        return text.tobytes()


def _pick_outlooks(outlooks: Array, picks: Array) -> list[bytes]:
    """Few windows are distinct, so each is written once."""
    known = outlooks[limited := ~np.isnan(outlooks["congestion"])]
    start, end = known["quiet_start"], known["quiet_end"]
    _, firsts, which = np.unique(start << 20 | (end - start), return_index=True, return_inverse=True)
    picks[1, limited], picks[2, limited] = np.rint(1000 * known["congestion"]), which + 1
    return [_NO_WINDOW, *map(_window, start[firsts].tolist(), end[firsts].tolist())]


def _window(start: int, end: int) -> bytes:
    times = [_encode(iso(ts) if ts >= 0 else None) for ts in (start, end)]
    return b',"quiet_start":%b,"quiet_end":%b},' % (times[0], times[1])


@kernel
def _write(
    names: Array,
    curves: Array,
    bounds: Limits,
    texts: tuple[Array, ...],
    picks: Array,
    text: Array,
    cuts: Array,
) -> None:
    keys, origins, chances, windows = texts
    at = read = cuts[0] = variable(1)  # after the opening bracket
    for cell in range(curves.shape[1]):
        at = write_piece(keys, variable(0), text, at)
        length = _copy_string(names, read, text, at)
        read += length + 1
        at = write_piece(origins, picks[0, cell], text, at + length)
        for curve in range(3):
            at = write_piece(keys, curve + 1, text, at)
            for ahead in range(curves.shape[2]):
                at = write_figure(curves[curve, cell, ahead], bounds, text, at)
            at -= 1
        at = write_piece(chances, picks[1, cell], text, at)
        at = cuts[cell + 1] = write_piece(windows, picks[2, cell], text, at)


@step
def _copy_string(source: Array, start: int, text: Array, at: int) -> int:
    """Copy the JSON string at `start`, and return its length."""
    text[at], length, is_escaped = _QUOTE, 1, False
    while True:
        text[at + length] = character = source[start + length]
        length += 1
        if character == _QUOTE and not is_escaped:
            return length
        is_escaped = character == _BACKSLASH and not is_escaped
