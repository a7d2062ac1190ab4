import os
import signal
from contextlib import closing

import numpy as np

from streamfesn.daemon import progress as progress_module
from streamfesn.daemon import worker as worker_module
from streamfesn.daemon.progress import Progress
from streamfesn.daemon.store.backup import back_up, restore
from streamfesn.engine.batch import Input, Work
from streamfesn.engine.stream import Stream
from streamfesn.traffic.settings import ForecastSettings
from tests.fixtures.make_state import boards
from tests.support.live import Daemon, wait_for
from tests.support.systemd import Notifications
from tests.support.traffic import history, singly
from tests.support.worker import deliver, forecasts, opened, work

TOKYO = ForecastSettings(timezone="Asia/Tokyo")


def relearning(folder):
    """A worker whose every cell waits to be learned again, under a changed zone."""
    work(opened(folder), [("streamfesn/traffic", history(1500, 30))]).close()
    return opened(folder, forecast=TOKYO)


def test_slices_alternate_with_input_and_a_crash_between_them_changes_nothing(tmp_path):
    worker = relearning(tmp_path)
    assert worker.engine.pending == 1500
    deliver(worker, boards(0, 1))
    assert [type(applied.batch) for applied in worker.step()] == [Input, Work]
    while worker.engine.pending == 1500:
        worker.step()
    assert worker.engine.pending > 0
    recovered = opened(tmp_path, forecast=TOKYO)
    assert recovered.engine.pending == worker.engine.pending
    assert np.array_equal(forecasts(work(recovered)), forecasts(worker))


def test_a_slice_that_fails_is_shown_and_input_goes_on(tmp_path, monkeypatch):
    worker = relearning(tmp_path)
    monkeypatch.setattr(Stream, "work", lambda *_: 1 / 0)
    work(worker, boards(0, 3))
    assert (worker.failures, list(worker.troubles)) == (1, ["work"])
    assert sum(worker.engine.stations["amp"].stats().verdicts.values()) == 3


def test_an_entry_that_is_taken_in_portions_is_learned_once_across_a_crash_and_a_backup(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(worker_module, "_STEP", 0)
    worker = opened(tmp_path / "a")
    deliver(worker, boards(0, 100))
    (applied,) = worker.step()
    assert 0 < len(applied.messages) <= 32
    assert worker.inbox.backlog(worker.cursor) == 100 - len(applied.messages)
    worker.tidy()
    back_up(tmp_path / "a", tmp_path / "backup.tar")
    restore(tmp_path / "backup.tar", tmp_path / "b")
    for folder in "ab":
        assert work(opened(tmp_path / folder)).engine.messages["accepted"] == 100


def test_systemd_is_kept_waiting_through_a_task_but_not_for_ever(tmp_path_factory, monkeypatch):
    with closing(Notifications(tmp_path_factory.mktemp("n") / "socket")) as notifications:
        monkeypatch.setitem(os.environ, "NOTIFY_SOCKET", str(notifications.path))
        monkeypatch.setattr(progress_module, "_BEAT", 0.01)
        with Progress().doing("writing a snapshot"):
            for word in ("WATCHDOG=1", "EXTEND_TIMEOUT_USEC=60000000", "STATUS=writing a snapshot"):
                assert notifications.hears(word, within=30)
            monkeypatch.setattr(progress_module, "_LONGEST_TASK", 0)
            assert notifications.fall_silent()


def test_sighup_and_reload_apply_an_edited_file_and_refuse_a_bad_one(tmp_path, broker):
    def capacity():
        return daemon.api("cell?cell=c0")["capacity"]

    file = tmp_path / "capacities.csv"
    file.write_text("cell,capacity\nc0,100\n")
    with Daemon(tmp_path, broker.url, f'capacity_file = "{file}"') as daemon:
        daemon.start()
        broker.send(singly(history(1, 2)))
        daemon.await_metric("readings_total", 2)
        file.write_text("cell,capacity\nc0,200\n")
        os.killpg(daemon.process.pid, signal.SIGHUP)
        wait_for(lambda: capacity() == 200)

        file.write_text("cell,capacity\nc0,300\nc1,plenty\n")
        refused = daemon.cli("reload", "--config", daemon.config)
        assert (refused.returncode, "line 3" in refused.stderr, capacity()) == (2, True, 200)
        wait_for(lambda: "reload was refused" in daemon.get("/healthz")[1])
        file.write_text("cell,capacity\nc0,300\n")
        assert (daemon.cli("reload").stdout, capacity()) == ("done\n", 300)
        wait_for(lambda: daemon.get("/healthz")[0] == 200)
