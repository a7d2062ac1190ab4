"""Readings that share a cell and a time: the hour that clocks repeat, corrections, and rows to add up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.skips import Skips
from streamfesn.files.traffic.body import Body
from streamfesn.files.traffic.columns import TrafficLayout
from streamfesn.files.traffic.raw import Raw, sorted_order

_CLASH_SHARE = 0.4  # of a cell's readings: so many second values are another series, not corrections


class Repeats(NamedTuple):
    """Positions in the files of each reading that came again, and of the one before it."""

    earlier: NDArray[np.int64]
    later: NDArray[np.int64]
    corrects: NDArray[np.bool_]


def unfold(raw: Raw, names: list[str], skips: Skips) -> None:
    """Move to its second instant each reading of a repeated local hour that the rows' order puts there."""
    if not raw.stamps["fold"].any() or not len(places := np.flatnonzero(raw.each("fold"))):
        return
    steps = np.diff(raw.some(raw.cell == raw.cell[places[0]]).each("ts"))
    forward, backward = (steps > 0).sum(), (steps < 0).sum()
    if min(forward, backward) > max(len(steps) / 4, 2):
        reason = "Readings of the hour that clocks repeated, placed by the order of unsorted rows"
        skips.add(reason, len(places), raw.describe(names, places[0]))
    places = places[::-1] if backward > forward else places
    ts, value, same = pl.col("ts"), pl.col("value"), ["cell", "ts"]
    frame = _frame(raw.some(places))
    went_back = (ts < ts.cum_max()).cum_max().over("cell", ts // 86_400)
    again = pl.int_range(pl.len()).over(same) > 0
    differs = (value != value.first().over(same)) | (value.n_unique().over(same) == 1)
    late = frame.select(pl.when(pl.len().over(same) > 1).then(again & differs).otherwise(went_back))
    raw.stamp[places[late.to_series().to_numpy()]] += len(raw.stamps)
    second = raw.stamps.copy()
    second["ts"] += second["fold"]
    raw.stamps = np.concatenate([raw.stamps, second])


def _frame(raw: Raw) -> pl.DataFrame:
    return pl.DataFrame(raw.stamps)[raw.stamp].with_columns(cell=raw.cell, value=raw.value)


def added_up(body: Body) -> None:
    """Make one reading of a table's rows for each cell and time."""
    numbers = {cell: n for n, cell in body.cells.items()}
    frame = _frame(body.raw).with_columns(
        pl.col("cell").replace({n: numbers[cell] for n, cell in body.cells.items()})
    )
    twice, value = int((frame["fold"] != 0).sum()), pl.col("value").fill_nan(None)
    body.table.skips.add("Rows not added up, as the clocks repeated their time", twice, body.table.name)
    sums = (
        frame.with_row_index()
        .filter(fold=0)
        .group_by("cell", "ts", "minutes", maintain_order=True)
        .agg(pl.col("index").first(), pl.when(value.count() > 0).then(value.sum()))
    )
    body.raw = body.raw.some(sums["index"].to_numpy())
    body.raw.value = sums["value"].to_numpy(writable=True)


def in_order(raw: Raw, names: list[str], skips: Skips) -> tuple[Raw, Repeats | None]:
    """By stamp and then cell, with its stamps distinct and in order. The last value stands."""
    codes = raw.stamps["ts"] * 128 + raw.stamps["minutes"] * 2 + raw.stamps["ends"]
    _, distinct, ranks = np.unique(codes, return_index=True, return_inverse=True)
    stamps, is_sorted = raw.stamps[distinct], (ranks == np.arange(len(ranks))).all()
    width = "i4" if len(distinct) * len(names) < 2**31 else "i8"
    keys = (ranks * len(names)).astype(width)[raw.stamp]
    keys += raw.cell
    if (keys[1:] > keys[:-1]).all():
        stamp = raw.stamp if is_sorted else ranks.astype(np.int32)[raw.stamp]
        return Raw(raw.cell, stamp, raw.value, stamps), None
    if laid_out := _laid_out(keys, raw.value, len(stamps), len(names)):
        return Raw(*laid_out, stamps), None
    (order, again), repeats = sorted_order(keys), None
    if len(again):
        repeats = _settled(raw, order[again - 1], order[again], names, skips)
        order = np.delete(order, again - 1)
    keys = keys[order]
    stamp = keys // len(names)
    cell = np.subtract(keys, stamp * len(names), keys)
    return Raw(cell.astype(np.int32, copy=False), stamp, raw.value[order], stamps), repeats


def _laid_out(
    keys: NDArray[Any], values: NDArray[Any], times: int, cells: int
) -> tuple[Any, Any, Any] | None:
    """The cells, stamps and values in order, without a sort: if most cells have most times, and each once."""
    if times * cells > 2 * len(keys):
        return None
    grid = np.full(times * cells, np.inf)  # which no reading is
    grid[keys] = values
    held = (grid != np.inf).reshape(times, cells)
    if np.count_nonzero(held) < len(keys):
        return None
    cell, stamp = np.arange(cells, dtype=np.int32), np.arange(times, dtype=np.int32)
    if len(grid) == len(keys):
        return np.tile(cell, times), stamp.repeat(cells), grid
    return np.broadcast_to(cell, held.shape)[held], stamp.repeat(held.sum(axis=1)), grid[held.ravel()]


def _settled(raw: Raw, earlier: NDArray[Any], later: NDArray[Any], names: list[str], skips: Skips) -> Repeats:
    from streamfesn.traffic.outcome import Outcome, settle_repeats  # compiled, which most files do without

    outcomes = np.empty(len(later), np.uint8)
    settle_repeats(raw.value, earlier, later, outcomes)
    for outcome, reason in (
        (Outcome.DUPLICATE, "Repeated readings counted once"),
        (Outcome.CORRECTED, "Readings replaced by a later value"),
    ):
        found = outcomes == outcome
        skips.add(reason, found.sum(), raw.describe(names, later[found.argmax()]))
    return Repeats(earlier, later, outcomes == Outcome.CORRECTED)


def refuse_mixed_series(bodies: Sequence[Body], cell: NDArray[np.int32], repeats: Repeats) -> None:
    """Rows that a column tells apart are no corrections, nor are second values at most of a cell's times.

    Files of one series each are likewise no corrections of each other just because they share a name.
    """
    bounds = np.cumsum([0, *(body.size for body in bodies)])
    own, other = (np.searchsorted(bounds, places, side="right") - 1 for places in repeats[:2])
    by_file = np.array([not (body.table.layout.cell or body.table.layout.wide) for body in bodies])
    for number in np.unique(own[(own == other) | (by_file[own] & by_file[other])]):
        body, layout = bodies[number], bodies[number].table.layout
        rivals = (own == number) & (by_file[other] if by_file[number] else other == number)
        readings = np.bincount(cell[bounds[number] : bounds[number + 1]])
        clashes = np.bincount(cell[repeats.earlier[rivals & repeats.corrects]], minlength=len(readings))
        mixed = clashes[clashes >= _CLASH_SHARE * readings].sum() >= 2 and (layout.spare or not layout.cell)
        if mixed or (layout.dividers and (other[rivals] == number).any()):
            rival = bodies[other[rivals][0]]
            fix = _telling_apart(layout) if rival is body else f"name it apart from {rival.table.name}"
            raise InputError(
                f"{body.table.name}: {rivals.sum():,} readings have another's cell and time; {fix}"
            )


def _telling_apart(layout: TrafficLayout) -> str:
    spare = layout.dividers or layout.spare + ([] if layout.cell else layout.values)
    choices = ("column " if len(spare) == 1 else "one of ") + fields.listed(layout.names[n] for n in spare)
    if named := ",".join(layout.names[n] for n in layout.cell):
        apart = f"add {choices} to --cell {named} or to --time"
    else:
        apart = f"give --cell, from {choices}" if layout.spare or layout.wide else "add a column of cells"
    return f"{apart}, or give --repeats sum to add them up, or --repeats last to let the last stand"
