"""Rows that are equal."""

import numpy as np

from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import positions, take_rows
from klados._data.rows import Rows


def originals(points: Array) -> Array:
    """For each row, the first row that equals it.

    Rows are sorted along a random direction and compared with the next. Should a different row
    fall exactly between two equal ones, those stay apart, which costs callers only time.
    """
    place, (n, d) = place_of(points), points.shape
    xp, origin = place.xp, place.cast(points[0, :], place.wide)
    direction = place.receive(np.random.default_rng(0).normal(size=d), place.wide)
    keys = Rows.of(points).map(
        lambda x: xp.sum((place.cast(x, place.wide) - origin) * direction, axis=1)
    )
    order = xp.argsort(keys, stable=True)
    keys = take_rows(keys, order)
    if not bool(xp.any(keys[1:] == keys[:-1])):
        return place.arange(n)
    fresh = [place.full(1, True, xp.bool)]
    for at in tiles(n - 1, place.block_elements // d):
        run = take_rows(points, order[at.start : at.stop + 1])
        fresh.append(xp.any(run[1:, :] != run[:-1, :], axis=1))
    starts = xp.concat(fresh)
    runs = xp.cumulative_sum(place.cast(starts, xp.int64)) - 1
    return take_rows(take_rows(take_rows(order, positions(starts)), runs), xp.argsort(order))
