"""Kills in a migration, a relearning and a reload. With those of test_crashes.py, the long form has 1,000."""

import random
import shutil
import signal
import tarfile
import time

import pytest

from streamfesn.daemon.config import load_settings
from streamfesn.daemon.store.folder import locked, prepare
from tests.fixtures.make_state import FIXTURES
from tests.support.engine import Rig
from tests.support.live import Subscriber, wait_for
from tests.support.quick_start import QuickDaemon
from tests.support.traffic import history, same_forecast
from tests.support.worker import stored_rows

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]

KILLS = 100


def test_kills_in_a_migration_lose_nothing(tmp_path, broker):
    with tarfile.open(FIXTURES / "format-1.tar.xz") as tar:
        tar.extractall(tmp_path / "old", filter="data")
    whole = shutil.copytree(tmp_path / "old", tmp_path / "whole")
    start = time.monotonic()
    prepare(whole)
    takes, chance, kills = time.monotonic() - start, random.Random(1), 0
    while kills < KILLS:
        with QuickDaemon(tmp_path / "daemon", broker.url, (FIXTURES / "state.toml").read_text()) as daemon:
            shutil.copytree(tmp_path / "old", daemon.state)
            daemon.spawn()
            while "migrating" not in daemon.log:
                assert daemon.process.poll() is None
                time.sleep(0.001)
            time.sleep(chance.random() * takes)
        kills += "migrated" not in daemon.log
        takes *= 0.8 if "migrated" in daemon.log else 1.1  # so that kills fall all through it
        with locked(daemon.state):
            prepare(daemon.state)
        if "migrated" not in daemon.log:
            assert stored_rows(daemon.state) == stored_rows(whole)
        shutil.rmtree(tmp_path / "daemon")


def test_kills_in_a_relearning_change_nothing(tmp_path, broker):
    cells, zones = 2000, ["Asia/Tokyo", "America/Lima"]
    readings, rig, chance = history(cells, 48), Rig(), random.Random(1)
    rig.traffic(readings)
    with QuickDaemon(tmp_path, broker.url) as daemon:
        daemon.start()
        broker.send([("streamfesn/traffic", readings)])
        daemon.await_metric("readings_total", len(readings))
        kills, pending = 0, 0
        while kills < KILLS:
            if not pending:
                daemon.stop()
                zones.reverse()
                daemon.config.write_text(f'timezone = "{zones[0]}"')
                rig.reconfigure(load_settings(daemon.config).engine)
                daemon.spawn()
            wait_for(lambda: daemon.get("/api/status")[0] == 200)
            time.sleep(chance.random() * 0.2)
            if pending := daemon.api("status")["health"]["pending_cells"]:
                daemon.kill()
                daemon.spawn()
                kills += 1
        wait_for(lambda: daemon.get("/readyz")[0] == 200)
        wait_for(lambda: daemon.metric("pending_cells") == daemon.metric("outbox_messages") == 0)
        assert daemon.metric("readings_total") == len(readings)
        assert daemon.metric("engine_failures_total") == 0
    for topic in chance.sample(sorted(rig.retained), 20):
        with Subscriber(broker.port, topic) as late:
            assert same_forecast(wait_for(lambda: late.json(topic)), rig.retained[topic])  # noqa: B023


def test_kills_in_a_reload_leave_the_files_applied_whole(tmp_path, broker):
    cells, chance, file = 2000, random.Random(1), tmp_path / "capacities.csv"

    def edit(capacity):
        file.write_text("cell,capacity\n" + "".join(f"c{cell},{capacity}\n" for cell in range(cells)))

    edit(1e9)
    with QuickDaemon(tmp_path, broker.url, f'capacity_file = "{file}"') as daemon:
        daemon.start()
        readings = history(cells, KILLS + 1)
        for turn in range(1, len(readings) // cells):
            broker.send([("streamfesn/traffic", readings[(turn - 1) * cells :][:cells])])
            daemon.await_metric("readings_total", turn * cells)
            edit(1e9 + turn * 1e6)
            daemon.process.send_signal(signal.SIGHUP)
            time.sleep(chance.random() ** 2 * 0.1)
            daemon.kill()
            daemon.start()
            assert {daemon.api(f"cell?cell=c{c}")["capacity"] for c in (0, cells - 1)} == {1e9 + turn * 1e6}
            assert daemon.metric("readings_total", outcome="accepted") == turn * cells
            assert daemon.metric("engine_failures_total") == 0
