import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.random_projection import johnson_lindenstrauss_min_dim

import klados
from klados._estimators.random_projection import RandomProjection

X = np.random.default_rng(0).normal(size=(40, 900))


@pytest.mark.parametrize("kind", ["gaussian", "sparse"])
def test_the_chosen_size_keeps_distances_within_the_bound(backend, kind):
    model = RandomProjection(kind=kind, eps=0.4, random_state=0)
    projected = backend.host(model.fit_transform(backend.array(X)))
    assert model.n_components_ == johnson_lindenstrauss_min_dim(40, eps=0.4)
    ratios = pdist(projected, "sqeuclidean") / pdist(X, "sqeuclidean")
    assert np.abs(ratios - 1).max() < 0.4
    assert ratios.mean() == pytest.approx(1, abs=0.03)
    assert_allclose(projected, X @ backend.host(model.components_).T, atol=backend.tolerance)
    assert_array_equal(backend.host(model.components_), model.fit(X.astype("f4")).components_)


@pytest.mark.parametrize(("density", "share"), [("auto", 1 / 30), (1 / 3, 1 / 3), (1, 1)])
def test_a_sparse_matrix_has_the_density_asked_for(density, share):
    model = RandomProjection(100, kind="sparse", density=density, random_state=0).fit(X)
    entries = model.components_[model.components_ != 0]
    assert model.density_ == pytest.approx(share)
    assert entries.size / model.components_.size == pytest.approx(share, rel=0.05)
    assert_allclose(np.abs(entries), (100 * share) ** -0.5, rtol=1e-6)
    assert abs(np.sign(entries).mean()) < 0.05


@pytest.mark.parametrize("keep", [False, True])
def test_the_inverse_gives_rows_with_the_same_projection(backend, keep):
    model = RandomProjection(5, compute_inverse_components=keep, random_state=0)
    projected = model.fit_transform(backend.array(X[:, :20]))
    expected = backend.host(projected) @ np.linalg.pinv(backend.host(model.components_)).T
    assert_allclose(backend.host(model.inverse_transform(projected)), expected, atol=1e-4)
    assert hasattr(model, "inverse_components_") == keep


def test_a_stream_is_not_read_until_its_projection_is():
    rows, served = np.tile(X[:, :8], (100, 1)), []

    def blocks():
        for block in np.split(rows, 4):
            served.append(len(block))
            yield block

    model = RandomProjection(3, random_state=0).fit(stream := klados.Stream(blocks))
    lazy = model.transform(stream)
    assert sum(served) < len(rows)
    assert_allclose(lazy.collect(), rows @ model.components_.T)


def test_half_precision_is_summed_wider(backend, rng):
    data = rng.uniform(200, 400, (20, 900)).astype("f2")
    model = RandomProjection(30, random_state=0)
    found = backend.host(model.fit_transform(backend.array(data)))
    assert_allclose(found, data.astype(float) @ backend.host(model.components_).T, 1e-3, 0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs 3161 components for 40 rows, but X has only 900"),
        ({"eps": 1}, "eps"),
        ({"n_components": 0}, "n_components"),
        ({"n_components": 2, "kind": "dense"}, "kind"),
        ({"n_components": 2, "kind": "sparse", "density": 0}, "density"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        RandomProjection(**options).fit(X)
