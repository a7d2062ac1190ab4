"""The demo's simulated network: its last weeks, sped up to reach the present, and what goes wrong in it."""

import csv
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.wire.encode import iso
from streamfesn.wire.topics import DEFAULT_STREAM, Topics

_SITES = [f"site{number:02}" for number in range(1, 14)]
_CELLS = [f"{site}-{sector}" for site in _SITES for sector in "ABC"]
_PAST = 28 * 24  # hours sent at once
_REPLAYED = 24  # hours sent one a second; recent enough to raise alerts
_AHEAD = 7 * 24  # hours that are sent as their time comes
_BROKEN, _BROKEN_FROM = "site01-A", _PAST + 12  # it stops carrying traffic
_SILENT, _SILENT_FROM = "site03-B", _PAST + 14  # it stops reporting
_SAVER, _NIGHT, _NIGHTS = "site02-C", (1, 5), 4  # it has been switched off between these hours of late
_STADIUM, _CROWD = "site05", 2.5  # times the usual traffic
_MATCH_DAYS, _MATCH = (-4, 1), (18, 21)  # days from the start of the replay, and hours


class DemoNetwork:
    def __init__(self, now: float) -> None:
        self._start = (int(now) // 3600 - _PAST - _REPLAYED) * 3600
        traffic = simulated_traffic(len(_CELLS), _PAST + _REPLAYED + _AHEAD, seed=1, start=self._start)
        sites = traffic.reshape(len(traffic), len(_SITES), -1).sum(axis=2)
        busiest = np.quantile(np.c_[traffic, sites], 0.99, axis=0)
        room = np.r_[np.geomspace(2.5, 0.85, len(_CELLS)), np.full(len(_SITES), 1.6)]
        self._capacities = dict(
            zip(_CELLS + _SITES, (float(f"{c:.2g}") for c in busiest * room), strict=True)
        )

        ts = self._start + 3600 * np.arange(len(traffic))
        midnight = int(ts[_PAST]) // 86400 * 86400
        self._matches = [[midnight + 86400 * day + 3600 * hour for hour in _MATCH] for day in _MATCH_DAYS]
        stadium = np.char.startswith(_CELLS, _STADIUM)
        for start, end in self._matches:
            traffic[np.ix_((ts >= start) & (ts < end), stadium)] *= _CROWD
        self._first_night = [midnight - 86400 * _NIGHTS + 3600 * hour for hour in _NIGHT]
        asleep = np.isin(ts // 3600 % 24, range(*_NIGHT)) & (ts >= self._first_night[0])
        traffic[asleep, _CELLS.index(_SAVER)] = 0
        traffic[_BROKEN_FROM:, _CELLS.index(_BROKEN)] = 0
        traffic[_SILENT_FROM:, _CELLS.index(_SILENT)] = np.nan
        self._traffic = traffic

    def write_settings(self, folder: Path) -> Path:
        """The daemon's TOML, beside the files that it names."""
        nightly = (_SAVER, *map(iso, self._first_night), "off", "", "daily")
        matches = [(_STADIUM, iso(start), iso(end), "event", _CROWD, "") for start, end in self._matches]
        tables: dict[str, Iterable[Iterable[object]]] = {
            "capacity": [("cell", "capacity"), *self._capacities.items()],
            "groups": [("cell", "group"), *((cell, cell[:-2]) for cell in _CELLS)],
            "windows": [("cell", "start", "end", "kind", "factor", "repeat"), nightly, *matches],
        }
        for name, rows in tables.items():
            with (folder / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        config = folder / "streamfesn.toml"
        config.write_text("".join(f'{name}_file = "{name}.csv"\n' for name in tables))
        return config

    def seconds(self, topics: Topics) -> Iterator[list[tuple[str, bytes]]]:
        """The messages of each second."""
        topic, hour = topics.traffic(DEFAULT_STREAM), _PAST
        yield [(topic, self._payload(range(_PAST)))]
        while True:
            due = hour < len(self._traffic) and self._start + (hour + 1) * 3600 <= time.time()
            yield [(topic, self._payload([hour]))] if due else []
            hour += due

    def _payload(self, hours: Iterable[int]) -> bytes:
        return msgspec.json.encode(
            [
                {"cell": cell, "ts": iso(self._start + hour * 3600), "value": round(value, 2)}
                for hour in hours
                for cell, value in zip(_CELLS, self._traffic[hour].tolist(), strict=True)
                if not np.isnan(value)
            ]
        )
