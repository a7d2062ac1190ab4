"""Through any long work the watchdog stays fed, the HTTP port answers, and progress shows."""

import os
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager

import numpy as np
import pytest

from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.worker import Worker
from streamfesn.engine.batch import Input, Work
from streamfesn.engine.settings import EngineSettings
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.wire.decode import Arrivals, Decoded
from streamfesn.wire.records import Readings
from tests.support.engine import NOW, readings
from tests.support.live import Daemon, wait_for
from tests.support.systemd import Notifications
from tests.support.worker import deliver

ANSWER = 2.0  # seconds
FED = 18.0  # a tenth of the units' WatchdogSec
HOURS = 14 * 24


@pytest.fixture
def notifications(tmp_path_factory):
    with closing(Notifications(tmp_path_factory.mktemp("n") / "socket")) as listening:
        yield listening


@pytest.fixture
def daemon(tmp_path, broker, notifications):
    """Not yet started."""
    env = os.environ | {"NOTIFY_SOCKET": str(notifications.path)}
    with Daemon(tmp_path, broker.url, "batch_forecasts = true", env=env) as idle:
        idle.state.mkdir()
        prepare(idle.state)
        yield idle


@contextmanager
def watched(daemon, notifications):
    """Starts the daemon, and holds it to its bounds from when its port opens until it has stopped."""
    waits, done = defaultdict(list), threading.Event()

    def time_each(name, probe):
        while not done.is_set():
            start = time.monotonic()
            answered = probe()
            waits[name].append(time.monotonic() - start if answered or done.is_set() else np.inf)
            time.sleep(0.05 * name.startswith("/"))

    def is_fed():
        start = time.monotonic()
        while not (done.is_set() or notifications.hears("WATCHDOG=1", within=0.1)):
            if time.monotonic() > start + FED:
                return False
        return True

    daemon.spawn()
    wait_for(lambda: daemon.get("/healthz")[0])
    probes = {path: lambda path=path: daemon.get(path)[0] == 200 for path in ("/metrics", "/healthz")}
    threads = [threading.Thread(target=time_each, args=p) for p in (probes | {"watchdog": is_fed}).items()]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: daemon.get("/readyz")[0] == 200, "the start", seconds=600)
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    longest = {name: round(max(times), 2) for name, times in waits.items()}
    print("longest waits:", longest)
    assert max(longest["/metrics"], longest["/healthz"]) < ANSWER
    assert longest["watchdog"] < FED


def await_idle(daemon):
    """Returns the most cells that `status` showed to be pending meanwhile."""
    shown = []

    def is_idle():
        time.sleep(0.1)
        health = daemon.api("status")["health"]
        shown.append(health["pending_cells"])
        return not (health["pending_cells"] or health["backlog"] or health["waiting_forecasts"])

    wait_for(is_idle, "an idle daemon", seconds=3000)
    assert daemon.metric("engine_failures_total") == 0
    return max(shown)


def fill(folder, traffic):
    """Give a state its history, by a shorter way than the broker."""
    cells = traffic.shape[1]
    names, index = [f"c{cell}" for cell in range(cells)], np.arange(cells, dtype=np.int32)
    columns = np.full(cells, NOW), np.full(cells, np.nan), np.zeros(cells, np.int32), np.ones(cells, bool)
    with closing(Worker(folder, EngineSettings())) as worker:
        for hour, values in enumerate(traffic):
            hourly = Readings(names, index, np.full(cells, START + 3600 * hour), values.astype(float))
            worker.engine.apply(Input(NOW, 1, Decoded({"traffic": Arrivals(hourly, *columns)}, [], [])))
        while worker.engine.pending:
            worker.engine.apply(Work(NOW))
        worker.snapshot()


@pytest.mark.timeout(3600)
def test_a_changed_zone_and_mass_corrections_hold_nothing_up(broker, daemon, notifications, long):
    cells = 100_000 if long else 4000
    traffic = np.tile(simulated_traffic(1000, HOURS).round(3), cells // 1000)
    fill(daemon.state, traffic)
    daemon.config.write_text('batch_forecasts = true\ntimezone = "Asia/Tokyo"')
    with watched(daemon, notifications):
        assert await_idle(daemon) > 0
        assert daemon.metric("published_total", kind="forecast") >= cells

        corrected = readings(2 * traffic[-9:] + 1, START + 3600 * (HOURS - 9))
        largest = 250_000  # readings that a message may hold
        broker.send(
            ("streamfesn/traffic", corrected[at : at + largest]) for at in range(0, 9 * cells, largest)
        )
        wait_for(lambda: daemon.metric("readings_total", outcome="corrected") == 9 * cells, seconds=900)
        await_idle(daemon)
    if long:
        assert "cells wait to be learned again" in daemon.log


@pytest.mark.timeout(3600)
def test_a_queue_of_labelled_retests_holds_nothing_up(daemon, notifications, long):
    boards, retests = 300, 10_000 if long else 300
    samples, labels, _ = simulated_responses(boards + retests)
    responses = [
        (
            "streamfesn/response/amp",
            {"id": str(n % boards), "samples": wave.round(4).tolist(), "label": label},
        )
        for n, (wave, label) in enumerate(zip(samples, labels, strict=True))
    ]
    with closing(Worker(daemon.state, EngineSettings())) as worker:
        for at in range(0, len(responses), 2000):
            deliver(worker, responses[at : at + 2000])
    with watched(daemon, notifications):
        await_idle(daemon)
        assert daemon.metric("verdicts_total") == len(responses)
    if long:
        assert "messages wait in the inbox" in daemon.log
