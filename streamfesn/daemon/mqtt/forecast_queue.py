"""Which cells' forecasts the broker has yet to confirm.

The forecasts themselves stay in the fleet, so a newer one replaces an unsent older one at no cost. All that
goes to disk is one number: the last batch whose forecasts are all confirmed.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.state.table import Column, Table


class Cells(NamedTuple):
    batch: int
    stream: str
    rows: NDArray[np.int64]


class ForecastQueue:
    """First in, first out. A cell that is waiting already keeps its place."""

    def __init__(self) -> None:
        self._waiting: deque[Cells] = deque()
        self._marks: defaultdict[str, Table] = defaultdict(lambda: Table(waiting=Column(np.bool_)))
        self.size = 0

    def add(self, cells: Cells, *, first: bool = False) -> None:
        if not len(cells.rows):
            return
        marks = self._marks[cells.stream]
        marks.grow(int(cells.rows.max()) + 1)
        if len(rows := cells.rows[~marks["waiting"][cells.rows]]):
            marks["waiting"][rows] = True
            self._waiting.insert(0 if first else len(self._waiting), cells._replace(rows=rows))
            self.size += len(rows)

    def take(self, count: int) -> Cells:
        """Up to `count` of the longest waiting cells, all of one stream."""
        batch, stream, _ = self._waiting[0]
        parts = []
        while count and self._waiting and self._waiting[0].stream == stream:
            head = self._waiting.popleft()
            if len(head.rows) > count:
                self._waiting.appendleft(head._replace(rows=head.rows[count:]))
            parts.append(head.rows[:count])
            batch, count = min(batch, head.batch), count - len(parts[-1])
        rows = np.concatenate(parts)
        self._marks[stream]["waiting"][rows] = False
        self.size -= len(rows)
        return Cells(batch, stream, rows)

    def batches(self) -> Iterable[int]:
        return (cells.batch for cells in self._waiting)
