"""A worker on a real store, without a broker."""

import json

import msgspec

from streamfesn.wire.message import Message
from tests.support.engine import NOW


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
