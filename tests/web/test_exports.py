"""The whole fleet's forecasts and outlooks over HTTP, and into a real InfluxDB."""

import csv
import io
import json
import os
import re
import subprocess
from datetime import datetime
from http.client import IncompleteRead
from urllib.parse import unquote, urlencode
from urllib.request import urlopen

import pytest

from streamfesn.daemon.http import exports
from streamfesn.files.fields import unguarded
from streamfesn.sheets import rows as sheet
from streamfesn.simulate.fleet import START, simulated_traffic
from tests.support.engine import Rig, readings
from tests.support.live import ROOT, Process, free_port, get, program
from tests.web.support import HOSTILE

RECIPE = ROOT / "deploy/influxdb"
NAMES = [*HOSTILE, "=1+1", "a b,c=d", "end\\", "a\\,b\\\\c\\d", "x yhat=1 1\nstreamfesn,cell=forged", "%5C"]
TRAFFIC = simulated_traffic(len(NAMES), 72).round(2)


@pytest.fixture
def named(site):
    rig = Rig(timezone="Asia/Kolkata")
    rig.traffic([r | {"capacity": 900} for r in readings(TRAFFIC, START + 1800, NAMES)])
    site.serve(rig)
    return rig


def table(site, endpoint, **query):
    status, body = site.get(endpoint, **query)
    assert status == 200, body
    return list(csv.DictReader(io.StringIO(body, newline="")))


def test_the_csv_holds_what_was_published_with_local_times_and_names_as_text(site, named):
    found = table(site, "forecasts")
    assert [unguarded(row["cell"]) for row in found[::24]] == sorted(NAMES)
    assert "'=1+1" in {row["cell"] for row in found}
    assert [row["ts"] for row in found[:2]] == ["2024-01-04T06:00:00+05:30", "2024-01-04T07:00:00+05:30"]
    for name in NAMES:
        own = [row for row in found if unguarded(row["cell"]) == name]
        for key in ("yhat", "lower", "upper"):
            assert [float(row[key]) for row in own] == named.forecast(name)[key]


def test_the_outlooks_the_messages_and_the_ranking_give_one_chance(site, named):
    ranked = {cell["cell"]: cell for cell in site.api("ranking", count=99)["congestion"]}
    found = table(site, "outlooks")
    assert len(found) == len(NAMES) and any(row["quiet_start"] for row in found)
    for row in found:
        message, entry = named.forecast(name := unguarded(row["cell"])), ranked[name]
        assert float(row["congestion"]) == message["congestion"] == entry["probability"]
        assert float(row["peak"]) == pytest.approx(entry["peak"], rel=1e-4)
        for key in ("quiet_start", "quiet_end"):
            assert (row[key] and datetime.fromisoformat(row[key])) == (
                datetime.fromisoformat(message[key]) if message[key] else ""
            )


def test_the_engine_goes_on_between_slices_and_a_cell_forgotten_meanwhile_is_left_out(
    site, named, monkeypatch
):
    monkeypatch.setattr(sheet, "_HOURS_A_SLICE", 24)
    chunks = exports.forecasts(site.view, {}).chunks
    taken = [next(chunks), next(chunks)]
    assert not site.view.worker.lock.locked()
    named.command("forget", "constructor")
    named.traffic(readings(TRAFFIC[:1, :1], START + 1800, ["in its row"]))
    found = csv.DictReader(io.StringIO(b"".join([*taken, *chunks]).decode(), newline=""))
    assert {unguarded(row["cell"]) for row in found} == set(NAMES) - {"constructor"}


def test_a_stream_that_breaks_off_does_not_pass_for_whole(site, named, monkeypatch):
    monkeypatch.setattr(sheet.Slice, "csv", lambda *_: 1 / 0)
    with urlopen(f"{site.url}/api/forecasts") as reply, pytest.raises(IncompleteRead):
        reply.read()


def test_an_empty_stream_is_a_header_and_a_bad_query_is_refused(site):
    site.serve(Rig())
    assert site.get("forecasts") == (200, "cell,ts,yhat,lower,upper\n")
    assert site.get("forecasts", format="influx") == (200, "")
    for query in ({"format": "xml"}, {"stream": "none"}, {"actuals": 3}, {"format": "influx", "actuals": -1}):
        status, body = site.get("forecasts", **query)
        assert status == 400 and list(query)[-1] in body


class InfluxDB(Process):
    def __init__(self, folder):
        self.url = f"http://127.0.0.1:{free_port()}"
        (folder / "influxdb.conf").write_text(
            f'reporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
            f'[http]\nbind-address = "{self.url.removeprefix("http://")}"\n'
        )
        super().__init__([program("influxd"), "-config", folder / "influxdb.conf"], folder / "influxdb.log")

    def start(self):
        return self.spawn()._started(lambda: get(f"{self.url}/ping")[0] == 204, "InfluxDB")

    def query(self, text):
        with urlopen(
            f"{self.url}/query", urlencode({"db": "streamfesn", "epoch": "s", "q": text}).encode()
        ) as reply:
            (result,) = json.load(reply)["results"]
        assert "error" not in result, result
        return result.get("series", [{}])[0].get("values")


def test_the_recipe_fills_a_real_database_and_the_panel_reads_a_cell_back(site, named, tmp_path):
    dashboard = json.loads((RECIPE / "forecast-dashboard.json").read_text())
    streams, cells = (variable["query"] for variable in dashboard["templating"]["list"][1:])
    panel = dashboard["panels"][0]["targets"][0]["query"].replace("$timeFilter", "time > 0")
    with InfluxDB(tmp_path) as database:
        database.start().query("CREATE DATABASE streamfesn")
        load = [RECIPE / "load-forecasts.sh", f"{database.url}/write?db=streamfesn", site.url]
        direct = os.environ | {"no_proxy": "127.0.0.1"}
        subprocess.run(load, check=True, env=direct)
        assert subprocess.run([*load, "none"], capture_output=True, env=direct).returncode
        assert database.query(streams) == [["stream", "traffic"]]
        tags = [tag for _, tag in database.query(cells.replace("${stream:regex}", "traffic"))]
        by_name = {tag if tag in NAMES[:-1] else unquote(tag): tag for tag in tags}
        assert by_name.keys() == set(NAMES)

        for cell in (6, NAMES.index("a b,c=d")):
            pattern = re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", by_name[NAMES[cell]])
            found = database.query(
                panel.replace("${stream:regex}", "traffic").replace("${cell:regex}", pattern)
            )
            times, actual, *bands = map(list, zip(*found, strict=True))
            assert times == [START + 1800 + 3600 * hour for hour in range(72 - 25, 72 + 24)]
            assert actual == [*TRAFFIC[-25:, cell], *[None] * 24]
            assert bands == [
                [None] * 25 + named.forecast(NAMES[cell])[key] for key in ("yhat", "lower", "upper")
            ]
