"""The Prometheus metrics. Their number does not grow with the cells."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamfesn.daemon.health import Forwarding, Health
from streamfesn.daemon.http.outlook_metrics import OutlookFigures, outlook_families
from streamfesn.daemon.view import NotReady, View
from streamfesn.engine.engine import Engine
from streamfesn.engine.stream import OUTCOMES
from streamfesn.engine.summary import CircuitSummary, Ranking, StreamSummary, Summary

_RANKED = 10  # cells with a series of their own, in each ranking of each stream
_CONFUSION_SERIES = 2000  # shared among the circuits; past its share, a circuit shows its largest counts

_process = ProcessCollector(registry=None)


def scrape(view: View) -> bytes:
    return generate_latest(_Scrape(view))


class _Scrape(Collector):
    def __init__(self, view: View) -> None:
        self._view = view

    def collect(self) -> Iterator[Metric]:
        yield from _process.collect()
        yield from _health(health := self._view.health)
        if health.alertmanager:
            yield from _alertmanager(health.alertmanager)
        with suppress(NotReady):
            summary, rankings, outlooks = self._view.promptly(_figures)
            yield from _messages(summary)
            yield from _streams(summary.streams)
            yield from _rankings(rankings)
            yield from (_family(*family) for family in outlook_families(outlooks))
            yield from _circuits(summary.circuits)


def _figures(engine: Engine) -> tuple[Summary, dict[str, Ranking], dict[str, OutlookFigures]]:
    streams = engine.streams.items()
    rankings = {name: Ranking.of(stream, _RANKED) for name, stream in streams}
    return Summary.of(engine), rankings, {name: OutlookFigures.of(stream) for name, stream in streams}


def _family(name: str, help: str, values: Any, *labels: str) -> Metric:
    """A counter if `name` ends in _total, else a gauge. `values` nests a mapping or list for each label."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"streamfesn_{name}", help, labels=labels)
    for label_values, value in _flattened(values):
        family.add_metric(label_values, value)
    return family


def _flattened(values: Any, *keys: str) -> Iterable[tuple[tuple[str, ...], float]]:
    if isinstance(values, list):
        values = dict(enumerate(values, 1))
    if isinstance(values, Mapping):
        for key, inner in values.items():
            yield from _flattened(inner, *keys, str(key))
    elif values is not None and not math.isnan(values):
        yield keys, float(values)


def _each(parts: Mapping[str, object], field: str) -> dict[str, Any]:
    return {name: getattr(part, field) for name, part in parts.items()}


def _health(health: Health) -> Iterator[Metric]:
    waiting = {"forecast": health.waiting_forecasts, "event": health.waiting_events}
    yield _family("ready", "1 once subscribed and warmed up.", health.ready)
    yield _family("healthy", "1 unless /healthz names a problem.", not health.problems)
    yield _family("broker_connected", "1 while both connections to the broker are up.", health.connected)
    yield _family("disk_writable", "0 while the state folder refuses writes.", health.disk_writable)
    yield _family("backlog_messages", "Messages stored and not yet processed.", health.backlog)
    yield _family("pending_cells", "Cells that wait to be learned again.", health.pending_cells)
    yield _family("outbox_messages", "Output that the broker has yet to confirm.", waiting, "kind")
    yield _family("quarantined_messages", "Rejected messages that can be retried.", health.quarantined)
    yield _family("published_total", "Output that the broker confirmed.", health.published, "kind")
    yield _family("publishes_denied_total", "Publishes that the broker refused.", health.refused_publishes)
    yield _family(
        "subscriptions_denied", "Subscriptions that the broker refused.", health.refused_subscriptions
    )
    yield _family(
        "events_dropped_total", "Denied events that there was no room to keep.", health.dropped_events
    )
    lost = health.sessions_lost if health.store_bytes else None  # a 0 while starting would read as a reset
    yield _family("sessions_lost_total", "Times that the broker had forgotten our session.", lost)
    yield _family(
        "broker_dropped_total", "Messages that Mosquitto dropped, for any client.", health.broker_drops
    )
    yield _family(
        "engine_failures_total", "Faults in streamfesn that it recovered from.", health.engine_failures
    )
    yield _family("session_takeovers_total", "Times that another client took our session.", health.takeovers)
    yield _family("store_bytes", "Size of the state folder.", health.store_bytes)
    yield _family("disk_free_bytes", "Free space beside the state folder.", health.free_bytes)


def _alertmanager(forwarding: Forwarding) -> Iterator[Metric]:
    yield _family("alertmanager_up", "1 while Alertmanager takes alerts.", forwarding.up)
    yield _family("alertmanager_waiting_messages", "Changes that it has yet to hear of.", forwarding.waiting)
    yield _family("alertmanager_failures_total", "Requests to it that failed.", forwarding.failures)


