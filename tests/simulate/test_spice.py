"""Against the real ngspice."""

import shutil

import numpy as np
import pytest

from streamfesn.errors import InputError
from streamfesn.simulate import spice
from streamfesn.simulate.circuits import FAULTS, simulated_responses

RC = """A low-pass of 1 ms
.param big=1k
Vs in 0 PULSE(0 1 0 1n 1n 1 2)
R1 in out {big} ; its value is a parameter
c1 out
+ 0 1uF
.control
echo the user's own script
quit
.endc
.tran 0.1m 5m uic
.print tran v(out)
.end
"""


@pytest.fixture
def low_pass(tmp_path):
    (tmp_path / "rc.cir").write_text(RC)
    return spice.Netlist(tmp_path / "rc.cir")


def test_a_low_pass_charges_as_its_parts_say(low_pass):
    sampling = low_pass.sampling()
    assert (sampling.rate_hz, sampling.length, sampling.start) == pytest.approx((1e4, 51, 0))
    boards = [low_pass.nominal, low_pass.nominal | {"r1": 2e3}]
    for response, tau in zip(low_pass.responses(boards, "OUT", sampling), [1e-3, 2e-3], strict=True):
        assert response == pytest.approx(1 - np.exp(-sampling.times / tau), abs=1e-3)


def test_parts_vary_within_their_tolerances(low_pass):
    tolerances = spice.parse_tolerances(["R=0%", "c1 = 20%"], low_pass)
    boards = spice.monte_carlo(low_pass, {"NF": {}}, tolerances, low_pass.sampling(), node="out", snr_db=200)
    taus = [-1e-3 / np.log(1 - response[10]) for _, response in boards]
    assert 0.799e-3 < min(taus) < 0.85e-3 < 1.15e-3 < max(taus) < 1.201e-3


def test_the_quick_simulation_agrees_with_ngspice():
    netlist = spice.Netlist(spice.EXAMPLES / "biquad.cir")
    faults = spice.parse_faults(spice.read_lines(spice.EXAMPLES / "biquad.faults"), netlist)
    assert list(faults) == list(FAULTS)
    boards = [netlist.nominal | parts for parts in faults.values()]
    for name, nominal in zip(faults, netlist.responses(boards, "vout", netlist.sampling()), strict=True):
        typical = np.median(simulated_responses(300, classes=[name])[0], axis=0)
        assert typical[:30] == pytest.approx(nominal[:30], abs=0.04 * np.ptp(nominal))  # op-amps differ


def test_faults_are_read_as_people_write_them(low_pass):
    lines = [
        "# a comment",
        "",
        "a R1=4.7K",
        "b: r1 = +25%, C1=x2  # both",
        "solder bridge C1=short",
        "R1=open",
    ]
    assert spice.parse_faults(lines, low_pass) == {
        "a": {"r1": 4700},
        "b": {"r1": 1250, "c1": 2e-6},
        "solder bridge": {"c1": 1},
        "R1=open": {"r1": 1e12},
    }


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a R9=1k"], "no part 'R9'"),
        (["a R1=lots"], "no SPICE number"),
        (["a R1=-100%"], "no positive value"),
        (["a"], "changes no part"),
        (["a R1=1k", "a R1=2k"], "twice"),
    ],
)
def test_a_bad_fault_is_refused_with_its_cause(low_pass, lines, cause):
    with pytest.raises(InputError, match=cause):
        spice.parse_faults(lines, low_pass)


def test_a_sample_rate_in_capital_m_is_mega(low_pass):
    assert {low_pass.sampling(rate, 10).rate_hz for rate in ("2M", "2MHz", "2meg", "2e6", "2000k")} == {2e6}


@pytest.mark.parametrize(("node", "cause"), [("nowhere", "no response at node"), ("out) x", "only letters")])
def test_a_wrong_node_is_named(low_pass, node, cause):
    with pytest.raises(InputError, match=cause):
        list(low_pass.responses([low_pass.nominal], node, low_pass.sampling()))


def test_a_netlist_that_ngspice_refuses_shows_why(tmp_path):
    (tmp_path / "bad.cir").write_text("title\nR1 a 0 1k\nX1 a b missing_part\n.end\n")
    with pytest.raises(InputError, match="missing_part"):
        spice.Netlist(tmp_path / "bad.cir")


def test_without_ngspice_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(InputError, match="apt install ngspice"):
        spice.Netlist(spice.EXAMPLES / "biquad.cir")
