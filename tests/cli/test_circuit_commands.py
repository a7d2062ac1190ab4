import csv
import io
import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.cli import build_app
from streamfesn.errors import InputError
from streamfesn.simulate.circuits import RATE_HZ
from streamfesn.simulate.spice.netlist import EXAMPLES
from tests.support import amplifier
from tests.support.circuits import boards, good_boards


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def table(path, samples, labels=None):
    header = [f"s{i}" for i in range(len(samples[0]))]
    rows = [header, *samples]
    if labels:
        rows = [[label, *row] for label, row in zip(["label", *labels], rows, strict=True)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def scope_export(path, times, volts):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.c_[times, volts], delimiter=",", header="TIME,CH1", comments="")
    return path


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return table(tmp_path_factory.mktemp("circuits") / "train.csv", *boards(390, 70))


def test_classify_prints_a_row_a_waveform_in_order(training, tmp_path):
    good, fault, new = (boards(1, 71, name)[0][0] for name in ("NF", "R2_up", "R9_up"))
    rows = rows_of(run("classify", "--train", training, table(tmp_path / "x.csv", [good, fault, new, -good])))
    assert list(rows[0]) == ["id", "verdict", "label", "confidence", "pass"]
    assert [row["id"] for row in rows] == [f"x.csv:{n}" for n in (1, 2, 3, 4)]
    assert [row["verdict"] for row in rows] == ["known", "known", "unknown", "bad_capture"]
    assert [row["label"] for row in rows[:2]] == ["NF", "R2_up"]


def test_details_show_the_look_alikes(training, tmp_path):
    file = table(tmp_path / "x.csv", *boards(2, 72, "C2_down"))
    for row in rows_of(run("classify", "--train", training, "--details", file)):
        assert set(row["candidates"].split("|")) == {"C2_down", "R4_down"}


def test_a_scope_export_with_uneven_steps_gets_the_same_label(training, tmp_path):
    fine = good_boards(1, length=5120, rate_hz=20 * RATE_HZ)[0]
    kept = np.r_[:200, np.sort(np.random.default_rng(0).choice(np.arange(200, 5120), 1200, replace=False))]
    file = scope_export(tmp_path / "scope.csv", kept / (20 * RATE_HZ), fine[kept])
    [row] = rows_of(run("classify", "--train", training, "--rate", RATE_HZ, file))
    assert (row["verdict"], row["label"]) == ("known", "NF")


def test_a_folder_a_class_trains_without_its_bad_captures(tmp_path):
    times = np.arange(256) / RATE_HZ
    samples, labels = boards(30, 73, "NF", "C1_up")
    for i, (row, label) in enumerate(zip(samples, labels, strict=True)):
        scope_export(tmp_path / "train" / label / f"{i}.csv", times, row)
    good = good_boards(2)
    scope_export(tmp_path / "train" / "NF" / "0 wrong probe.csv", times, good[0] * 10)
    files = [scope_export(tmp_path / f"{gain}.csv", times, good[1] * gain) for gain in (1, 10)]
    result = CliRunner().invoke(
        build_app(), ["classify", "--train", str(tmp_path / "train"), *map(str, files)]
    )
    assert [row["verdict"] for row in rows_of(result.stdout)] == ["known", "bad_capture"]
    assert "left out 1 of 31" in result.stderr


def test_training_without_labels_is_refused(training, tmp_path):
    with pytest.raises(InputError, match="`label` column"):
        run("classify", "--train", table(tmp_path / "x.csv", good_boards(3)), training)


def test_crossval_reports_the_error_with_and_without_the_look_alikes(training):
    result = json.loads(run("crossval", training, "--repeats", 2, "--json"))
    confusion = np.array(result["confusion"])
    assert confusion.sum(axis=1).tolist() == [60] * 13
    assert result["error"] == pytest.approx(1 - confusion.trace() / 780)
    assert result["look_alikes"] == [["C2_down", "R4_down"]]
    assert result["merged_error"] < 0.005 < 0.04 < result["error"] < 0.1
    assert f"{result['error']:.2%}" in run("crossval", training, "--repeats", 2)


def test_crossval_never_tests_on_what_it_learned(tmp_path):
    noise = np.random.default_rng(0).normal(size=(120, 20))
    file = table(tmp_path / "noise.csv", noise, ["[bold]a", "b"] * 60)
    assert json.loads(run("crossval", file, "--json"))["error"] > 0.35
    assert "[bold]a" in run("crossval", file, "--repeats", 1)


