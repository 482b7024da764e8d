"""HDBSCAN's clusters, picked on the host from the single-linkage tree of mutual reachability.

A level is one over a distance, so it rises with the density.
"""

from dataclasses import dataclass

import numpy as np

from klados._algorithms.hierarchy.tree import Tree, by_first_row
from klados._backend.place import Array


@dataclass(frozen=True)
class Selection:
    least_size: int
    most_size: float
    #: Whether to take the leaves, instead of the clusters that last longest.
    leaves: bool
    #: Clusters that part below this distance are kept together.
    epsilon: float
    allow_single: bool


@dataclass(frozen=True)
class _Condensed:
    """The splits that leave two large parts. Cluster 0 is the root, and parents come first."""

    parents: Array
    births: Array
    sizes: Array
    #: For each row, the last cluster that it is in, and the level at which it drops out.
    homes: Array
    levels: Array

    def stabilities(self) -> Array:
        count, parents = len(self.parents), self.parents[1:]
        rows = np.bincount(self.homes, self.levels - self.births[self.homes], count)
        lives = self.sizes[1:] * (self.births[1:] - self.births[parents])
        return rows + np.bincount(parents, lives, count)

    def deaths(self) -> Array:
        """The last finite level at which each cluster loses a row or splits."""
        deaths = self.births.copy()
        np.maximum.at(deaths, self.homes, np.where(self.levels < np.inf, self.levels, 0))
        np.maximum.at(deaths, self.parents[1:], self.births[1:])
        return deaths


def _condense(tree: Tree, least: int) -> _Condensed:
    n, sizes = tree.n, tree.sizes.tolist()
    homes, dropped = [0] * (2 * n - 1), [-1.0] * (2 * n - 1)
    clusters = [(0, 0.0, n)]
    merges = zip(tree.children.tolist(), (1 / tree.heights).tolist(), strict=True)
    for node, (children, level) in reversed(list(enumerate(merges, start=n))):
        # Equal rows part at an infinite level and in no meaningful order, so that is no split.
        splits = level < np.inf and min(sizes[child] for child in children) >= least
        for child in children:
            homes[child], dropped[child] = homes[node], dropped[node]
            if splits:
                homes[child] = len(clusters)
                clusters.append((homes[node], level, sizes[child]))
            elif sizes[child] < least and dropped[node] < 0:
                dropped[child] = level
    parents, births, counts = map(np.array, zip(*clusters, strict=True))
    return _Condensed(parents, births, counts, np.array(homes[:n]), np.array(dropped[:n]))


def _chosen(tree: _Condensed, rule: Selection) -> Array:
    """Clusters to keep. Where one is inside another, the outer counts."""
    count = len(tree.parents)
    if rule.leaves:
        chosen = np.bincount(tree.parents[1:], minlength=count) == 0
    else:
        chosen, own, below = np.zeros(count, bool), tree.stabilities(), np.zeros(count)
        for at in range(count - 1, -1, -1):
            chosen[at] = own[at] >= below[at] and tree.sizes[at] <= rule.most_size
            below[tree.parents[at]] += own[at] if chosen[at] else below[at]
    chosen[0] &= rule.allow_single
    for at in range(count - 1, 0, -1):
        if chosen[at] and tree.births[at] * rule.epsilon > 1:
            chosen[tree.parents[at]] |= tree.parents[at] > 0 or rule.allow_single
    return chosen


def stable_clusters(tree: Tree, rule: Selection) -> tuple[Array, Array]:
    """Each row's cluster, with -1 for noise, and the strength of its membership."""
    condensed = _condense(tree, rule.least_size)
    chosen, owners = _chosen(condensed, rule), np.full(len(condensed.parents), -1)
    for at, parent in enumerate(condensed.parents):
        owners[at] = at if chosen[at] and owners[parent] < 0 else owners[parent]
    owners, levels, deaths = owners[condensed.homes], condensed.levels, condensed.deaths()
    if chosen[0]:  # The root has every row, so it keeps only those that stay to its end.
        owners[levels < (1 / rule.epsilon if rule.epsilon else deaths[0])] = -1
    found = owners >= 0
    labels = np.full(tree.n, -1)
    labels[found] = by_first_row(owners[found])
    return labels, np.where(found, np.minimum(levels / deaths[owners], 1.0), 0.0)
