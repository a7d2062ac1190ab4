"""Brokers differ in what they allow. The daemon works within that, and shows what it costs."""

import json
import time

import pytest

from tests.support.brokers import Nats
from tests.support.engine import reading
from tests.support.live import CONDA_MOSQUITTO, ROOT, Daemon, Mosquitto, Subscriber, cli, free_port, wait_for
from tests.support.traffic import history, singly, write_history

START = 1_772_445_600
SHIPPED = (ROOT / "deploy/mosquitto/streamfesn.conf").read_text()


def troubles(daemon):
    return "\n".join(trouble["text"] for trouble in daemon.api("status")["health"]["troubles"])


def test_on_nats_the_defaults_work_and_names_that_it_refuses_are_escaped(tmp_path):
    levels = {"Main St 1": "Main%20St%201", "10.0.0.7": "10%2E0%2E0%2E7", "a*b": "a*b", "c0": "c0"}
    with (
        Nats(tmp_path) as broker,
        Daemon(tmp_path, broker.start().url) as daemon,
        Subscriber(broker.port, "streamfesn/forecast/+") as watcher,
    ):
        daemon.start()
        broker.send([("streamfesn/traffic", [reading(name, START, 5) for name in levels])])
        for name, level in levels.items():
            assert wait_for(lambda: watcher.json(f"streamfesn/forecast/{level}"))["cell"] == name  # noqa: B023
        assert "WARNING" not in daemon.log


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_message_that_the_broker_hangs_up_on_harms_no_other(tmp_path, protocol):
    """Only the long name's forecast is over the limit, which 3.1.1 cannot state."""
    cells = [f"c{n}" for n in range(30)]
    with (
        Mosquitto(tmp_path, "max_packet_size 1000") as broker,
        Daemon(tmp_path, broker.start().url, f'protocol = "{protocol}"') as daemon,
    ):
        daemon.start()
        broker.send(singly([reading(name, START, 5) for name in (*cells[:10], "东" * 200, *cells[10:])]))
        daemon.await_metric("published_total", 30, kind="forecast")
        wait_for(lambda: "refuses what we publish" in daemon.get("/healthz")[1])
        assert "东东东" in daemon.get("/healthz")[1]
        wait_for(lambda: daemon.metric("outbox_messages") == 1)
        assert daemon.metric("broker_connected") == 1


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_broker_without_retained_messages_works_and_that_is_shown(tmp_path, protocol):
    with (
        Mosquitto(tmp_path, "retain_available false") as broker,
        Daemon(tmp_path, broker.start().url, f'protocol = "{protocol}"') as daemon,
        Subscriber(broker.port, "streamfesn/forecast/+") as watcher,
    ):
        daemon.start()
        broker.send(singly(history(2, 1)))
        wait_for(lambda: len(watcher.latest) == 2)
        assert "retains nothing" in troubles(daemon)
        assert daemon.get("/healthz")[0] == 200


@pytest.mark.parametrize("binary", [None, CONDA_MOSQUITTO], ids=["without a reason", "with one"])
def test_a_takeover_is_named_and_a_copy_can_have_its_own_session(tmp_path, binary):
    if binary and not binary.exists():
        pytest.skip("Mosquitto 2.0.20 comes from conda-forge")
    with (
        Mosquitto(tmp_path, binary=binary) as broker,
        Daemon(tmp_path / "original", broker.start().url) as original,
        Daemon(tmp_path / "twin", broker.url) as twin,
        Daemon(tmp_path / "copy", broker.url) as copy,
    ):
        original.start().cli("backup", tmp_path / "backup.tar")
        twin.cli("restore", tmp_path / "backup.tar")
        twin.spawn()
        wait_for(lambda: "taken over the session" in original.get("/healthz")[1])
        assert "--new-session" in original.log
        assert original.metric("session_takeovers_total") > 0
        twin.kill()

        copy.cli("restore", tmp_path / "backup.tar", "--new-session")
        copy.start()
        broker.send(singly(history(60, 10)))
        for daemon in (original, copy):
            daemon.await_metric("readings_total", 600, outcome="accepted")
        assert copy.metric("session_takeovers_total") == copy.metric("sessions_lost_total") == 0


