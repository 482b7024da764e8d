"""The cosine metric, as Euclidean distance between directions: |x - c|^2 = 2 (1 - cos)."""

from klados._backend.place import Array
from klados._data.rows import Rows
from klados._math.distances import lengths


def directions(rows: Rows) -> Rows:
    """Each row at unit length, computed as it is read."""
    place = rows.place
    xp, dtype = place.xp, place.working(rows.dtype)
    (zero,) = xp.nonzero(rows.map(lambda x: lengths(place.cast(x, dtype)) == 0))
    if zero.shape[0]:
        raise ValueError(
            f"X has {zero.shape[0]:,} all-zero row(s), first at row {int(zero[0])}, and the cosine "
            "of a zero row is undefined. Drop them, or use metric='euclidean'."
        )

    def unit(x: Array) -> Array:
        x = place.cast(x, dtype)
        return x * (1 / lengths(x))[:, None]

    return rows.mapped(unit, dtype)
