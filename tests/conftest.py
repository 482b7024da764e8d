"""The backends that tests run on.

A backend that is missing is skipped, unless `KLADOS_REQUIRE` names it (for example
`KLADOS_REQUIRE=torch-cuda,cupy`). Then its tests fail.
"""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import array_api_compat
import array_api_strict
import numpy as np
import pytest
import torch
from hypothesis import settings

import klados
from klados._algorithms.hierarchy import agglomerative
from klados._algorithms.neighbours import index, tiling
from klados._backend import naming, on_torch, place
from klados._backend.fused.trust import use_kernels
from klados._backend.place import place_of, to_host
from tests import simulated
from tests.samples import BACKENDS

os.environ["MPLBACKEND"] = "agg"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is first imported.

GPUS = {"torch-cuda": "torch:cuda:0", "cupy": "cupy:0"}
REQUIRED = set(filter(None, os.environ.get("KLADOS_REQUIRE", "").split(",")))
if REQUIRED - set(BACKENDS):
    raise pytest.UsageError(f"KLADOS_REQUIRE may name only {BACKENDS}")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@dataclass
class Backend:
    name: str
    convert: Any

    @property
    def has_float64(self):
        return self.name != "strict-float32"

    @property
    def tolerance(self):
        """The relative error to expect of results on float64 data."""
        return 1e-9 if self.has_float64 else 2e-4

    @property
    def place(self):
        return place_of(self.array([0.0]))

    def array(self, values, dtype=None):
        """`values` on this backend. The test is skipped if it has no such `dtype`."""
        if dtype == "bfloat16":
            if not self.name.startswith(("torch", "simulated")):
                pytest.skip(f"{self.name} has no bfloat16")
            return self.array(values, "float32").bfloat16()
        values = np.array(values, dtype=dtype)
        if values.dtype == np.float16 and self.name.startswith("strict"):
            pytest.skip("the Array API has no float16")
        if values.dtype == np.float64 and not self.has_float64:
            if dtype is not None:
                pytest.skip("this device has no float64")
            values = values.astype(np.float32)
        return self.convert(values)

    def host(self, result):
        """`result` as a NumPy array, after checking that it lives on this backend's device."""
        example = self.array([0.0])
        assert type(result) is type(example)
        assert array_api_compat.device(result) == array_api_compat.device(example)
        return to_host(result)


def _converter(name):
    if name.startswith("strict"):
        device = array_api_strict.Device("device1" if name == "strict" else "no_float64")
        return lambda values: array_api_strict.asarray(values, device=device)
    if name == "simulated":
        return lambda values: torch.from_numpy(values).to(simulated.DEVICE)
    if name in GPUS and GPUS[name] not in klados.backends():
        (pytest.fail if name in REQUIRED else pytest.skip)(f"{name} has no usable GPU here")
    return lambda values: klados.move(values, GPUS.get(name, name))


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "interpreted":
        yield request.getfixturevalue("interpreted")
        return
    with simulated.Simulation() if request.param == "simulated" else nullcontext():
        yield Backend(request.param, _converter(request.param))


@pytest.fixture
def interpreted(monkeypatch):
    """CPU tensors, treated as CUDA tensors are, with the kernels under Triton's interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("the kernels run on the GPU itself here")
    gpu = on_torch.TorchPlace(on_torch.xp, torch.device("cpu"))
    use_kernels(gpu)
    real = place.place_for
    for module in (place, naming):
        monkeypatch.setattr(module, "place_for", lambda *at: gpu if at[0] == "torch" else real(*at))
    return Backend("torch-interpreted", torch.from_numpy)


@pytest.fixture
def simulation():
    with simulated.Simulation() as mode:
        yield mode


@pytest.fixture
def small_blocks(backend, monkeypatch):
    """Cut even small data into many blocks."""
    monkeypatch.setattr(backend.place, "block_elements", 512, raising=False)


@pytest.fixture
def small_tiles(monkeypatch):
    """Give even small data a deep index, whose descent has to be split, and Ward its lists."""
    monkeypatch.setattr(index, "UNTILED", 0)
    monkeypatch.setattr(index, "TILE_ROWS", {np.inf: 8})
    monkeypatch.setattr(tiling, "FRONTIER", 256)
    monkeypatch.setattr(agglomerative, "WARD_MATRIX_ROWS", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
