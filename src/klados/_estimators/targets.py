"""Checks on the `y` that a supervised estimator is given."""

import warnings
from typing import Any, Self

import array_api_compat as compat
import numpy as np
from sklearn.exceptions import DataConversionWarning

from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite
from klados._data.arrays import as_array
from klados._data.labels import Labels, read_labels
from klados._data.rows import Rows
from klados._data.table import Table
from klados._estimators.base import Transformer


class Supervised(Transformer):
    """A transformer that learns from `y` as well. Subclasses supply `_fit(table, y)`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X`, of shape (n_samples, n_features), and `y`, of shape (n_samples,)."""
        with self._fitting(X) as table:
            self._fit(table, y)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_parameters: Any) -> Any:
        """`fit` and then `transform`."""
        return super().fit_transform(X, target=y, **fit_parameters)

    def _fit(self, table: Table, target: Any = None) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def as_target(y: Any, n: int) -> Array:
    """`y` as an array in its own place, with an entry for each of `n` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.compute() if compat.is_dask_array(y) else y
    y = y if compat.is_array_api_obj(y) else np.asarray(y)
    if y.ndim == 0 or y.shape[0] != n:
        raise ValueError(f"y has shape {tuple(y.shape)}. Give one value for each of the {n} rows.")
    return place_of(y).adopt(y)


def is_text(y: Array) -> bool:
    """Whether `y` holds things that only NumPy can, such as text."""
    return isinstance(y, np.ndarray) and y.dtype.kind not in "biuf"


def are_classes(values: Array) -> bool:
    """Whether the values can be class labels, which fractions and infinities cannot."""
    place = place_of(values)
    return not place.is_float(values.dtype) or bool(place.xp.all(values % 1 == 0))


def _vector(y: Any, n: int) -> Array:
    y = as_target(y, n)
    if tuple(y.shape) == (n, 1):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y has shape {tuple(y.shape)}. Give one value for each of the {n} rows.")
    return y


def read_classes(y: Any, rows: Rows) -> Labels:
    labels = read_labels(_vector(y, rows.n), rows.place)
    if not are_classes(labels.values):
        raise ValueError(
            "Unknown label type: y is continuous, but classes are needed. "
            "Give whole numbers or text."
        )
    return labels


def read_several_classes(y: Any, rows: Rows) -> Labels:
    """Classes that differ from each other, and that have some spread to measure."""
    labels = read_classes(y, rows)
    if labels.k == 1:
        raise ValueError("y has only one class. Give rows of at least two.")
    if labels.k == rows.n:
        raise ValueError(f"Each of the {rows.n} rows has its own class. Give more rows.")
    return labels


def read_numbers(y: Any, rows: Rows) -> Array:
    """A numeric target, beside the rows and in the widest float."""
    y, place = _vector(y, rows.n), rows.place
    try:
        numbers = place.receive(as_array(y), place.wide)
    except (TypeError, ValueError) as error:
        raise ValueError("y must hold numbers for this score. Use a score for classes.") from error
    if not all_finite(numbers):
        row = int(place.xp.nonzero(~place.xp.isfinite(numbers))[0][0])
        raise ValueError(f"y has NaN or infinity at row {row}. Drop such rows.")
    return numbers
