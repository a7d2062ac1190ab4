"""The ledger's test records: every test, the samples that are still wanted, and the labels that wait."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streamfesn.circuits.records import Board, Given, KeptCapture, Test
from streamfesn.daemon.store.database import Database
from streamfesn.daemon.store.schema import TableSchema

MOST_RECORDS = 2_000_000  # of all circuits together: a year of a board each 15 seconds, in 0.7 GB
MOST_WAITING = 100_000  # labels
UNLABELLED_AT_ONCE = 200  # labels that one command withdraws
_LAST_TESTS = 8  # of a board, among which a redelivered response is looked for

_ID, _TEXT, _BLOB = "INTEGER PRIMARY KEY", "TEXT NOT NULL", "BLOB NOT NULL"
# `body` is the whole test but for its samples and `meta`. The other columns serve searches.
RECORDS = TableSchema(
    "records",
    {"id": _ID, "circuit": _TEXT, "board": _TEXT, "test": "INTEGER NOT NULL", "ts": "REAL"}
    | {"passed": "INTEGER NOT NULL", "verdict": _TEXT, "label": "TEXT", "meta": "TEXT"}
    | {"truth": "TEXT", "labelled": "REAL", "is_example": "INTEGER NOT NULL", "body": _BLOB},
    indexes=("circuit, board, test", "circuit"),
)
FAILED_SAMPLES = TableSchema("failed_samples", {"id": _ID, "body": _BLOB})
PASSED_SAMPLES = TableSchema(
    "passed_samples",
    {"id": _ID, "circuit": _TEXT, "ordinal": "INTEGER NOT NULL", "body": _BLOB},
    indexes=("circuit, ordinal",),
)
WAITING = TableSchema(
    "waiting_labels",
    {"id": _ID, "circuit": _TEXT, "board": _TEXT, "label": _TEXT, "labelled": "REAL NOT NULL"},
    indexes=("circuit, board",),
)
TABLES = (RECORDS, FAILED_SAMPLES, PASSED_SAMPLES, WAITING)
MOST_SAMPLE_BYTES = {FAILED_SAMPLES.name: 4 << 30, PASSED_SAMPLES.name: 1 << 30}
_DISK_SHARE = 4  # neither kind grows past the free space over this

_encode = msgspec.msgpack.Encoder().encode
_tests, _samples = msgspec.msgpack.Decoder(Test), msgspec.msgpack.Decoder(KeptCapture)


class Record(NamedTuple):
    row: int  # rises with each test
    test: Test


class RecordSearch(NamedTuple):
    """Which of a circuit's records are wanted. All that is given must hold."""

    circuit: str
    id: str | None = None
    test: int | None = None
    text: str | None = None  # in the id or in `meta`, in either case
    since: float | None = None
    until: float | None = None
    passed: bool | None = None
    verdict: str | None = None
    label: str | None = None
    truth: str | None = None
    other_than: str | None = None  # it has a truth, and not this one
    before: int | None = None  # a row


_CONDITIONS = (  # one for each field
    *("circuit = ?", "board = ?", "test = ?", "instr(lower(board || ' ' || ifnull(meta, '')), lower(?))"),
    *("ts >= ?", "ts < ?", "passed = ?", "verdict = ?", "label = ?", "truth = ?", "truth != ?", "id < ?"),
)


class Records:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    def find(self, search: RecordSearch, *, newest_first: bool = False, limit: int = -1) -> Iterator[Record]:
        given = [(sql, value) for sql, value in zip(_CONDITIONS, search, strict=True) if value is not None]
        order = f"{'id' if search.id is None else 'test'} {'DESC' if newest_first else 'ASC'}"
        clauses = f"WHERE {' AND '.join(sql for sql, _ in given)} ORDER BY {order} LIMIT ?"
        return self._records(clauses, *(value for _, value in given), limit)

    def has_samples(self, record: Record) -> bool:
        query = f"SELECT 1 FROM {_samples_table(record.test).name} WHERE id = ?"
        return self._ledger.execute(query, record.row).fetchone() is not None

    def with_samples(self, record: Record) -> Test:
        rows = list(self._ledger.select(_samples_table(record.test), "WHERE id = ?", record.row))
        return replace(record.test, samples=_samples.decode(rows[0][-1]) if rows else None)

    def board(self, circuit: str, id: str, labels: Iterable[tuple[str | None, int | None]] = ()) -> Board:
        """What a station needs of a board for a response, and for these labels and their tests' numbers."""
        labels, whose = list(labels), "WHERE circuit = ? AND board = ?"
        found = list(self._records(f"{whose} ORDER BY test DESC LIMIT {_LAST_TESTS}", circuit, id))
        waiting = [Given(*row[3:]) for row in self._ledger.select(WAITING, whose, circuit, id)]
        named = {number for _, number in labels if number is not None}
        if len(found) == _LAST_TESTS and (labels or waiting):
            older = ["is_example", "NOT passed", "NOT passed AND verdict != 'bad_capture'"]
            for condition in older + [f"test = {number:d}" for number in named]:
                found += self._records(f"{whose} AND {condition} ORDER BY test DESC LIMIT 2", circuit, id)
        records = sorted({record.row: record for record in found}.values())
        board = Board(id, [record.test for record in records], waiting[0] if waiting else None)
        if any(label is None for label, _ in labels):  # an earlier test may be the example again
            named |= {test.number for test in board.tests if test.labels}
        if any(label and number is None for label, number in labels):
            named |= {test.number for test in map(board.addressed, (True, False)) if test}
        board.tests = [self.with_samples(r) if r.test.number in named else r.test for r in records]
        return board

    def labelled(
        self, circuit: str, since: float, until: float, limit: int = -1
    ) -> list[tuple[str, int | None]]:
        """The ids and tests whose standing labels came in that time."""
        when = "WHERE circuit = ?1 AND labelled BETWEEN ?2 AND ?3"
        query = (
            f"SELECT board, test FROM records {when} UNION ALL SELECT board, NULL FROM waiting_labels {when}"
        )
        return self._ledger.execute(f"{query} LIMIT ?4", circuit, since, until, limit).fetchall()

    def _records(self, clauses: str, *parameters: object) -> Iterator[Record]:
        for row, *_, meta, _, _, _, body in self._ledger.select(RECORDS, clauses, *parameters):
            test = _tests.decode(body)
            test.verdict.meta = meta
            yield Record(row, test)


