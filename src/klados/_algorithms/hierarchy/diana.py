"""DIANA, Kaufman and Rousseeuw's divisive analysis.

The row that is furthest from the others on average starts a splinter group. Rows then join it one
at a time, the keenest first, while any is nearer on average to it than to the rest. A node's height
is its diameter.
"""

import math

import numpy as np

from klados._algorithms.hierarchy.division import Splits, Stack
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import gather, take_rows
from klados._backend.threads import ordered_map
from klados._data.progress import advance
from klados._math.distances import epsilon

# The table of distances takes 1.8 GB at this size.
MOST_ROWS = 15_000
# Moves between two looks at whether any group still grows. A look waits for the device.
MOVES = 4
# A sum of distances is taken anew when subtraction has left this share of it.
WORN = 1 / 16
# A preference of fewer roundings of the diameter than this is a tie, and the row stays.
TIE = 64


class Splinterer:
    """A rule for `divide_rows`.

    Each row's sum of distances within its cluster, and its greatest distance, are carried over from
    split to split. So outliers that leave one by one cost O(n) each, and not O(n^2).
    """

    def __init__(self, points: Array, metric: Metric) -> None:
        place, n = place_of(points), points.shape[0]
        self._place, self._n, xp = place, n, place.xp
        points = place.cast(points, place.wide)
        # A power of two changes no digit, and keeps the squares in range.
        unit = math.ldexp(0.5, math.frexp(float(xp.max(xp.abs(points))))[1])
        points = points / unit
        self._unit = unit if metric.name in ("euclidean", "manhattan") else unit * unit
        squares_to = metric.squares_to(points, place.wide)
        table = xp.empty((n, n), dtype=place.wide, device=place.device)

        def fill(at: slice) -> Array:
            table[at, :] = metric.distances(squares_to(points[at, :]))
            advance(at.stop - at.start)
            return xp.sum(table[at, :], axis=1)

        blocks = tiles(n, max(place.block_elements // n, 128))
        sums = xp.concat(list(ordered_map(place, fill, blocks)))
        self._table = xp.reshape(table, (-1,))
        # A row looks for its greatest distance only among more central rows. That covers every
        # pair, and an outlier that leaves spoils no other row's answer.
        self._ranks = xp.argsort(xp.argsort(-sums, stable=True))
        self._sums, self._worn, self._reach = np.zeros((3, n))
        self._partners, self._far = np.arange(n), np.zeros(n, bool)
        self._stale = np.ones(n, bool)

    def __call__(self, stack: Stack) -> Splits:
        place, rows, real = self._place, to_host(stack.rows), to_host(stack.real)
        self._refresh(stack, rows, real)
        diameters = place.receive(self._reach[rows].max(axis=1), place.wide)
        far, sums = self._splinter(stack, place.receive(self._sums[rows], place.wide), diameters)
        rows = rows[real]
        self._far[rows], self._sums[rows] = to_host(far)[real], to_host(sums)[real]
        parted = self._far[self._partners[rows]] != self._far[rows]
        self._stale[rows] = parted | (self._sums[rows] < self._worn[rows])
        return Splits(far, diameters * self._unit)

    def _refresh(self, stack: Stack, rows: Array, real: Array) -> None:
        place, stale = self._place, self._stale[rows] & real
        xp, clusters, rows = place.xp, np.nonzero(stale)[0], rows[stale]
        ranks = xp.where(stack.real, gather(self._ranks, stack.rows), -1)

        def measure(at: slice) -> None:
            own, cluster = place.receive(rows[at]), place.receive(clusters[at])
            others = take_rows(stack.rows, cluster)
            distances = gather(self._table, own[:, None] * self._n + others)
            sums = xp.sum(xp.where(take_rows(stack.real, cluster), distances, 0.0), axis=1)
            central = take_rows(ranks, cluster) >= take_rows(self._ranks, own)[:, None]
            best = xp.argmax(xp.where(central, distances, -1.0), axis=1, keepdims=True)
            self._sums[rows[at]] = to_host(sums)
            self._reach[rows[at]] = to_host(xp.take_along_axis(distances, best, axis=1))[:, 0]
            self._partners[rows[at]] = to_host(xp.take_along_axis(others, best, axis=1))[:, 0]

        if len(rows):
            blocks = tiles(len(rows), place.block_elements // (4 * stale.shape[1]))
            list(ordered_map(place, measure, blocks))
            self._worn[rows] = WORN * self._sums[rows]

    def _splinter(self, stack: Stack, sums: Array, diameters: Array) -> tuple[Array, Array]:
        """The slots of the splinter group, and each slot's sum of distances on its own side."""
        place = self._place
        xp, (count, width) = place.xp, stack.rows.shape
        slots, firsts = place.arange(width), place.arange(count)[:, None] * width
        starts, tie = xp.reshape(stack.rows, (-1,)) * self._n, TIE * epsilon(sums) * diameters
        others = place.cast(stack.sizes, place.wide)[:, None] - 1
        staying, to_group, size = stack.real, xp.zeros_like(sums), xp.zeros_like(others)
        keenness = sums
        for move in range(width - 1):
            keenness = xp.where(staying, keenness, 0.0)
            pick = xp.argmax(keenness, axis=1, keepdims=True)
            growing = (xp.max(keenness, axis=1) > tie)[:, None] & (size < others)
            if move % MOVES == 1 and not bool(xp.any(growing)):
                break
            step = place.cast(growing, place.wide)
            to_group += step * gather(self._table, gather(starts, firsts + pick) + stack.rows)
            staying, size = staying & (slots != xp.where(growing, pick, -1)), size + step
            keenness = (sums - to_group) / (others - size) - to_group / size
        return ~staying, xp.where(staying, sums - to_group, to_group)
