import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.files.csv_out import write_csv, write_readings
from streamfesn.files.fields import guarded, unguarded
from streamfesn.files.forecast_csv import forecast_rows, name_fields
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.traffic.fleet import Forecasts
from streamfesn.wire.lines import Picked
from streamfesn.wire.records import Readings
from tests.support.files import saved


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", '=",",\n'])
def test_no_name_becomes_a_formula_and_numbers_stay_numbers(name):
    by_row, readings = io.StringIO(), io.StringIO()
    first, numbers = np.zeros(1, np.int32), np.array([-1.5])
    write_csv(by_row, ["cell", "x"], [(name, -1.5)])
    write_readings(readings, Readings([name], first, np.array([0]), numbers))
    forecasts = Forecasts(np.array([0]), *[numbers[None]] * 3)
    sheet = bytes(forecast_rows(Picked(name_fields([name]), first), forecasts, "UTC", (None, None)))
    for text in (by_row.getvalue(), readings.getvalue(), "header\n" + sheet.decode()):
        _, row = csv.reader(io.StringIO(text, newline=""))
        assert (row[0], row[-1]) == (f"'{name}", "-1.5")


@given(st.text("'=+- a"))
def test_the_guard_can_be_undone(name):
    assert unguarded(guarded(name)) == name


def test_written_readings_read_back_the_same(tmp_path):
    names = ["-1", "007", "=cmd()", 'a,"b"', "东湖"]
    ts = np.full(5, 1773482400)
    written = Readings(names, np.arange(5, dtype=np.int32), ts, np.array([0, 1.234, 1e-7, 1e15, 1 / 3]))
    text = io.StringIO()
    write_readings(text, written)
    assert text.getvalue().startswith("cell,ts,value\n'-1,2026-03-14T10:00:00Z,0.0\n")
    read = read_traffic([saved(tmp_path, text.getvalue())])
    assert (read.names, read.ts.tolist(), read.value.tolist()) == (names, ts.tolist(), written.value.tolist())
