from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import klados
from klados import DivisiveClustering
from klados._algorithms.hierarchy import bisecting, diana
from tests.samples import blobs, inertia_of_labels, rays, same_groups

each_method = pytest.mark.parametrize("method", ["bisecting", "diana", "monothetic"])


def splits(model):
    """For each node's rows: its height and the rows of its two sides."""
    matrix = model.linkage_matrix_
    assert hierarchy.is_valid_linkage(matrix)
    assert hierarchy.is_monotonic(matrix)
    nodes, found = [frozenset([row]) for row in range(len(matrix) + 1)], {}
    for first, second, height, size in matrix:
        sides = nodes[int(first)], nodes[int(second)]
        nodes.append(sides[0] | sides[1])
        assert len(nodes[-1]) == size
        found[nodes[-1]] = height, set(sides)
    return found


def assert_tree(model, split, tolerance):
    """The model's tree is the one that `split(rows)`, which gives a height and a side, grows."""
    found, waiting = splits(model), [(frozenset(range(model.n_leaves_)), np.inf)]
    while waiting:
        rows, cap = waiting.pop()
        height, side = split(sorted(rows))
        sides, height = {frozenset(side), rows - set(side)}, min(height, cap)
        assert found[rows][1] == sides
        assert found[rows][0] == pytest.approx(height, rel=tolerance)
        waiting += [(side, height) for side in sides if len(side) > 1]


def ward(X, rows, side):
    rest = sorted(set(rows) - set(side))
    gap = np.linalg.norm(X[sorted(side)].mean(axis=0) - X[rest].mean(axis=0))
    return gap * np.sqrt(2 * len(side) * len(rest) / len(rows))


def best_column_cut(X):
    def split(rows):
        cuts = [(column, value) for column in X.T for value in np.unique(column[rows])[:-1]]
        sides = [[row for row in rows if column[row] <= value] for column, value in cuts]
        return max((ward(X, rows, side), side) for side in sides)

    return split


def splinter(D):
    def split(rows):
        group = [max(rows, key=lambda row: D[row, rows].sum())]
        while len(rest := [row for row in rows if row not in group]) > 1:
            keen = D[np.ix_(rest, rest)].sum(1) / (len(rest) - 1) - D[np.ix_(rest, group)].mean(1)
            if keen.max() <= 0:
                break
            group.append(rest[keen.argmax()])
        return D[np.ix_(rows, rows)].max(), group

    return split


def test_diana_follows_the_textbook(backend, rng):
    X = rng.normal(size=(11, 3))
    model = DivisiveClustering(3, method="diana").fit(backend.array(X))
    assert_tree(model, splinter(cdist(X, X)), backend.tolerance)
    assert backend.host(model.labels_).max() == 2


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
def test_diana_in_each_metric_with_heavy_tails(metric, rng):
    X = rng.normal(size=(70, 5)) * rng.lognormal(0, 3, (70, 1))
    model = DivisiveClustering(method="diana", metric=metric).fit(X)
    assert_tree(model, splinter(cdist(X, X, metric)), 1e-9)
    last = [min(h for rows, (h, _) in splits(model).items() if row in rows) for row in range(70)]
    assert model.coefficient_ == pytest.approx(1 - np.mean(last) / pdist(X, metric).max())


def test_monothetic_takes_the_best_of_all_cuts(backend, rng):
    X = np.c_[rng.normal(size=(12, 2)), rng.integers(3, size=12)]
    model = DivisiveClustering(4, method="monothetic").fit(backend.array(X))
    assert_tree(model, best_column_cut(X), backend.tolerance)
    assert_array_equal(backend.host(model.predict(backend.array(X))), backend.host(model.labels_))


def test_bisecting_is_optimal_on_a_line(backend, rng):
    X = rng.normal(size=(12, 1))
    model = DivisiveClustering().fit(backend.array(X * [0.6, -0.8]))
    assert_tree(model, best_column_cut(X), backend.tolerance)


def test_bisecting_from_a_sample_and_in_blocks_gives_exact_heights(backend, monkeypatch):
    monkeypatch.setattr(backend.place, "block_elements", 128, raising=False)
    monkeypatch.setattr(bisecting, "SAMPLE_BOUNDS", (16, 16))
    monkeypatch.setattr(bisecting, "KEPT_BLOCKS", 1)
    X, groups = blobs(150, 4, 2)
    model = DivisiveClustering(compute_full_tree=False).fit(backend.array(X))
    assert_array_equal(backend.host(model.labels_), groups)
    height = ward(X, range(150), range(75))
    assert backend.host(model.distances_)[-1] == pytest.approx(height, rel=backend.tolerance)


