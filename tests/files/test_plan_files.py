from datetime import UTC, datetime

import pytest

from streamfesn.errors import InputError
from streamfesn.files.plans import read_groups, read_windows
from streamfesn.traffic.plan import Window

START = int(datetime(2026, 3, 14, 19, tzinfo=UTC).timestamp())  # 20:00 in Rome


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "plan.csv").write_text(text)
        return tmp_path / "plan.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "cell,group\nA1,north\nA2,north\nA2,pair\nB1,\n",
        "A2,north\nA1,north\nA2,pair\nA1,north\n",
        "Sites of the region\n\nSite Name;Cell Name\r\nnorth;A1\r\nnorth;A2\r\n\r\npair;A2\r\n",
    ],
)
def test_groups_as_people_save_them(file, text):
    assert read_groups(file(text)) == {"north": ["A1", "A2"], "pair": ["A2"]}


def test_a_group_of_groups_is_refused_with_its_line(file):
    with pytest.raises(InputError, match="line 3: 'north' names both"):
        read_groups(file("cell,group\nA1,north\nnorth,italy\n"))


@pytest.mark.parametrize(
    "text",
    [
        "cell,start,end,kind,factor,repeat\nA1,2026-03-14T19:00:00Z,2026-03-14T22:00:00Z,event,2.5,weekly\n",
        "A1,2026-03-14 20:00,2026-03-14 23:00,event,2.5,weekly\n",
        "Type;Cell;From;To;Repeat;Factor\nEVENT;A1;14.03.2026 20:00;14.03.2026 23:00;Weekly;2,5\n",
        "cell,start,end,kind,factor,repeat\nA1,2026-03-14T20:00+01:00,23:00,event,2.5,weekly\n",
    ],
)
def test_windows_as_people_type_them(file, text):
    assert read_windows(file(text), "Europe/Rome") == [
        Window("A1", START, START + 10800, "event", 2.5, "weekly")
    ]


@pytest.mark.parametrize(
    "text", ["cell,start,end,kind,repeat\n*,23:00,5:00,off,daily\n", "*,23:00,05:00,off,daily\n"]
)
def test_a_daily_window_needs_no_date(file, text):
    (window,) = read_windows(file(text), "Europe/Rome")
    assert (window.start % 86400, window.end - window.start, window.repeat) == (22 * 3600, 6 * 3600, "daily")
    assert window.start < START


@pytest.mark.parametrize(("start", "end", "first_night"), [(2, 5, 1), (2, 3, 0), (0, 2, 1)])
def test_a_time_that_the_clock_skips_on_the_first_night_holds_on_the_others(file, start, end, first_night):
    *once, nightly = read_windows(file(f"A1,2026-03-29 0{start}:00,0{end}:00,off,,daily\n"), "Europe/Rome")
    midnight = int(datetime(2026, 3, 29, 22, tzinfo=UTC).timestamp())
    assert nightly == Window("A1", midnight + 3600 * start, midnight + 3600 * end, "off", None, "daily")
    assert [window.repeat for window in once] == [None] * first_night


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A1,2026-03-14 20:00,2026-03-14 19:00,off,,", "line 2: its end is not after"),
        ("A1,2026-03-14 20:00,2026-03-14 21:00,sleep,,", "line 2: the kind is off or event"),
        ("A1,2026-03-14 20:00,2026-03-14 21:00,off,2,", "line 2: only an event"),
        ("A1,2026-03-14 20:00,2026-03-14 21:00,event,0,", "line 2: the factor 0"),
        ("A1,2026-03-14 20:00,2026-03-16 21:00,off,,daily", "line 2: it lasts too long"),
        ("A1,2026-03-14 20:00,2026-03-14 21:00,off,,monthly", "line 2: repeat is daily"),
        ("A1,tonight,2026-03-14 21:00,off,,", "line 2: 'tonight' is not a time"),
        ("A1,20:00,21:00,off,,", "line 2: the start 20:00 needs a date"),
        ("A1,03/04/2026 20:00,03/04/2026 21:00,off,,", "order of day and month"),
    ],
)
def test_a_bad_window_is_refused_with_its_cause(file, row, cause):
    with pytest.raises(InputError, match=cause):
        read_windows(file(f"cell,start,end,kind,factor,repeat\n{row}\n"), "UTC")
