"""Finding NaN and infinity during a method's own first pass, instead of in a pass before it."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

from klados._backend.place import Array
from klados._backend.primitives import all_finite
from klados._data.rows import Rows


class FiniteRows(Rows):
    """Rows that raise a `ValueError` when a block with a forbidden value is read."""

    def __init__(self, source: Rows, columns: Sequence[Any] | None, *, allow_nan: bool) -> None:
        super().__init__((source.n, source.d), source.dtype, source.place)
        self._source, self._columns = source, columns
        xp = source.place.xp
        self._faults = {"infinity": xp.isinf} | ({} if allow_nan else {"NaN": xp.isnan})
        # Rows before `_clean` have passed, and so have the runs in `_ahead`, which are start: stop.
        self._clean = 0 if source.place.is_float(source.dtype) else source.n
        self._ahead: dict[int, int] = {}
        self._lock = Lock()

    def read(self, where: slice) -> Array:
        block = self._source.read(where)
        if where.stop > self._clean:
            if not all_finite(block):
                for name, test in self._faults.items():
                    if bool(self.place.xp.any(test(block))):
                        raise ValueError(self._describe(name, test))
            if where.step is None:
                with self._lock:
                    self._ahead[where.start] = where.stop
                    while self._clean in self._ahead:
                        self._clean = self._ahead.pop(self._clean)
        return block

    def take(self, indices: Array) -> Array:
        return self._source.take(indices)

    def _describe(self, name: str, test: Callable[[Array], Array]) -> str:
        xp = self.place.xp
        (rows,) = xp.nonzero(self._source.map(lambda x: xp.any(test(x), axis=1)))
        column = int(xp.nonzero(test(self._source.take(rows[:1])))[1][0])
        label = column if self._columns is None else self._columns[column]
        others = f", and {rows.shape[0] - 1:,} more rows have some" if rows.shape[0] > 1 else ""
        return (
            f"X has {name} in column {label!r} at row {int(rows[0])}{others}. "
            "Drop those rows or fill in the values."
        )
