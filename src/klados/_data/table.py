"""Whatever the caller passed as X, checked and turned into rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np

from klados._backend.place import Array, DType
from klados._backend.primitives import all_finite
from klados._data.arrays import as_array, check_shape
from klados._data.frames import Frame
from klados._data.guard import Guard
from klados._data.rows import Rows
from klados._data.source import ArraySource
from klados._data.stream import Stream
from klados._data.streamed import MappedSource


@dataclass(frozen=True)
class Table:
    rows: Rows
    #: The column names in the order of `rows`, if X has names.
    columns: tuple[Any, ...] | None
    frame: Frame | None
    streamed: bool

    @property
    def output_type(self) -> DType:
        place, dtype = self.rows.place, self.rows.dtype
        return dtype if place.is_float(dtype) else place.working(dtype)

    def transformed(
        self,
        function: Callable[[Array], Array],
        names: Sequence[Any],
        at_least: int = 1,
    ) -> Any:
        """`function` of the rows, as the kind of object that X is. For a stream that is lazy.

        It runs in the working float type, and the result has the rows' own if they have one.
        """
        rows, place = self.rows, self.rows.place
        working, dtype = place.working(rows.dtype), self.output_type

        def convert(x: Array) -> Array:
            return place.cast(function(place.cast(x, working)), dtype)

        if self.streamed:
            columns = None if self.columns is None else tuple(names)
            return Stream._over(rows.mapped(convert, dtype, len(names)), columns)
        return self.matrix(rows.map(convert, at_least=at_least), names)

    def matrix(self, values: Array, names: Sequence[Any]) -> Any:
        return values if self.frame is None else self.frame.matrix(values, names)

    def vector(self, values: Array, name: str) -> Any:
        return values if self.frame is None else self.frame.vector(values, name)

    def weights(self, sample_weight: Any) -> Array | None:
        """`sample_weight`, checked and brought to the rows."""
        if sample_weight is None:
            return None
        place, n = self.rows.place, self.rows.n
        weights = place.receive(as_array(sample_weight), place.wide)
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
    frame, columns = None, None
    if isinstance(X, Stream):
        rows, columns = X._rows, X.columns
    elif compat.is_dask_array(X):
        from klados._data.distributed import DaskRows, DaskSource

        check_shape(X.shape)
        as_array(X._meta)
        rows = DaskRows(DaskSource(X))
    else:
        if not compat.is_array_api_obj(X) and Frame.accepts(X):
            frame = Frame(X)
            columns = frame.columns
        array = as_array(X if frame is None else frame.numbers())
        check_shape(tuple(array.shape))
        mapped = isinstance(X, np.memmap)
        rows = Rows(MappedSource(array) if mapped else ArraySource(array))
    if columns is not None and order is not None and columns != tuple(order):
        place, positions = rows.place, rows.place.receive(_positions(columns, order))
        rows = rows.mapped(lambda x: place.xp.take(x, positions, axis=1), rows.dtype)
        columns = tuple(order)
    return Table(rows.guarded(Guard(columns, allow_nan)), columns, frame, isinstance(X, Stream))


def _positions(columns: Sequence[Any], order: Sequence[Any]) -> list[int]:
    position, expected = {name: at for at, name in enumerate(columns)}, set(order)
    faults = {
        "missing": [name for name in order if name not in position],
        "not seen in the fit": [name for name in columns if name not in expected],
    }
    if found := "; ".join(f"{what}: {names[:8]}" for what, names in faults.items() if names):
        raise ValueError(f"X's columns differ from the fitted ones ({found}). Select those.")
    return [position[name] for name in order]
