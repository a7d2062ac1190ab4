"""Alertmanager's API for alerts, version 2, over one lasting connection."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import msgspec

from streamfesn.daemon.alertmanager.settings import AlertmanagerSettings

TIMEOUT = 10.0  # seconds, as Prometheus allows
_PATH = "/api/v2/alerts"
_LONGEST_REPLY = 1 << 16


class Undelivered(Exception):
    """Its text is the cause."""


class Interrupted(Undelivered):
    """A connection that had served was closed, as by a restart."""


class Client:
    """It follows no redirect and uses no proxy."""

    def __init__(self, settings: AlertmanagerSettings) -> None:
        url = urlsplit(settings.alertmanager_url or "")
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        self._connection = kind(url.netloc, timeout=TIMEOUT)
        self._path = url.path.rstrip("/").removesuffix(_PATH) + _PATH
        self._headers = {"Content-Type": "application/json"} | settings.headers()
        self._offset = time.time() - time.monotonic()

    @property
    def now(self) -> float:
        """By Alertmanager's clock, which decides when an alert ends: up to a second behind, never ahead."""
        return time.monotonic() + self._offset

    def post(self, alerts: list[dict[str, Any]]) -> None:
        connection = self._connection
        has_served = connection.sock is not None
        try:
            connection.request("POST", self._path, msgspec.json.encode(alerts), self._headers)
            reply = connection.getresponse()
            reply.read(_LONGEST_REPLY)
        except (OSError, HTTPException) as error:
            connection.close()
            kind = Interrupted if has_served and not isinstance(error, TimeoutError) else Undelivered
            raise kind(_cause(error)) from error
        if not 200 <= reply.status < 300:
            connection.close()
            raise Undelivered(f"it answers {reply.status} {reply.reason:.60}")
        with suppress(ValueError):
            self._offset = parsedate_to_datetime(reply.getheader("Date", "")).timestamp() - time.monotonic()

    def close(self) -> None:
        self._connection.close()


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {TIMEOUT:g} s"
    return (error.strerror or str(error)) if isinstance(error, OSError) else "its answer is not HTTP"