def test_what_waited_in_the_queue_is_kept_at_qos_0_and_quarantined_without_a_time(tmp_path):
    with (
        Mosquitto(tmp_path, SHIPPED) as broker,
        Daemon(tmp_path, broker.start().url, 'protocol = "3.1.1"') as daemon,
        Subscriber(broker.port, "streamfesn/traffic/timed") as telegraf,
    ):
        daemon.start().stop()
        telegraf.publish("streamfesn/traffic/timed", {"ts": START, "value": 5}, qos=0)
        wait_for(lambda: telegraf.messages)
        broker.send((f"streamfesn/traffic/waited{n}", 5) for n in range(2500))  # over two windows
        daemon.start().await_metric("quarantined_messages", 2500)
        assert "queued by the broker" in json.loads(daemon.cli("quarantine", "2500").stdout)["reason"]
        assert "QoS 0" in troubles(daemon)
        assert daemon.metric("readings_total", outcome="accepted") == 1

        time.sleep(1)  # in which the queue is seen to be empty
        broker.send([("streamfesn/traffic/live", 5)])
        daemon.await_metric("readings_total", 2, outcome="accepted")


def test_of_several_nodes_one_that_answers_is_used(tmp_path):
    with Mosquitto(tmp_path / "a") as first, Mosquitto(tmp_path / "b") as second:
        nodes = f"mqtt://127.0.0.1:{free_port()},{first.start().url},{second.start().url}"
        with Daemon(tmp_path, nodes) as daemon:
            daemon.start()
            first.kill()
            wait_for(lambda: f"connected to {second.url}" in daemon.log and daemon.get("/readyz")[0] == 200)
            file = write_history(tmp_path / "history.csv", history(3, 2))
            assert "took them all" in cli("publish", file, "--broker", nodes).stderr


def test_publish_fails_if_an_offline_daemon_is_sent_more_than_a_stock_broker_keeps(tmp_path, broker, daemon):
    daemon.stop()
    (tmp_path / "amp.csv").write_text("label,s0,s1,s2\n" + "NF,1,2,3\n" * 1001)
    done = cli("publish", tmp_path / "amp.csv", "--broker", broker.url)
    assert done.returncode == 1 and "offline" in done.stderr and "1,000 messages" in done.stderr


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_publish_reports_what_the_daemon_did_and_fails_if_any_was_refused(tmp_path, broker, protocol):
    def publish(file):
        done = cli("publish", file, "--broker", broker.url, "--protocol", protocol)
        return done.returncode, done.stderr

    readings = history(50, 100)
    file = write_history(tmp_path / "history.csv", readings)
    too_high = sum(r["value"] > 300 for r in readings)
    assert 0 < too_high < len(readings)
    (tmp_path / "amp.csv").write_text("label,s0,s1,s2\nNF,1,2,3\nNF,1,2,4\n")
    assert publish(file)[0], "no daemon has ever run, so nothing keeps them"
    with Daemon(tmp_path, broker.url, "maximum = 300\nmax_circuits = 0") as daemon:
        daemon.start()
        status, said = publish(file)
        assert (status, f"refused {too_high:,} of them" in said, "outside 0 to 300" in said) == (
            1,
            True,
            True,
        )
        status, said = publish(tmp_path / "amp.csv")
        assert (status, "refused 2 of them" in said, "max_circuits" in said) == (1, True, True)
        assert daemon.metric("messages_total") == 1 + 2, "questions should not count"
        daemon.stop()
        status, said = publish(file)
        assert (status, "the daemon is offline" in said, "took" in said) == (0, True, False)
