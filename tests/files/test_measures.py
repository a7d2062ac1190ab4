"""What a file's readings are: amounts, rates, running totals, or rows to add up; and in which unit."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.wire.encode import iso, readings_payloads
from tests.support.engine import Rig, reading
from tests.support.files import hours, saved

T, HOUR = 1_773_619_200, 3600


def series(values, seconds=900, header="cell,ts,value", row="K1,{ts},{value}"):
    """`seconds` is the period, or each reading's time."""
    times = np.arange(len(values)) * seconds if np.isscalar(seconds) else seconds
    return "\n".join(
        [header, *(row.format(ts=iso(T + ts), value=x) for ts, x in zip(times, values, strict=True))]
    )


def read(folder, content, **options):
    return [value for _, _, value in hours(saved(folder, content), **options)]


def dry_run(*arguments):
    result = CliRunner().invoke(
        build_app(), ["publish", "--dry-run", *map(str, arguments)], catch_exceptions=False
    )
    return [float(line.split(",")[2]) for line in result.stdout.splitlines()[1:]]


def test_a_quarter_sent_four_times_gives_one_hour_on_the_wire_and_from_a_file(tmp_path):
    sent, rig = [(0, 1), (900, 1), (1800, 1), (2700, 1), (900, 2), (900, 3), (900, 1)], Rig()
    for ts, value in sent:
        rig.traffic([reading("K1", T + ts, value)])
    times, values = zip(*sent, strict=True)
    assert (
        read(tmp_path, series(values, times)) == rig.engine.stream(None).fleet.history(0)[1].tolist() == [4]
    )


@pytest.mark.parametrize(
    ("header", "row", "hour"),
    [
        ("cell,ts,Ave RRC Connected Ue", "K1,{ts},{value}", 25),
        ("cell,ts,DL User throughput (Mbps)", "K1,{ts},{value}", 25),
        ("cell,ts,Max users", "K1,{ts},{value}", 40),
        ("cell,ts,DL volume (MB)", "K1,{ts},{value}", 100),
        ("cell,ts,DL\n,UTC,Mbit/s", "K1,{ts},{value}", 25),
        ("cell,ts,value,unit", "K1,{ts},{value},kbps", 25),
        ("cell,ts,kpi,value", "K1,{ts},L.Traffic.User.Avg,{value}", 25),
        ("cell,ts,calls per hour", "K1,{ts},{value}", 25),
        ("cell,ts,MB/h", "K1,{ts},{value}", 25),
        ("cell,ts,UL_Kbits_Sec", "K1,{ts},{value}", 25),
        ("ts,K1 (Mbps)", "{ts},{value}", 25),
        ("ts,K1", "{ts},{value} kb/s", 25_000),
    ],
)
def test_averages_and_rates_are_not_summed_wherever_the_file_says_what_they_are(header, row, hour, tmp_path):
    assert read(tmp_path, series([10, 30, 40, 20], 900, header, row)) == [hour]


@pytest.mark.parametrize("header", ["cell,ts,users", "cell,ts,load", "Average of each cell\n\ncell,ts,value"])
def test_parts_that_may_be_amounts_or_levels_need_the_flag_and_hours_do_not(header, tmp_path):
    with pytest.raises(InputError, match="--rollup"):
        read(tmp_path, series([10, 30, 40, 20], 900, header))
    assert read(tmp_path, series([10, 30, 40, 20], 900, header), rollup="mean") == [25]
    assert read(tmp_path, series([10, 30, 40, 20], HOUR + 2, header)) == [10, 30, 40, 20]


def test_a_column_of_units_speaks_for_the_counter_that_is_read_and_may_not_change(tmp_path):
    header, row = "cell,ts,kpi,value,unit", "K1,{ts},dl,{value},Mbps\nK1,{ts},ul,{value},MB"
    content = series([10, 30, 40, 20], 900, header, row)
    assert (read(tmp_path, content, value="dl"), read(tmp_path, content, value="ul")) == ([25], [100])
    with pytest.raises(InputError, match="both 'MB' and 'GB'"):
        read(tmp_path, content.replace("40,MB", "1.2,GB"), value="ul")


