"""Checks on a plain array."""

from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from klados._backend.place import Array, place_of
from klados._data.frames import Frame


def as_array(X: Any) -> Array:
    """`X` as a plain array of real numbers, in its own place."""
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix, and klados needs dense data. Pass X.toarray().")
    if compat.is_dask_array(X):
        X = X.compute()
    if not compat.is_array_api_obj(X):
        X = Frame(X).numbers() if Frame.accepts(X) else np.asarray(X)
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


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D array of rows and columns, but its shape is {shape}. Reshape your "
            "data: X.reshape(-1, 1) for one column, or X.reshape(len(X), -1) for one row each."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
