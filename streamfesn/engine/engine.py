"""The engine: it applies batches to the streams and circuits, and says what to publish."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station
from streamfesn.engine.batch import Batch, Command, Event, Input, Output, Tick
from streamfesn.engine.settings import EngineSettings
from streamfesn.engine.stream import Stream
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.traffic.alerts.alerts import Alert
from streamfesn.wire.decode import Decoder, Label, Rejection, Response
from streamfesn.wire.encode import iso
from streamfesn.wire.forecast_json import as_batch, forecast_payloads
from streamfesn.wire.message import Message
from streamfesn.wire.topics import DEFAULT_STREAM, Topics


def decoder_for(settings: EngineSettings) -> Decoder:
    streams = settings.streams.items()
    return Decoder(
        Topics(settings.prefix),
        {name: stream.feed for name, stream in streams},
        {name: stream.forecast.timezone for name, stream in streams},
        {name: stream.bounds for name, stream in streams},
    )


class Engine:
    def __init__(self, settings: EngineSettings) -> None:
        self.batches = 0
        self.last_arrival: float | None = None
        self.streams: dict[str, Stream] = {}
        self.stations: dict[str, Station] = {}
        self.messages = Counter({"accepted": 0, "rejected": 0})
        self.rejections: Counter[str] = Counter()
        self._dormant: dict[str, Stream] = {}  # left out of the settings, and kept for their return
        self.reconfigure(settings)

    def read(self, messages: Sequence[Message]) -> Input:
        """Decode `messages` into a batch. This changes nothing."""
        return Input(messages[-1].arrival, len(messages), self._decoder.decode(messages))

    def apply(self, batch: Batch) -> Output:
        self.batches += 1
        output = Output()
        match batch:
            case Input():
                self._take(batch, output)
            case Tick():
                self._tick(batch.now, output)
            case Command():
                try:
                    self._obey(batch, output)
                except InputError as error:
                    output.refusal = str(error)
        return output

    def forecasts(self, stream: str, rows: NDArray[np.int64], *, batched: bool = False) -> list[Event]:
        """The current forecasts of `rows`, which must all have one: a message each, or one for all."""
        fleet, bounds = self.streams[stream].fleet, self.streams[stream].settings.bounds
        names = [fleet.names[row] for row in rows.tolist()]
        payloads = forecast_payloads(names, *fleet.forecast(rows), bounds)
        if batched:
            return [Event(self.topics.forecasts(stream), as_batch(payloads))]
        topics = (self.topics.forecast(stream, name) for name in names)
        return [Event(topic, payload, retain=True) for topic, payload in zip(topics, payloads, strict=True)]

    def stream(self, name: str | None) -> Stream:
        if (stream := self.streams.get(name or DEFAULT_STREAM)) is None:
            raise InputError(f"there is no stream {name!r}; the streams are {', '.join(self.streams)}")
        return stream

    def reconfigure(self, settings: EngineSettings) -> None:
        """Apply edited settings to all that has been learned."""
        self.batches += 1
        self._adopt(settings)
        known = self._dormant | self.streams
        self.streams = {}
        for name, stream_settings in settings.streams.items():
            if name in known:
                self.streams[name] = known.pop(name)
                self.streams[name].reconfigure(stream_settings, self.batches)
            else:
                self.streams[name] = Stream(name, stream_settings)
        self._dormant = known
        for name, station in self.stations.items():
            self.stations[name] = station.reconfigured(self._circuit_settings(name))

    def state(self) -> State:
        streams = self._dormant | self.streams
        settings = msgspec.structs.replace(self.settings, streams={n: s.settings for n, s in streams.items()})
        return {
            "settings": msgspec.to_builtins(settings),
            "batches": self.batches,
            "last_arrival": self.last_arrival,
            "streams": {name: stream.state() for name, stream in streams.items()},
            "dormant": list(self._dormant),
            "stations": {name: station.state() for name, station in self.stations.items()},
            "messages": dict(self.messages),
            "rejections": dict(self.rejections),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = msgspec.convert(state["settings"], EngineSettings)
        engine = cls(EngineSettings(streams={}))
        for name, stream_settings in settings.streams.items():
            home = engine._dormant if name in state["dormant"] else engine.streams
            home[name] = Stream.from_state(name, stream_settings, state["streams"][name])
        engine._adopt(
            msgspec.structs.replace(settings, streams={n: s.settings for n, s in engine.streams.items()})
        )
        engine.batches, engine.last_arrival = state["batches"], state["last_arrival"]
        engine.stations = {name: Station.from_state(saved) for name, saved in state["stations"].items()}
        engine.messages.update(state["messages"])
        engine.rejections.update(state["rejections"])
        return engine

    def _adopt(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.topics = Topics(settings.prefix)
        self._decoder = decoder_for(settings)

    def _circuit_settings(self, circuit: str) -> CircuitSettings:
        return self.settings.circuits.get(circuit, self.settings.circuit)

    def _take(self, batch: Input, output: Output) -> None:
        self.last_arrival = batch.now
        output.rejections += batch.decoded.rejections
        for name, arrivals in batch.decoded.traffic.items():
            stream = self.streams[name]
            taken = stream.take(arrivals, self.batches)
            output.changed[name] = taken.changed
            output.events += self._announce(name, taken.alerts) + self._clear(stream, taken.emptied)
            output.rejections += taken.rejections
        for item in batch.decoded.circuits:
            try:
                self._diagnose(item, output)
            except InputError as error:
                output.rejections.append(Rejection(item.source, "limit", str(error), None, 0))

        rejected = len({rejection.source for rejection in output.rejections})
        self.messages["accepted"] += batch.messages - rejected
        self.messages["rejected"] += rejected
        for rejection in output.rejections:
            self.rejections[rejection.kind] += 1
            if rejection.stream is not None:
                outcome = "too_old" if rejection.kind == "too_old" else "rejected"
                self.streams[rejection.stream].readings[outcome] += rejection.readings

    def _diagnose(self, item: Response | Label, output: Output) -> None:
        if item.circuit not in self.stations:
            if len(self.stations) >= self.settings.max_circuits:
                raise InputError(f"there are {len(self.stations)} circuits already; see `max_circuits`")
            self.stations[item.circuit] = Station(self._circuit_settings(item.circuit))
        station = self.stations[item.circuit]
        if isinstance(item, Label):
            station.label(item.id, item.label)
        else:
            wave = item.waveform
            verdict = station.respond(wave.id, wave.samples, wave.rate_hz, wave.label)
            output.events.append(Event(self.topics.fault(item.circuit), msgspec.json.encode(verdict)))

    def _tick(self, now: float, output: Output) -> None:
        for name, stream in self.streams.items():
            output.events += self._announce(name, stream.alerts.tick(stream.fleet, now))
            if len(retired := stream.retired(now)):
                output.events += self._reset(stream, retired, now)
                stream.forget(retired)

    def _obey(self, command: Command, output: Output) -> None:
        if command.action in ("freeze", "thaw", "forget_circuit"):
            if command.name not in self.stations:
                raise InputError(f"there is no circuit {command.name!r}")
            if command.action == "forget_circuit":
                del self.stations[command.name]
            else:
                self.stations[command.name].frozen = command.action == "freeze"
            return
        stream = self.stream(command.stream)
        if (row := stream.fleet.find(command.name)) is None:
            raise InputError(f"there is no cell {command.name!r} in the stream {stream.name!r}")
        rows = np.array([row], np.int64)
        output.events += self._reset(stream, rows, command.now)
        if command.action == "forget":
            stream.forget(rows)

    def _reset(self, stream: Stream, rows: NDArray[np.int64], now: float) -> list[Event]:
        """Unlearn cells, resolve their alerts and clear their retained forecasts."""
        return self._announce(stream.name, stream.reset(rows, now)) + self._clear(stream, rows)

    def _clear(self, stream: Stream, rows: NDArray[np.int64]) -> list[Event]:
        names = (stream.fleet.names[row] for row in rows.tolist())
        return [Event(self.topics.forecast(stream.name, name), b"", retain=True) for name in names]

    def _announce(self, stream: str, alerts: list[Alert]) -> list[Event]:
        return [
            Event(
                self.topics.alert(stream, alert.cell),
                msgspec.json.encode(msgspec.to_builtins(alert) | {"ts": iso(alert.ts)}),
            )
            for alert in alerts
        ]
