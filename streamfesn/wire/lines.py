"""Many lines of text from arrays, for CSV and the line protocol."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamfesn.compiled import Array, kernel
from streamfesn.wire.encode import Bounds
from streamfesn.wire.figures import (
    LONGEST,
    SLACK,
    Limits,
    limits,
    pieces,
    variable,
    widest,
    write_figure,
    write_piece,
)

_MOST_TEXTS = 8  # arrays of texts in a line; one length for all, so that the kernel is compiled once
_FIGURE = -1


class Picked(NamedTuple):
    texts: Array  # from `pieces`
    which: Array


Part: TypeAlias = bytes | Picked | Array  # the same in each line; one of some texts; or a number, rounded


def picked(values: Array, text: Callable[[Any], str]) -> Picked:
    """The `text` of each value, which is worked out once for equal ones."""
    distinct, index = np.unique(values, return_inverse=True)
    return Picked(pieces([text(value).encode() for value in distinct.tolist()]), index.reshape(values.shape))


def hours_ahead(origins: Array, horizon: int, text: Callable[[int], str]) -> Picked:
    """The `text` of each time (origins, horizon) that is forecast."""
    distinct, which = np.unique(origins, return_inverse=True)
    texts, index = picked(distinct[:, None] + 3600 * np.arange(1, horizon + 1), text)
    return Picked(texts, index[which])


def every_digit(values: Array) -> Array:
    """Texts that read back as these very numbers, in their own precision. One more, the last, is blank."""
    if values.dtype == np.float32:
        return pieces([*values.astype("S").tolist(), b""])
    return pieces([*msgspec.json.encode(values.tolist())[1:-1].split(b","), b""])


def lines(parts: Sequence[Part], bounds: Bounds = (None, None)) -> memoryview:
    """The parts joined, for each element of their arrays, which are broadcast against each other."""
    constants = [part for part in parts if isinstance(part, bytes)]
    picks = [part for part in parts if isinstance(part, Picked)]
    figures = [part for part in parts if isinstance(part, np.ndarray)]
    columns = np.broadcast_arrays(*(pick.which for pick in picks), *figures)
    texts = [pieces([*constants, b""]), *(pick.texts for pick in picks)]
    layout, counts = [], [0, 0, 0]
    for part in parts:  # each as its texts or _FIGURE, and its number among its like
        kind = 0 if isinstance(part, bytes) else 1 if isinstance(part, Picked) else 2
        layout.append(((0, 1 + counts[1], _FIGURE)[kind], counts[kind]))
        counts[kind] += 1
    size = columns[0].size
    width = sum(map(len, constants)) + sum(widest(pick.texts) for pick in picks) + LONGEST * len(figures)
    text = np.empty(size * width + SLACK, np.uint8)
    index = np.array(columns[: len(picks)], np.int32).reshape(-1, size)
    numbers = np.array(columns[len(picks) :], np.float32).reshape(-1, size)
    padded = (*texts, *texts[:1] * (_MOST_TEXTS - len(texts)))
    return text[: _write(np.array(layout), padded, index, numbers, limits(bounds), text)].data


@kernel
def _write(
    layout: Array, texts: tuple[Array, ...], index: Array, numbers: Array, bounds: Limits, text: Array
) -> int:
    at = variable(0)
    for line in range(index.shape[1]):
        for part in range(len(layout)):
            source, number = layout[part, 0], layout[part, 1]
            if source == _FIGURE:
                at = write_figure(numbers[number, line], bounds, text, at) - 1
            else:
                at = write_piece(texts[source], index[number, line] if source else number, text, at)
    return at
