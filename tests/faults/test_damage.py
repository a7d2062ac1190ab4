"""Whatever befalls one file of a killed daemon's state, it recovers all, or refuses and names the file."""

import random
import shutil
from contextlib import closing

import numpy as np
import pytest

from streamfesn.daemon.store.backup import back_up, restore
from streamfesn.daemon.store.folder import check, check_the_rest, prepare
from streamfesn.daemon.store.salvage import salvage
from streamfesn.errors import StoreError
from tests.fixtures.make_state import boards
from tests.support.live import Daemon, cli
from tests.support.traffic import history
from tests.support.worker import deliver, opened, work

CELLS, HOURS = 30, 40


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """As `kill -9` leaves it. Each file holds something that no other does, the logs too."""
    folder, hours = tmp_path_factory.mktemp("live"), history(CELLS, HOURS)

    def messages(first, end):
        traffic = [("streamfesn/traffic", hours[at * CELLS :][:CELLS]) for at in range(first, end)]
        return [*traffic, *boards(first, end), ("streamfesn/traffic/a", f"junk {first}")]

    with closing(opened(folder)) as worker:
        work(worker, messages(0, 20)).snapshot()
        work(worker, messages(20, 25)).tidy()
        deliver(worker, messages(25, 28))
    with closing(opened(folder)) as worker:
        work(worker, messages(28, 31)).tidy()
        work(worker, messages(31, 34))
        for hour in range(34, HOURS):
            deliver(worker, messages(hour, hour + 1))
        return shutil.copytree(folder, tmp_path_factory.mktemp("killed") / "state")


@pytest.fixture
def folder(killed, tmp_path):
    return shutil.copytree(killed, tmp_path / "state")


def held(folder):
    """All that a start makes of it."""
    with closing(work(opened(folder))) as worker:
        stream, ledger = worker.engine.stream(None), worker.ledger
        fleet = stream.fleet
        return {
            "hours": {name: fleet.history(row)[1].tolist() for row, name in enumerate(fleet.names)},
            "readings": +stream.readings,
            "circuits": {name: station.stats().examples for name, station in worker.engine.stations.items()},
            "outbox": sorted((m.topic, m.payload) for _, m in ledger.posted(0, 10**6) if "fault" in m.topic),
            "quarantine": [kept.payload for kept in ledger.quarantined(ledger.quarantined_ids())],
            "session": worker.inbox.get("client_id"),
            "failures": worker.failures,
        }


@pytest.fixture(scope="module")
def whole(killed, tmp_path_factory):
    return held(shutil.copytree(killed, tmp_path_factory.mktemp("whole") / "state"))


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


