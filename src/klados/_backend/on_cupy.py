"""CuPy: its devices as places."""

from collections.abc import Iterator
from contextlib import contextmanager

import array_api_compat.cupy as xp
import cupy
import cupyx

from klados._backend import on_numpy
from klados._backend.place import Array, DType, Place


def devices() -> list[str]:
    """The names of the usable devices."""
    gpus = cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0
    return [f"cupy:{index}" for index in range(gpus)]


def find_device(name: str) -> int:
    """The index of the device called `name`. Raises if it cannot hold an array."""
    with cupy.cuda.Device(int(name) if name else None):
        return cupy.empty(1).device.id


class CupyPlace(Place):
    def _has_float64(self) -> bool:
        return True

    # CuPy creates arrays on the current device, whatever `device=` says.
    def arange(self, stop: int) -> Array:
        with cupy.cuda.Device(self.device.id):
            return cupy.arange(stop)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: DType) -> Array:
        with cupy.cuda.Device(self.device.id):
            return cupy.full(shape, value, dtype)

    def _from_host(self, host: Array) -> Array:
        with cupy.cuda.Device(self.device.id):
            return cupy.asarray(host)

    def to_host(self, x: Array) -> Array:
        return cupy.asnumpy(x)

    @contextmanager
    def computing(self) -> Iterator[None]:
        # By default CuPy returns whatever a failed cuSOLVER call left behind.
        with super().computing(), cupy.cuda.Device(self.device.id), cupyx.errstate(linalg="raise"):
            yield


def place(device: int) -> Place:
    gpu = CupyPlace(xp, cupy.cuda.Device(device))
    gpu.natives = {"row_major": row_major, "put": on_numpy.put}
    return gpu


def row_major(x: Array) -> Array:
    return x if x.strides[1] == x.itemsize else cupy.ascontiguousarray(x)
