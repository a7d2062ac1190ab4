import json
import time

import pytest

from streamfesn.simulate.circuits import simulated_responses
from streamfesn.wire.encode import iso
from tests.support.brokers import Nats, RabbitCluster
from tests.support.live import Daemon, Mosquitto, Subscriber, cli, free_port, wait_for
from tests.support.traffic import history, same_forecast, singly, undisturbed, write_history


def write_waveforms(path, samples, labels):
    rows = [["label", *(f"s{i}" for i in range(samples.shape[1]))]]
    rows += [[label, *map(str, wave.round(4))] for label, wave in zip(labels, samples, strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


@pytest.fixture(
    params=["mosquitto", *(pytest.param(b, marks=pytest.mark.long) for b in ("nats", "rabbitmq"))]
)
def any_broker(request, tmp_path):
    folder = tmp_path / "broker"
    if request.param == "rabbitmq":
        with RabbitCluster(folder, 1) as cluster:
            yield cluster.start()[0]
    else:
        with (Nats if request.param == "nats" else Mosquitto)(folder) as broker:
            yield broker.start()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_history_and_responses_come_back_as_forecasts_and_labels_across_a_restart(
    tmp_path, any_broker, protocol
):
    broker = any_broker
    readings = history(10, 21 * 24)
    samples, labels, _ = simulated_responses(650, seed=3)

    def publish(file, *flags):
        done = cli("publish", file, "--broker", broker.url, *flags)
        assert done.returncode == 0, done.stderr

    with (
        Daemon(tmp_path, broker.url, f'protocol = "{protocol}"') as daemon,
        Subscriber(broker.port, "streamfesn/status", "streamfesn/fault/+") as watcher,
    ):
        daemon.start()
        wait_for(lambda: watcher.json("streamfesn/status") == {"state": "online"})
        publish(write_history(tmp_path / "first.csv", readings[:2505]))
        publish(write_waveforms(tmp_path / "biquad.csv", samples[:500], labels[:500]))
        assert daemon.stop() == 0
        wait_for(lambda: watcher.json("streamfesn/status") == {"state": "offline"})
        publish(write_history(tmp_path / "second.csv", readings[2505:]))
        daemon.start()
        test = write_waveforms(tmp_path / "test.csv", samples[500:], labels[500:])
        publish(test, "--circuit", "biquad", "--no-labels")

        wait_for(
            lambda: (watcher.json("streamfesn/fault/biquad") or {}).get("id", "").startswith("test.csv:150~")
        )
        faults = [json.loads(m.payload) for m in watcher.messages if "fault" in m.topic]
        assert len(faults) == 650
        assert (
            sum(f["label"] != label for f, label in zip(faults[500:], labels[500:], strict=True)) < 0.12 * 150
        )
        assert (
            daemon.metric("readings_total", outcome="accepted")
            == daemon.metric("readings_total")
            == len(readings)
        )
        assert daemon.metric("forecast_error", horizon="24") < daemon.metric("naive_error", horizon="24")
        wait_for(lambda: daemon.metric("outbox_messages") == 0)
        expected = undisturbed(readings)
        with Subscriber(broker.port, *expected) as late:  # RabbitMQ sends nothing retained for a wildcard
            for topic, forecast in expected.items():
                wait_for(lambda: same_forecast(late.json(topic), forecast), topic)  # noqa: B023
            assert all(message.retain for message in late.messages)


def test_bad_messages_are_reported_and_quarantined_and_harm_nothing(broker, daemon):
    good = {"ts": "2026-03-02T10:00:00Z", "value": 5}
    bad = [b"", b"\xff\xfe", b"[" * 100_000, b"x" * (33 << 20), {"ts": "2099-01-01T00:00:00Z", "value": 1}]
    names = {
        "SITE7/1": "SITE7%2F1",
        "a+b": "a%2Bb",
        "东湖_49": "东湖_49",
        "x\n\x00\uffff#": "x%0A%00%EF%BF%BF%23",
    }
    with Subscriber(broker.port, "streamfesn/forecast/+", "streamfesn/rejected") as watcher:
        broker.send([("streamfesn/traffic/bad", payload) for payload in bad])
        broker.send([("streamfesn/traffic", [good | {"cell": name} for name in names])])
        for name, level in names.items():
            assert wait_for(lambda: watcher.json(f"streamfesn/forecast/{level}"))["cell"] == name  # noqa: B023
        reports = [json.loads(m.payload) for m in watcher.messages if m.topic == "streamfesn/rejected"]
    assert [report["topic"] for report in reports] == ["streamfesn/traffic/bad"] * len(bad)
    assert daemon.metric("readings_total", outcome="rejected") == len(bad)
    listed = [json.loads(line) for line in daemon.cli("quarantine").stdout.splitlines()]
    assert [kept["reason"] for kept in listed] == [report["reason"] for report in reports]
    assert daemon.get("/healthz")[0] == 200


def test_a_quarantined_message_is_retried_after_the_setting_is_mended(tmp_path, broker):
    with Daemon(tmp_path, broker.url, "maximum = 100") as daemon:
        daemon.start()
        broker.send([("streamfesn/traffic/a", {"ts": "2026-03-02T10:00:00Z", "value": 500})])
        daemon.await_metric("quarantined_messages", 1)
        daemon.stop()
        daemon.config.write_text("maximum = 1000\nhorizon = 48\nbatch_forecasts = true")
        daemon.start()
        with Subscriber(broker.port, "streamfesn/forecasts") as watcher:
            assert daemon.cli("quarantine", "--retry").stdout == "1 returned to the inbox\n"
            (forecast,) = wait_for(lambda: watcher.json("streamfesn/forecasts"))
        assert len(forecast["yhat"]) == 48
        assert daemon.cli("quarantine").stdout == ""


def test_operators_commands_work_while_the_daemon_runs(tmp_path, broker, daemon):
    hour = int(time.time()) // 3600 * 3600
    samples, labels, _ = simulated_responses(1)
    with Subscriber(broker.port, "streamfesn/forecast/+") as watcher:
        broker.send(
            (
                f"streamfesn/traffic/{cell}",
                {"ts": iso(hour - 3600 * back), "value": 10 + back % 24, "capacity": 20},
            )
            for back in range(100, 0, -1)
            for cell in "abc"
        )
        broker.send(
            [("streamfesn/response/amp", {"id": "1", "samples": samples[0].tolist(), "label": labels[0]})]
        )
        daemon.await_metric("verdicts_total", 1)
        wait_for(lambda: all(watcher.json(f"streamfesn/forecast/{cell}") for cell in "abc"))
        assert len(json.loads(daemon.cli("top", "--json").stdout)["congestion"]) == 3
        assert "Nearest to congestion" in daemon.cli("top").stdout

        assert [
            daemon.cli(*order).stdout for order in (("reset", "a"), ("forget", "b"), ("freeze", "amp"))
        ] == ["done\n"] * 3
        wait_for(
            lambda: not watcher.json("streamfesn/forecast/a") and not watcher.json("streamfesn/forecast/b")
        )
    assert "there is no cell 'b'" in daemon.cli("forget", "b").stderr
    assert daemon.metric("cells") == 2
    assert "amp (frozen)" in daemon.cli("status").stdout

    assert daemon.cli("backup", tmp_path / "backup.tar").returncode == 0
    assert "in use" in daemon.cli("restore", tmp_path / "backup.tar").stderr
    daemon.kill()
    assert "holds a state already" in daemon.cli("restore", tmp_path / "backup.tar").stderr
    assert "no daemon runs" in daemon.cli("status").stderr
    with Daemon(tmp_path / "moved", broker.url) as moved:
        assert moved.cli("restore", tmp_path / "backup.tar").returncode == 0
        assert moved.cli("freeze", "amp", "--thaw").stdout.startswith("queued")
        moved.start().await_metric("readings_total", 300, outcome="accepted")
        wait_for(lambda: moved.metric("circuit_frozen") == 0)
        assert moved.metric("cells") == 2


def test_streams_keep_their_own_topics_horizons_and_bounds(tmp_path, broker):
    config = """
        [streams.prb]
        topics = ["telegraf/+/prb"]
        value = "utilisation"
        horizon = 6
        maximum = 100
        rollup = "mean"
    """
    start = 1_772_445_600
    with Daemon(tmp_path, broker.url, config) as daemon, Subscriber(broker.port, "streamfesn/#") as watcher:
        daemon.start()
        lines = [
            f"radio,cell=A1 utilisation={96 + i % 4},users=3i {start + 900 * i}000000000" for i in range(8)
        ]
        broker.send([("telegraf/edge/prb", line.encode()) for line in lines] + singly(history(1, 1)))
        topic = "streamfesn/streams/prb/forecast/A1"
        wait_for(lambda: (watcher.json(topic) or {}).get("origin") == iso(start + 3600))
        assert watcher.json(topic)["yhat"] == pytest.approx([97.5] * 6, rel=0.1)
        assert max(watcher.json(topic)["upper"]) <= 100
        assert len(wait_for(lambda: watcher.json("streamfesn/forecast/c0"))["yhat"]) == 24

        daemon.stop()
        daemon.config.write_text("")
        daemon.start()
        broker.send([("telegraf/edge/prb", lines[0].encode()), *singly(history(1, 2)[1:])])
        daemon.await_metric("stream_readings_total", 2, stream="traffic", outcome="accepted")
        assert daemon.metric("messages_total") == 10, "the old subscription should be gone"


def test_publish_says_why_nothing_can_arrive(tmp_path, broker):
    file = write_history(tmp_path / "history.csv", history(1, 3))
    assert "nothing is subscribed" in cli("publish", file, "--broker", broker.url).stderr
    assert "cannot connect" in cli("publish", file, "--broker", f"mqtt://127.0.0.1:{free_port()}").stderr
    assert cli("publish", file, "--dry-run").stdout == file.read_text()


def test_publish_reads_bare_times_in_the_zone_of_the_config(tmp_path):
    (tmp_path / "c.toml").write_text('timezone = "Asia/Tokyo"')
    (tmp_path / "h.csv").write_text("cell,ts,value\na,2026-03-02 19:00,1\n")
    command = ("publish", tmp_path / "h.csv", "--dry-run", "--config", tmp_path / "c.toml")
    assert "2026-03-02T10:00:00Z" in cli(*command).stdout
    assert "2026-03-02T19:00:00Z" in cli(*command, "--timezone", "UTC").stdout


def test_groups_and_windows_are_reloaded_and_a_cell_is_renamed(tmp_path, broker):
    groups, windows = tmp_path / "groups.csv", tmp_path / "windows.csv"
    groups.write_text("cell,group\n")
    windows.write_text("cell,start,end,kind,factor\n")
    config = f'groups_file = "{groups}"\nwindows_file = "{windows}"'
    hours = [{"cell": cell, "ts": 1_704_067_200 + 3600 * h, "value": 10} for h in range(72) for cell in "ab"]
    with (
        Daemon(tmp_path / "d", broker.url, config) as daemon,
        Subscriber(broker.port, "streamfesn/#") as seen,
    ):

        def await_forecast(cell, value):
            def first_hour():
                return (seen.json(f"streamfesn/forecast/{cell}") or {"yhat": [0]})["yhat"][0]

            wait_for(lambda: abs(first_hour() - value) < 0.5, f"{cell} to be forecast as {value}")

        daemon.start()
        broker.send([("streamfesn/traffic", hours)])
        await_forecast("a", 10)
        groups.write_text("cell,group\na,site\nb,site\nc,site\n")
        windows.write_text("cell,start,end,kind,factor\na,2024-01-04 00:00,02:00,event,3\n")
        reloaded = daemon.cli("reload")
        assert (
            reloaded.stdout == "done\n"
            and "groups file that have no reading: 1 (first: 'c')" in reloaded.stderr
        )
        await_forecast("site", 40)

        for text, cause in (
            ("cell,group\na,site\n,site\n", "line 3"),
            ("cell,group\na,b\n", "name of a cell"),
        ):
            groups.write_text(text)
            refused = daemon.cli("reload")
            assert refused.returncode == 2 and cause in refused.stderr
        assert "windows file" in daemon.cli("rename", "a", "c").stderr
        groups.write_text("cell,group\nb,site\nc,site\n")
        windows.write_text("cell,start,end,kind,factor\n")
        assert daemon.cli("reload").stdout == "done\n"
        assert daemon.cli("rename", "a", "c").stdout == "done\n"
        await_forecast("c", 10)
        await_forecast("site", 20)
        assert seen.json("streamfesn/forecast/a") is None


def test_a_wrong_upload_is_put_right_by_publishing_the_right_column_again(tmp_path, broker, daemon):
    readings = history(3, 10 * 24)
    file = tmp_path / "both.csv"
    rows = (f"{r['cell']},{r['ts']},{r['value']},{r['value'] / 10}\n" for r in readings)
    file.write_text("cell,ts,dl,ul\n" + "".join(rows))
    totals = []
    for count, column in enumerate(("dl", "ul", "dl"), 1):
        assert cli("publish", file, "--broker", broker.url, "--value", column).returncode == 0
        daemon.await_metric("readings_total", count * len(readings))
        wait_for(lambda: daemon.metric("pending_cells") == daemon.metric("outbox_messages") == 0)
        with Subscriber(broker.port, "streamfesn/forecast/c0") as late:
            totals.append(sum(wait_for(lambda: late.json("streamfesn/forecast/c0"))["yhat"]))
    assert totals[1:] == pytest.approx([totals[0] / 10, totals[0]], rel=0.02)
