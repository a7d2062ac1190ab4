import json
from contextlib import closing

import pytest

from streamfesn.daemon.config import load_settings
from streamfesn.daemon.store.backup import restore
from streamfesn.daemon.store.records import Records, RecordSearch
from streamfesn.daemon.worker import Worker
from tests.fixtures.make_state import ARRIVAL, FIXTURES, board, hours, quarters
from tests.support.worker import work


@pytest.mark.parametrize("version", [1])
def test_a_state_of_each_released_format_opens_whole_and_goes_on(tmp_path, version):
    restore(FIXTURES / f"format-{version}.tar.xz", tmp_path)
    with closing(Worker(tmp_path, load_settings(FIXTURES / "state.toml").engine)) as worker:
        work(worker, [*hours(119, 121), *quarters(10, 12), board(41)], ARRIVAL)
        traffic, prb = worker.engine.stream(None), worker.engine.stream("prb")
        assert worker.failures == 0
        assert +traffic.readings == {"accepted": 242, "duplicate": 2, "rejected": 1}
        row = traffic.fleet.find("东/湖")
        assert traffic.fleet.history(row)[1].tolist() == [10 + hour % 24 for hour in range(121)]
        assert traffic.fleet.forecast([row]).yhat[0] == pytest.approx([11, 12, 13, 14], rel=0.1)
        assert prb.fleet.history(0)[1].tolist() == [41.5] * 3

        station = worker.engine.stations["amp"]
        assert (station.frozen, station.stats().examples) == (True, 41)
        tests = [record.test for record in Records(worker.ledger).find(RecordSearch("amp"))]
        assert (len(tests), sum(bool(test.example) for test in tests)) == (42, 41)
        assert (tests[-1].verdict.verdict, tests[-1].verdict.label) == ("known", "open")
        events = [message for _, message in worker.ledger.posted(0, 1000)]
        assert sum("/fault/" in event.topic for event in events) == 42
        alerts = [json.loads(event.payload) for event in events if "/alert/" in event.topic]
        assert [(alert["kind"], alert["state"]) for alert in alerts] == [("congestion", "firing")] * 2
        assert worker.ledger.quarantine_size() == 1
