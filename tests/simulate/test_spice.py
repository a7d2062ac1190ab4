"""Against the real ngspice."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from streamfesn.circuits.capture.bench import Bench
from streamfesn.errors import InputError
from streamfesn.simulate.circuits import FAULTS, simulated_responses
from streamfesn.simulate.spice.faults import NO_FAULT, parse_faults, parse_tolerances
from streamfesn.simulate.spice.lines import read_text
from streamfesn.simulate.spice.monte_carlo import monte_carlo
from streamfesn.simulate.spice.netlist import EXAMPLES, Netlist

NETLISTS = Path(__file__).with_name("netlists")
IDEAL = Bench(0, 0, 0, 1, snr_db=300)
STEP = "Vs in 0 PULSE(0 1 0 1n 1n 1 2)"
R, C, TRAN = "R1 in out 1k", "C1 out 0 1u", ".tran 0.1m 5m"
TIMES = np.arange(51) / 1e4


@pytest.fixture
def netlist_of(tmp_path):
    def written(*lines, encoding="utf-8", title="A low-pass of 1 ms"):
        (tmp_path / "rc.cir").write_text("\n".join([title, *lines, ".end"]), encoding)
        return Netlist(tmp_path / "rc.cir")

    return written


def boards_of(netlist, fault=None, tolerances=("R=0%", "C=0%", "L=0%"), nodes=("out",), count=2):
    classes = parse_faults([fault], netlist) if fault else {"NF": NO_FAULT}
    shares = parse_tolerances(tolerances, netlist)
    return monte_carlo(netlist, classes, shares, netlist.sampling(), nodes=nodes, count=count, bench=IDEAL)


def response(netlist, fault=None, node="out"):
    first, second = boards_of(netlist, fault, nodes=[node])
    assert first.samples == pytest.approx(second.samples, abs=1e-6)  # one board leaves nothing to the next
    return first.samples[0]


def charging(tau=1e-3):
    return pytest.approx(1 - np.exp(-TIMES / tau), abs=2e-3)


def taus(boards):
    return np.array([-1e-3 / np.log(1 - board.samples[0, 10]) for board in boards])


@pytest.mark.parametrize(
    "lines",
    [
        [STEP, ".param big=1k", "R1 in out {big} ; a comment", "c1 out", "* between", "+ 0 1uF $ too", TRAN],
        [STEP, R, C, ".control", "quit", ".endc", TRAN, ".print tran v(out)", ".ac dec 10 1 1k"],
        ["Vs in 0 1", R, C, ".tran 0.1m 5m uic"],
        ["Vs in 0 1", R, C, ".control", "tran 0.1m 5m uic", "plot v(out)", ".endc"],
        ["Vs in 0 1", R, C, ".tran 0.1m", "+ 5m", "+ UIC"],
        [STEP, R, C, ".param stop=5m", ".tran {stop / 50} {stop} ; fifty steps"],
        [STEP, R, C, ".tran 100usec 5msec"],
        [STEP, R, C, ".tran 0 5m 0 100u"],
        [STEP, R, C, TRAN, ".meas tran rise TRIG v(out) VAL=0.1 RISE=1", "+ TARG v(out) VAL=0.9 RISE=1"],
        [STEP, "R1 in out 2k m=2", "C1 out 0 0.5u m=2", TRAN],
        [STEP, "R1 in out 2k5", "C1 out 0 0u4", TRAN],
        [STEP, ".param r=2k5", "R1 in out R={r}", "C1 out 0 0,4u", TRAN],
        [STEP, "R1 in out 2M5", "C1 out 0 400pF", TRAN],
        [STEP, R, "C1 out 0 1µ", TRAN],
        [STEP, "R1 in out 1k 1% 1/4W", "C1 out 0 1uF/16V", TRAN],
        [STEP, R, "C1 out 0 1μF", TRAN],
        [f"{STEP} Rser=600", "R§1 in out 400 tol=1 pwr=0.1", 'C1 out 0 1u V=16 Rser=0 mfg="A B"', TRAN],
        [STEP, "L1 in b 0.5 m=2", "R1 b 0 250", "E1 out 0 VALUE={if(v(b) > 2, 0, v(b))}", TRAN],
        [STEP, R, C, r".lib C:\Users\me\LTspice\lib\cmp\standard.bjt", TRAN, ".backanno"],
    ],
    ids=lambda lines: " / ".join(line for line in lines if line not in (STEP, R, C, TRAN)),
)
def test_each_spelling_of_a_low_pass_gives_its_response(netlist_of, lines):
    assert response(netlist_of(*lines)) == charging()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_micro_sign_is_read_in_the_netlist_and_in_what_it_includes(netlist_of, tmp_path, encoding):
    (tmp_path / "My Parts.INC").write_text("C2 out 0 0.78µ\r\n.end\r\n", encoding)
    lines = [STEP, R, "C1 out 0 0.22µ", r'.include "D:\work\my parts.inc"', TRAN]
    assert response(netlist_of(*lines, encoding=encoding)) == charging()


def test_a_netlist_without_a_title_keeps_its_first_line(netlist_of):
    assert response(netlist_of(STEP, R, "C2 out 0 0.5u", TRAN, title="C1 out 0 0.5u")) == charging()


def test_a_library_gives_the_section_that_is_asked_for(netlist_of, tmp_path):
    (tmp_path / "corners.lib").write_text(".lib slow\n.param r=9k\n.endl\n.lib usual\n.param r=1k\n.endl\n")
    assert response(netlist_of(STEP, ".lib corners.lib usual", "R1 in out {r}", C, TRAN)) == charging()


@pytest.mark.parametrize(
    ("name", "node"), [("kicad.cir", "/OUT"), ("kicad.cir", "out"), ("ltspice.net", "out")]
)
def test_an_exported_netlist_responds_as_the_plain_one(name, node):
    plain, exported = (Netlist(NETLISTS / "exported" / each) for each in ("plain.net", name))
    assert exported.sampling() == plain.sampling() == (125e3, 251, 0)
    for fault in (None, "R3=+50%", "C2=open"):
        assert response(exported, fault, node) == pytest.approx(response(plain, fault), abs=2e-3)


def test_a_tran_with_only_its_end_gets_a_round_rate(netlist_of):
    assert netlist_of(STEP, R, C, ".tran 2m").sampling() == (125e3, 251, 0)


def test_parts_vary_within_their_tolerances_in_included_files_too(netlist_of, tmp_path):
    (tmp_path / "load.inc").write_text("C1 out 0 0.5u m=2")
    netlist = netlist_of(STEP, R, ".inc load.inc", TRAN)
    for tolerances in (["R=0%", "c1 = 20%"], ["R=0%", "C=20%"]):
        drawn = taus(boards_of(netlist, None, tolerances, count=50))
        assert 0.799e-3 < min(drawn) < 0.85e-3 < 1.15e-3 < max(drawn) < 1.201e-3


STAGES = [
    *(STEP, ".param r1=500 load=1u", ".subckt half a b", "R1 a b {r1}", ".ends", "X1 in mid half"),
    *("X2 mid out half", "C1 out 0 {load}", "R1 in 0 1k", TRAN),
]


@pytest.mark.parametrize(
    ("fault", "tau"),
    [
        *[(f"C1={value}", 2e-3) for value in ("2u", "2µF", "+100%", "x2", "2u0")],
        ("b: load = -25%, x1.r1=1,5k  # both", 1.5e-3),
        ("{r1}=2k", 4e-3),
        ("R1=2k", 1e-3),
        ("X2.R1=x3", 2e-3),
        ("solder bridge X2.R1=short", 0.5e-3),
        ("X1.R1=open", np.inf),
    ],
)
def test_a_fault_sets_a_part_a_param_or_one_subcircuits_part(netlist_of, fault, tau):
    assert response(netlist_of(*STAGES), fault) == charging(tau)


def test_a_subcircuit_varies_only_by_request(netlist_of):
    netlist = netlist_of(*STAGES)
    assert np.ptp(taus(boards_of(netlist, None, ["C=0%"], count=10))) < 1e-8
    assert 0.1e-3 < np.ptp(taus(boards_of(netlist, None, ["C=0%", "X1.R=20%"], count=10))) < 0.2e-3


@pytest.mark.parametrize(
    ("fault", "old", "new"),
    [
        (
            "SMALLNPN.BF=20",
            ".include models/bjt.lib",
            ".model SMALLNPN NPN(IS=1e-14 BF=20 VAF=100 IKF=0.4 RB=20)",
        ),
        ("{rc}=-50%", "rc=4.7k", "rc=2.35k"),
        ("vcc=9", "vcc=12", "vcc=9"),
        ("C2=short", "C2 c out 220n", "R9 c out 1m"),
        ("Q1=short", ".tran", "R9 c e 1m\n.tran"),
        ("Q1=open", "Q1 c b e", "Q1 loose b e"),
    ],
)
def test_a_fault_gives_what_editing_the_netlist_gives(tmp_path, fault, old, new):
    sound = Netlist(NETLISTS / "ce.cir")
    edited = shutil.copytree(NETLISTS, tmp_path / "copy") / "ce.cir"
    edited.write_text(edited.read_text().replace(old, new))
    assert response(sound, fault) == pytest.approx(response(Netlist(edited)), abs=3e-3)
    assert np.abs(response(sound, fault) - response(sound)).max() > 0.02


def test_a_fault_gives_a_value_to_a_parameter_that_one_subcircuits_model_lacks(netlist_of):
    diode = [".subckt drop a k", "D1 a k dd", ".model dd D(is=1n n=0.01)", ".ends"]
    netlist = netlist_of("Vs in 0 10", *diode, "X1 in mid drop", "X2 mid out drop", "R1 out 0 1k", TRAN)
    assert response(netlist, "X1.dd.rs=1k") == pytest.approx(5, abs=0.02)


def test_a_resistor_of_capital_m_is_pointed_out(netlist_of):
    assert netlist_of(STEP, "R1 in out 1M", "R2 in out 1Meg", "R3 in out 1m", C).milliohms == ["R1"]


def test_an_open_inductor_passes_no_direct_current(netlist_of):
    netlist = netlist_of("Vs in 0 3V3", "L1 in out 1m Rser=100", "R1 out 0 1k", TRAN)
    assert response(netlist) == pytest.approx(3)
    assert response(netlist, "Vs=+10%") == pytest.approx(3.3)
    assert response(netlist, "L1=open") == pytest.approx(0, abs=1e-6)


def test_a_range_is_covered_and_each_board_has_its_part_and_size(netlist_of):
    boards = boards_of(netlist_of(STEP, R, C, TRAN), "high r1=+20% .. 3k", count=30)
    sizes = np.array([board.size for board in boards])
    assert {board.part for board in boards} == {"R1"}
    assert 1.2 < min(sizes) < 1.25 < 2.9 < max(sizes) < 3
    assert taus(boards) == pytest.approx(sizes * 1e-3, rel=0.01)


def test_each_node_is_a_probe(netlist_of):
    output, stimulus = boards_of(netlist_of(STEP, R, C, TRAN), nodes=["OUT", "in"])[0].samples
    assert (output, stimulus[1:]) == (charging(), pytest.approx(1))


def test_the_quick_simulation_agrees_with_ngspice():
    netlist, lines = Netlist(EXAMPLES / "biquad.cir"), read_text(EXAMPLES / "biquad.faults")
    assert list(parse_faults(lines, netlist)) == list(FAULTS)
    for name, line in zip(FAULTS, lines[1:], strict=False):
        nominal = response(netlist, line, "vout")
        typical = np.median(simulated_responses(300, classes=[name])[0], axis=0)
        assert typical[:30] == pytest.approx(nominal[:30], abs=0.04 * np.ptp(nominal))  # op-amps differ


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a R9=1k"], "no part or parameter 'R9'"),
        (["a Vs=short"], "no part 'Vs' that can be"),
        (["a R1=lots"], "no SPICE number"),
        (["a R1=-100%"], "no positive value"),
        (["a R1=-20%..+20%"], "on one side"),
        (["a R1=x2..x3 C1=x2..x3"], "one range"),
        (["a"], "changes no part"),
        (["a R1=4,700"], "thousands"),
        (["a R1=1k", "a R1=2k"], "twice"),
    ],
)
def test_a_bad_fault_is_refused_with_its_cause(netlist_of, lines, cause):
    with pytest.raises(InputError, match=cause):
        parse_faults(lines, netlist_of(STEP, R, C, TRAN))


def test_both_ends_of_a_range_may_have_a_decimal_comma(netlist_of):
    faults = parse_faults(["high R1=x1,5..x2,5"], netlist_of(STEP, R, C, TRAN))
    assert list(faults["high"].ratios.values()) == [(1.5, 2.5)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("X1 a b missing_part", "unknown subckt: x1 a b missing_part"),
        ("R2 a 0 10 k", r"rc.cir line 4: r2 a 0 10 k unknown parameter \(k\)"),
        ("R2 a 0 10 000", "rc.cir line 4: .*two values"),
        ("R2 a 0 4,700", "rc.cir line 4: .*thousands"),
        ("C2 a 0 1e-7F", "rc.cir line 4: .*femto"),
        ("C2 a 0 0.0047F", "rc.cir line 4: .*femto"),
        ("V2 a 0 SINE(0 1 1k 0 0 0 3)", "rc.cir line 4: .*cycles"),
        ("R2 a 0 {nowhere}", "rc.cir line 4: Undefined parameter"),
        (".step param r 1 2 1", "rc.cir line 4: .step"),
        (".tran 1u {nowhere}", "rc.cir line 4: Undefined parameter"),
        (".tran 5m startup", "rc.cir line 4: .*'startup'"),
        (".include gone.lib", "rc.cir line 4: there is no file gone.lib"),
        (".include rc.cir", "includes itself"),
    ],
)
def test_a_netlist_that_cannot_be_run_shows_the_line_and_the_cause(netlist_of, line, cause):
    with pytest.raises(InputError, match=cause):
        netlist_of(STEP, "* a comment", line, R, C)


def test_a_sample_rate_in_capital_m_is_mega(netlist_of):
    netlist = netlist_of(STEP, R, C)
    assert {netlist.sampling(rate, 10).rate_hz for rate in ("2M", "2MHz", "2meg", "2e6", "2000k")} == {2e6}


@pytest.mark.parametrize("node", ["nowhere", "out) x", "1k"])
def test_a_wrong_node_is_refused_with_the_right_ones(netlist_of, node):
    with pytest.raises(InputError, match=r"no node .* it has in, out"):
        response(netlist_of(STEP, R, C, TRAN), node=node)


def test_without_ngspice_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(InputError, match="apt install ngspice"):
        Netlist(EXAMPLES / "biquad.cir")
