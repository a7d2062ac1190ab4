"""An engine driven as the daemon drives it, without broker or disk."""

import json

import msgspec

from streamfesn.engine.batch import Command, Tick
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.state import archive
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.encode import iso
from streamfesn.wire.message import Message

NOW = 1_900_000_000.0  # later than every test's readings, so they are history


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

    def send(self, topic, *payloads, arrival=NOW):
        """Send payloads as one batch. Those that are not bytes go as JSON."""
        bodies = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
        return self._apply(self.engine.read([Message(topic, body, arrival) for body in bodies]))

    def traffic(self, readings, arrival=NOW):
        for start in range(0, len(readings), 50_000):
            self.send("streamfesn/traffic", readings[start : start + 50_000], arrival=arrival)

    def tick(self, now):
        return self._apply(Tick(now))

    def command(self, action, name, stream=None):
        return self._apply(Command(NOW, action, name, stream))

    def restart(self, folder):
        archive.save(folder / "state.zip", self.engine.state())
        self.engine = Engine.from_state(archive.load(folder / "state.zip"))

    def forecast(self, cell, stream="traffic"):
        return self.retained[self.engine.topics.forecast(stream, cell)]

    def published(self, level):
        """The events whose topic has `level`, such as "alert" or "fault"."""
        return [payload for topic, payload in self.events if level in topic.split("/")]

    @property
    def outcomes(self):
        return +self.engine.stream(None).readings

    def _apply(self, batch):
        output = self.engine.apply(batch)
        self.rejections += output.rejections
        events = list(output.events)
        for name, rows in output.changed.items():
            if len(rows := rows[self.engine.streams[name].fleet.origins[rows] >= 0]):
                events += self.engine.forecasts(name, rows)
        for event in events:
            if not event.retain:
                self.events.append((event.topic, msgspec.json.decode(event.payload)))
            elif event.payload:
                self.retained[event.topic] = msgspec.json.decode(event.payload)
            else:
                self.retained.pop(event.topic, None)
        return output
