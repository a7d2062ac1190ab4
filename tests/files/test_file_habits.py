"""One small history, as different tools and languages write it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from streamfesn.errors import InputError
from streamfesn.files.inspection import describe_traffic
from streamfesn.files.options import FileOptions
from streamfesn.files.sources import delimited
from streamfesn.files.waveforms.reader import holds_waveforms
from tests.support.files import hours, saved

HOUR = timedelta(hours=1)
TIMES = [datetime(2026, 3, 14, tzinfo=UTC) + n * HOUR for n in range(24)]
READINGS = [(cell, t, base + t.hour) for t in TIMES for cell, base in (("A1", 10.5), ("B2", 50.5))]
EXPECTED = [(cell, f"{t:%F %R}", value) for cell, t, value in READINGS]


def table(header, row, readings=READINGS):
    """In `row`, c is the cell, t the hour's start, e its end, east the start two zones east, v the value."""
    lines = (
        row.format(
            c=c, t=t, e=t + HOUR, east=t + 2 * HOUR, v=v, half="上下"[t.hour // 12], ap="ap"[t.hour // 12]
        )
        for c, t, v in readings
    )
    return "\n".join([header, *lines, ""])


def across(header, left, spelling):
    rows = [
        left.format(cell) + "".join(f",{v}" for c, _, v in READINGS if c == cell) for cell in ("A1", "B2")
    ]
    return "\n".join(
        [header + "".join(f",{t:{spelling}}" for t in TIMES) + ",Total", *(f"{r},9" for r in rows)]
    )


@pytest.mark.parametrize(
    "heading",
    [
        "window_end",
        "ROP End Time",
        "endTimestamp",
        "Time (period end)",
        "Intervallende",
        "Date de fin",
        "ENDTIME",
    ],
)
def test_a_heading_that_speaks_of_an_end_marks_the_end(heading, tmp_path):
    assert hours(saved(tmp_path, table(f"cell,{heading},value", "{c},{e:%F %R},{v}"))) == EXPECTED


@pytest.mark.parametrize("heading", ["Calendar time", "Send time", "Trend date", "Start-End"])
def test_other_headings_do_not(heading, tmp_path):
    assert hours(saved(tmp_path, table(f"cell,{heading},value", "{c},{t:%F %R},{v}"))) == EXPECTED


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("cell;time;value", "{c};{t:%d. Mär %Y %R} Uhr;{v}"),
        ("cell;time;value", "{c};{t:%d de marzo de %Y %I:%M} {ap}. m.;{v}"),
        ("cell;time;value", "{c};{t:%Y/%m/%d} {half}午 {t:%I:%M:%S};{v}"),
        ("cell;time;value", "{c};{t:%Y年%m月%d日 %H时%M分%S秒};{v}"),
        ("cell;time;value", "{c};{t:%b %d, %Y @ %T}.000;{v}"),
        ("cell;time;value", "{c};{east:%a %b %d %Y %T} GMT+0200 (Eastern European Standard Time);{v}"),
        ("Cellule;Date;Heure;Volume", "{c};{t:%d/%m/%Y;%Hh%M};{v}"),
        ("cell,hour_key,mb", "{c},{t:%Y%m%d%H},{v}"),
        ("cell,Date,Time,AM/PM,value", "{c},{t:%F,%I:%M,%p},{v}"),
        ("cell,INIT_TIME,TIME_OFFSET,mb", "{c},{east:%F %T},+02:00,{v}"),
        ("cell,ts,utc_offset,mb", "{c},{east:%Y%m%d%H%M},+2,{v}"),
        ("cell,ts,utc_offset,mb", "{c},{t:%FT%TZ},+02:00,{v}"),
        ("cell,Fecha inicio,Fecha fin,mb", "{c},{t:%F %R},{e:%F %R},{v}"),
        ("_start,_stop,_time,_value,cell", "2026-03-01T00:00:00Z,2026-03-20T00:00:00Z,{t:%FT%TZ},{v},{c}"),
        ("Time,Site,Serving Cell Name,MB", "{t:%F %R},S{c},{c},{v}"),
        ("Time,ManagedElement,E-UTRAN FDD Cell Name,MB", "{t:%F %R},77,{c},{v}"),
        ("cell,ts,dl_mb,capacity", '="{c}",{t:%F %R},{v},900'),
    ],
)
def test_each_spelling_gives_the_same_hours(header, row, tmp_path):
    assert hours(saved(tmp_path, table(header, row))) == EXPECTED


