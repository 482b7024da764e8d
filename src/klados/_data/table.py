"""Whatever the caller passed as X, checked and turned into rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite
from klados._data.finite import FiniteRows
from klados._data.frames import Frame
from klados._data.rows import ArrayRows, Rows


@dataclass(frozen=True)
class Table:
    rows: Rows
    #: The column names in the order of `rows`, if X has names.
    columns: tuple[Any, ...] | None
    frame: Frame | None

    def matrix(self, values: Array, names: Callable[[], Sequence[Any]]) -> Any:
        """A result with a row for each of X's, as the kind of object that X is."""
        return values if self.frame is None else self.frame.matrix(values, names())

    def vector(self, values: Array, name: str) -> Any:
        return values if self.frame is None else self.frame.vector(values, name)

    def weights(self, sample_weight: Any) -> Array | None:
        """`sample_weight`, checked and brought to the rows."""
        if sample_weight is None:
            return None
        place, n = self.rows.place, self.rows.n
        weights = place.receive(sample_weight, place.wide)
        if weights.ndim == 0:
            weights = weights + place.full(n, 0, place.wide)
        if tuple(weights.shape) != (n,):
            raise ValueError(
                f"sample_weight has shape {tuple(weights.shape)}, but X has {n} rows. "
                "Give one weight for each row."
            )
        if not all_finite(weights) or float(place.xp.min(weights)) < 0:
            raise ValueError("sample_weight must be finite and not negative.")
        if float(place.xp.max(weights)) == 0:
            raise ValueError("sample_weight is zero for all rows. At least one must be positive.")
        return weights


def read_table(X: Any, *, order: Sequence[Any] | None = None, allow_nan: bool = False) -> Table:
    """Check `X`. If it has column names, they must be those in `order`, and are put in it."""
    frame = None if compat.is_array_api_obj(X) or not Frame.accepts(X) else Frame(X)
    array = as_array(X if frame is None else frame.numbers())
    _check_shape(tuple(array.shape))
    columns = None if frame is None else frame.columns
    if columns is not None and order is not None and columns != tuple(order):
        array, columns = array[:, _positions(columns, order)], tuple(order)
    return Table(FiniteRows(ArrayRows(array), columns, allow_nan=allow_nan), columns, frame)


def as_array(X: Any) -> Array:
    """`X` as a plain array of real numbers, in its own place."""
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix, and klados needs dense data. Pass X.toarray().")
    if not compat.is_array_api_obj(X):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and (X.dtype.kind not in "biufc" or X.dtype == np.longdouble):
        if X.dtype.kind not in "Of":
            raise ValueError(f"X holds {X.dtype} values, not numbers. Encode it as numbers first.")
        X = X.astype(np.float64)
    place = place_of(X)
    if not place.is_float(X.dtype) and place.xp.isdtype(X.dtype, "complex floating"):
        raise ValueError(
            "Complex data not supported. Pass the real and imaginary parts as columns."
        )
    return place.adopt(X)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D array of rows and columns, but its shape is {shape}. Reshape your "
            "data: X.reshape(-1, 1) for one column, or X.reshape(len(X), -1) for one row each."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")


def _positions(columns: Sequence[Any], order: Sequence[Any]) -> list[int]:
    position, expected = {name: at for at, name in enumerate(columns)}, set(order)
    faults = {
        "missing": [name for name in order if name not in position],
        "not seen in the fit": [name for name in columns if name not in expected],
    }
    if found := "; ".join(f"{what}: {names[:8]}" for what, names in faults.items() if names):
        raise ValueError(f"X's columns differ from the fitted ones ({found}). Select those.")
    return [position[name] for name in order]
