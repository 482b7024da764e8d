import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import klados

COLUMN_SCALERS = ["StandardScaler", "MinMaxScaler", "RobustScaler"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-2, 3), "clip": True}),
        ("RobustScaler", {}),
        ("RobustScaler", {"quantile_range": (10, 80), "unit_variance": True}),
        ("RobustScaler", {"with_centering": False, "with_scaling": False}),
    ],
)
def test_scalers_match_scikit_learn_and_skip_nan(backend, small_blocks, rng, name, options):
    X = rng.gamma(2, size=(700, 5)) * [1, 10, 100, 0.1, 1] + [0, 5, -50, 1, 0]
    X[rng.random(X.shape) < 0.1] = X[:300, 4:] = np.nan
    ours = getattr(klados, name)(**options).fit(backend.array(X))
    theirs = getattr(preprocessing, name)(**options).fit(X)
    close = {"rtol": backend.tolerance, "atol": backend.tolerance}
    assert_allclose(
        backend.host(ours.transform(backend.array(2 * X))), theirs.transform(2 * X), **close
    )
    assert_allclose(
        backend.host(ours.inverse_transform(ours.transform(backend.array(X)))), X, **close
    )
    for attribute, expected in vars(theirs).items():
        if attribute.endswith("_") and np.ndim(expected):
            assert_allclose(backend.host(getattr(ours, attribute)), expected, **close)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_normalizer_matches_scikit_learn_at_any_scale(backend, rng, norm, unit):
    X = np.vstack([rng.normal(size=(50, 6)), np.zeros(6)])
    found = klados.Normalizer(norm).transform(backend.array(X * unit, "float32"))
    assert_allclose(backend.host(found), preprocessing.normalize(X, norm), atol=1e-6)


def test_weights_count_as_repeated_rows(backend, rng):
    X, weights = rng.normal(size=(50, 3)), rng.integers(4, size=50)
    scaler = klados.StandardScaler().fit(backend.array(X), sample_weight=weights)
    assert_allclose(backend.host(scaler.var_), np.repeat(X, weights, 0).var(0), backend.tolerance)
    assert scaler.n_samples_seen_ == weights.sum()


@pytest.mark.parametrize("name", COLUMN_SCALERS)
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 / 3])
def test_a_constant_column_becomes_zero_and_comes_back(backend, small_blocks, name, value):
    X, scaler = backend.array(np.full((777, 2), value)), getattr(klados, name)()
    scaled = scaler.fit_transform(X)
    assert_array_equal(backend.host(scaled), 0)
    assert_array_equal(backend.host(scaler.inverse_transform(scaled)), backend.host(X))


@pytest.mark.parametrize("name", COLUMN_SCALERS)
def test_a_column_of_nan_spoils_no_other(name):
    scaled = getattr(klados, name)().fit_transform([[np.nan, 1], [np.nan, 3]])
    assert np.isnan(scaled[:, 0]).all()
    assert scaled[1, 1] == 1


def test_float16_whose_squares_overflow(backend, rng):
    scaler = klados.StandardScaler()
    scaled = scaler.fit_transform(backend.array(rng.uniform(200, 400, (2000, 2)), "float16"))
    assert_allclose(backend.host(scaled).astype(float).std(0), 1, atol=1e-3)
    assert_allclose(backend.host(scaler.mean_), 300, atol=3)
    assert_allclose(backend.host(scaler.scale_), 58, atol=2)


def test_tiny_units_get_unit_variance(backend, rng):
    X = backend.array(rng.normal(size=(400, 3)) * [1e-15, 1e-9, 1])
    assert_allclose(backend.host(klados.StandardScaler().fit_transform(X)).std(0), 1, rtol=1e-5)


@given(st.integers(0, 999), st.integers(-30, 30), st.sampled_from([0, 1e3, 1e6]))
def test_float32_is_scaled_as_float64_would_be(seed, power, offset):
    X = ((np.random.default_rng(seed).normal(size=(200, 2)) + offset) * 10.0**power).astype("f4")
    wide = X.astype(float)
    assert_allclose(
        klados.StandardScaler().fit_transform(X), (wide - wide.mean(0)) / wide.std(0), atol=2e-6
    )


@pytest.mark.parametrize(
    "scaler",
    [
        klados.MinMaxScaler((1, 0)),
        klados.RobustScaler(quantile_range=(5, 101)),
        klados.Normalizer("l3"),
    ],
)
def test_a_bad_parameter_is_named(scaler):
    with pytest.raises(ValueError, match=r"feature_range|quantile_range|norm"):
        scaler.fit([[1.0], [2.0]])


@pytest.mark.parametrize("name", COLUMN_SCALERS)
def test_noise_in_the_last_bit_is_not_blown_up(name):
    column = np.repeat([[0.3], [0.1 + 0.2]], 50, axis=0)
    assert_allclose(getattr(klados, name)().fit_transform(column), 0, atol=1e-15)


@pytest.mark.parametrize("model", [klados.StandardScaler(), klados.PCA()])
def test_squares_beyond_float64_are_refused(rng, model):
    with pytest.raises(ValueError, match="too large"):
        model.fit(rng.normal(size=(50, 2)) * 1e160)
