"""Traffic files of every kind in, one hourly history out."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct, structs
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.traffic.body import Body
from streamfesn.files.traffic.hours import rolled_up
from streamfesn.files.traffic.measure import chosen_rollup
from streamfesn.files.traffic.raw import Raw
from streamfesn.files.traffic.repeats import added_up, in_order, refuse_mixed_series, unfold
from streamfesn.files.traffic.tables import read_frame, read_tables
from streamfesn.wire.records import Readings

Inputs = Sequence[Path] | pl.DataFrame

_DEFAULTS = FileOptions()
_INSPECT = "`streamfesn inspect` shows how a file is read"
_SHOWN = 10  # readings kept as they were read


class TrafficFiles(Struct):
    """The hours in some files, and how they came about."""

    hours: Readings
    bodies: list[Body]
    first: Readings  # the first few readings, before any roll-up
    periods: NDArray[np.int64]  # seconds, of the cells as read
    missing: int  # readings with no usable value
    rollup: str
    skips: Skips


def read_traffic(paths: Inputs, options: FileOptions = _DEFAULTS) -> Readings:
    """One value a cell and hour, by time and then by name. What was left out is logged."""
    files = read_files(paths, options)
    files.skips.report()
    if not len(files.hours):
        if files.missing == sum(body.size for body in files.bodies):
            raise InputError(f"there is no value in {_names(files.bodies)}; {_INSPECT}")
        raise InputError(
            f"there is no whole hour in {_names(files.bodies)}; {_INSPECT}. "
            "If its readings are samples of a rate or a level, give --rollup mean"
        )
    return files.hours


def read_files(paths: Inputs, options: FileOptions = _DEFAULTS) -> TrafficFiles:
    bodies = [read_frame(paths, options)] if isinstance(paths, pl.DataFrame) else read_tables(paths, options)
    skips = Skips()
    for body in bodies:
        if options.repeats == "sum":
            added_up(body)
        skips.merge(body.table.skips, body.table.name)
    names, raw, capacities = _joined(bodies)
    if not len(raw.cell):
        raise InputError(f"there are no readings in {_names(bodies)}")
    unfold(raw, names, skips)
    raw.stamps["ts"] -= 60 * raw.stamps["minutes"] * raw.stamps["ends"]
    raw.stamps["ends"] &= raw.stamps["minutes"] == 0
    first, missing, cell = _first_distinct(raw), np.count_nonzero(np.isnan(raw.value)), raw.cell
    raw, repeats = in_order(raw, names, skips)
    if repeats and not options.repeats:
        refuse_mixed_series(bodies, cell, repeats)
    del cell
    how = chosen_rollup([body.measure for body in bodies], options.rollup, raw, len(names))
    if how == "counter":
        skips.add("Readings differenced, as running totals", 0 if options.rollup else len(raw.cell), "")
        if options.stamp == "end" or not options.period:  # a period's total is that at its end
            raw.stamps["ts"] += 60 * raw.stamps["minutes"]
        raw.stamps[["minutes", "ends"]] = 0
        raw, _ = in_order(raw, names, skips)
    hours, periods = rolled_up(raw, names, how, options.timezone, skips)
    hours = hours if hours.cell is raw.cell else _without_unused_names(hours)
    hours.capacities = capacities
    starts = first.each("ts") - first.each("ends") * periods[first.cell]
    shown, how = Readings(names, first.cell, starts, first.value), "sum" if how in ("auto", "open") else how
    return TrafficFiles(hours, bodies, shown, periods, int(missing), how, skips)


def _names(bodies: Sequence[Body]) -> str:
    return bodies[0].table.name if len(bodies) == 1 else "these files"


def _first_distinct(raw: Raw) -> Raw:
    raw = raw.some(slice(4 * _SHOWN))
    opening = np.stack([raw.cell, raw.each("ts"), raw.value.view(np.int64)])
    return raw.some(np.sort(np.unique(opening, axis=1, return_index=True)[1])[:_SHOWN])


def _joined(bodies: Sequence[Body]) -> tuple[list[str], Raw, dict[str, float]]:
    """The cells' names, all readings, which the bodies give up, and each cell's newest capacity.

    A name that several sites use is put after its site's.
    """
    used = {cell for body in bodies for cell in body.cells.values()}
    sites = Counter(name for site, name in used if site)
    full = {(site, name): f"{site}/{name}" if site and sites[name] > 1 else name for site, name in used}
    numbers = {name: number for number, name in enumerate(sorted(set(full.values())))}
    stated = sorted((x for body in bodies for x in body.capacities if x[1] in full), key=lambda x: x[0])
    raws, stamps = [body.raw for body in bodies], 0
    for body, raw in zip(bodies, raws, strict=True):
        renumbered = np.arange(max(body.cells, default=0) + 1, dtype=np.int32)
        renumbered[list(body.cells)] = [numbers[full[cell]] for cell in body.cells.values()]
        if (np.diff(renumbered, prepend=-1) != 1).any():
            raw.cell = renumbered[raw.cell]
        raw.stamp = raw.stamp + stamps if stamps else raw.stamp
        stamps += len(raw.stamps)
        body.size, body.raw = len(raw.cell), raw.some(np.arange(0))
    columns = zip(*map(structs.astuple, raws), strict=True)
    joined = raws[0] if len(raws) == 1 else Raw(*map(np.concatenate, columns))
    return list(numbers), joined, {full[cell]: capacity for _, cell, capacity in stated}


def _without_unused_names(hours: Readings) -> Readings:
    used = np.bincount(hours.cell, minlength=len(hours.names)) > 0
    numbers = np.cumsum(used, dtype=np.int32) - 1
    return Readings(list(itertools.compress(hours.names, used)), numbers[hours.cell], hours.ts, hours.value)
