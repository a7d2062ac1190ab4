"""MQTT messages in, typed records out: which stream or circuit each is for, and what was refused."""

from collections.abc import Mapping, Sequence
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct

from streamfesn.wire import payloads
from streamfesn.wire.collect import Arrivals, Collector, StreamRules
from streamfesn.wire.encode import Bounds
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.limits import MAX_VALUE
from streamfesn.wire.message import Message
from streamfesn.wire.payloads import RefusedError, name_of
from streamfesn.wire.records import Waveform
from streamfesn.wire.responses import read_label, read_response
from streamfesn.wire.topics import Topics, broadest, filter_pattern, unescape

__all__ = ["KINDS", "Arrivals", "Decoded", "Decoder", "Label", "Rejection", "Response"]

KINDS = ("field", "label", "limit", "malformed", "name", "time", "topic", "value")


class Response(Struct, tag=True):
    circuit: str
    waveform: Waveform
    source: int  # index of the message
    arrival: float = 0.0
    redelivered: bool = False


class Label(Struct, tag=True):
    circuit: str
    id: str
    label: str | None  # None withdraws it
    source: int
    test: int | None = None
    arrival: float = 0.0
    redelivered: bool = False
    packet_id: int = 0


class Rejection(Struct):
    """All that one message held of one kind of fault. The reason is that of the first."""

    source: int
    kind: str  # one of KINDS
    reason: str
    stream: str | None  # None unless it is traffic
    readings: int  # how many traffic readings it stands for; an unreadable traffic message counts as 1
    id: str | None = None  # of a response, if that much could be read


class Decoded(Struct):
    traffic: dict[str, Arrivals]  # only the streams that have readings
    circuits: list[Response | Label]  # in order of arrival
    rejections: list[Rejection]


class Decoder:
    """Reads messages for the streams in `feeds`. It keeps nothing between calls.

    `zones` are those of times without an offset (UTC if not given), and `bounds` the least and
    greatest possible values (zero and up if not given).
    """

    def __init__(
        self,
        topics: Topics,
        feeds: Mapping[str, FeedSettings],
        zones: Mapping[str, str],
        bounds: Mapping[str, Bounds] | None = None,
    ) -> None:
        self._topics = topics
        self._streams = {}
        for name, feed in feeds.items():
            low, high = (bounds or {}).get(name, (0.0, None))
            low = -MAX_VALUE if low is None else max(low, -MAX_VALUE)
            high = MAX_VALUE if high is None else min(high, MAX_VALUE)
            self._streams[name] = StreamRules(feed, ZoneInfo(zones.get(name, "UTC")), low, high)
        self._own = {topics.traffic(name): name for name in feeds}
        self._responses, self._labels = topics.response(""), topics.label("")
        self._filters = {name: [filter_pattern(x) for x in feed.topics] for name, feed in feeds.items()}

    def subscriptions(self) -> list[str]:
        """Filters for all input."""
        own = [*(f"{topic}/#" for topic in self._own), f"{self._responses}#", f"{self._labels}#"]
        return broadest([*own, *(x for stream in self._streams.values() for x in stream.feed.topics)])

    def decode(self, messages: Sequence[Message]) -> Decoded:
        """Never raises: whatever cannot be used comes back as a Rejection."""
        rejections: dict[tuple[int, str | None, str], Rejection] = {}

        def refuse(stream: str | None, source: int, error: RefusedError) -> None:
            first = Rejection(source, error.kind, str(error), stream, 0, error.id)
            rejection = rejections.setdefault((source, stream, error.kind), first)
            rejection.readings += 0 if stream is None else error.readings

        collectors = {name: Collector(x, partial(refuse, name)) for name, x in self._streams.items()}
        circuits: list[Response | Label] = []
        for source, message in enumerate(messages):
            stream, cell = self._own_topic(message.topic)
            if stream is not None:
                collectors[stream].add_own(source, message, cell)
            elif feeds := self._feeds(message.topic):
                for stream, wildcards in feeds.items():
                    collectors[stream].add(source, message, wildcards)
            else:
                try:
                    if (record := self._circuit_record(source, message)) is not None:
                        circuits.append(record)
                except RefusedError as error:
                    refuse(None, source, error)
        arrivals = np.array([message.arrival for message in messages], np.float64)
        traffic = {name: collector.finish(arrivals) for name, collector in collectors.items()}
        return Decoded(
            {name: found for name, found in traffic.items() if len(found.readings)},
            circuits,
            sorted(rejections.values(), key=lambda rejection: rejection.source),
        )

    def _own_topic(self, topic: str) -> tuple[str | None, str | None]:
        """The stream whose own topic this is, and the cell in it, escaped or not."""
        for root, stream in self._own.items():
            if topic.startswith(root) and topic[len(root) : len(root) + 1] in ("", "/"):
                cell = topic[len(root) + 1 :]
                return stream, (unescape(cell) if "%" in cell else cell or None)
        return None, None

    def _feeds(self, topic: str) -> dict[str, list[str]]:
        """The streams whose filters match a topic, each with the levels that its wildcards stand for."""
        if self._topics.is_output(topic) or topic.startswith((self._responses, self._labels)):
            return {}
        feeds = {}
        for name, patterns in self._filters.items():
            if match := next(filter(None, (pattern.fullmatch(topic) for pattern in patterns)), None):
                feeds[name] = [unescape(x) for group in match.groups() if group for x in group.split("/")]
        return feeds

    def _circuit_record(self, source: int, message: Message) -> Response | Label | None:
        topic, arrival = message.topic, message.first_arrival or message.arrival
        if topic.startswith((self._responses, self._labels)):
            payloads.check_size(message.payload)
        if topic.startswith(self._responses):
            circuit = name_of(unescape(topic.removeprefix(self._responses)), "circuit")
            return Response(circuit, read_response(message.payload), source, arrival, message.redelivered)
        if topic.startswith(self._labels):
            circuit = name_of(unescape(topic.removeprefix(self._labels)), "circuit")
            id, label, test = read_label(message.payload)
            return Label(
                circuit, id, label, source, test, message.arrival, message.redelivered, message.packet_id
            )
        if f"{topic}/" in (self._responses, self._labels):
            raise RefusedError("topic", f"the topic lacks a circuit's name: use {topic}/<circuit>")
        if self._topics.is_output(topic):
            return None  # a user's filter matches it
        raise RefusedError("topic", f"no stream listens on {topic!r:.200}")
