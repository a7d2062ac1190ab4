import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamfesn.cli import build_app
from streamfesn.errors import InputError
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.wire.encode import iso

NAMES = ["north", "[bold]a,b", "=SUM(A1)"]
TRAFFIC = simulated_traffic(3, 336)
TIMES = [f"{t}Z" for t in (START + 3600 * np.arange(336)).astype("datetime64[s]")]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "traffic.csv"
    with path.open("w", newline="") as out:
        rows = [(name, ts, TRAFFIC[t, c]) for t, ts in enumerate(TIMES) for c, name in enumerate(NAMES)]
        csv.writer(out).writerows([("cell", "ts", "value"), *rows])
    return path


def run(*arguments):
    result = CliRunner().invoke(build_app(), ["backtest", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_tables_show_every_cell_as_text_and_the_overall_figure(file):
    text = run(file, "--last", 48)
    assert all(name in text for name in NAMES)
    figure = json.loads(run(file, "--last", 48, "--json"))["overall"]["vs_daily"]
    assert f'"same hour yesterday": {figure:.3f}' in text


def test_the_written_forecasts_are_the_scored_ones(file, tmp_path):
    out = tmp_path / "forecasts.csv"
    result = json.loads(run(file, "--last", 30, "--horizon", 6, "--forecasts", out, "--json"))
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["cell", "origin", "h", "yhat", "lower", "upper", "ts", "actual"]
    assert len(rows) == 3 * 30 * 6
    assert {row[0] for row in rows} == {"north", "[bold]a,b", "'=SUM(A1)"}
    steps = [(TIMES.index(row[1]) + int(row[2]), float(row[3])) for row in rows if row[0] == "north"]
    for row in (row for row in rows if row[0] == "north"):
        t = TIMES.index(row[1]) + int(row[2])
        assert row[6:] == [iso(START + 3600 * t), repr(TRAFFIC[t, 0].item()) if t < 336 else ""]
    mae = np.mean([abs(yhat - TRAFFIC[t, 0]) for t, yhat in steps if t < 336])
    assert mae == pytest.approx(next(c["mae"] for c in result["cells"] if c["cell"] == "north"), rel=1e-5)


def test_flags_win_over_the_daemons_config(file, tmp_path):
    config = tmp_path / "streamfesn.toml"
    config.write_text('timezone = "Asia/Tokyo"\nlevel = 0.5\n[streams.load]\nhorizon = 3\nlevel = 0.8\n')

    def chosen(*flags):
        settings = json.loads(run(file, "--json", "--config", config, *flags))["settings"]
        return [settings[key] for key in ("timezone", "horizon", "level", "holidays")]

    assert chosen() == ["Asia/Tokyo", 24, 0.5, []]
    assert chosen("--stream", "load") == ["Asia/Tokyo", 3, 0.8, []]
    flags = ["--stream", "load", "--timezone", "UTC", "--horizon", "2", "--holidays", "2024-01-02,2024-01-09"]
    assert chosen(*flags) == ["UTC", 2, 0.8, ["2024-01-02", "2024-01-09"]]


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--horizon", 0, "horizon"),
        ("--level", 90, "level"),
        ("--country", "Atlantis", "country"),
        ("--holidays", "Christmas", "--holidays"),
        ("--stream", "uplink", "no stream"),
    ],
)
def test_a_bad_setting_is_refused_by_name(file, flag, value, cause):
    with pytest.raises(InputError, match=cause):
        run(file, flag, value)


def test_the_input_is_never_overwritten(file):
    before = file.read_bytes()
    with pytest.raises(InputError, match="also an input"):
        run(file, "--forecasts", file)
    assert file.read_bytes() == before
