"""pandas, polars and Arrow frames, in and out."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from klados._backend.place import Array


class Frame:
    """The caller's frame: its numbers, and results dressed as frames of its kind."""

    def __init__(self, native: Any) -> None:
        self.frame = nw.from_native(native)
        if isinstance(self.frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Pass X.collect() instead.")
        self.columns: tuple[Any, ...] = tuple(self.frame.columns)
        self.library = str(self.frame.implementation)
        self._index = nw.maybe_get_index(self.frame)

    @staticmethod
    def accepts(X: Any) -> bool:
        return nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_polars_lazyframe(X)

    def numbers(self) -> Array:
        """The frame as a matrix, with NaN for missing cells."""
        frame, schema = self.frame, self.frame.schema
        kinds = set(schema.values())
        if unusable := {kind for kind in kinds if not (kind.is_numeric() or kind == nw.Boolean)}:
            name = next(name for name, kind in schema.items() if kind in unusable)
            raise ValueError(
                f"Column {name!r} holds {schema[name]} values, not numbers. "
                "Drop it, or use klados.TableEncoder."
            )
        if len(kinds) == 1 and (values := frame.to_numpy()).dtype != object:
            return values
        dtype = nw.Float32 if kinds == {nw.Float32} else nw.Float64
        columns = [column.cast(dtype).to_numpy() for column in frame.iter_columns()]
        return np.stack(columns).T if columns else np.empty((len(frame), 0))

    def matrix(self, values: Array, names: Sequence[Any]) -> Any:
        library = nw.get_native_namespace(self.frame)
        if self._index is not None:
            return library.DataFrame(values, index=self._index, columns=list(names), copy=False)
        return nw.from_numpy(values, schema=[str(n) for n in names], backend=library).to_native()

    def joined(self, columns: dict[str, Array]) -> Any:
        """A copy of the frame with more columns, none of which replaces one that it has."""
        frame, library = self.frame, nw.get_native_namespace(self.frame)
        for name, values in columns.items():
            series = nw.new_series(unused_name(name, self.columns), values, backend=library)
            frame = frame.with_columns(series)
        return frame.to_native()

    def vector(self, values: Array, name: str) -> Any:
        return self.matrix(values[:, None], [name])[name]


def default_library() -> str:
    for name in ("pandas", "polars", "pyarrow"):
        if find_spec(name):
            return name
    raise ImportError("Making a frame needs pandas, polars or pyarrow. Install one of them.")


def unused_name(name: str, taken: Sequence[Any]) -> str:
    """`name`, lengthened if need be so that it overwrites none of the caller's columns."""
    return unused_name(f"{name}_", taken) if name in taken else name


def new_frame(columns: dict[str, Any], library: Any = None) -> Any:
    """A frame of `library`: "pandas", "polars" or "pyarrow", or the first that is installed."""
    library = library or default_library()
    return nw.from_dict(columns, backend=library).to_native()
