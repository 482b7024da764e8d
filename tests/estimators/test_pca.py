import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits

import klados

SOLVERS = ["auto", "covariance_eigh", "gram_eigh", "randomized", "full"]


def decaying(rng, n, d):
    rank = min(n, d, 40)
    axes = np.linalg.qr(rng.normal(size=(d, rank)))[0].T
    return (rng.normal(size=(n, rank)) * 0.8 ** np.arange(rank)) @ axes + rng.normal(size=d)


def exact(X, count):
    return decomposition.PCA(count, svd_solver="full").fit(np.asarray(X, float))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 90), (90, 300)])
def test_every_solver_matches_an_exact_svd_with_its_signs(backend, rng, solver, shape):
    X, tolerance = decaying(rng, *shape), 10 * backend.tolerance
    ours, theirs = klados.PCA(4, svd_solver=solver), exact(X, 4)
    projected = backend.host(ours.fit_transform(backend.array(X)))
    assert_allclose(projected, theirs.transform(X), atol=tolerance)
    assert_array_equal(backend.host(ours.transform(backend.array(X))), projected)
    for name in (
        "components_",
        "mean_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
    ):
        assert_allclose(backend.host(getattr(ours, name)), getattr(theirs, name), atol=tolerance)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_, rel=tolerance)
    assert solver in ("auto", ours.svd_solver_)


@pytest.mark.parametrize(
    ("shape", "count", "solver"),
    [
        ((5000, 30), 3, "covariance_eigh"),
        ((30, 5000), 3, "gram_eigh"),
        ((2600, 2600), 2, "randomized"),
    ],
)
def test_the_solver_suits_the_shape(rng, shape, count, solver):
    assert klados.PCA(count).fit(decaying(rng, *shape).astype("f4")).svd_solver_ == solver


@pytest.mark.parametrize("share", [0.3, 0.9, 0.999])
def test_a_share_of_the_variance(backend, share):
    X = load_digits().data
    assert klados.PCA(share).fit(backend.array(X)).n_components_ == exact(X, share).n_components_


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("shape", [(40, 6), (6, 40), (6, 6)])
def test_all_components_are_orthonormal_and_lose_nothing(backend, rng, whiten, shape):
    X, pca = rng.normal(size=shape) + 5, klados.PCA(whiten=whiten)
    restored = pca.inverse_transform(pca.fit_transform(backend.array(X)))
    axes = backend.host(pca.components_)
    assert_allclose(axes @ axes.T, np.eye(6), atol=backend.tolerance)
    assert_allclose(backend.host(restored), X, rtol=backend.tolerance)


@pytest.mark.parametrize("solver", SOLVERS)
def test_far_from_the_origin(backend, rng, solver):
    X = (3e4 + rng.normal(size=(2000, 3)) * [3, 2, 1]).astype("f4")
    X = X[:300] if solver == "gram_eigh" else X
    pca, expected = klados.PCA(svd_solver=solver), exact(X, 3)
    projected = backend.host(pca.fit_transform(backend.array(X)))
    assert_allclose(backend.host(pca.explained_variance_), expected.explained_variance_, rtol=1e-4)
    assert_allclose(backend.host(pca.explained_variance_), [9, 4, 1], rtol=0.2)
    assert_allclose(projected, expected.transform(X), atol=1e-4 if backend.has_float64 else 5e-3)


@pytest.mark.parametrize(("dtype", "least"), [("f4", 1e-4), ("f8", 1e-9)])
@pytest.mark.parametrize("shape", [(500, 5), (6, 200)])
def test_small_variances_beside_large_ones_keep_their_digits(rng, dtype, least, shape):
    axes = np.linalg.qr(rng.normal(size=(shape[1], 5)))[0].T
    X = ((rng.normal(size=(shape[0], 5)) * np.geomspace(1, least, 5)) @ axes).astype(dtype)
    assert_allclose(
        klados.PCA(5).fit(X).explained_variance_, exact(X, 5).explained_variance_, rtol=1e-4
    )


@pytest.mark.parametrize("units", [[1e-25] * 3, [1e18] * 3, [1e-9, 1, 1e-4]])
def test_float32_in_extreme_units_is_whitened(rng, units):
    X = (rng.normal(size=(400, 3)) * units).astype("f4")
    whitened = klados.PCA(whiten=True).fit_transform(X)
    assert_allclose(np.cov(whitened.T), np.eye(3), atol=1e-3)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_whitening_does_not_blow_up_rounding_noise(backend, rng, dtype):
    X = backend.array(rng.normal(size=(300, 2)) @ rng.normal(size=(2, 6)) + 3, dtype)
    whitened = backend.host(klados.PCA(whiten=True).fit_transform(X)).astype(float)
    assert_allclose(whitened.std(0, ddof=1), [1, 1, 0, 0, 0, 0], atol=2e-3)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_flat_spectrum_needs_no_seed(rng, solver):
    X = rng.normal(size=(600, 700))
    first, second = (klados.PCA(2, svd_solver=solver).fit(X).components_ for _ in range(2))
    assert_array_equal(first, second)
    assert_allclose(first, exact(X, 2).components_, atol=1e-7)


def test_signs_do_not_turn_on_rounding(backend, rng):
    X = klados.StandardScaler().fit_transform(rng.normal(size=(200, 2)) @ [[1, 1], [0, 1]])
    axes = backend.host(klados.PCA().fit(backend.array(X, "float32")).components_)
    assert_array_equal(np.sign(axes), [[1, 1], [1, -1]])


@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
@pytest.mark.parametrize("count", [None, 0.9, 2])
def test_constant_data_gives_zeros(shape, count):
    pca = klados.PCA(count, whiten=True)
    assert_array_equal(pca.fit_transform(np.full(shape, 0.1)), 0)
    assert_allclose(np.linalg.norm(pca.components_, axis=1), 1)


@pytest.mark.parametrize("count", [0, 4, 1.0, -0.5, "mle", True])
def test_a_bad_count_is_named(count):
    with pytest.raises(ValueError, match="n_components"):
        klados.PCA(count).fit(np.eye(3))


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 3e6), ("f2", 2000)])
def test_whitening_keeps_a_signal_of_a_few_steps(rng, dtype, offset):
    whitened = klados.PCA(whiten=True).fit_transform(
        (rng.normal(size=(300, 4)) + offset).astype(dtype)
    )
    assert_allclose(whitened.astype(float).std(0, ddof=1), 1, atol=2e-3)
