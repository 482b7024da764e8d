"""Centroid linkage, in memory linear in the rows.

A merged cluster can be nearer to a third than its parts were, so merges must be made in order of
cost. Clusters are kept in order of birth, and each knows its nearest among the older ones: a merge
then changes no one else's cost, except to leave it as a lower bound. Each round tries a run of the
cheapest merges, and keeps those that no cluster born earlier in the run undercuts.
"""

import numpy as np

from klados._algorithms.hierarchy.centroids import Centroids
from klados._algorithms.neighbours.nearest import cheapest_first
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import lowest, product, squared_norms, take_rows
from klados._backend.threads import ordered_map
from klados._data.progress import advance
from klados._math.distances import epsilon

# The room for new clusters, as a share of those alive. The dead are cleared away when it is full.
ROOM = 1 / 8
# Clusters whose bounds are renewed together, at the least.
RENEWED = 8
NEVER = np.iinfo(np.int64).max


class _Generations:
    """The clusters in order of birth, with spare places after them."""

    def __init__(self, centroids: Centroids) -> None:
        n = self.born = centroids.means.shape[0]
        self.place, self.centroids = place_of(centroids.means), centroids
        #: A row of each cluster, and the place of the cluster that it was merged into.
        self.rows, self.deaths = np.arange(n), np.full(n, NEVER)
        self.costs, self.partners = np.zeros(n), np.zeros(n, np.int64)
        self.make_room()
        self.renew(np.arange(n))

    def make_room(self) -> None:
        (alive,) = np.nonzero(self.deaths[: self.born] == NEVER)
        places = np.full(len(self.deaths) + 1, -1)
        places[alive], self.born = np.arange(len(alive)), len(alive)
        kept = np.r_[alive, np.zeros(int(ROOM * len(alive)) + 16, np.int64)]
        at, old = self.place.receive(kept), self.centroids
        self.centroids = Centroids(take_rows(old.means, at), take_rows(old.sizes, at))
        self._norms = squared_norms(self.centroids.means)
        self.rows, self.deaths, self.costs = (
            self.rows[kept],
            np.full(len(kept), NEVER),
            self.costs[kept],
        )
        self.partners = places[self.partners[kept]]

    def renew(self, asked: Array, *, at_birth: bool = False) -> None:
        """Find the nearest older cluster of each of the ascending `asked`, now or at its birth."""
        place, xp, means = self.place, self.place.xp, self.centroids.means
        deaths = place.receive(self.deaths)
        shrink = 1 - (means.shape[1] + 16) * epsilon(means)  # So that rounding lowers a bound.

        def find(part: Array) -> None:
            at, older, count = place.receive(part), max(1, int(part[-1])), 2
            bounds = product(-2 * take_rows(means, at), means[:older, :].T)
            bounds += shrink * self._norms[:older]
            now = at[:, None] if at_birth else NEVER - 1
            seen = (place.arange(older) < at[:, None]) & (deaths[:older] > now)
            bounds, own = xp.where(seen, bounds, xp.inf), shrink * take_rows(self._norms, at)
            while True:
                kept, others = lowest(bounds, min(count, older))
                squares = xp.where(kept < xp.inf, self.centroids.squares(at, others), xp.inf)
                costs, partners = (a[:, 0] for a in cheapest_first(squares, others, 1))
                if count >= older or bool(
                    xp.all(costs <= (own + xp.max(kept, axis=1)) * (1 + 1e-9))
                ):
                    break
                count *= 8
            self.costs[part], self.partners[part] = to_host(costs), to_host(partners)

        most = max(32, place.block_elements // self.born)
        list(ordered_map(place, find, [asked[at] for at in tiles(len(asked), most)]))

    def cheapest(self, count: int) -> Array:
        """Up to `count` clusters whose merges come next, unless a newborn one undercuts them."""
        while True:
            costs = self.costs[: self.born]
            queue = np.argpartition(costs, min(count + RENEWED, self.born) - 1)[: count + RENEWED]
            queue = queue[np.argsort(costs[queue])]
            queue = queue[costs[queue] < np.inf]
            stale = (self.partners[queue] < 0) | (self.deaths[self.partners[queue]] != NEVER)
            if not stale[: (count + 1) // 2].any():
                break
            self.renew(np.sort(queue[stale]))
        run: list[int] = []
        taken: set[int] = set()
        for own, partner, late in zip(
            queue.tolist(), self.partners[queue].tolist(), stale, strict=True
        ):
            if own in taken:
                continue
            if late or partner in taken or len(run) == count:
                break
            run.append(own)
            taken |= {own, partner}
        return np.array(run)

    def merge(self, first: Array) -> tuple[Array, Array, Array]:
        """Merge as many of `first` with their partners as is exact."""
        place, second, start = self.place, self.partners[first], self.born
        new = np.arange(start, start + len(first))
        self.centroids.merge(*map(place.receive, (first, second, new)))
        span = slice(start, start + len(first))
        self._norms[span] = squared_norms(self.centroids.means[span, :])
        self.deaths[first], self.deaths[second], self.rows[new] = new, new, self.rows[first]
        self.renew(new, at_birth=True)
        undercut = np.minimum.accumulate(self.costs[new])[:-1] < self.costs[first[1:]]
        made = 1 + np.count_nonzero(~np.logical_or.accumulate(undercut))
        self.deaths[first[made:]] = self.deaths[second[made:]] = NEVER
        first, second, costs = first[:made], second[:made], self.costs[first[:made]]
        self.costs[first] = self.costs[second] = np.inf
        self.born += made
        return self.rows[first], self.rows[second], costs


def merge_centroids(centroids: Centroids) -> tuple[Array, Array, Array]:
    """A row from each side of every merge, and its squared distance, in the order of merging."""
    clusters, merges, tried = _Generations(centroids), [], 1
    left = clusters.born - 1
    while left:
        if clusters.born == len(clusters.rows):
            clusters.make_room()
        merges.append(
            clusters.merge(clusters.cheapest(min(tried, len(clusters.rows) - clusters.born)))
        )
        made = len(merges[-1][0])
        left, tried = left - made, made + max(1, made // 2)
        advance(made)
    first, second, costs = map(np.concatenate, zip(*merges, strict=True))
    return first, second, costs
