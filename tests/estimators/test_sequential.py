import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn import cluster, datasets, feature_selection, metrics, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as ReferenceAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import klados
from klados._algorithms.folds import consecutive_folds, stratified_folds
from klados._data.labels import read_labels
from klados._estimators.discriminant import LinearDiscriminantAnalysis
from klados._estimators.sequential import SequentialFeatureSelector
from tests.simulated import DEVICE

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
#: Columns 1 and 3 hold three groups, and the others are noise.
GROUPED = np.random.default_rng(0).normal(size=(90, 4))
GROUPED[:, [1, 3]] += np.repeat([[0, 0], [12, 24], [24, 12]], 30, axis=0)


@pytest.mark.parametrize(
    ("name", "estimator", "options"),
    [
        ("iris", GaussianNB(), {"direction": "backward", "n_features_to_select": 0.75}),
        ("iris", GaussianNB(), {"tol": 0.005, "scoring": "neg_log_loss", "cv": 2}),
        ("iris", GaussianNB(), {"cv": model_selection.ShuffleSplit(2, random_state=0)}),
        ("wine", GaussianNB(), {"n_features_to_select": 2, "cv": 3}),
        ("diabetes", LinearRegression(), {"direction": "backward", "tol": -1e-4, "cv": 2}),
    ],
)
def test_it_matches_scikit_learn_on_its_data_sets(name, estimator, options):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    ours = SequentialFeatureSelector(estimator, **options).fit(X, y)
    theirs = feature_selection.SequentialFeatureSelector(estimator, **options).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert ours.n_features_to_select_ == theirs.n_features_to_select_
    scores = model_selection.cross_val_score(
        estimator, ours.transform(X), y, cv=ours.cv, scoring=ours.scoring
    )
    assert ours.step_scores_[-1] == pytest.approx(scores.mean())


def test_folds_are_scikit_learns(backend, rng):
    y = rng.choice([7, 2, 5, 3], 103, p=[0.5, 0.2, 0.2, 0.1])
    for splitter, found in [
        (model_selection.KFold(4), consecutive_folds(backend.place, 103, 4)),
        (model_selection.StratifiedKFold(4), stratified_folds(read_labels(backend.array(y)), 4)),
    ]:
        for fold, (_, test) in enumerate(splitter.split(y, y)):
            assert_array_equal(np.flatnonzero(backend.host(found) == fold), test)


def test_our_estimators_are_searched_on_every_backend(backend):
    X, options = IRIS[:, :3], {"n_features_to_select": 1, "cv": 2}
    ours = SequentialFeatureSelector(LinearDiscriminantAnalysis(), **options)
    theirs = feature_selection.SequentialFeatureSelector(ReferenceAnalysis(), **options)
    found = ours.fit_transform(backend.array(X, "float32"), backend.array(SPECIES))
    assert_array_equal(backend.host(found), theirs.fit_transform(X.astype("f4"), SPECIES))


def test_nothing_of_the_datas_size_goes_to_the_host(simulation):
    X, y = (torch.from_numpy(part).to(DEVICE) for part in (IRIS[:, 1:3], SPECIES))
    SequentialFeatureSelector(LinearDiscriminantAnalysis(), cv=2).fit(X, y)
    assert simulation.largest_download < 10


@pytest.mark.parametrize(
    ("scoring", "direction"),
    [
        ("silhouette", "forward"),
        ("davies_bouldin", "backward"),
        (klados.calinski_harabasz_score, "backward"),
        (metrics.silhouette_score, "backward"),
    ],
)
def test_a_clustering_score_finds_the_columns_with_groups(scoring, direction):
    estimator = klados.KMeans(3, random_state=0)
    model = SequentialFeatureSelector(estimator, scoring=scoring, direction=direction)
    assert model.fit(torch.from_numpy(GROUPED)).get_support(indices=True).tolist() == [1, 3]


def test_a_single_cluster_scores_last():
    model = SequentialFeatureSelector(cluster.DBSCAN(3), scoring="silhouette")
    assert model.fit(GROUPED[:, :2]).get_support().tolist() == [False, True]
    with pytest.raises(ValueError, match="at least two clusters"):
        model.fit(GROUPED[:, ::2])


def test_with_no_y_an_estimators_own_score_or_a_function_is_used():
    estimator, X = klados.KMeans(3, random_state=0), GROUPED * [1, 1, 0.01, 1]
    model = SequentialFeatureSelector(estimator, n_features_to_select=1, cv=2)
    assert model.fit(X).get_support(indices=True).tolist() == [2]
    model.set_params(scoring=lambda fitted, X: X.max())
    assert model.fit(X[:, :3]).get_support(indices=True).tolist() == [1]


def test_groups_text_labels_gaps_workers_and_frames(tmp_path):
    frame = pd.DataFrame(IRIS, columns=list("abcd"), index=np.arange(150)[::-1]).copy()
    frame.iloc[3, 2], y, groups = np.nan, SPECIES.astype(str), np.arange(150) % 4
    estimator, splitter = DecisionTreeClassifier(random_state=0), model_selection.GroupKFold(2)
    theirs = feature_selection.SequentialFeatureSelector(
        estimator, cv=list(splitter.split(frame, y, groups))
    ).fit(frame, y)
    with joblib.parallel_config("threading"):
        ours = SequentialFeatureSelector(estimator, cv=splitter, n_jobs=2).fit(frame, y, groups)
    klados.save(ours, tmp_path / "model.klados")
    again = klados.load(tmp_path / "model.klados")
    pd.testing.assert_frame_equal(again.transform(frame), frame[theirs.get_feature_names_out()])
    with pytest.raises(TypeError, match="estimator must have a fit method"):
        again.fit(frame, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features_to_select": 4}, "below the 4 columns"),
        ({"tol": -1}, "tol"),
        ({"direction": "up"}, "direction"),
        ({"cv": 151}, "too few for cv=151"),
        ({"cv": iter([])}, "no splits"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SequentialFeatureSelector(GaussianNB(), **options).fit(IRIS, SPECIES)
