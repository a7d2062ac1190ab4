"""`streamfesn inspect`, and through it the right reading of every sample."""

import json

import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from tests.support.files import SAMPLES, saved

EXPECTED = json.loads((SAMPLES / "expected.json").read_text("utf-8"))
EXPECTED["zte_gbk.csv"]["field"] = "空口下行用户面流量（MByte）_1"
del EXPECTED["telegraf_field_layout.txt"]  # a message, timed by its arrival


def inspect(*arguments):
    result = CliRunner().invoke(build_app(), ["inspect", *map(str, arguments)], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "rows" in EXPECTED[name]])
def test_a_traffic_sample_gives_its_readings(name):
    expected = EXPECTED[name]
    flags = {"zone": "--timezone", "field": "--value", "encoding": "--encoding"}
    shown = inspect(
        SAMPLES / name, *(f"{flag}={expected[key]}" for key, flag in flags.items() if key in expected)
    )
    assert shown["first_readings"] == [
        {k: v for k, v in row.items() if k != "note"} for row in expected["rows"]
    ]
    assert shown["period_s"] == expected.get("period_s", 3600)
    if "hourly_sum" in expected:
        sums = {cell: value for cell, value in expected["hourly_sum"].items() if value is not None}
        assert {hour["cell"]: hour["value"] for hour in shown["first_hours"]} == sums


@pytest.mark.parametrize("name", [name for name in EXPECTED if "samples" in EXPECTED[name]])
def test_a_waveform_sample_gives_its_samples(name):
    expected, shown = EXPECTED[name], inspect(SAMPLES / name)
    assert len(shown["samples"]) == expected["samples"]
    assert shown["samples"] == expected.get("values", shown["samples"])
    assert all(shown[key] == expected[key] for key in ("rate_hz", "t0_s", "span_s") if key in expected)
    assert shown["channel"] == (
        "2" if name == "ngspice_wrdata.txt" else expected["channel"]
    )  # it has no names


def test_columns_span_gaps_and_skipped_rows_are_shown(tmp_path):
    rows = [f"A,2026-03-14 {hour}:00,{value}" for hour, value in [(10, 1), (11, -1), (13, 2)]]
    path = saved(tmp_path, "\n".join(["Cell,Time,MB", *rows, "Total,,2"]))
    shown = inspect(path)
    assert shown["columns"] == {"cell": ["Cell"], "time": ["Time"], "value": ["MB"]}
    assert (shown["cells"], shown["hours"]) == (1, 2)
    assert shown["span"] == {"first": "2026-03-14T10:00:00Z", "last": "2026-03-14T13:00:00Z"}
    assert shown["gaps"]["longest"] == [{"cell": "A", "from": "2026-03-14T11:00:00Z", "hours": 2}]
    assert [(skip["count"], skip["first"]) for skip in shown["skipped"]] == [
        (1, f"{path}, row 5"),
        (1, f"{path}, row 3, column 'MB'"),
    ]
