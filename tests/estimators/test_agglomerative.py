import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from klados import AgglomerativeClustering, linkage
from tests.samples import AWKWARD, SCIPY_METRICS, awkward, blobs, rings, same_groups

LINKAGES = ["ward", "single", "complete", "average", "centroid"]


@pytest.mark.parametrize("method", LINKAGES)
def test_trees_are_scipys(backend, small_tiles, method):
    X = blobs(36, 3, 2)[0]
    found = backend.host(linkage(backend.array(X), method))
    assert_allclose(found, hierarchy.linkage(X, method), backend.tolerance)


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("name", [*AWKWARD[:6], "clusters"])
def test_trees_are_scipys_on_awkward_data(small_tiles, method, name):
    X = blobs(400, 2, 12)[0] if name == "clusters" else awkward(name)
    assert_allclose(linkage(X, method), hierarchy.linkage(X, method), 1e-7)


@pytest.mark.parametrize("method", LINKAGES[1:4])
@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_each_metric(small_tiles, method, metric):
    X = awkward("wide", 90)
    assert_allclose(linkage(X, method, metric), hierarchy.linkage(X, method, SCIPY_METRICS[metric]))


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_means_take_cosine_by_direction_and_refuse_manhattan(method):
    X = awkward("wide", 90)
    expected = hierarchy.linkage(X / np.linalg.norm(X, axis=1, keepdims=True), method)
    expected[:, 2] = expected[:, 2] ** 2 / 2
    assert_allclose(linkage(X, method, "cosine"), expected)
    with pytest.raises(ValueError, match="Manhattan"):
        linkage(X, method, "manhattan")


def cost_between(a, b, method):
    gaps, between = np.linalg.norm(a[:, None] - b, axis=2), np.linalg.norm(a.mean(0) - b.mean(0))
    ward = between * (2 * len(a) * len(b) / (len(a) + len(b))) ** 0.5
    costs = ward, gaps.min(), gaps.max(), gaps.mean(), between
    return costs[LINKAGES.index(method)]


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("X", [awkward("lattice", 30), np.eye(20), np.ones((5, 2))], ids=len)
def test_among_ties_every_merge_is_still_a_cheapest_one(small_tiles, method, X):
    clusters = {row: X[[row]] for row in range(len(X))}
    for node, (left, right, height, _) in enumerate(linkage(X, method), start=len(X)):
        parts = list(clusters.values())
        least = min(cost_between(a, b, method) for i, a in enumerate(parts) for b in parts[:i])
        a, b = clusters.pop(left), clusters.pop(right)
        assert_allclose([height, cost_between(a, b, method)], least, atol=1e-12)
        clusters[node] = np.r_[a, b]


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_a_count_is_met_although_heights_go_down(k):
    model = AgglomerativeClustering(k, linkage="centroid").fit([[0, 0], [2, 0], [1, 1.8], [9, 9]])
    assert len(set(model.labels_)) == model.n_clusters_ == k
    assert model.distances_[1] < model.distances_[0]


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_a_merge_distance_cuts_as_scipy_does(method):
    X = awkward("plane")
    model = AgglomerativeClustering(linkage=method, distance_threshold=0.7).fit(X)
    assert same_groups(model.labels_, hierarchy.fcluster(model.linkage_matrix_, 0.7, "distance"))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_diameter_keeps_the_largest_nodes_within_it(backend, small_blocks, metric):
    X, options = awkward("plane", 50), {"linkage": "single", "metric": metric, "max_diameter": 1.5}
    model = AgglomerativeClustering(**options).fit(backend.array(X))
    nodes = hierarchy.to_tree(model.linkage_matrix_, rd=True)[1][len(X) :]
    widths = np.array([pdist(X[node.pre_order()], SCIPY_METRICS[metric]).max() for node in nodes])
    expected = hierarchy.fcluster(model.linkage_matrix_, 1.5, "monocrit", monocrit=widths)
    assert same_groups(backend.host(model.labels_), expected)


def test_single_linkage_parts_linked_rings():
    X, labels = rings(1000)
    assert_array_equal(AgglomerativeClustering(linkage="single").fit_predict(X), labels)


def test_the_coefficient_by_hand():
    model = AgglomerativeClustering(linkage="average").fit([[0], [1], [5]])
    assert model.coefficient_ == pytest.approx(2 * (1 - 1 / 4.5) / 3)


def test_a_matrix_past_its_limit_is_refused():
    with pytest.raises(ValueError, match=r"at most 32,000 .* ward or single"):
        linkage(np.arange(32_001)[:, None], "average")
