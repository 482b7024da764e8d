"""What the estimators that give fewer columns have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from klados._backend.place import Array
from klados._backend.primitives import row_major
from klados._data.table import Table, read_table
from klados._estimators.base import Transformer


def brought(matrix: Array, table: Table) -> Array:
    """A matrix in the table's place and working type, laid out for products."""
    place = table.rows.place
    return row_major(place.receive(matrix, place.working(table.rows.dtype)))


class Projector(Transformer):
    """A transformer whose `n_components_` outputs come from one matrix product."""

    n_components_: int

    def _block_rows(self) -> int:
        return min(1024, 4 * self.n_components_)

    def _names_out(self, names_in: Sequence[Any]) -> Sequence[Any]:
        return self._numbered(self.n_components_)


class Invertible(Transformer):
    """A transformer with a way back to its input's columns. Subclasses supply `_restoration`."""

    def inverse_transform(self, X: Any) -> Any:
        """Rows in the original columns that `transform` would turn into `X`."""
        self._require_fitted()
        names = self._columns or [f"x{column}" for column in range(self.n_features_in_)]
        outputs = self._names_out(names)
        named = set(read_table(X).columns or ()) == set(outputs)
        with self._reading(X, len(outputs), outputs if named else None) as table:
            return table.transformed(self._restoration(table), names)

    def _restoration(self, table: Table) -> Callable[[Array], Array]:
        raise NotImplementedError
