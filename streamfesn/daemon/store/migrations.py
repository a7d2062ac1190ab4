"""From the state folder of format 1 to today's.

The new snapshot is written beside the old one, and read back. One transaction then changes the ledger's
tables and the snapshot that it names, and another changes the inbox's. So after a kill at any point, each
file is wholly of one format, and the next start goes on from there.

Journal entries, messages and commands stay as they are: the fields that they have gained have defaults.
"""

import logging
from contextlib import closing
from pathlib import Path

import msgspec

from streamfesn.circuits.station_migrations import station_from_format_1
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings
from streamfesn.state import archive
from streamfesn.state.archive import FORMAT, State
from streamfesn.traffic.migrations import alerts_from_format_1, fleet_from_format_1
from streamfesn.traffic.rollup.migrations import rollup_from_format_1

log = logging.getLogger(__name__)


def migrate(folder: Path) -> None:
    """Hold the folder's lock, and check it first."""
    log.info("migrating the state in %s to format %d", folder, FORMAT)
    with closing(Ledger(folder)) as ledger, closing(Inbox(folder)) as inbox:
        if ledger.format == 1:
            snapshot = ledger.snapshot and _migrate_snapshot(ledger.snapshot)
            for body in ledger.journal():
                journal.decode(body)
            with ledger.transaction():
                ledger.migrate()
                ledger.put("snapshot", snapshot and snapshot.name)
        if inbox.format == 1:
            with inbox.transaction():
                inbox.migrate()
    log.info("migrated")


def engine_from_format_1(state: State) -> State:
    return state | {
        "settings": msgspec.to_builtins(msgspec.convert(state["settings"], EngineSettings)),
        "streams": {name: stream_from_format_1(stream) for name, stream in state["streams"].items()},
        "stations": {name: station_from_format_1(station) for name, station in state["stations"].items()},
    }


def stream_from_format_1(state: State) -> State:
    return state | {
        "fleet": fleet_from_format_1(state["fleet"]),
        "rollup": rollup_from_format_1(state["rollup"]),
        "alerts": alerts_from_format_1(state["alerts"]),
    }


def _migrate_snapshot(old: Path) -> Path:
    new = old.with_stem(f"{old.stem}-format-{FORMAT}")
    archive.save(new, engine_from_format_1(archive.load(old)))
    Engine.from_state(archive.load(new))
    return new
