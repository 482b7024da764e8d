"""Linkage from the matrix of costs between clusters: complete, average, and Ward on few rows."""

import numpy as np

from klados._algorithms.hierarchy.ward import ward_cost, ward_update
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import along, overwrite, take_rows
from klados._backend.threads import ordered_map
from klados._data.progress import advance

# The matrix takes 8 GB at this size.
MOST_ROWS = 32_000
# Clusters whose nearest is looked up in a round, for each merge of the round before. Without a
# limit, rows that all tie for one partner would all be looked up again after every merge.
LOOKED_UP = 16


class CostMatrix:
    def __init__(self, points: Array, sizes: Array, linkage: str, metric: Metric) -> None:
        place, n = place_of(points), points.shape[0]
        self._place, self._linkage = place, linkage
        self._sizes = place.receive(sizes.astype(float), place.wide)
        self._matrix = place.xp.empty((n, n), dtype=place.wide, device=place.device)
        #: Each cluster's row and column, and infinity for the columns of those that are gone.
        self._slots, self._gone = np.arange(n), place.full(n, 0, place.wide)
        blocks = tiles(n, int(place.block_elements**0.5) // 2)

        def fill(number: int) -> int:
            own = blocks[number]
            squares_to = metric.squares_to(points[own, :], place.wide)
            for at in blocks[number:]:
                costs = squares_to(points[at, :])
                if linkage == "ward":
                    costs = ward_cost(costs, self._sizes[at, None], self._sizes[own])
                else:
                    costs = metric.distances(costs)
                self._matrix[own, at], self._matrix[at, own] = costs.T, costs
            every = place.arange(own.stop - own.start)
            square = self._matrix[own, own]
            self._matrix[own, own] = place.xp.where(every[:, None] == every, place.xp.inf, square)
            return own.stop - own.start

        for rows in ordered_map(place, fill, range(len(blocks))):
            advance(rows)

    def _blocks(self, count: int) -> list[slice]:
        return tiles(count, self._place.block_elements // (4 * self._matrix.shape[0]))

    def nearest(self, asked: Array, alive: Array, merged: int) -> tuple[Array, Array, Array]:
        place, xp = self._place, self._place.xp
        if 3 * len(alive) < self._matrix.shape[0]:
            self._shrink(alive)
        asked = asked if len(asked) == len(self._slots) else asked[: LOOKED_UP * (merged + 1)]
        slots, clusters = (
            place.receive(self._slots[asked]),
            np.empty(self._matrix.shape[0], np.int64),
        )
        clusters[self._slots[alive]] = alive

        def look_up(at: slice) -> tuple[Array, Array]:
            distances = take_rows(self._matrix, slots[at])
            distances += self._gone
            picks = xp.argmin(distances, axis=1, keepdims=True)
            return along(distances, picks)[:, 0], picks[:, 0]

        found = zip(*ordered_map(place, look_up, self._blocks(len(asked))), strict=True)
        costs, picks = (to_host(xp.concat(parts)) for parts in found)
        return asked, costs, clusters[picks]

    def merge(self, kept: Array, gone: Array, costs: Array) -> None:
        place, xp, order = self._place, self._place.xp, np.argsort(kept)
        kept, gone = (place.receive(self._slots[side[order]]) for side in (kept, gone))
        costs = place.receive(costs[order], place.wide)
        self._gone = overwrite(self._gone, gone, xp.full_like(costs, xp.inf), 0)
        for at in tiles(kept.shape[0], place.wide_block // (8 * self._matrix.shape[0])):
            sides, into = (kept[at], gone[at]), kept[at]
            a, b = (take_rows(self._sizes, side) for side in sides)
            first, second = (take_rows(self._matrix, side) for side in sides)
            rows = self._joined(first, second, a[:, None], b[:, None], self._sizes, costs[at, None])
            first, second = (xp.take(rows, side, axis=1) for side in sides)
            rows = overwrite(
                rows, into, self._joined(first, second, a, b, (a + b)[:, None], costs[at]), 1
            )
            self._matrix = overwrite(overwrite(self._matrix, into, rows, 0), into, rows.T, 1)
            self._sizes = overwrite(self._sizes, into, a + b, 0)

    def _joined(
        self, first: Array, second: Array, a: Array, b: Array, third: Array, cost: Array
    ) -> Array:
        """Lance and Williams's cost to a merged cluster, from the costs to its parts.

        Those have sizes `a` and `b` and merged at `cost`. `first` and `second` may be overwritten.
        """
        if self._linkage == "complete":
            return self._place.xp.maximum(first, second)
        if self._linkage == "ward":
            return ward_update(first, second, a, b, third, cost)
        first *= a / (a + b)
        second *= b / (a + b)
        first += second
        return first

    def _shrink(self, alive: Array) -> None:
        place, old, slots = self._place, self._matrix, self._place.receive(self._slots[alive])
        blocks, count = self._blocks(len(alive)), len(alive)
        self._matrix = place.xp.empty((count, count), dtype=place.wide, device=place.device)

        def copy(at: slice) -> None:
            self._matrix[at, :] = place.xp.take(take_rows(old, slots[at]), slots, axis=1)

        list(ordered_map(place, copy, blocks))
        self._sizes = take_rows(self._sizes, slots)
        self._slots[alive], self._gone = np.arange(count), place.full(count, 0, place.wide)
