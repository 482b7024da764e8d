"""pandas, polars and Arrow frames, in and out."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from klados._backend.place import Array


class Frame:
    """The caller's frame: its numbers, and results dressed as frames of its kind."""

    def __init__(self, native: Any) -> None:
        self._frame = nw.from_native(native)
        if isinstance(self._frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Pass X.collect() instead.")
        self.columns: tuple[Any, ...] = tuple(self._frame.columns)
        self.library = str(self._frame.implementation)
        self._index = nw.maybe_get_index(self._frame)

    @staticmethod
    def accepts(X: Any) -> bool:
        return nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_polars_lazyframe(X)

    def numbers(self) -> Array:
        """The frame as a matrix, with NaN for missing cells."""
        frame, schema = self._frame, self._frame.schema
        kinds = set(schema.values())
        if unusable := {kind for kind in kinds if not (kind.is_numeric() or kind == nw.Boolean)}:
            name = next(name for name, kind in schema.items() if kind in unusable)
            raise ValueError(
                f"Column {name!r} holds {schema[name]} values, not numbers. "
                "Drop it, or encode it as numbers first."
            )
        if len(kinds) == 1 and (values := frame.to_numpy()).dtype != object:
            return values
        dtype = nw.Float32 if kinds == {nw.Float32} else nw.Float64
        columns = [column.cast(dtype).to_numpy() for column in frame.iter_columns()]
        return np.stack(columns).T if columns else np.empty((len(frame), 0))

    def matrix(self, values: Array, names: Sequence[Any]) -> Any:
        library = nw.get_native_namespace(self._frame)
        if self._index is not None:
            return library.DataFrame(values, index=self._index, columns=list(names), copy=False)
        return nw.from_numpy(values, schema=[str(n) for n in names], backend=library).to_native()

    def vector(self, values: Array, name: str) -> Any:
        return self.matrix(values[:, None], [name])[name]


def new_frame(columns: dict[str, Any], library: Any) -> Any:
    """A frame of `library` ("pandas", "polars" or "pyarrow")."""
    return nw.from_dict(columns, backend=library).to_native()
