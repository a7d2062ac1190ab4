"""With the broker settings that we ship, nothing is lost or learned twice."""

import json
import random
import time

import pytest

from streamfesn.simulate.circuits import simulated_responses
from tests.support.live import ROOT, Daemon, Mosquitto, Subscriber, blast, wait_for
from tests.support.quick_start import QuickDaemon
from tests.support.traffic import history, same_forecast, singly, undisturbed

SHIPPED = (ROOT / "deploy/mosquitto/streamfesn.conf").read_text()


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker", SHIPPED) as mosquitto:
        yield mosquitto.start()


@pytest.fixture
def often_killed(tmp_path, broker, long):
    with (QuickDaemon if long else Daemon)(tmp_path / "daemon", broker.url) as daemon:
        yield daemon.start()


def assert_as_undisturbed(broker, daemon, readings):
    daemon.await_metric("readings_total", len(readings), outcome="accepted")
    wait_for(
        lambda: daemon.metric("backlog_messages") == daemon.metric("outbox_messages") == 0, "an idle daemon"
    )
    assert daemon.metric("readings_total") - daemon.metric("readings_total", outcome="duplicate") == len(
        readings
    )
    assert daemon.metric("sessions_lost_total") == daemon.metric("engine_failures_total") == 0
    expected = undisturbed(readings)
    with Subscriber(broker.port, "streamfesn/forecast/+") as late:
        wait_for(
            lambda: all(same_forecast(late.json(t), f) for t, f in expected.items()), "the same forecasts"
        )


@pytest.mark.timeout(4 * 3600)
def test_kills_broker_restarts_and_resent_messages_change_nothing(broker, often_killed, long):
    """Each turn has a kill, and every fifth has two: 700 in the long form."""
    turns, cells, hours = (583, 300, 2) if long else (5, 300, 12)
    daemon, chance = often_killed, random.Random(1)
    readings = history(cells, turns * hours)
    samples, labels, _ = simulated_responses(turns * 3)
    boards = [
        {"id": str(i), "samples": samples[i].tolist(), "label": label} for i, label in enumerate(labels)
    ]
    start_seconds = 0.0
    for turn in range(turns):
        part = singly(readings[turn * cells * hours :][: cells * hours])
        responses = [("streamfesn/response/amp", board) for board in boards[turn * 3 :][:3]]
        blast(broker.port, part + responses + chance.sample(part, 100) + responses[:1])
        time.sleep(chance.random() ** 2 * 0.8)
        if turn % 2:
            daemon.process.kill()  # intake is left to notice
            daemon.process.wait()
        else:
            daemon.kill()
        if turn % 5 == 2:  # this one is killed while it starts
            daemon.spawn()
            time.sleep(chance.random() * start_seconds)
            daemon.kill()
        began = time.monotonic()
        daemon.start()
        start_seconds = time.monotonic() - began
        if turn % 5 == 1:
            broker.stop()
            broker.start()
    assert_as_undisturbed(broker, daemon, readings)
    daemon.await_metric("circuit_examples", len(boards))
    assert daemon.metric("circuit_examples") == daemon.metric("verdicts_total") == len(boards)
    records = daemon.cli("results", "amp").stdout.splitlines()[1:]
    assert [record.split(",")[:2] for record in records] == [[board["id"], "1"] for board in boards]


@pytest.mark.timeout(3600)
def test_a_day_of_outage_loses_nothing(broker, daemon, long):
    cells = 20_000 if long else 500
    readings = history(cells, 26)
    blast(broker.port, singly(readings[:cells]))
    daemon.stop()
    blast(broker.port, singly(readings[cells:]))
    broker.stop()
    broker.start()
    assert_as_undisturbed(broker, daemon.start(), readings)


def test_output_that_waits_at_a_kill_is_published_afterwards(tmp_path, broker):
    samples, _, _ = simulated_responses(50)
    with (
        Daemon(tmp_path, broker.url, "publish_rate = 1") as daemon,
        Subscriber(broker.port, "streamfesn/forecast/+", "streamfesn/fault/+") as watcher,
    ):
        daemon.start()
        broker.send(singly(history(500, 1)))
        broker.send(
            ("streamfesn/response/amp", {"id": str(i), "samples": s.tolist()}) for i, s in enumerate(samples)
        )
        daemon.await_metric("verdicts_total", 50)
        daemon.await_metric("outbox_messages", 400)
        daemon.kill()
        daemon.config.write_text("")
        daemon.start()
        wait_for(lambda: len(watcher.latest) == 501, "every forecast")
        assert len({json.loads(m.payload)["id"] for m in watcher.messages if "fault" in m.topic}) == 50
