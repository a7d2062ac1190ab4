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


def pytest_configure(config):
    config.addinivalue_line("markers", "long: has no short form, and so runs only with --long")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test fails, since what it guards would go unguarded in silence."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip. {report.longrepr[2]}"
    return report


@pytest.fixture
def long(request):
    return request.config.getoption("--long")
