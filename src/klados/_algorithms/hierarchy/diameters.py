"""Which nodes of a tree are no wider than a limit."""

import numpy as np

from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import take_rows
from klados._data.progress import advance


def narrow_merges(tree: Tree, points: Array, metric: Metric, diameter: float) -> Array:
    """Whether each merge makes a cluster in which no two rows are more than `diameter` apart.

    A node is a run of the tree's order. So it is enough to know how far a run can reach from each
    row, and that is no further than from the row after it.
    """
    place, n = place_of(points), tree.n
    xp, order, limit = place.xp, place.receive(tree.order), metric.squared(diameter)
    side, reach = int(place.block_elements**0.5) // 2, np.full(n + 1, n)
    for at in tiles(n, side)[::-1]:
        squares_to = metric.squares_to(take_rows(points, order[at]), place.wide)
        own, ends = place.arange(n)[at], np.full(at.stop - at.start, reach[at.stop])
        for start in range(at.start, reach[at.stop], side):
            if start >= ends[-1]:
                break
            later = slice(start, min(start + side, n))
            rows = place.arange(n)[later, None]
            far = (squares_to(take_rows(points, order[later])) > limit * (1 + 1e-12)) & (rows > own)
            ends = np.minimum(ends, to_host(xp.min(xp.where(far, rows, n), axis=0)))
        reach[at] = np.minimum.accumulate(ends[::-1])[::-1]
        advance(len(ends))
    return tree.starts[n:] + tree.sizes[n:] <= reach[tree.starts[n:]]
