import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import metrics

import klados
from klados._algorithms import silhouette
from tests.samples import blobs

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.fixture
def labelled(rng):
    X, labels = blobs(150, 10, 4, apart=3)
    X[1], labels[-1] = X[0], 9  # A repeated row, and a cluster of one.
    order = rng.permutation(150)
    return X[order], 3 * labels[order] - 1


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("held", [1, 400, 10**6])
def test_silhouettes_match_scikit_learn(backend, small_blocks, monkeypatch, labelled, metric, held):
    monkeypatch.setattr(silhouette, "HELD_SUMS", held)
    found = klados.silhouette_samples(*map(backend.array, labelled), metric=metric)
    expected = metrics.silhouette_samples(*labelled, metric=metric)
    assert_allclose(backend.host(found), expected, atol=10 * backend.tolerance)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 0), ("float32", 1e4), ("float16", 0), ("int32", 9)]
)
def test_scores_match_float64(backend, small_blocks, labelled, name, dtype, offset):
    X, labels = (labelled[0] + offset).astype(dtype), labelled[1]
    expected = getattr(metrics, name)(X.astype(float) - offset, labels)
    found = getattr(klados, name)(backend.array(X), labels)
    assert found == pytest.approx(expected, rel=1e-5 if backend.has_float64 else 1e-3)


def test_tight_far_clusters_keep_their_silhouette_in_float32():
    X, labels = blobs(400, 20, 4, apart=6)
    X = (X + 1e5 * (labels[:, None] < 2)).astype("f4")
    expected = metrics.silhouette_samples(cdist(X, X), labels, metric="precomputed")
    assert_allclose(klados.silhouette_samples(X, labels), expected, atol=1e-5)


@pytest.mark.slow
def test_the_exact_silhouette_of_120000_rows():
    """On a line, sums of distances follow from running sums, which makes an exact reference."""
    X, labels = blobs(120_000, 1, 2, apart=3)
    x, sums = X[:, 0], []
    for members in (np.sort(x[labels == 0]), np.sort(x[labels == 1])):
        below, running = np.searchsorted(members, x), np.r_[0, members.cumsum()]
        sums.append(x * (2 * below - len(members)) + running[-1] - 2 * running[below])
    own, other = np.choose(labels, sums) / 59_999, np.choose(1 - labels, sums) / 60_000
    expected = np.mean((other - own) / np.maximum(own, other))
    assert klados.silhouette_score(X, labels) == pytest.approx(expected, rel=1e-9)


def test_a_sample_estimates_the_silhouette():
    X, labels = blobs(2000, apart=5)
    estimate = klados.silhouette_score(X, labels, sample_size=500, random_state=0)
    assert 0 < abs(estimate - metrics.silhouette_score(X, labels)) < 0.02


@pytest.mark.parametrize("name", SCORES)
def test_labels_may_be_text_and_must_fit(labelled, name):
    (X, labels), score = labelled, getattr(klados, name)
    assert score(X, pd.Series(labels).astype(str)) == pytest.approx(score(X, labels))
    for bad, message in [
        (labels[1:], "each of the 150"),
        (0 * labels, "labels is 1"),
        (np.r_[np.nan, labels[1:]], "missing"),
        ([None, *labels[1:]], "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            score(X, bad)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-2, 30)), min_size=1, max_size=60))
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_adjusted_rand_matches_scikit_learn(pairs):
    a, b = zip(*pairs, strict=True)
    assert klados.adjusted_rand_score(a, b) == pytest.approx(metrics.adjusted_rand_score(a, b))


def test_adjusted_rand_does_not_overflow(backend, rng):
    a = rng.integers(2, size=300_000)
    b = np.where(rng.random(len(a)) < 0.1, 2, a)
    found = klados.adjusted_rand_score(a, backend.array(b))
    assert found == pytest.approx(metrics.adjusted_rand_score(a, b))
