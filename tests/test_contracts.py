"""What every estimator promises, on every backend."""

import pickle
import random
import traceback
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import estimator_checks_generator
from threadpoolctl import threadpool_info, threadpool_limits

import klados
from klados._backend.place import place_of, to_host
from klados._data import progress
from tests.catalogue import CATALOGUE
from tests.samples import BACKENDS, blobs, rays, same_groups
from tests.simulated import DEVICE

X, GROUPS = rays(90)
DTYPES = ["float64", "float32", "float16", "bfloat16", "int32", "bool"]
# The slow backends check calls and devices, which differ little by type, so each takes a few.
FEWER = {"strict": ["float64"], "strict-float32": ["float32"], "simulated": ["bfloat16"]}
QUICK = [name for name in BACKENDS if name not in FEWER]
on_quick_backends = pytest.mark.parametrize("backend", QUICK, indirect=True)


def each_type(dtypes):
    cases = [(name, dtype) for name in BACKENDS for dtype in FEWER.get(name, dtypes)]
    return pytest.mark.parametrize(("backend", "dtype"), cases, indirect=["backend"])


@pytest.fixture(params=CATALOGUE, ids=repr)
def entry(request):
    return request.param.fresh()


@pytest.fixture
def large(entry, monkeypatch):
    """Enough rows for several blocks, tiles and threads."""
    for example in (X, torch.from_numpy(X)):
        monkeypatch.setattr(place_of(example), "block_elements", 1 << 13, raising=False)
    return blobs(900, 24, 3, 8)[0].astype("f4")


def fitted_arrays(model):
    state = vars(model).items()
    return {name: item for name, item in state if name.endswith("_") and getattr(item, "ndim", 0)}


def excused(model):
    reasons = {}
    if isinstance(model, klados.PCA):
        reasons["check_fit_score_takes_y"] = "it calls partial_fit after fit, which PCA refuses"
    if isinstance(model, klados.KMeans):
        reasons["check_sample_weight_equivalence_on_dense_data"] = "its start is random"
    if getattr(model, "metric", None) == "cosine":
        reasons["check_estimators_dtypes"] = "its integer data has a zero row, which has no cosine"
    return reasons


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(entry):
    # The checks bring their own data, which the defaults suit.
    model = (
        type(entry.model)()
        if isinstance(entry.model, klados.DBSCAN | klados.HDBSCAN)
        else entry.model
    )
    for estimator, check in estimator_checks_generator(model):
        if check.func.__name__ not in (*excused(model), "check_array_api_input"):
            check(estimator)


def test_every_public_estimator_is_under_contract():
    """But for `TableEncoder`, which takes only frames."""
    public = [getattr(klados, name) for name in klados.__all__]
    listed = {klados.TableEncoder, *(type(entry.model) for entry in CATALOGUE)}
    assert {kind for kind in public if hasattr(kind, "fit")} == listed


# 1. Data stays put, and 2. right at every scale.


@each_type(DTYPES)
def test_results_stay_put_in_the_right_type_and_match_float64(backend, entry, dtype):
    bits = np.c_[np.eye(3)[GROUPS], np.arange(len(X)) % 7 == 0]
    data = backend.array({"int32": X * 2, "bool": bits}.get(dtype, X), dtype)
    before = to_host(data).copy()
    result, wide = entry.fit(data), "float64" if backend.has_float64 else "float32"
    fitted = "float32" if dtype in ("float32", "float16", "bfloat16") else wide
    expected = {"labels": "int64", "neighbours": fitted}.get(
        entry.gives, dtype if "float" in dtype else wide
    )
    assert str(result.dtype).endswith(expected)
    for array in fitted_arrays(entry.model).values():
        assert backend.host(array).dtype in (fitted, "int64", "bool")
    if dtype != "bool":  # There, variances and distances tie.
        tolerance = {"float16": 2e-3, "bfloat16": 1e-2, "float32": 1e-4}.get(
            dtype, backend.tolerance
        )
        entry.assert_same(
            backend.host(result), entry.fresh().fit(before.astype(float)), tolerance, GROUPS
        )
    assert_array_equal(to_host(data), before)


@each_type(DTYPES[:4])
def test_the_four_lines_of_the_main_job(backend, dtype):
    X, groups = rays()
    scaled = klados.StandardScaler().fit_transform(backend.array(X, dtype))
    reduced = klados.PCA(2).fit_transform(scaled)
    search = klados.elbow(reduced, range(1, 6), random_state=0)
    labels = klados.KMeans(search.k, random_state=0).fit_predict(reduced)
    assert backend.host(reduced).shape[0] == len(X)
    assert reduced.dtype == backend.array(X, dtype).dtype
    assert same_groups(backend.host(labels), groups)


