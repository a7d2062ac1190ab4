import shutil

import numpy as np
import pytest

from streamfesn.errors import InputError
from streamfesn.files.waveforms.reader import read_waveforms
from tests.cli.test_circuit_commands import rows_of, run
from tests.simulate.test_spice import NETLISTS

AMPLIFIER = [NETLISTS / "ce.cir", "--node", "out"]
IDEAL = ["--gain", "0", "--offset", "0%", "--hum", "0%", "--noise", 1]


def simulated(folder, *arguments):
    run("simulate", *arguments, "-o", folder / "boards.csv")
    return read_waveforms(folder / "boards.csv")


def test_the_table_has_its_rate_its_probes_and_the_size_of_each_ranged_fault(tmp_path):
    boards = simulated(tmp_path, *AMPLIFIER, "--node", "c", "--fault", "high RC=+20%..+200%", "--count", 3)
    assert {(b.rate_hz, b.probes, b.by_probe.shape, b.simulated) for b in boards} == {
        (125e3, ("out", "c"), (2, 257), True)
    }
    assert {(b.label, b.part, b.size and 1.2 < b.size < 3) for b in boards} == {
        ("NF", None, None),
        ("high", "RC", True),
    }


def test_a_dead_output_has_the_noise_of_a_good_board(tmp_path):
    boards = simulated(tmp_path, *AMPLIFIER, *IDEAL, "--fault", "dead C2=open", "--count", 5, "--snr", 20)
    good, dead = (np.array([b.samples for b in boards if b.label == label]) for label in ("NF", "dead"))
    assert dead.std() == pytest.approx(0.1 * np.sqrt(np.mean(good**2)), rel=0.1)


def test_a_benchs_error_is_given_in_percent(tmp_path):
    arguments = [*AMPLIFIER, *IDEAL, "--fault", "dead C2=open", "--count", 20, "--snr", 100]
    boards = simulated(tmp_path, *arguments, "--offset", "±10%")
    swing = np.median([np.ptp(b.samples) for b in boards if b.label == "NF"])
    assert 0.07 < max(abs(b.samples.mean()) for b in boards if b.label == "dead") / swing < 0.101
    with pytest.raises(InputError, match="--gain takes a percentage"):
        run("simulate", *AMPLIFIER, "--gain", "0.02")


def test_without_a_list_each_part_fails_in_four_ways_but_for_those_that_cannot_be_seen(tmp_path):
    netlist = tmp_path / "rc.cir"
    netlist.write_text("RC\nV1 in 0 PULSE(0 1 1m)\nR1 in out 1k\nC1 out 0 1u\nR2 in 0 1k\n.tran 50u 6m\n")
    arguments = [netlist, "--node", "out", "--tolerance", "R=1%", "--tolerance", "C=1%"]
    ways = ("open", "short", "high", "low")
    proposed = run("simulate", *arguments, "--propose").splitlines()
    assert proposed[:4] == [
        *("R1_open R1=open", "R1_short R1=short"),
        *("R1_high R1=+20%..+200%", "R1_low R1=-20%..-68%"),
    ]
    assert len(proposed) == 12
    labels = {board.label for board in simulated(tmp_path, *arguments, "--count", 25)}
    assert labels == {"NF", *(f"{part}_{way}" for part in ("R1", "C1") for way in ways)}


@pytest.mark.long  # 1,650 runs of ngspice
def test_the_proposed_faults_leave_good_boards_to_pass(tmp_path):
    circuit = [NETLISTS / "exported/plain.net", "--node", "out"]
    run("simulate", *circuit, "-o", tmp_path / "train.csv")
    boards = simulated(tmp_path, *circuit, "--fault", "dead C2=open", "--count", 100, "--seed", 1)
    verdicts = rows_of(run("classify", "--train", tmp_path / "train.csv", tmp_path / "boards.csv"))
    passes = [
        board.label for board, verdict in zip(boards, verdicts, strict=True) if verdict["pass"] == "true"
    ]
    assert len(passes) >= 97 and set(passes) == {"NF"}


def test_a_fault_list_beside_the_netlist_is_used(tmp_path):
    copy = shutil.copytree(NETLISTS, tmp_path / "copy")
    assert len({b.label for b in simulated(tmp_path, copy / "ce.cir", "--node", "out", "--count", 1)}) == 13
