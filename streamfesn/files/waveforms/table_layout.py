"""Whether a file has a waveform in each row, and then what its columns hold."""

import re
from collections import Counter
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.headings import Heading
from streamfesn.files.numbers import Form, spelling_of, value_of
from streamfesn.files.sources.grids import Grid
from streamfesn.files.waveforms.samples import first_numbers, numeric_columns
from streamfesn.files.waveforms.scope_header import AXIS, is_channel, pick_channels, stated_timing

LABEL = Heading(r"labels?", r"class|fault|target|标签")
ID = Heading(r"id", r"(board|unit|dut)(id|no|number)?|serial(no|number)?|sn")
_ROLES = {
    "label": LABEL,
    "id": ID,
    "rate_hz": Heading(r"ratehz|samplerate"),
    "part": Heading("part"),
    "size": Heading("size"),
    "simulated": Heading("simulated"),
}
_NO_SAMPLE = Heading(r"index|unnamed\d*|row|n[or]|lot|batch|date|time|timestamp|ts")
_SCOPE_COLUMNS = 18  # eight channels, each with its time, and two settings
_SMOOTH_ROWS, _SMOOTH = 32, 0.5  # a step's spread over the column's: 1.4 for boards, and far less for a trace
_NUMBERED = re.compile(r"(\D*)(\d+)")
_OF_PROBE = re.compile(r"(.+)[:._][sS](\d+)")


class TableLayout(NamedTuple):
    names: list[str]
    body: int
    samples: list[int]  # probe after probe
    probes: tuple[str, ...]
    roles: dict[str, int]


def table_layout(grid: Grid, channel: str | None = None, label: str | None = None) -> TableLayout | None:
    """None if the grid is a scope's: one capture, down its columns."""
    head = grid.head
    start, column = first_numbers(head)
    above = [n for n in range(start) if any(head[n])][-2:]
    for n in [0] if grid.named else [start, *reversed(above)]:
        names = list(filter(None, head[n]))
        if len(names) > 1 and fields.folded(names[0]) == "unit" and all(map(fields.is_unit, names[1:])):
            return None  # a scope's row of units, and no column of serial numbers
        if len(names) > 1 and any(LABEL(name) or ID(name) for name in names):
            return _layout(head, head[n], n + 1, channel, label)
        narrow = n < start and len(names) <= _SCOPE_COLUMNS
        if narrow and (any(map(AXIS, names)) or (all(map(is_channel, names)) and not label)):
            return None
    numbers = numeric_columns(head, start)
    if len(numbers) > 4 and [head[start][n] for n in numbers] in (_counting(n, numbers) for n in (0, 1)):
        return _layout(head, head[start], start + 1, channel, label)
    rows = (head[n] for n in reversed(above) if all(head[n][k] for k in numbers[1:]))
    header = next((row for row in rows if not all(map(fields.is_unit, filter(None, row)))), None)
    sampled = header and all(re.fullmatch(r"(?i)(.+:)?[sxf]_?\d+", header[n]) for n in numbers[1:])
    if len(numbers) < 2:
        return None
    narrow = len(numbers) <= _SCOPE_COLUMNS
    if narrow and stated_timing(head, start)[1] and not sampled:
        return None
    if not (label or sampled):
        seen = numbers if narrow else numbers[:_SCOPE_COLUMNS] + numbers[-1:]
        values = np.array([[_rough(row[n]) for n in seen] for row in head[start:] if any(row)])
        if narrow and (column > bool(header) or (channel and len(values) > len(numbers))):
            return None
        if _runs_down(values, len(numbers)):
            return None
        if not header:
            _refuse_unnamed_labels(values, numbers)
    width = max(n for row in head[start:] for n, field in enumerate(row) if field) + 1
    return _layout(head, header or _counting(1, range(width)), start, channel, label)


def _runs_down(values: np.ndarray, width: int) -> bool:
    """Whether the first column rises as a time does, or a few columns are smooth as traces are."""
    axis = values[np.isfinite(values[:, 0]), 0]
    if len(axis) > max(7, width) and (np.diff(axis) >= 0).mean() > 0.95 and len(set(axis)) > len(axis) / 10:
        return bool(axis.max() > axis[0] and len(set(axis)) > 3)
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < _SMOOTH_ROWS or width > _SCOPE_COLUMNS // 2 or _are_classes(values[:, 0]):
        return False
    return bool((np.diff(values, axis=0).std(axis=0) <= _SMOOTH * values.std(axis=0)).all())


def _are_classes(column: np.ndarray) -> bool:
    return bool((column == column.round()).all() and 1 < len(set(column)) <= max(len(column) // 2, 2))


def _refuse_unnamed_labels(values: np.ndarray, numbers: list[int]) -> None:
    """Text before the samples, or a few whole numbers beside samples that are not whole."""
    inner = values[:, 1:-1]
    fractional = inner.size > 0 and (inner != inner.round()).mean() > 0.5
    ends = [numbers[k] for k in (0, -1) if fractional and _are_classes(values[:, k])]
    if found := [0] if numbers[0] else ends:
        raise InputError(
            f"column {found[0] + 1} looks like labels, and there is no header to say so; "
            f"give --label {found[0] + 1}, or add a header such as s0,s1,…"
        )


def _counting(first: int, columns: Sized) -> list[str]:
    return [str(first + n) for n in range(len(columns))]


def _rough(text: str) -> float:
    spelling = spelling_of(text)
    return value_of(text, spelling) if spelling.form < Form.MISSING else np.nan


def _layout(
    head: list[list[str]], names: list[str], body: int, channel: str | None, label: str | None
) -> TableLayout:
    roles = {role: places[0] for role, heading in _ROLES.items() if (places := heading.among(names))}
    if label:
        roles["label"] = fields.pick("--label", label, names)
    if "part" not in roles:  # then `size` is a feature like any other
        roles.pop("size", None)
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
        and n not in roles.values()
        and not (_NO_SAMPLE(name) or ID(name) or LABEL.rank(name) == 0)
        and (n in numeric or n in series)
    ]
    if all(n in series for n in samples):
        samples.sort(key=series.__getitem__)
    return TableLayout(names, body, *_by_probe(names, samples, channel), roles)


def _by_probe(names: list[str], samples: list[int], channel: str | None) -> tuple[list[int], tuple[str, ...]]:
    """Columns such as out:s0 and in:s0, put probe after probe; and the probes' names."""
    columns: dict[str, list[tuple[int, int]]] = {}
    for n, name in enumerate(names):
        if found := _OF_PROBE.fullmatch(fields.unguarded(name)):
            columns.setdefault(found[1], []).append((int(found[2]), n))
    if len(columns) < 2 or not {n for probe in columns.values() for _, n in probe} >= {*samples}:
        return samples, ()
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"the probes {fields.listed(columns)} differ in their number of samples")
    probes = tuple(list(columns)[k] for k in pick_channels(channel, list(columns)))
    return [n for probe in probes for _, n in sorted(columns[probe])], probes if len(probes) > 1 else ()
