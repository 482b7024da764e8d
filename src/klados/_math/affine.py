"""Shifting and scaling columns in a narrow type, as accurately as in a wide one."""

from klados._backend.place import Array, DType, place_of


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
