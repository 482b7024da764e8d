"""Shifting, scaling and projecting rows in a narrow type, as accurately as in a wide one."""

from collections.abc import Callable

from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import product


def split(value: Array, dtype: DType) -> tuple[Array, Array]:
    """`value` rounded to `dtype`, and what the rounding lost.

    A float32 mean near 10^5 is off by up to 0.004, which matters to a column that varies by 1.
    """
    place = place_of(value)
    head = place.cast(value, dtype)
    return head, place.cast(value - place.cast(head, value.dtype), dtype)


class Affine:
    """The map `(x - centre) / spread + base`, and its inverse, for blocks of type `dtype`."""

    def __init__(self, centre: Array, spread: Array, base: float, dtype: DType) -> None:
        place = place_of(centre)
        self._head, tail = split(centre, dtype)
        self._spread = place.cast(spread, dtype)
        self._base = base - tail / self._spread

    def forward(self, x: Array) -> Array:
        x = x - self._head
        x /= self._spread
        x += self._base
        return x

    def backward(self, x: Array) -> Array:
        x = x - self._base
        x *= self._spread
        x += self._head
        return x


def projection(
    axes: Array, centre: Array, *, far: bool, base: Array | None = None
) -> Callable[[Array], Array]:
    """The map `(x - centre) @ axes.T + base`, for blocks in the type of `axes`.

    Rows that are `far` from the origin are centred before the product, at the cost of a copy.
    """
    head, tail = split(centre, axes.dtype)
    correction = product(axes, tail if far else head)
    if base is not None:
        correction = correction - place_of(axes).cast(base, axes.dtype)

    def project(x: Array) -> Array:
        z = product(x - head if far else x, axes.T)
        z -= correction
        return z

    return project


def restoration(axes: Array, centre: Array) -> Callable[[Array], Array]:
    """The map `z @ axes + centre`, for blocks in the type of `axes`."""
    head, tail = split(centre, axes.dtype)

    def restore(z: Array) -> Array:
        x = product(z, axes)
        x += tail
        x += head
        return x

    return restore