PROMETHEUS = {"metric": {"cell": "K1"}, "values": [[T + 900 * n, "10"] for n in range(4)]}


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (series([10] * 4, 900, "ts,A (Mbps),B (MB)", "{ts},{value},{value}"), "*"),
        (json.dumps({"status": "success", "data": {"resultType": "matrix", "result": [PROMETHEUS]}}), None),
    ],
    ids=["columns of both kinds", "a query's samples"],
)
def test_parts_are_not_summed_where_some_may_be_rates(content, value, tmp_path):
    with pytest.raises(InputError, match="--rollup"):
        read(tmp_path, content, value=value)
    assert set(read(tmp_path, content, value=value, rollup="mean")) == {10}


AMOUNTS = np.random.default_rng(0).integers(100, 400, 4 * 30)


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("bytes_total", 5_000_000 + np.r_[0, AMOUNTS[:8].cumsum()]),
        ("value", 5_000_000 + np.r_[0, AMOUNTS[:8].cumsum()]),
        ("value", np.r_[0, AMOUNTS.cumsum()]),
        ("ifInOctets", (2**32 - 1500 + np.r_[0, AMOUNTS[:12].cumsum()]) % 2**32),
        ("value", np.r_[9e8, 9e8 + AMOUNTS[:10].cumsum(), AMOUNTS[10:12].cumsum()]),
    ],
    ids=["named", "high", "long", "wrapping", "reset"],
)
@pytest.mark.parametrize("header", ["cell,ts,{}", "ts,K1 {}"])
def test_a_running_total_is_differenced(name, totals, header, tmp_path, caplog):
    row = "K1,{ts},{value}" if header.startswith("cell") else "{ts},{value}"
    found = read(tmp_path, series(totals, 900, header.format(name), row))
    assert found == AMOUNTS[: len(totals) - 1].reshape(-1, 4).sum(axis=1).tolist()
    assert "running totals" in caplog.text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("total", [10, 20, 35, 50, 70]),
        ("bytes", 250 * np.arange(9)),
        ("value", AMOUNTS[:96].reshape(4, 24).cumsum(1).ravel()),
        ("value", AMOUNTS.reshape(20, 6).cumsum(1).ravel()),
    ],
    ids=["short", "young", "reset each day", "reset often"],
)
def test_values_that_may_be_a_running_total_need_the_flag(name, values, tmp_path):
    content = series(values, HOUR, f"cell,ts,{name}")
    with pytest.raises(InputError, match="--rollup counter"):
        read(tmp_path, content)
    assert read(tmp_path, content, rollup="counter")[:4] == np.diff(values)[:4].tolist()
    assert read(tmp_path, content, rollup="sum") == list(values)


@pytest.mark.parametrize("totals", ["A", "AB"])
def test_running_totals_among_other_cells_are_refused(totals, tmp_path):
    rows = (
        series(AMOUNTS.cumsum() if x in totals else AMOUNTS, HOUR, "", x + ",{ts},{value}") for x in "ABC"
    )
    with pytest.raises(InputError, match="some cells"):
        read(tmp_path, "cell,ts,value" + "".join(rows))


def test_traffic_is_no_running_total_even_if_a_flag_says_so(tmp_path):
    for values in (100 + np.arange(72), 10 + np.arange(72) % 24 + AMOUNTS[:72] / 1000, AMOUNTS):
        assert read(tmp_path, series(values, HOUR)) == values.tolist()
    assert read(tmp_path, series(AMOUNTS, HOUR, "cell,ts,total_mb")) == AMOUNTS.tolist()
    with pytest.raises(InputError, match="fall too often"):
        read(tmp_path, series(AMOUNTS, HOUR), rollup="counter")


