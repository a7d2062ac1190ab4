"""How the published outlooks have held, and the series of groups and of the cells that a setting lists."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from streamfesn.compiled import Array
from streamfesn.engine.stream import Stream
from streamfesn.sheets.rows import Slice

_OWN = {
    "reading": "The newest hour's reading.",
    "origin_timestamp_seconds": "That hour.",
    "forecast": "The forecast of the hour after it.",
    "forecast_lower": "The lower end of its interval.",
    "forecast_upper": "The upper end of its interval.",
    "peak": "The median of the highest hour ahead.",
    "capacity": "The capacity.",
    "congestion_probability": "The chance that any hour ahead exceeds it.",
}


class OutlookFigures(NamedTuple):
    counts: Array  # one COUNTS
    names: list[str]
    own: dict[str, Array]  # for each of _OWN, by name

    @classmethod
    def of(cls, stream: Stream) -> Self:
        settings = stream.settings
        listed = [
            *(settings.plan.groups if settings.metrics_groups else ()),
            *map(str, settings.metrics_cells),
        ]
        rows, names, made, outlooks = Slice.of(stream.fleet, stream.alerts, [*dict.fromkeys(listed)], True)
        assert outlooks is not None
        columns = [stream.fleet.values_at(rows, made.origin), made.origin]
        columns += [band[:, 0] for band in made[1:]] + [
            outlooks[key] for key in ("peak", "capacity", "congestion")
        ]
        return cls(stream.alerts.calls.counts[0].copy(), names, dict(zip(_OWN, columns, strict=True)))

    def by_name(self, key: str) -> dict[str, float]:
        return dict(zip(self.names, self.own[key].astype(np.float64).tolist(), strict=True))


def outlook_families(streams: dict[str, OutlookFigures]) -> Iterator[tuple[Any, ...]]:
    """Each as its name, help, values and labels."""
    for name, help, outcomes in (
        (
            "congestion_calls",
            "Outlooks, by their call and what came.",
            ("caught", "missed", "false_alarm", "clear"),
        ),
        ("quiet_windows", "Quiet windows, by whether they held.", ("held", "broken")),
    ):
        counts = {
            stream: {key: figures.counts[key] for key in outcomes} for stream, figures in streams.items()
        }
        yield f"{name}_total", help, counts, "stream", "outcome"
    for key, help in _OWN.items():
        yield (
            f"cell_{key}",
            help,
            {stream: figures.by_name(key) for stream, figures in streams.items()},
            "stream",
            "cell",
        )
