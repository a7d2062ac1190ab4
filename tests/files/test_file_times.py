"""Times in traffic files: their spellings, clock changes, and periods shorter than an hour."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamfesn.errors import InputError
from tests.support.files import hours, saved

T = "2026-03-14 13:00"


@pytest.mark.parametrize(
    ("header", "text"),
    [
        *(
            ("time", text)
            for text in [
                "2026-03-14T13:00:00.000Z",
                "2026-03-14 14:00+01",
                "2026-03-14T08:00:00-0500",
                "2026-03-14T15:00:00.000+02:00:00",
                "2026-03-14 13:00:00 UTC",
                "2026-03-14 21:00 GMT+8",
                "2026/3/14 13:00",
                "2026-03-14 13",
                "14/03/2026 13:00",
                "14.03.2026 13.00",
                "3/14/2026 1:00:00 PM",
                "3/14/26 13:00",
                "14-MAR-26 01.00.00.000000 PM",
                "14 March 2026 13:00",
                "Sat, 14 Mar 2026 13:00:00 GMT",
                "Mar 14, 2026 1 pm",
                "2026年3月14日 13时",
                "2026031413",
                "202603141300",
                "20260314130000Z",
                "20260314T130000",
                "1773493200",
                "1773493200.25",
                "2026-03-14T13:00:00.412Z",
                "1773493200000",
                "1773493200000000000",
                "46095.541667",
                "46095,541667",
            ]
        ),
        ("Time (UTC+2)", "2026-03-14 15:00"),
        ("End Time", "2026-03-14 14:00"),
        ("date;time", "14/03/2026;13:00:00"),
        ("date;time", "14/03/2026;1:00 PM"),
        ("date;time", "14/03/2026;13:00-14:00"),
        ("date;time", "20260314;1300"),
        ("date;time", "14.03.2026;13.00"),
        ("date;hour", "2026-03-14;1.3e+01"),
        ("date;time", "46095;0.5416666667"),
        ("date;hour;minute", "2026-03-14;13;0"),
        ("date;start;end", "2026-03-14;13:00;14:00"),
        ("year;month;day;hour", "2026;3;14;13"),
        ("time;timezone", "2026-03-14 14:00;+01:00"),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_hour(header, text, tmp_path):
    assert hours(saved(tmp_path, f"cell;{header};value\nA;{text};5\n")) == [("A", T, 5)]


def test_an_unclear_date_order_is_asked_for_with_formats_that_work(tmp_path):
    path = saved(tmp_path, "cell,ts,value\nA,01/02/2026 10:00,5\n")
    with pytest.raises(InputError, match="--time-format '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"):
        hours(path)
    assert hours(path, time_format="%d/%m/%Y %H:%M") == [("A", "2026-02-01 10:00", 5)]
    assert hours(path, time_format="%m/%d/%Y") == [("A", "2026-01-02 10:00", 5)]


def test_one_clear_date_settles_the_order_of_every_file(tmp_path):
    for day in (12, 13):
        saved(tmp_path, f"cell,ts,value\nA,{day}/02/2026 10:00,5\n", f"{day}.csv")
    assert [ts for _, ts, _ in hours(tmp_path)] == ["2026-02-12 10:00", "2026-02-13 10:00"]


def test_mixed_date_orders_are_refused(tmp_path):
    with pytest.raises(InputError, match="day first"):
        hours(saved(tmp_path, "cell,ts,value\nA,13/02/2026 10:00,5\nA,02/14/2026 10:00,5\n"))


def test_a_format_reads_an_unusual_spelling(tmp_path):
    path = saved(tmp_path, "cell,when,value\nA,13h day 073 of 2026,5\n")
    assert hours(path, time="when", time_format="%Hh day %j of %Y") == [("A", T, 5)]


def test_hours_counted_from_1_to_24_end_their_periods(tmp_path):
    path = saved(tmp_path, "date,hour,value\n" + "".join(f"2026-03-14,{h},{h}\n" for h in range(1, 25)))
    assert [(ts, value) for _, ts, value in hours(path)] == [
        (f"2026-03-14 {h:02}:00", h + 1) for h in range(24)
    ]


def local_rows(day, minutes, spelling="%F %R", zone="Europe/Madrid"):
    """Six hours around a clock change, each quarter's value being the number of its UTC hour."""
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(hours=2)
    times = [start + timedelta(minutes=m) for m in range(0, 360, minutes)]
    rows = [
        f"{cell},{t.astimezone(ZoneInfo(zone)):{spelling}},{t.hour * minutes / 60}"
        for t in times
        for cell in "AB"
    ]
    return rows, [(cell, f"{t:%F %R}", t.hour) for t in times if not t.minute for cell in "AB"]


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
@pytest.mark.parametrize("minutes", [60, 15])
@pytest.mark.parametrize(
    ("spelling", "arranged"),
    [
        ("%F %R", list),
        ("%F %R", reversed),
        ("%F %R", lambda rows: sorted(rows, key=lambda row: row.rsplit(",", 1)[0])),
        ("%F %R", lambda rows: rows * 2),
        ("%F %R%z", lambda rows: rows[1::2] + rows[-2::-2]),
        ("%F %R %Z", lambda rows: sorted(rows, reverse=True)),
    ],
)
def test_local_times_are_right_across_clock_changes(day, minutes, spelling, arranged, tmp_path):
    rows, expected = local_rows(day, minutes, spelling)
    path = saved(tmp_path, "\n".join(["cell,ts,value", *arranged(rows)]))
    assert hours(path, timezone="Europe/Madrid") == expected


