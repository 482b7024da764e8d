"""CuPy: its devices as places."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat.cupy as xp
import cupy
import cupyx

from klados._backend import on_numpy
from klados._backend.fused.trust import use_kernels
from klados._backend.place import Array, DType, KernelPlace, Place
from klados._backend.shared import shared


def devices() -> tuple[list[str], dict[str, str]]:
    """The names of the usable devices. Without a driver or a GPU, CUDA raises its own reason."""
    return [f"cupy:{index}" for index in range(cupy.cuda.runtime.getDeviceCount())], {}


def find_device(name: str) -> int:
    """The index of the device called `name`. Raises if it cannot hold an array."""
    with cupy.cuda.Device(int(name) if name else None):
        return cupy.empty(1).device.id


class CupyPlace(KernelPlace):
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

    def stage(self, host: Array) -> Any:
        # This reads the block. `cupy.asarray` then sends it through its own pinned buffer.
        return host.copy()

    def to_host(self, x: Array) -> Array:
        return cupy.asnumpy(x)

    @contextmanager
    def computing(self) -> Iterator[None]:
        # By default CuPy returns whatever a failed cuSOLVER call left behind.
        with (
            super().computing(),
            shared(_ieee_products),
            cupyx.errstate(linalg="raise"),
            cupy.cuda.Device(self.device.id),
        ):
            yield

    def contiguous(self, x: Array) -> Array:
        return cupy.ascontiguousarray(x)

    def row_stride(self, x: Array) -> int:
        return x.strides[0] // x.itemsize

    def launch(self, kernel: Callable[..., Any], *args: Any, **constants: Any) -> None:
        import torch  # Triton asks torch for the device and the stream.

        # CuPy's default stream is at address 0, which torch does not take as an external stream.
        index, address = self.device.id, cupy.cuda.get_current_stream().ptr
        stream = (
            torch.cuda.ExternalStream(address, index)
            if address
            else torch.cuda.default_stream(index)
        )
        with torch.cuda.device(index), torch.cuda.stream(stream):
            kernel(*(_Pointer(a) if isinstance(a, cupy.ndarray) else a for a in args), **constants)


class _Pointer:
    """All that Triton needs of an array."""

    def __init__(self, array: Array) -> None:
        self._array, self.dtype = array, array.dtype

    def data_ptr(self) -> int:
        return self._array.data.ptr


@contextmanager
def _ieee_products() -> Iterator[None]:
    """Suspend `CUPY_TF32`."""
    linalg = cupy._core._routines_linalg
    before = linalg.get_compute_type(cupy.float32)
    linalg.set_compute_type(cupy.float32, linalg.COMPUTE_TYPE_DEFAULT)
    try:
        yield
    finally:
        linalg.set_compute_type(cupy.float32, before)


def place(device: int) -> Place:
    gpu = CupyPlace(xp, cupy.cuda.Device(device))
    gpu.natives = {"row_major": row_major, "put": on_numpy.put, "overwrite": on_numpy.overwrite}
    if int(gpu.device.compute_capability) >= 80:
        use_kernels(gpu)
    return gpu


def row_major(x: Array) -> Array:
    return x if x.strides[1] == x.itemsize else cupy.ascontiguousarray(x)