@contextmanager
def writing(ledger: Database) -> Iterator["RecordWriter"]:
    """Within the ledger's transaction, so that a batch and its records are one."""
    writer = RecordWriter(ledger)
    yield writer
    ledger.put("sample_bytes", writer.sample_bytes)


def drop_orphans(ledger: Database) -> None:
    """After a salvage. The samples of a record that is lost would be in the way of the next with its row."""
    sizes = {}
    with ledger.transaction():
        for table in MOST_SAMPLE_BYTES:
            ledger.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM records)")
            sizes[table] = int(ledger.execute(f"SELECT total(length(body)) FROM {table}").fetchone()[0])
        ledger.put("sample_bytes", sizes)


class RecordWriter:
    def __init__(self, ledger: Database) -> None:
        self.sample_bytes: dict[str, int] = ledger.get("sample_bytes", dict.fromkeys(MOST_SAMPLE_BYTES, 0))
        self._execute = ledger.execute
        # A disk that others have filled stops the growth, and takes no more than that.
        share = shutil.disk_usage(ledger.path).free / _DISK_SHARE
        self._room = {
            table: min(most, max(share, self.sample_bytes[table]))
            for table, most in MOST_SAMPLE_BYTES.items()
        }

    def write(self, circuit: str, board: Board, remember: int) -> None:
        """Add or replace the board's tests. The circuit keeps the samples of `remember` passed tests."""
        execute = self._execute
        for test in board.tests:
            said, (truth, labelled) = test.verdict, test.labels[-1] if test.labels else (None, None)
            body = _encode(replace(test, verdict=replace(said, meta=None), samples=None))
            key, later = (circuit, board.id, test.number), (truth, labelled, bool(test.example), body)
            update = "UPDATE records SET (truth, labelled, is_example, body) = (?, ?, ?, ?)"
            if execute(f"{update} WHERE (circuit, board, test) = (?, ?, ?)", *later, *key).rowcount:
                continue
            values = (*key, said.ts, said.passed, said.verdict, said.label, said.meta, *later)
            row = execute(f"INSERT INTO records VALUES (NULL{', ?' * len(values)})", *values).lastrowid or 0
            if row > MOST_RECORDS:
                execute("DELETE FROM records WHERE id <= ?", row - MOST_RECORDS)
                for table in MOST_SAMPLE_BYTES:
                    self._drop(table, "id <= ?", row - MOST_RECORDS)
            if test.samples:
                self._keep(circuit, Record(row, test), remember)
        execute("DELETE FROM waiting_labels WHERE circuit = ? AND board = ?", circuit, board.id)
        if board.waiting:
            insert = "INSERT INTO waiting_labels VALUES (NULL, ?, ?, ?, ?)"
            row = execute(insert, circuit, board.id, *board.waiting).lastrowid or 0
            execute("DELETE FROM waiting_labels WHERE id <= ?", row - MOST_WAITING)

    def _keep(self, circuit: str, record: Record, remember: int) -> None:
        table, body = _samples_table(record.test).name, _encode(record.test.samples)
        if record.test.verdict.passed:
            query = "SELECT ifnull(max(ordinal), 0) + 1 FROM passed_samples WHERE circuit = ?"
            (ordinal,) = self._execute(query, circuit).fetchone()
            self._execute(
                "INSERT INTO passed_samples VALUES (?, ?, ?, ?)", record.row, circuit, ordinal, body
            )
            self._drop(table, "circuit = ? AND ordinal <= ?", circuit, ordinal - remember)
        else:
            self._execute("INSERT INTO failed_samples VALUES (?, ?)", record.row, body)
        self.sample_bytes[table] += len(body)
        while self.sample_bytes[table] > self._room[table]:
            if not self._drop(table, f"id = (SELECT min(id) FROM {table})"):
                self.sample_bytes[table] = 0  # a salvage has left rows out

    def _drop(self, table: str, condition: str, *parameters: object) -> bool:
        query = f"SELECT total(length(body)) FROM {table} WHERE {condition}"
        if freed := int(self._execute(query, *parameters).fetchone()[0]):
            self._execute(f"DELETE FROM {table} WHERE {condition}", *parameters)
            self.sample_bytes[table] -= freed
        return bool(freed)


def _samples_table(test: Test) -> TableSchema:
    return PASSED_SAMPLES if test.verdict.passed else FAILED_SAMPLES
