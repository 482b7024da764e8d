"""Merging all reciprocal nearest neighbours at once.

This gives the tree of the one-at-a-time method for any linkage under which a merged cluster is no
nearer to a third than the nearer of its parts was: complete, average and Ward, but not centroid.
"""

from typing import Protocol

import numpy as np

from klados._backend.place import Array
from klados._data.progress import advance


class Clusters(Protocol):
    """A linkage's clusters, each known by one of its rows. All arrays here are on the host."""

    def nearest(self, asked: Array, alive: Array, merged: int) -> tuple[Array, Array, Array]:
        """Some of the clusters `asked`, their least costs to merge, and their partners in that.

        `asked` is in order of need, and the last round made `merged` merges. If it made none, the
        first must be answered. Otherwise a partner may be -1, with a lower bound as the cost.
        """

    def merge(self, kept: Array, gone: Array, costs: Array) -> None: ...


def merge_reciprocal(clusters: Clusters, n: int) -> tuple[Array, Array, Array]:
    """A row from each side of every merge, and its cost."""
    costs, partners, alive = np.zeros(n), np.full(n, -1), np.arange(n)
    # Ties are settled in a random order, since a sorted one would merge a lattice pair by pair.
    ranks, merges, merged = np.random.default_rng(0).permutation(n), [], 0
    while len(alive) > 1:
        asked = alive[partners[alive] < 0]
        if len(asked):
            at, least, found = clusters.nearest(asked[np.argsort(costs[asked])], alive, merged)
            costs[at], partners[at] = least, found
        kept = alive[(partners[alive] >= 0) & (costs[alive] <= costs[partners[alive]])]
        claims = np.full(n, n)
        claims[kept] = ranks[kept]
        np.minimum.at(claims, partners[kept], ranks[kept])
        kept = kept[(claims[kept] == ranks[kept]) & (claims[partners[kept]] == ranks[kept])]
        if merged := len(kept):
            gone, changed = partners[kept], np.zeros(n, bool)
            merges.append((kept, gone, costs[kept]))
            clusters.merge(*merges[-1])
            changed[gone] = True
            alive = alive[~changed[alive]]
            changed[kept] = True
            partners[alive[changed[partners[alive]]]] = -1
            advance(merged)
    kept, gone, costs = map(np.concatenate, zip(*merges, strict=True))
    return kept, gone, costs
