import os
import sqlite3
import tarfile
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from streamfesn.daemon import worker as worker_module
from streamfesn.daemon.store import ledger as ledger_module
from streamfesn.daemon.store.backup import back_up, restore, scratch_in
from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.store.inbox import Cursor, Inbox
from streamfesn.daemon.store.mark import Mark
from streamfesn.engine.stream import Stream
from streamfesn.errors import StoreError
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.feed import FeedSettings
from tests.support.live import wait_for
from tests.support.traffic import history, singly
from tests.support.worker import deliver, forecasts, opened, work


def accepted(worker):
    return worker.engine.stream(None).readings["accepted"]


def test_replay_after_a_crash_is_exact(tmp_path):
    messages = singly(history(5, 200))
    first = work(opened(tmp_path), messages[:400])
    first.snapshot()
    work(first, messages[400:]).tidy()
    assert np.array_equal(forecasts(opened(tmp_path)), forecasts(first))
    assert accepted(work(opened(tmp_path))) == 1000


def test_a_setting_edited_after_a_crash_loses_nothing(tmp_path):
    work(opened(tmp_path), singly(history(2, 100))).tidy()
    edited = work(opened(tmp_path, forecast=ForecastSettings(horizon=48), feed=FeedSettings(value="other")))
    assert forecasts(edited).shape == (2, 48)
    assert len(edited.engine.stream(None).fleet.history(0)[0]) == 100


def test_a_refused_commit_is_repeated_without_learning_twice(tmp_path, monkeypatch):
    def full(_):
        raise sqlite3.OperationalError("database or disk is full")

    worker = opened(tmp_path)
    deliver(worker, singly(history(2, 10)))
    with monkeypatch.context() as patch:
        patch.setattr(worker.ledger, "post", full)
        for _ in range(2):
            with pytest.raises(sqlite3.OperationalError):
                worker.step()
            worker.snapshot()
    work(worker)
    for state in (worker, work(opened(tmp_path))):
        assert +state.engine.stream(None).readings == {"accepted": 20}


def test_a_message_that_breaks_the_engine_is_singled_out(tmp_path, monkeypatch):
    take = Stream.take

    def faulty(self, arrivals, batch):
        taken = take(self, arrivals, batch)
        if "poison" in arrivals.readings.names:
            raise RuntimeError("a fault, after the state has changed")
        return taken

    monkeypatch.setattr(Stream, "take", faulty)
    messages = singly(history(3, 30))
    poison = ("streamfesn/traffic/poison", messages[40][1])
    worker = work(opened(tmp_path / "hit"), [*messages[:41], poison, *messages[41:]])
    assert [kept.topic for kept in worker.ledger.quarantined(worker.ledger.quarantined_ids())] == [poison[0]]
    clean = forecasts(work(opened(tmp_path / "clean"), messages))
    assert np.allclose(forecasts(worker), clean)
    assert np.allclose(forecasts(opened(tmp_path / "hit")), clean)


def test_the_quarantine_and_the_reports_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "QUARANTINE_MESSAGES", 300)
    worker = work(opened(tmp_path), [(f"streamfesn/traffic/{i}", "junk") for i in range(1000)])
    assert worker.ledger.quarantined_ids() == list(range(701, 1001))
    assert worker.ledger.outbox_size() == 100
    monkeypatch.setattr(ledger_module, "QUARANTINE_BYTES", 25_000)
    assert work(worker, [("streamfesn/traffic/a", "x" * 10_000)] * 9).ledger.quarantine_size() == 3


def test_a_backup_holds_what_was_acknowledged_but_not_yet_processed(tmp_path):
    messages = singly(history(2, 50))
    worker = work(opened(tmp_path / "a"), messages[:60])
    deliver(worker, messages[60:])
    back_up(tmp_path / "a", tmp_path / "backup.tar")
    restore(tmp_path / "backup.tar", tmp_path / "b")
    assert np.array_equal(forecasts(work(opened(tmp_path / "b"))), forecasts(work(worker)))

    (tmp_path / "cut.tar").write_bytes((tmp_path / "backup.tar").read_bytes()[:20_000])
    with pytest.raises(StoreError, match="damaged"):
        restore(tmp_path / "cut.tar", tmp_path / "c")
    assert not any((tmp_path / "c").iterdir())


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at(data)] ^= 0xFF
    path.write_bytes(data)


