"""Archives, standard input, workbooks, Parquet, JSON and counter XML, and their limits."""

import bz2
import gzip
import io
import json
import lzma
import re
import struct
import sys
import tarfile
import zipfile
from datetime import datetime, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from streamfesn.errors import InputError
from streamfesn.files.sources import archives
from streamfesn.files.waveforms.reader import holds_waveforms
from tests.support.files import SAMPLES, hours, saved

T1, T2 = "2026-03-14 10:00", "2026-03-14 11:00"
CSV = f"cell,ts,value\n007,{T1},1.234\n007,{T2},8\n".encode()
ROWS = [("007", T1, 1.234), ("007", T2, 8)]
RECORDS = [{"cell": cell, "ts": ts, "value": value} for cell, ts, value in ROWS]


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred(content):
    packed, member = io.BytesIO(), tarfile.TarInfo("./a.csv")
    member.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return content.getvalue()


def ods(rows, far=0):
    """With one more cell `far` rows down and 16,000 columns across, as is `xlsb`."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    if far:
        body += f'<table:table-row table:number-rows-repeated="{far}"><table:table-cell/></table:table-row>'
        body += f'<table:table-row><table:table-cell table:number-columns-repeated="16000"/>{cell(1)}'
        body += "</table:table-row>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:spreadsheet><table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet>",
        }
    )


def xlsb(rows, far=0):
    def record(kind, data=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]))
            + bytes([len(data)])
            + data
        )

    def text(value):
        return struct.pack("<I", len(str(value))) + str(value).encode("utf-16-le")

    def line(number, fields, first=0):
        cells = (record(6, struct.pack("<II", n, 0) + text(x)) for n, x in enumerate(fields, first))
        return record(0, struct.pack("<I", number) + bytes(21)) + b"".join(cells)

    body = b"".join(line(*row) for row in enumerate(rows)) + (line(far, [1], 16_000) if far else b"")
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="a" Target="worksheets/1.bin"/>'
            "</Relationships>",
            "xl/workbook.bin": record(156, bytes(8) + text("a") + text("Data")) + record(144) + record(132),
            "xl/worksheets/1.bin": record(148, bytes(16)) + record(145) + body + record(146),
        }
    )


FRAME = pl.DataFrame(RECORDS).with_columns(pl.col("ts").str.to_datetime(time_zone="UTC"))
SHEET = [["Traffic"], [], ["cell", "ts", "value"], *([c, datetime.fromisoformat(t), v] for c, t, v in ROWS)]
KINDS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "bzip2 -1": bz2.compress(CSV, 1),
    "xz": lzma.compress(CSV),
    "zip": zipped({"README.txt": "notes", "__MACOSX/._a.csv": b"\0\5", "a.csv.gz": gzip.compress(CSV)}),
    "tar": tarred(CSV),
    "ods": ods([("cell", "ts", "value"), *ROWS]),
    "xlsb": xlsb([("cell", "ts", "value"), *ROWS]),
    "parquet": parquet(FRAME.with_columns(pl.col("ts").dt.convert_time_zone("Asia/Tokyo"), extra=[1, 2])),
    "parquet with other types": parquet(
        FRAME.with_columns(
            pl.col("cell").cast(pl.Categorical), pl.col("ts").dt.epoch("ms"), tags=pl.Series([["x"], []])
        )
    ),
    "json lines": "\n".join(map(json.dumps, [*RECORDS, RECORDS[0] | {"cell": "B", "value": float("nan")}])),
    "json array": json.dumps(RECORDS, indent=1),
    "json wrapped": json.dumps(
        {"cell": "007", "data": [{"ts": t, "value": str(v)} for _, t, v in ROWS]}, indent=1
    ),
    "line protocol": "traffic,cell=007 dl=1.234 1773482400000000000\ntraffic,cell=007 dl=8i 1773486000\n",
    "line protocol with a string of two lines": (
        'traffic,cell=007 note="a\nb",dl=1.234 1773482400\ntraffic,cell=007 dl=8i 1773486000\n'
    ),
    "prometheus": json.dumps(
        {
            "status": "success",
            "data": {
                "resultType": "matrix",
                "result": [
                    {
                        "metric": {"__name__": "dl_mb", "cell": "007", "job": "ran"},
                        "values": [[1773482400, "1.234"], [1773486000.0, "8"]],
                    }
                ],
            },
        }
    ),
    "workbook": workbook(Cover=[["Exported", datetime(2026, 3, 15)]], Data=SHEET),
    "workbook with times apart": workbook(
        Data=[
            ["date", "time", "007"],
            [datetime(2026, 3, 14), time(10), 1.234],
            [datetime(2026, 3, 14), time(11), 8],
        ]
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_told_by_its_content(kind, tmp_path):
    path = saved(tmp_path, KINDS[kind], "export")
    assert hours(path) == ROWS
    assert not holds_waveforms(path)


@pytest.mark.parametrize("kind", ["gzip", "xz", "bzip2", "zip", "tar", "parquet", "json array", "workbook"])
def test_a_file_cut_short_is_refused(kind, tmp_path):
    with pytest.raises(InputError, match="export: "):
        hours(saved(tmp_path, KINDS[kind][: len(KINDS[kind]) // 2], "export"))


def test_standard_input_can_be_looked_at_and_then_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert not holds_waveforms("-")
    assert hours("-") == ROWS


def test_several_sheets_of_readings_need_a_choice(tmp_path):
    path = saved(tmp_path, workbook(LTE=SHEET, NR=SHEET[:-1]))
    with pytest.raises(InputError, match="--sheet, one of 'LTE', 'NR'"):
        hours(path)
    assert hours(path, sheet=["nr"]) == ROWS[:1]
    with pytest.raises(InputError, match="no --sheet"):
        hours(saved(tmp_path, CSV), sheet=["nr"])


@pytest.mark.parametrize("sheets", [["2025", "2026"], ["*"]])
def test_several_sheets_may_be_one_history(sheets, tmp_path):
    book = workbook(**{"Cover": [["Notes"]], "2025": SHEET[:-1], "2026": [SHEET[2], SHEET[-1]]})
    assert hours(saved(tmp_path, book), sheet=sheets) == ROWS


def without_dimension(book):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        return zipped({n: re.sub(rb"<dimension [^>]*>", b"", archive.read(n)) for n in archive.namelist()})


def test_an_array_in_counter_xml_is_not_one_number(tmp_path, caplog):
    content = counter_file("", 'localDn="S7"', "Cell=1", "Cell=2").replace(">5<", ">12,700,123<", 1)
    assert hours(saved(tmp_path, content)) == [("S7/2", T1, 5)]
    assert "not numbers: 1" in caplog.text


def test_four_counter_files_make_an_hour_and_three_do_not(tmp_path):
    sample = (SAMPLES / "ts32435_list.xml").read_text()
    for site in ("SITE8", "SITE9"):
        for end in ("11:15", "11:30", "11:45", "12:00")[: 4 if site == "SITE8" else 3]:
            content = sample.replace("11:15", end).replace("SITE8", site).encode()
            saved(tmp_path, gzip.compress(content), f"{site}/{end[:2]}{end[3:]}.xml.gz")
    assert hours(tmp_path, value="voldl") == [("SITE8/1", "2026-03-02 10:00", 4 * 530)]
    with pytest.raises(InputError, match="--value, one of 'users', 'volDl'"):
        hours(tmp_path)
    with pytest.raises(InputError, match="'volUl' does not name one of 'users', 'volDl'"):
        hours(tmp_path, value="volUl")


def counter_file(prefix, element, *objects):
    values = "".join(f'<measValue measObjLdn="{name}"><r p="7">5</r></measValue>' for name in objects)
    return f"""<measCollecFile><fileHeader dnPrefix="{prefix}"/><measData><managedElement {element}/>
        <measInfo><granPeriod duration="PT1H" endTime="2026-03-14T11:00:00Z"/>
        <measType p="7">vol</measType>{values}
        </measInfo></measData></measCollecFile>"""


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        (
            counter_file(
                "SubNetwork=X,MeContext=S7", "", "ManagedElement=1,ENodeBFunction=1,EUtranCellFDD=A1"
            ),
            ["S7/A1"],
        ),
        (
            counter_file("", 'userLabel="S7"', "S7/Cell:Local Cell ID=1, Name=A"),
            ["S7/Cell:Local Cell ID=1, Name=A"],
        ),
        (
            counter_file("", 'localDn="S7"', "EUtranCellFDD=1", "NRCellDU=1"),
            ["S7/1 (EUtranCellFDD)", "S7/1 (NRCellDU)"],
        ),
        (
            """<?xml version="1.0"?><!DOCTYPE mdc SYSTEM "MeasDataCollection.dtd"><mdc><mfh/><md><neid>
            <neun/><nedn>SubNetwork=X,MeContext=S7</nedn></neid><mi><mts>20260314110000Z</mts><gp>3600</gp>
            <mt>users</mt><mt>vol</mt><mv><moid>UtranCell=A1</moid><r>1</r><r>5</r></mv></mi></md></mdc>""",
            ["S7/A1"],
        ),
        (
            """<OMeS><PMSetup startTime="2026-03-14T12:00:00.000+02:00:00" interval="60"><PMMOResult>
            <MO><DN>MRBTS-7/LNCEL-1</DN></MO><MO><DN>PLMN-PLMN/MCC-1</DN></MO>
            <PMTarget measurementType="LTE"><users>1</users><vol>5</vol></PMTarget>
            </PMMOResult></PMSetup></OMeS>""",
            ["MRBTS-7/LNCEL-1"],
        ),
    ],
)
def test_counter_files_name_a_cell_by_its_site(content, cells, tmp_path):
    assert hours(saved(tmp_path, content), value="vol") == [(cell, T1, 5) for cell in cells]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entity"),
        ('<?xml version="1.0"?>' + "<a>" * 1000, "nested"),
        ('<?xml version="1.0"?><a/>', "no 3GPP"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "not JSON"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(CSV))))), "nested"),
        (zipped({"a.csv": b"0" * 2_000_000}), "expands"),
        (zipped({"[Content_Types].xml": b"0" * 2_000_000}), "expands"),
        (gzip.compress(CSV + b"\n" * 4_000_000), "expands"),
        (workbook(Data=[[1], *[[]] * 5000, [None] * 16_000 + [1]]), "sheet spans"),
        (without_dimension(workbook(Data=[[1], *[[]] * 5000, [None] * 16_000 + [1]])), "sheet spans"),
        *((kind(ROWS, far), "sheet spans") for kind in (ods, xlsb) for far in (1_000, 5_000)),
        (xlsb(ROWS, 1_000_000), "sheet spans"),
        (parquet(pl.DataFrame({"cell": "A", "ts": T1, "value": np.zeros(500_000, np.int8)})), "expands"),
        (b"0" * 17_000_000, "longer than the limit"),
    ],
    ids=lambda part: part if isinstance(part, str) and len(part) < 25 else "",
)
def test_a_file_past_a_limit_is_refused(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "SMALL_BYTES", 1_000_000)
    with pytest.raises(InputError, match=message):
        hours(saved(tmp_path, content))
