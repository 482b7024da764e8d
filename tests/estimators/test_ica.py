import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

import klados
from klados._algorithms import whitening
from klados._estimators.ica import FastICA

TIME = np.linspace(0, 40, 2000)
SOURCES = np.c_[
    np.sin(2 * TIME), signal.square(3.3 * TIME), np.random.default_rng(0).laplace(size=2000)
]
SOURCES = (SOURCES - SOURCES.mean(axis=0)) / SOURCES.std(axis=0)
MIXING = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -0.5], [2.0, -1.0, 1.5]])
MIXED = SOURCES @ MIXING.T


def worst_match(found, sources=SOURCES):
    """The least, over the true sources, of the best correlation with one that was found."""
    count = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, found.T)[:count, count:]).max(axis=1).min()


@pytest.mark.parametrize(
    ("fun", "algorithm"), [("logcosh", "parallel"), ("exp", "deflation"), ("cube", "parallel")]
)
def test_known_sources_come_back_in_order_and_mix_again(backend, fun, algorithm):
    model = FastICA(fun=fun, algorithm=algorithm, random_state=0)
    found = model.fit_transform(backend.array(MIXED + 5))
    assert_allclose(backend.host(model.mixing_), MIXING, atol=0.2)
    assert worst_match(backend.host(found)) > 0.995
    assert_allclose(np.cov(backend.host(found).T, ddof=0), np.eye(3), atol=backend.tolerance)
    assert_allclose(
        backend.host(model.inverse_transform(found)), MIXED + 5, atol=10 * backend.tolerance
    )


@pytest.mark.parametrize(
    "options",
    [
        {"fun": "exp"},
        {"fun": "cube", "whiten": "arbitrary-variance"},
        {"fun_args": {"alpha": 2}},
        {"fun": lambda y, power: (y**power, (power * y**2).mean(-1)), "fun_args": {"power": 3}},
    ],
)
def test_it_reaches_scikit_learns_fixed_point(options):
    ours = FastICA(tol=1e-14, random_state=0, **options).fit(MIXED)
    theirs = decomposition.FastICA(tol=1e-14, random_state=0, **options).fit(MIXED)
    turn = ours.components_ @ theirs.mixing_
    assert_allclose(np.sort(np.abs(turn)), [[0, 0, 1]] * 3, atol=1e-5)
    assert_allclose(np.abs(ours.whitening_), np.abs(theirs.whitening_))
    assert_allclose(ours.mixing_, np.linalg.pinv(ours.components_))


def test_white_data_is_only_turned_and_a_start_sets_the_order():
    white = klados.PCA(whiten=True).fit_transform(MIXED)
    model = FastICA(whiten=False, random_state=0).fit(white)
    assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-12)
    assert worst_match(model.transform(white)) > 0.995
    again = FastICA(whiten=False, w_init=model.components_[::-1]).fit(white)
    assert_allclose(again.components_, model.components_[::-1], atol=0.01)
    assert again.n_iter_ == 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rank_two_in_six_columns_gives_two_sources_and_zeros(backend, rng, dtype):
    X = SOURCES[:, :2] @ rng.normal(size=(2, 6)) * [1, 1, 1, 1, 1, 0] + 3
    model = FastICA(random_state=0)
    found = model.fit_transform(backend.array(X, dtype))
    assert model.rank_ == 2
    assert_allclose(backend.host(found).var(axis=0), [1, 1, 0, 0, 0, 0], atol=1e-4)
    assert worst_match(backend.host(found)[:, :2], SOURCES[:, :2]) > 0.995
    assert_allclose(backend.host(model.inverse_transform(found)), X, atol=1e-4)


@pytest.mark.parametrize(
    ("X", "dtype"),
    [
        (MIXED + 1e5, "float32"),
        (MIXED * [1e-15, 1e-9, 1], "float64"),
        (MIXED * [1e-15, 1e-9, 1], "float32"),
        (20 * MIXED + 300, "float16"),
        (MIXED, "bfloat16"),
    ],
    ids=["far", "units", "narrow-units", "half", "bfloat16"],
)
def test_offsets_units_and_half_precision_do_not_hide_the_sources(backend, X, dtype):
    found = backend.host(FastICA(random_state=0).fit_transform(backend.array(X, dtype)))
    assert worst_match(found.astype(float)) > 0.995
    assert_allclose(found.astype(float).std(axis=0), 1, atol=2e-3)


@pytest.mark.parametrize("kept", [0, whitening.KEPT_VALUES])
def test_streams_give_the_sources_of_an_array(monkeypatch, kept):
    monkeypatch.setattr(whitening, "KEPT_VALUES", kept)
    expected = FastICA(random_state=0).fit_transform(MIXED)
    stream = klados.Stream(lambda: np.array_split(MIXED, 3))
    assert_allclose(FastICA(random_state=0).fit_transform(stream).collect(), expected, atol=1e-9)
    lazy = FastICA(random_state=0).fit_transform(da.from_array(MIXED, chunks=(900, 3)))
    assert_allclose(lazy.compute(), expected, atol=1e-9)


def test_gaussian_noise_settles_and_a_seed_repeats(rng):
    X = rng.normal(size=(300, 4))
    for seed in range(5):
        first, second = (FastICA(random_state=seed).fit(X) for _ in range(2))
        assert first.n_iter_ < 200
        assert_array_equal(first.components_, second.components_)


def test_what_cannot_be_done_as_asked_is_said():
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 steps"):
        FastICA(max_iter=1, random_state=0).fit(MIXED)
    with pytest.warns(UserWarning, match="room for only 3"):
        assert FastICA(5, random_state=0).fit_transform(MIXED).shape == (2000, 3)
    with pytest.raises(ValueError, match="all the same"):
        FastICA().fit(np.ones((60, 3)))
    for name, value in [("fun", "tan"), ("whiten", True), ("w_init", np.eye(2)), ("tol", -1)]:
        with pytest.raises(ValueError, match=name):
            FastICA(**{name: value}).fit(MIXED)
