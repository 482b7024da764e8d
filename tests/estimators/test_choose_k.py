import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import klados
from benchmarks import generated
from klados._algorithms.choosing.bends import bends
from klados._algorithms.choosing.search import DECIDING_ROWS
from tests.samples import blobs, same_groups, squared_distances

METHODS = ["auto", "elbow", "silhouette", "calinski_harabasz", "davies_bouldin", "gap"]
X, GROUPS = blobs(400, 3, 4)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_plain_clusters(backend, method):
    search = klados.choose_k(backend.array(X), range(1, 7), method, n_references=2, random_state=0)
    assert search.k == search.model.n_clusters == 4
    assert same_groups(backend.host(search.model.predict(backend.array(X))), GROUPS)
    assert "edge" not in search.reason


def test_the_record_holds_each_figure_for_each_k():
    search = klados.choose_k(X, [6, 2, 4, 3, 5], random_state=0)
    frame, labels = search.to_frame().set_index("k"), search.model.labels_
    assert list(frame.index) == [2, 3, 4, 5, 6]
    assert frame.inertia[4] == search.model.inertia_
    assert_allclose(frame["drop"], -100 * frame.inertia.pct_change())
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        assert frame[name][4] == pytest.approx(getattr(metrics, f"{name}_score")(X, labels))
    assert search.natural
    assert search.sampled == {}
    assert repr(search).startswith("KSearch(k=4, method='auto'): Clear clusters")


@pytest.mark.parametrize("seed", range(3))
def test_inertia_never_rises_and_a_seed_repeats(seed):
    noise = np.random.default_rng(seed).normal(size=(80, 2))
    first, second = (klados.elbow(noise, range(1, 81), random_state=seed).inertia for _ in range(2))
    assert np.all(np.diff(first) <= 0)
    assert first[0] == pytest.approx(noise.var(0).sum() * 80)
    assert first[-1] == 0
    assert_array_equal(first, second)


def test_the_elbow_is_the_large_late_bend_and_not_the_slight_early_kink():
    curve = [100, 82, 76, 66, 54, 41, 27, 12, 11.4, 10.9, 10.5, 10.1]
    assert bends(range(1, 13), curve, 1000)[0].k == 8


@pytest.mark.parametrize("kind", ["round", "stretched", "uniform"])
@pytest.mark.parametrize("d", [2, 10, 100])
@pytest.mark.parametrize("seed", [1, 2])
def test_noise_has_one_cluster(kind, d, seed):
    search = klados.choose_k(generated.structureless(kind, d, seed), random_state=0)
    assert (search.k, search.natural) == (1, False)
    assert "No cluster structure" in search.reason


@pytest.mark.parametrize("reference", ["pca", "box"])
def test_the_gap_finds_nothing_in_noise(rng, reference):
    slanted = rng.normal(size=(400, 2)) @ [[3, 3], [-1, 1]]
    noise = slanted if reference == "pca" else rng.random((400, 2)) * [3, 1]
    assert klados.choose_k(noise, range(1, 6), "gap", reference=reference, random_state=0).k == 1


def test_auto_finds_the_true_k_of_varied_clusters():
    cases = [generated.blobs(seed) for seed in range(2000, 2010)]
    assert sum(klados.choose_k(data, range(1, 31), random_state=0).k == k for data, k in cases) >= 9


def test_a_continuum_with_lumps_has_no_natural_k():
    lumps = blobs(6000, 30, 300, apart=7)[0]
    search = klados.choose_k(lumps, range(1, 13), random_state=0)
    assert not search.natural
    assert "no natural k" in search.reason


@pytest.mark.parametrize("method", ["auto", "silhouette"])
@pytest.mark.parametrize("ks", [range(1, 5), range(4, 9)])
def test_a_choice_at_the_edge_says_so(method, ks):
    search = klados.choose_k(X, ks, method, random_state=0)
    assert search.k == 4
    assert "edge of the range" in search.reason


def test_samples_are_stated_with_their_error():
    data, groups = blobs(30_000, 3, 3, apart=6)
    search = klados.choose_k(data, range(1, 6), random_state=0)
    assert set(search.sampled) == {"centres", "silhouette"}
    assert "2,000 sampled rows" in search.reason
    assert search.inertia[2] == pytest.approx(
        squared_distances(data, search.model.cluster_centers_).min(1).sum()
    )
    exact, error = (
        klados.silhouette_score(data, search.model.labels_),
        search.scores["silhouette_error"][2],
    )
    assert abs(search.scores["silhouette"][2] - exact) < 4 * error < 0.02
    assert search.k == groups.max() + 1


