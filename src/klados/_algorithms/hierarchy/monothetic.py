"""Monothetic splits: of all cuts in one column, that with the most between-cluster sum of squares.

The sum is over all the columns, and a node's height is Ward's: the root of twice that sum.
"""

from functools import partial

from klados._algorithms.hierarchy.division import Splits, Stack
from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import gather
from klados._backend.threads import ordered_map
from klados._math.distances import divide, epsilon


def split_by_a_column(points: Array, stack: Stack) -> Splits:
    """A rule for `divide_rows`. Its notes are the column and the two values beside the cut."""
    place, (count, width), d = place_of(points), stack.rows.shape, points.shape[1]
    xp = place.xp
    values = xp.reshape(xp.moveaxis(gather(points, stack.rows), 2, 0), (-1,))
    values = xp.reshape(place.cast(values, place.wide), (d, count, width))
    sizes = place.cast(stack.sizes, place.wide)[:, None]
    centred = values - values[..., :1]
    centred -= xp.sum(centred, axis=2, keepdims=True) / sizes
    unit = xp.max(xp.abs(centred), axis=(0, 2))
    centred = xp.reshape(divide(centred, unit[:, None]), (d, -1))

    search = partial(_best_cuts, centred, stack.real, sizes)
    groups = [values[at, ...] for at in tiles(d, place.block_elements // (4 * d * count * width))]
    gains, below, above = xp.unstack(xp.concat(list(ordered_map(place, search, groups)), axis=1))
    # Several columns often part the same rows. The one with the widest gap makes the safest rule.
    best = xp.max(gains, axis=0)
    tied = gains >= best * (1 - epsilon(best) ** 0.75)
    column = xp.argmax(xp.where(tied, above - below, -1.0), axis=0)
    chosen = column * count + place.arange(count)
    below, above = (gather(xp.reshape(side, (-1,)), chosen) for side in (below, above))
    far = gather(xp.reshape(values, (-1, width)), chosen) > below[:, None]
    notes = xp.stack([place.cast(column, place.wide), below, above], axis=1)
    return Splits(far, unit * xp.sqrt(2 * best), notes)


def _best_cuts(centred: Array, real: Array, sizes: Array, columns: Array) -> Array:
    """For each of `columns` and each cluster: the best gain, and the values beside that cut."""
    place, (count, width) = place_of(centred), real.shape
    xp, keys = place.xp, place.xp.where(real, columns, place.xp.inf)
    order = xp.argsort(keys, axis=2, stable=False)
    keys = xp.take_along_axis(keys, order, axis=2)
    order = xp.reshape(order + width * place.arange(count)[:, None], (-1,))
    squares = xp.zeros_like(keys)
    for at in tiles(centred.shape[0], place.block_elements // (4 * order.shape[0])):
        ordered = xp.reshape(xp.take(centred[at, :], order, axis=1), (-1, *keys.shape))
        sums = xp.cumulative_sum(ordered, axis=3)
        sums *= sums
        squares += xp.sum(sums, axis=0)
    counts = place.cast(place.arange(width - 1) + 1, place.wide)
    below, above = keys[..., :-1], keys[..., 1:]
    gains = squares[..., :-1] * (sizes / (counts * (sizes - counts)))
    gains = xp.where((below < above) & real[:, 1:], gains, 0.0)
    best = xp.argmax(gains, axis=2, keepdims=True)
    return xp.stack([xp.take_along_axis(a, best, axis=2)[..., 0] for a in (gains, below, above)])