def test_the_main_job_brings_nothing_of_the_datas_size_to_the_host(simulation):
    data = torch.from_numpy(blobs(30_000, 12)[0]).to(DEVICE, torch.float16)
    reduced = klados.PCA(0.99).fit_transform(klados.StandardScaler().fit_transform(data))
    k = klados.choose_k(reduced, range(1, 5), random_state=0).k
    assert klados.KMeans(k, random_state=0).fit(reduced).labels_.device == DEVICE
    assert 0 < simulation.largest_download < 500


def test_at_most_a_few_numbers_for_each_row_go_to_the_host(simulation, entry):
    entry.fit(torch.from_numpy(np.tile(X, 3)).to(DEVICE))
    assert simulation.largest_download <= 4 * len(X)


def test_a_model_follows_the_data(backend, entry):
    if not entry.uses_new_rows:
        pytest.skip("it labels only the rows that it is fitted on")
    entry.fit(X)
    expected, tolerance = entry.use(X + 0.1), max(backend.tolerance, 1e-6)
    entry.assert_same(backend.host(entry.use(backend.array(X + 0.1))), expected, tolerance, GROUPS)
    entry.assert_same(entry.use((X + 0.1).astype("f4")), expected, 1e-4, GROUPS)
    if backend.name not in FEWER:
        entry.fit(backend.array(X, "float32"))
        entry.assert_same(entry.use(X + 0.1), expected, 1e-4, GROUPS)


@pytest.mark.parametrize("backend", [*QUICK, "strict"], indirect=True)
def test_blocks_do_not_change_the_result(backend, monkeypatch, entry):
    expected = entry.fresh().fit(X)
    monkeypatch.setattr(backend.place, "block_elements", 256, raising=False)
    entry.assert_same(backend.host(entry.fit(backend.array(X))), expected, 1e-7, GROUPS)


def test_any_layout_or_a_list_gives_the_result_of_a_copy(entry, tmp_path):
    np.save(tmp_path / "x.npy", X)
    expected = entry.fit(X)
    for data in (
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.broadcast_to(X, X.shape),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        X.astype(">f8"),
        X.tolist(),
    ):
        entry.assert_same(entry.fit(data), expected, 1e-9, GROUPS)


def test_a_frame_gives_a_frame_with_its_index_and_columns_are_matched_by_name(entry):
    frame = pd.DataFrame(X, np.arange(len(X))[::-1] * 7, list("abcd"))
    expected, found = entry.fresh().fit(X), entry.fit(frame)
    assert found.index.equals(frame.index)
    entry.assert_same(found, expected, 1e-9, GROUPS)
    if entry.uses_new_rows:
        entry.assert_same(entry.use(frame[list("dcab")]), expected, 1e-9, GROUPS)
    assert isinstance(entry.fit(pl.from_pandas(frame)), pl.DataFrame | pl.Series)


@pytest.mark.parametrize(
    "source", [klados.Stream, lambda X: da.from_array(X, (40, 4))], ids=["stream", "dask"]
)
def test_it_takes_a_stream_or_says_why_not(entry, source):
    if not entry.streams:
        with pytest.raises(TypeError, match="cannot take a stream"):
            entry.fit(source(X), GROUPS)
        return
    expected, found = entry.fresh().fit(X), entry.fit(source(X), GROUPS)
    entry.assert_same(
        found.collect() if isinstance(found, klados.Stream) else found, expected, 1e-7, GROUPS
    )


@on_quick_backends
def test_an_offset_changes_nothing(backend, entry):
    if not entry.shifts:
        pytest.skip("its result moves with the data")
    far = (X + 1e5).astype("f4")
    tolerance = 1e-2 if entry.gives == "distances" else 1e-4  # Centres are float32 there too.
    expected = entry.fresh().fit(far.astype(float) - 1e5)
    entry.assert_same(backend.host(entry.fit(backend.array(far))), expected, tolerance, GROUPS)


