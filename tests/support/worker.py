"""A worker on a real store, without a broker."""

import json
from contextlib import closing

import msgspec

from streamfesn.daemon.store.database import META
from streamfesn.daemon.store.folder import DATABASES, prepare
from streamfesn.daemon.worker import Worker
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.wire.message import Message
from tests.support.engine import NOW


def opened(folder, **stream):
    folder.mkdir(exist_ok=True)
    prepare(folder)
    return Worker(folder, EngineSettings(streams={"traffic": StreamSettings(**stream)}))


def forecasts(worker):
    fleet = worker.engine.stream(None).fleet
    return fleet.forecast(fleet.rows(sorted(filter(None, fleet.names)))).yhat


def stored_rows(folder):
    """The rows of each table but for the databases' own notes."""
    rows = {}
    for kind in DATABASES:
        with closing(kind(folder, read_only=True)) as database:
            rows |= {t.name: [*database.select(t)] for t in database.tables if t is not META}
    return rows


def deliver(worker, pairs, arrival=NOW):
    """Put (topic, JSON payload) pairs in the inbox, as intake would."""
    messages = [Message(topic, json.dumps(payload).encode(), arrival) for topic, payload in pairs]
    worker.inbox.append(msgspec.msgpack.encode(messages), len(messages))


def work(worker, pairs=(), arrival=NOW):
    if pairs:
        deliver(worker, pairs, arrival)
    while worker.step():
        pass
    return worker
