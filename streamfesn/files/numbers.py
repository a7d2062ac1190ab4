"""Numbers as people write them: either decimal mark, thousands separators, percent signs, words for a gap.

Whether 1,234 is over a thousand depends on the file's other numbers. So each text is read with its lone mark
as the decimal one, its form is noted, and `settled` scales it up once the whole file has shown its habit.
"""

from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.fields import GAP
from streamfesn.files.sources.grids import as_text


class Ambiguous(InputError):
    """The file could be read in two ways. Another file of the same history may settle it."""


class Form(IntEnum):
    PLAIN = 0  # 812
    POINT = 1  # 812.5 and 1,234,567: the decimal mark is the point
    COMMA = 2  # 812,5 and 1.234.567
    POINT_OR_GROUP = 3  # 1.234
    COMMA_OR_GROUP = 4  # 1,234
    MISSING = 5
    UNREADABLE = 6


def parse_numbers(frame: pl.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """The value and the `Form` of each field, as [rows, columns]. A value is NaN where there is no number."""
    typed = all(dtype.is_numeric() for dtype in frame.dtypes)
    texts = pl.concat(frame.cast(pl.Float64).get_columns() if typed else as_text(frame), rechunk=True)
    values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    forms = np.zeros(len(texts), np.uint8)
    if texts.dtype == pl.String:
        forms[_matches(texts, r"\.")] = Form.POINT
        forms[_matches(texts, r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$")] = Form.POINT_OR_GROUP
    blank = np.isnan(values)
    forms[blank] = Form.MISSING
    if texts.dtype == pl.String and len(odd := np.flatnonzero(blank & texts.is_not_null().to_numpy())):
        values[odd], forms[odd] = _parse_dressed(texts.gather(odd))
    return values.reshape(frame.width, -1).T, forms.reshape(frame.width, -1).T


def _matches(texts: pl.Series, pattern: str) -> NDArray[np.bool_]:
    return texts.str.contains(pattern).fill_null(False).to_numpy()


def _parse_dressed(texts: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Each step that few files need is taken only if some text needs it."""
    if _matches(texts, r"[^0-9.,]").any():
        texts = texts.str.normalize("NFKC").str.replace_all("−", "-").str.strip_chars(" \t\0%'")
        texts = texts.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-$1$2")  # as accountants write
        grouped = _matches(texts, r"^-?\d{1,3}([ '’]\d{3})+([.,]\d+)?$")
        texts = texts.str.replace_all("[ '’]", "").zip_with(pl.Series(grouped), texts)
    forms = np.full(len(texts), Form.PLAIN, np.uint8)
    forms[_matches(texts, r"\.")] = Form.POINT
    forms[_matches(texts, ",")] = Form.COMMA
    either = _matches(texts, r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
    forms[either] += Form.POINT_OR_GROUP - Form.POINT
    for pattern, separator, form in (
        (r"^[-+]?[0-9]{1,3}(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]*)?$", ",", Form.POINT),
        (r"^[-+]?[0-9]{1,3}(\.[0-9]{3})+(,[0-9]*)?$", ".", Form.COMMA),
    ):
        grouped = _matches(texts, pattern) & ~either & ~_matches(texts, "^[-+]?0")
        if grouped.any():
            forms[grouped] = form
            texts = texts.str.replace_all(separator, "", literal=True).zip_with(pl.Series(grouped), texts)
    values = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    if len(bad := np.flatnonzero(np.isnan(values))):
        forms[bad] = np.where(_matches(texts.gather(bad), GAP), Form.MISSING, Form.UNREADABLE)
    return values, forms


def shown_mark(forms: NDArray[np.uint8]) -> str | None:
    """The decimal mark that these numbers prove: "point", "comma", "both", or None."""
    point, comma = (forms == Form.POINT).any(), (forms == Form.COMMA).any()
    return "both" if point and comma else "point" if point else "comma" if comma else None


def settled(values: NDArray[np.float64], forms: NDArray[np.uint8], mark: str) -> None:
    """Read the doubtful numbers by this decimal mark, in place."""
    grouped = forms == (Form.COMMA_OR_GROUP if mark == "point" else Form.POINT_OR_GROUP)
    values[grouped] = np.round(values[grouped] * 1000)
