"""The demo's course: start the parts, feed them, and show what comes back through the broker."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamfesn.cli._demo import line
from streamfesn.cli._demo.broker import start_broker
from streamfesn.cli._demo.network import DemoNetwork
from streamfesn.cli._tables import error_tables, table
from streamfesn.daemon import control
from streamfesn.daemon.config import DaemonSettings
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.sender import Sender
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.errors import InputError, StoreError
from streamfesn.wire.encode import iso
from streamfesn.wire.topics import Topics

_ROWS = 3  # of each table
_BARS = "▁▂▃▄▅▆▇█"
_PRINT_EVERY = 10  # seconds, where the output is no terminal


class _Watcher(Sender):
    """Feeds the daemon, and keeps the last few of each kind of message that it publishes."""

    def __init__(self, settings: BrokerSettings) -> None:
        super().__init__(settings)
        self.seen: dict[str, deque[Any]] = {
            kind: deque(maxlen=_ROWS) for kind in ("forecast", "fault", "alert")
        }

    def on_connect(self, resumed: bool) -> None:
        super().on_connect(resumed)
        self.subscribe([f"streamfesn/{kind}/+" for kind in self.seen], qos=0)

    def on_message(self, message: Delivery) -> None:
        self.acknowledge([message.packet_id])
        with suppress(ValueError):
            published = json.loads(message.payload)
            if not published.get("id", "").startswith(line.EXAMPLE):
                self.seen[message.topic.split("/")[1]].append(published)


def page_address(given: str | None, usual: DaemonSettings) -> str:
    """The `usual` one keeps bookmarks good. If a daemon has that, any free port serves."""
    wanted = usual if given is None else DaemonSettings(http=given)
    host = wanted.http_address[0]
    try:
        socket.create_server(
            wanted.http_address, family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        if given is not None:
            raise InputError(f"cannot use --http {given}: {error.strerror}") from error
        return f"{host}:0"
    return wanted.http


def show(port: int, http: str | None, seconds: float | None) -> None:
    http = page_address(http, DaemonSettings())
    console = Console(highlight=False)
    console.print(
        "Starting a broker and the daemon. The first start compiles the models, which takes a while."
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        broker = BrokerSettings(broker=f"mqtt://127.0.0.1:{start_broker(port)}", protocol="3.1.1")
        home = Path(stack.enter_context(TemporaryDirectory(prefix="streamfesn-demo-")))
        network, folder = DemoNetwork(time.time()), home / "state"
        stack.enter_context(_daemon(broker, http, network.write_settings(home), folder))
        watcher = stack.enter_context(closing(_Watcher(broker)))
        invitation = _invitation(broker, control.url_of(folder))
        live = stack.enter_context(Live(console=console, auto_refresh=False)) if console.is_terminal else None
        console.print(invitation, soft_wrap=True)
        shown = 0
        for readings, boards in zip(network.seconds(Topics()), line.seconds(Topics()), strict=True):
            watcher.send(readings + boards)
            until = time.monotonic() + 1
            while (left := until - time.monotonic()) > 0:
                watcher.poll(left)
            if not (watcher.seen["forecast"] and watcher.seen["fault"]):
                continue
            screen = Group(*_published(watcher.seen), error_tables(control.ask(folder, "/api/status")))
            if live:
                live.update(screen, refresh=True)
            elif shown % _PRINT_EVERY == 0:
                console.print(screen)
            shown += 1
            if seconds is not None and shown >= seconds:
                break


@contextmanager
def _daemon(broker: BrokerSettings, http: str, config: Path, folder: Path) -> Iterator[None]:
    """The real daemon, with none of the user's own settings."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("STREAMFESN_")}
    flags = ["--broker", broker.broker, "--protocol", broker.protocol, "--state-dir", str(folder)]
    command = [
        sys.executable,
        "-P",
        "-m",
        "streamfesn",
        "run",
        *flags,
        "--http",
        http,
        "--config",
        str(config),
    ]
    with subprocess.Popen(command, env=environment | {"STREAMFESN_LOG_LEVEL": "error"}) as daemon:
        try:
            while not _is_ready(folder):
                if daemon.poll() is not None:
                    raise ChildProcessError("the daemon did not start")
                time.sleep(0.1)
            yield
        finally:
            daemon.terminate()


def _is_ready(folder: Path) -> bool:
    try:
        return bool(control.ask(folder, "/api/status")["health"]["ready"])
    except (InputError, StoreError):
        return False


def _invitation(broker: BrokerSettings, url: str | None) -> Text:
    at = f"-h {broker.nodes[0].host} -p {broker.nodes[0].port}"
    reading = json.dumps({"ts": iso(int(time.time()) // 3600 * 3600), "value": 812.5}, separators=(",", ":"))
    return Text(
        "\nAll data here is simulated. Stop with Ctrl-C.\n"
        f"  Status page:    {url}\n"
        f"  Subscribe:      mosquitto_sub {at} -v -t 'streamfesn/forecast/#' -t 'streamfesn/fault/#'\n"
        f"  Send a reading: mosquitto_pub {at} -q 1 -t streamfesn/traffic/mine -m '{reading}'\n"
        f"  Send a file:    streamfesn publish FILE --broker {broker.broker} --protocol {broker.protocol}\n"
    )


def _published(seen: dict[str, deque[Any]]) -> Iterator[Any]:
    forecasts = [
        (
            f["cell"],
            f["origin"][5:16].replace("T", " "),
            f["yhat"][0],
            f"{f['lower'][0]:.4g} to {f['upper'][0]:.4g}",
            _bars(f["yhat"]),
        )
        for f in seen["forecast"]
    ]
    yield table("Forecasts", ("cell", "origin, UTC", "+1 h", "90% interval", "next 24 hours"), forecasts)
    keys = ("id", "verdict", "label", "confidence")
    yield table("Fault labels", keys, ([fault[key] for key in keys] for fault in seen["fault"]))
    if seen["alert"]:
        keys = ("cell", "kind", "state", "ts")
        yield table("Alerts", keys, ([alert[key] for key in keys] for alert in seen["alert"]))


def _bars(values: list[float]) -> str:
    peak = max(values) or 1
    return "".join(_BARS[round(max(value, 0) / peak * (len(_BARS) - 1))] for value in values)
