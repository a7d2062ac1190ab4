"""On a real bench: good boards pass despite its errors, and no bad one does."""

import copy
import functools

import numpy as np
import pytest

from streamfesn.circuits.capture.bench import Bench
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.errors import InputError
from tests.support.amplifier import DURATION, FAULTS, SWING, examine, passes, responses, teach, trained_on

pytestmark = pytest.mark.filterwarnings("error")

TIMES = np.linspace(0, DURATION, 257)
GOOD = responses(100, 1)[0]
FAULTY, LABELS = responses(100, 2, FAULTS)
IDEAL = Bench(0, 0, 0, 1)


@functools.cache
def _simulated(bench):
    clean, labels = responses(250, 0, ("NF", *FAULTS), noise=0)
    rows = bench.capture(clean, np.array(labels) == "NF", 256 / DURATION, np.random.default_rng(0))
    return trained_on(rows, labels, simulated=True)


def simulated(bench=None, **settings):
    diagnoser = copy.deepcopy(_simulated(bench or Bench()))
    diagnoser.reconfigure(CircuitSettings(**settings))
    return diagnoser


def named(diagnoser, rows):
    found = examine(diagnoser, rows)
    return sum(
        (each.verdict, each.label) == ("known", label) for each, label in zip(found, LABELS, strict=True)
    )


def rounded(rows):
    step = 1.3 * SWING / 256
    return np.round(rows / step) * step


def jittered(rows, share):
    return np.array([np.interp(np.arange(257) + share, np.arange(257), row) for row in rows])


HUM = SWING * np.sin(2 * np.pi * 50 * TIMES + 1)
ERRORS = {
    "offset": lambda rows: rows + 0.005 * SWING,
    "hum": lambda rows: rows + 0.005 * HUM,
    "gain": lambda rows: rows * 1.019,
    "noise": lambda rows: rows + np.random.default_rng(0).normal(0, 0.017 * GOOD.std(), rows.shape),
    "together": lambda rows: rounded(jittered(rows, -0.4) * 0.985 - 0.005 * SWING + 0.003 * HUM),
}


@pytest.mark.parametrize("error", ERRORS)
def test_simulated_examples_allow_for_a_bench(error):
    assert passes(simulated(), ERRORS[error](GOOD)) >= 97
    assert named(simulated(), ERRORS[error](FAULTY)) >= 96


@pytest.mark.parametrize("share", [-0.5, -0.3, -0.1, 0.1, 0.3, 0.5])
def test_jitter_and_eight_bits_fail_no_board_though_the_examples_had_neither(share):
    truly = responses(100, 1, early=share)[0]
    for rows in (truly, jittered(GOOD, share)):
        found = examine(simulated(IDEAL), rounded(rows))
        assert sum(each.passed for each in found) >= 97
        assert np.median([each.shift for each in found]) == pytest.approx(-share, abs=0.15)


def test_eight_bits_fail_no_board_where_the_examples_had_next_to_no_noise():
    quiet = responses(100, 1, noise=1e-4)[0]
    assert passes(simulated(Bench(0, 0, 0, 1, snr_db=80)), rounded(quiet)) >= 97


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("gain_tolerance", lambda rows, by: rows * (1 + by)),
        ("offset_tolerance", lambda rows, by: rows + by * SWING),
    ],
)
def test_gain_and_offset_are_faults_of_a_precision_board_as_far_as_no_setting_allows_them(setting, error):
    rows, labels = responses(150, 3, tolerance=0.05)
    strict, lenient = trained_on(rows[:50], labels[:50]), trained_on(rows[:50], labels[:50], **{setting: 2})
    assert passes(strict, rows[50:]) >= 97
    assert passes(strict, error(rows[50:], 0.01)) == passes(strict, error(rows[50:], 0.015)) == 0
    assert passes(lenient, error(rows[50:], 0.015)) >= 97
    assert passes(lenient, error(rows[50:], 0.035)) == 0


def other_bench(rows):
    """More gain, an offset, and a slower probe."""
    slower = 0.75 * rows + 0.25 * np.pad(rows, ((0, 0), (1, 0)), "edge")[:, :-1]
    return 1.15 * slower + 0.04 * SWING


@pytest.mark.parametrize("count", [5, 25])
@pytest.mark.parametrize("bench", [Bench(), IDEAL])
def test_a_few_good_boards_carry_simulated_faults_over_to_their_bench(bench, count):
    diagnoser = simulated(bench)
    assert passes(diagnoser, other_bench(GOOD)) == 0
    teach(diagnoser, other_bench(responses(count, 4)[0]), "NF")
    assert passes(diagnoser, other_bench(GOOD)) >= 95
    assert named(diagnoser, other_bench(FAULTY)) >= 95
    assert passes(diagnoser, GOOD) == 0  # on this bench, such a board lacks gain


