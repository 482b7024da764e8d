"""Finding forbidden values during a method's own first pass, instead of in a pass before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite
from klados._math.distances import lengths


@dataclass
class Guard:
    columns: Sequence[Any] | None = None
    allow_nan: bool = False
    allow_zero_rows: bool = True
    #: Set once a whole pass has found nothing, after which blocks are no longer checked.
    passed: bool = False

    def check(self, x: Array, at: slice) -> None:
        """Raise a `ValueError` that names the first fault in the block `x`, which is rows `at`."""
        if self.passed:
            return
        place = place_of(x)
        xp, rows = place.xp, range(at.start, at.stop, at.step or 1)
        if place.is_float(x.dtype) and not all_finite(x):
            found = xp.nonzero(xp.isinf(x) if self.allow_nan else ~xp.isfinite(x))
            if found[0].shape[0]:
                row, column = int(found[0][0]), int(found[1][0])
                name = "infinity" if bool(xp.isinf(x[row, column])) else "NaN"
                label = column if self.columns is None else self.columns[column]
                raise ValueError(
                    f"X has {name} in column {label!r} at row {rows[row]}. "
                    "Drop such rows, fill in the values, or use klados.TableEncoder."
                )
        if not self.allow_zero_rows:
            (zero,) = xp.nonzero(lengths(place.cast(x, place.working(x.dtype))) == 0)
            if zero.shape[0]:
                raise ValueError(
                    f"X has an all-zero row at row {rows[int(zero[0])]}, whose cosine "
                    "is undefined. Drop such rows, or use metric='euclidean'."
                )
