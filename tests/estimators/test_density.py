import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde
from sklearn import cluster

import klados
from klados import DBSCAN, HDBSCAN, MeanShift, adjusted_rand_score
from tests.samples import AWKWARD, SCIPY_METRICS, awkward, blobs, rings, same_groups


def assert_is_scikit_learns_dbscan(model, X, host=np.asarray, weights=None):
    distances = cdist(X, X, SCIPY_METRICS[model.metric])
    theirs = cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed")
    theirs.fit(distances, sample_weight=weights)
    assert_array_equal(host(model.labels_), theirs.labels_)
    assert_array_equal(host(model.core_sample_indices_), theirs.core_sample_indices_)


@pytest.mark.parametrize(
    ("metric", "eps"), [("euclidean", 0.4), ("manhattan", 0.5), ("cosine", 0.003)]
)
def test_dbscan_is_scikit_learns(backend, small_tiles, rng, metric, eps):
    X, weights = awkward("plane", 90), rng.integers(3, size=90) if metric == "euclidean" else None
    model = DBSCAN(eps, min_samples=4, metric=metric).fit(backend.array(X), sample_weight=weights)
    assert_is_scikit_learns_dbscan(model, X, backend.host, weights)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize(("share", "least"), [(0.004, 1), (0.02, 8), (0.3, 100)])
def test_dbscan_on_awkward_data(small_tiles, monkeypatch, name, share, least):
    monkeypatch.setattr("klados._algorithms.dbscan.WAVE_BLOCKS", 0)
    X = awkward(name)
    eps = 1 if name in ("lattice", "equal") else np.quantile(cdist(X, X), share) * 1.0001
    assert_is_scikit_learns_dbscan(DBSCAN(eps, min_samples=least).fit(X), X)


def test_dbscan_of_one_dense_cluster_takes_linear_memory(rng):
    X = rng.normal(size=(60_000, 2))
    tracemalloc.start()
    labels, peak = DBSCAN(3).fit_predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 400e6


@pytest.mark.parametrize("model", [DBSCAN(0.2), HDBSCAN(20)], ids=repr)
def test_linked_rings_are_parted(model):
    X, labels = rings(1000)
    assert_array_equal(model.fit_predict(X), labels)


def test_the_k_distance_plot_marks_an_eps_that_works(rng):
    X, labels = blobs(900, 2)
    ax = klados.plot.k_distance(np.r_[X, rng.uniform(-40, 40, (60, 2))], 8)
    found = DBSCAN(ax.lines[1].get_ydata()[0], min_samples=8).fit_predict(X)
    assert adjusted_rand_score(labels, found) > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 40},
        {"metric": "manhattan"},
        {"min_cluster_size": 200, "allow_single_cluster": True},
    ],
    ids=str,
)
def test_hdbscan_is_scikit_learns_where_nothing_ties(small_tiles, options):
    X, options = blobs(300, 2, 4, 4.5)[0], {"min_samples": 1, "min_cluster_size": 8} | options
    ours, theirs = HDBSCAN(**options).fit(X), cluster.HDBSCAN(copy=True, **options).fit(X)
    assert same_groups(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_, atol=1e-9)


@pytest.mark.parametrize("alpha", [1.0, 1.5])
def test_hdbscan_agrees_with_scikit_learn_up_to_ties(backend, small_tiles, alpha):
    X = blobs(120, 2, 3, 6)[0]
    ours = HDBSCAN(12, alpha=alpha).fit_predict(backend.array(X))
    theirs = cluster.HDBSCAN(12, alpha=alpha, copy=True).fit_predict(X)
    assert adjusted_rand_score(backend.host(ours), theirs) > 0.96


def test_hdbscan_keeps_together_what_parts_below_epsilon():
    X = (np.arange(10) / 100 + np.array([[0], [1], [10], [12]])).reshape(-1, 1)
    for epsilon, groups in ((0, [0, 1, 2, 3]), (1.5, [0, 0, 1, 2]), (99, [0, 0, 1, 1])):
        labels = HDBSCAN(6, cluster_selection_epsilon=epsilon).fit_predict(X)
        assert_array_equal(labels, np.repeat(groups, 10))


def test_hdbscan_keeps_equal_rows_together():
    model = HDBSCAN().fit(np.repeat(np.eye(3), 40, axis=0))
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 40))
    assert_array_equal(model.probabilities_, 1)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 1.5, "cluster_all": False}], ids=str)
def test_mean_shift_is_scikit_learns(backend, options):
    X = blobs(90, 2, 3, 7)[0]
    ours, theirs = MeanShift(**options).fit(backend.array(X)), cluster.MeanShift(**options).fit(X)
    assert_allclose(backend.host(ours.cluster_centers_), theirs.cluster_centers_, atol=1e-4)
    assert_array_equal(backend.host(ours.labels_), theirs.labels_)
    assert_array_equal(ours.predict(X), theirs.labels_)


def test_the_gaussian_kernel_finds_the_peaks_of_the_density(small_tiles):
    X, grid = blobs(200, 1, 3, 6)[0], np.linspace(-20, 20, 8001)
    density = gaussian_kde(X.T, 0.9 / X.std(ddof=1))(grid)
    peaks = grid[1:-1][(density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])]
    found = MeanShift(bandwidth=0.9, kernel="gaussian").fit(X).cluster_centers_
    assert_allclose(np.sort(found.ravel()), peaks, atol=0.01)


@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian"}, {"bin_seeding": True}], ids=str)
def test_mean_shift_finds_two_blobs_in_150_dimensions(options):
    X, labels = blobs(300, 150, 2, 25)
    assert same_groups(MeanShift(**options).fit_predict(X), labels)


def test_more_peaks_than_are_weighed_at_once():
    X = np.repeat(np.arange(600.0), 2)[:, None] + np.tile([0, 0.1], 600)[:, None]
    found = MeanShift(bandwidth=0.3).fit(X).cluster_centers_
    assert_allclose(np.sort(found.ravel()), np.arange(600) + 0.05)


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
def test_mean_shift_resolves_groups_very_many_bandwidths_apart(kernel):
    X = (1e10 * np.arange(5)[:, None] + [-0.1, 0.1, 19.9, 20.1]).reshape(-1, 1)
    found = MeanShift(bandwidth=1, kernel=kernel).fit(X).cluster_centers_
    assert_allclose(np.sort(found.ravel()), X.reshape(-1, 2).mean(axis=1), 0, 1e-3)


def test_a_failed_mean_shift_leaves_the_fit_before_it_whole():
    X = blobs(60, 2)[0]
    model = MeanShift(bandwidth=2, cluster_all=False).fit(X)
    with pytest.raises(ValueError, match="No row is within"):
        model.set_params(bandwidth=1e-3, seeds=[[99, 99]]).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
