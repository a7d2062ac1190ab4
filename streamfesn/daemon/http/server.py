"""The HTTP server and its routes. Nothing here can change the daemon's state."""

import ipaddress
import logging
import re
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from streamfesn.daemon.http import api, exports, metrics
from streamfesn.daemon.view import NotReady, View
from streamfesn.errors import InputError
from streamfesn.web.document import status_page

log = logging.getLogger(__name__)

_MOST_CLIENTS = 64  # each holds a thread


class Reply(NamedTuple):
    body: bytes | Iterator[bytes]
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    policy: str = "default-src 'none'"  # the Content-Security-Policy
    timezone: str | None = None  # of the times in a CSV body


def _check(passed: bool, otherwise: str) -> Reply:
    return (
        Reply(b"ok\n") if passed else Reply(f"{otherwise}\n".encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
    )


def _starting(view: View) -> str:
    return f"starting: {task}" if (task := view.progress.task) else "starting"


def route(view: View, path: str, query: dict[str, str]) -> Reply:
    health = view.health
    if path == "/":
        page = status_page()
        return Reply(page.html, "text/html; charset=utf-8", policy=page.policy)
    if path == "/healthz":
        return _check(not health.problems, "\n".join(health.problems))
    if path == "/livez":
        return _check(not health.stalled, "\n".join(health.problems))
    if path == "/readyz":
        return _check(health.ready, "\n".join(health.problems) or _starting(view))
    if path == "/metrics":
        return Reply(metrics.scrape(view), CONTENT_TYPE_PLAIN_0_0_4)
    if path in exports.EXPORTS:
        export = exports.EXPORTS[path](view, query)
        return Reply(export.chunks, export.content_type, timezone=export.timezone)
    endpoint: Callable[[View, dict[str, str]], Any] | None = api.ENDPOINTS.get(path)
    if endpoint:
        return Reply(msgspec.json.encode(endpoint(view, query)), "application/json")
    return Reply(b"not found\n", status=HTTPStatus.NOT_FOUND)


class _Server(ThreadingHTTPServer):
    request_queue_size = _MOST_CLIENTS

    def __init__(self, view: View, address: tuple[str, int], hosts: Collection[str]) -> None:
        self.view = view
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.clients: dict[socket.socket, bool] = {}  # oldest first; whether each has made its request
        super().__init__(address, _Handler)
        self._hosts = {"localhost", address[0].lower(), *(host.lower().strip("[]") for host in hosts)}
        self._serves_any_host = not hosts and not _is_loopback(self.socket.getsockname()[0])

    def serves(self, host_header: str) -> bool:
        """Another site's page can point its own name at this port, and so read it from a user's browser."""
        host = re.sub(r":\d*$", "", host_header.strip()).strip("[]").lower().removesuffix(".")
        return self._serves_any_host or host in self._hosts or _is_loopback(host)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """In a crowd, the longest dawdler makes room: first among those who have yet to ask."""
        clients = self.clients.copy()
        if len(clients) >= _MOST_CLIENTS:
            slowest = min(clients, key=clients.__getitem__)
            self.clients.pop(slowest, None)
            with suppress(OSError):
                slowest.shutdown(socket.SHUT_RDWR)
        self.clients[request] = False
        return threading.active_count() <= 4 * _MOST_CLIENTS

    def close_request(self, request: Any) -> None:
        self.clients.pop(request, None)
        super().close_request(request)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.server.clients[self.request] = True
        if not self.server.serves(self.headers.get("Host", "localhost")):
            self.send_error(HTTPStatus.MISDIRECTED_REQUEST, explain="Add this host's name to `http_hosts`")
            return
        try:
            url = urlsplit(self.path)
            reply = route(self.server.view, url.path, dict(parse_qsl(url.query)))
        except NotReady:
            reply = _check(False, _starting(self.server.view))
        except InputError as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, api.NotFound) else HTTPStatus.BAD_REQUEST
            reply = Reply(f"{error}\n".encode(), status=status)
        except Exception:
            log.exception("cannot answer %.200r", self.path)
            reply = Reply(b"internal error\n", status=HTTPStatus.INTERNAL_SERVER_ERROR)
        # Only chunks let a client tell a whole stream from one that broke off.
        chunked = not isinstance(reply.body, bytes) and self.request_version == "HTTP/1.1"
        self.protocol_version = "HTTP/1.1" if chunked else "HTTP/1.0"
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        if isinstance(reply.body, bytes):
            self.send_header("Content-Length", str(len(reply.body)))
        elif chunked:
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
        if reply.timezone:
            self.send_header("X-Timezone", reply.timezone)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", f"{reply.policy}; frame-ancestors 'none'")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            for chunk in [reply.body] if isinstance(reply.body, bytes) else filter(None, reply.body):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
            self.wfile.write(b"0\r\n\r\n" if chunked else b"")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape a minute is no news."""


@contextmanager
def serving(view: View, address: tuple[str, int], hosts: Collection[str] = ()) -> Iterator[str]:
    """Serve in the background, and yield the URL."""
    try:
        server = _Server(view, address, hosts)
    except OSError as error:
        raise InputError(
            f"cannot listen on {address[0]}:{address[1]} ({error.strerror}); set `http`"
        ) from error
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
