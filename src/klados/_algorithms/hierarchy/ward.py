"""Ward's linkage from centroids and sizes, in memory linear in the rows.

Each cluster lists its nearest few, with a floor under the cost of all the others. Merges never
lower a cost, so a list gives the true nearest until its best passes the floor. Only then, and only
when merging has stalled, are the centroids searched again.
"""

import numpy as np

from klados._algorithms.hierarchy.centroids import Centroids
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.nearest import (
    Cost,
    Search,
    nearest,
    without,
)
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import along, gather, overwrite, positions, put, take_rows

# Longer lists take longer to keep up, and spare searches.
LISTED = 12
# Merging has stalled once a round makes fewer merges than this share of the spent lists.
STALLED = 1 / 64


def ward_cost(squares: Array, own: Array, others: Array) -> Array:
    """SciPy's height, squared: twice the rise in the sum of squares."""
    return squares / (0.5 / own + 0.5 / others)


def ward_update(
    first: Array, second: Array, a: Array, b: Array, third: Array, cost: Array
) -> Array:
    """The cost from a cluster of size `third` to the merger of two, given its costs to those."""
    return ((a + third) * first + (b + third) * second - third * cost) / (a + b + third)


class Ward:
    def __init__(self, centroids: Centroids) -> None:
        place, n = place_of(centroids.means), centroids.means.shape[0]
        xp, shape = place.xp, (n, min(LISTED, n - 1))
        self._place, self._centroids = place, centroids
        #: The cluster that each row is in now.
        self._owners = place.arange(n)
        #: Each list's clusters, their costs, and the sizes that they had when those were measured.
        self._lists = [place.full(shape, 0, dtype) for dtype in (xp.int64, place.wide, place.wide)]
        self._floors = place.full(n, 0, place.wide)
        self._spent = np.ones(n, bool)

    def nearest(self, asked: Array, alive: Array, merged: int) -> tuple[Array, Array, Array]:
        place, xp, spent = self._place, self._place.xp, asked[self._spent[asked]]
        if merged < STALLED * len(spent):
            self._search(np.sort(spent), alive)
        asked = asked[~self._spent[asked]]
        at = place.receive(asked)
        listed, costs, _ = self._keep(
            at, self._measured(at, [take_rows(a, at) for a in self._lists])
        )
        picks, floors = xp.argmin(costs, axis=1, keepdims=True), take_rows(self._floors, at)
        best = along(costs, picks)[:, 0]
        partners = to_host(xp.where(best <= floors, along(listed, picks)[:, 0], -1))
        self._spent[asked] = partners < 0
        return asked, to_host(xp.minimum(best, floors)), partners

    def merge(self, kept: Array, gone: Array, costs: Array) -> None:
        place, xp, width = self._place, self._place.xp, self._lists[0].shape[1]
        self._spent[kept] = False
        kept, gone, costs = place.receive(kept), place.receive(gone), place.receive(costs)
        # An unlisted cluster would cost least if it were one row, at the floors of both parts.
        a, b = (take_rows(self._centroids.sizes, part) for part in (kept, gone))
        first, second = (take_rows(self._floors, part) for part in (kept, gone))
        floor = ward_update(first, second, a, b, 1, costs)
        self._centroids.merge(kept, gone, kept)
        moves = overwrite(place.arange(self._owners.shape[0]), gone, kept, 0)
        self._owners = take_rows(moves, self._owners)

        both = xp.concat([take_rows(self._lists[0], part) for part in (kept, gone)], axis=1)
        both = xp.sort(gather(self._owners, both), axis=1, stable=False)
        repeated = xp.concat([both[:, :1] < 0, both[:, 1:] == both[:, :-1]], axis=1)
        unknown = place.full(both.shape, 0, place.wide)
        lists = self._measured(kept, [xp.where(repeated, kept[:, None], both), unknown, unknown])
        order = xp.argsort(lists[1], axis=1, stable=False)
        self._keep(kept, [along(values, order[:, :width]) for values in lists])
        floor = xp.minimum(floor, along(lists[1], order[:, width : width + 1])[:, 0])
        self._floors = overwrite(self._floors, kept, floor, 0)

    def _measured(self, at: Array, lists: list[Array]) -> list[Array]:
        """The `lists` of the clusters `at`, with the entries that have grown measured again."""
        xp, centroids = self._place.xp, self._centroids
        listed = gather(self._owners, lists[0])
        sizes, own = gather(centroids.sizes, listed), listed == at[:, None]
        costs = xp.reshape(xp.where(own, xp.inf, lists[1]), (-1,))
        if (grown := positions((sizes != lists[2]) & ~own)).shape[0]:
            pairs = (
                take_rows(at, grown // listed.shape[1]),
                take_rows(xp.reshape(listed, (-1,)), grown),
            )
            squares = centroids.squares(pairs[0], pairs[1][:, None])[:, 0]
            costs = put(
                costs, grown, ward_cost(squares, *(take_rows(centroids.sizes, p) for p in pairs))
            )
        return [listed, xp.reshape(costs, listed.shape), sizes]

    def _keep(self, at: Array, lists: list[Array]) -> list[Array]:
        if at.shape[0]:
            self._lists = [
                overwrite(a, at, new, 0) for a, new in zip(self._lists, lists, strict=True)
            ]
        return lists

    def _search(self, spent: Array, alive: Array) -> None:
        place, xp, centroids = self._place, self._place.xp, self._centroids
        self._spent[spent] = False
        among = place.receive(np.searchsorted(alive, spent))
        at, alive = place.receive(spent), place.receive(alive)
        means, sizes = _rows(centroids.means, alive), take_rows(centroids.sizes, alive)
        alike = bool(xp.all(sizes == 1))
        search = Search(None if alike else Cost(ward_cost, take_rows(sizes, among), sizes))
        width, count = self._lists[0].shape[1], min(self._lists[0].shape[1] + 1, alive.shape[0])
        found = without(nearest(Index(means), _rows(means, among), count, search), among)
        # With few clusters left, a list holds them all and is filled up with its last.
        columns = place.receive(np.minimum(np.arange(width), count - 2))
        listed, costs = (
            xp.take(a, columns, axis=1) for a in (gather(alive, found.rows), found.costs)
        )
        self._keep(at, [listed, costs, gather(centroids.sizes, listed)])
        self._floors = overwrite(self._floors, at, costs[:, -1], 0)


def _rows(x: Array, ascending: Array) -> Array:
    """`take_rows`, with no copy if that is all of them."""
    return x if ascending.shape[0] == x.shape[0] else take_rows(x, ascending)