def test_simulated_faults_carry_over_to_real_boards_that_came_first():
    diagnoser = trained_on(other_bench(responses(25, 4)[0]), ["NF"] * 25)
    for i, (row, label) in enumerate(zip(*responses(200, 5, ("NF", *FAULTS)), strict=True)):
        diagnoser.learn(f"simulated {i}", Capture(row, simulated=True), label)
    assert named(diagnoser, other_bench(FAULTY)) >= 95


def test_a_model_stays_on_its_second_fixture_when_the_store_turns_over_and_goes_back_when_unlabelled():
    diagnoser = trained_on(*responses(150, 5, ("NF", *FAULTS)), examples=200)
    back = copy.deepcopy(diagnoser)
    teach(diagnoser, other_bench(responses(300, 4)[0]), "NF")
    assert named(diagnoser, other_bench(FAULTY)) >= 95
    for key in teach(back, other_bench(responses(10, 4)[0]), "NF"):
        back.unlearn(key)
    assert passes(back, GOOD) >= 97


def test_a_run_of_faulty_boards_labelled_good_is_not_taken_for_another_bench():
    diagnoser = simulated()
    teach(diagnoser, responses(6, 6, ["gain_up"])[0], "NF")
    assert passes(diagnoser, GOOD) >= 97
    assert passes(diagnoser, FAULTY) == 0


@functools.cache
def long_model():
    return trained_on(*responses(75, 7, ("NF", *FAULTS[:2]), length=10_000))


@pytest.mark.parametrize("hertz", [0.5e6, 1e6, 2e6])
@pytest.mark.parametrize("lasting", [10e-6, 1])
@pytest.mark.parametrize("long_examples", [True, False])
def test_a_board_that_rings_does_not_pass(hertz, lasting, long_examples):
    diagnoser = long_model() if long_examples else simulated()
    rows, since = responses(10, 8, length=10_000)[0], np.maximum(np.linspace(0, DURATION, 10_000) - 100e-6, 0)
    assert passes(diagnoser, rows) >= 9
    assert passes(diagnoser, rows + 0.2 * np.exp(-since / lasting) * np.sin(2 * np.pi * hertz * since)) == 0


@pytest.mark.parametrize(("length", "long_examples"), [(257, False), (10_000, True), (10_000, False)])
def test_a_board_with_one_sample_off_does_not_pass(length, long_examples):
    rows, rng = responses(100, 9, length=length)[0], np.random.default_rng(0)
    rows[np.arange(100), rng.integers(length, size=100)] += 0.1 * SWING * rng.choice([-1, 1], 100)
    found = examine(long_model() if long_examples else simulated(), rows)
    assert not any(each.passed or each.label == "NF" for each in found)


def test_a_glitch_at_either_end_is_not_shifted_out_of_sight():
    rng, since = np.random.default_rng(0), (np.arange(250) - 10).clip(0)
    rise, decay = rng.normal(10, 0.2, (60, 1)), rng.normal(80, 1.6, (60, 1))
    clean = (1 - np.exp(-since / rise)) * np.exp(-since / decay)  # no sharp onset fixes its delay
    rows = Bench().capture(clean, np.ones(60, bool), 5e5, rng)
    diagnoser, new = trained_on(rows[:40], ["NF"] * 40), rows[40:].copy()
    assert passes(diagnoser, new) >= 19
    new[::2, 0] += 0.5
    new[1::2, -1] += 0.5
    assert passes(diagnoser, new) == 0


def test_ringing_is_learned_as_a_fault_of_its_own_though_its_phase_never_repeats():
    rng, (rows, _) = np.random.default_rng(0), responses(100, 10, length=2000)
    rows[1::2] += 0.03 * np.sin(rng.uniform(1.5, 2, (50, 1)) * np.arange(2000) + rng.uniform(0, 7, (50, 1)))
    labels = ["NF", "rings"] * 50
    found = examine(trained_on(rows[:60], labels[:60]), rows[60:])
    assert [each.nearest for each in found] == labels[60:]


def late(rows, samples):
    return np.pad(rows, ((0, 0), (samples, 0)), "edge")[:, :257]


