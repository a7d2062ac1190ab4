"""From the designer's netlist to the repair desk's records, against real Mosquitto and ngspice."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamfesn.files.waveforms.reader import read_waveforms
from tests.cli.test_circuit_commands import rows_of, run
from tests.simulate.test_spice import NETLISTS
from tests.support.live import ROOT, Daemon, Mosquitto, cli, wait_for

AMPLIFIER = [NETLISTS / "exported/kicad.cir", "--node", "/OUT", "--tolerance", "R=1%", "--tolerance", "C=5%"]
SCRIPT = re.search(r"```bash\n(.*?)```", (ROOT / "docs/test-line.md").read_text(), re.DOTALL)[1]


def as_a_scope_saves_it(path, board):
    rows = (f"{n / board.rate_hz:.6e},{volts:.5f}\n" for n, volts in enumerate(board.samples))
    path.write_text("Time,CH1\n" + "".join(rows))
    return path


def ask(broker, topic, payload, response_topic="streamfesn/reply/desk", answered=True):
    """As any MQTT 5 client would."""
    heard, client = [], mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    properties = Properties(PacketTypes.PUBLISH)
    properties.ResponseTopic, properties.CorrelationData = response_topic, b"\xff\x00 42"
    client.on_message = lambda _c, _u, message: heard.append(message)
    client.connect("127.0.0.1", broker.port)
    client.subscribe(response_topic, 1)
    sent = client.publish(topic, json.dumps(payload), 1, properties=properties)
    wait_for(lambda: client.loop(0.05) or (heard if answered else sent.is_published()), "an answer")
    client.disconnect()
    if not answered:
        return None
    assert heard[0].properties.CorrelationData == b"\xff\x00 42"
    return json.loads(heard[0].payload)


def results(state, *flags):
    return rows_of(run("results", "amp", "--state-dir", state, *flags))


def test_a_line_from_its_netlist_to_its_records_and_a_second_station(tmp_path, broker, daemon):
    def station(serial, capture):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "STREAMFESN_BROKER": broker.url}
        command = ["bash", "-c", SCRIPT, "station.sh", serial, capture]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    faults = ["--fault", "R3_high R3=+20%..+100%", "--fault", "C1_low C1=-50%"]
    run("simulate", *AMPLIFIER, *faults, "-o", tmp_path / "amp.csv")
    run("publish", tmp_path / "amp.csv", "--circuit", "amp", "--broker", broker.url)
    daemon.await_metric("circuit_examples", 150)
    faults = ["--fault", "worn R3=+50%", "--fault", "new C2=-80%", "--gain", "1%", "--noise", 1.5]
    run("simulate", *AMPLIFIER, *faults, "--count", 1, "--seed", 1, "-o", tmp_path / "boards.csv")
    boards = {board.label: board for board in read_waveforms(tmp_path / "boards.csv")}
    files = {name: as_a_scope_saves_it(tmp_path / f"{name}.csv", board) for name, board in boards.items()}

    assert len(SCRIPT.splitlines()) == 10
    tests = [station(*test) for test in [("SN1", files["NF"]), ("SN2", files["worn"]), ("SN3", files["new"])]]
    assert [test.returncode for test in tests] == [0, 1, 1], tests
    worn = json.loads(tests[1].stdout.partition("desk: ")[2])
    assert (worn["label"], worn["part"], worn["size"]) == ("R3_high", "R3", pytest.approx(1.5, rel=0.15))
    assert station("SN3", files["NF"]).stdout == "SN3: pass\n"
    assert daemon.metric("first_pass_yield_ratio") == pytest.approx(1 / 3)
    assert daemon.metric("commonest_fault_boards", fault="R3_high") == 1

    daemon.kill()
    daemon.start()
    assert ask(broker, "streamfesn/label/amp", {"id": "SN3", "label": "C2_low"})["outcome"] == "learned"
    refusal = ask(broker, "streamfesn/response/amp", {"id": "SN4", "samples": []})
    assert (refusal["id"], refusal["verdict"]) == ("SN4", "refused")
    rows = results(daemon.state, "--id", "SN3", "--samples")
    assert list(rows[0])[:6] == ["id", "test", "ts", "pass", "verdict", "label"]
    assert [(r["test"], r["pass"], r["truth"]) for r in rows] == [("1", "false", "C2_low"), ("2", "true", "")]
    assert json.loads(rows[0]["capture"])["samples"] == pytest.approx(boards["new"].samples, abs=1e-4)
    assert "station" in json.loads(rows[0]["meta"])
    assert [row["id"] for row in results(daemon.state, "--failed", "--since", "1h")][-2:] == ["SN2", "SN3"]
    run("backup", tmp_path / "backup.tar", "--state-dir", daemon.state)
    run("restore", tmp_path / "backup.tar", "--state-dir", tmp_path / "restored")
    assert results(tmp_path / "restored", "--id", "SN3", "--samples") == rows

    run("model", "export", "amp", tmp_path / "amp.model", "--state-dir", daemon.state)
    with Mosquitto(tmp_path / "other") as other, Daemon(tmp_path / "second", other.url) as second:
        other.start(), second.start()
        run("model", "import", "amp", tmp_path / "amp.model", "--state-dir", second.state)
        for name, board in boards.items():
            request = {"id": name, "samples": board.samples.tolist(), "rate_hz": board.rate_hz}
            here, there = (ask(each, "streamfesn/response/amp", request) for each in (broker, other))
            assert here | {"ts": None} == there | {"ts": None}
            (offline,) = rows_of(run("classify", "--model", tmp_path / "amp.model", files[name]))
            assert (offline["label"], offline["pass"]) == (here["label"] or "", json.dumps(here["pass"]))

        second.stop()
        silence = cli("test", files["NF"], "--circuit", "amp", "--broker", other.url, "--timeout", 0.5)
        assert (silence.returncode, silence.stdout) == (2, "") and "no verdict" in silence.stderr
    refused = cli(
        "test", files["NF"], "--circuit", "amp", "--broker", broker.url, "--meta", "a=" + "x" * 5000
    )
    assert refused.returncode == 2 and "refused" in refused.stderr
    assert run("unlabel", "amp", "--since", rows[1]["ts"], "--state-dir", daemon.state).startswith("done: 1 ")
    assert daemon.metric("circuit_examples") == 150


def test_captures_saved_under_one_name_are_separate_boards_and_a_stated_rate_counts(tmp_path, broker, daemon):
    verdicts = []
    for slope in (0.01, 0.02):
        (tmp_path / "scope.csv").write_text("".join(f"{n * slope:.2f},{n % 7}\n" for n in range(50)))
        tested = cli(
            "test", tmp_path / "scope.csv", "--circuit", "amp", "--broker", broker.url, "--rate", 1e6
        )
        verdicts.append(json.loads(tested.stdout))
    assert [verdict["test"] for verdict in verdicts] == [1, 1]
    capture = json.loads(results(daemon.state, "--id", verdicts[0]["id"], "--samples")[0]["capture"])
    assert (len(capture["samples"]), capture["rate_hz"]) == (2, 1e6)  # the ramp is a probe, and not the time


def test_a_reply_that_the_broker_denies_holds_nothing_up(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite streamfesn/#\n")
    (tmp_path / "board.csv").write_text("id,s0,s1,s2\nSN1,1,2,3\n")
    with (
        Mosquitto(tmp_path / "broker", f"acl_file {tmp_path / 'acl'}") as broker,
        Daemon(tmp_path / "daemon", broker.url) as daemon,
    ):
        broker.start(), daemon.start()
        ask(broker, "streamfesn/response/amp", {"id": 1, "samples": [1, 2, 3]}, "elsewhere", answered=False)
        wait_for(lambda: "refused a reply" in daemon.log, "the denial to be logged")
        flags = ["--circuit", "amp", "--broker", broker.url, "--protocol", "3.1.1"]
        tested = cli("test", tmp_path / "board.csv", *flags)
        assert (tested.returncode, json.loads(tested.stdout)["verdict"]) == (2, "untrained")
        assert "'amp' is not trained" in tested.stderr
        wait_for(lambda: daemon.metric("outbox_messages") == 0, "an empty outbox")
        assert daemon.get("/healthz")[0] == 200
