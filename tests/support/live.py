"""Real parts on loopback: Mosquitto, the daemon as a process, and ordinary MQTT clients."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import paho.mqtt.client as mqtt
from prometheus_client.parser import text_string_to_metric_families

from streamfesn.daemon.mqtt.sender import Sender
from streamfesn.daemon.mqtt.settings import BrokerSettings

ROOT = Path(__file__).parents[2]
STREAMFESN = [sys.executable, "-m", "streamfesn"]
CONDA_MOSQUITTO = ROOT / ".tools/mosquitto-2.0.20/sbin/mosquitto"


def program(name):
    """A program that `make test` has made sure of."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, ROOT.glob(".tools/*/*bin"))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is missing; `make test` fetches it"
    return found


def free_port():
    """Below the range that the kernel hands to outgoing connections, so it stays free across a restart."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_for(condition, what="a condition", seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get(url):
    """(status, body); the status is None if nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def cli(*arguments, **options):
    return subprocess.run([*STREAMFESN, *map(str, arguments)], capture_output=True, text=True, **options)


class Process:
    """A child in a process group of its own, with its output in a file. Leaving a `with` block kills it."""

    def __init__(self, command, log, **options):
        self.command, self._log, self._options = command, log, options
        self.process = None

    def spawn(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self._options
            )
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def _started(self, check, what):
        wait_for(lambda: self.process.poll() is not None or check(), what, seconds=180)
        assert self.process.poll() is None, self.log
        return self

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.kill()
        if kind and self._log.exists():
            print(self.log[-4000:])


class Broker(Process):
    def __init__(self, folder, command, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        super().__init__(command, folder / f"{type(self).__name__.lower()}.log", **options)

    def start(self):
        return self.spawn().await_listening()

    def await_listening(self):
        return self._started(lambda: is_listening(self.port), type(self).__name__)

    def send(self, messages, **settings):
        """Publish (topic, payload) pairs at QoS 1. Payloads that are not bytes go as JSON."""
        with closing(Sender(BrokerSettings(broker=self.url, protocol="3.1.1", **settings))) as sender:
            sender.send((t, p if isinstance(p, bytes) else json.dumps(p).encode()) for t, p in messages)


class Mosquitto(Broker):
    """With stock settings, but for `settings`."""

    def __init__(self, folder, settings="", binary=None, anonymous=True):
        self.config = folder / "mosquitto.conf"
        super().__init__(folder, [binary or program("mosquitto"), "-c", self.config])
        self.config.write_text(
            f"user {getpass.getuser()}\npersistence_location {folder}/\nlistener {self.port} 127.0.0.1\n"
            f"allow_anonymous {str(anonymous).lower()}\n{settings}\n"
        )


class Daemon(Process):
    def __init__(self, folder, broker_url, config="", program=STREAMFESN, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.state, self.config = folder / "state", folder / "streamfesn.toml"
        self.http = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.http}"
        self.config.write_text(config)
        flags = [
            "--config",
            self.config,
            "--broker",
            broker_url,
            "--state-dir",
            self.state,
            "--http",
            self.http,
        ]
        super().__init__([*program, "run", *flags], folder / "daemon.log", **options)

    def start(self):
        return self.spawn()._started(lambda: self.get("/readyz")[0] == 200, "the daemon to be ready")

    def get(self, path):
        return get(self.url + path)

    def api(self, endpoint):
        return json.loads(self.get(f"/api/{endpoint}")[1])

    def cli(self, *arguments):
        return cli(*arguments, "--state-dir", self.state)

    def metric(self, name, **labels):
        """The sum of the matching samples; None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"streamfesn_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def await_metric(self, name, at_least, **labels):
        wait_for(
            lambda: (self.metric(name, **labels) or 0) >= at_least, f"{name} {labels} to reach {at_least}"
        )


class Subscriber:
    """An ordinary paho client, with default settings."""

    def __init__(self, port, *filters, username=None, password=None):
        self.messages = []
        self.latest = {}
        subscribed = []
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        if username:
            client.username_pw_set(username, password)
        client.on_connect = lambda *_: client.subscribe([(topic, 1) for topic in filters])
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = self._keep
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_for(lambda: subscribed, "a subscription")

    def _keep(self, _client, _data, message):
        self.messages.append(message)
        self.latest[message.topic] = message.payload

    def on_each(self, call):
        self._client.on_message = lambda *_: call()

    def publish(self, topic, payload, qos=1):
        self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._client.publish(topic, json.dumps(payload), qos=qos)

    def json(self, topic):
        """The last payload on `topic`, parsed; None if there is none, or it was cleared."""
        return json.loads(self.latest.get(topic) or "null")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


def blast(port, messages):
    """Publish (topic, JSON payload) pairs at QoS 1 in one write: faster than any client library would."""

    def packet(first, body):
        length, size = b"", len(body)
        while size > 127:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return bytes([first]) + length + bytes([size]) + body

    def text(value):
        return len(value).to_bytes(2) + value

    packets = [packet(0x10, text(b"MQTT") + b"\x04\x02\x00\x00" + text(b""))]
    for count, (topic, payload) in enumerate(messages):
        packets.append(
            packet(
                0x32, text(topic.encode()) + (count % 65535 + 1).to_bytes(2) + json.dumps(payload).encode()
            )
        )
    with socket.create_connection(("127.0.0.1", port), timeout=120) as link, link.makefile("rb") as replies:
        writer = threading.Thread(target=link.sendall, args=(b"".join(packets),))
        writer.start()
        assert len(replies.read(4 * len(packets))) == 4 * len(packets), "the broker should acknowledge each"
        writer.join()
