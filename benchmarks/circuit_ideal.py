"""How many untrained faults of circuit_bench.py any test must pass, since they respond as good boards do.

    python benchmarks/circuit_ideal.py [NETLIST --node out]

The best test is the likelihood ratio of faulty to good boards. A small network learns it here from 65,000
captures without jitter, knowing the faults and the bench's errors beforehand. So that ngspice need not run so
often, a board's response is the nominal one plus the change that each part makes alone. Opens and shorts
are taken as caught.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from pathlib import Path

import numpy as np
from circuit_bench import AMPLIFIER, FINER, Trial
from scipy.interpolate import CubicSpline
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier

FACTORS = np.geomspace(0.5, 2, 13)
SINGLES, DEAD, PAIRS = 30, 2, 100  # as in circuit_bench.py: the first two for each part
GOOD, FAULTY, COMPONENTS = 30_000, 60_000, 12
NEAR = 80  # the squared distance from the good boards beyond which a fault is plain
MASK = 0.03  # of the swing, either way


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("netlist", type=Path, nargs="?", default=AMPLIFIER)
    parser.add_argument("--node", default="out")
    arguments = parser.parse_args()
    trial = Trial(arguments.netlist, arguments.node, 0)
    rng, parts, (rate_hz, length, _) = trial.rng, list(trial.tolerances), trial.sampling
    fine = trial.sampling._replace(rate_hz=FINER * rate_hz, length=FINER * length)
    boards = [[dict.fromkeys(parts, 1.0) | {part: float(by)} for by in FACTORS] for part in parts]
    node = [trial.netlist.node(arguments.node)]
    curves = np.array([trial.netlist.responses(each, {}, node, fine)[:, 0, ::FINER] for each in boards])
    nominal = curves[0, len(FACTORS) // 2]
    changes = [CubicSpline(np.log(FACTORS), curve - nominal) for curve in curves]

    def captures(count, faulty):
        ratios = 1 + np.array(list(trial.tolerances.values())) * rng.uniform(-1, 1, (count, len(parts)))
        wrong = faulty * (1 + (rng.random((count, 1)) < PAIRS / (PAIRS + SINGLES * len(parts))))
        off = rng.uniform(1.15, 2, ratios.shape) ** rng.choice([-1, 1], ratios.shape)
        ratios = np.where(rng.random(ratios.shape).argsort(axis=1) < wrong, off, ratios)
        clean = nominal + sum(change(np.log(each)) for change, each in zip(changes, ratios.T, strict=True))
        return np.array([trial.with_errors(row) for row in clean])

    good, faulty = captures(GOOD, False), captures(FAULTY, True)
    alive = 1 - DEAD * len(parts) / (PAIRS + (SINGLES + DEAD) * len(parts))
    inside = np.abs(faulty - nominal).max(axis=1) < MASK * trial.swing
    print(f"a mask of ±{MASK:.0%} passes {alive * inside.mean():.1%}")

    components = PCA(COMPONENTS, random_state=0).fit(faulty)
    whitened = PCA(whiten=True).fit(components.transform(good))
    good, faulty = (whitened.transform(components.transform(rows)) for rows in (good, faulty))
    (known_good, good), (known_faulty, faulty) = np.split(good, [20_000]), np.split(faulty, [45_000])
    known_faulty, near = (rows[np.vecdot(rows, rows) < NEAR] for rows in (known_faulty, faulty))
    test = MLPClassifier((32, 32), alpha=0.01, learning_rate_init=3e-3, tol=1e-3, random_state=0)
    test.fit(np.vstack([known_good, known_faulty]), [0] * len(known_good) + [1] * len(known_faulty))
    for rejected in (0.01, 0.03, 0.1, 0.2):
        limit = np.quantile(test.predict_proba(good)[:, 1], 1 - rejected)
        passed = alive * np.sum(test.predict_proba(near)[:, 1] < limit) / len(faulty)
        print(f"rejecting {rejected:.0%} of good boards, the best test passes {passed:.1%}")


if __name__ == "__main__":
    main()
