import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import klados
from klados import GaussianMixture
from klados._algorithms.mixture import direct, expanded, gaussians, passes
from klados._backend.place import place_of, to_host
from klados._cli.app import main
from tests.samples import blobs, same_groups
from tests.simulated import DEVICE

KINDS = ["full", "tied", "diag", "spherical"]
X, GROUPS = blobs(150, 3, 3)
IRIS = load_iris().data
unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def matrices(model):
    (k, d), values = model.means_.shape, to_host(model.covariances_).astype(float)
    if model.covariance_type in ("diag", "spherical"):
        values = values.reshape(k, 1, -1) * np.eye(d)
    return np.broadcast_to(values, (k, d, d))


def log_joint(model, rows):
    weights, means = (to_host(a).astype(float) for a in (model.weights_, model.means_))
    pairs = zip(means, matrices(model), strict=True)
    return np.log(weights) + np.array([multivariate_normal(*p).logpdf(rows) for p in pairs]).T


@pytest.fixture(params=["expanded", "direct"])
def form(request, monkeypatch):
    if request.param == "direct":
        monkeypatch.setattr(passes, "ROUNDING", {32: 0, 64: 0})
        monkeypatch.setattr(direct, "BAND", 2)
        monkeypatch.setattr(gaussians, "PLAIN_INVERSE", 2)


@unfinished
@pytest.mark.parametrize("kind", KINDS)
def test_steps_from_one_start_match_scikit_learn(backend, form, kind):
    precisions = {"full": [np.eye(4) + 0.5] * 3, "tied": np.eye(4) + 0.5, "diag": np.ones((3, 4))}
    options = {
        "covariance_type": kind,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": IRIS[[0, 60, 120]],
        "precisions_init": np.array(precisions.get(kind, [1.0, 2.0, 3.0])),
        "reg_covar": 1e-3,
        "max_iter": 3,
    }
    data, tolerance = backend.array(IRIS), 10 * backend.tolerance
    ours, theirs = GaussianMixture(3, **options), mixture.GaussianMixture(3, **options).fit(IRIS)
    assert_array_equal(backend.host(ours.fit_predict(data)), theirs.predict(IRIS))
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        found, expected = backend.host(getattr(ours, name)), getattr(theirs, name)
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    assert_allclose(ours.lower_bounds_, theirs.lower_bounds_, rtol=tolerance)
    for name in ("predict_proba", "score_samples"):
        found = backend.host(getattr(ours, name)(data))
        assert_allclose(found, getattr(theirs, name)(IRIS), atol=tolerance)
    assert ours.bic(data) == pytest.approx(theirs.bic(IRIS), rel=tolerance)
    assert ours.aic(data) == pytest.approx(theirs.aic(IRIS), rel=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_scores_of_many_wide_narrow_typed_rows_agree_with_float64(rng, kind, dtype):
    rows = (blobs(3000, 20, 4, apart=3)[0] @ rng.normal(size=(20, 20))).astype(dtype)
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(rows)
    expected = log_joint(model, rows)
    assert model.covariances_.dtype == model.predict_proba(rows).dtype == "float32"
    assert_allclose(model.score_samples(rows), logsumexp(expected, axis=1), rtol=1e-4)
    assert_allclose(model.predict_proba(rows), softmax(expected, axis=1), atol=2e-3)
    assert_array_equal(model.predict(rows), model.predict(rows.astype(float)))
    assert np.all(np.diff(model.lower_bounds_) > -1e-4)


def test_near_ties_and_far_rows_are_labelled_as_in_float64():
    model = GaussianMixture(2, means_init=[[0.0], [30.0]])
    model.fit(np.float32([[-1], [1], [29.1], [31.3]]))
    line = np.linspace(0, 30, 300_001)[:, None]
    border = line[np.argmax(log_joint(model, line).argmax(axis=1))]
    rows = np.float32([*(border + np.linspace(-2e-4, 2e-4, 400)[:, None]), [1e25]])
    expected = model.predict(rows.astype(float))
    assert 0 < expected[:-1].sum() < 400
    assert_array_equal(model.predict(rows[:-1]), expected[:-1])
    assert_array_equal(model.predict_proba(rows)[-1], [0, 1])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rows_on_a_line_get_positive_definite_covariances(backend, rng, dtype):
    data = backend.array(rng.normal(size=(200, 1)) * [1e3, 2e3, -1e3], dtype)
    for floor in ("auto", 1e-6):
        model = GaussianMixture(2, reg_covar=floor, tol=0.3, random_state=0).fit(data)
        assert np.linalg.eigvalsh(matrices(model)).min() > 0
        assert np.isfinite(backend.host(model.score_samples(data))).all()


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_changes_nothing_in_float32(backend, kind):
    far = (X + 1e5).astype("f4")
    model = GaussianMixture(3, covariance_type=kind, random_state=0)
    labels = backend.host(model.fit_predict(backend.array(far)))
    assert same_groups(labels, GROUPS)
    near = far.astype(float) - 1e5
    means = [near[labels == j].mean(axis=0) for j in range(3)]
    expected = mixture.GaussianMixture(3, covariance_type=kind, means_init=means, random_state=0)
    assert_allclose(backend.host(model.covariances_), expected.fit(near).covariances_, atol=1e-4)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_defaults_see_columns_in_any_unit(rng, kind, dtype):
    """Only the tiny columns tell the groups apart."""
    units, rows = np.array([1e-15, 1e-9, 1e-9, 1e6]), np.c_[X, rng.normal(size=len(X))]
    plain, scaled = (GaussianMixture(3, covariance_type=kind, random_state=0) for _ in range(2))
    assert same_groups(scaled.fit_predict((rows * units).astype(dtype)), GROUPS)
    found = scaled.score((rows * units).astype(dtype)) + np.log(units).sum()
    assert found == pytest.approx(plain.fit(rows).score(rows), rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "apart"), [("float64", 1e9), ("float32", 1e4)])