@threadpool_limits.wrap(1, "openmp")  # Its threads spin while another test has a core.
def test_bisecting_is_as_tight_as_scikit_learns_on_average():
    X, ratios = load_digits().data, []
    for k in (5, 10, 20, 40):
        theirs = np.mean([BisectingKMeans(k, random_state=s).fit(X).inertia_ for s in range(3)])
        ratios.append(inertia_of_labels(X, DivisiveClustering(k).fit_predict(X)) / theirs)
    assert np.mean(ratios) < 1


def test_bisecting_by_cosine_ignores_length(rng):
    X, groups = rays(60)
    model = DivisiveClustering(3, metric="cosine").fit(X * rng.lognormal(0, 3, (60, 1)))
    assert_array_equal(model.labels_, groups)
    pair = DivisiveClustering(metric="cosine").fit(X[:2])
    assert_allclose(pair.distances_, pdist(X[:2], "cosine"))


@pytest.mark.parametrize("method", ["bisecting", "monothetic"])
def test_the_top_alone_gives_the_cut_of_the_whole_tree(method, rng):
    X = rng.standard_t(3, size=(1100, 3))
    whole = DivisiveClustering(method=method, compute_full_tree=True).fit(X)
    assert whole.full_tree_
    assert whole.distances_.min() > 0
    for k in (1, 2, 7, 40):
        top = DivisiveClustering(k, method=method).fit(X)
        assert (top.full_tree_, top.coefficient_, top.n_clusters_) == (False, None, k)
        assert hierarchy.is_valid_linkage(top.linkage_matrix_)
        assert np.count_nonzero(top.distances_) < 4 * k
        assert_array_equal(top.distances_[1100 - k :], whole.distances_[1100 - k :])
        assert same_groups(top.labels_, hierarchy.fcluster(whole.linkage_matrix_, k, "maxclust"))
    top = DivisiveClustering(method=method, distance_threshold=9.0).fit(X)
    assert same_groups(top.labels_, hierarchy.fcluster(whole.linkage_matrix_, 9.0, "distance"))


@each_method
def test_a_diameter_stops_the_splits_as_soon_as_it_is_met(method, rng):
    X = rng.normal(size=(60, 2))
    model = DivisiveClustering(method=method, max_diameter=1.5, compute_full_tree=False).fit(X)
    wide = {rows: s for rows, (_, s) in splits(model).items() if pdist(X[[*rows]]).max() > 1.5}
    expected = set().union(*wide.values()) - set(wide)
    assert {frozenset(np.flatnonzero(model.labels_ == j)) for j in model.labels_} == expected


@each_method
@pytest.mark.parametrize(
    ("dtype", "offset", "unit"),
    [("f4", 1e5, 1), ("f4", 0, 1e-30), ("f4", 0, 1e30), ("f2", 300, 8), ("f8", 0, 1e-200)],
)
def test_any_offset_unit_and_precision_give_the_float64_tree(method, dtype, offset, unit):
    X, groups = blobs(30)
    X = (X * unit + offset).astype(dtype)
    model = DivisiveClustering(3, method=method).fit(X)
    plain = DivisiveClustering(3, method=method).fit((X.astype(float) - offset) / unit)
    assert_array_equal(model.labels_, groups)
    assert_allclose(model.distances_.astype(float) / unit, plain.distances_, rtol=1e-5)


@each_method
def test_bfloat16_gives_the_tree_of_its_float32_copy(method):
    X = torch.from_numpy(blobs(20)[0]).bfloat16()
    found, expected = (DivisiveClustering(method=method).fit(x) for x in (X, X.float()))
    assert_array_equal(found.linkage_matrix_, expected.linkage_matrix_)


