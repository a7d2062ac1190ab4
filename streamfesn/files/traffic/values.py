"""Settles a traffic table's numbers: their decimal mark, their unit, and which of them are no traffic."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.fields import Ambiguous
from streamfesn.files.numbers import Form, Unit, shown_mark
from streamfesn.files.sources.number_columns import Numbers
from streamfesn.files.traffic.table import TrafficTable
from streamfesn.wire.limits import MAX_VALUE

Where = Callable[[NDArray[np.bool_]], str]  # names the first of some fields


def settle_values(table: TrafficTable, numbers: Numbers, lines: NDArray[np.uint32]) -> Unit:
    """In place. Returns the unit that they carry."""

    def where(flags: NDArray[np.bool_]) -> str:
        row, column = np.unravel_index(flags.argmax(), flags.shape)
        return f"row {lines[row]}, column {table.layout.names[table.layout.values[column]]!r}"

    shown = settle_mark(table, numbers, where)
    if shown in ("point", "comma") and table.options.decimal in (None, shown) and table.grid.kind == "text":
        table.habits.mark = shown
    _drop_impossible(table, numbers, where)
    return _common_unit(numbers, where)


def settle_mark(table: TrafficTable, numbers: Numbers, where: Where) -> str | None:
    """Apply the decimal mark that is given, else shown, else known from elsewhere. Returns the one shown."""
    forms = numbers.shown_forms()
    shown = shown_mark(forms)
    if not forms & {Form.POINT_OR_GROUP, Form.COMMA_OR_GROUP}:
        return shown
    mark = table.options.decimal or shown or (None if table.grid.kind in ("text", "workbook") else "point")
    mark = mark or table.layout.mark or table.habits.mark or _presumed_mark(forms, table.grid.separator)
    if mark is None or mark == "both":
        doubtful = (numbers.forms == Form.POINT_OR_GROUP) | (numbers.forms == Form.COMMA_OR_GROUP)
        text = f"{numbers.values[doubtful][0]:.3f}"
        text = text.replace(".", ",") if numbers.forms[doubtful][0] == Form.COMMA_OR_GROUP else text
        raise Ambiguous(
            f"in {text} ({where(doubtful)}) the mark could be decimal or part thousands; "
            "name the file's decimal mark with --decimal point or --decimal comma"
        )
    numbers.settle(mark)
    return shown


def _presumed_mark(forms: set[Form], separator: str | None) -> str | None:
    """The mark of a file whose every number has three digits after it, or no mark at all."""
    if Form.COMMA_OR_GROUP in forms:
        return "point" if separator == "," and Form.PLAIN in forms else None
    return None if separator == ";" or (separator == "\t" and Form.PLAIN in forms) else "point"


def _common_unit(numbers: Numbers, where: Where) -> Unit:
    """The one unit that the numbers carry. One without it must be within a prefix of the others."""
    values, forms, units = numbers
    if not units.any():
        return Unit.NONE
    carried = np.unique(units[units > 0])
    if len(carried) > 1 or carried[0] == Unit.MILLI_OR_MILLION:
        odd = units == (Unit.MILLI_OR_MILLION if Unit.MILLI_OR_MILLION in carried else carried[-1])
        raise InputError(
            f"the values are in several units, or an unclear one ({where(odd)}); export them in one"
        )
    bare = (units == 0) & (forms < Form.MISSING) & (values > 0)
    dressed = values[(units > 0) & (values > 0)]
    if carried[0] > Unit.PREFIX and bare.any() and len(dressed) and dressed.min() > 1000 * values[bare].max():
        raise InputError(f"some values lack the unit that others have ({where(bare)}); export them in one")
    return Unit(carried[0])


def _drop_impossible(table: TrafficTable, numbers: Numbers, where: Where) -> None:
    """Make what is no traffic missing, and report it."""
    (values, forms, _), options = numbers, table.options
    unreadable = forms == Form.UNREADABLE.value
    if options.decimal and table.grid.kind == "text":
        unreadable |= forms == (Form.POINT if options.decimal == "comma" else Form.COMMA)
    count = np.count_nonzero(unreadable)
    if count > 2 and 2 * count > np.count_nonzero(unreadable | (forms < Form.MISSING)):
        raise InputError(
            f"most values are not numbers (first: {where(unreadable)}); see --value and --decimal"
        )
    for bad, reason in (
        (unreadable, "not numbers"),
        (
            values < max(options.minimum, -MAX_VALUE),
            f"below {options.minimum:g}" if options.minimum else "negative",
        ),
        (values > MAX_VALUE, "too large"),
    ):
        if bad.any():
            table.skips.add(f"Values skipped as {reason}", bad.sum(), where(bad))
            values[bad] = np.nan
