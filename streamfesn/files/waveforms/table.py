"""Tables with a waveform or a feature vector in each row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence, Sized
from typing import NamedTuple

import numpy as np

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.headings import Heading
from streamfesn.files.numbers import Form
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.waveforms.grid import (
    first_numbers,
    numeric_columns,
    read_block,
    refuse_unreadable,
)
from streamfesn.files.waveforms.scope import AXIS, states_a_step
from streamfesn.wire.records import Waveform

LABEL = Heading(r"labels?", r"class|fault|target|标签")
ID = Heading(r"id", r"(board|unit|dut)(id|no|number)?|serial(no|number)?|sn")
RATE = Heading(r"ratehz|samplerate")
_NO_SAMPLE = Heading(r"index|unnamed\d*|row|n[or]|lot|batch|date|time|timestamp|ts")
_SCOPE_COLUMNS = 18  # eight channels, each with its time, and two settings
_NUMBERED = re.compile(r"(\D*)(\d+)")


class TableLayout(NamedTuple):
    names: list[str]
    body: int
    samples: list[int]
    label: int | None
    id: int | None
    rate: int | None


def table_layout(grid: Grid) -> TableLayout | None:
    """None if the grid is a scope's: one waveform, down its columns."""
    head = grid.head
    start, column = first_numbers(head)
    above = [n for n in range(start) if any(head[n])][-2:]
    for n in [0] if grid.named else [start, *reversed(above)]:
        names = list(filter(None, head[n]))
        if len(names) > 1 and any(LABEL(name) or ID(name) for name in names):
            return _layout(head, head[n], n + 1)
        if n < start and len(names) <= _SCOPE_COLUMNS and any(map(AXIS, names)):
            return None
    numbers = numeric_columns(head, start)
    if len(numbers) > 4 and [head[start][n] for n in numbers] in (
        _counting(0, numbers),
        _counting(1, numbers),
    ):
        return _layout(head, head[start], start + 1)
    rows = (head[n] for n in reversed(above) if all(head[n][k] for k in numbers[1:]))
    header = next((row for row in rows if not all(map(fields.is_unit, filter(None, row)))), None)
    if len(numbers) < 2 or column > 0 + bool(header):
        return None
    if not (header and all(re.fullmatch(r"(?i)[sxf]_?\d+", header[n]) for n in numbers[1:])):
        axis = np.array([_rough(row[column]) for row in head[start:] if fields.is_number(row[column])])
        if len(axis) > max(7, len(numbers)) and (np.diff(axis) >= 0).mean() > 0.95 and axis.max() > axis[0]:
            return None
        if len(numbers) <= _SCOPE_COLUMNS and states_a_step(head, start):
            return None
    return _layout(head, header or _counting(1, head[0]), start)


def _counting(first: int, columns: Sized) -> list[str]:
    return [str(first + n) for n in range(len(columns))]


def _rough(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _layout(head: list[list[str]], names: list[str], body: int) -> TableLayout:
    label, id, rate = (next(iter(heading.among(names)), None) for heading in (LABEL, ID, RATE))
    numeric = set(numeric_columns(head, body))
    numbered = {n: found for n, name in enumerate(names) if (found := _NUMBERED.fullmatch(name))}
    prefix = Counter(found[1] for n, found in numbered.items() if n in numeric).most_common(1)
    series = {n: int(found[2]) for n, found in numbered.items() if prefix and found[1] == prefix[0][0]}
    last_named = max(n for n, name in enumerate(names) if name)
    if any(n > last_named for n in numeric):
        raise InputError(
            "rows have more numbers than the header has names; quote numbers that contain a comma"
        )
    samples = [
        n
        for n, name in enumerate(names)
        if name
        and n not in (label, id, rate)
        and not (_NO_SAMPLE(name) or ID(name))
        and (n in numeric or n in series)
    ]
    if all(n in series for n in samples):
        samples.sort(key=series.__getitem__)
    return TableLayout(names, body, samples, label, id, rate)


def read_table(grid: Grid, layout: TableLayout, name: str, skips: Skips) -> list[Waveform]:
    """Rows without an id are called `name`:1, `name`:2 and so on."""
    if not layout.samples:
        raise InputError("no column holds samples")
    numbers = [*layout.samples, *([] if layout.rate is None else [layout.rate])]
    past = max(n for n, heading in enumerate(layout.names) if heading) + 1 if grid.separator else None
    block = read_block(
        grid, layout.body, numbers, [n for n in (layout.label, layout.id, past) if n is not None]
    )
    labels, ids, beyond = (
        [""] * len(block.lines) if n is None else block.texts[n] for n in (layout.label, layout.id, past)
    )
    width = len(layout.samples)
    named = np.array([bool(label or id) for label, id in zip(labels, ids, strict=True)])
    filled = (block.forms != Form.MISSING).any(axis=1)
    keep = (block.forms < Form.MISSING).any(axis=1)
    if not keep.any():
        raise InputError("there are no samples below its header")
    # A board with no samples at all still gets its verdict. Without an id, a last such row is a footer.
    among = np.flip(np.flip(keep).cumsum() > 0) & (keep.cumsum() > 0)
    keep |= named & ~filled & (among | (layout.id is not None))
    totals = [fields.is_total(label) or fields.is_total(id) for label, id in zip(labels, ids, strict=True)]
    keep &= ~np.array(totals)
    if layout.label is not None:
        keep &= np.array(labels) != layout.names[layout.label]
    if (left := ~keep & (named | filled)).any():
        skips.add("Rows skipped as no waveform", left.sum(), f"row {block.lines[left.argmax()]}")
    refuse_unreadable(block, keep, [layout.names[n] for n in numbers])
    labels = _one_spelling([fields.unguarded(label) for label in labels], skips)
    waveforms = []
    for count, row in enumerate(np.flatnonzero(keep), 1):
        if fields.is_number(beyond[row]):
            raise InputError(f"row {block.lines[row]} has more numbers than the header has names")
        rate = float(block.values[row, -1]) if layout.rate is not None and block.values[row, -1] > 0 else None
        id = fields.unguarded(ids[row]) or f"{name}:{count}"
        waveforms.append(Waveform(id, block.values[row, :width], rate, labels[row] or None))
    return waveforms


def _one_spelling(labels: Sequence[str], skips: Skips) -> list[str]:
    """A label typed `nf` or `NF.` among many `NF` is the same class."""
    usual: dict[str, str] = {}
    spelt = {}
    for label, count in Counter(labels).most_common():
        spelt[label] = usual.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if spelt[label] != label:
            skips.add("Labels read in their usual spelling", count, f"{label!r} as {spelt[label]!r}")
    return [spelt[label] for label in labels]
