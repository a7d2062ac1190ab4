import os

import pytest
from hypothesis import settings

from tests.support.live import Daemon, Mosquitto

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as mosquitto:
        yield mosquitto.start()


@pytest.fixture
def daemon(tmp_path, broker):
    with Daemon(tmp_path / "daemon", broker.url) as running:
        yield running.start()


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the fault tests at full length")


@pytest.fixture
def long(request):
    return request.config.getoption("--long")