@each_method
def test_identical_rows_stay_together(method):
    X = np.repeat(np.eye(3) / 7, 20, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 3 rows of X differ") as caught:
        model = DivisiveClustering(5, method=method).fit(X)
    assert caught[0].filename == __file__
    assert_array_equal(model.labels_, np.arange(60) // 20)
    assert sum(height > 0 for height, _ in splits(model).values()) == 2
    assert DivisiveClustering(method=method, distance_threshold=0).fit(X).n_clusters_ == 3
    assert DivisiveClustering(1, method=method).fit(X[:1]).labels_.tolist() == [0]


@pytest.mark.parametrize("row", [0, 1, 49_999])
def test_one_odd_row_among_many_alike_is_found_at_its_height(row):
    X = np.full((50_000, 2), 0.1, "f4")
    X[row] = 0.7
    model = DivisiveClustering().fit(X)
    assert np.flatnonzero(model.labels_ != model.labels_[7]).tolist() == [row]
    assert model.distances_[-1] == pytest.approx(ward(X.astype(float), range(50_000), [row]), 1e-3)


@each_method
def test_geometric_rows_leave_one_by_one(method):
    X = (8.0 ** np.arange(-20, 20))[:, None].astype("f4")
    sizes = DivisiveClustering(method=method).fit(X).linkage_matrix_[:, 3]
    assert_array_equal(sizes, np.arange(2, 41))


def test_dianas_outliers_do_not_each_cost_a_pass_over_all_pairs(monkeypatch):
    read, real = [], diana.gather
    monkeypatch.setattr(diana, "gather", lambda x, at: read.append(at.size) or real(x, at))
    model = DivisiveClustering(method="diana").fit(np.diag(np.linspace(1, 2, 200)))
    assert_array_equal(model.linkage_matrix_[:, 3], np.arange(2, 201))
    assert sum(read) < 10 * 200**2


def test_the_calls_follow_the_depth_and_not_the_rows(rng, monkeypatch):
    stacks, real = [], bisecting.Bisector.__call__
    monkeypatch.setattr(bisecting.Bisector, "__call__", lambda *a: stacks.append(a) or real(*a))
    model = DivisiveClustering(compute_full_tree=True).fit(rng.normal(size=(4000, 2)))
    assert model.distances_.min() > 0
    assert len(stacks) < 60


@pytest.mark.parametrize(
    ("method", "shape"),
    [("bisecting", (9000, 200)), ("diana", (800, 4)), ("monothetic", (9000, 9))],
)
def test_threads_change_no_bit(method, shape, rng):
    X, model = rng.normal(size=shape).astype("f4"), DivisiveClustering(6, method=method)
    expected = model.fit(X).linkage_matrix_
    with threadpool_limits(1):
        assert_array_equal(model.fit(X).linkage_matrix_, expected)


def test_rules_pick_out_their_clusters_and_survive_a_file(tmp_path):
    frame = pd.DataFrame(load_iris().data, columns=["sepal", "sepal_width", "petal", "petal_width"])
    model = DivisiveClustering(3, method="monothetic").fit(frame)
    assert model.rules_ == ("petal <= 3.4", "3.4 < petal <= 5.15", "petal > 5.15")
    model = DivisiveClustering(12, method="monothetic").fit(frame)
    for cluster, rule in enumerate(model.rules_):
        assert_array_equal(frame.eval(rule), model.labels_ == cluster)
    klados.save(model, tmp_path / "rules.klados")
    again = klados.load(tmp_path / "rules.klados")
    assert again.rules_ == model.rules_
    assert_array_equal(again.predict(frame.iloc[:, ::-1]), model.labels_)
    assert DivisiveClustering(1, method="monothetic").fit(frame).rules_ == ("all rows",)


def test_rules_part_neighbouring_numbers(backend):
    dtype = np.float64 if backend.has_float64 else np.float32
    X = backend.array(1 + np.finfo(dtype).eps * np.arange(4, dtype=dtype)[:, None])
    model = DivisiveClustering(4, method="monothetic").fit(X)
    assert backend.host(model.predict(X)).tolist() == [0, 1, 2, 3]
    assert all(a != b for a, b in pairwise(model.rules_))


def test_only_rules_predict():
    model = DivisiveClustering(method="monothetic").fit(np.eye(3))
    model.set_params(method="diana").fit(np.eye(3))
    assert not hasattr(model, "predict")
    assert not hasattr(model, "rules_")
    with pytest.raises(ValueError, match="another method"):
        model.set_params(method="monothetic").predict(np.eye(3))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "diana"}, "at most 15,000.*method='bisecting'"),
        ({"method": "ward"}, "method must be one of"),
        ({"metric": "l1"}, "method='diana' takes every metric"),
        ({"method": "monothetic", "metric": "cosine"}, "takes metric 'euclidean', not 'cosine'"),
        ({"compute_full_tree": "yes"}, "compute_full_tree must be"),
        ({"n_clusters": 2, "max_diameter": 1.0}, "only one of"),
    ],
)
def test_what_cannot_be_done_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        DivisiveClustering(**parameters).fit(np.ones((15_001, 1)))


@each_method
def test_distances_that_overflow_are_refused(method):
    with pytest.raises(ValueError, match="overflow"):
        DivisiveClustering(method=method).fit([[-1e308], [1e308], [0.0]])
