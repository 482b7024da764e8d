import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Reference

import klados
from klados._algorithms import discriminant
from klados._estimators.discriminant import LinearDiscriminantAnalysis
from tests.samples import blobs
from tests.simulated import DEVICE

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
OPTIONS = [
    {"store_covariance": True},
    {"store_covariance": True, "priors": "uneven", "n_components": 1},
    {"solver": "lsqr", "priors": "uneven"},
    {"solver": "lsqr", "shrinkage": "auto"},
    {"solver": "eigen", "shrinkage": 0.3},
    {"solver": "eigen", "shrinkage": 0.3, "priors": "uneven"},
    {"solver": "eigen", "shrinkage": "auto"},
]


def assert_close(found, expected, tolerance):
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


def assert_close_but_for_signs(found, expected, tolerance):
    assert_close(found * np.sign((found * expected).sum(axis=0)), expected, tolerance)


def assert_matches(X, y, options, array=np.asarray, host=np.asarray, tolerance=1e-7):
    if "priors" in options:
        weights = np.arange(1, y.max() + 2)
        options = options | {"priors": weights / weights.sum()}
    ours = LinearDiscriminantAnalysis(**options).fit(array(X), array(y))
    theirs = Reference(**options).fit(X, y)
    for name in ("classes_", "priors_", "means_", "xbar_", "covariance_", "coef_", "intercept_"):
        if hasattr(theirs, name):
            assert_close(host(getattr(ours, name)), getattr(theirs, name), tolerance)
    for name in ("predict", "predict_proba", "decision_function"):
        assert_close(host(getattr(ours, name)(array(X))), getattr(theirs, name)(X), tolerance)
    assert ours.score(array(X), y) == pytest.approx(theirs.score(X, y))
    if ours.solver != "lsqr":
        assert_close_but_for_signs(host(ours.transform(array(X))), theirs.transform(X), tolerance)
        ratios = host(ours.explained_variance_ratio_)
        assert_close(ratios, theirs.explained_variance_ratio_, tolerance)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_it_matches_scikit_learn_on_its_data_sets(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for options in OPTIONS:
        if name == "digits" and options.get("shrinkage") == "auto":  # Pixels constant in a class.
            ours, theirs = LinearDiscriminantAnalysis(**options), Reference(**options)
            assert ours.fit(X, y).score(X, y) > theirs.fit(X, y).score(X, y) - 0.005
        else:
            assert_matches(X, y, options, tolerance=1e-6)


@pytest.mark.parametrize("options", [OPTIONS[1], OPTIONS[-1]], ids=["svd", "eigen"])
def test_every_backend_matches(backend, options):
    assert_matches(IRIS, SPECIES, options, backend.array, backend.host, 10 * backend.tolerance)


def test_more_columns_than_rows_need_no_square_matrix(backend, rng, monkeypatch):
    monkeypatch.setattr(discriminant, "MOST_COLUMNS", 50)
    y = np.arange(30) % 3
    X = rng.normal(size=(30, 80)) + y[:, None] * rng.normal(size=80)
    assert_matches(X, y, {}, backend.array, backend.host, 10 * backend.tolerance)
    with pytest.raises(ValueError, match=r"at most 50\. Reduce X"):
        LinearDiscriminantAnalysis(shrinkage=0.1).fit(backend.array(X), y)


def test_shrinkage_helps_when_rows_are_few(rng):
    y = np.arange(1040) % 2
    X = rng.normal(size=(1040, 40)) + 0.5 * y[:, None]
    plain, shrunk = (
        LinearDiscriminantAnalysis(shrinkage=amount).fit(X[:40], y[:40]).score(X[40:], y[40:])
        for amount in (None, "auto")
    )
    assert shrunk > max(0.85, plain + 0.1)


@pytest.mark.parametrize(
    ("X", "dtype"),
    [(IRIS + 1e5, "float32"), (IRIS * [1e-15, 1e-9, 1, 1e9], "float32"), (IRIS * 50, "float16")],
    ids=["far", "units", "half"],
)
def test_offsets_units_and_half_precision_give_the_float64_result(backend, X, dtype):
    data, exact = backend.array(X, dtype), X.astype(dtype).astype(float)
    exact = (exact - exact.mean(axis=0)) / exact.std(axis=0)
    ours, theirs = LinearDiscriminantAnalysis().fit(data, SPECIES), Reference().fit(exact, SPECIES)
    tolerance = 1e-3 if dtype == "float16" else 2e-5 if backend.has_float64 else 0.05
    assert_close(backend.host(ours.predict_proba(data)), theirs.predict_proba(exact), tolerance)
    found = backend.host(ours.transform(data))
    assert_close_but_for_signs(found, theirs.transform(exact), tolerance)
    assert_array_equal(
        ours.predict(X.astype(dtype).astype(float)), backend.host(ours.predict(data))
    )


@pytest.mark.parametrize("solver", ["svd", "eigen"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_auto_shrinkage_ignores_the_unit_of_a_column_constant_in_a_class(rng, solver, unit):
    X = np.c_[IRIS, rng.normal(size=150) * (SPECIES > 0), SPECIES == 0, np.full(150, 0.1)]
    model = LinearDiscriminantAnalysis(solver, shrinkage="auto")
    expected = model.fit(X, SPECIES).predict_log_proba(X), model.explained_variance_ratio_
    X[:, 4:] *= unit
    assert_close(model.fit(X, SPECIES).predict_log_proba(X), expected[0], 1e-9)
    assert_allclose(model.explained_variance_ratio_, expected[1])


def test_a_constant_column_gets_no_weight():
    model = LinearDiscriminantAnalysis().fit(np.c_[IRIS, np.full(150, 0.1)], SPECIES)
    assert_allclose(model.coef_, np.c_[Reference().fit(IRIS, SPECIES).coef_, np.zeros(3)])


def test_repeated_columns_change_nothing(backend):
    X = backend.array(np.c_[IRIS, IRIS[:, :2] @ [[1, 2], [3, -1]]])
    found = LinearDiscriminantAnalysis("eigen").fit(X, SPECIES).predict_proba(X)
    expected = Reference().fit(IRIS, SPECIES).predict_proba(IRIS)
    assert_allclose(backend.host(found), expected, atol=10 * backend.tolerance)


def test_log_chances_stay_finite_where_chances_round_to_zero():
    X, y = blobs(60, apart=100)
    model = LinearDiscriminantAnalysis().fit(X, y)
    logs = model.predict_log_proba(X)
    assert -np.inf < logs.min() < -1000
    assert_allclose(np.exp(logs), model.predict_proba(X))


def test_text_labels_are_predicted_scored_and_saved(backend, tmp_path):
    X, theirs = backend.array(IRIS), Reference().fit(IRIS, NAMES)
    model = LinearDiscriminantAnalysis().fit(X, NAMES)
    assert_array_equal(model.predict(X), theirs.predict(IRIS))
    other, weights = np.where(SPECIES == 0, "unseen", NAMES), np.arange(150)
    assert model.score(X, other, weights) == pytest.approx(theirs.score(IRIS, other, weights))
    klados.save(model, tmp_path / "model.klados")
    assert_array_equal(klados.load(tmp_path / "model.klados").predict(IRIS), theirs.predict(IRIS))


def test_frames_keep_their_index_and_name_the_classes():
    frame = pd.DataFrame(IRIS, columns=list("abcd"), index=np.arange(150)[::-1])
    model = LinearDiscriminantAnalysis().fit(frame, pd.Series(NAMES, dtype="category"))
    chances, predicted = model.predict_proba(frame[list("dcba")]), model.predict(frame)
    assert chances.idxmax(axis=1).tolist() == predicted.tolist()
    assert predicted.index.equals(frame.index)
    assert model.predict(pl.from_pandas(frame)).to_list() == predicted.tolist()


@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_streams_and_blocks_give_the_model_of_an_array(monkeypatch, shrinkage):
    model = LinearDiscriminantAnalysis(shrinkage=shrinkage)
    expected = model.fit(IRIS, SPECIES).coef_, model.score(IRIS, SPECIES)
    monkeypatch.setattr("klados._algorithms.classes.CLASS_ROWS", 8)
    monkeypatch.setattr(klados.Stream(IRIS)._rows.place, "block_elements", 64, raising=False)
    for X in (IRIS, klados.Stream(lambda: np.array_split(IRIS, 4)), da.from_array(IRIS, (70, 4))):
        assert_allclose(model.fit(X, SPECIES).coef_, expected[0])
        assert model.score(X, SPECIES) == expected[1]


def test_nothing_of_the_datas_size_goes_to_the_host(simulation):
    X, y = (torch.from_numpy(part).to(DEVICE) for part in blobs(3000))
    assert LinearDiscriminantAnalysis(shrinkage="auto").fit(X, y).score(X, y) == 1
    assert simulation.largest_download < 50


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"n_components": 3}, SPECIES, "at most min"),
        ({"shrinkage": 2}, SPECIES, "shrinkage"),
        ({"priors": [0.5, 0.5]}, SPECIES, "each of the 3 classes"),
        ({"priors": [0.9, 0.6, -0.5]}, SPECIES, "priors"),
        ({}, SPECIES[1:], "each of the 150 rows"),
        ({}, SPECIES + 0.5, "continuous"),
        ({}, 0 * SPECIES, "one class"),
        ({}, np.arange(150), "its own class"),
        ({}, [None, *NAMES[1:]], "missing"),
    ],
)
def test_bad_parameters_and_targets_are_named(options, y, message):
    with pytest.raises(ValueError, match=message):
        LinearDiscriminantAnalysis(**options).fit(IRIS, y)