@pytest.mark.parametrize(("unit", "dtype"), [(2.0**-50, "f4"), (2.0**50, "f4"), (2.0**-200, "f8")])
def test_a_common_unit_only_scales_the_result(entry, unit, dtype):
    expected = entry.fresh().fit(X.astype(dtype))
    if isinstance(entry.model, klados.DBSCAN):
        entry.model.eps *= unit
    entry.assert_same(
        entry.fit((X * unit).astype(dtype)) / unit**entry.power, expected, 1e-4, GROUPS
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "data",
    [
        (X * [1e-15, 1e-9, 1, 1]).astype("f4"),
        (X[:, :2] @ np.arange(1, 13).reshape(2, 6) ** 0.5 / 8).astype("f4"),
        (X + 300).astype("f2"),
    ],
    ids=["mixed units", "rank 2", "squares beyond float16"],
)
def test_hard_narrow_data_gives_a_finite_result_like_float64s(entry, data):
    found, expected = entry.fit(data), entry.fresh().fit(data.astype(float))
    assert np.isfinite(found).all()
    if entry.gives != "map" and not isinstance(entry.model, klados.FastICA):
        entry.assert_same(found, expected, 4e-3, GROUPS)


def test_the_order_of_the_rows_changes_nothing(entry, rng):
    if not entry.reorders:
        pytest.skip("its start or its folds depend on the order")
    order = rng.permutation(len(X))
    expected = entry.fresh().fit(X)[order]
    entry.assert_same(entry.fit(X[order], GROUPS[order]), expected, 1e-7, GROUPS[order])


@pytest.mark.parametrize(
    "entry", [entry for entry in CATALOGUE if entry.weighs], ids=repr, indirect=True
)
def test_a_weight_counts_as_repeated_rows(entry, rng):
    weights = rng.integers(1, 4, len(X))
    for name, value in {"init": X[:3], "eps": 1.2}.items():
        entry = entry.fresh(**{name: value}) if hasattr(entry.model, name) else entry
    expected = entry.fresh().fit(np.repeat(X, weights, axis=0))[weights.cumsum() - 1]
    entry.assert_same(entry.fit(X, sample_weight=weights), expected, 1e-9, GROUPS)


@on_quick_backends
def test_torchs_modes_neither_weaken_a_fit_nor_change(backend, entry, large):
    if not backend.name.startswith("torch"):
        pytest.skip("only torch has them")
    data = backend.array(large)
    expected = entry.fresh().fit(data)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(data.device.type), torch.inference_mode():
            found = entry.fit(data.clone())
            assert torch.is_autocast_enabled(data.device.type)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert torch.equal(found, expected)


def test_a_tensor_that_requires_grad_leaves_no_graph(entry):
    data = torch.tensor(X, requires_grad=True)
    assert not entry.fit(data).requires_grad
    assert data.requires_grad
    assert not any(getattr(item, "requires_grad", False) for item in vars(entry.model).values())


# 3. A model agrees with itself.


def test_the_fitted_rows_get_the_result_of_the_fit(entry, large):
    if not entry.uses_new_rows:
        pytest.skip("it labels only the rows that it is fitted on")
    assert_array_equal(entry.fit(large), entry.use(large))
    if hasattr(entry.model, "labels_"):
        assert_array_equal(entry.model.labels_, entry.model.predict(large))


# 4. A seed repeats.


def global_state():
    legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
    generators = random.getstate(), legacy, torch.get_rng_state().tolist()
    return generators, torch.get_num_threads(), threadpool_info(), np.geterr()


@on_quick_backends
def test_a_seed_repeats_bit_for_bit_on_any_threads_and_changes_no_global_state(
    backend, entry, large
):
    data, before = backend.array(large), global_state()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: backend.host(entry.fresh().fit(data)), range(2)))
    assert global_state() == before
    with threadpool_limits(1):
        assert_array_equal(results, [backend.host(entry.fit(data))] * 2)


@pytest.mark.parametrize("backend", ["cupy"], indirect=True)
def test_cupys_generator_is_left_alone(backend, entry):
    cupy, draws = backend.place.xp, []
    for act in (lambda: None, lambda: entry.fit(backend.array(X))):
        cupy.random.seed(0)
        act()
        draws.append(float(cupy.random.random()))
    assert draws[0] == draws[1]


# 5. Memory is bounded.


def test_no_array_has_an_entry_for_every_pair_of_rows(entry):
    if getattr(entry.model, "method", None) == "diana":
        pytest.skip("it is quadratic by nature, and refuses past a stated size")
    data = blobs(8000, 2, 40)[0].astype("f4")
    if isinstance(entry.model, klados.MeanShift):
        entry.model.bandwidth = 3
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        entry.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(data) ** 2


# 6. Bad input is named.


