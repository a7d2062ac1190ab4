"""The layouts of traffic tables, and the spellings of their numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.files.sources import delimited
from tests.support.files import hours, saved

T1, T2 = "2026-03-14 10:00", "2026-03-14 11:00"
ROWS = [("A1", T1, 1234.5), ("B2", T1, 7.0), ("A1", T2, 0.25), ("B2", T2, 8.0)]


def table(header, row, footer="", **fields):
    lines = [
        row.format(
            cell=cell, ts=ts, hour=int(ts[11:13]), next=int(ts[11:13]) + 1, value=value, n=n, site=cell[1]
        )
        for n, (cell, ts, value) in enumerate(ROWS)
    ]
    return "\n".join([header, *lines, footer]).lstrip("\n")


LAYOUTS = {
    "plain": table("cell,ts,value", "{cell},{ts},{value}"),
    "no header": table("", "{cell},{ts},{value}"),
    "byte-order mark and Windows lines": "\ufeff"
    + table("cell,ts,value", "{cell},{ts},{value}").replace("\n", "\r\n"),
    "UTF-16 with its mark": table("cell\tts\tvalue", "{cell}\t{ts}\t{value}").encode("utf-16"),
    "old Mac lines": table("cell,ts,value", "{cell},{ts},{value}").replace("\n", "\r"),
    "tabs, other order and case": table("VALUE\tTs \t Cell", "{value}\t{ts}\t{cell}"),
    "bars": table("cell|ts|value|", "{cell}|{ts}|{value}|"),
    "spaces": table("cell   ts   value", "{cell}   2026-03-14T{hour}:00Z  {value}"),
    "spaces before quotes": table('"cell", "ts", "value"', '"{cell}", "{ts}", "{value}"'),
    "titles, units and a footer": table(
        'sep=,\nTraffic of the 5" mast\nFrom,2026-03-14,Rows,4\n\nWhere,,How much\ncell,ts,value\n,UTC,MB',
        "{cell},{ts},{value}\n",
        "Total,,1249.75\n,,\nExported 2026-03-15",
    ),
    "headers repeated by cat": table("cell,ts,value", "{cell},{ts},{value}\ncell,ts,value"),
    "a row number": table(",cell,ts,dl_mb", "{n},{cell},{ts},{value}"),
    "unknown names": table("Ort,Wann,Menge", "{cell},{ts},{value}"),
    "forecasting libraries' names": table("unique_id,ds,y", "{cell},{ts},{value}"),
    "a time of export": table("cell,load_time,ts,value", "{cell},2026-03-15 04:00,{ts},{value}"),
    "one counter a row": table("time,cell,kpi,value", "{ts},{cell},dl,{value}"),
    "like Nokia's": table(
        "PERIOD_START_TIME;MRBTS name;LNBTS name;LNCEL name;PDCP SDU Volume, DL\n;;;;LTE_5212A",
        "03.14.2026 {hour}:00:00;S{site};S{site};{cell};{value}",
    ),
    "like Huawei's": table(
        "Query Result\nSave Time:2026-03-15 09:00:00\n\n"
        "Date,Time,eNodeB Name,Cell FDD TDD Indication,Cell Name,LocalCell Id,Integrity,DL Traffic(GB)",
        "2026-03-14,{hour}:00,S{site},CELL_FDD,{cell},1,100%,{value}",
        "Total 4 Records",
    ),
    "like Ericsson's": table(
        "DATE_ID,HOUR_ID,ERBS,EUtranCellFDD,pmPdcpVolDlDrb",
        "2026-03-14 00:00:00,{hour},S{site},{cell},{value}",
    ),
    "like ZTE's": table(
        "Index,Start Time,End Time,Query Granularity,SubnetWork ID,ManagedElement ID,Cell ID,Cell Name,DL",
        "{n},{ts},2026-03-14 {next}:00,1 Hour(s),3,70{site},1,{cell},{value}",
    ),
    "like Samsung's": table(
        "NE_ID,NE_NAME,INIT_TIME,TIME_OFFSET,GRAN_PERIOD,LOCATION,AirMacDLByte(Kbytes)",
        "1{site},eNB,{ts}:00,+00:00,60,{cell},{value}",
    ),
    "a total of the hours too": table(
        "date,hour,cell,value", "2026-03-14,{hour}.0,{cell},{value}", "Total,420,,9"
    ),
    "wide": f"time,A1,B2\n{T1},1234.5,7\n{T2},0.25,8\n",
    "wide with a total and notes": f",A1,B2,Total,Notes\n{T1},1234.5,7,1241.5,ok\n{T2},0.25,8,8.25,\n",
    "wide with a date and an hour": "Date,Hour,A1,B2\n14/03/2026,10,1234.5,7\n14/03/2026,11,0.25,8\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_hours(layout, tmp_path):
    assert hours(saved(tmp_path, LAYOUTS[layout])) == ROWS


def test_blocks_may_end_anywhere(tmp_path, monkeypatch):
    path = saved(tmp_path, table("cell,ts,value,note", '{cell},{ts},{value},"two\nlines"'))
    for size in (1, 30, 45):
        monkeypatch.setattr(delimited, "BLOCK", size)
        assert hours(path) == ROWS


def test_a_single_series_is_named_after_its_file(tmp_path):
    path = saved(tmp_path, f"ts,dl_mb\n{T1},5\n{T2},6\n", "north 3.csv")
    assert hours(path) == [("north 3", T1, 5), ("north 3", T2, 6)]


def test_names_stay_text(tmp_path):
    names = ["007", "1.10", "1e3", "7", "NA", "Old Mill, 2"]
    long = saved(tmp_path, "cell,ts,value\n" + "".join(f'"{name}",{T1},1\n' for name in names))
    wide = saved(tmp_path, "ts," + ",".join(f'"{name}"' for name in names) + f"\n{T1}" + ",1" * 6, "wide.csv")
    assert [cell for cell, _, _ in hours(long)] == [cell for cell, _, _ in hours(wide)] == names


@pytest.mark.parametrize(
    "names", [["H", "NR", "T", "Y"], ["Holiday Inn", "NE", "Station"], ["A (MB)", "B (MB)"]]
)
def test_a_cell_may_have_the_name_of_a_role(names, tmp_path):
    rows = [f"2026-03-14 {hour}:00" + f",{40_000 + hour}" * len(names) for hour in range(10, 15)]
    path = saved(tmp_path, "\n".join([",".join(["time", *names]), *rows]))
    assert [cell for cell, _, _ in hours(path)] == names * 5


def test_a_few_cells_that_hide_two_series_are_noticed(tmp_path):
    rows = [f"c{n},north,{ts},1" for n in range(50) for ts in (T1, T2)] + [
        f"c0,south,{ts},2" for ts in (T1, T2)
    ]
    with pytest.raises(InputError, match="column 'mast' to --cell cell"):
        hours(saved(tmp_path, "\n".join(["cell,mast,ts,value", *rows])))


def test_one_name_at_two_sites_stays_two_cells_even_across_files(tmp_path):
    first = saved(tmp_path, f"site,cell,ts,value\nS1,A,{T1},1\nS1,B,{T1},2\n", "1.csv")
    second = saved(tmp_path, f"site,cell,ts,value\nS2,A,{T1},3\n", "2.csv")
    assert hours(first, second) == [("B", T1, 2), ("S1/A", T1, 1), ("S2/A", T1, 3)]
    assert hours(first, cell="site,cell") == [("S1/A", T1, 1), ("S1/B", T1, 2)]


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        (f"cell,ts,dl,ul\nA,{T1},1,2\n", "--value, one of 'dl', 'ul'", {"value": "UL"}, [2]),
        (f"ts,dl_mb,users\n{T1},1,2\n", r"--value '\*'", {"value": "*"}, [1, 2]),
        (f"ts,dl_mb,users\n{T1},1,2\n", "counters of one cell", {"value": "users"}, [2]),
        (
            f"ts,cell,kpi,value\n{T1},A,dl,1\n{T1},A,ul,2\n",
            "--value, one of 'dl', 'ul'",
            {"value": "ul"},
            [2],
        ),
        (f"ts,x,y,value\n{T1},a,c,1\n{T1},b,d,2\n", "--cell, from 'x', 'y'", {"cell": "y"}, [1, 2]),
        (f"one,two,cell,value\n{T1},{T2},A,1\n", "--time, one of 'one', 'two'", {"time": "two"}, [1]),
        (f"cell;ts;value\nA;{T1};1.234\nA;{T2};812\n", "--decimal", {"decimal": "comma"}, [1234, 812]),
        (f"cell;ts;value\nA;{T1};1,234\nA;{T2};812\n", "--decimal", {"decimal": "comma"}, [1.234, 812]),
        (
            f"ts,cell,layer,value\n{T1},A,x,1\n{T1},A,y,2\n{T2},A,x,3\n{T2},A,y,4\n",
            "'layer' to --cell cell",
            {"cell": "cell,layer"},
            [1, 2, 3, 4],
        ),
        (
            f"ts,sq,mb\n{T1},1,5\n{T1},2,6\n{T2},1,7\n{T2},2,8\n",
            "--value|--cell",
            {"cell": "sq"},
            [5, 6, 7, 8],
        ),
        (f"cell,ts,value\nSüd,{T1},1\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [1]),
        (f"cell,ts,value\nA,{T1},1\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [1]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, message, options, values, tmp_path):
    path = saved(tmp_path, content)
    with pytest.raises(InputError, match=message):
        hours(path)
    assert [value for _, _, value in hours(path, **options)] == values


@pytest.mark.parametrize(
    ("separator", "texts", "values"),
    [
        (";", ["1.234", "12,5"], [1234, 12.5]),
        (";", ["1,234", "12,5"], [1.234, 12.5]),
        (";", ["1.234", "1.234.567"], [1234, 1234567]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        (";", ["1\u202f234,5", "1'234,5"], [1234.5, 1234.5]),
        (",", ["1.234", "812"], [1.234, 812]),
        (",", ['"1,234"', "812"], [1234, 812]),
        (",", ['"1,234"', '"12,34,567.5"'], [1234, 1234567.5]),
        (",", ["56.70%", "１２"], [56.7, 12]),
        ("\t", ["1,5E+03", " +2 "], [1500, 2]),
    ],
)
def test_numbers_are_read_by_the_habit_of_their_file(separator, texts, values, tmp_path):
    rows = [("cell", "ts", "value"), *(("A", ts, text) for ts, text in zip((T1, T2), texts, strict=True))]
    assert [value for _, _, value in hours(saved(tmp_path, "\n".join(map(separator.join, rows))))] == values


@given(
    st.lists(st.integers(0, 10**11), min_size=1, max_size=9),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from([1, 2, 4]),
)
def test_any_number_survives_any_locale(tmp_path_factory, numbers, marks, places):
    texts = [f"{n / 10**places:,.{places}f}".translate(str.maketrans(",.", marks)) for n in numbers]
    content = "cell;ts;value\n" + "".join(f"c{n};{T1};{text}\n" for n, text in enumerate(texts))
    path = saved(tmp_path_factory.getbasetemp(), content)
    assert [value for _, _, value in hours(path)] == [n / 10**places for n in numbers]


def test_gaps_are_left_out_and_bad_values_are_reported(tmp_path, caplog):
    texts = ["NIL", "/0", "", "#DIV/0!", "n/a", "-", "-5", "1e308", "inf", "about 3", "1,5,", "2", "3", "4"]
    content = "cell;ts;value\n" + "".join(f"c{n:02};{T1};{text}\n" for n, text in enumerate(texts))
    assert [value for _, _, value in hours(saved(tmp_path, content))] == [2, 3, 4]
    for report in ("negative: 1", "row 8", "too large: 2", "not numbers: 2"):
        assert report in caplog.text


def test_a_lower_minimum_lets_negative_values_in(tmp_path):
    assert hours(saved(tmp_path, f"cell,ts,value\nA,{T1},-110\nB,{T1},-999\n"), minimum=-150) == [
        ("A", T1, -110)
    ]


def test_the_last_value_stands_even_if_it_was_seen_before(tmp_path, caplog):
    content = f"cell,ts,value\nA,{T1},1\nA,{T1},2\nA,{T1},1\nA,{T1},NIL\n"
    assert hours(saved(tmp_path, content)) == [("A", T1, 1)]
    assert "replaced by a later value: 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("cell,ts,value\n", "no readings"),
        ("cell,value\nA,1\n", "--time"),
        (f"cell,ts,value\nA,{T1},NIL\n", "no value"),
        ("cell,date,value\nA,2026-03-14,1\nA,2026-03-15,2\n", "no hour"),
        ("ts,value\n" + "".join(f"2026-03-1{day} 00:00,1\n" for day in range(3)), "no hour"),
        (f"cell,ts,period,value\nA,{T1},1440,1\n", "1440 minutes"),
        ("cell,ts,value\n" + f"A,{T1},1,234.5\nB,{T1},7\n" * 3, "more fields than the header"),
        (f'cell,ts,value\nA,{T1},1\n"B,{T1},2\nC,{T1},3\n', "line 3.*quote"),
    ],
)
def test_a_useless_file_is_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hours(saved(tmp_path, content))


PIECES = [
    *',;\t"\n\n -:%{<',
    "cell",
    "ts",
    "value",
    "hour",
    "period",
    "A",
    "1",
    "1,5",
    "1.234",
    "NIL",
    T1,
    "1/2/26",
]


@given(st.sampled_from([x for x in LAYOUTS.values() if isinstance(x, str)]), st.data())
def test_a_damaged_table_is_read_or_refused_and_never_crashes(tmp_path_factory, content, data):
    for _ in range(3):
        at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 20))
        content = content[:at] + data.draw(st.sampled_from(PIECES)) + content[at + cut :]
    try:
        assert all(value >= 0 for _, _, value in hours(saved(tmp_path_factory.getbasetemp(), content)))
    except InputError as error:
        assert "file.csv" in str(error)
