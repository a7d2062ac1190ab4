"""A stock broker drops most of a burst for an ordinary client, and says nothing."""

import pytest

from tests.support.live import CONDA_MOSQUITTO, Daemon, Mosquitto, Subscriber, blast, program, wait_for
from tests.support.traffic import history, singly


@pytest.mark.parametrize("build", ["debian", "2.0.20"])
def test_50_000_cells_at_once_lose_nothing_in_or_out(tmp_path, build):
    if build == "2.0.20" and not CONDA_MOSQUITTO.exists():
        pytest.skip("Mosquitto 2.0.20 comes from conda-forge")
    binary = CONDA_MOSQUITTO if build == "2.0.20" else program("mosquitto")
    with Mosquitto(tmp_path, binary=binary) as broker, Daemon(tmp_path, broker.start().url) as daemon:
        daemon.start()
        with Subscriber(broker.port, "streamfesn/forecast/+") as downstream:
            blast(broker.port, singly(history(50_000, 1)))
            daemon.await_metric("readings_total", 50_000, outcome="accepted")
            wait_for(lambda: len(downstream.latest) == 50_000, "every forecast")
        assert len(downstream.messages) == 50_000
