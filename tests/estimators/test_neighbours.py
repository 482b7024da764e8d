import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

from klados import NearestNeighbors
from klados._algorithms.neighbours.index import Index
from tests.samples import AWKWARD, SCIPY_METRICS, awkward, blobs


def assert_nearest(distances, indices, reference, rtol=1e-6):
    assert_allclose(distances, np.sort(reference)[:, : indices.shape[1]], rtol, 1e-12 * rtol)
    assert_allclose(np.take_along_axis(reference, indices, 1), distances, rtol, 1e-12 * rtol)
    assert np.diff(np.sort(indices)).all()


@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_the_nearest_rows_are_exact(backend, small_tiles, rng, metric):
    X, queries = rng.normal(size=(70, 10)), rng.normal(size=(9, 10))
    model = NearestNeighbors(4, metric=metric).fit(backend.array(X))
    found = map(backend.host, model.kneighbors(backend.array(queries)))
    assert_nearest(*found, cdist(queries, X, SCIPY_METRICS[metric]), backend.tolerance)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("count", [1, 7, 299])
def test_a_row_is_not_its_own_neighbour_on_awkward_data(small_tiles, name, count):
    X = awkward(name)
    reference = cdist(X, X) + np.diag([np.inf] * len(X))
    assert_nearest(*NearestNeighbors(count).fit(X).kneighbors(), reference)


@pytest.mark.parametrize("d", [1, 3, 40])
@pytest.mark.parametrize("queries", [1, 30, 2500])
def test_any_number_of_queries_near_or_far(rng, d, queries):
    X, Q = blobs(1500, d, 5)[0].astype("f4"), rng.standard_cauchy((queries, d))
    Q[0] = 1e30
    assert_nearest(*NearestNeighbors(3).fit(X).kneighbors(Q), cdist(Q, X))


@pytest.mark.parametrize("name", AWKWARD)
def test_a_radius_includes_its_edge(small_tiles, name):
    X = awkward(name)
    reference = cdist(X[:40], X)
    radius = 1 if name == "lattice" else np.quantile(reference, 0.05) * 1.0001
    distances, indices = NearestNeighbors(radius=radius).fit(X).radius_neighbors(X[:40])
    for row, found, near in zip(reference, indices, distances, strict=True):
        assert_array_equal(np.sort(found), np.flatnonzero(row <= radius))
        assert_allclose(near, np.sort(row[found]), 1e-6)


def test_the_graphs_are_scikit_learns(backend, small_tiles):
    X = awkward("plane", 60)
    ours, theirs = NearestNeighbors().fit(backend.array(X)), neighbors.NearestNeighbors().fit(X)
    for method, mode in (
        ("kneighbors_graph", "connectivity"),
        ("radius_neighbors_graph", "distance"),
    ):
        graphs = (getattr(model, method)(mode=mode).toarray() for model in (ours, theirs))
        assert_allclose(*graphs, backend.tolerance)
    assert backend.host(ours.radius_neighbors(backend.array(X + 99))[1][0]).size == 0


def test_the_approximate_search_states_its_recall(backend, rng):
    if backend.name.startswith("strict"):
        pytest.skip("its portable sorts are too slow at a size that is searched approximately")
    X = (np.tanh(rng.normal(size=(2500, 6))) @ rng.normal(size=(6, 20))).astype("f4")
    model = NearestNeighbors(5).fit(backend.array(X))
    distances, indices, recall = model.approximate_kneighbors(recall=0.8)
    truth, indices = neighbors.NearestNeighbors().fit(X).kneighbors()[1], backend.host(indices)
    found = np.mean((indices[:, :, None] == truth[:, None, :]).any(axis=2))
    assert 0.7 < found < 0.9
    assert recall == pytest.approx(found, abs=0.05)
    assert_allclose(backend.host(distances), np.linalg.norm(X[indices] - X[:, None], axis=2), 1e-5)


def test_too_many_neighbours_are_refused():
    with pytest.raises(ValueError, match="only 2 other rows"):
        NearestNeighbors(3).fit(np.eye(3)).kneighbors()


@pytest.mark.parametrize("radius", [1e30, np.inf])
def test_a_vast_radius_finds_each_row_once(backend, small_tiles, rng, radius):
    X = backend.array(rng.normal(size=(21, 2)))
    found = NearestNeighbors(radius=radius).fit(X).radius_neighbors(X[:1, :])[1][0]
    assert_array_equal(np.sort(backend.host(found)), np.arange(21))


@pytest.mark.parametrize("shift", [0, 0.25], ids=["equal", "tied"])
def test_rows_that_tie_are_not_all_measured(monkeypatch, rng, shift):
    X, measured, squares = rng.normal(size=(2000, 3)), [], Index.squares
    X[:800] = 4
    model, queries = NearestNeighbors().fit(X), X[:800] + shift

    def counted(index, queries, at, rows):
        measured.append(rows.size)
        return squares(index, queries, at, rows)

    monkeypatch.setattr(Index, "squares", counted)
    assert_nearest(*model.kneighbors(queries), cdist(queries, X))
    assert sum(measured) < 200 * len(queries)
