"""Nearly all the nearest rows, for many queries in many dimensions, where boxes rule out little.

K-means puts the queries in small cells, and each cell searches only the rows nearest its centre.
An exact search for some queries shows how many rows that must be, and another measures the recall.
"""

import numpy as np

from klados._algorithms.kmeans.effort import EFFORTS
from klados._algorithms.kmeans.fit import Settings, kmeans
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.nearest import Neighbours, cheapest_first, nearest
from klados._backend.place import Array, tiles, to_host
from klados._backend.primitives import (
    along,
    count_below,
    gather,
    label_counts,
    lowest,
    overwrite,
    take_rows,
)
from klados._backend.threads import ordered_map
from klados._data.progress import advance
from klados._data.rows import Rows

# Queries in a cell. Smaller cells need fewer rows each, but spend their time on gathering those.
CELL = 128
# Queries that set the width of the search, and as many others that measure its recall.
TRIED = 256


def approximate(
    index: Index, queries: Array, count: int, recall: float, rng: np.random.Generator
) -> tuple[Neighbours, float]:
    """`count` near rows for each query, and the share of the true ones that a sample shows it has.

    The search is exact where that would be no slower.
    """
    place, xp, n = index.place, index.place.xp, queries.shape[0]
    if n < 8 * TRIED or not index.sketched:
        return nearest(index, queries, count), 1.0
    cells = kmeans(Rows.of(queries), None, n // CELL, Settings(EFFORTS["fast"]), rng).assignment
    tried = place.receive(rng.choice(n, 2 * TRIED, replace=False))
    truth = nearest(index, take_rows(queries, tried), count)
    centres = gather(cells.centres, take_rows(cells.labels, tried[:TRIED]))
    width = max(4 * count, _width(index, centres, truth.rows[:TRIED, :], recall))
    if 4 * width > index.n:
        return nearest(index, queries, count), 1.0
    found = _search(index, queries, cells.centres, cells.labels, count, width)
    hits = take_rows(found.costs, tried[TRIED:]) <= truth.costs[TRIED:, -1:] * (1 + 1e-9)
    return found, float(xp.mean(place.cast(hits, place.wide)))


def _bounds(index: Index, x: Array, entries: Array) -> Array:
    return index.bounds(index.lefts(index.entries(x))[None, ...], entries[None, ...])[0, ...]


def _every_entry(index: Index) -> Array:
    return index.place.xp.reshape(index.own.table, (-1, index.d + 2))


def _width(index: Index, centres: Array, truth: Array, recall: float) -> int:
    """How many of the rows nearest each centre hold that share of the rows in `truth`."""
    place, xp, slots = index.place, index.place.xp, gather(index.own.tiling.slots, truth)

    def ranks(at: slice) -> Array:
        bounds = _bounds(index, centres[at, :], _every_entry(index))
        return count_below(bounds, along(bounds, slots[at, :]))

    blocks = tiles(centres.shape[0], place.wide_block // index.n)
    found = xp.concat(list(ordered_map(place, ranks, blocks)))
    return int(np.quantile(to_host(found), recall)) + 1


def _search(
    index: Index, queries: Array, centres: Array, cells: Array, count: int, width: int
) -> Neighbours:
    place, xp, entries = index.place, index.place.xp, _every_entry(index)
    members, rows = xp.argsort(cells, stable=True), xp.reshape(index.rows, (-1,))
    ends = np.r_[0, to_host(label_counts(cells, centres.shape[0])).cumsum()].tolist()

    def search(block: slice) -> list[tuple[Array, Array, Array]]:
        pools, found = lowest(_bounds(index, centres[block, :], entries), width)[1], []
        for cell, pool in enumerate(xp.unstack(pools), start=block.start):
            near, own = take_rows(entries, pool), members[ends[cell] : ends[cell + 1]]
            for at in tiles(own.shape[0], place.wide_block // width) if own.shape[0] else ():
                picks = lowest(_bounds(index, take_rows(queries, own[at]), near), count)[1]
                listed = gather(rows, gather(pool, picks))
                squares = index.squares(queries, own[at], listed)
                found.append((own[at], *cheapest_first(squares, listed, count)))
        return found

    shape = (queries.shape[0], count)
    costs, listed = place.full(shape, 0, place.wide), place.full(shape, 0, xp.int64)
    blocks = tiles(centres.shape[0], max(8, place.wide_block // index.n))
    for found in ordered_map(place, search, blocks):
        for own, *parts in found:
            costs, listed = overwrite(costs, own, parts[0], 0), overwrite(listed, own, parts[1], 0)
            advance(own.shape[0])
    return Neighbours(costs, listed)
