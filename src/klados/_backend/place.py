"""A place is an array library together with one of its devices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from klados._backend.pools import blas_threads, per_thread_blas

Array: TypeAlias = Any
DType: TypeAlias = Any


class Place:
    """What any Array API library can do. NumPy, torch and CuPy each refine it in a subclass."""

    #: Elements in one block of rows. Larger blocks mean fewer launches and more scratch memory.
    block_elements = 1 << 25
    #: Elements in a block from which only a few of each row are picked, which favours long rows.
    wide_block = 1 << 26
    #: Rows in one block, which bounds the scratch memory for narrow data.
    block_rows = 1 << 20
    #: A half-precision type whose products are much faster here than float32's, if there is one.
    screening: DType | None = None
    #: Whether the primitives read half-precision rows as they are, faster than a widened copy.
    reads_half = False
    #: Roughly how many times a CPU core's work a product does here in the time of one small call.
    pace = 500

    def __init__(self, xp: Any, device: Any) -> None:
        self.xp = xp
        self.device = device
        #: Faster versions of the primitives, by name.
        self.natives: Mapping[str, Callable[..., Any]] = {}
        #: The widest float on this device.
        self.wide: DType = xp.float64 if self._has_float64() else xp.float32

    @property
    def fft(self) -> Any:
        """The standard's `fft` extension, or a faster module with the same functions."""
        return self.xp.fft

    def _has_float64(self) -> bool:
        return "float64" in self.xp.__array_namespace_info__().dtypes(device=self.device)

    def working(self, dtype: DType) -> DType:
        """The type in which data of `dtype` is computed on, and its fitted arrays are kept."""
        narrow = self.is_float(dtype) and self.xp.finfo(dtype).bits <= 32
        return self.xp.float32 if narrow else self.wide

    def is_float(self, dtype: DType) -> bool:
        return self.xp.isdtype(dtype, "real floating")

    def cast(self, x: Array, dtype: DType) -> Array:
        """`x` as `dtype`, with no copy if it already is."""
        return x if x.dtype == dtype else self.xp.astype(x, dtype)

    def screening_for(self, k: int, d: int, *, exact: bool) -> DType | None:
        """`screening`, if it pays against k centres. `exact` labels must also recheck near ties."""
        return self.screening

    def search_rows(self, d: int) -> int:
        """Rows in a block of a nearest-centre search, which needs less scratch than other work."""
        return 8 * self.block_elements // d

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: DType) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.device)

    def receive(self, x: Array, dtype: DType | None = None) -> Array:
        """An array from any place, or a list, brought here."""
        if not compat.is_array_api_obj(x):
            x = np.asarray(x)
        source = place_of(x)
        x = source.adopt(x)
        if source is not self:
            x = self._import(x, source)
        return x if dtype is None else self.cast(x, dtype)

    def _import(self, x: Array, source: Place) -> Array:
        host = source.to_host(x)
        if host.dtype == np.float64 and self.wide == self.xp.float32:
            host = host.astype(np.float32)
        return self._from_host(host)

    def _from_host(self, host: Array) -> Array:
        return self.xp.asarray(host, device=self.device)

    def stage(self, host: Array) -> Any:
        """Get a host block ready for `unstage`. This part may run on another thread."""
        return np.ascontiguousarray(host)

    def unstage(self, staged: Any) -> Array:
        return self.receive(staged)

    def __reduce__(self) -> tuple[Any, ...]:
        """A place travels to a Dask worker as an empty array, and is found again from that."""
        return place_of, (self.full(0, 0, self.xp.float32),)

    def to_host(self, x: Array) -> Array:
        return np.from_dlpack(x, device="cpu")

    def adopt(self, x: Array) -> Array:
        """The caller's array without its library's extras, such as gradient tracking."""
        return x

    def computing(self) -> AbstractContextManager[Any]:
        """Make this device current and suspend the settings that lower precision."""
        # Overflow while screening is expected: it sends the row on to a wider type.
        return np.errstate(all="ignore")

    def threads(self) -> int:
        """How many blocks to work on at once."""
        return 1

    def own_pools(self) -> list[Any]:
        """The native thread pools that each of those threads must limit for itself."""
        return []


class HostPlace(Place):
    """The CPU, where a block should fit the cache."""

    block_elements = 1 << 19
    wide_block = 1 << 22
    block_rows = 1 << 16
    pace = 1

    def threads(self) -> int:
        return blas_threads()

    def own_pools(self) -> list[Any]:
        return per_thread_blas()

    def screening_for(self, k: int, d: int, *, exact: bool) -> DType | None:
        # The product must outweigh converting the rows and their scores.
        return self.screening if d >= 64 and k >= (512 if exact else 96) else None

    def search_rows(self, d: int) -> int:
        return 1024  # Fewer would spend the time on packing the centres for each product.


class KernelPlace(Place):
    """A place whose arrays Triton kernels can use."""

    def launch(self, kernel: Callable[..., Any], *args: Any, **constants: Any) -> None:
        """Run a kernel on this device's current stream."""
        kernel(*args, **constants)

    def contiguous(self, x: Array) -> Array:
        raise NotImplementedError

    def row_stride(self, x: Array) -> int:
        """The elements from one row of `x` to the next."""
        raise NotImplementedError


def place_of(x: Array) -> Place:
    """Where `x` lives. Arrays in one place give the same object."""
    library = _LIBRARIES.get(type(x)) or _LIBRARIES.setdefault(type(x), _library_of(x))
    if library == "numpy":
        return place_for(library, "cpu")
    if library == "other":
        return _portable_place(compat.array_namespace(x), compat.device(x))
    return place_for(library, x.device if library == "torch" else x.device.id)


# Every primitive asks for its place, so each type of array is looked into only once.
_LIBRARIES: dict[type, str] = {}


def _library_of(x: Array) -> str:
    if isinstance(x, np.ndarray | np.generic):
        return "numpy"
    return "torch" if compat.is_torch_array(x) else "cupy" if compat.is_cupy_array(x) else "other"


@cache
def place_for(library: str, device: Any) -> Place:
    """The place on `device` of NumPy, torch or CuPy, which is imported now if need be."""
    return import_module(f"{__package__}.on_{library}").place(device)


_portable_place = cache(Place)


def namespace(x: Array) -> Any:
    """The Array API namespace of `x`."""
    return place_of(x).xp


def to_host(x: Array) -> Array:
    """`x` as a NumPy array."""
    return place_of(x).to_host(x)


def tiles(length: int, most: int) -> list[slice]:
    """`range(length)` cut evenly into the fewest slices that have at most `most` items."""
    count = max(1, -(-length // max(1, most)))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
