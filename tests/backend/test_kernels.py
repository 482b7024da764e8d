"""The Triton kernels beyond `test_primitives.py`: half precision, trust, whole fits, compiling."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import klados
from klados._backend import primitives
from klados._backend.fused.trust import FUSED
from klados._math.nearest import Nearest
from tests.samples import blobs, same_groups, squared_distances

with_kernels = pytest.mark.parametrize(
    "backend", ["interpreted", "torch-cuda", "cupy"], indirect=True
)


@pytest.fixture
def launches():
    pytest.importorskip("triton")
    from klados._backend.fused import launches

    return launches


@with_kernels
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_half_precision_products_accumulate_in_float32(backend, launches, rng, dtype):
    x, table = rng.integers(20, 60, (130, 100)), rng.integers(20, 60, (70, 100))
    rows, bias = backend.array(x, dtype), backend.array(np.full(70, -1e6), "float32")
    columns, scores = launches.top_scores(rows, backend.array(table, "float16"), bias, 7)
    expected = x @ table.T - 10**6
    assert_array_equal(backend.host(columns), np.argsort(-expected, stable=True)[:, :7].T)
    assert_array_equal(backend.host(scores), -np.sort(-expected)[:, :7].T)


@with_kernels
def test_offsets_beyond_32_bits(backend, launches):
    xp, stride = backend.place.xp, 2**30 + 64  # The pages in between are never touched.
    x = xp.reshape(
        xp.empty(3 * stride, dtype=xp.float16, device=backend.place.device), (3, stride)
    )[:, :16]
    x[...] = backend.array(np.eye(3, 16) * [[1], [2], [3]], "float16")
    table, labels = backend.array(np.eye(3, 16), "float32"), backend.array([0, 1, 2])
    assert backend.host(launches.top_scores(x, table, 0 * table[:, 0], 1)[1]).tolist() == [
        [1, 2, 3]
    ]
    assert backend.host(launches.squared_norms(x)).tolist() == [1, 4, 9]
    assert backend.host(launches.label_sums(x, labels, 1 + 0 * table[:, 0], 3)).sum() == 6
    assert backend.host(launches.column_moments(x)[1])[2] == 1


@with_kernels
@pytest.mark.parametrize("unit", [1e-7, 1, 1e6])
def test_screening_in_float16_decides_no_near_tie_at_any_scale(backend, rng, unit):
    centres = rng.normal(size=(20, 32)) * unit
    share = 0.5 + rng.normal(size=(300, 1)) * np.geomspace(1e-7, 0.1, 300)[:, None]
    a, b = centres[rng.integers(20, size=(2, 300))]
    x, centres = (share * a + (1 - share) * b).astype("f4"), centres.astype("f4")
    with backend.place.computing():
        found = Nearest(backend.array(centres), 300)(backend.array(x))
    assert_array_equal(backend.host(found), squared_distances(x, centres).argmin(1))


@with_kernels
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_whole_fit_runs_through_the_kernels(backend, launches, monkeypatch, dtype):
    used, launch = set(), launches._launch

    def record(kernel, grid, x, *args, **constants):
        used.add((kernel.fn.__name__, x.dtype == data.dtype))
        launch(kernel, grid, x, *args, **constants)

    X, groups = blobs(540, 16, 4)
    data = backend.array(X - X.mean(0), dtype)
    monkeypatch.setattr(launches, "_launch", record)
    model = klados.KMeans(4, effort="fast", random_state=0).fit(data)
    assert same_groups(backend.host(model.labels_), groups)
    distances = squared_distances(backend.host(data), backend.host(model.cluster_centers_))
    assert model.inertia_ == pytest.approx(distances.min(1).sum(), rel=1e-6)
    assert {(name, True) for name in ("top_scores", "pair_sums", "segment_sums")} <= used


@pytest.mark.parametrize("fault", ["wrong results", "OSError: no compiler"])
def test_a_kernel_that_fails_its_trial_is_not_used(interpreted, launches, monkeypatch, fault):
    calls = []

    def broken(x):
        calls.append(x)
        if fault != "wrong results":
            raise OSError("no compiler")
        return x[:, 0]

    monkeypatch.setattr(launches, "squared_norms", broken)
    x = interpreted.array([[3.0, 4.0]], "float16")
    with pytest.warns(RuntimeWarning, match=f"squared_norms kernel failed.*{fault}"):
        assert primitives.squared_norms(x).tolist() == [25]
    assert primitives.squared_norms(x).tolist() == [25]
    assert len(calls) == 1


def test_each_fused_primitive_has_a_launch(launches):
    assert all(hasattr(launches, name) and hasattr(primitives, name) for name in FUSED)


@pytest.mark.usefixtures("launches")
def test_the_kernels_compile_for_ampere_and_hopper():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for kernel in ("top_scores", "pair_sums", "segment_sums", "tile_moments"):
        assert all(f"{kernel} sm_{capability}" in run.stdout for capability in (80, 90))
