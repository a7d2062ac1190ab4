"""The prior belongs to the inputs, and the inputs can change without a migration."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import streamfesn
from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.fesn import prior
from tests.traffic.test_fleet import WEEK, feed

OPEN = """
import sys, numpy
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.fesn.inputs import TARGET
fleet = Fleet.load("fleet")
yhat = fleet.forecast(range(len(fleet))).yhat
weights = fleet.state()["learned"]["model"]["panel"]["shared"]["weights"][1]
numpy.savez("opened", yhat=yhat, weights=weights[:, TARGET.index("squared_height")])
"""


def test_the_prior_has_exactly_the_models_inputs():
    """If this fails, run benchmarks/forecast_prior.py."""
    for variant in json.loads(prior.PATH.read_text()).values():
        for key, (_, names) in prior.NAMED.items():
            assert sorted(variant[key]) == sorted(names)


def test_with_one_more_input_an_existing_state_opens_and_forecasts_as_well(tmp_path):
    traffic = simulated_traffic(12, 4 * WEEK + 24)
    fleet = Fleet()
    before = feed(fleet, traffic[:-24])[-1, :, 0]
    fleet.save(tmp_path / "fleet")
    package = tmp_path / "streamfesn"
    shutil.copytree(Path(streamfesn.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    inputs = package / "traffic/models/fesn/inputs.py"
    source = inputs.read_text()
    for line, added in (
        ('    "wide_bend",', '    "squared_height",\n'),
        (
            "        target.reversion[lane] =",
            "        target.squared_height[lane] = target.height[lane] ** 2\n",
        ),
    ):
        assert source.count(line) == 1
        source = source.replace(line, added + line)
    inputs.write_text(source)
    quick = {"NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", OPEN], cwd=tmp_path, env=os.environ | quick, check=True)
    opened = np.load(tmp_path / "opened.npz")
    assert opened["weights"].any()
    errors = [np.abs(yhat / traffic[-24:].T - 1).mean() for yhat in (opened["yhat"], before)]
    assert errors[0] < 1.02 * errors[1]
