"""From readings as the files give them to one value a cell and hour."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.files.skips import Skips
from streamfesn.files.traffic.body import Raw
from streamfesn.wire.encode import iso
from streamfesn.wire.records import Readings
from streamfesn.wire.times import hour_offset

_HOUR = 3600
_FEW_READINGS = 3  # fewer cannot show that a cell is hourly in a file whose other cells are not


class Repeats(NamedTuple):
    """Positions in the files of readings that a later one replaced, and of those that did."""

    replaced: NDArray[np.int64]
    by: NDArray[np.int64]


def unfold(raw: Raw, names: list[str], skips: Skips) -> None:
    """Move to its second instant each reading of a repeated local hour that the rows' order puts there."""
    if not len(places := np.flatnonzero(raw.fold)):
        return
    steps = np.diff(raw.ts[raw.cell == raw.cell[places[0]]])
    forward, backward = (steps > 0).sum(), (steps < 0).sum()
    if min(forward, backward) > max(len(steps) / 4, 2):
        reason = "Readings of the hour that clocks repeated, placed by the order of unsorted rows"
        skips.add(reason, len(places), _naming(raw, names)(places[0]))
    places = places[::-1] if backward > forward else places
    ts, value, same = pl.col("ts"), pl.col("value"), ["cell", "ts"]
    frame = pl.DataFrame({"cell": raw.cell[places], "ts": raw.ts[places], "value": raw.value[places]})
    went_back = (ts < ts.cum_max()).cum_max().over("cell", ts // 86_400)
    again = pl.int_range(pl.len()).over(same) > 0
    differs = (value != value.first().over(same)) | (value.n_unique().over(same) == 1)
    late = frame.select(pl.when(pl.len().over(same) > 1).then(again & differs).otherwise(went_back))
    places = places[late.to_series().to_numpy()]
    raw.ts[places] += raw.fold[places].astype(np.int64) * 60


def in_order(raw: Raw, names: list[str], skips: Skips) -> tuple[NDArray[np.int64] | slice, Repeats]:
    """The readings to keep, by time and then cell. Of two values the later stands, unless seen before."""
    keys = raw.ts * len(names) + raw.cell
    nothing = Repeats(np.empty(0, np.int64), np.empty(0, np.int64))
    if (keys[1:] > keys[:-1]).all():
        return slice(None), nothing
    order = _sorted_order(keys)
    keys = keys[order]
    same = keys[1:] == keys[:-1]
    involved = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if not len(involved):
        return order, nothing
    places = order[involved]
    frame = pl.DataFrame(
        {
            "at": involved,
            "place": places,
            "key": keys[involved] * 64 + raw.minutes[places],
            "value": raw.value[places],
        }
    )
    value = pl.col("value")
    frame = frame.filter(value.is_not_nan() | value.is_nan().all().over("key"))
    distinct = frame.unique(["key", "value"], keep="first", maintain_order=True)
    distinct = distinct.with_columns(by=pl.col("place").last().over("key"))
    replaced = distinct.filter(pl.col("place") != pl.col("by"))
    name = _naming(raw, names)
    if len(copies := frame.join(distinct, on="at", how="anti")):
        skips.add("Repeated readings counted once", len(copies), name(copies["place"][0]))
    if len(replaced):
        skips.add("Readings replaced by a later value", len(replaced), name(replaced["place"][0]))
    keep = np.ones(len(order), bool)
    keep[involved] = False
    keep[distinct.filter(pl.col("place") == pl.col("by"))["at"].to_numpy()] = True
    return order[keep], Repeats(replaced["place"].to_numpy(), replaced["by"].to_numpy())


def _sorted_order(keys: NDArray[np.int64]) -> NDArray[Any]:
    return pl.Series(keys).arg_sort().to_numpy()


def _naming(raw: Raw, names: list[str]) -> Callable[[Any], str]:
    return lambda place: f"{names[raw.cell[place]]!r} at {iso(int(raw.ts[place]))}"


def rolled_up(
    raw: Raw, names: list[str], how: str, zone: str, skips: Skips
) -> tuple[Readings, NDArray[np.int64]]:
    """The complete hours of readings in time order, and each cell's period in minutes."""
    periods = np.full(len(names), 60)
    styles = raw.minutes * np.int8(2) + raw.ends
    distinct = np.flatnonzero(np.bincount(styles))
    parts = []
    for style in distinct:
        rows = styles == style if len(distinct) > 1 else slice(None)
        readings = Readings(names, raw.cell[rows], raw.ts[rows], raw.value[rows])
        minutes, ends = int(style // 2) or None, bool(style % 2)
        if minutes in (None, 60) and _is_hourly(readings.ts):  # nothing to roll, so no compiled code to load
            parts.append(
                Readings(names, readings.cell, readings.ts - _HOUR if ends else readings.ts, readings.value)
            )
        else:
            parts.append(_roll(readings, minutes, ends, how, hour_offset(ZoneInfo(zone)), periods, skips))
    hours = parts[0]
    if len(parts) > 1:
        columns = zip(*((part.cell, part.ts, part.value) for part in parts), strict=True)
        hours = Readings(names, *map(np.concatenate, columns))
    if np.isnan(hours.value).any():
        hours = _some(hours, ~np.isnan(hours.value))
    keys = hours.ts * len(names) + hours.cell
    if not (keys[1:] > keys[:-1]).all():
        order = _sorted_order(keys)
        hours = _some(hours, order[np.append(np.diff(keys[order]) > 0, True)])
    return hours, periods


def _some(readings: Readings, which: NDArray[Any]) -> Readings:
    return Readings(readings.names, readings.cell[which], readings.ts[which], readings.value[which])


def _is_hourly(ts: NDArray[np.int64]) -> bool:
    return bool(ts[0] % 900 == 0 and (ts % _HOUR == ts[0] % _HOUR).all())


def _roll(
    readings: Readings,
    minutes: int | None,
    ends: bool,
    how: str,
    offset: int,
    periods: NDArray[np.int64],
    skips: Skips,
) -> Readings:
    from streamfesn.traffic.rollup.rollup import Fate, Rollup

    rollup = Rollup(minutes, how, "end" if ends else "start", offset)
    hours = rollup.add(readings.cell, readings.ts, readings.value)  # in one call, so nothing given is erased
    counts = np.bincount(readings.cell)
    seen = np.flatnonzero(counts)
    found = rollup.periods()
    periods[seen] = minutes or found[seen]
    rolled = Readings(readings.names, hours.rows.astype(np.int32), hours.ts, hours.value)
    incomplete = hours.abandoned + rollup.incomplete()
    if minutes is None and np.median(found[seen]) < 60:
        whole = (counts[rolled.cell] >= _FEW_READINGS) | (found[rolled.cell] < 60)
        rolled, incomplete = _some(rolled, whole), incomplete + int((~whole).sum())

    def name(place: Any) -> str:
        return f"{readings.names[readings.cell[place]]!r} at {iso(int(readings.ts[place]))}"

    if (astray := (hours.fate == Fate.OFF_GRID) | (hours.fate == Fate.TOO_OLD)).any():
        skips.add(
            "Readings skipped as out of step with their cell's period", astray.sum(), name(astray.argmax())
        )
    skips.add("Incomplete hours left out", incomplete, "")
    return rolled
