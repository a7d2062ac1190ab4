"""The engine: it applies batches to the streams and stations, and says what came of them."""

from collections import Counter
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.engine.batch import Batch, Command, Input, Reload, Tick, Work
from streamfesn.engine.events import AlertChanged, CommandRefused, Event, ForecastsChanged, ForecastsCleared
from streamfesn.engine.settings import EngineSettings
from streamfesn.engine.stations import Stations
from streamfesn.engine.stream import Stream, Taken
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.traffic.alerts.alert import Alert
from streamfesn.traffic.alerts.standing import standing_alerts
from streamfesn.traffic.fleet import Forecasts
from streamfesn.wire.decode import Rejection
from streamfesn.wire.encode import Bounds
from streamfesn.wire.topics import DEFAULT_STREAM


class StandingForecasts(NamedTuple):
    stream: str
    rows: NDArray[np.int64]
    cells: list[str]
    forecasts: Forecasts
    bounds: Bounds
    outlooks: Array | None  # if any of them has a capacity


class Engine:
    def __init__(self, settings: EngineSettings) -> None:
        self.batches = 0
        self.last_arrival: float | None = None
        self.streams: dict[str, Stream] = {}
        self.stations = Stations(settings)
        self.messages = Counter({"accepted": 0, "rejected": 0})
        self.rejections: Counter[str] = Counter()
        self._dormant: dict[str, Stream] = {}  # left out of the settings, and kept for their return
        self.reconfigure(settings)

    def apply(self, batch: Batch) -> list[Event]:
        self.batches += 1
        match batch:
            case Input():
                return self._take(batch)
            case Tick():
                return self._tick(batch.now)
            case Work():
                return self._work(batch.now)
            case Reload():
                self._adopt(batch.settings)
                return [
                    e for s in self.streams.values() for e in _forget(s, s.fleet.dropped_groups(), batch.now)
                ]
            case Command():
                try:
                    return self._obey(batch)
                except InputError as error:
                    return [CommandRefused(str(error))]

    @property
    def pending(self) -> int:
        """How many cells wait for `Work`."""
        return sum(stream.pending for stream in self.streams.values())

    def forecasts(self, name: str, rows: NDArray[np.int64]) -> StandingForecasts:
        """The forecasts of those of a stream's `rows` that have one."""
        stream = self.streams[name]
        rows = rows[stream.fleet.forecast_origins[rows] >= 0]
        made = stream.fleet.standing(rows)
        outlooks = stream.alerts.against_capacity(stream.fleet, rows)
        return StandingForecasts(name, rows, _names(stream, rows), made, stream.settings.bounds, outlooks)

    def changed_since(self, batch: int) -> list[ForecastsChanged]:
        """For a sink that has fallen behind: every forecast made after `batch`."""
        return [ForecastsChanged(name, stream.changed_since(batch)) for name, stream in self.streams.items()]

    def firing_alerts(self) -> list[AlertChanged]:
        """For a sink that did not see them fire."""
        return [
            _changed(s, alert) for s in self.streams.values() for alert in standing_alerts(s.fleet, s.alerts)
        ]

    def stream(self, name: str | None) -> Stream:
        if (stream := self.streams.get(name or DEFAULT_STREAM)) is None:
            raise InputError(f"there is no stream {name!r}; the streams are {', '.join(self.streams)}")
        return stream

    def check(self, settings: EngineSettings) -> None:
        """Refuse settings that clash with what the streams hold."""
        for name, stream in (self._dormant | self.streams).items():
            if edited := settings.streams.get(name):
                stream.fleet.check(edited.plan, edited.forecast)

    def unheard(self) -> list[str]:
        """What the streams' files name, and no reading has."""
        return [
            f"{name}: {said}"
            for name, s in self.streams.items()
            for said in s.settings.unheard(s.fleet.names)
        ]

    def reconfigure(self, settings: EngineSettings) -> None:
        """Apply edited settings to all that has been learned."""
        self.check(settings)
        self.batches += 1
        self._adopt(settings)

    def _adopt(self, settings: EngineSettings) -> None:
        self.settings = settings
        known = self._dormant | self.streams
        self.streams = {}
        for name, stream_settings in settings.streams.items():
            if name in known:
                self.streams[name] = known.pop(name)
                self.streams[name].reconfigure(stream_settings)
            else:
                self.streams[name] = Stream(name, stream_settings)
        self._dormant = known
        self.stations.reconfigure(settings)

    def state(self) -> State:
        streams = self._dormant | self.streams
        settings = msgspec.structs.replace(self.settings, streams={n: s.settings for n, s in streams.items()})
        return {
            "settings": msgspec.to_builtins(settings),
            "batches": self.batches,
            "last_arrival": self.last_arrival,
            "streams": {name: stream.state() for name, stream in streams.items()},
            "dormant": list(self._dormant),
            "stations": self.stations.state(),
            "messages": dict(self.messages),
            "rejections": dict(self.rejections),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = msgspec.convert(state["settings"], EngineSettings)
        engine = cls(msgspec.structs.replace(settings, streams={}))
        for name, stream_settings in settings.streams.items():
            home = engine._dormant if name in state["dormant"] else engine.streams
            home[name] = Stream.from_state(name, stream_settings, state["streams"][name])
        in_use = {name: stream.settings for name, stream in engine.streams.items()}
        engine.settings = msgspec.structs.replace(settings, streams=in_use)
        engine.batches, engine.last_arrival = state["batches"], state["last_arrival"]
        engine.stations.restore(state["stations"])
        engine.messages.update(state["messages"])
        engine.rejections.update(state["rejections"])
        return engine

    def _take(self, batch: Input) -> list[Event]:
        self.last_arrival = batch.now
        events: list[Event] = [*batch.decoded.rejections]
        for name, arrivals in batch.decoded.traffic.items():
            stream = self.streams[name]
            events += _outcome(stream, stream.take(arrivals, self.batches))
        events += self.stations.take(batch)
        self._count(batch.messages, [event for event in events if isinstance(event, Rejection)])
        return events

    def _count(self, messages: int, rejections: list[Rejection]) -> None:
        rejected = len({rejection.source for rejection in rejections})
        self.messages["accepted"] += messages - rejected
        self.messages["rejected"] += rejected
        for rejection in rejections:
            self.rejections[rejection.kind] += 1
            if rejection.stream is not None:
                outcome = "too_old" if rejection.kind == "too_old" else "rejected"
                self.streams[rejection.stream].readings[outcome] += rejection.readings

    def _tick(self, now: float) -> list[Event]:
        events: list[Event] = []
        for stream in self.streams.values():
            events += _alerts(stream, stream.tick(now))
            events += _forget(stream, stream.retired(now), now)
        return events

    def _work(self, now: float) -> list[Event]:
        """The stream with the least goes first, so that a few corrections never wait for a fleet."""
        if not (waiting := [stream for stream in self.streams.values() if stream.pending]):
            return []
        stream = min(waiting, key=lambda stream: stream.pending)
        return _outcome(stream, stream.work(self.batches, now))

    def _obey(self, command: Command) -> list[Event]:
        if command.action in Stations.ACTIONS:
            return self.stations.obey(command)
        stream = self.stream(command.stream)
        if (row := stream.fleet.find(command.name)) is None:
            raise InputError(f"there is no cell {command.name!r} in the stream {stream.name!r}")
        rows = np.array([row], np.int64)
        if command.action != "reset":
            stream.fleet.require_cells(command.name, command.new_name)
        if command.action == "rename":
            taken = stream.rename(row, command.new_name, self.batches, command.now)
            return [ForecastsCleared(stream.name, [command.name]), *_outcome(stream, taken)]
        return (_forget if command.action == "forget" else _reset)(stream, rows, command.now)


def _outcome(stream: Stream, taken: Taken) -> list[Event]:
    changed = ForecastsChanged(stream.name, taken.changed)
    return [*_alerts(stream, taken.alerts), *_cleared(stream, taken.emptied), changed, *taken.rejections]


def _reset(stream: Stream, rows: NDArray[np.int64], now: float) -> list[Event]:
    """Unlearn cells, resolve their alerts and clear their forecasts."""
    return _alerts(stream, stream.reset(rows, now)) + _cleared(stream, rows)


def _forget(stream: Stream, rows: NDArray[np.int64], now: float) -> list[Event]:
    if not len(rows):
        return []
    events = _reset(stream, rows, now)
    stream.forget(rows)
    return events


def _alerts(stream: Stream, alerts: list[Alert]) -> list[Event]:
    return [_changed(stream, alert) for alert in alerts]


def _changed(stream: Stream, alert: Alert) -> AlertChanged:
    return AlertChanged(stream.name, alert, stream.fleet.groups_of(alert.cell))


def _cleared(stream: Stream, rows: NDArray[np.int64]) -> list[Event]:
    return [ForecastsCleared(stream.name, _names(stream, rows))] if len(rows) else []


def _names(stream: Stream, rows: NDArray[np.int64]) -> list[str]:
    return [stream.fleet.names[row] for row in rows.tolist()]
