import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from scipy.stats import entropy
from sklearn import manifold
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from klados import TSNE, UMAP, trustworthiness
from klados._algorithms.maps import affinities, field, starts
from klados._algorithms.maps.graph import Graph
from tests.samples import SCIPY_METRICS, awkward, rays

DIGITS, KINDS = load_digits(return_X_y=True)
QUICK = [TSNE(max_iter=150, random_state=0), UMAP(n_epochs=100, random_state=0)]
each_map = pytest.mark.parametrize("model", QUICK, ids=repr)


def like(model, **options):
    return type(model)(**model.get_params() | options)


@pytest.mark.parametrize(("model", "least"), [(TSNE, 0.99), (UMAP, 0.985)])
def test_digits_are_mapped_and_new_ones_land_among_their_kind(model, least):
    new, model = np.arange(len(DIGITS)) % 6 == 0, model(random_state=0)
    mapped = model.fit_transform(DIGITS[~new])
    assert manifold.trustworthiness(DIGITS[~new], mapped, n_neighbors=10) > least
    placed = model.transform(DIGITS[new])
    assert KNeighborsClassifier(10).fit(mapped, KINDS[~new]).score(placed, KINDS[new]) > 0.96
    assert_allclose(model.transform(DIGITS[new][:3]), placed[:3], atol=1e-3)
    assert_array_equal(model.transform(DIGITS[~new][:9]), mapped[:9])
    assert model.neighbor_recall_ == 1


@each_map
@pytest.mark.parametrize(
    "options",
    [{"init": "spectral"}, {"init": "random"}, {"n_components": 1}, {"n_components": 3}],
    ids=str,
)
def test_each_start_and_size_parts_plain_groups(model, options):
    X, groups = rays(150)
    mapped = like(model, **options).fit_transform(X)
    assert KNeighborsClassifier(5).fit(mapped, groups).score(mapped, groups) > 0.97


@each_map
def test_cosine_ignores_the_lengths_of_rows(model, rng):
    X, model = rays(90)[0], like(model, metric="cosine")
    lengths = 2.0 ** rng.integers(-9, 9, (90, 1))
    assert_array_equal(model.fit_transform(X * lengths), model.fit_transform(X))


@each_map
@pytest.mark.parametrize("init", ["pca", "spectral"])
@pytest.mark.parametrize(
    "X", [np.ones((60, 5)), np.repeat(np.eye(3), 20, 0), np.eye(2)], ids=["1", "3", "2"]
)
def test_equal_or_few_rows_give_a_finite_map(model, init, X):
    assert np.isfinite(like(model, init=init).fit_transform(X)).all()


def test_an_approximate_graph_is_stated(rng):
    X = np.tanh(rng.normal(size=(4000, 4))) @ rng.normal(size=(4, 20))
    assert (
        0.9 < UMAP(n_epochs=1, neighbors="approximate", random_state=0).fit(X).neighbor_recall_ < 1
    )


def test_the_divergence_is_that_of_the_map():
    X = awkward("wide", 31)
    model, squares = TSNE(random_state=0).fit(X), cdist(X, X, "sqeuclidean")
    order, p = np.argsort(squares)[:, 1:], np.zeros((31, 31))
    np.put_along_axis(p, order, affinities.by_perplexity(np.sort(squares)[:, 1:], 10), 1)
    q = 1 / (1 + cdist(model.embedding_, model.embedding_, "sqeuclidean")) - np.eye(31)
    assert model.perplexity_ == 10
    assert model.kl_divergence_ == pytest.approx(rel_entr((p + p.T) / 62, q / q.sum()).sum(), 1e-3)


def test_affinities_meet_their_targets_at_any_scale(backend, rng):
    gaps = np.sort(rng.exponential(size=(20, 30))) * 10.0 ** rng.integers(-9, 9, (20, 1))
    gaps[:5, -3:] *= 1e12
    weights = backend.host(affinities.by_perplexity(backend.array(gaps), 10))
    assert_allclose(np.exp(entropy(weights, axis=1)), 10, 1e-3)
    assert_allclose(backend.host(affinities.by_membership(backend.array(gaps), 4)).sum(1), 4, 1e-3)


@pytest.mark.parametrize(("axes", "span"), [(1, 30), (2, 0.01), (2, 8)])
def test_the_grid_gives_the_sums_over_all_pairs(backend, monkeypatch, rng, axes, span):
    layout = rng.normal(0, span, (axes, 300)).astype("f4")
    gaps = layout[:, :, None] - layout[:, None, :]
    terms = 1 / (1 + np.square(gaps).sum(0))
    for points, error in ((300, 1e-3), (0, 0.06)):
        monkeypatch.setattr(field, "DIRECT_POINTS", points)
        found = field.field_of(backend.array(layout))(backend.array(layout))
        for ours, exact in zip(found, (terms.sum(1), (gaps * terms**2).sum(2)), strict=True):
            assert np.linalg.norm(backend.host(ours) - exact) < error * np.linalg.norm(exact)


def test_the_graph_and_its_smoothest_vectors(backend, rng):
    X = rng.uniform(size=(80, 2)) * [2, 1]
    listed, weights = np.argsort(cdist(X, X))[:, 1:9], rng.uniform(0.5, 1, (80, 8)).astype("f4")
    graph = Graph.mutual(backend.array(listed), backend.array(weights), lambda a, b: a + b)
    matrix = sparse.csr_array((weights.ravel(), listed.ravel(), np.arange(81) * 8), (80, 80))
    matrix = (matrix + matrix.T).toarray()
    assert_allclose(backend.host(graph.spread(backend.array(X.T, "f4"))), X.T @ matrix, 1e-5)
    expected = manifold.spectral_embedding(matrix, n_components=1, random_state=0)[:, 0]
    assert abs(np.corrcoef(backend.host(starts.spectral(graph, 1, rng))[0], expected)[0, 1]) > 0.999


def test_a_solid_tsne_past_its_limit_is_refused():
    with pytest.raises(ValueError, match=r"at most 20,000 rows.*UMAP"):
        TSNE(3).fit(np.arange(20_001)[:, None])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_trustworthiness_is_scikit_learns(backend, metric):
    X = awkward("wide", 60)
    found = trustworthiness(backend.array(X), backend.array(X[:, :2]), n_neighbors=7, metric=metric)
    expected = manifold.trustworthiness(X, X[:, :2], n_neighbors=7, metric=SCIPY_METRICS[metric])
    assert found == pytest.approx(expected, 1e-12)


def test_a_stopped_fit_leaves_the_map_before_it_whole(monkeypatch, rng):
    X = rng.normal(size=(40, 3))
    model = UMAP(n_epochs=3).fit(X)

    def stop(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(starts, "scaled", stop)
    with pytest.raises(KeyboardInterrupt):
        model.fit(rng.normal(size=(90, 3)))
    assert_array_equal(model.transform(X), model.embedding_)