@on_quick_backends
@pytest.mark.parametrize(("value", "name"), [(np.inf, "infinity"), (np.nan, "NaN")])
def test_a_bad_value_is_named_with_its_row_and_column(backend, small_blocks, entry, value, name):
    if name == "NaN" and entry.model._allows_nan:
        pytest.skip("it skips NaN")
    bad, message = X.copy(), f"{name} in column 2 at row 47"
    bad[[47, 80], [2, 1]] = value
    with pytest.raises(ValueError, match=message):
        entry.fit(backend.array(bad))
    assert not entry.model.__sklearn_is_fitted__()
    if entry.uses_new_rows:
        entry.fit(X)
        with pytest.raises(ValueError, match=message):
            entry.use(backend.array(bad))


def test_what_is_not_a_matrix_of_numbers_is_refused(entry):
    refusals = [
        (X[:, 0], ValueError, "Reshape"),
        (X[:0], ValueError, "0 sample"),
        (X.astype(str), ValueError, "not numbers"),
        (sparse.csr_array(X), TypeError, "toarray"),
    ]
    if not entry.model._allows_nan:
        refusals.append((np.ma.masked_greater(X, 20), ValueError, "NaN in column 2"))
    for data, error, message in refusals:
        with pytest.raises(error, match=message):
            entry.fit(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "data",
    [X[:1], X[:2], X[:, 2:3], np.c_[X, np.ones(90)], np.ones((60, 4)), np.repeat(np.eye(3), 20, 0)],
    ids=["one row", "two rows", "one column", "a constant column", "equal rows", "three rows"],
)
def test_degenerate_data_gives_a_finite_result_or_says_what_is_wrong(entry, data):
    try:
        found = entry.fit(data)
    except ValueError as error:
        raised_by = traceback.extract_tb(error.__traceback__)[-1]
        assert raised_by.line.startswith("raise ValueError(")
        assert "klados" in raised_by.filename
        assert len(data) < 90 or data.shape[1] == 1
    else:
        assert len(found) == len(data)
        assert np.isfinite(found).all()


def test_use_needs_a_fit_and_the_same_width(entry):
    if not entry.uses_new_rows:
        pytest.skip("it labels only the rows that it is fitted on")
    if not isinstance(entry.model, klados.Normalizer):
        with pytest.raises(NotFittedError):
            entry.use(X)
    entry.fit(X)
    with pytest.raises(ValueError, match=r"3 features, but \w+ is expecting 4"):
        entry.use(X[:, :3])


# 7. Long work shows progress, and stops cleanly.


def test_progress_shows_only_where_someone_watches(entry, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    entry.fit(X)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "_is_interactive", lambda: True)
    entry.fit(X)
    assert f"{type(entry.model).__name__}.fit" in capsys.readouterr().err


def test_an_interrupt_leaves_no_fit_and_no_changed_setting(entry, monkeypatch, large):
    def interrupt(job, rows):
        raise KeyboardInterrupt

    monkeypatch.setattr(progress, "_is_interactive", lambda: True)
    monkeypatch.setattr(progress._Job, "advance", interrupt)
    before = threadpool_info()
    with pytest.raises(KeyboardInterrupt):
        entry.fit(large)
    assert threadpool_info() == before
    assert not entry.model.__sklearn_is_fitted__()


# Models travel.


def test_a_model_saved_in_format_1_still_opens_and_works(entry):
    loaded = replace(entry, model=klados.load(entry.fixture))
    expected = entry.fit(X)
    assert repr(loaded) == repr(entry)
    assert fitted_arrays(loaded.model).keys() == fitted_arrays(entry.model).keys()
    found = loaded.use(X) if entry.uses_new_rows else loaded.model.labels_
    entry.assert_same(found, expected, 1e-6, GROUPS)


@on_quick_backends
def test_a_model_saves_moves_and_pickles_whole(backend, entry, tmp_path):
    entry.fit(backend.array(X, "float32"))
    model, path = entry.model, tmp_path / "model.klados"
    klados.save(model, path)
    loaded, moved = klados.load(path), klados.move(model, "torch")
    assert vars(loaded).keys() >= vars(model).keys() - set(model._unsaved)
    assert all(type(array) is torch.Tensor for array in fitted_arrays(moved).values())
    for again in (loaded, moved, pickle.loads(pickle.dumps(model))):
        assert repr(again) == repr(model)
        for name, array in fitted_arrays(model).items():
            assert_array_equal(to_host(getattr(again, name)), backend.host(array), strict=True)
        if entry.uses_new_rows:
            assert_array_equal(replace(entry, model=again).use(X + 0.1), entry.use(X + 0.1))
