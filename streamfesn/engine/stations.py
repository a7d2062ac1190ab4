"""The circuits' side of the engine: a station for each circuit, and the input and commands that reach it."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.circuits.labels import UNUSABLE, wait
from streamfesn.circuits.records import Board
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station, Submission
from streamfesn.engine.batch import Batch, Command, Input
from streamfesn.engine.events import BoardChanged, Event, Judged, LabelAnswered
from streamfesn.engine.settings import EngineSettings
from streamfesn.errors import InputError, StoreError
from streamfesn.state.archive import State
from streamfesn.wire.decode import Label, Rejection, Response


class _Boards(dict[tuple[str, str], Board]):
    """Copies of a batch's boards to write into, by circuit and id. The batch is yet to be journaled."""

    def __init__(self, batch: Input | Command) -> None:
        self._before = {(circuit, board.id): board for circuit, board in batch.boards}

    def __missing__(self, key: tuple[str, str]) -> Board:
        board = self._before.setdefault(key, Board(key[1]))
        return self.setdefault(key, replace(board, tests=[replace(test) for test in board.tests]))

    def changes(self) -> Iterator[tuple[str, Board]]:
        for key, board in self.items():
            before = {test.number: test for test in self._before[key].tests}
            tests = [test for test in board.tests if test != before.get(test.number)]
            if tests or board.waiting != self._before[key].waiting:
                yield key[0], replace(board, tests=tests)


class Stations(Mapping[str, Station]):
    """The stations, by their circuit's name."""

    ACTIONS = ("freeze", "thaw", "forget_circuit", "unlabel", "import")

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._stations: dict[str, Station] = {}
        self._generations = 0  # models begun or imported

    def __getitem__(self, circuit: str) -> Station:
        return self._stations[circuit]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stations)

    def __len__(self) -> int:
        return len(self._stations)

    def take(self, batch: Input) -> list[Event]:
        events: list[Event] = []
        boards = _Boards(batch)
        for item in batch.decoded.circuits:
            at, id = item.arrival or batch.now, item.id if isinstance(item, Label) else item.waveform.id
            try:
                if isinstance(item, Label):
                    events += self._label(item, boards[item.circuit, id], at)
                else:
                    events.append(self._respond(item, boards[item.circuit, id], at))
            except InputError as error:
                events.append(Rejection(item.source, "limit", str(error), None, 0, id))
        return events + self._changes(boards)

    def obey(self, command: Command) -> list[Event]:
        """Carry out one of `ACTIONS`, or raise an InputError."""
        circuit, boards = command.name, _Boards(command)
        if command.action == "import":
            self._import(circuit, command.model)
        elif circuit not in self:
            raise InputError(f"there is no circuit {circuit!r}")
        elif command.action == "forget_circuit":
            del self._stations[circuit]
        elif command.action == "unlabel":
            for _, board in command.boards:
                self[circuit].unlabel(boards[circuit, board.id], command.since, command.now)
        else:
            self[circuit].frozen = command.action == "freeze"
        return self._changes(boards)

    def replay(self, batch: Batch) -> list[Event]:
        """Apply the stations' part of a journaled batch, for those who need no streams."""
        try:
            if isinstance(batch, Command) and batch.action in self.ACTIONS:
                return self.obey(batch)
        except InputError:
            return []
        return self.take(batch) if isinstance(batch, Input) else []

    def reconfigure(self, settings: EngineSettings) -> None:
        self._settings = settings
        for circuit, station in self._stations.items():
            if station.settings != self.settings_of(circuit):
                station.diagnoser.reconfigure(self.settings_of(circuit))

    def settings_of(self, circuit: str) -> CircuitSettings:
        return self._settings.circuits.get(circuit, self._settings.circuit)

    def state(self) -> State:
        circuits = {circuit: station.state() for circuit, station in self._stations.items()}
        return {"generations": self._generations, "circuits": circuits}

    def restore(self, state: State) -> None:
        self._generations = state["generations"]
        self._stations = {name: Station.from_state(saved) for name, saved in state["circuits"].items()}

    def _respond(self, item: Response, board: Board, at: float) -> Judged:
        wave, station = item.waveform, self.get(item.circuit) or self._new_station(item.circuit)
        capture = Capture(
            wave.by_probe if wave.probes else wave.samples, wave.rate_hz, wave.probes, wave.simulated
        )
        sent = Submission(capture, at, wave.label, wave.part, wave.size, wave.meta, item.redelivered)
        verdict = station.respond(board, sent)
        self._stations[item.circuit] = station
        return Judged(item.circuit, verdict, item.source)

    def _label(self, item: Label, board: Board, at: float) -> list[Event]:
        if item.circuit in self:
            outcome = self[item.circuit].label(
                board, item.label, at, item.test, item.packet_id, item.redelivered
            )
            trouble = outcome in UNUSABLE and f"the label of {item.id!r} cannot be used: {UNUSABLE[outcome]}"
        else:
            outcome = wait(board, item.label, at)
            trouble = f"there is no circuit {item.circuit!r}; the label waits, in case its response comes"
        told = LabelAnswered(item.circuit, item.id, outcome, item.source)
        return [told, Rejection(item.source, "label", trouble, None, 0, item.id)] if trouble else [told]

    def _import(self, circuit: str, model: bytes) -> None:
        station = self.get(circuit) or self._new_station(circuit)
        try:
            station.take_model(Diagnoser.load(model), self._generations + 1)
        except StoreError as error:
            raise InputError(str(error)) from error
        self._generations += 1
        self._stations[circuit] = station

    def _new_station(self, circuit: str) -> Station:
        if len(self) >= self._settings.max_circuits:
            raise InputError(f"there are {len(self)} circuits already; see `max_circuits`")
        self._generations += 1
        return Station(self.settings_of(circuit), self._generations)

    def _changes(self, boards: _Boards) -> list[Event]:
        return [
            BoardChanged(name, board, self.settings_of(name).remember) for name, board in boards.changes()
        ]
