import numpy as np
import pytest
from scipy.signal import lfilter

from streamfesn.reservoir.temporal import CLUSTERS, temporal_reservoir


@pytest.mark.parametrize("length", [32, 101, 258])
def test_the_statistics_are_those_of_each_clusters_equation(length):
    rng, reservoir = np.random.default_rng(0), temporal_reservoir(length)
    signals = rng.standard_normal((3, 2, length), np.float32)
    thresholds = rng.standard_normal((2, CLUSTERS), np.float32)
    found, x = reservoir.run(signals, thresholds)[2, 1], signals[2, 1]
    for k, (cosine, sine, now, before) in enumerate(zip(*reservoir, strict=True)):
        y = lfilter([1], [1, -complex(cosine, sine)], now * x + before * np.r_[x[0], x[:-1]]).real
        expected = [np.abs(y).mean(), np.mean(y > thresholds[1, k]), max(y.max(), 0)]
        assert found[:, k] == pytest.approx(expected, abs=1e-4)


def test_white_noise_gives_each_cluster_unit_variance():
    noise = np.random.default_rng(0).standard_normal((1, 1, 400_000), np.float32)
    sizes = temporal_reservoir(64).run(noise, np.zeros((1, CLUSTERS), np.float32))[0, 0, 0]
    assert sizes == pytest.approx(np.sqrt(2 / np.pi), rel=0.05)