@pytest.mark.parametrize(
    ("seconds", "lag", "stamp"), [(10, 5, None), (10, 0, None), (10, 10, "end"), (30, 0, None)]
)
def test_readings_seconds_apart_are_summed_from_the_first_to_the_last(seconds, lag, stamp, tmp_path):
    values = np.random.default_rng(0).integers(0, 9, 2 * HOUR // seconds)
    content = series(values, lag + seconds * np.arange(len(values)))
    assert read(tmp_path, content, stamp=stamp) == values.reshape(2, -1).sum(axis=1).tolist()


@pytest.mark.parametrize(
    "minutes", [[0, 7, 19, 44, 51], [0, 1, 2, 3, 4, 30], [0, 4.3, 17.9, 22.1, 40.6, 55.2]]
)
@pytest.mark.parametrize("count", [1, 2, 30])
def test_uneven_polls_give_a_mean_over_time_or_need_the_flag(minutes, count, tmp_path):
    times = np.r_[(60 * np.array(minutes) + HOUR * np.arange(count)[:, None]).ravel(), count * HOUR].round()
    values = AMOUNTS[np.arange(len(times)) % 50]
    means = (values[:-1] * np.diff(times)).reshape(count, -1).sum(axis=1) / HOUR
    assert read(tmp_path, series(values, times, "cell,ts,dl_mbps")) == pytest.approx(means)
    with pytest.raises(InputError, match="--rollup mean"):
        read(tmp_path, series(values, times))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["812 MB", "950 MB", "1.20 GB"], [812e6, 950e6, 1.2e9]),
        (["812M", "950M", "1.2G"], [812e6, 950e6, 1.2e9]),
        (["812", "950", "1.2k"], [812, 950, 1200]),
        (["812 B", "0", "1.5 KiB"], [812, 0, 1536]),
        (["812,5 Mo", "1.012,5 Mo", "1,2 Go"], [812.5e6, 1012.5e6, 1.2e9]),
        (["812 kb/s", "950 kbps", "1.2 Mbit/s"], [812e3, 950e3, 1.2e6]),
        (["812 K", "950 K", "1.2 Mil"], [812e3, 950e3, 1.2e6]),
        (["41 users", "7 users", "1 user"], [41, 7, 1]),
    ],
)
@pytest.mark.parametrize(
    ("header", "row"), [("cell;ts;value", "K1;{ts};{value}"), ("Time;K1", "{ts};{value}")]
)
def test_a_number_may_have_a_prefix_and_a_unit(texts, values, header, row, tmp_path):
    assert read(tmp_path, series(texts, HOUR, header, row)) == pytest.approx(values)


@pytest.mark.parametrize("texts", [["950M", "1.2B"], ["950k", "1.2m"], ["5 MB", "7 Mb"], ["950", "1.2 GB"]])
def test_values_in_different_or_unclear_units_are_refused(texts, tmp_path):
    with pytest.raises(InputError, match=r"unit.*row [23]"):
        read(tmp_path, series(texts, HOUR))


def test_rows_that_another_column_tells_apart_are_added_up_only_when_asked(tmp_path):
    rows = [f"7\t{(T + 600 * n) * 1000}\t39\t0.5\t10.0" for n in range(6)] + [f"7\t{T * 1000}\t49\t\t0.5"]
    flags = saved(tmp_path, "\n".join(rows)), "--cell", 1, "--time", 2, "--value", 5
    with pytest.raises(InputError, match=r"column '3'.*--repeats sum"):
        dry_run(*flags)
    assert (dry_run(*flags, "--repeats", "sum"), dry_run(*flags, "--repeats", "last")) == ([60.5], [50.5])


def test_a_table_of_numbers_alone_is_traffic_and_no_flag_is_ignored(tmp_path):
    path = saved(
        tmp_path, "".join(f"{c}\t{(T + HOUR * n) * 1000}\t{c}00.5\n" for c in (7, 8) for n in range(4))
    )
    assert dry_run(path, "--cell", 1, "--time", 2, "--value", 3) == [700.5, 800.5] * 4
    with pytest.raises(InputError, match=r"no header.*--cell and --value"):
        dry_run(path)
    with pytest.raises(InputError, match="--cell"):
        dry_run(path, "--cell", 1, "--circuit", "amp")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("cell,ts,dl,prb", "K1,{ts},1,{value}"),
        ("cell,ts,kpi,value", "K1,{ts},dl,1\nK1,{ts},prb,{value}"),
        ("cell,ts,value", "K1,{ts},{value}"),
    ],
)
def test_a_streams_value_and_rollup_are_used(header, row, tmp_path):
    config = saved(tmp_path, '[streams.prb]\nvalue = "kpis.prb"\nrollup = "max"\n', "streams.toml")
    assert dry_run(
        saved(tmp_path, series([5, 7, 3, 4], 900, header, row)), "--config", config, "--stream", "prb"
    ) == [7]


def test_a_cells_newest_capacity_goes_with_its_hours(tmp_path):
    rows = [("A", 1, "900"), ("A", 0, "800"), ("A", 2, ""), ("B", 0, "")]
    content = "cell,ts,dl,capacity\n" + "".join(
        f"{cell},{T + HOUR * n},5,{capacity}\n" for cell, n, capacity in rows
    )
    readings = read_traffic([saved(tmp_path, content)], FileOptions())
    sent = [json.loads(payload) for payload, _ in readings_payloads(readings)]
    assert {pair for batch in sent for pair in zip(batch["cell"], batch["capacity"], strict=True)} == {
        ("A", 900),
        ("B", None),
    }
