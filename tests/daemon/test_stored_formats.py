import json
from contextlib import closing

import pytest

from streamfesn.daemon.config import load_settings
from streamfesn.daemon.store.backup import restore
from streamfesn.daemon.store.records import Records, RecordSearch
from streamfesn.daemon.worker import Worker
from streamfesn.state import FORMAT
from tests.fixtures.make_state import ARRIVAL, FIXTURES, SETTINGS, board, hours, planned, probed, quarters
from tests.support.worker import work


def restored(folder, version):
    restore(FIXTURES / f"format-{version}.tar.xz", folder)
    return closing(Worker(folder, load_settings(SETTINGS[version]).engine))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_state_of_each_format_opens_whole_and_goes_on(tmp_path, version):
    with restored(tmp_path, version) as worker:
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
        assert sum("/fault/amp" in event.topic for event in events) == 42
        alerts = [json.loads(event.payload) for event in events if "/alert/" in event.topic]
        assert [(alert["kind"], alert["state"]) for alert in alerts] == [("congestion", "firing")] * 2
        assert worker.ledger.quarantine_size() == 1


def test_a_state_of_format_2_keeps_its_groups_announced_hours_and_records(tmp_path):
    with restored(tmp_path, 2) as worker:
        late = ("streamfesn/label/probed", {"id": "SN2", "label": "NF"})
        work(worker, [*planned(110, 112), probed(3), late], ARRIVAL)
        assert worker.failures == 0
        fleet = worker.engine.stream("planned").fleet
        hidden = {name: fleet.hidden(fleet.find(name)).nonzero()[0].tolist() for name in ("x", "y")}
        assert hidden == {"x": [90, 91], "y": [95]}
        sums = fleet.history(fleet.find("site"))[1]
        assert sums[[0, 89, 105, 111]].tolist() == [110 + 2 * (hour % 24) for hour in (0, 89, 105, 111)]

        tests = {r.test.verdict.id: r.test for r in Records(worker.ledger).find(RecordSearch("probed"))}
        assert {id: test.label for id, test in tests.items()} == {"SN1": "R1_high", "SN2": "NF", "SN3": "NF"}
        first = tests["SN1"]
        assert (first.part, first.size, json.loads(first.verdict.meta)) == ("R1", 1.5, {"lot": "7"})
        assert worker.engine.stations["probed"].stats().examples == 3
