"""Columns of fields as numbers, for millions of rows."""

import functools
import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.files.fields import INFINITY, is_gap
from streamfesn.files.numbers import GROUPING, Form, Spelling, grouped_form, spelling_of
from streamfesn.files.sources.grids import as_text


class Numbers(NamedTuple):
    """Each is [rows, columns]."""

    values: NDArray[np.float64]  # NaN where there is no number
    forms: NDArray[np.uint8]
    units: NDArray[np.uint8]

    def shown_forms(self) -> set[Form]:
        return {form for form in Form if (self.forms == np.uint8(form)).any()}

    def settle(self, mark: str) -> None:
        """Read the doubtful numbers by this decimal mark, in place."""
        grouped = self.forms == grouped_form(mark)
        self.values[grouped] = np.round(self.values[grouped] * 1000, 6)


def parse_numbers(frame: pl.DataFrame) -> Numbers:
    typed = all(dtype.is_numeric() for dtype in frame.dtypes)
    texts = pl.concat([column.cast(pl.Float64) if typed else as_text(column) for column in frame])
    has_commas = not typed and any(re.fullmatch(r"\d+,\d+", text or "") for text in texts.head(20))
    bare = texts.str.replace_many({",": ".", ".": ","}) if has_commas else texts  # polars reads only points
    values = bare.cast(pl.Float64, strict=False).to_numpy(writable=True)
    forms, units = np.zeros((2, len(texts)), np.uint8)
    blank = np.isnan(values)
    if not typed:
        forms[:] = _bare_forms(bare, values)
        forms += (forms > 0) & has_commas  # each form with a comma follows that with a point
    forms[blank] = Form.MISSING
    if not typed and len(odd := np.flatnonzero(blank & texts.is_not_null().to_numpy())):
        values[odd], forms[odd], units[odd] = _parse_dressed(texts.gather(odd))
    shape = frame.width, -1
    return Numbers(values.reshape(shape).T, forms.reshape(shape).T, units.reshape(shape).T)


def _bare_forms(texts: pl.Series, values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Of the numbers that polars reads by itself."""
    binary, sizes = texts.cast(pl.Binary), np.abs(values)  # bytes are several times as quick as characters
    forms = (sizes != np.floor(sizes)) & (sizes > 1)  # such as 2.5, which has a point
    forms[~forms] = binary.filter(~forms).bin.contains(b".").fill_null(False).to_numpy()
    third = binary.bin.get(-4, null_on_oob=True).eq_missing(ord(".")).to_numpy()
    return np.where(third & (sizes >= 1) & (sizes < 1000), np.uint8(Form.POINT_OR_GROUP), forms)


def _parse_dressed(texts: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.uint8], NDArray[np.uint8]]:
    """Texts have few shapes, so each shape's spelling is found once, and applied to whole columns."""
    if (texts.str.len_bytes() != texts.str.len_chars()).any():
        texts = texts.str.normalize("NFKC")
    shapes = texts.str.replace_many(dict.fromkeys("23456789", "1"))
    distinct = shapes.unique()
    which = shapes.cast(pl.Enum(distinct)).to_physical().to_numpy()
    form, start, length, mark, factor, unit = map(np.array, zip(*map(_spelling, distinct), strict=True))
    digits = texts.str.slice(pl.Series(start[which]), pl.Series(length[which]))
    values = np.empty(len(texts))
    for decimal in np.unique(mark).tolist():
        rows = np.flatnonzero((mark == decimal)[which])
        plain = dict.fromkeys(GROUPING + ".,", "") | {decimal: "."}
        values[rows] = digits.gather(rows).str.replace_many(plain).cast(pl.Float64, strict=False).to_numpy()
    values[np.isinf(factor)[which]] = 1
    return values * factor[which], form[which], unit[which]


@functools.lru_cache(1 << 14)
def _spelling(shape: str) -> Spelling:
    if re.match(INFINITY, shape.strip()):
        return Spelling(Form.PLAIN, factor=-np.inf if shape.strip()[0] in "-−" else np.inf)
    return Spelling(Form.MISSING) if is_gap(shape.strip(" \t'")) else spelling_of(shape)
