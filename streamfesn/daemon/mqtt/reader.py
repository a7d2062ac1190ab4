"""MQTT messages as the engine's input."""

from collections.abc import Sequence

from streamfesn.engine.batch import Input
from streamfesn.engine.settings import EngineSettings
from streamfesn.wire.decode import Decoder
from streamfesn.wire.message import Message
from streamfesn.wire.topics import Topics


class Reader(Decoder):
    def __init__(self, topics: Topics, settings: EngineSettings) -> None:
        streams = settings.streams.items()
        super().__init__(
            topics,
            {name: stream.feed for name, stream in streams},
            {name: stream.forecast.timezone for name, stream in streams},
            {name: stream.bounds for name, stream in streams},
        )

    def read(self, messages: Sequence[Message]) -> Input:
        return Input(messages[-1].arrival, len(messages), self.decode(messages))
