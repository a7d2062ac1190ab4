import csv
import io

import polars as pl
import pytest

from tests.support.live import Daemon, Subscriber, cli, wait_for
from tests.support.traffic import history, write_history

CONFIG = """
timezone = "Asia/Tokyo"
capacity = 900
groups_file = "groups.csv"
metrics_cells = ["c2", "absent", 7]
"""


def test_the_daemons_sheet_is_the_files_and_agrees_with_its_messages_and_metrics(tmp_path, broker):
    readings = history(4, 12 * 24)
    file = write_history(tmp_path / "history.csv", readings)
    (tmp_path / "groups.csv").write_text("cell,group\nc0,site\nc1,site\n")
    with Daemon(tmp_path, broker.url, CONFIG) as daemon:
        daemon.start()
        assert cli("publish", file, "--broker", broker.url).returncode == 0
        daemon.await_metric("readings_total", len(readings))
        wait_for(lambda: daemon.metric("pending_cells") == daemon.metric("outbox_messages") == 0)

        asked = daemon.cli("forecast", "--outlook").stdout
        assert asked == cli("forecast", file, "--outlook", "--config", daemon.config).stdout
        assert daemon.cli("forecast", "--out", tmp_path / "sheet.parquet").returncode == 0
        assert "--horizon needs a history" in daemon.cli("forecast", "--horizon", "3").stderr

        sheet = pl.read_parquet(tmp_path / "sheet.parquet")
        outlooks = {row["cell"]: row for row in csv.DictReader(io.StringIO(asked))}
        assert sheet["ts"].dtype.time_zone == "Asia/Tokyo"
        with Subscriber(broker.port, "streamfesn/forecast/+") as late:
            for name in ("c2", "site"):
                wait_for(lambda: late.json(f"streamfesn/forecast/{name}"))  # noqa: B023
                message = late.json(f"streamfesn/forecast/{name}")
                assert sheet.filter(cell=name)["yhat"].to_list() == message["yhat"]
                assert daemon.metric("cell_forecast", cell=name) == pytest.approx(
                    message["yhat"][0], rel=1e-4
                )
                chance = daemon.metric("cell_congestion_probability", cell=name)
                assert (
                    chance
                    == message.get("congestion")
                    == (float(outlooks[name]["congestion"]) if name == "c2" else None)
                )
        assert daemon.metric("cell_reading", cell="site") == pytest.approx(
            readings[-4]["value"] + readings[-3]["value"]
        )
        assert daemon.metric("cell_peak", cell="c0") is None
        daemon.stop()
        assert "no daemon runs" in daemon.cli("forecast").stderr
