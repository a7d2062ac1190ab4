import csv
import io
import os
import pty
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from streamfesn.errors import InputError
from streamfesn.files.fields import guarded, unguarded
from streamfesn.sheets import formats
from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.wire.encode import iso

NAMES = ["north", '=1+1,"x"', "007", "'=quoted", "东湖"]
ROME = ZoneInfo("Europe/Rome")
END = int(datetime(2025, 10, 25, 20, tzinfo=ROME).timestamp())  # the clocks go back that night
TRAFFIC = simulated_traffic(len(NAMES), 240)


@pytest.fixture
def file(tmp_path):
    rows = [
        (guarded(name), iso(END - 3600 * (239 - t)), TRAFFIC[t, c])
        for t in range(240)
        for c, name in enumerate(NAMES)
    ]
    with (tmp_path / "traffic.csv").open("w", newline="", encoding="utf-8") as out:
        csv.writer(out).writerows([("cell", "ts", "value"), *rows])
    return tmp_path / "traffic.csv"


def run(*arguments):
    words = ["forecast", *map(str, arguments), "--timezone", "Europe/Rome"]
    result = CliRunner().invoke(build_app(), words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.reader(io.StringIO(result.stdout)))


def test_the_sheet_has_each_cells_next_hours_with_the_zones_offset(file):
    header, *rows = run(file)
    assert header == ["cell", "ts", "yhat", "lower", "upper"]
    assert [row[0] for row in rows[::24]] == [guarded(name) for name in sorted(NAMES)]
    times = [row[1] for row in rows[:24]]
    assert times[5:7] == ["2025-10-26T02:00:00+02:00", "2025-10-26T02:00:00+01:00"]
    assert [datetime.fromisoformat(t).timestamp() for t in times] == [END + 3600 * h for h in range(1, 25)]
    assert all(float(row[3]) < float(row[2]) < float(row[4]) for row in rows)


@pytest.mark.parametrize("flags", [[], ["--outlook", "--capacity", 3000]])
def test_every_format_holds_the_same_figures_names_and_times(file, tmp_path, flags):
    header, *rows = printed = run(file, *flags)
    for suffix in ("csv", "parquet", "XLSX"):
        assert run(file, *flags, "--out", tmp_path / f"out.{suffix}") == []
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())) == printed

    def typed(column, text):
        if column == "cell" or not text:
            return unguarded(text) or None
        return datetime.fromisoformat(text) if "T" in text else float(text)

    expected = [list(map(typed, header, row)) for row in rows]
    parquet = pl.read_parquet(tmp_path / "out.parquet")
    assert parquet.dtypes[1] == pl.Datetime("us", "Europe/Rome")
    assert [[v.isoformat() if isinstance(v, datetime) else v for v in row] for row in parquet.rows()] == [
        [v.isoformat() if isinstance(v, datetime) else v for v in row] for row in expected
    ]
    book = pl.read_excel(tmp_path / "out.XLSX", drop_empty_cols=False)
    assert book.columns == parquet.columns == header
    assert book.rows() == [
        tuple(v.replace(tzinfo=None) if isinstance(v, datetime) else v for v in row) for row in expected
    ]
    with zipfile.ZipFile(tmp_path / "out.XLSX") as parts:
        assert b"<f>" not in parts.read("xl/worksheets/sheet1.xml")
        assert b"+01:00" in parts.read("xl/styles.xml")


def test_only_cells_with_a_capacity_get_a_chance_and_a_sum_takes_no_default(file, tmp_path):
    (tmp_path / "groups.csv").write_text("cell,group\nnorth,site\n007,site\nnorth,listed\nnobody,empty\n")
    (tmp_path / "capacities.csv").write_text("cell,capacity\nnorth,1.25\nlisted,1000000\n")
    flags = [
        "--outlook",
        "--groups-file",
        tmp_path / "groups.csv",
        "--capacity-file",
        tmp_path / "capacities.csv",
    ]

    def last_columns(*more):
        return {row[0]: row[9:] for row in run(file, *flags, *more)[1:]}

    found = last_columns()
    assert "empty" not in found
    capacity, chance, *quiet = found["north"]
    assert (capacity, quiet) == ("1.25", ["", ""]) and float(chance) > 0.99
    assert found["listed"] == ["1000000.0", "0.0", "2025-10-25T21:00:00+02:00", "2025-10-26T20:00:00+01:00"]
    assert found["007"] == found["site"] == [""] * 4
    assert [last_columns("--capacity", 7)[name][0] for name in ("007", "site")] == ["7.0", ""]
    assert last_columns("--capacity", 7, "--rollup", "mean")["site"][0] == "7.0"


def test_an_announced_event_scales_its_hours_and_lifts_the_peak(file, tmp_path):
    windows = tmp_path / "windows.csv"
    windows.write_text("cell,start,end,kind,factor\nnorth,2025-10-26 15:00,2025-10-26 17:00,event,10\n")
    plain, scaled = (
        {row[1][11:13]: float(row[2]) for row in run(file, *more) if row[0] == "north"}
        for more in ([], ["--windows-file", windows])
    )
    assert [scaled[h] / plain[h] for h in ("14", "15", "16", "17")] == pytest.approx([1, 10, 10, 1], rel=1e-3)
    (row,) = (row for row in run(file, "--outlook", "--windows-file", windows) if row[0] == "north")
    assert 1 <= float(row[2]) / max(scaled.values()) < 1.2
    assert row[5][11:13] in ("15", "16")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "tomorrow.xls"], "must end in"),
        (["--out", "absent/tomorrow.csv"], "folder that exists"),
        (["--out", "traffic.csv"], "also an input"),
        (["--out", "groups.csv", "--groups-file", "groups.csv"], "also an input"),
        (["--groups-file", "groups.csv"], "has the name of a cell"),
        (["--quiet-share", "30"], "quiet_share"),
        (["--capacity", "-1"], "capacity"),
        (["--out", "kept.xlsx"], "a workbook holds 100 rows, not 120"),
    ],
)
def test_a_bad_request_is_refused_by_its_cause_and_overwrites_nothing(file, monkeypatch, flags, cause):
    monkeypatch.chdir(file.parent)
    monkeypatch.setattr(formats, "_WORKBOOK_ROWS", 100)
    file.with_name("groups.csv").write_text("cell,group\n007,north\n")
    file.with_name("kept.xlsx").write_text("yesterday's")
    before = {path: path.read_bytes() for path in file.parent.iterdir()}
    with pytest.raises(InputError, match=cause):
        run(file, *flags)
    assert {path: path.read_bytes() for path in file.parent.iterdir()} == before


def read_terminal(descriptor):
    shown = b""
    with suppress(OSError):  # that is how a terminal ends
        while part := os.read(descriptor, 65536):
            shown += part
    os.close(descriptor)
    return shown


def test_a_terminal_shows_a_progress_bar_that_stays_out_of_the_sheet(file):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "streamfesn", "forecast", file]
    with ThreadPoolExecutor() as pool:  # the bar would fill the terminal's buffer, were it not read
        shown = pool.submit(read_terminal, ours)
        done = subprocess.run(
            words, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
        )
        os.close(theirs)
    assert b"Learning" in shown.result()
    assert done.stdout.startswith(b"cell,ts,") and done.stdout.count(b"\n") == 1 + 24 * len(NAMES)
