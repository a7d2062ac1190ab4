"""The file of each cell's capacity."""

from pathlib import Path

from streamfesn.errors import InputError
from streamfesn.files.headings import CELL, Heading
from streamfesn.files.small_table import Row, WantedColumn, read_small_table
from streamfesn.wire.limits import MAX_VALUE

_CAPACITY = Heading(r"capacity", r".*(capacity|limit|threshold|容量).*|max(imum)?|value")
_COLUMNS = {"cell": WantedColumn(CELL), "capacity": WantedColumn(_CAPACITY, numeric=True)}


def read_capacities(path: Path) -> dict[str, float]:
    """Rows of `cell,capacity`, with or without a header. A cell whose capacity is blank has none."""
    capacities: dict[str, float] = {}

    def read(row: Row) -> None:
        if (capacity := row.number("capacity")) is None:
            return
        if not 0 < capacity <= MAX_VALUE:
            raise InputError(f"the capacity {row['capacity']!r:.40} is not a positive number")
        if not row["cell"]:
            raise InputError("it names no cell")
        if capacities.setdefault(row["cell"], capacity) != capacity:
            raise InputError(f"it gives {row['cell']!r} a second capacity")

    read_small_table(path, _COLUMNS, read)
    return capacities
