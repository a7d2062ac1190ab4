"""A traffic table's distinct times, and the periods that they mark."""

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.stamps import instants, minutes_in, parse_stamps
from streamfesn.files.traffic.table import TrafficTable
from streamfesn.traffic.rollup.settings import PERIODS


def read_times(table: TrafficTable, texts: pl.DataFrame) -> pl.DataFrame:
    """For each distinct time: `ts`, `fold`, `minutes`, `ends`, and the `fault` that makes it useless."""
    layout, options, habits = table.layout, table.options, table.habits
    parts = [texts[str(n)] for n in layout.time]
    clock, order = parse_stamps(parts, options.time_format, habits.order)
    habits.order = order or habits.order
    walls = clock["wall"].drop_nulls()
    midnights = walls.n_unique() > 2 and (walls % 86_400 == 0).all() and not options.period
    if midnights or (len(walls) and clock["hour"].is_null().all()):
        raise InputError(
            "its times are dates with no hour. Readings must be hourly or finer; "
            "if the hour has its own column, give --time DATE,HOUR"
        )
    zone = headings.stated_zone(layout.names[layout.time[0]])
    stamps = instants(clock, options.timezone, zone)
    minutes = pl.repeat(options.period or layout.stated_minutes, len(clock), dtype=pl.Int64, eager=True)
    if not options.period and layout.period is not None:
        periods = texts[str(layout.period)]
        minutes = periods.replace_strict({x: minutes_in(x) for x in periods.unique()}, return_dtype=pl.Int64)
    elif not options.period and layout.end is not None:
        minutes = _minutes_to_end(texts[str(layout.end)], parts[0], clock, options, order)
    if not (usual := minutes.drop_nulls().mode().sort()).is_empty():
        minutes = minutes.fill_null(usual[0])
    counts_from_one = clock["hour"].max() == 24 and not (clock["hour"] == 0).any()  # the hours 1 to 24
    layout.stamp = options.stamp or layout.stamp or ("end" if counts_from_one else "start")
    odd = pl.when(~minutes.is_in(PERIODS)).then(
        pl.format("a period of {} minutes, which divides no hour", minutes)
    )
    return stamps.with_columns(
        fault=pl.col("fault").fill_null(odd), minutes=minutes, ends=layout.stamp == "end"
    )


def _minutes_to_end(
    ends: pl.Series, dates: pl.Series, starts: pl.DataFrame, options: FileOptions, order: str | None
) -> pl.Series:
    """Where a clock change stretches or shrinks a period as written, its length is left unknown."""
    clock_only = fields.mostly(map(fields.is_clock, ends.head(9)))
    clock, _ = parse_stamps([dates, ends] if clock_only else [ends], options.time_format, order or "dmy")
    minutes = (clock["wall"] - starts["wall"] + 30) // 60
    minutes = minutes % 1440 if clock_only else minutes
    minutes = minutes + minutes.is_in([14, 29, 59]).cast(pl.Int64)  # an end written 10:59
    usable = minutes.is_in(PERIODS) if minutes.is_in(PERIODS).any() else minutes > 0
    return pl.select(pl.when(usable).then(minutes)).to_series()
