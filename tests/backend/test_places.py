import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal

import klados
from klados._backend import naming
from tests.simulated import DEVICE


@pytest.mark.parametrize("name", klados.backends())
def test_every_listed_backend_takes_any_array_and_gives_it_back(backend, name):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    back = klados.move(klados.move(backend.array(values), name), "numpy")
    assert isinstance(back, np.ndarray)
    assert back.dtype == np.float32
    assert_array_equal(back, values)


def test_data_that_is_in_place_is_not_copied():
    x, tensor = np.ones((2, 2)), torch.ones(2, 2)
    assert klados.move(x, "numpy") is x
    assert klados.move(tensor, "torch") is tensor


def test_awkward_sources_move():
    backwards = np.arange(4.0)[::-1]
    backwards.flags.writeable = False
    assert klados.move(backwards, "torch").tolist() == [3, 2, 1, 0]
    assert klados.move(torch.tensor([1.5], dtype=torch.bfloat16), "numpy").dtype == np.float32
    assert klados.move(torch.ones(1, requires_grad=True), "numpy").tolist() == [1]
    assert klados.move(pd.DataFrame({"a": [1, 2]}), "torch").tolist() == [[1], [2]]


def test_auto_is_numpy_without_a_gpu_and_obeys_the_variable(monkeypatch):
    monkeypatch.delenv("KLADOS_BACKEND", raising=False)
    monkeypatch.setattr(naming, "_devices", lambda library: ([], {}))
    assert isinstance(klados.move(torch.ones(1), "auto"), np.ndarray)
    monkeypatch.setenv("KLADOS_BACKEND", "torch")
    assert isinstance(klados.move([1.0], "auto"), torch.Tensor)


@pytest.mark.parametrize(("found", "chosen"), [("torch:cuda:0", "torch:cuda"), ("cupy:0", "cupy")])
def test_auto_prefers_a_gpu(monkeypatch, found, chosen):
    monkeypatch.delenv("KLADOS_BACKEND", raising=False)
    monkeypatch.setattr(naming, "_is_cpu_build", lambda library: False)
    monkeypatch.setattr(
        naming, "_devices", lambda library: ([found] * found.startswith(library), {})
    )
    assert naming._automatic() == chosen


@pytest.mark.parametrize("name", ["torch:cuda:99", "cupy:99", "torch:nonsense", "jax", "numpy:1"])
def test_naming_a_missing_place_is_an_error(name):
    with pytest.raises(ValueError, match=name):
        klados.move([1.0], name)


def test_each_backend_is_usable_or_has_a_reason():
    found = klados.backends()
    for gpu in ("torch:cuda", "cupy"):
        assert (f"{gpu}:0" in found) != (gpu in found.unusable)
    assert all(
        f"{name} is not usable: {why}" in repr(found) for name, why in found.unusable.items()
    )


def test_a_library_that_cannot_load_gives_its_reason(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcuda.so.1: cannot open')")
    for name in [name for name in sys.modules if "cupy" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.syspath_prepend(tmp_path)
    assert "libcuda.so.1" in klados.backends().unusable["cupy"]


def test_the_simulated_device_behaves_like_a_gpu(simulation):
    x = torch.ones(5, device=DEVICE)
    with pytest.raises(RuntimeError, match="both"):
        x + torch.ones(5)
    assert float((x + x).sum()) == 10
    assert (simulation.synchronisations, simulation.largest_download) == (1, 0)
    x.cpu()
    assert (simulation.synchronisations, simulation.largest_download) == (2, 5)


@pytest.mark.parametrize("library", ["torch:cuda", "cupy"])
def test_work_stays_on_a_gpu_that_is_not_current(library, rng):
    if f"{library}:1" not in klados.backends():
        pytest.skip("needs two GPUs")
    X = klados.move(rng.normal(size=(500, 8)), f"{library}:1")
    model = klados.KMeans(3).fit(klados.PCA(4).fit_transform(X))
    assert model.labels_.device == model.cluster_centers_.device == X.device


def test_an_inherited_tf32_setting_stays_inherited():
    program = """
import klados, torch
backends = torch.backends
backends.fp32_precision = "tf32"
klados.PCA().fit(torch.eye(3))
assert backends.cuda.matmul.fp32_precision == "tf32"
backends.fp32_precision = "ieee"
assert backends.cuda.matmul.fp32_precision == backends.mkldnn.matmul.fp32_precision == "ieee"
backends.cuda.matmul.allow_tf32 = True
with klados._backend.place.place_of(torch.eye(3)).computing():
    assert not backends.cuda.matmul.allow_tf32
assert backends.cuda.matmul.allow_tf32 and backends.mkldnn.matmul.fp32_precision == "ieee"
"""
    subprocess.run([sys.executable, "-c", program], check=True)
