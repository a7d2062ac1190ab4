"""A traffic table's distinct cells, with the counter and the unit that their rows name."""

import re
from typing import NamedTuple

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.traffic.table import TrafficTable
from streamfesn.wire.limits import MAX_NAME_LENGTH

Cell = tuple[str, str]  # the site, or ""; and the name


class TableCells(NamedTuple):
    """Each list has an entry for each distinct row of the columns that name them."""

    names: list[Cell]
    faults: list[str | None]  # why its rows are left out
    wanted: list[bool]  # it is not another counter's
    measures: list[str]  # the counter with each of its units


def read_cells(table: TrafficTable, texts: pl.DataFrame) -> TableCells:
    layout, series = table.layout, table.series

    def column(n: int | None, default: str = "") -> list[str]:
        if n is None:
            return [default] * max(len(texts), 1)
        return [fields.unguarded(fields.tidy(text)) for text in texts[str(n)].to_list()]

    title = layout.names[layout.values[0]] or str(layout.values[0] + 1)
    if re.search(r"\D\d|\d\d", title) and not (layout.wanted or headings.measure_words(title)):
        series = title  # one column a cell, and only one cell
    parts = list(zip(*map(column, layout.cell), strict=True)) or list(zip(column(None, series)))
    names = list(zip(column(layout.site), map("/".join, parts), strict=True))
    faults = [_fault_of(part) if layout.cell else None for part in parts]

    counters, wanted = column(layout.counter), [True] * len(names)
    choices = [name for name in dict.fromkeys(counters) if name and name != layout.names[layout.counter or 0]]
    if layout.counter is not None and layout.wanted and layout.wanted not in ("*", *layout.names):
        choices = [choices[fields.pick("--value", layout.wanted, choices)]]
        wanted = [name == choices[0] for name in counters]
    elif len(choices) > 1:
        raise InputError(f"it holds several counters; give --value, one of {fields.listed(choices)}")

    units: dict[Cell, str] = {}
    for cell, unit, fault, is_wanted in zip(names, column(layout.unit), faults, wanted, strict=True):
        is_unit = unit and is_wanted and not fault and not headings.UNIT(unit)  # nor the header again
        if is_unit and units.setdefault(cell, unit) != unit:
            raise InputError(f"{cell[1]!r} has values in both {units[cell]!r} and {unit!r}; use one unit")
    return TableCells(
        names, faults, wanted, [f"{''.join(choices)} {unit}" for unit in {*units.values()} or [""]]
    )


def _fault_of(name: tuple[str, ...]) -> str | None:
    if not any(name):
        return "no cell name"
    if any(map(fields.is_total, name)):
        return "a total in place of a cell"
    return "a cell name over the limit of length" if len("/".join(name)) > MAX_NAME_LENGTH else None
