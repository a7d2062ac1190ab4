import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.reservoir.clustered import (
    clustered_reservoir,
    grow_clusters,
    settled,
    time_windows,
    window_widths,
)
from streamfesn.reservoir.random import spectral_radius


@pytest.mark.parametrize(
    ("alpha", "sigmas"), [(0.2, [0.0972, 0.0972, 0.2507]), (0.5, [0.8175, 0.8175, 2.0996])]
)
def test_the_windows_have_the_published_widths(alpha, sigmas):
    assert window_widths(3, alpha) == pytest.approx(sigmas, abs=1e-4)


@pytest.mark.parametrize("clusters", [1, 13, 100])
def test_each_window_peaks_in_its_turn_and_has_the_area_alpha(clusters):
    t = np.linspace(0, 1, 20_001)
    windows = time_windows(t, window_widths(clusters, 0.5))
    assert t[windows.argmax(axis=0)] == pytest.approx(np.arange(1, clusters + 1) / (clusters + 1), abs=1e-3)
    assert windows.mean(axis=0) == pytest.approx(0.5, abs=2e-3)


def test_the_wine_settings_give_the_printed_density():
    rng = np.random.default_rng(0)
    assert np.mean([grow_clusters(20, 3, rng)[0].mean() for _ in range(100)]) == pytest.approx(
        0.089, abs=0.001
    )


@given(st.integers(1, 8), st.integers(1, 30), st.integers(0, 99))
def test_every_grown_unit_links_to_an_earlier_one_and_each_class_has_a_cluster(clusters, grown, seed):
    links, cluster = grow_clusters(clusters + grown, clusters, np.random.default_rng(seed))
    assert np.array_equal(links, links.T)
    assert np.tril(links, -1).any(axis=1)[clusters:].all()
    assert set(cluster) == set(range(clusters))


def test_links_lie_mostly_within_clusters():
    links, cluster = grow_clusters(200, 4, np.random.default_rng(0))
    same = cluster[:, None] == cluster
    assert links[same].mean() > 3 * links[~same].mean()


def test_the_settled_state_is_the_limit_of_the_iteration():
    rng = np.random.default_rng(0)
    reservoir, inputs, u = clustered_reservoir(20, 3, 0.2, rng), rng.normal(size=(20, 4)), rng.normal(size=4)
    assert spectral_radius(reservoir) == pytest.approx(0.2)
    x = np.zeros(20)
    for _ in range(50):
        x = inputs @ u + reservoir @ x
    assert settled(reservoir, inputs) @ u == pytest.approx(x)
