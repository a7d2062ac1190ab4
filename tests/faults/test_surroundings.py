"""What the daemon cannot prevent, it shows, and recovers from."""

import json
import resource
import signal

import psutil
import pytest

from tests.support.engine import reading
from tests.support.live import Daemon, Mosquitto, Subscriber, blast, cli, wait_for
from tests.support.traffic import history, singly, write_history


def limit_files(daemon, size):
    """As on a full disk, no file may grow. It needs no root, as a small file system would."""
    main = psutil.Process(daemon.process.pid)
    for process in (main, *main.children()):
        process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_stops_acknowledgements_and_then_recovers(broker, daemon):
    messages = singly(history(100, 9))
    limit_files(daemon, 2000)
    broker.send(messages[:400])
    wait_for(lambda: "cannot write" in daemon.get("/healthz")[1])
    assert daemon.metric("disk_writable") == daemon.metric("readings_total") == 0
    daemon.kill()  # had any been acknowledged, they would now be lost
    daemon.start().await_metric("readings_total", 400, outcome="accepted")

    limit_files(daemon, 2000)
    broker.send(messages[400:])
    wait_for(lambda: daemon.get("/healthz")[0] == 503)
    limit_files(daemon, resource.RLIM_INFINITY)
    daemon.await_metric("readings_total", 900, outcome="accepted")
    wait_for(lambda: daemon.get("/healthz")[0] == 200)


def test_a_second_daemon_and_a_damaged_store_are_refused(broker, daemon):
    def run():
        return cli(
            "run", "--broker", broker.url, "--state-dir", daemon.state, "--http", "127.0.0.1:0", timeout=90
        )

    assert "in use by another" in run().stderr
    daemon.stop()
    (daemon.state / "ledger.db").write_bytes(b"junk" * 999)
    refused = run()
    assert (refused.returncode, "ledger.db is damaged" in refused.stderr) == (2, True)


def test_a_lost_session_is_shown_and_the_forecasts_are_published_again(broker, daemon):
    broker.send(singly(history(5, 3)))
    daemon.await_metric("published_total", 5, kind="forecast")
    broker.kill()
    wait_for(lambda: daemon.get("/readyz")[0] == 503 and daemon.metric("broker_connected") == 0)
    broker.start()
    daemon.await_metric("sessions_lost_total", 1)
    with Subscriber(broker.port, "streamfesn/forecast/+") as late:
        wait_for(lambda: len(late.latest) == 5)


def test_the_brokers_drops_and_the_missing_cells_are_shown(tmp_path):
    with Mosquitto(tmp_path, "sys_interval 1") as broker, Daemon(tmp_path, broker.start().url) as daemon:
        readings = history(1200, 5)
        daemon.start()
        blast(broker.port, singly(readings[:2400]))
        daemon.await_metric("readings_total", 2400)
        daemon.stop()
        blast(broker.port, singly(readings[2400:3600]))  # a stock broker queues 1,000
        daemon.start().await_metric("broker_dropped_total", 200)
        blast(broker.port, singly(readings[3600:4800]))
        daemon.await_metric("readings_total", 4600)
        assert (daemon.metric("cells_heard"), daemon.metric("cells_expected")) == (1000, 1200)


def test_a_denied_publish_is_shown_kept_and_sent_once_allowed(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic readwrite streamfesn/traffic/#\ntopic write streamfesn/status\ntopic read #\n")
    with Mosquitto(tmp_path, f"acl_file {acl}") as broker, Daemon(tmp_path, broker.start().url) as daemon:
        daemon.start()
        with Subscriber(broker.port, "streamfesn/forecast/+", "streamfesn/rejected") as watcher:
            broker.send([*singly(history(3, 1)), ("streamfesn/traffic/a", b"junk")])
            daemon.await_metric("publishes_denied_total", 4)
            assert "refuses" in daemon.get("/healthz")[1]
            acl.write_text("topic readwrite #\n")
            broker.process.send_signal(signal.SIGHUP)
            wait_for(lambda: len(watcher.latest) == 4)
        wait_for(lambda: daemon.get("/healthz")[0] == 200)


def test_the_daemon_ends_if_intake_dies(daemon):
    psutil.Process(daemon.process.pid).children()[0].kill()
    assert daemon.process.wait(30) != 0
    assert "intake process ended" in daemon.log


@pytest.mark.parametrize("limit", ["message_size_limit", "max_packet_size"])
def test_batches_shrink_to_the_brokers_size_limit(tmp_path, limit):
    with (
        Mosquitto(tmp_path, f"{limit} 130000") as broker,
        Daemon(tmp_path, broker.start().url, "batch_forecasts = true") as daemon,
    ):
        daemon.start()
        file = write_history(tmp_path / "history.csv", history(3000, 1))
        assert cli("publish", file, "--broker", broker.url).returncode == 0
        daemon.await_metric("published_total", 3000, kind="forecast")


def test_files_stay_private_in_an_open_folder_and_names_cannot_drive_a_terminal(tmp_path, broker):
    name = "a\x1b[2J\x9b2Jb"
    with Daemon(tmp_path, broker.url, "maximum = 9\ncapacity = 1", umask=0o022) as daemon:
        daemon.state.mkdir(0o755)
        daemon.start()
        broker.send([("streamfesn/traffic", '[{"cell": "\x9b2J", "ts": 1772445600, "value": 99}]'.encode())])
        broker.send([("streamfesn/traffic", [reading(name, 1_772_445_600, 5)])])
        daemon.await_metric("readings_total", 2)
        assert {path.stat().st_mode & 0o777 for path in daemon.state.iterdir()} == {0o600}
        runs = [
            daemon.cli(*command) for command in (["quarantine"], ["top", "--json"], ["forget", f"{name}?"])
        ]
        assert "\x9b" in json.loads(runs[0].stdout)["payload"]
        for text in (daemon.log, *(run.stdout + run.stderr for run in runs)):
            assert not {"\x1b", "\x9b"} & {*text}
