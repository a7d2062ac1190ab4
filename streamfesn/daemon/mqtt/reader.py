"""MQTT messages as the engine's input."""

from collections.abc import Sequence

from streamfesn.engine.batch import Input
from streamfesn.engine.settings import EngineSettings
from streamfesn.wire.decode import Decoder, Rejection
from streamfesn.wire.message import Message
from streamfesn.wire.topics import QUESTION, Topics, escape, filter_pattern

_LONGEST_REPLY, _DEEPEST_REPLY = 500, 32  # characters and levels; brokers hang up on far more


class Reader(Decoder):
    def __init__(self, topics: Topics, settings: EngineSettings) -> None:
        streams = settings.streams.items()
        super().__init__(
            topics,
            {name: stream.feed for name, stream in streams},
            {name: stream.forecast.timezone for name, stream in streams},
            {name: stream.bounds for name, stream in streams},
        )
        self._inputs = [filter_pattern(subscription) for subscription in self.subscriptions()]

    def read(self, messages: Sequence[Message]) -> Input:
        """A Response Topic that is not safe is reported, and taken off its message."""
        now = messages[-1].arrival
        if messages[-1].topic.endswith(QUESTION):  # for a sink, and not for the engine
            messages = messages[:-1]
        decoded = self.decode(messages)
        for source, message in enumerate(messages):
            is_request = message.response_topic and message.topic.startswith((self._responses, self._labels))
            if is_request and (danger := self._danger(message.response_topic or "")):
                reason = f"no answer goes to the Response Topic {message.response_topic!r:.200}: {danger}"
                if all(rejection.source != source for rejection in decoded.rejections):
                    decoded.rejections.append(Rejection(source, "topic", reason, None, 0))
                message.response_topic = message.correlation = None
        return Input(now, len(messages), decoded)

    def _danger(self, topic: str) -> str | None:
        levels = topic.replace("%", "").split("/")
        if len(topic) > _LONGEST_REPLY or len(levels) > _DEEPEST_REPLY:
            return f"it has over {_LONGEST_REPLY} characters or {_DEEPEST_REPLY} levels"
        if topic[0] == "$" or any(escape(level) != level for level in levels):
            return "it has a wildcard, a control character or a leading $"
        for name in (topic, topic.replace(".", "/")):  # some brokers take a dot for a slash
            if self._topics.is_output(name) or any(pattern.fullmatch(name) for pattern in self._inputs):
                return "it is one of the daemon's own topics"
            if "/label/" in name:
                return "a daemon with another prefix would learn the verdict as a label"
        return None
