"""What every estimator promises, on every backend."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import klados
from klados._backend.place import to_host
from tests.samples import blobs, rays, same_groups
from tests.simulated import DEVICE

ESTIMATORS = [
    klados.StandardScaler(),
    klados.MinMaxScaler(),
    klados.RobustScaler(),
    klados.Normalizer(),
    klados.PCA(2),
    klados.KMeans(3, random_state=0),
    klados.KMeans(3, random_state=0, metric="cosine"),
    klados.KMeans(3, random_state=0, algorithm="lloyd", init="k-means++"),
]
X, GROUPS = rays()


@pytest.fixture(params=ESTIMATORS, ids=repr)
def model(request):
    return clone(request.param)


def assert_same_output(model, found, expected, tolerance):
    if isinstance(model, klados.KMeans):  # Clusters may be numbered differently.
        found, expected = np.sort(found), np.sort(expected)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def fitted_arrays(model):
    return {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and getattr(value, "ndim", 0)
    }


def excused(estimator):
    if isinstance(estimator, klados.PCA):
        return {"check_fit_score_takes_y": "it calls partial_fit after fit, which PCA refuses"}
    if not isinstance(estimator, klados.KMeans):
        return {}
    reasons = {
        "check_sample_weight_equivalence_on_dense_data": "a random start sees repeated rows apart",
    }
    if estimator.metric == "cosine":
        reasons["check_estimators_dtypes"] = "its integer data has a zero row, which has no cosine"
    return reasons


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int32", "bool"])
def test_results_stay_put_in_the_right_type_and_match_float64(backend, model, dtype):
    values = {"int32": X * 10, "bool": np.c_[np.eye(3)[GROUPS], np.ones(len(X))]}.get(dtype, X)
    data = backend.array(values, dtype)
    before = to_host(data).copy()
    result = model.fit_transform(data)
    wide = "float64" if backend.has_float64 else "float32"
    assert str(result.dtype).endswith(dtype if "float" in dtype else wide)
    for name, array in fitted_arrays(model).items():
        narrow = dtype in ("float32", "float16", "bfloat16")
        assert backend.host(array).dtype == (
            "int64" if name == "labels_" else "float32" if narrow else wide
        )
    if dtype != "bool" or not isinstance(model, klados.PCA):  # There, two variances are equal.
        tolerance = {"float16": 2e-3, "bfloat16": 1e-2, "float32": 1e-4}.get(
            dtype, backend.tolerance
        )
        expected = clone(model).fit_transform(before.astype(float))
        assert_same_output(model, backend.host(result), expected, tolerance)
    assert_array_equal(to_host(data), before)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_the_four_lines_of_the_main_job(backend, dtype):
    scaled = klados.StandardScaler().fit_transform(backend.array(X, dtype))
    reduced = klados.PCA(2).fit_transform(scaled)
    search = klados.elbow(reduced, range(1, 6), random_state=0)
    labels = klados.KMeans(search.k, random_state=0).fit_predict(reduced)
    assert backend.host(reduced).shape[0] == len(X)
    assert reduced.dtype == backend.array(X, dtype).dtype
    assert same_groups(backend.host(labels), GROUPS)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_the_main_job_brings_nothing_of_the_datas_size_to_the_host(simulation, dtype):
    data = torch.from_numpy(blobs(30_000, 12)[0]).to(DEVICE, dtype)
    reduced = klados.PCA(0.99).fit_transform(klados.StandardScaler().fit_transform(data))
    k = klados.choose_k(reduced, range(1, 5), random_state=0).k
    assert klados.KMeans(k, random_state=0).fit(reduced).labels_.device == DEVICE
    assert 0 < simulation.largest_download < 500


def test_a_model_follows_the_data(backend, model):
    expected = clone(model).fit(X).transform(X)
    tolerance = backend.tolerance
    assert_same_output(
        model, backend.host(model.fit(X).transform(backend.array(X))), expected, tolerance
    )
    assert_same_output(model, model.fit(backend.array(X)).transform(X), expected, tolerance)


def test_blocks_do_not_change_the_result(backend, small_blocks, model):
    expected = clone(model).fit_transform(X[::-1])[::-1]
    found = backend.host(model.fit_transform(backend.array(X)))
    assert_same_output(model, found, expected, backend.tolerance)


@pytest.mark.parametrize("layout", ["columns", "backwards", "read-only", "mapped", "big-endian"])
def test_any_memory_layout_gives_the_result_of_a_copy(model, layout, tmp_path):
    np.save(tmp_path / "x.npy", X)
    data = {
        "columns": np.asfortranarray(X),
        "backwards": X[::-1, ::-1].copy()[::-1, ::-1],
        "read-only": np.broadcast_to(X, X.shape),
        "mapped": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "big-endian": X.astype(">f8"),
    }[layout]
    assert_allclose(clone(model).fit_transform(data), model.fit_transform(X), atol=1e-10)


def test_a_seed_repeats_bit_for_bit(backend, model, rng):
    data = backend.array(rng.normal(size=(9000, 40)), "float32")
    first, second = (backend.host(clone(model).fit_transform(data)) for _ in range(2))
    assert_array_equal(first, second)


def test_threads_do_not_change_a_bit(model, rng):
    data, threads = rng.normal(size=(40_000, 40)).astype("f4"), threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: clone(model).fit_transform(data), range(2)))
    assert threadpool_info() == threads
    with threadpool_limits(1):
        assert_array_equal(results, [model.fit_transform(data)] * 2)


def test_no_global_state_changes(model, rng):
    def state():
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        generators = random.getstate(), legacy, torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), threadpool_info(), np.geterr()

    data, before = torch.from_numpy(rng.normal(size=(20_000, 40))), state()
    model.fit_transform(data)
    assert state() == before


def test_cupys_generator_is_left_alone(backend, model):
    if backend.name != "cupy":
        pytest.skip("only CuPy has it")
    cupy, draws = backend.place.xp, []
    for act in (lambda: None, lambda: model.fit(backend.array(X))):
        cupy.random.seed(0)
        act()
        draws.append(float(cupy.random.random()))
    assert draws[0] == draws[1]


def test_torchs_modes_neither_weaken_a_fit_nor_change(backend, model, rng):
    if not backend.name.startswith("torch"):
        pytest.skip("only torch has them")
    data = backend.array(rng.normal(size=(20_000, 40)), "float32")
    expected = clone(model).fit_transform(data)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(data.device.type), torch.inference_mode():
            found = model.fit_transform(data.clone())
            assert torch.is_autocast_enabled(data.device.type)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert torch.equal(found, expected)


def test_a_tensor_that_requires_grad_leaves_no_graph(model):
    data = torch.tensor(X, requires_grad=True)
    assert not model.fit_transform(data).requires_grad
    assert data.requires_grad
    assert not any(getattr(value, "requires_grad", False) for value in vars(model).values())


@pytest.mark.parametrize(("value", "name"), [(np.inf, "infinity"), (np.nan, "NaN")])
def test_a_bad_value_is_named_with_its_row_and_column(backend, small_blocks, model, value, name):
    if name == "NaN" and model._allows_nan:
        pytest.skip("scalers skip NaN")
    bad = X.copy()
    bad[[417, 500], [2, 1]] = value
    message = f"{name} in column 2 at row 417"
    with pytest.raises(ValueError, match=message):
        model.fit(backend.array(bad))
    assert not model.__sklearn_is_fitted__()
    with pytest.raises(ValueError, match=message):
        model.fit(X).transform(backend.array(bad))


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (X[:, 0], ValueError, "Reshape"),
        (X[:0], ValueError, "0 sample"),
        (X.astype(str), ValueError, "not numbers"),
        (sparse.csr_array(X), TypeError, "toarray"),
    ],
)
def test_what_is_not_a_matrix_of_numbers_is_refused(model, data, error, message):
    with pytest.raises(error, match=message):
        model.fit(data)


def test_use_needs_a_fit_and_the_same_width(model):
    if not isinstance(model, klados.Normalizer):
        with pytest.raises(NotFittedError):
            model.transform(X)
    with pytest.raises(ValueError, match=r"3 features, but \w+ is expecting 4"):
        model.fit(X).transform(X[:, :3])


def test_every_public_estimator_is_under_contract():
    """But for `TableEncoder`, which takes only frames."""
    public = [getattr(klados, name) for name in klados.__all__]
    assert {kind for kind in public if hasattr(kind, "fit")} - {klados.TableEncoder} == set(
        map(type, ESTIMATORS)
    )


def test_a_saved_model_comes_back_whole(backend, model, tmp_path):
    klados.save(model.fit(backend.array(X, "float32")), tmp_path / "model.klados")
    again = klados.load(tmp_path / "model.klados")
    assert type(again) is type(model)
    assert again.get_params() == model.get_params()
    assert vars(again).keys() == vars(model).keys()
    for name, array in fitted_arrays(model).items():
        assert_array_equal(getattr(again, name), backend.host(array), strict=True)
    assert_array_equal(again.transform(X), model.transform(X))


def test_a_model_moves(backend, model):
    moved = klados.move(model.fit(backend.array(X)), "torch")
    assert all(type(array) is torch.Tensor for array in fitted_arrays(moved).values())
    assert_array_equal(moved.transform(X), model.transform(X))


def test_a_model_fitted_on_torch_pickles(model):
    expected = model.fit(torch.from_numpy(X)).transform(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), expected)
