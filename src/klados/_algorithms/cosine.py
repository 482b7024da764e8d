"""The cosine metric, as Euclidean distance between directions: |x - c|^2 = 2 (1 - cos)."""

from klados._data.guard import Guard
from klados._data.rows import Rows
from klados._math.distances import unit_rows


def directions(rows: Rows) -> Rows:
    """Each row at unit length, computed as it is read."""
    place, dtype = rows.place, rows.place.working(rows.dtype)

    guarded = rows.guarded(Guard(allow_zero_rows=False))
    return guarded.mapped(lambda x: unit_rows(place.cast(x, dtype)), dtype)