def test_the_time_at_which_rows_were_stored_does_not_replace_their_start(tmp_path):
    rows = "".join(f"c{n},2026-03-14 10:00,2026-03-14 11:07:1{n},5\n" for n in range(6))
    assert {ts for _, ts, _ in hours(saved(tmp_path, "cell,start,ts,value\n" + rows))} == {"2026-03-14 10:00"}


def test_minutes_lie_within_an_hour_numbered_from_one(tmp_path):
    rows = (f"{c},{t:%F},{t.hour + 1},{minute},{v / 2}\n" for c, t, v in READINGS for minute in (0, 30))
    assert hours(saved(tmp_path, "cell,date,hour,minute,value\n" + "".join(rows))) == EXPECTED


def test_inspect_says_that_the_hours_1_to_24_are_ends(tmp_path):
    path = saved(tmp_path, "date,hour,value\n" + "".join(f"2026-03-14,{n},5\n" for n in range(1, 25)))
    assert describe_traffic([path], FileOptions())["stamp"] == "end"


@pytest.mark.parametrize(
    "text",
    [
        across("Row Labels", "{}", "%F %R"),
        across("", "{}", "%F %R"),
        across("Cell,Date", "{},2026-03-14", "%R"),
    ],
    ids=["times", "no heading", "times of day"],
)
def test_times_may_run_across_the_header(text, tmp_path):
    assert hours(saved(tmp_path, text)) == EXPECTED
    assert not holds_waveforms(saved(tmp_path, text))


def test_merged_cells_stand_for_the_rows_below(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    by_cell = [(c if t == TIMES[0] else "", t, v) for c, t, v in sorted(READINGS)]
    assert hours(saved(tmp_path, table("Cell,Time,MB", "{c},{t:%F %R},{v}", by_cell) + ",,999\n")) == EXPECTED
    by_time = "".join(f"{ts if c == 'A1' else ''},{c},{v}\n" for c, ts, v in EXPECTED)
    assert hours(saved(tmp_path, "Time,Cell,MB\n" + by_time)) == EXPECTED


def test_nameless_sums_between_the_rows_are_no_merged_cells(tmp_path):
    summed = [row for c, t, v in READINGS for row in ((c, t, v), ("", t, 999))]
    assert hours(saved(tmp_path, table("Cell,Time,MB", "{c},{t:%F %R},{v}", summed))) == EXPECTED


def series_in(folder, spelling):
    for cell in ("A1", "B2"):
        own = [reading for reading in READINGS if reading[0] == cell]
        saved(folder, table("ts,value", "{t:%F %R},{v}", own), spelling.format(cell))


def test_a_partition_names_its_cell(tmp_path):
    series_in(tmp_path, "cell={}/part-0.csv")
    saved(tmp_path, "", "_SUCCESS")
    assert hours(tmp_path) == EXPECTED


def test_two_series_in_files_of_one_name_are_refused(tmp_path):
    series_in(tmp_path, "{}/traffic.csv")
    with pytest.raises(InputError, match=r"name it apart from .*B2"):
        hours(tmp_path)


@pytest.mark.parametrize(
    "metric",
    [
        "lte,antenna=7,host=edge bps=5 1773482400",
        json.dumps(
            {
                "name": "lte",
                "tags": {"antenna": "7", "host": "edge"},
                "fields": {"bps": 5},
                "timestamp": 1773482400,
            }
        ),
    ],
)
def test_a_metrics_only_tag_names_its_cell_as_over_mqtt(metric, tmp_path):
    assert hours(saved(tmp_path, metric + "\n")) == [("7", "2026-03-14 10:00", 5)]
