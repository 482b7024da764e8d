from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.special import digamma
from sklearn import datasets
from sklearn import feature_selection as reference

import klados
from klados._algorithms.plane import Plane
from klados._backend.place import place_of
from klados._estimators.selection import SCORES, SelectKBest, VarianceThreshold
from tests.simulated import DEVICE

WINE, KIND = datasets.load_wine(return_X_y=True)
RNG = np.random.default_rng(0)
#: Classes of 1, 2 and many rows; and columns without ties, whose scores noise cannot change.
CLASSES = np.r_[3, 4, 4, RNG.integers(3, size=117)]
X = RNG.normal(size=(120, 3)) + CLASSES[:, None] * [2, 0, -1]
NUMBERS = X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=120)


def target(name):
    return CLASSES if name.endswith("classif") else NUMBERS


def information_by_definition(x, y):
    """From all pairs. scikit-learn's rounding miscounts the neighbours in a very small class."""
    gaps, same = np.abs(x[:, None] - x), y[:, None] == y
    sizes = same.sum(axis=1)
    k = np.minimum(3, sizes - 1)
    radii = np.sort(np.where(same, gaps, np.inf))[np.arange(len(x)), k]
    nearer = (gaps < radii[:, None]).sum(axis=1)
    return max(0, np.mean(digamma(len(x)) + digamma(k) - digamma(sizes) - digamma(nearer)))


def expected_scores(name, X, y):
    if name == "correlation":
        return np.abs(np.corrcoef(X.T, y)[-1, :-1])
    if name == "mutual_info_classif":
        return np.array([information_by_definition(x[y != 3], y[y != 3]) for x in X.T])
    return reference.SelectKBest(getattr(reference, name), k=1).fit(X, y).scores_


