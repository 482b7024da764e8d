"""Exact quantiles of each column."""

from collections.abc import Sequence

from klados._backend.place import Array
from klados._backend.primitives import row_major, sorted_rows
from klados._data.rows import Rows

# Columns gathered at once: enough to use whole cache lines, while that takes little memory.
COLUMNS = 16
GATHERED = 1 << 24


def quantiles(rows: Rows, shares: Sequence[float]) -> Array:
    """Linearly interpolated quantiles that skip NaN, of shape (columns, shares)."""
    rows.require_resident("RobustScaler.fit", "exact quantiles need each whole column at once")
    place = rows.place
    xp, wanted = place.xp, place.receive(list(shares), place.wide)

    def of_columns(columns: Array) -> Array:
        columns = row_major(place.cast(columns, place.working(rows.dtype)))
        present = columns == columns
        last = xp.count_nonzero(present, axis=1, keepdims=True) - 1
        if int(xp.min(last)) < rows.n - 1:
            columns = xp.where(present, columns, xp.inf)
        ordered = sorted_rows(columns)
        position = wanted * place.cast(xp.where(last < 0, 0, last), place.wide)
        below, above = (
            place.cast(xp.take_along_axis(ordered, place.cast(at, xp.int64), axis=1), place.wide)
            for at in (xp.floor(position), xp.ceil(position))
        )
        return below + (above - below) * (position - xp.floor(position))

    return Rows.of(rows.whole().T).map(of_columns, at_least=min(COLUMNS, GATHERED // rows.n))
