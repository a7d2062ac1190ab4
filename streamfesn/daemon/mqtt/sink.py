"""The engine's events and forecasts as MQTT messages."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger, Publication
from streamfesn.engine.engine import StandingForecasts
from streamfesn.engine.events import AlertChanged, ForecastsCleared, Judged, LabelAnswered
from streamfesn.wire.alerts import alert_fields
from streamfesn.wire.decode import Rejection
from streamfesn.wire.forecast_json import ForecastJson
from streamfesn.wire.message import Message
from streamfesn.wire.topics import Topics
from streamfesn.wire.verdicts import refusal_fields, verdict_fields

# Reports of rejected messages are few enough that a flood of bad input is no flood of output.
_REPORTS_AT_ONCE, _REPORTS_A_SECOND = 100.0, 10.0
_LONGEST_TOPIC = 500  # characters that a report quotes

_encode = msgspec.json.Encoder().encode


class MqttSink:
    """Puts events in the ledger's outbox. Forecasts are encoded only when their turn comes to be sent."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._requests = (topics.response(""), topics.label(""))
        self._allowance = _REPORTS_AT_ONCE
        self._reported_at = 0.0
        self._suppressed = 0

    def write(self, ledger: Ledger, applied: Applied) -> None:
        ledger.post(self.publications(applied))

    def publications(self, applied: Applied) -> Iterator[Publication]:
        topics = self._topics
        answered = {event.source for event in applied.events if isinstance(event, Judged | LabelAnswered)}
        for event in applied.events:
            match event:
                case AlertChanged(stream, alert):
                    yield Publication(topics.alert(stream, alert.cell), _encode(alert_fields(alert)))
                case ForecastsCleared(stream, cells):
                    yield from (Publication(topics.forecast(stream, c), b"", retain=True) for c in cells)
                case Judged(circuit, verdict, source):
                    yield from _answers(
                        applied.messages[source], verdict_fields(verdict), topics.fault(circuit)
                    )
                case LabelAnswered(_, id, outcome, source):
                    yield from _answers(applied.messages[source], {"id": id, "outcome": outcome})
                case Rejection():
                    message = applied.messages[event.source]
                    yield from self._report(event, message.topic, applied.batch.now)
                    if event.source not in answered and message.topic.startswith(self._requests):
                        yield from _answers(message, refusal_fields(event.id, event.reason))

    def _report(self, rejection: Rejection, topic: str, now: float) -> Iterator[Publication]:
        earned = max(now - self._reported_at, 0) * _REPORTS_A_SECOND
        self._allowance, self._reported_at = min(self._allowance + earned, _REPORTS_AT_ONCE), now
        is_awaited = rejection.id and topic.startswith(self._requests[0])  # in place of a verdict
        if self._allowance < 1 and not is_awaited:
            self._suppressed += 1
            return
        report = {
            "topic": topic[:_LONGEST_TOPIC],
            "kind": rejection.kind,
            "reason": rejection.reason,
            "suppressed": self._suppressed,
        }
        self._allowance, self._suppressed = self._allowance - (not is_awaited), 0
        yield Publication(
            self._topics.rejected, _encode(report | ({"id": rejection.id} if rejection.id else {}))
        )


def _answers(request: Message, fields: dict[str, Any], topic: str | None = None) -> Iterator[Publication]:
    """On the request's Response Topic, and on `topic`. Its Correlation Data goes with the first."""
    payload, correlation = _encode(fields), request.correlation
    if request.response_topic:
        yield Publication(request.response_topic, payload, correlation=correlation, is_reply=True)
    if topic:
        yield Publication(topic, payload, correlation=None if request.response_topic else correlation)


def forecast_publications(
    topics: Topics, standing: StandingForecasts, *, batched: bool = False
) -> list[Publication]:
    """A retained message for each cell, or one message for all."""
    if not standing.cells:
        return []
    payloads = ForecastJson(standing.cells, *standing.forecasts, standing.bounds, standing.outlooks)
    if batched:
        return [Publication(topics.forecasts(standing.stream), payloads.together())]
    return [
        Publication(topics.forecast(standing.stream, cell), payload, retain=True)
        for cell, payload in zip(standing.cells, payloads.each(), strict=True)
    ]
