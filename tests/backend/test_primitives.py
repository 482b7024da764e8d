"""Every version of each primitive, held to one plain NumPy reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from klados._backend import primitives as p
from tests.samples import BACKENDS

pytestmark = pytest.mark.parametrize("backend", [*BACKENDS, "interpreted"], indirect=True)
SHAPES = [(1, 1, 3), (37, 3, 40), (700, 2, 50), (301, 33, 7), (1100, 70, 300)]


@pytest.fixture(params=["native", "portable"], autouse=True)
def version(request, backend, monkeypatch):
    if request.param == "portable":
        if not backend.place.natives:
            pytest.skip("this backend has only the portable versions")
        monkeypatch.setattr(backend.place, "natives", {})


def whole_numbers(rng, *shape):
    """Small integers, whose sums are exact in any order and which often tie."""
    return rng.integers(-4, 5, shape).astype("f4")


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("forced", [False, True])
def test_top_scores_ranks_with_ties_to_the_lowest_column(backend, rng, n, d, k, forced):
    x, table, bias = whole_numbers(rng, n, d), whole_numbers(rng, k, d), whole_numbers(rng, k) - 999
    first, scores = rng.integers(k, size=n), x @ table.T + bias
    keys = -scores
    if forced:
        keys[np.arange(n), first] = -np.inf
    expected = np.argsort(keys, axis=1, kind="stable")[:, :3]
    arrays = map(backend.array, (x, table, bias))
    columns, values = p.top_scores(*arrays, 3, backend.array(first) if forced else None)
    assert_array_equal(backend.host(columns), expected.T)
    assert_array_equal(backend.host(values), np.take_along_axis(scores, expected, 1).T)


@pytest.mark.parametrize(("width", "count"), [(5, 5), (40, 3), (1003, 7)])
@pytest.mark.parametrize("values", [3, 10**6])
def test_lowest_and_ranked(backend, rng, width, count, values):
    x = rng.integers(values, size=(9, width)).astype("f4")
    x[0, 1:] = np.inf
    found, columns = map(backend.host, p.lowest(backend.array(x), count))
    assert_array_equal(np.sort(found), np.sort(x)[:, :count])
    assert_array_equal(np.take_along_axis(x, columns, 1), found)
    assert np.diff(np.sort(columns)).all()
    assert_array_equal(backend.host(p.ranked(backend.array(x), count - 1)), found.max(axis=1))


def test_count_below(backend, rng):
    x, limits = whole_numbers(rng, 5, 30), whole_numbers(rng, 5, 3)
    found = p.count_below(backend.array(x), backend.array(limits))
    assert_array_equal(backend.host(found), (x[:, :, None] < limits[:, None, :]).sum(axis=1))


def test_label_counts_and_minima(backend, rng):
    labels, values, start = rng.integers(20, size=50), rng.permutation(50), rng.permutation(22)
    counts = p.label_counts(backend.array(labels), 22)
    assert backend.host(counts).tolist() == [list(labels).count(j) for j in range(22)]
    least = p.label_minima(*map(backend.array, (values, labels, start)))
    assert backend.host(least).tolist() == [
        min([start[j], *values[labels == j]]) for j in range(22)
    ]


@pytest.mark.parametrize("axis", [0, 1])
def test_overwrite(backend, rng, axis):
    x, values, at = whole_numbers(rng, 6, 6), whole_numbers(rng, 2, 6), [4, 1]
    found = p.overwrite(*map(backend.array, (x, at, values.T if axis else values)), axis)
    (x.T if axis else x)[at] = values
    assert_array_equal(backend.host(found), x)


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_paired_products(backend, rng, n, d, k):
    x, table, columns = (
        whole_numbers(rng, n, d),
        whole_numbers(rng, k, d),
        rng.integers(k, size=(3, n)),
    )
    found = p.paired_products(*map(backend.array, (x, table, columns)))
    assert_array_equal(backend.host(found), np.einsum("nd,jnd->jn", x, table[columns]))
    found = p.paired_distances(*map(backend.array, (x, table, columns[0])))
    assert_array_equal(backend.host(found), np.square(x - table[columns[0]]).sum(1))


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("step", [1, 3])
def test_sums_by_label(backend, rng, n, d, k, step):
    spaced, weights = whole_numbers(rng, n * step, d), abs(whole_numbers(rng, n))
    old = rng.integers(k, size=n)
    new = np.where(rng.random(n) < 0.5, old, rng.integers(k, size=n))

    def expected(labels):
        sums = np.zeros((k, d))
        np.add.at(sums, labels, spaced[::step] * weights[:, None])
        return sums

    x, (a, b, w) = backend.array(spaced)[::step, :], map(backend.array, (old, new, weights))
    assert_array_equal(backend.host(p.label_sums(x, a, w, k)), expected(old))
    assert_array_equal(backend.host(p.moved_sums(x, a, b, w, k)), expected(new) - expected(old))
    assert_array_equal(backend.host(p.moved_sums(x, a, a, w, k)), np.zeros((k, d)))
    totals = [weights[old == j].sum() for j in range(k)]
    assert_array_equal(backend.host(p.label_totals(w, a, k)), totals)


@pytest.mark.parametrize("d", [3, 40])
def test_row_operations(backend, rng, d):
    x, y, w = whole_numbers(rng, 50, d), whole_numbers(rng, 9, d), whole_numbers(rng, 50)
    X, Y, W = map(backend.array, (x, y, w))
    for found, expected in [
        (p.product(X, Y.T), x @ y.T),
        (p.squared_norms(X), (x * x).sum(1)),
        (p.column_sums(X), x.sum(0)),
        (p.column_sums(X, W), w @ x),
        (p.row_major(X.T), x.T),
        (p.sorted_rows(X), np.sort(x)),
        (p.manhattan(X, Y), cdist(x, y, "cityblock")),
        (p.square_roots(X * X), abs(x)),
        (p.take_rows(X.T, backend.array([2, 0, 2])), x.T[[2, 0, 2]]),
    ]:
        assert_array_equal(backend.host(found), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_column_moments_skip_nan(backend, rng, dtype):
    x = (rng.normal(size=(700, 35)) + 500).astype(dtype)
    x[:300, 0], x[:, 1] = np.nan, 0.1
    count, mean, squares = map(backend.host, p.column_moments(backend.array(x)))
    assert_array_equal(count, [400] + [700] * 34)
    assert_allclose(mean, np.nanmean(x.astype(float), 0), backend.tolerance)
    assert_allclose(squares / count, np.nanvar(x.astype(float), 0), backend.tolerance)


def test_put_and_smallest(backend):
    values = backend.array([3.0, 1.0, 2.0, 2.0, 0.0, 2.0])
    chosen = p.smallest(values, 4)
    assert backend.host(chosen).tolist() == [1, 2, 3, 4]
    changed = p.put(values, chosen[1:], backend.array([7.0, 8.0, 9.0]))
    assert backend.host(changed).tolist() == [3, 1, 7, 8, 9, 2]
    assert backend.host(values).tolist() == [3, 1, 2, 2, 0, 2]


@pytest.mark.parametrize(("value", "finite"), [(3e38, True), (np.nan, False), (-np.inf, False)])
def test_all_finite(backend, value, finite):
    assert p.all_finite(backend.array([[3e38, value]], "float32")) is finite


def test_factorisations(backend, rng):
    x = rng.normal(size=(60, 20))
    r = backend.host(p.triangular_factor(backend.array(x)))
    assert_allclose(r.T @ r, x.T @ x, atol=100 * backend.tolerance)
    values, vectors = map(backend.host, p.top_eigenpairs(backend.array(x.T @ x), 2))
    assert_allclose(values, np.linalg.svd(x)[1][[1, 0]] ** 2, rtol=backend.tolerance)
    assert_allclose(x.T @ x @ vectors, vectors * values, atol=100 * backend.tolerance)
