import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import streamfesn
from streamfesn.cli import build_app
from streamfesn.errors import InputError
from streamfesn.simulate.fleet import simulated_traffic

TRAFFIC = simulated_traffic(3, 200).round(2)
TIMES = pd.date_range("2026-03-02", periods=200, freq="h")
LONG = pd.DataFrame({"cell": np.tile(["a", "=b", "c"], 200), "ts": TIMES.repeat(3), "value": TRAFFIC.ravel()})
POLARS = pl.DataFrame({"cell": list(LONG.cell), "ts": LONG.ts.to_numpy(), "value": TRAFFIC.ravel()})


@pytest.mark.parametrize("outlook", [False, True])
def test_a_frame_of_either_kind_gives_what_the_command_writes(tmp_path, outlook):
    LONG.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "groups.csv").write_text("cell,group\na,site\nc,site\n")
    flags = "--timezone Europe/Rome --horizon 30 --level 0.8 --capacity 2500 --holidays 2026-03-11"
    flags += f" --groups-file {tmp_path}/groups.csv"
    words = f"forecast {tmp_path}/in.csv --out {tmp_path}/out.parquet {flags}" + " --outlook" * outlook
    assert CliRunner().invoke(build_app(), words, catch_exceptions=False).exit_code == 0
    written = pl.read_parquet(tmp_path / "out.parquet")

    given = {"outlook": outlook, "level": 0.8, "capacity": np.int64(2500), "holidays": [date(2026, 3, 11)]}
    given["groups_file"] = tmp_path / "groups.csv"
    zoned = POLARS.with_columns(pl.col("ts").dt.replace_time_zone("Europe/Rome"))
    assert streamfesn.forecast(zoned, 30, **given).equals(written)
    found = streamfesn.forecast(LONG.assign(ts=LONG.ts.dt.tz_localize("Europe/Rome")), 30, **given)
    assert list(found.columns) == written.columns
    assert str(found.iloc[:, 1].dt.tz) == "Europe/Rome"
    assert [tuple(None if pd.isna(v) else v for v in row) for row in found.to_numpy()] == written.rows()


def test_nixtlas_names_and_types_come_back_so_that_the_result_joins():
    nixtla = pd.DataFrame(
        {"unique_id": np.tile([10, 2, 33], 200), "ds": LONG.ts, "y": LONG.value, "price": 1.0}
    )
    train, test = nixtla[:-72], nixtla[-72:]
    found = streamfesn.forecast(train.sample(frac=1, random_state=0), timezone="Asia/Tokyo")
    assert list(found.columns) == ["unique_id", "ds", "yhat", "lower", "upper"]
    joined = test.merge(found, on=["unique_id", "ds"])
    assert len(joined) == 72
    assert (joined.y - joined.yhat).abs().sum() < 0.3 * joined.y.sum()


@pytest.mark.parametrize(
    "frame",
    [
        LONG.set_index("ts"),
        LONG.set_index(["cell", "ts"]).value,
        LONG.astype({"cell": "category", "value": "Float64"}),
        LONG.assign(ts=LONG.ts.astype(str)),
        pd.DataFrame(TRAFFIC, TIMES, ["a", "=b", "c"]),
        pd.concat([LONG, LONG[-3:].assign(ts=TIMES[-1] + pd.Timedelta("1h"), value=np.nan)]),
        LONG.assign(tags=[["macro"]] * len(LONG)),
        POLARS.lazy(),
        POLARS.with_columns(pl.col("cell").cast(pl.Categorical)),
    ],
)
def test_frames_as_people_hold_them_give_the_same_forecast(frame):
    assert list(streamfesn.forecast(frame)["yhat"]) == list(streamfesn.forecast(POLARS)["yhat"])


def test_a_name_that_matches_no_cell_is_reported(caplog):
    streamfesn.forecast(LONG, outlook=True, capacity={"A": 5, "c": 5})
    assert "capacity file that have no reading: 1 (first: 'A')" in caplog.text


@pytest.mark.parametrize(("hours", "offered"), [(1, False), (47, False), (48, True)])
def test_no_cell_is_sent_to_sleep_on_under_two_days_of_readings(hours, offered):
    found = streamfesn.forecast(LONG[: 3 * hours].assign(value=0), outlook=True, capacity=100)
    assert list(found.quiet_start.notna()) == [offered] * 3


def test_capacities_by_name_leave_the_other_cells_without():
    found = streamfesn.forecast(LONG, outlook=True, capacity=pd.Series({"a": 1, "c": np.nan}))
    assert found.set_index("cell").congestion.dropna().to_dict() == {"a": 1}
    assert streamfesn.forecast(LONG, outlook=True).congestion.isna().all()


@pytest.mark.parametrize(
    ("frame", "given", "cause"),
    [
        (TRAFFIC, {}, "pandas or polars"),
        (LONG[:0], {}, "no readings|no rows|empty"),
        (LONG.drop(columns="ts"), {}, "time"),
        (LONG, {"horizn": 3}, "horizn"),
        (LONG, {"horizon": 999}, "horizon"),
        (LONG, {"level": "high"}, "level"),
        (LONG, {"capacity": {"a": 0}}, "capacity of 'a'"),
    ],
)
def test_bad_input_is_refused_by_its_cause(frame, given, cause):
    with pytest.raises(InputError, match=cause):
        streamfesn.forecast(frame, **given)


def test_importing_the_package_and_asking_for_help_load_no_model():
    code = (
        "import sys, streamfesn.cli as c; c.build_app(); print({'numpy', 'numba', 'polars'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
