"""A circuit's model as the state folder has it, whether or not a daemon runs there."""

from contextlib import closing
from pathlib import Path

import msgspec

from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.database import DamageError
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.settings import EngineSettings
from streamfesn.engine.stations import Stations
from streamfesn.errors import InputError, StoreError
from streamfesn.state import FORMAT, archive

_ATTEMPTS = 5  # the daemon may replace the snapshot between our reading its name and our opening it


def model_of(folder: Path, circuit: str) -> Diagnoser:
    stations = _stations(folder)
    if circuit not in stations:
        raise InputError(f"there is no circuit {circuit!r}; the circuits are {', '.join(stations) or 'none'}")
    if not len(stations[circuit].diagnoser.classifier.examples):
        raise InputError(f"the circuit {circuit!r} has learned nothing yet")
    return stations[circuit].diagnoser


def _stations(folder: Path) -> Stations:
    for _ in range(_ATTEMPTS):
        with closing(Ledger(folder, read_only=True)) as ledger:
            if ledger.format < FORMAT:
                raise StoreError(f"the state in {folder} is of an older release; start the daemon on it once")
            ledger.execute("BEGIN")  # the snapshot's name and the journal, of one moment
            snapshot, bodies = ledger.snapshot, list(ledger.journal())
        if snapshot is None:
            return Stations(EngineSettings())
        try:
            state = archive.load(snapshot)
        except FileNotFoundError:
            continue
        stations = Stations(msgspec.convert(state["settings"], EngineSettings))
        stations.restore(state["stations"])
        for body in bodies:
            stations.replay(journal.decode(body))
        return stations
    raise DamageError(folder, "its snapshot is missing")
