"""The fixture's state as release 0.1.0 left it, before any daemon has migrated it."""

import json
import os
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from itertools import count

import msgspec
import pytest

from streamfesn.daemon import control
from streamfesn.daemon.config import load_settings
from streamfesn.daemon.store import journal, migrations
from streamfesn.daemon.store.backup import back_up, restore
from streamfesn.daemon.store.folder import check, locked, prepare
from streamfesn.daemon.store.salvage import salvage
from streamfesn.daemon.worker import Worker
from streamfesn.errors import InputError, StoreError
from tests.fixtures.make_state import FIXTURES
from tests.support.live import cli
from tests.support.worker import stored_rows, work


@pytest.fixture
def old(tmp_path):
    with tarfile.open(FIXTURES / "format-1.tar.xz") as tar:
        tar.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def started(folder):
    prepare(folder)
    return closing(work(Worker(folder, load_settings(FIXTURES / "state.toml").engine)))


def test_every_row_is_carried_over_and_numbers_go_on(old):
    before = stored_rows(old)
    assert all(before[table] for table in ("inbox", "journal", "outbox", "quarantine"))
    prepare(old)
    after = stored_rows(old)
    for rows in (before, after):  # a batch gains the boards that it names
        batches = [msgspec.to_builtins(journal.decode(body), enc_hook=bytes) for _, body in rows["journal"]]
        rows["journal"] = [batch | {"boards": None} for batch in batches]
    assert {table: after[table] for table in before} == before
    assert check(old) == 2
    assert len([*old.glob("snapshot-*")]) == 1
    assert {path.stat().st_mode & 0o777 for path in old.iterdir()} == {0o600}
    with started(old) as worker:
        worker.tidy()
        assert worker.inbox.append(b"\x90", 1) == before["inbox"][-1][0] + 1


def killed_at(call, folder):
    """Migrate in a child that dies at its n-th call of SQLite or of the file system. False if it finished."""
    if (child := os.fork()) == 0:
        calls = count()

        def watch(_frame, event, function):
            owner = getattr(function, "__self__", None)
            is_io = isinstance(owner, sqlite3.Connection) or getattr(owner, "__name__", "") == "posix"
            if event == "c_call" and is_io and function.__name__ in WRITES and next(calls) == call:
                os._exit(9)

        sys.setprofile(watch)
        try:
            prepare(folder)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


WRITES = {"execute", "executemany", "commit", "close", "fsync", "pwrite", "replace", "unlink", "chmod"}


def test_a_kill_at_any_point_loses_nothing(old, tmp_path, long):
    whole = shutil.copytree(old, tmp_path / "whole")
    prepare(whole)
    formats = set()
    for call in count(0, 1 if long else 5):
        folder = shutil.copytree(old, tmp_path / "killed")
        if not killed_at(call, folder):
            break
        formats.add(check(folder))
        prepare(folder)
        assert stored_rows(folder) == stored_rows(whole)
        assert [path.name for path in folder.glob("snapshot-*")] == [p.name for p in whole.glob("snapshot-*")]
        shutil.rmtree(folder)
    assert formats == {1, 2}, "kills should fall on both sides of the change"


def test_a_migration_that_fails_leaves_the_old_state(old, monkeypatch):
    before = {path: path.read_bytes() for path in old.iterdir()}
    monkeypatch.setattr(migrations, "fleet_from_format_1", lambda state: {})
    with pytest.raises(KeyError):
        prepare(old)
    assert {path: path.read_bytes() for path in before} == before


def test_commands_work_on_a_folder_that_is_not_yet_migrated(old, tmp_path):
    assert control.order(old, "thaw", "amp").startswith("queued")
    with pytest.raises(StoreError, match="1 messages wait"):
        control.ask(old, "/api/status")
    with locked(old), pytest.raises(InputError, match="earlier release"):
        control.ask(old, "/api/status")
    assert json.loads(cli("quarantine", "--state-dir", old).stdout)["payload"] == '"junk"'
    assert control.retry(old, [1]) == 1
    back_up(old, tmp_path / "backup.tar")
    assert check(old) == 1, "only a daemon's start should migrate"
    with tarfile.open(tmp_path / "backup.tar") as tar:
        assert sorted(tar.getnames()) == ["inbox.db", "ledger.db", "snapshot-2.zip"]

    restore(tmp_path / "backup.tar", tmp_path / "restored")
    for folder in (old, tmp_path / "restored"):
        with started(folder) as worker:
            assert not worker.engine.stations["amp"].frozen
            assert worker.engine.stream(None).readings["rejected"] == 2


def test_a_damaged_folder_of_format_1_is_not_migrated_but_can_be_salvaged(old, tmp_path):
    data = (old / "ledger.db").read_bytes()
    at = data.index(b"Tick")
    (old / "ledger.db").write_bytes(data[:at] + b"Tock" + data[at + 4 :])
    with pytest.raises(StoreError, match=r"ledger\.db is damaged"):
        prepare(old)
    assert salvage(old, tmp_path / "saved") == ["ledger.db: lost 1 or more rows of its journal"]
    with started(tmp_path / "saved") as worker:
        assert len(worker.engine.stream(None).fleet.history(0)[0]) == 120
        assert worker.engine.stations["amp"].stats().examples == 41