def test_a_late_response_shows_its_shift_and_passes_only_as_far_as_allowed():
    for samples, settings, passing in [
        (5, {}, True),
        (12, {}, False),
        (12, {"max_shift": 12}, True),
        (3, {"max_shift": 2}, False),
    ]:
        found = examine(simulated(**settings), late(GOOD[:30], samples))
        assert np.median([each.shift for each in found]) == pytest.approx(samples, abs=0.2)
        assert sum(each.passed for each in found) in (range(29, 31) if passing else [0])
    assert "12 samples late" in examine(simulated(), late(GOOD[:1], 12))[0].reason


def test_good_examples_that_were_late_allow_as_much():
    diagnoser = simulated()
    teach(diagnoser, late(responses(3, 11)[0], 9), "NF")
    assert passes(diagnoser, late(GOOD[:30], 9)) >= 29
    assert passes(diagnoser, late(GOOD[:30], 12)) == 0


def test_only_a_board_that_passes_has_the_good_label_and_a_distance_within_1():
    rows = np.vstack([GOOD * gain for gain in (1, 1.05, 1.1)] + [FAULTY, GOOD[:5] * 1e-3])
    found = examine(simulated(), rows)
    assert all(each.passed == (each.label == "NF") for each in found)
    assert all(each.passed == (each.distance <= 1) for each in found)
    assert sum(each.nearest == "NF" and not each.passed for each in found) > 50


def test_a_guard_band_moves_the_limit():
    distances = np.array([each.distance for each in examine(simulated(), GOOD * 1.03)])
    assert 0 < passes(simulated(guard_band=30), GOOD * 1.03) == pytest.approx(np.sum(distances <= 0.7), abs=5)
    assert passes(simulated(guard_band=30), GOOD * 1.03) < np.sum(distances <= 1) - 20
    assert passes(simulated(guard_band=-60), GOOD * 1.06) > passes(simulated(), GOOD * 1.06) + 20


@functools.cache
def probed():
    """The stimulus is the last probe, and in other units."""
    rows, labels = responses(200, 12, ("NF", *FAULTS[:2]))
    pulse = 1000 * ((TIMES > 100e-6) & (TIMES < 1e-3)) + np.random.default_rng(0).normal(0, 3, rows.shape)
    samples = np.stack([rows, pulse], axis=1)
    examples = [
        Labelled(Capture(both, None, ("out", "in")), label)
        for both, label in zip(samples, labels, strict=True)
    ]
    good = samples[120:][np.array(labels[120:]) == "NF"]
    return Diagnoser.trained_on(examples[:120], CircuitSettings()), good


@pytest.mark.parametrize(
    ("names", "order"),
    [(("out", "in"), [0, 1]), (("IN", "spare", "out"), [1, 1, 0]), (("CH1", "CH2"), [0, 1])],
)
def test_every_probe_counts_and_they_go_by_name_or_else_by_place(names, order):
    diagnoser, good = probed()

    def share(factors):
        captures = [Capture((both * np.array(factors)[:, None])[order], None, names) for both in good]
        return np.mean([each.passed for each in diagnoser.examine_many(captures)])

    assert share([1, 1]) > 0.95
    assert share([0, 1]) == share([1.2, 1]) == share([1, 0.9]) == 0


@pytest.mark.parametrize("names", [(), ("out", "other")])
def test_a_capture_that_lacks_a_probe_is_bad_and_says_which_are_wanted(names):
    diagnoser, good = probed()
    found = diagnoser.examine(Capture(good[0] if names else good[0, 0], None, names))
    assert found.verdict == "bad_capture"
    assert "2 probes (out, in)" in found.reason


@pytest.mark.parametrize("bad", [{"gain": -0.01}, {"offset": 0.9}, {"noise": 0.5}])
def test_a_bench_error_out_of_range_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Bench(**bad)


@pytest.mark.parametrize("curve", [np.sin, lambda t: np.exp(-t)], ids=["from rest", "from its peak"])
def test_a_biased_probe_gets_the_noise_of_its_signal_alone(curve):
    clean = np.tile(curve(np.arange(500) / 10), (20, 1))
    for bias in (0, 5):
        captures = IDEAL.capture(clean + bias, np.ones(20, bool), 1e6, np.random.default_rng(0))
        assert (captures - clean - bias).std() == pytest.approx(0.01 * clean.std(), rel=0.05)


@pytest.mark.parametrize(("samples", "length"), [(50, 257), (128, 257), (257, 514)])
def test_a_capture_with_its_trigger_far_into_the_screen_is_bad_and_says_how_late(samples, length):
    rows = np.hstack([np.tile(GOOD[:10, :12], 22)[:, :samples], GOOD[:10]])[:, :length]
    found = simulated().examine_many([Capture(row) for row in rows])
    assert {(each.verdict, each.shift) for each in found} == {("bad_capture", samples)}
    assert f"starts {samples} samples late" in found[0].reason