def test_cosine_ignores_lengths(rng):
    data = (X - X.mean(0)) * rng.lognormal(0, 2, (400, 1))
    search = klados.choose_k(data, metric="cosine", random_state=0)
    assert same_groups(search.model.labels_, GROUPS)
    assert search.inertia[3] == search.model.inertia_


@pytest.mark.parametrize(
    ("data", "k"),
    [(np.repeat(np.eye(3), 30, 0), 3), (np.ones((30, 2)), 1), ([[1.0]], 1), ([[0.0], [1.0]], 1)],
)
def test_degenerate_data(data, k, recwarn):
    assert klados.choose_k(data, random_state=0).k == k
    assert not [w for w in recwarn if w.category is not ConvergenceWarning]


@pytest.mark.parametrize("ks", [[], [0, 1], [401], [2.5], 5])
def test_a_bad_range_is_named(ks):
    with pytest.raises((ValueError, TypeError), match="ks"):
        klados.elbow(X, ks)


@pytest.mark.parametrize("kind", ["ages", "counts", "ratings"])
def test_the_steps_between_whole_numbers_are_not_valleys(backend, rng, kind):
    data = {
        "ages": np.round(rng.normal(40, 3, (2000, 1))),
        "counts": rng.poisson(3, (2000, 1)),
        "ratings": rng.integers(1, 6, (1000, 2)),
    }[kind]
    ks = range(1, 31 if backend.name == "numpy" else 6)
    assert klados.choose_k(backend.array(data), ks, random_state=0).k == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("reach", [100, 1000])
def test_a_few_outliers_hide_no_cluster(seed, reach):
    data, groups = blobs(1000, 2, 4)
    outliers = np.random.default_rng(seed).uniform(-reach, reach, (12, 2))
    search = klados.choose_k(np.vstack([data, outliers]), random_state=0)
    assert search.natural
    assert same_groups(search.model.labels_[:1000], groups)
    assert search.k == 4 or "There are 4; the other" in search.reason


def test_clusters_below_the_range_are_pointed_out():
    search = klados.choose_k(X, range(7, 11), random_state=0)
    assert (search.k, search.natural) == (7, False)
    assert "has 4 clusters" in search.reason


def test_a_perfect_clustering_has_the_best_variance_ratio():
    assert klados.choose_k(np.repeat(np.eye(3), 20, 0), range(1, 6), "calinski_harabasz").k == 3


def test_bic_counts_slanted_clusters_and_gives_their_mixture(backend):
    points, groups = blobs(150, 2, 3)
    data = backend.array(slanted := points @ [[9, 8], [0, 1]] + 100)
    search = klados.choose_k(data, range(2, 5), "bic", random_state=0)
    assert search.k == search.model.n_components == 3
    assert same_groups(backend.host(search.model.predict(data)), groups)
    means = [slanted[groups == j].mean(axis=0) for j in range(3)]
    expected = GaussianMixture(3, means_init=means, tol=1e-6, random_state=0).fit(slanted)
    assert search.scores["bic"][1] == pytest.approx(expected.bic(slanted), rel=1e-4)
    assert search.reason.startswith("The BIC of full Gaussians is lowest at k=3")


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_bic_says_1_for_one_gaussian_however_many_components_collapse(rng, kind):
    search = klados.choose_k(
        rng.normal(size=(40, 6)), [1, 2, 3, 12, 36], "bic", covariance_type=kind, random_state=0
    )
    assert search.k == 1
    assert search.model.covariance_type == kind
    assert np.isnan(search.scores["bic"][-1])
    assert "too few rows" in search.reason


def test_bic_on_a_sample_says_so_and_refines_the_model_on_all_rows(monkeypatch):
    monkeypatch.setitem(DECIDING_ROWS, "bic", 200)
    search = klados.choose_k(klados.Stream(X), range(3, 6), "bic", random_state=0)
    assert (search.k, search.sampled) == (4, {"bic": 200})
    assert "The BIC is from 200 sampled rows" in search.reason
    assert_allclose(search.model.weights_, 0.25)


def test_bic_names_what_it_cannot_do(rng):
    with pytest.raises(ValueError, match="no cosine metric"):
        klados.choose_k(X, method="bic", metric="cosine")
    with pytest.raises(ValueError, match=r"too few rows for full covariances.*'diag'"):
        klados.choose_k(rng.normal(size=(9, 20)), method="bic")