def test_clusters_far_apart_keep_their_own_spread(rng, kind, dtype, apart):
    rows = (rng.normal(size=(2, 500, 2)) + np.array([0, apart])[:, None, None]).astype(dtype)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(np.vstack(rows))
    variances = np.einsum("kii->", matrices(model))
    assert variances == pytest.approx(rows.var(axis=1, dtype=float).sum(), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_constant_columns_and_repeated_rows_give_a_finite_model(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0)
    assert same_groups(model.fit_predict(np.c_[X, np.full(len(X), 1e5 + 0.1), GROUPS]), GROUPS)
    for rows in (np.repeat(np.eye(3), 20, axis=0), np.ones((9, 2), "f4")):
        with pytest.warns(ConvergenceWarning, match="[24] of the 5 components are empty"):
            model.set_params(n_components=5).fit(rows)
        assert np.isfinite(model.score_samples(rows)).all()
        assert same_groups(model.predict(rows), rows.argmax(axis=1))
    with pytest.raises(ValueError, match=r"no spread.*reg_covar"):
        model.set_params(reg_covar=0).fit(rows)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_column_too_faint_for_float32_leaves_the_model_valid(rng, kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0)
    assert same_groups(model.fit_predict(np.float32(np.c_[X, 1e-33 * rng.random(len(X))])), GROUPS)
    assert np.isfinite(model.precisions_).all()
    assert np.einsum("kii->ki", matrices(model)).min() > 0
    assert same_groups(model.fit_predict(np.float32(1e-25 * X)), GROUPS)


@pytest.mark.parametrize("source", ["function", "files", "dask"])
def test_streams_and_dask_arrays_give_the_fit_of_an_array(source, tmp_path):
    for number, part in enumerate(np.split(IRIS, 3)):
        np.save(tmp_path / f"{number}.npy", part)
    data = {
        "function": klados.Stream(lambda: iter(np.split(IRIS, 5))),
        "files": klados.Stream(tmp_path),
        "dask": da.from_array(IRIS, chunks=(80, 4)),
    }[source]
    found, expected = (GaussianMixture(2, random_state=0).fit(each) for each in (data, IRIS))
    assert found.bic(data) == pytest.approx(expected.bic(IRIS))
    assert same_groups(np.asarray(found.predict(data)), expected.predict(IRIS))
    shares = found.predict_proba(data)
    shares = shares.compute() if source == "dask" else shares.collect()
    assert_allclose(shares, found.predict_proba(IRIS))


@unfinished
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_tiles_do_not_change_the_fit(monkeypatch, form, kind):
    rows, options = blobs(1500, 3, 3, apart=2)[0], {"covariance_type": kind, "max_iter": 2}
    expected = GaussianMixture(3, means_init=rows[::500], **options).fit(rows)
    monkeypatch.setattr(place_of(rows), "block_elements", 2400)
    monkeypatch.setattr(expanded, "TILE_BLOCKS", 0)
    found = GaussianMixture(3, means_init=rows[::500], **options).fit(rows)
    assert_allclose(found.covariances_, expected.covariances_, rtol=1e-9)


def test_nothing_of_the_datas_size_goes_to_the_host(simulation):
    data = torch.from_numpy(blobs(5000, 3)[0]).to(DEVICE, torch.bfloat16)
    assert GaussianMixture(3, random_state=0).fit_predict(data).device == DEVICE
    assert simulation.largest_download < 100


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_model(backend, kind):
    model = GaussianMixture(2, covariance_type=kind, means_init=IRIS[[0, 99]], random_state=0)
    rows, labels = map(backend.host, model.fit(backend.array(IRIS)).sample(20_000))
    assert_allclose(np.bincount(labels) / len(rows), backend.host(model.weights_), atol=0.02)
    for j, covariance in enumerate(matrices(model)):
        assert_allclose(rows[labels == j].mean(axis=0), backend.host(model.means_)[j], atol=0.04)
        assert_allclose(np.cov(rows[labels == j].T), covariance, atol=0.03)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_climbs_and_more_starts_do_no_worse(method):
    one, many = (
        GaussianMixture(3, init_params=method, n_init=n, random_state=0).fit(IRIS) for n in (1, 4)
    )
    assert many.lower_bound_ >= one.lower_bound_ > GaussianMixture().fit(IRIS).lower_bound_


def test_warm_starts_go_on_where_the_last_fit_stopped():
    whole = GaussianMixture(3, random_state=0).fit(IRIS)
    model = GaussianMixture(3, random_state=0, warm_start=True, max_iter=whole.n_iter_ - 1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(IRIS)
    assert (model.fit(IRIS).n_iter_, model.converged_) == (1, True)
    assert_allclose(model.means_, whole.means_)
    with pytest.raises(ValueError, match="cannot change n_components"):
        model.set_params(n_components=2).fit(IRIS)


def test_a_frame_gives_frames_and_is_matched_by_name():
    frame = pd.DataFrame(X, index=np.arange(len(X)) * 2, columns=list("abc"))
    model = GaussianMixture(3, means_init=frame.iloc[::50, ::-1])
    pd.testing.assert_series_equal(
        model.fit_predict(frame), pd.Series(GROUPS, frame.index, name="cluster")
    )
    shares = model.predict_proba(frame[list("cab")])
    assert list(shares.columns) == ["component0", "component1", "component2"]
    assert shares.index.equals(model.score_samples(frame).index)
    assert_array_equal(shares.to_numpy().argmax(axis=1), GROUPS)


def test_the_command_chooses_by_bic_and_labels_with_a_saved_mixture(tmp_path, capsys):
    np.save(tmp_path / "x.npy", X)
    klados.save(GaussianMixture(3, means_init=X[::50]).fit(X), tmp_path / "m")
    for arguments, ending in (
        (
            ["choose-k", "--method=bic", "--covariance-type=diag", "--max-k=4"],
            "k=3. The BIC of diag",
        ),
        (["predict", str(tmp_path / "m")], "\n".join(["cluster", *map(str, GROUPS)])),
    ):
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, str(tmp_path / "x.npy")])
        assert ending in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 151}, "n_samples=150"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"reg_covar": -1}, "reg_covar must be"),
        ({"weights_init": [0.5, 0.6]}, "add up to 1"),
        ({"means_init": np.zeros((2, 2))}, r"means_init must have shape \(2, 3\)"),
        ({"means_init": np.full((2, 3), np.nan)}, "means_init has NaN"),
        ({"precisions_init": [-np.eye(3)] * 2}, "positive definite"),
        ({"precisions_init": [np.triu(np.ones((3, 3)))] * 2}, "symmetric"),
        ({"precisions_init": [1, 0], "covariance_type": "spherical"}, "positive definite"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**{"n_components": 2} | options).fit(X)
