"""A rehearsal on a throwaway engine, so that no real message waits for compilation or an import."""

from typing import Any

import msgspec
import numpy as np

from streamfesn.daemon.mqtt.reader import Reader
from streamfesn.daemon.mqtt.sink import forecast_publications
from streamfesn.engine.batch import Tick, Work
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.circuits import CLASSES, GOOD, simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.wire.message import Message
from streamfesn.wire.topics import DEFAULT_STREAM, Topics

_HOURS = 72  # enough for readouts to be solved and forecasts to be scored
_RESPONSES, _CLASSES = 18, CLASSES[:3]  # few classes, since each count of them has its own reservoir to grow
_GOOD_BOARDS, _BINNED = 14, 600  # enough boards for one to pass, and samples for them to be averaged


def warm_up(settings: EngineSettings) -> None:
    stream = StreamSettings(forecast=settings.streams[DEFAULT_STREAM].forecast)
    engine = Engine(EngineSettings(streams={DEFAULT_STREAM: stream}, circuit=settings.circuit))
    topics = Topics()
    reader = Reader(topics, engine.settings)
    now = float(START + _HOURS * 3600)
    readings: list[dict[str, Any]] = [
        {"cell": str(cell), "ts": START + hour * 3600, "value": value}
        for hour, values in enumerate(simulated_traffic(2, _HOURS).tolist())
        for cell, value in enumerate(values)
    ]
    samples, labels, _ = simulated_responses(_RESPONSES, classes=_CLASSES)
    responses = [
        {"id": str(i), "samples": samples[i].tolist(), "label": label} for i, label in enumerate(labels)
    ]
    messages = [Message(topics.traffic(DEFAULT_STREAM, None), msgspec.json.encode(readings), now)]
    messages += [Message(topics.response("circuit"), msgspec.json.encode(r), now) for r in responses]
    for i, row in enumerate(simulated_responses(_GOOD_BOARDS, classes=[GOOD], length=_BINNED)[0].tolist()):
        response = {"id": str(i), "samples": row, "label": settings.circuit.good}
        messages.append(Message(topics.response("binned"), msgspec.json.encode(response), now))
    engine.apply(reader.read(messages))
    correction = msgspec.json.encode([readings[-1] | {"value": readings[-1]["value"] * 1.1}])
    engine.apply(reader.read([Message(messages[0].topic, correction, now)]))
    engine.apply(Tick(now))
    while engine.pending:
        engine.apply(Work(now))
    forecast_publications(topics, engine.forecasts(DEFAULT_STREAM, np.arange(len(engine.stream(None).fleet))))
