"""A broker set up from the shipped examples: TLS, client certificates, passwords and the ACL."""

import os
import re
import secrets
import subprocess
import time
from contextlib import closing

import pytest

from streamfesn.daemon.mqtt.sender import Sender
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.errors import InputError
from tests.support.live import ROOT, Daemon, Mosquitto, Subscriber, cli, free_port, program, wait_for

EXAMPLES = ROOT / "deploy/mosquitto"
PASSWORD = f"pä ss#{secrets.token_hex(8)}"


def certify(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-subj",
        f"/CN={name}",
        *key,
        "-out",
        f"{name}.crt",
        *options,
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    for authority in ("ca", "other"):
        certify(folder, authority, "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify(folder, "client", *signed)
    (folder / "mqtt-password").write_bytes(f"{PASSWORD}\r\n".encode())  # as Notepad saves it
    (folder / "wrong-password").write_text(f"{PASSWORD}!")
    (folder / "passwords").touch(0o600)
    acl = (EXAMPLES / "acl.example").read_text()
    (folder / "acl").write_text(acl)
    for user in re.findall(r"^user (.*)", acl, re.M):
        subprocess.run([program("mosquitto_passwd"), "-b", folder / "passwords", user, PASSWORD], check=True)

    tls_port = free_port()
    settings = re.sub(r"^#(?=\w)", "", (EXAMPLES / "listener.conf.example").read_text(), flags=re.M)
    settings = re.sub(r"/etc/mosquitto(/certs)?", str(folder), settings).replace(
        "listener 1883 127.0.0.1", ""
    )
    settings = settings.replace("listener 8883", f"listener {tls_port} 127.0.0.1")
    with Mosquitto(folder, f"{settings}\nsys_interval 1", anonymous=False) as broker:
        broker.folder, broker.tls_url = folder, f"mqtts://127.0.0.1:{tls_port}"
        yield broker.start()


def send(broker, user, topic="streamfesn/traffic/A1", payload=b"1", **changes):
    files = {
        "password_file": "mqtt-password",
        "ca_file": "ca.crt",
        "cert_file": "client.crt",
        "key_file": "client.key",
    } | changes
    url = files.pop("url", broker.tls_url)
    paths = {key: name and str(broker.folder / name) for key, name in files.items()}
    with closing(Sender(BrokerSettings(broker=url, username=user, **paths))) as sender:
        sender.send([(topic, payload)])


def assert_no_password(daemon, *texts):
    shown = [daemon.log, daemon.get("/metrics")[1], daemon.get("/api/status")[1], *texts]
    assert not any(PASSWORD[-16:] in text for text in shown)
    assert not any(PASSWORD[-16:].encode() in file.read_bytes() for file in daemon.state.iterdir())


def test_the_daemon_does_all_its_work_over_tls_under_the_example_acl(tmp_path, secured):
    config = """
        username = "streamfesn"
        ca_file = "ca.crt"
        cert_file = "client.crt"
        key_file = "client.key"
        log_level = "debug"
        capacity = 1
        [streams.prb]
        capacity = 1
    """
    env = os.environ | {"CREDENTIALS_DIRECTORY": str(secured.folder)}
    reading = b'{"cell": "A/1", "ts": %d, "value": 50}'
    hours = range(int(time.time()) // 3600 * 3600 - 72 * 3600, int(time.time()) - 3600, 3600)
    batch = b"[%s]" % b",".join(reading % ts for ts in hours)
    with (
        Daemon(tmp_path, secured.tls_url, config, env=env) as daemon,
        Subscriber(secured.port, "#", username="reader", password=PASSWORD) as reader,
    ):
        daemon.start()
        send(secured, "collector", "streamfesn/traffic", batch)
        send(secured, "collector", "streamfesn/streams/prb/traffic", batch)
        send(secured, "collector", "streamfesn/traffic/B", b"no reading")
        send(secured, "tester", "streamfesn/response/amp", b'{"id": "1", "samples": [0, 1, 2, 1]}')
        send(secured, "tester", "streamfesn/label/amp", b'{"id": "1", "label": "NF"}')
        outputs = ["status", "rejected", "fault/amp", "forecast/A%2F1", "alert/A%2F1"]
        outputs += ["streams/prb/forecast/A%2F1", "streams/prb/alert/A%2F1"]
        for topic in outputs:
            wait_for(lambda topic=topic: reader.json(f"streamfesn/{topic}"), topic, seconds=30)
        daemon.await_metric("messages_total", 5)
        wait_for(lambda: daemon.metric("broker_dropped_total") == 0, "the broker's count of drops")
        assert daemon.metric("publishes_denied_total") == 0
        checked = cli("check-config", daemon.config, env=env | {"STREAMFESN_BROKER": secured.tls_url})
        assert checked.returncode == 0, checked.stderr
        assert_no_password(daemon, checked.stdout, checked.stderr)


def test_a_wrong_password_is_reported_and_not_shown(tmp_path, secured):
    config = (
        f'username = "streamfesn"\npassword_file = "{secured.folder}/wrong-password"\nlog_level = "debug"'
    )
    with Daemon(tmp_path, secured.url, config) as daemon:
        daemon.spawn()
        wait_for(lambda: "Not authorized" in daemon.get("/healthz")[1], "the refusal")
        assert daemon.get("/readyz")[0] == 503
        assert "Not authorized" in daemon.log
        assert_no_password(daemon)


@pytest.mark.parametrize(
    ("user", "topic"),
    [
        ("collector", "streamfesn/forecast/A1"),
        ("collector", "streamfesn/label/amp"),
        ("tester", "streamfesn/fault/amp"),
        ("reader", "streamfesn/traffic/A1"),
        ("streamfesn", "streamfesn/traffic/A1"),
    ],
)
def test_the_acl_keeps_each_user_to_its_own_topics(secured, user, topic):
    with pytest.raises(InputError, match=r"refused to publish.*Not authorized"):
        send(secured, user, topic)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ca_file": "other.crt"}, "certificate verify failed"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"cert_file": None, "key_file": None}, "connect"),
        ({"cert_file": "other.crt", "key_file": "other.key"}, "connect"),
        ({"key_file": "other.key"}, "`key_file` cannot be used"),
        ({"password_file": None}, "Not authorized"),
        ({"password_file": "absent"}, "`password_file` cannot be read"),
    ],
)
def test_nothing_is_sent_unless_both_sides_prove_who_they_are(secured, changes, cause):
    with pytest.raises(InputError, match=cause):
        send(secured, "collector", **changes)


def test_a_certificate_for_another_name_is_refused(secured):
    with pytest.raises(InputError, match="Hostname mismatch"):
        send(secured, "collector", url=secured.tls_url.replace("127.0.0.1", "localhost"))
