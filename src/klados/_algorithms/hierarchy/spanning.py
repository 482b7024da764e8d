"""The minimum spanning tree, by Borůvka's method: every group takes its cheapest edge out.

Most edges are read off each row's list of nearest rows. A row's floor is the least that an edge
outside its list can cost, and the index is searched only for rows whose floor leaves some doubt.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.nearest import Cost, Search, nearest
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import along, gather, take_rows

# Rows listed beyond the core's own. Longer lists take longer to make, and spare later searches.
LISTED = 8
# A search starts once the lists settle less than this share of the groups in a round.
SETTLED = 0.05
# A search first tries every so many rows, whose results limit how far the rest must look.
STRIDES = (256, 16, 1)


class _Forest:
    """Each row's group and best known edge out of it. These O(n) numbers are on the host."""

    def __init__(self, index: Index, min_samples: int, alpha: float) -> None:
        xp, n = index.place.xp, index.n
        self._index, self._alpha = index, alpha
        near = nearest(index, index.points, min(n, min_samples + LISTED))
        self._cores, self._listed = near.costs[:, min_samples - 1], near.rows
        own, others = self._cores[:, None], gather(self._cores, near.rows)
        self._costs = self._reachability(near.costs, own, others)
        self.floors = to_host(xp.maximum(near.costs[:, -1] / alpha, self._cores)).astype(float)
        self.count, self.groups = n, np.arange(n)
        self.best, self.partners = np.zeros(n), np.arange(n)

    def _reachability(self, squares: Array, own: Array, others: Array) -> Array:
        xp = place_of(squares).xp
        squares = squares if self._alpha == 1 else squares / self._alpha
        return xp.maximum(xp.maximum(squares, own), others)

    def least(self, values: Array) -> Array:
        least = np.full(self.count, np.inf)
        np.minimum.at(least, self.groups, values)
        return least

    def settled(self) -> Array:
        """Whether each group's best known edge is its cheapest."""
        offers = self.least(self.best)
        return (offers <= self.least(self.floors)) & (offers < np.inf)

    def read_lists(self) -> None:
        """Replace the edges that have come to lie inside a group."""
        place, xp = self._index.place, self._index.place.xp
        stale = np.flatnonzero((self.groups[self.partners] == self.groups) & (self.best < np.inf))
        at, groups = place.receive(stale), place.receive(self.groups)
        listed = take_rows(self._listed, at)
        inside = gather(groups, listed) == take_rows(groups, at)[:, None]
        costs = xp.where(inside, xp.inf, take_rows(self._costs, at))
        picks = xp.argmin(costs, axis=1, keepdims=True)
        self.best[stale], self.partners[stale] = (
            to_host(along(values, picks)[:, 0]) for values in (costs, listed)
        )

    def search(self) -> None:
        """Settle every group but the one with most rows in doubt, which others will reach."""
        index, place = self._index, self._index.place
        groups = place.receive(self.groups)
        whole = Search(Cost(self._reachability, self._cores, self._cores), (groups, groups))
        # Rows that are next to each other in the tiling give every group a first limit.
        order = to_host(index.own.tiling.rows).ravel()
        (borders,) = np.nonzero(np.diff(self.groups[order]))
        rows, others = (
            np.r_[order[borders], order[borders + 1]],
            np.r_[order[borders + 1], order[borders]],
        )
        at, partners = place.receive(rows), place.receive(others)[:, None]
        costs = whole.costs(index.squares(index.points, at, partners), at[:, None], partners)
        self._offer(rows, others, to_host(costs)[:, 0])

        spared = np.bincount(self.groups, self.floors < self.least(self.best)[self.groups]).argmax()
        for stride in STRIDES:
            limits = self.least(self.best)[self.groups]
            rows = np.flatnonzero((self.floors < limits) & (self.groups != spared))
            if len(rows) > 8 * (stride - 1):
                rows = rows[::stride]
                at, limits = place.receive(rows), limits[rows]
                search = whole.of(at).within(place.receive(limits))
                found = nearest(index, take_rows(index.points, at), 1, search)
                costs = to_host(found.costs)[:, 0]
                self._offer(rows, to_host(found.rows)[:, 0], costs)
                self.floors[rows] = np.minimum(costs, limits)

    def _offer(self, rows: Array, partners: Array, costs: Array) -> None:
        np.minimum.at(self.best, rows, costs)
        taken = costs == self.best[rows]
        self.partners[rows[taken]] = partners[taken]

    def join(self, settled: Array) -> tuple[Array, Array, Array]:
        """Take the best edge of each `settled` group, unless a tie would make it close a loop."""
        (rows,) = np.nonzero(
            (self.best == self.least(self.best)[self.groups]) & settled[self.groups]
        )
        rows = rows[np.unique(self.groups[rows], return_index=True)[1]]
        ends = (self.groups[at].astype(np.int32) for at in (rows, self.partners[rows]))
        graph = sparse.csr_array((rows + 1.0, tuple(ends)), shape=(self.count, self.count))
        rows = csgraph.minimum_spanning_tree(graph).data.astype(np.int64) - 1
        self.count, merged = csgraph.connected_components(graph, directed=False)
        self.groups = merged[self.groups].astype(np.int64)
        return rows, self.partners[rows], self.best[rows]


def spanning_tree(index: Index, min_samples: int = 1, alpha: float = 1.0) -> Tree:
    """Single linkage, with squared heights.

    An edge costs its squared length over `alpha`, and no less than that from either end to its
    `min_samples`-th nearest row, itself included. That is HDBSCAN's mutual reachability.
    """
    forest, edges = _Forest(index, min_samples, alpha), [(np.zeros(0, np.int64),) * 3]
    while forest.count > 1:
        forest.read_lists()
        if forest.settled().mean() < SETTLED:
            forest.search()
        edges.append(forest.join(forest.settled()))
    first, second, squares = map(np.concatenate, zip(*edges, strict=True))
    return Tree.of(first, second, squares.astype(float))
