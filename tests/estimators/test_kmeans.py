import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from klados import KMeans
from klados._backend.place import place_of, to_host
from tests.samples import blobs, inertia_of_labels, rays, same_groups, squared_distances

DIGITS = load_digits().data
# The lowest inertia that 3,000 scikit-learn restarts found, for k = 2 to 10.
IRIS_BEST = [152.348, 78.8514, 57.2285, 46.4462, 39.04, 34.2982, 29.9889, 27.7861, 25.8341]


def assert_consistent(model, data, weights=1.0, tolerance=1e-5):
    distances = squared_distances(to_host(data), to_host(model.cluster_centers_))
    assert_array_equal(to_host(model.labels_), distances.argmin(1))
    assert_array_equal(to_host(model.predict(data)), to_host(model.labels_))
    assert model.inertia_ == pytest.approx((distances.min(1) * weights).sum(), rel=tolerance, abs=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"effort": "fast"},
        {"init": "k-means++"},
        {"init": "random", "n_init": 2},
        {"max_iter": 1},
        {"algorithm": "lloyd"},
    ],
    ids=str,
)
def test_a_model_agrees_with_itself_and_with_float64(backend, rng, options):
    X = backend.array(rng.normal(size=(900, 30)), "float32")
    model = KMeans(12, random_state=0, **options).fit(X)
    assert_consistent(model, X)
    assert model.score(X) == -model.inertia_
    assert 1 <= model.n_iter_ <= model.max_iter
    expected = cdist(to_host(X), backend.host(model.cluster_centers_))
    assert_allclose(backend.host(model.transform(X)), expected, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_iter": 2}, {"tol": 0}, {"tol": 0.1}], ids=str)
def test_lloyd_gives_scikit_learns_centres(backend, rng, weighted, options):
    X, weights = blobs(1500, 5, 6, apart=3)[0], rng.random(1500) if weighted else None
    options |= {"init": X[::150], "n_init": 1, "algorithm": "lloyd"}
    ours = KMeans(10, **options).fit(backend.array(X), sample_weight=weights)
    theirs = cluster.KMeans(10, **options).fit(X, sample_weight=weights)
    assert_allclose(
        backend.host(ours.cluster_centers_), theirs.cluster_centers_, atol=backend.tolerance
    )
    assert_array_equal(backend.host(ours.labels_), theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_lloyd_refills_an_empty_cluster_as_scikit_learn_does(rng):
    X = rng.normal(size=(300, 2))
    options = {"init": np.vstack([X[:3], [99, 99]]), "n_init": 1, "algorithm": "lloyd"}
    expected = cluster.KMeans(4, **options).fit(X).cluster_centers_
    assert_allclose(KMeans(4, **options).fit(X).cluster_centers_, expected)


@pytest.mark.parametrize("k", [10, 130])
def test_the_default_is_as_good_as_scikit_learn_on_digits(backend, k):
    peer = np.median(
        [cluster.KMeans(k, random_state=seed).fit(DIGITS).inertia_ for seed in range(3)]
    )
    found = KMeans(k, random_state=0).fit(backend.array(DIGITS, "float32")).inertia_
    assert found <= peer * (1.001 if k <= 32 else 1)


def test_half_precision_screening_costs_no_quality(monkeypatch):
    monkeypatch.setattr(place_of(torch.ones(1)), "screening", torch.bfloat16, raising=False)
    X = torch.from_numpy(blobs(20_000, 64, 40, apart=4)[0].astype("f4"))
    screened = KMeans(512, random_state=0).fit(X)
    assert_consistent(screened, X)
    assert screened.inertia_ <= 1.003 * KMeans(512, random_state=0).fit(X.numpy()).inertia_


@pytest.mark.parametrize("k", range(2, 11))
def test_best_finds_the_lowest_known_inertia_of_iris(k):
    model = KMeans(k, effort="best", random_state=0).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(IRIS_BEST[k - 2], rel=1e-4)


@pytest.mark.parametrize(("n", "d", "k"), [(5000, 2, 50), (20_000, 16, 200), (12_000, 128, 60)])
@pytest.mark.parametrize("seed", range(2))
def test_every_plain_cluster_is_found_in_sorted_data(n, d, k, seed):
    X, groups = blobs(n, d, k, apart=9, seed=seed)
    assert KMeans(k, random_state=seed).fit(X).inertia_ <= inertia_of_labels(X, groups) * 1.00001


def test_sorted_rows_do_as_well_as_shuffled_ones(rng):
    X = blobs(30_000, 48, 30, apart=3)[0].astype("f4")
    found = [KMeans(100, random_state=0).fit(rows).inertia_ for rows in (X, rng.permutation(X))]
    assert found[0] == pytest.approx(found[1], rel=0.003)


def test_a_tiny_cluster_that_any_sample_would_miss_gets_its_centre(rng):
    X = rng.normal(size=(200_000, 8)) * 0.01
    X[:100_000, 0] += 1000
    X[5:8, 1] += 30
    labels = KMeans(3, random_state=0).fit_predict(X.astype("f4"))
    assert sorted(np.bincount(labels)) == [3, 99_997, 100_000]


def test_fast_says_that_it_trained_on_a_sample_and_still_labels_all_rows(backend):
    X, groups = blobs(70_000, 6, 5)
    X = backend.array(X, "float32")
    model = KMeans(5, effort="fast", random_state=0).fit(X)
    assert model.n_samples_trained_ < 70_000
    assert same_groups(backend.host(model.labels_), groups)
    assert_consistent(model, X)


def test_an_offset_changes_no_group(backend):
    X, groups = blobs(3000)
    far = backend.array(X + 1e5, "float32")
    model = KMeans(3, random_state=0).fit(far)
    assert same_groups(backend.host(model.labels_), groups)
    assert_consistent(model, far)


def test_tight_clusters_far_apart_are_resolved_in_float32():
    X, groups = blobs(6000, 4, 6)
    X[groups < 3] += 1e6
    assert same_groups(KMeans(6, random_state=0).fit_predict(X.astype("f4")), groups)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_units_whose_squares_do_not_fit_float32(unit, metric):
    X, groups = rays(3000)
    X = (X * unit).astype("f4")
    model = KMeans(3, metric=metric, random_state=0).fit(X)
    assert same_groups(model.labels_, groups)
    if metric == "euclidean":
        assert_consistent(model, X)


def test_one_huge_value_gets_a_cluster_and_spoils_no_other():
    X, groups = blobs(9000)
    X[7], groups[7] = 1e9, 3
    assert same_groups(KMeans(4, random_state=0).fit_predict(X.astype("f4")), groups)


@pytest.mark.parametrize(("fitted", "asked"), [("f4", "f8"), ("f8", "f4")])
def test_predict_takes_another_dtype(rng, fitted, asked):
    X = rng.normal(size=(3000, 5)).astype("f4") + 100
    model = KMeans(20, random_state=0).fit(X.astype(fitted))
    assert_array_equal(model.predict(X.astype(asked)), model.labels_)
    assert_array_equal(
        [model.predict(row[None].astype(asked))[0] for row in X[:50]], model.labels_[:50]
    )


@pytest.mark.parametrize("algorithm", ["hartigan", "lloyd"])
@pytest.mark.parametrize("copies", [20, 4000])
def test_too_few_distinct_rows(backend, algorithm, copies):
    X = backend.array(np.repeat(np.eye(3), copies, axis=0))
    with pytest.warns(ConvergenceWarning, match="Only 3 rows"):
        model = KMeans(5, algorithm=algorithm, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert np.isfinite(backend.host(model.cluster_centers_)).all()


@pytest.mark.parametrize("options", [{}, {"algorithm": "lloyd"}, {"max_iter": 1}], ids=str)
def test_a_far_starting_centre_is_not_left_empty(backend, rng, options):
    X = rng.normal(size=(200, 2))
    model = KMeans(4, init=np.vstack([X[:3], [1e6, 1e6]]), **options).fit(backend.array(X))
    assert set(backend.host(model.labels_)) == {0, 1, 2, 3}
    assert abs(backend.host(model.cluster_centers_)).max() < 5


@given(
    st.integers(0, 9999),
    st.integers(1, 40),
    st.integers(1, 4),
    st.integers(1, 12),
    st.sampled_from(["auto", "k-means++", "random"]),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_data_full_of_ties_and_zero_weights(seed, n, d, k, init):
    rng, k = np.random.default_rng(seed), min(k, n)
    X, weights = rng.integers(4, size=(n, d)), np.r_[1, rng.integers(3, size=n - 1)]
    model = KMeans(k, init=init, random_state=seed).fit(X, sample_weight=weights)
    distances = squared_distances(X, model.cluster_centers_)
    assert_allclose(distances[np.arange(n), model.labels_], distances.min(1), atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(1) @ weights)
    assert len(set(model.labels_[weights > 0])) == min(k, len(np.unique(X[weights > 0], axis=0)))


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_weights_pull_the_centres_whatever_their_unit(backend, rng, unit):
    (X, groups), weights = blobs(), rng.random(600) * unit
    X[:5], weights[:5] = 500, 0
    model = KMeans(3, random_state=0).fit(backend.array(X), sample_weight=backend.array(weights))
    expected = [np.average(X[groups == j], 0, weights[groups == j]) for j in range(3)]
    assert (
        cdist(expected, backend.host(model.cluster_centers_)).min(1).max() < 10 * backend.tolerance
    )
    assert_consistent(model, backend.array(X), weights)


@pytest.mark.parametrize("algorithm", ["hartigan", "lloyd"])
def test_cosine_clusters_directions(backend, rng, algorithm):
    X, groups = blobs(900, 20, 4, apart=15)
    X = (X - X.mean(0)) * rng.lognormal(0, 3, (900, 1))
    model = KMeans(4, metric="cosine", algorithm=algorithm, random_state=0).fit(backend.array(X))
    centres, labels = backend.host(model.cluster_centers_), backend.host(model.labels_)
    assert same_groups(labels, groups)
    assert_allclose(np.linalg.norm(centres, axis=1), 1, rtol=1e-6)
    distances = cdist(X, centres, "cosine")
    assert_allclose(
        backend.host(model.transform(backend.array(X))), distances, atol=backend.tolerance
    )
    assert model.inertia_ == pytest.approx(distances.min(1).sum(), rel=backend.tolerance)


def test_cosine_beats_clustering_a_normalised_copy():
    unit = DIGITS / np.linalg.norm(DIGITS, axis=1, keepdims=True)
    peer = cdist(unit, cluster.KMeans(40, random_state=0).fit(unit).cluster_centers_, "cosine")
    assert KMeans(40, metric="cosine", random_state=0).fit(DIGITS).inertia_ < peer.min(1).sum()


def test_cosine_names_a_zero_row(backend):
    with pytest.raises(ValueError, match="all-zero row at row 2"):
        KMeans(2, metric="cosine").fit(backend.array([[1.0, 0], [0, 1], [0, 0]]))


def test_anomaly_is_relative_to_each_clusters_spread(backend):
    X = backend.array([[-1.0], [1], [90], [110], [1000], [1000]])
    model = KMeans(3, random_state=0).fit(X)
    scores = model.anomaly_score(backend.array([[5.0], [105], [1000], [1010]]))
    assert_allclose(backend.host(scores), [5, 0.5, 0, 10 / np.sqrt(202 / 6)], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_clusters": 601},
        {"metric": "l1"},
        {"effort": "max"},
        {"init": "pca"},
        {"init": np.ones((8, 3))},
        {"init": np.full((8, 4), np.nan)},
        {"n_init": 0},
        {"max_iter": 0.5},
        {"tol": -1},
        {"algorithm": "x"},
        {"random_state": "a"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KMeans(**options).fit(blobs()[0])


def test_twenty_million_float32_rows_do_not_stall(rng):
    X = 1.5 + 0.01 * rng.standard_normal((20_000_000, 1), np.float32)
    model = KMeans(1).fit(X)
    assert model.cluster_centers_[0, 0] == pytest.approx(X.mean(dtype=float), rel=2e-7)
    assert model.inertia_ == pytest.approx(X.var(dtype=float) * len(X), rel=1e-6)


def test_more_than_two_billion_pairs_take_little_memory(rng):
    X = rng.standard_normal((2_200_000, 2), np.float32)
    tracemalloc.start()
    model = KMeans(1000, effort="fast", random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_200_000 * 1000 * 4 / 20
    expected = squared_distances(X[-999:], model.cluster_centers_).argmin(1)
    assert_array_equal(model.labels_[-999:], expected)


def test_swaps_do_not_go_round_in_circles(rng):
    for X, k in [(rng.integers(4, size=(3000, 3)), 50), (rng.normal(size=(400, 5)), 200)]:
        assert KMeans(k, random_state=0).fit(X).n_iter_ < 100
