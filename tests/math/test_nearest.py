import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from klados._backend.place import place_of
from klados._math.distances import DistancesTo
from klados._math.nearest import Nearest
from tests.samples import squared_distances


def nearest(x, centres):
    with place_of(x).computing():
        return Nearest(centres, x.shape[0])(x)


def test_exact_ties_go_to_the_lowest_index(backend, rng):
    x, centres = (rng.integers(3, size=(n, 5)).astype("f4") + 1000 for n in (500, 40))
    found = nearest(backend.array(x), backend.array(centres))
    assert_array_equal(backend.host(found), squared_distances(x, centres).argmin(1))


@given(
    st.integers(0, 999),
    st.integers(-30, 30),
    st.sampled_from([0, 1e2, 1e5]),
    st.booleans(),
    st.sampled_from([20, 300]),
)
def test_labels_and_distances_are_those_of_float64_at_any_scale(seed, power, offset, two_camps, n):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n + 30, 16)) + offset * (
        rng.choice([-1, 1], (n + 30, 1)) if two_camps else 1
    )
    x, centres = np.split((x * 10.0**power).astype("f4"), [n])
    expected = squared_distances(x, centres)
    assert_array_equal(nearest(x, centres), expected.argmin(1))
    with place_of(x).computing():
        assert_allclose(DistancesTo(centres, np.float32)(x), expected, rtol=1e-4)


@pytest.mark.parametrize("offset", [0, 3])
def test_half_precision_screening_decides_no_near_tie(monkeypatch, rng, offset):
    monkeypatch.setattr(place_of(torch.ones(1)), "screening", torch.bfloat16, raising=False)
    centres = (rng.normal(size=(512, 64)) + offset).astype("f4")
    share = 0.5 + rng.normal(size=(2000, 1)) * np.geomspace(1e-6, 0.1, 2000)[:, None]
    a, b = centres[rng.integers(512, size=(2, 2000))]
    x = (share * a + (1 - share) * b).astype("f4")
    found = nearest(torch.from_numpy(x), torch.from_numpy(centres))
    assert_array_equal(found, squared_distances(x, centres).argmin(1))
