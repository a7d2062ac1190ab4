"""From the state folder of format 1 to today's.

The new snapshot is written beside the old one, and read back. One transaction then changes the ledger's
tables and the snapshot that it names, and another changes the inbox's. So after a kill at any point, each
file is wholly of one format, and the next start goes on from there.

Messages and commands stay as they are: the fields that they have gained have defaults.
"""

import logging
from contextlib import closing
from pathlib import Path

import msgspec

from streamfesn.circuits.station_migrations import boards_from_format_1, station_from_format_1
from streamfesn.daemon.records import RecordSink, attach_boards
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import JOURNAL, Ledger
from streamfesn.daemon.store.records import writing
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings
from streamfesn.engine.stations import Stations
from streamfesn.state import FORMAT, archive
from streamfesn.state.archive import State
from streamfesn.traffic.alerts.migrations import alerts_from_format_1
from streamfesn.traffic.migrations import fleet_from_format_1
from streamfesn.traffic.rollup.migrations import rollup_from_format_1

log = logging.getLogger(__name__)


def migrate(folder: Path) -> None:
    """Hold the folder's lock, and check it first."""
    log.info("migrating the state in %s to format %d", folder, FORMAT)
    with closing(Ledger(folder)) as ledger, closing(Inbox(folder)) as inbox:
        if ledger.format == 1:
            old = ledger.snapshot and archive.load(ledger.snapshot)
            snapshot = old and ledger.snapshot and _migrate_snapshot(old, ledger.snapshot)
            with ledger.transaction():
                ledger.migrate()
                ledger.put("snapshot", snapshot and snapshot.name)
                if old:
                    _make_records(old, ledger)
        if inbox.format == 1:
            with inbox.transaction():
                inbox.migrate()
    log.info("migrated")


def engine_from_format_1(state: State) -> State:
    return state | {
        "settings": msgspec.to_builtins(msgspec.convert(state["settings"], EngineSettings)),
        "streams": {name: stream_from_format_1(stream) for name, stream in state["streams"].items()},
        "stations": _stations_from_format_1(state["stations"]),
    }


def stream_from_format_1(state: State) -> State:
    return state | {
        "fleet": fleet_from_format_1(state["fleet"]),
        "rollup": rollup_from_format_1(state["rollup"]),
        "alerts": alerts_from_format_1(state["alerts"]),
    }


def _migrate_snapshot(state: State, old: Path) -> Path:
    new = old.with_stem(f"{old.stem}-format-{FORMAT}")
    archive.save(new, engine_from_format_1(state))
    Engine.from_state(archive.load(new))
    return new


def _stations_from_format_1(state: State) -> State:
    return {"generations": 0, "circuits": {name: station_from_format_1(old) for name, old in state.items()}}


def _make_records(state: State, ledger: Ledger) -> None:
    """Record the boards that the stations held, then the journal's, whose batches gain their boards."""
    stations = Stations(msgspec.convert(state["settings"], EngineSettings))
    stations.restore(_stations_from_format_1(state["stations"]))
    with writing(ledger) as records:
        for circuit, old in state["stations"].items():
            for board in boards_from_format_1(old):
                records.write(circuit, board, stations.settings_of(circuit).remember)
    for row, body in list(ledger.select(JOURNAL, "ORDER BY id")):
        batch = journal.decode(body)
        attach_boards(batch, ledger)
        ledger.execute("UPDATE journal SET body = ? WHERE id = ?", journal.encode(batch), row)
        RecordSink().write(ledger, Applied(row, batch, [], stations.replay(batch)))