def _messages(summary: Summary) -> Iterator[Metric]:
    age = None if summary.last_arrival is None else max(time.time() - summary.last_arrival, 0)
    readings = {outcome: sum(s.readings[outcome] for s in summary.streams.values()) for outcome in OUTCOMES}
    yield _family("last_message_age_seconds", "Time since the last processed message arrived.", age)
    yield _family("messages_total", "Messages; rejected if any part was.", summary.messages, "outcome")
    yield _family("rejections_total", "Rejections, by their cause.", summary.rejections, "kind")
    yield _family(
        "readings_total", "Traffic readings of all streams, each counted once.", readings, "outcome"
    )


def _streams(streams: dict[str, StreamSummary]) -> Iterator[Metric]:
    for name, help, field, *labels in (
        ("stream_readings_total", "Traffic readings, each counted once.", "readings", "outcome"),
        ("incomplete_rollups_total", "Hours left missing for want of a part.", "incomplete_hours"),
        ("cells", "Cells known.", "cells"),
        ("cells_expected", "Cells expected in the fleet's last complete hour.", "expected"),
        ("cells_heard", "Cells heard in the fleet's last complete hour.", "heard"),
        ("watermark_timestamp_seconds", "The fleet's hour.", "watermark"),
        ("forecast_error", "Recent mean absolute error, over the cell's level.", "error", "horizon"),
        ("naive_error", "The same for same-hour-yesterday.", "naive_error", "horizon"),
        (
            "forecast_relative_error",
            "Error over that of same-hour-yesterday, at all horizons.",
            "relative_error",
        ),
        ("interval_coverage_ratio", "Recent share of readings inside the interval.", "coverage", "horizon"),
        ("interval_level_ratio", "The share that should be inside.", "level"),
        ("forecast_drifts_total", "Drifts detected in the fleet's error.", "drifts"),
        ("alerts_firing", "Cells with an alert firing.", "firing", "kind"),
        ("feed_silent", "1 while the whole feed is silent.", "feed_is_silent"),
    ):
        yield _family(name, help, _each(streams, field), "stream", *labels)


def _rankings(rankings: dict[str, Ranking]) -> Iterator[Metric]:
    for name, help, field in (
        ("top_congestion_ratio", "Forecast peak over capacity, of the cells nearest to it.", "congestion"),
        (
            "top_relative_error",
            "Error over that of same-hour-yesterday, of the worst forecast cells.",
            "error",
        ),
    ):
        scores = {
            stream: {c.cell: c.score for c in cells} for stream, cells in _each(rankings, field).items()
        }
        yield _family(name, help, scores, "stream", "cell")


def _circuits(circuits: dict[str, CircuitSummary]) -> Iterator[Metric]:
    stats = _each(circuits, "stats")
    for name, help, field, *labels in (
        ("verdicts_total", "Responses judged.", "verdicts", "verdict"),
        ("classification_error_ratio", "Recent share of labelled responses given another label.", "error"),
        ("escape_ratio", "Recent share of faulty boards passed as good.", "escape_rate"),
        ("false_reject_ratio", "Recent share of good boards not passed.", "false_reject_rate"),
        ("circuit_drifts_total", "Drifts detected in the error, the yield or the distance.", "drifts"),
        ("first_tests_total", "Boards tested for the first time.", "first_tests", "result"),
        (
            "first_pass_yield_ratio",
            "Recent share of boards that passed their first test.",
            "first_pass_yield",
        ),
        ("commonest_fault_boards", "Recent first tests that failed, by fault.", "commonest_faults", "fault"),
        ("circuit_distance_ratio", "Median distance of the newest boards; 1 is the limit.", "distance"),
        ("labels_total", "Labels taken.", "labels", "outcome"),
        ("overruled_total", "Good labels on boards that had failed.", "overruled"),
        (
            "circuit_lacks_good_class",
            "1 if no example has the good label, so no board can pass.",
            "lacks_good",
        ),
        ("circuit_classes", "Classes known.", "classes"),
        ("circuit_examples", "Labelled responses kept.", "examples"),
        ("circuit_model_version", "The model version that verdicts carry.", "model"),
    ):
        yield _family(name, help, _each(stats, field), "circuit", *labels)
    yield _family("circuit_frozen", "1 while learning is frozen.", _each(circuits, "frozen"), "circuit")

    confusion: dict[str, dict[str, dict[str, int]]] = {}
    for circuit, table in _each(stats, "confusion").items():
        largest = sorted(_flattened(table), key=lambda entry: -entry[1])[: _CONFUSION_SERIES // len(stats)]
        for (truth, label), count in largest:
            confusion.setdefault(circuit, {}).setdefault(truth, {})[label] = int(count)
    help = "Labelled responses, by their truth and the label given. A corrected label moves one."
    yield _family("confusion_responses", help, confusion, "circuit", "truth", "label")
