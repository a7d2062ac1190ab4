"""What operators' commands do. They go through the state folder, so its permissions say who may."""

import time
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage, IncompleteRead
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from streamfesn.daemon.store import journal
from streamfesn.daemon.store.folder import in_use
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.batch import Action, Command
from streamfesn.errors import InputError, StoreError
from streamfesn.state import FORMAT
from streamfesn.wire.message import Message

_PATIENCE = 30.0  # seconds


def order(
    folder: Path, action: Action, name: str, *more: Any, patience: float = _PATIENCE, **named: Any
) -> str:
    """Queue a command behind the messages that came before it, and say how it went."""
    with closing(Inbox(folder)) as inbox, closing(Ledger(folder)) as ledger:
        entry = inbox.append(journal.encode(Command(time.time(), action, name, *more, **named)), messages=0)
        deadline = time.monotonic() + patience
        while ledger.cursor.entry < entry:
            if not in_use(folder):
                return "queued: the daemon will do it when it starts"
            if time.monotonic() > deadline:
                return "queued: the daemon will do it after its backlog"
            time.sleep(0.05)
        if refusal := ledger.refusal(entry):
            raise InputError(refusal)
        return "done"


def unheard(folder: Path) -> list[str]:
    """What the last reload said of names that no reading has."""
    with closing(Ledger(folder)) as ledger:
        return list(ledger.get("unheard", []))


def retry(folder: Path, ids: list[int]) -> int:
    """Return quarantined messages to the inbox, as if they had just arrived."""
    count = 0
    with closing(Inbox(folder)) as inbox, closing(Ledger(folder)) as ledger:
        for start in range(0, len(ids), 100):
            kept = list(ledger.quarantined(ids[start : start + 100]))
            messages = [Message(k.topic, k.payload, time.time(), k.waited, k.arrival) for k in kept]
            if messages:
                inbox.append(msgspec.msgpack.encode(messages), len(messages))
                ledger.release(message.id for message in kept)
            count += len(messages)
    return count


def url_of(folder: Path) -> str | None:
    """Where the daemon on `folder` last served HTTP."""
    with closing(Ledger(folder)) as ledger:
        url: str | None = ledger.get("url")
        return url


def ask(folder: Path, path: str, **query: object) -> Any:
    """An answer from the JSON API of the daemon that runs on `folder`."""
    return msgspec.json.decode(fetch(folder, path, **query)[0])


def fetch(folder: Path, path: str, **query: object) -> tuple[bytes, HTTPMessage]:
    """The whole body of its answer, and the headers."""
    with closing(Ledger(folder)) as ledger, closing(Inbox(folder)) as inbox:
        if not in_use(folder):
            waiting = inbox.backlog(ledger.cursor)
            raise StoreError(f"no daemon runs on {folder}; {waiting:,} messages wait in its inbox")
        if ledger.format < FORMAT:
            raise InputError(
                "the daemon is migrating its state, or is of an earlier release and needs a restart"
            )
    if (url := url_of(folder)) is None:
        raise InputError("the daemon is starting")
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=_PATIENCE)) as connection:
        try:
            connection.request(
                "GET", f"{path}?{urlencode({k: v for k, v in query.items() if v is not None})}"
            )
        except ConnectionRefusedError:
            raise InputError("the daemon is starting or stopping") from None
        reply = connection.getresponse()
        if reply.status != 200:
            raise InputError(reply.read().decode().strip())
        try:
            return reply.read(), reply.headers
        except IncompleteRead:
            raise StoreError("the daemon's answer broke off; see its log") from None
