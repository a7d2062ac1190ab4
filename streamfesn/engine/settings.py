"""What the engine needs to know: its streams and circuits."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from streamfesn.circuits.settings import CircuitSettings
from streamfesn.errors import InputError
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.plan import EVERY_CELL, Plan
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.topics import DEFAULT_STREAM

FROM_FILES = ("capacities", "plan")  # the settings of a stream that `reload` reads again


class StreamSettings(Struct, frozen=True, kw_only=True):
    forecast: ForecastSettings = ForecastSettings()
    feed: FeedSettings = FeedSettings()
    alerts: AlertSettings = AlertSettings()
    capacities: dict[str, float] = {}
    plan: Plan = Plan()
    max_cells: int = 250_000  # 3 GB of state: a feed of garbled names must not exhaust an edge server
    metrics_cells: tuple[str | int, ...] = ()  # these have Prometheus series of their own,
    metrics_groups: bool = True  # and so has each group

    def __post_init__(self) -> None:
        if self.max_cells < 1:
            raise InputError(f"max_cells must be at least 1, not {self.max_cells}")

    @property
    def bounds(self) -> tuple[float, float | None]:
        return self.forecast.minimum, self.forecast.maximum

    def listed(self) -> dict[str, set[str]]:
        """The names in each of the stream's files."""
        return {
            "capacity": set(self.capacities),
            "groups": {cell for cells in self.plan.groups.values() for cell in cells},
            "windows": {window.cell for window in self.plan.windows},
        }

    def unheard(self, cells: Iterable[str]) -> list[str]:
        """A sentence for each file with other names than `cells`: they may be yet to report, or mistyped."""
        known = {*cells, *self.plan.groups, EVERY_CELL}
        return [
            f"Cells in the {file} file that have no reading: {len(absent):,} (first: {min(absent)!r})"
            for file, names in self.listed().items()
            if (absent := names - known)
        ]


class EngineSettings(Struct, frozen=True, kw_only=True):
    streams: dict[str, StreamSettings] = field(default_factory=lambda: {DEFAULT_STREAM: StreamSettings()})
    circuit: CircuitSettings = CircuitSettings()  # for each circuit that `circuits` does not name
    circuits: dict[str, CircuitSettings] = {}
    max_circuits: int = 200  # each keeps its own examples, and its own series in the metrics

    def __post_init__(self) -> None:
        if self.max_circuits < 0:
            raise InputError(f"max_circuits must not be negative, and is {self.max_circuits}")

    def with_files_of(self, other: Self) -> Self:
        streams = dict(self.streams)
        for name in streams.keys() & other.streams.keys():
            streams[name] = replace(
                streams[name], **{key: getattr(other.streams[name], key) for key in FROM_FILES}
            )
        return replace(self, streams=streams)
