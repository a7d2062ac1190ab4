"""A stock broker drops most of a burst for an ordinary client, and says nothing."""

import sys

import pytest

from tests.support.live import CONDA_MOSQUITTO, Daemon, Mosquitto, Process, blast, program, wait_for
from tests.support.traffic import history, singly

# In a process of its own, since a pause of half a second in this one's collector would overflow its queue.
ORDINARY_SUBSCRIBER = """
import sys
import paho.mqtt.client as mqtt

client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("streamfesn/forecast/+", qos=1)
client.on_subscribe = lambda *_: print("subscribed", flush=True)
client.on_message = lambda _client, _data, message: print(message.topic, flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
"""


@pytest.mark.parametrize("build", ["debian", "2.0.20"])
def test_50_000_cells_at_once_lose_nothing_in_or_out(tmp_path, build):
    if build == "2.0.20" and not CONDA_MOSQUITTO.exists():
        pytest.skip("Mosquitto 2.0.20 comes from conda-forge")
    binary = CONDA_MOSQUITTO if build == "2.0.20" else program("mosquitto")
    with (
        Mosquitto(tmp_path, binary=binary) as broker,
        Daemon(tmp_path, broker.start().url) as daemon,
        Process(
            [sys.executable, "-c", ORDINARY_SUBSCRIBER, str(broker.port)], tmp_path / "out"
        ) as downstream,
    ):
        daemon.start()
        downstream.spawn()
        wait_for(lambda: downstream.log)
        blast(broker.port, singly(history(50_000, 1)))
        daemon.await_metric("readings_total", 50_000, outcome="accepted")
        wait_for(lambda: downstream.log.count("\n") > 50_000, "every forecast")
        assert sorted(downstream.log.split()[1:]) == sorted(
            f"streamfesn/forecast/c{c}" for c in range(50_000)
        )