DAMAGE = {
    "ledger overwritten": lambda f: (f / "ledger.db").write_bytes(b"junk" * 999),
    "ledger emptied": lambda f: (f / "ledger.db").write_bytes(b""),
    "ledger cut": lambda f: (f / "ledger.db").write_bytes((f / "ledger.db").read_bytes()[:4096]),
    "ledger deleted": lambda f: (f / "ledger.db").unlink(),
    "journal flipped": lambda f: flip(f / "ledger.db", lambda data: data.rindex(b"marker")),
    "inbox deleted": lambda f: (f / "inbox.db").unlink(),
    "inbox flipped": lambda f: flip(f / "inbox.db", lambda data: data.rindex(b"waiting")),
    "snapshot flipped": lambda f: flip(next(f.glob("snapshot-*")), lambda data: len(data) // 2),
    "snapshot deleted": lambda f: next(f.glob("snapshot-*")).unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_reported_and_left_alone(tmp_path, damage):
    with closing(opened(tmp_path)) as worker:
        work(worker, [("streamfesn/traffic/marker", {"ts": 1_772_445_600, "value": 1})])
        deliver(worker, [("streamfesn/traffic/waiting", 1)])
    DAMAGE[damage](tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StoreError, match="is damaged"):
        prepare(tmp_path)
    assert {path: path.read_bytes() for path in before} == before


def test_a_store_of_a_later_release_is_refused(tmp_path):
    opened(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="later release"):
        prepare(tmp_path)


def test_the_space_that_a_backlog_took_is_given_back(tmp_path):
    with closing(opened(tmp_path)) as worker:
        for _ in range(20):
            deliver(worker, [("streamfesn/status", "x" * 2_000_000)])
        work(worker).tidy()
        assert (tmp_path / "inbox.db").stat().st_size < 1_000_000


def test_snapshots_keep_the_journal_short(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_module, "_JOURNAL_BYTES", 1000)
    worker = work(opened(tmp_path), singly(history(5, 20)))
    assert worker.snapshot_is_due
    worker.tidy()
    worker.snapshot()
    assert not worker.snapshot_is_due
    assert not list(worker.ledger.journal())
    assert list(tmp_path.glob("snapshot-*")) == [worker.ledger.snapshot]
    assert worker.inbox.backlog(Cursor()) == 0


def test_what_a_killed_backup_left_is_cleared_by_the_next(tmp_path, monkeypatch):
    work(opened(tmp_path / "state"), singly(history(2, 5)))
    if (child := os.fork()) == 0:
        monkeypatch.setattr(tarfile, "open", lambda *_: os._exit(9))
        back_up(tmp_path / "state", tmp_path / "backup.tar")
    os.waitpid(child, 0)
    assert len([*tmp_path.glob(".*")]) == 1
    with scratch_in(tmp_path) as of_a_running_backup:
        (of_a_running_backup / "inbox.db").touch()
        back_up(tmp_path / "state", tmp_path / "backup.tar")
        assert [*tmp_path.glob(".*")] == [of_a_running_backup]


def test_no_commit_or_checkpoint_runs_beside_another_writers(tmp_path):
    """That is the pattern of SQLite's WAL-reset bug. A checkpoint comes with a commit, or with a close."""
    opened(tmp_path).close()
    steps, go = [], threading.Semaphore(0)

    def write():
        inbox = Inbox(tmp_path)
        for step in (lambda: inbox.append(b"", 1), inbox.close):
            steps.append("ready")
            go.acquire()
            step()
        steps.append("done")

    threading.Thread(target=write).start()
    with closing(Mark(tmp_path / "inbox.mark")) as other:
        for count in (1, 2):
            wait_for(lambda: len(steps) == count)  # noqa: B023
            with other.held():
                go.release()
                time.sleep(0.2)
                assert len(steps) == count
    wait_for(lambda: steps[-1] == "done")
