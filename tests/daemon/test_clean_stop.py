import sys

from tests.support.live import Daemon
from tests.support.traffic import history, singly
from tests.support.worker import stored_rows


def test_a_stop_just_after_a_tick_leaves_nothing_to_replay(tmp_path, broker):
    ticking = (
        "from streamfesn import cli; from streamfesn.daemon import service;"
        "service._TICK_EVERY = service._TICK_AFTER_AN_HOUR = service._REPORT_EVERY = 0; cli.main()"
    )
    with Daemon(tmp_path, broker.url, program=[sys.executable, "-c", ticking]) as daemon:
        daemon.start()
        broker.send(singly(history(2, 1)))
        daemon.await_metric("published_total", 2, kind="forecast")
        assert daemon.stop() == 0
        assert stored_rows(daemon.state)["journal"] == []