def test_a_simulated_table_trains_the_classifier(tmp_path):
    run("simulate", "sallen_key", "--count", 20, "-o", tmp_path / "boards.csv.gz")
    result = json.loads(run("crossval", tmp_path / "boards.csv.gz", "--repeats", 1, "--json"))
    assert (result["responses"], len(result["classes"])) == (180, 9)
    assert result["error"] < 0.02


def test_odd_paths_and_fault_names_stay_text(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "my $HOME; `x` 电路")
    arguments = ["simulate", folder / "biquad.cir", "--fault", "+`y`$z R1=open", "--count", 1, "--samples", 8]
    text = run(*arguments)
    assert sorted(row["label"] for row in rows_of(text)) == ["'+`y`$z", "NF"]
    assert text == run(*arguments) != run(*arguments, "--seed", 1)


def test_simulate_does_not_overwrite_its_netlist(tmp_path):
    netlist = shutil.copytree(EXAMPLES, tmp_path / "copy") / "biquad.cir"
    with pytest.raises(InputError, match="overwritten"):
        run("simulate", netlist, "-o", netlist)


def test_classify_details_an_exported_model_and_adds_a_fixtures_good_boards(tmp_path):
    sizes = np.geomspace(1.2, 3, 40)
    good, faulty = amplifier.responses(60, 0)[0], amplifier.responses(40, 1, ["gain_up"], sizes=sizes)[0]
    examples = [Labelled(Capture(row), "NF") for row in good[:50]]
    examples += [Labelled(Capture(row), "R1_up", "R1", size) for row, size in zip(faulty, sizes, strict=True)]
    Diagnoser.trained_on(examples, CircuitSettings()).save(model := tmp_path / "model")
    late = np.r_[np.zeros(3), good[51, :-3]]
    tests = table(tmp_path / "x.csv", [late, 2 * good[50], good[50] + 0.08])
    first, second, third = rows_of(run("classify", "--model", model, "--details", tests))
    assert (first["pass"], first["label"], round(float(first["shift"]))) == ("true", "NF", 3)
    assert (second["pass"], second["part"], float(second["size"])) == ("false", "R1", pytest.approx(2, 0.05))
    assert third["pass"] == "false" and third["label"] != "NF"
    assert float(first["distance"]) < 1 < float(third["distance"])

    fixture = table(tmp_path / "fixture.csv", good[52:] + 0.08, ["NF"] * 8)
    assert rows_of(run("classify", "--model", model, "--train", fixture, tests))[2]["pass"] == "true"
    assert rows_of(run("classify", "--model", model, "--guard-band", 90, tests))[0]["pass"] == "false"
    with pytest.raises(InputError, match="--train"):
        run("classify", tests)


def test_a_dead_board_fails_though_the_last_channel_of_its_export_is_the_stimulus(tmp_path):
    rng, times = np.random.default_rng(0), np.arange(256) / RATE_HZ
    for i, row in enumerate([*good_boards(21), rng.normal(0, 0.01, 256)]):
        path = tmp_path / ("train/NF" if i < 20 else "test") / f"{i}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        channels = np.c_[times, row, 5 * (times < 1e-5) + rng.normal(0, 0.01, 256)]
        np.savetxt(path, channels, delimiter=",", header="Time,CH1,CH2", comments="")
    rows = rows_of(run("classify", "--train", tmp_path / "train", tmp_path / "test"))
    assert [row["pass"] for row in rows] == ["true", "false"]


def test_a_fault_that_looks_like_a_good_board_is_not_excused(tmp_path):
    path = table(tmp_path / "alike.csv", good_boards(80), ["NF", "hidden"] * 40)
    result = json.loads(run("crossval", path, "--repeats", 1, "--json"))
    assert result["look_alikes"] and result["merged_error"] == result["error"] > 0.3


def test_crossval_names_faults_with_one_response_as_a_set(tmp_path):
    names = [f"{part}_{state}" for part in ("C1", "C2", "R1") for state in ("open", "short")]
    rows = [*good_boards(30), *boards(120, 1, "R1_up")[0]]
    text = run("crossval", table(tmp_path / "t.csv", rows, ["NF"] * 30 + names * 20), "--repeats", 1)
    figures = text.partition("Confusion")[0]
    assert max(map(len, figures.splitlines())) <= 80
    assert "C1_open, C1_short, C2_open, C2_short, R1_open and R1_short" in " ".join(figures.split())