def damages(path, chance, count):
    size = path.stat().st_size
    yield "missing", lambda path: path.unlink()
    for length in {0, size - 1, *(chance.randrange(size) for _ in range(count // 5))}:
        yield f"cut to {length}", lambda path, length=length: path.write_bytes(path.read_bytes()[:length])
    for end in [size, size, min(size, 4096)] * (count // 3):  # headers and schemas get more than their share
        bit = chance.randrange(8 * end)
        yield f"bit {bit}", lambda path, bit=bit: flip(path, bit)


def contents(folder):
    """But for what SQLite makes whenever it reads."""
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.stat().st_size and "-shm" not in p.name}


FILES = [f"{db}.{kind}" for db in ("inbox", "ledger") for kind in ("db", "db-shm", "db-wal", "mark")]
FILES += ["snapshot-*"]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", FILES)
def test_each_file_flipped_cut_or_missing_is_recovered_or_named(killed, whole, tmp_path, long, name):
    assert sum(map(len, whole["hours"].values())) == CELLS * HOURS
    assert len(list(killed.iterdir())) == len(FILES)
    (file,), chance, outcomes = killed.glob(name), random.Random(name), []
    for case, (how, damage) in enumerate(damages(file, chance, 600 if long else 6)):
        folder = shutil.copytree(killed, tmp_path / "state")
        damage(folder / file.name)
        before = contents(folder)
        try:
            prepare(folder)
        except StoreError as error:
            assert file.name in str(error), how
            assert contents(folder) == before, (file.name, how)
            if long or case % 3 == 0:
                losses = salvage(folder, tmp_path / "saved")
                saved = held(tmp_path / "saved")
                assert losses or saved["hours"] == whole["hours"], (file.name, how)
                for cell, values in saved["hours"].items():
                    assert {*values} <= {*whole["hours"][cell]}, (file.name, how)
                assert saved["failures"] == 0, (file.name, how)
                shutil.rmtree(tmp_path / "saved")
            outcomes.append("refused")
        else:
            assert held(folder) == whole, (file.name, how)
            outcomes.append("recovered")
        shutil.rmtree(folder)
    print({outcome: outcomes.count(outcome) for outcome in set(outcomes)})


def settled(folder):
    """With its logs folded in, as a clean stop leaves it."""
    opened(folder).close()
    return folder


def test_no_flip_in_an_unsent_message_goes_unseen(folder, tmp_path):
    with closing(opened(folder)) as worker:
        _, message = worker.ledger.posted(3, 1)[0]
    path = folder / "ledger.db"
    sound, row = path.read_bytes(), message.topic.encode() + message.payload
    for at in range(sound.index(row), sound.index(row) + len(row), 3):
        flip(path, 8 * at + at % 8)
        with pytest.raises(StoreError, match=r"ledger\.db is damaged .*outbox"):
            check(folder)
        path.write_bytes(sound)


def test_many_records_are_checked_after_the_start_and_their_damage_ends_it(folder, tmp_path, broker):
    with closing(opened(folder)) as worker, worker.ledger.transaction():
        worker.ledger.execute("UPDATE records SET id = 60000, board = 'marked' WHERE id = 1")
    path = folder / "ledger.db"
    prepare(folder, quick=True)
    assert check_the_rest(folder).result() is None
    flip(path, 8 * path.read_bytes().rindex(b"marked"))
    prepare(folder, quick=True)
    with Daemon(tmp_path, broker.url) as daemon:
        assert daemon.spawn().process.wait(180) == 2
        assert "ledger.db is damaged" in daemon.log


def test_a_command_cannot_hide_a_lost_log(folder, tmp_path):
    (folder / "inbox.db-wal").unlink()
    for command in (["freeze", "amp"], ["backup", tmp_path / "backup.tar"]):
        assert "inbox.db-wal" in cli(*command, "--state-dir", folder).stderr
    with pytest.raises(StoreError, match=r"inbox\.db-wal"):
        prepare(folder)


def test_salvage_loses_only_the_damaged_row_and_says_so(folder, whole, tmp_path):
    path = settled(folder) / "ledger.db"
    flip(path, 8 * path.read_bytes().rindex(b'streamfesn/fault/amp{"id":"7"') + 1)
    done = cli("salvage", tmp_path / "saved", "--state-dir", folder)
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        1,
        "ledger.db: lost 1 or more rows of its outbox",
    )
    outbox = [row for row in whole["outbox"] if b'"id":"7"' not in row[1]]
    assert held(tmp_path / "saved") == whole | {"outbox": outbox}


def test_salvage_goes_on_behind_a_broken_page(folder, whole, tmp_path):
    path = settled(folder) / "ledger.db"
    data = bytearray(path.read_bytes())
    page = data.rindex(b'streamfesn/fault/amp{"id":"15"') // 1024 * 1024
    data[page : page + 1024] = bytes(1024)
    path.write_bytes(data)
    assert any("rows of its outbox" in loss for loss in salvage(folder, tmp_path / "saved"))
    assert 0 < len({*whole["outbox"]} - {*held(tmp_path / "saved")["outbox"]}) <= 6


def test_after_the_newest_record_is_lost_the_line_goes_on(folder, whole, tmp_path):
    with closing(opened(folder)) as worker, worker.ledger.transaction():
        worker.ledger.execute("UPDATE records SET meta = 'marked' WHERE id = (SELECT max(id) FROM records)")
    flip(folder / "ledger.db", 8 * (folder / "ledger.db").read_bytes().rindex(b"marked"))
    assert salvage(folder, tmp_path / "saved") == ["ledger.db: lost 1 or more rows of its records"]
    assert held(tmp_path / "saved") == whole


def test_salvage_loses_only_the_cells_beside_a_damaged_hour(folder, whole, tmp_path):
    (snapshot,) = folder.glob("snapshot-*")
    flip(snapshot, 8 * snapshot.read_bytes().index(np.float32(whole["hours"]["c12"][3]).tobytes()))
    (loss,) = salvage(folder, tmp_path / "saved")
    hours = held(tmp_path / "saved")["hours"]
    lost = {cell for cell in hours if hours[cell] != whole["hours"][cell]}
    assert "c12" in lost and len(lost) <= 6
    assert all(repr(cell) in loss and hours[cell] == whole["hours"][cell][20:] for cell in lost)


def test_a_damaged_backup_is_refused_or_whole(killed, whole, tmp_path, long):
    back_up(shutil.copytree(killed, tmp_path / "state"), tmp_path / "sound.tar")
    for _, damage in list(damages(tmp_path / "sound.tar", random.Random(1), 300 if long else 6))[1:]:
        damage(shutil.copy(tmp_path / "sound.tar", tmp_path / "backup.tar"))
        try:
            restore(tmp_path / "backup.tar", tmp_path / "restored")
        except StoreError as error:
            assert "backup.tar" in str(error)
            assert not any((tmp_path / "restored").iterdir())
        else:
            assert held(tmp_path / "restored") == whole
        shutil.rmtree(tmp_path / "restored")