@pytest.mark.filterwarnings("ignore:Features", "ignore:invalid value")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_one_pass_scores_match_scikit_learn_on_its_data_sets(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for score in (reference.f_classif, reference.f_regression, reference.r_regression):
        ours, theirs = (
            SelectKBest(score, k=3).fit(X, y),
            reference.SelectKBest(score, k=3).fit(X, y),
        )
        assert_allclose(ours.scores_, theirs.scores_, rtol=1e-8)
        assert ours.pvalues_ is theirs.pvalues_ or np.allclose(
            ours.pvalues_, theirs.pvalues_, 1e-6, 0, equal_nan=True
        )
        assert_array_equal(ours.transform(X), theirs.transform(X))
    for threshold in (0, 0.9 * np.median(X.var(axis=0))):
        kept = reference.VarianceThreshold(threshold).fit(X).get_support(indices=True)
        assert_array_equal(VarianceThreshold(threshold).fit(X).get_support(indices=True), kept)


@pytest.mark.parametrize("name", ["iris", "wine", "diabetes"])
def test_information_matches_scikit_learn_but_for_the_noise_that_parts_ties(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    score = (
        reference.mutual_info_regression if name == "diabetes" else reference.mutual_info_classif
    )
    ours = [SelectKBest(partial(score, random_state=s), k=2).fit(X, y).scores_ for s in range(5)]
    theirs = [score(X, y, random_state=seed) for seed in range(5)]
    assert_allclose(np.mean(ours, axis=0), np.mean(theirs, axis=0), atol=0.03)


@pytest.mark.parametrize("name", SCORES)
def test_each_score_is_right_on_every_backend_at_any_offset_and_unit(backend, name):
    y, data = target(name), X * [1, 1e-15, 1e9] + [1e5 * backend.has_float64, 0, 0]
    model = SelectKBest(name, k=2).fit(backend.array(data), backend.array(y))
    expected = expected_scores(name, X, y)
    assert_allclose(backend.host(model.scores_), expected, rtol=10 * backend.tolerance, atol=1e-6)
    assert_array_equal(backend.host(model.get_support()), expected > expected.min())


@pytest.mark.parametrize("name", ["f_classif", "f_regression"])
@pytest.mark.parametrize(("offset", "dtype"), [(1e5, "float32"), (300, "float16"), (0, "bfloat16")])
def test_narrow_types_get_the_scores_of_their_values(backend, small_blocks, name, offset, dtype):
    data = backend.array(np.tile(X, 2) + offset, dtype)
    exact, model = backend.host(data).astype(float) - offset, SelectKBest(name, k=6)
    kept = model.fit_transform(data, target(name))
    tolerance = 1e-6 if backend.has_float64 else 0.05
    expected = expected_scores(name, exact, target(name))
    assert_allclose(backend.host(model.scores_), expected, rtol=tolerance)
    assert kept.dtype == data.dtype
    assert_array_equal(backend.host(kept), backend.host(data))


@pytest.mark.parametrize("name", SCORES)
def test_a_constant_column_comes_last(name):
    model = SelectKBest(name, k=2).fit(
        np.c_[X[:, 0], target(name), np.full(120, 0.1)], target(name)
    )
    assert model.get_support().tolist() == [True, True, False]
    assert not model.scores_[2] > 0


@pytest.mark.parametrize("levels", [(9, 9), (10**9, 2), (3, 10**9), (10**9, 10**9)])
@pytest.mark.parametrize("k", [1, 4])
def test_neighbours_in_a_plane_are_exact_however_values_repeat(rng, monkeypatch, levels, k):
    monkeypatch.setattr("klados._algorithms.plane.SEARCHED_SHARE", 1 / 4)
    monkeypatch.setattr(place_of(X), "block_elements", 2048, raising=False)
    points = rng.integers(levels, size=(1500, 2)) * (10**12 // np.array(levels))
    points += rng.integers(50, size=points.shape)
    plane = Plane(*points[np.argsort(points[:, 1])].T, k)
    found = np.c_[plane.x, plane.y]
    assert_array_equal(np.unique(found, axis=0), np.unique(points, axis=0))
    assert_array_equal(plane.radii(), KDTree(points).query(found, k + 1, p=np.inf)[0][:, k])


def test_scikit_learns_functions_run_on_the_device(simulation):
    for name in ("f_classif", "f_regression", "mutual_info_classif", "mutual_info_regression"):
        data, y = (torch.from_numpy(part).to(DEVICE) for part in (X[:, :1], target(name)))
        assert SelectKBest(getattr(reference, name), k=1).fit_transform(data, y).device == DEVICE
    assert simulation.largest_download < 10


@pytest.mark.parametrize(
    "score",
    [
        reference.chi2,
        lambda X, y: np.ones(13),
        partial(reference.mutual_info_classif, n_neighbors=5, random_state=0),
        partial(reference.mutual_info_regression, discrete_features=[4], random_state=0),
    ],
)
def test_any_function_selects_as_in_scikit_learn_and_the_model_saves(score, rng, tmp_path):
    data = WINE + rng.uniform(0, 1e-3, WINE.shape) * (np.arange(13) != 4)
    ours = SelectKBest(score, k=4).fit(data, KIND)
    klados.save(ours, tmp_path / "model.klados")
    theirs = reference.SelectKBest(score, k=4).fit(data, KIND)
    assert_allclose(ours.scores_, theirs.scores_, atol=0.02)
    assert_array_equal(
        klados.load(tmp_path / "model.klados").transform(data), theirs.transform(data)
    )


def test_a_saved_function_comes_back_as_its_name():
    assert klados.move(SelectKBest(reference.f_regression), "numpy").score_func == "f_regression"
    with pytest.raises(ValueError, match="score_func must be one of"):
        klados.move(SelectKBest(reference.chi2, k=1), "numpy").fit(WINE, KIND)


def test_variances_skip_nan_and_only_constant_columns_go(backend, small_blocks, rng):
    data = rng.normal(size=(400, 5)) * [1e-15, 0, 1, 1, 1] + [0, 0.1, 3e4, np.nan, 0]
    data[7, 4] = np.nan
    data = data.astype("f4")
    model = VarianceThreshold()
    kept = model.fit_transform(backend.array(data))
    assert_array_equal(backend.host(kept), data[:, [0, 2, 4]])
    variances = np.nanvar(data[:, [0, 2, 4]].astype(float), axis=0)
    assert_allclose(backend.host(model.variances_)[[0, 2, 4]], variances, rtol=1e-3)
    restored = backend.host(model.inverse_transform(kept))
    assert_array_equal(restored, np.where([1, 0, 1, 0, 1], data, 0))


def test_frames_keep_their_names_and_index():
    frame = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(120)[::-1])
    model = SelectKBest(k=2).fit(frame, pd.Series(CLASSES).astype(str))
    pd.testing.assert_frame_equal(model.transform(frame[["c", "b", "a"]]), frame[["a", "c"]])
    pd.testing.assert_frame_equal(model.inverse_transform(frame[["c", "a"]]), frame.assign(b=0.0))
    assert model.get_feature_names_out().tolist() == ["a", "c"]
    assert model.transform(pl.from_pandas(frame)).columns == ["a", "c"]
    assert model.fit(X, CLASSES).get_feature_names_out().tolist() == ["x0", "x2"]


@pytest.mark.parametrize("name", ["f_classif", "f_regression"])
def test_streams_are_scored_and_selected_lazily(name):
    y, stream = target(name), klados.Stream(lambda: np.array_split(X, 3))
    expected = SelectKBest(name, k=2).fit_transform(X, y)
    assert_array_equal(SelectKBest(name, k=2).fit_transform(stream, y).collect(), expected)
    lazy = SelectKBest(name, k=2).fit_transform(da.from_array(X, (50, 3)), y)
    assert_array_equal(lazy.compute(), expected)
    with pytest.raises(TypeError, match="cannot take a stream"):
        SelectKBest("mutual_info_classif").fit(stream, CLASSES)


def test_what_cannot_be_done_as_asked_is_said():
    with pytest.warns(UserWarning, match="all are kept"):
        assert SelectKBest().fit_transform(X, CLASSES).shape == X.shape
    assert SelectKBest(k=0).fit_transform(X, CLASSES).shape == (120, 0)
    with pytest.raises(ValueError, match="has a variance above 50"):
        VarianceThreshold(50).fit(X)
    with pytest.raises(ValueError, match="NaN or infinity at row 5"):
        SelectKBest("correlation").fit(X, np.where(np.arange(120) == 5, np.nan, NUMBERS))
    with pytest.raises(ValueError, match="must hold numbers"):
        SelectKBest("correlation").fit(X, CLASSES.astype(str))
    with pytest.raises(ValueError, match="one for each of the 3 columns"):
        SelectKBest(lambda X, y: y).fit(X, CLASSES)