def test_a_dst_suffix_needs_a_zone_that_has_one(tmp_path):
    with pytest.raises(InputError, match=r"DST.*--timezone"):
        hours(saved(tmp_path, "cell,ts,value\nA,2026-10-25 02:00 DST,1\nA,2026-10-25 02:00,2\n"))


def test_impossible_and_wild_times_are_skipped_and_reported(tmp_path, caplog):
    times = [
        "2026-03-29 02:00",
        "1970-01-01 00:00",
        "2099-01-01 00:00",
        "2026-02-30 00:00",
        "2026-03-29 03:00",
    ]
    path = saved(tmp_path, "cell,ts,value\n" + "".join(f"A,{ts},1\n" for ts in times))
    assert hours(path, timezone="Europe/Madrid") == [("A", "2026-03-29 01:00", 1)]
    for report in ("clocks skipped in Europe/Madrid: 1", "years ahead: 2", "no readable time: 1"):
        assert report in caplog.text


def quarters(values, header="cell,ts,value", row="A,{ts},{value}", first=0):
    start = datetime(2026, 3, 14, 13, first)
    rows = (row.format(ts=start + timedelta(minutes=15 * n), value=value) for n, value in enumerate(values))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(("how", "value"), [(None, 10), ("mean", 2.5), ("max", 4)])
def test_quarters_roll_up_and_incomplete_hours_are_left_out(how, value, tmp_path, caplog):
    path = saved(tmp_path, quarters([1, 2, 3, 4, 1, "NIL", "", 1, -1, -1, 1, 1, 9]) + f"\nB,{T}:00,7")
    assert hours(path, rollup=how) == [("A", T, value)]
    assert "Incomplete hours left out: 4" in caplog.text


def test_percentages_roll_up_by_their_mean(tmp_path):
    assert hours(saved(tmp_path, quarters(["10%", "20%", "30%", "40%"]))) == [("A", T, 25)]


def test_stamps_may_mark_the_end(tmp_path):
    assert hours(saved(tmp_path, quarters([1, 2, 3, 4], first=15)), stamp="end") == [("A", T, 10)]


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("cell,ts,Granularity Period,value", "A,{ts},15,{value}", {}),
        ("cell,ts,period,value", "A,{ts},PT900S,{value}", {}),
        ("cell,start,end,value", "A,{ts},2026-03-14 13:14:59,{value}", {}),
        ("Granularity: 15 minutes\ncell,ts,value", "A,{ts},{value}", {}),
        ("cell,ts,value", "A,{ts},{value}", {"period": 15}),
    ],
)
def test_a_lone_quarter_is_no_hour(header, row, options, tmp_path):
    with pytest.raises(InputError, match="no whole hour"):
        hours(saved(tmp_path, quarters([5], header, row)), **options)


def test_periods_may_differ_within_a_file(tmp_path):
    content = quarters([1, 2, 3, 4], "cell,ts,period,value", "A,{ts},15,{value}") + f"\nB,{T},60,7"
    assert hours(saved(tmp_path, content)) == [("A", T, 10), ("B", T, 7)]


def test_jittery_and_half_hour_grids_are_kept(tmp_path):
    path = saved(
        tmp_path, "ts,value\n" + "".join(f"2026-03-14 {t},1\n" for t in ("10:00:02", "10:59:58", "12:00:01"))
    )
    assert [ts[11:] for _, ts, _ in hours(path)] == ["10:00", "11:00", "12:00"]
    assert [ts[11:] for _, ts, _ in hours(path, timezone="Asia/Kolkata")] == ["04:30", "05:30", "06:30"]
