"""Rehearsals on throwaway engines, so that the real one is never held for compilation or an import."""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from streamfesn.daemon.mqtt.reader import Reader
from streamfesn.daemon.mqtt.sink import forecast_publications
from streamfesn.daemon.progress import Progress
from streamfesn.engine.batch import Batch, Command, Input, Tick, Work
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.circuits import CLASSES, GOOD, simulated_responses
from streamfesn.wire.message import Message
from streamfesn.wire.topics import DEFAULT_STREAM, Topics

_NOW = 1_704_326_400
_HOURS = 10 * 24  # enough for forecasts to be scored, and outlooks to be calibrated
_RESPONSES, _CLASSES = 18, CLASSES[:3]
_GOOD_BOARDS, _BINNED = 14, 600  # enough boards for one to pass, and samples for them to be averaged
_TOPICS = Topics()


class WarmUp:
    """Forecasters and classifiers are each rehearsed once, and only by a daemon that comes to use them."""

    def __init__(self, settings: EngineSettings, progress: Progress) -> None:
        stream = StreamSettings(forecast=settings.streams[DEFAULT_STREAM].forecast)
        self._settings = EngineSettings(streams={DEFAULT_STREAM: stream}, circuit=settings.circuit)
        self._progress = progress
        self._done: set[Callable[[Engine], None]] = set()

    def for_state(self, engine: Engine) -> None:
        """An empty state gets the forecaster, which is by far the slower to compile."""
        if engine.stations:
            self._rehearse(_classify)
        if not engine.stations or any(len(stream.fleet) for stream in engine.streams.values()):
            self._rehearse(_forecast)

    def for_batch(self, batch: Batch) -> None:
        match batch:
            case Input(decoded=decoded):
                if decoded.circuits:
                    self._rehearse(_classify)
                if decoded.traffic:
                    self._rehearse(_forecast)
            case Command(action="import"):
                self._rehearse(_classify)

    def _rehearse(self, rehearsal: Callable[[Engine], None]) -> None:
        if rehearsal not in self._done:
            self._done.add(rehearsal)
            with self._progress.doing("compiling the models"):
                rehearsal(Engine(self._settings))


def _forecast(engine: Engine) -> None:
    readings: list[dict[str, Any]] = [
        {"cell": cell, "ts": _NOW + 3600 * hour, "value": 9 + 4 * math.sin(hour * math.tau / 24) + hour % 5}
        for hour in range(-_HOURS, 0)
        for cell in "ab"
    ]
    for reading in readings[-6::2]:  # an outlook and an anomaly
        reading.update(value=0, capacity=10)
    for batch in (readings, [readings[-1] | {"value": 10}]):  # then a correction
        _send(engine, _TOPICS.traffic(DEFAULT_STREAM, None), [batch])
    engine.apply(Tick(_NOW))
    while engine.pending:
        engine.apply(Work(_NOW))
    forecast_publications(_TOPICS, engine.forecasts(DEFAULT_STREAM, np.arange(2)))


def _classify(engine: Engine) -> None:
    for circuit, (samples, labels, _) in {
        "faults": simulated_responses(_RESPONSES, classes=_CLASSES),
        "binned": simulated_responses(_GOOD_BOARDS, classes=[GOOD], length=_BINNED),
    }.items():
        names = [engine.settings.circuit.good if label == GOOD else label for label in labels]
        boards = [{"id": str(i), "samples": samples[i].tolist(), "label": n} for i, n in enumerate(names)]
        _send(engine, _TOPICS.response(circuit), boards)


def _send(engine: Engine, topic: str, payloads: list[Any]) -> None:
    messages = [Message(topic, msgspec.json.encode(payload), _NOW) for payload in payloads]
    engine.apply(Reader(_TOPICS, engine.settings).read(messages))
