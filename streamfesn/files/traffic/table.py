"""One traffic table, with all that is known of how to read it."""

from msgspec import Struct, field

from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.traffic.columns import TrafficLayout


class Habits(Struct):
    """How the files of one history write dates and numbers, as far as any has shown."""

    order: str | None = None
    mark: str | None = None


class TrafficTable(Struct):
    name: str
    grid: Grid
    layout: TrafficLayout
    options: FileOptions
    habits: Habits = field(default_factory=Habits)
    series: str = "series"  # names the cell of a table that has only times and values
    skips: Skips = field(default_factory=Skips)
