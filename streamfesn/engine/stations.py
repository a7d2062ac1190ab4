"""The circuits' side of the engine: a station for each circuit, and the input and commands that reach it."""

from collections.abc import Iterable, Iterator, Mapping

from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station
from streamfesn.engine.batch import Command
from streamfesn.engine.events import Event, Judged
from streamfesn.engine.settings import EngineSettings
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.wire.decode import Label, Rejection, Response


class Stations(Mapping[str, Station]):
    """The stations, by their circuit's name."""

    ACTIONS = ("freeze", "thaw", "forget_circuit")

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._stations: dict[str, Station] = {}

    def __getitem__(self, circuit: str) -> Station:
        return self._stations[circuit]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stations)

    def __len__(self) -> int:
        return len(self._stations)

    def take(self, items: Iterable[Response | Label]) -> list[Event]:
        events: list[Event] = []
        for item in items:
            try:
                events += self._take(item)
            except InputError as error:
                events.append(Rejection(item.source, "limit", str(error), None, 0))
        return events

    def obey(self, command: Command) -> list[Event]:
        """Carry out one of `ACTIONS`, or raise an InputError."""
        if command.name not in self:
            raise InputError(f"there is no circuit {command.name!r}")
        if command.action == "forget_circuit":
            del self._stations[command.name]
        else:
            self[command.name].frozen = command.action == "freeze"
        return []

    def reconfigure(self, settings: EngineSettings) -> None:
        self._settings = settings
        for circuit, station in self._stations.items():
            self._stations[circuit] = station.reconfigured(self._settings_of(circuit))

    def state(self) -> State:
        return {circuit: station.state() for circuit, station in self._stations.items()}

    def restore(self, state: State) -> None:
        self._stations = {circuit: Station.from_state(saved) for circuit, saved in state.items()}

    def _settings_of(self, circuit: str) -> CircuitSettings:
        return self._settings.circuits.get(circuit, self._settings.circuit)

    def _take(self, item: Response | Label) -> list[Event]:
        if item.circuit not in self:
            if len(self) >= self._settings.max_circuits:
                raise InputError(f"there are {len(self)} circuits already; see `max_circuits`")
            self._stations[item.circuit] = Station(self._settings_of(item.circuit))
        station = self[item.circuit]
        if isinstance(item, Label):
            station.label(item.id, item.label)
            return []
        wave = item.waveform
        verdict = station.respond(wave.id, wave.samples, wave.rate_hz, wave.label)
        return [Judged(item.circuit, verdict, item.source)]
