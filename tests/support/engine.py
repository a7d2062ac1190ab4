"""An engine driven as the daemon drives it, without broker or disk."""

import json
from contextlib import closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from streamfesn.daemon.mqtt.reader import Reader
from streamfesn.daemon.mqtt.sink import MqttSink, forecast_publications
from streamfesn.daemon.records import RecordSink, attach_boards
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.batch import Command, Input, Tick, Work
from streamfesn.engine.engine import Engine
from streamfesn.engine.events import ForecastsChanged
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.state import archive
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.decode import Rejection
from streamfesn.wire.encode import iso
from streamfesn.wire.message import Message
from streamfesn.wire.topics import Topics

NOW = 1_900_000_000.0  # later than every test's readings, so they are history
TOPICS = Topics()


def reading(cell, ts, value):
    return {"cell": cell, "ts": iso(int(ts)), "value": value}


def readings(traffic, start, names=None):
    """An array [hours, cells] as readings in time order. NaN is an hour left out."""
    return [
        reading(names[cell] if names else f"c{cell}", start + hour * 3600, value)
        for hour, values in enumerate(traffic.tolist())
        for cell, value in enumerate(values)
        if value == value
    ]


class Rig:
    """`retained` is what a broker would hold, `events` all else that was published, both as parsed JSON."""

    def __init__(self, settings=None, **forecast):
        stream = StreamSettings(forecast=ForecastSettings(**forecast))
        self.engine = Engine(settings or EngineSettings(streams={"traffic": stream}))
        self.retained = {}
        self.events = []
        self.rejections = []

    @cached_property
    def folder(self):
        """Of the ledger that has its test records."""
        self._scratch = TemporaryDirectory()
        Ledger.create(folder := Path(self._scratch.name))
        return folder

    def send(self, topic, *payloads, arrival=NOW):
        """Send payloads as one batch. Those that are not bytes go as JSON."""
        bodies = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
        messages = [Message(topic, body, arrival) for body in bodies]
        return self._apply(Reader(TOPICS, self.engine.settings).read(messages), messages)

    def traffic(self, readings, arrival=NOW):
        for start in range(0, len(readings), 50_000):
            self.send("streamfesn/traffic", readings[start : start + 50_000], arrival=arrival)

    def tick(self, now):
        return self._apply(Tick(now))

    def command(self, action, name, stream=None, new_name="", now=NOW):
        return self._apply(Command(now, action, name, stream, new_name))

    def restart(self, folder):
        archive.save(folder / "state.zip", self.engine.state())
        self.engine = Engine.from_state(archive.load(folder / "state.zip"))

    def forecast(self, cell, stream="traffic"):
        return self.retained[TOPICS.forecast(stream, cell)]

    def published(self, level):
        """The events whose topic has `level`, such as "alert" or "fault"."""
        return [payload for topic, payload in self.events if level in topic.split("/")]

    @property
    def outcomes(self):
        return +self.engine.stream(None).readings

    def reconfigure(self, settings, now=NOW):
        self.engine.reconfigure(settings)
        self._apply(Work(now))

    def _apply(self, batch, messages=()):
        events = self._publish(batch, messages)
        while self.engine.pending:
            events += self._publish(Work(batch.now), ())
        return events

    def _publish(self, batch, messages):
        if isinstance(batch, Input) and batch.decoded.circuits:
            with closing(Ledger(self.folder)) as ledger, ledger.transaction(durable=False):
                attach_boards(batch, ledger)
                events = self.engine.apply(batch)
                RecordSink().write(ledger, Applied(0, batch, messages, events))
        else:
            events = self.engine.apply(batch)
        self.rejections += [event for event in events if isinstance(event, Rejection)]
        published = [*MqttSink(TOPICS).publications(Applied(self.engine.batches, batch, messages, events))]
        for event in events:
            if isinstance(event, ForecastsChanged):
                published += forecast_publications(TOPICS, self.engine.forecasts(event.stream, event.rows))
        for message in published:
            if not message.retain:
                self.events.append((message.topic, msgspec.json.decode(message.payload)))
            elif message.payload:
                self.retained[message.topic] = msgspec.json.decode(message.payload)
            else:
                self.retained.pop(message.topic, None)
        return events
