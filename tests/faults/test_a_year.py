import json
import tracemalloc
from contextlib import closing

import msgspec
import pytest

from streamfesn.daemon import worker as worker_module
from streamfesn.daemon.store.folder import prepare
from streamfesn.daemon.worker import Worker
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.wire.message import Message
from tests.support.engine import readings


@pytest.mark.timeout(3600)
def test_memory_and_disk_stay_flat_over_a_simulated_year(tmp_path, monkeypatch, long):
    """Cells come and go, boards are tested, and alerts fire. The bounds are scaled down with the fleet."""
    cells, hours = (2000, 1) if long else (20, 24)
    monkeypatch.setattr(worker_module, "_JOURNAL_BYTES", cells * 20_000)
    monkeypatch.setattr("streamfesn.daemon.store.records.MOST_RECORDS", 400)
    monkeypatch.setattr("streamfesn.daemon.mqtt.receipts._REMEMBERED", 400)
    traffic = simulated_traffic(cells, 365 * 24)
    samples, labels, _ = simulated_responses(100, length=64)
    settings = EngineSettings(streams={"traffic": StreamSettings(alerts=AlertSettings(capacity=500))})
    settings = msgspec.structs.replace(
        settings, circuit=msgspec.structs.replace(settings.circuit, examples=200, remember=200)
    )
    prepare(tmp_path)
    memory, disk = [], []
    with closing(Worker(tmp_path, settings)) as worker:
        for hour in range(0, len(traffic), hours):
            if hour == 120 * 24:
                tracemalloc.start()
            now = START + (hour + hours) * 3600.0
            names = [f"renamed-{hour // 720}", *(f"c{cell}" for cell in range(1, cells))]
            batch = readings(traffic[hour : hour + hours], START + hour * 3600, names)
            messages = [Message("streamfesn/traffic", json.dumps(batch).encode(), now)]
            for board in range(hour, hour + min(hours, 4)):
                response = {
                    "id": str(board),
                    "samples": samples[board % 100].tolist(),
                    "label": labels[board % 100],
                }
                messages.append(Message("streamfesn/response/amp", json.dumps(response).encode(), now))
            worker.inbox.append(msgspec.msgpack.encode(messages), len(messages))
            worker.step()
            worker.tick(now)
            worker.step()
            with worker.ledger.transaction(durable=False):
                worker.ledger.unpost(id_ for id_, _ in worker.ledger.posted(0, 10**6))
            worker.tidy()
            if worker.snapshot_is_due:
                worker.snapshot()
            memory.append(tracemalloc.get_traced_memory()[0])
            disk.append(sum(path.stat().st_size for path in tmp_path.iterdir() if "wal" not in path.name))
        tracemalloc.stop()
        assert worker.failures == 0
        assert len(worker.engine.stream(None).fleet.names) <= cells + 4
    quarter = len(memory) // 4
    assert max(disk[-quarter:]) < 1.1 * max(disk[-2 * quarter : -quarter])
    assert min(memory[-quarter:]) < min(memory[-2 * quarter : -quarter]) + 1_000_000
