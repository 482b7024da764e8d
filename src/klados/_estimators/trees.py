"""What the estimators that build a tree share: where they cut it, and how they show it."""

from typing import Any

import numpy as np

from klados._algorithms.hierarchy.diameters import narrow_merges
from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of, to_host
from klados._data.parameters import not_negative, whole_number
from klados._data.table import Table
from klados._estimators.base import Clusterer


class _TreeClusterer(Clusterer):
    """Subclasses supply `_tree`, and have the parameters below."""

    n_clusters: int | None
    distance_threshold: float | None
    max_diameter: float | None
    metric: str

    @property
    def linkage_matrix_(self) -> Any:
        """The whole tree as SciPy's matrix, in NumPy, for `scipy.cluster.hierarchy`."""
        self._require_fitted()
        return Tree(to_host(self.children_), to_host(self._heights).astype(float)).matrix

    def _tree(self, points: Array, metric: Metric, table: Table) -> Tree:
        raise NotImplementedError

    def _cut(self, tree: Any, allowed: Array, table: Table) -> Array:
        """The labels, from what `_tree` returned and the merges that the stop allows."""
        return tree.labels(allowed)

    def _fit(self, table: Table) -> None:
        metric, (stop, value) = Metric.named(self.metric), self._stop()
        points = metric.points(table.rows, type(self).__name__)
        place, n = place_of(points), points.shape[0]
        if stop == "n_clusters" and value > n:
            raise ValueError(f"X has n_samples={n}, fewer than n_clusters={value}. Ask for fewer.")
        tree = self._tree(points, metric, table)
        if stop == "n_clusters":
            allowed = np.arange(n - 1) < n - value
        elif stop == "distance_threshold":
            allowed = tree.heights < value
        else:
            allowed = narrow_merges(tree, points, metric, value)
        labels = self._cut(tree, allowed, table)
        self.labels_, self.children_ = place.receive(labels), place.receive(tree.children)
        self._heights = place.receive(tree.heights)
        self.distances_ = place.cast(self._heights, place.working(table.rows.dtype))
        self.n_clusters_, self.n_leaves_ = int(labels.max()) + 1, n
        self.coefficient_: float | None = tree.coefficient

    def _stop(self) -> tuple[str, float]:
        """The one rule for the cut, and its value."""
        names = ("n_clusters", "distance_threshold", "max_diameter")
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"Give only one of {', '.join(names)}, not {' and '.join(given)}.")
        if not given:
            return "n_clusters", 2
        check = whole_number if given[0] == "n_clusters" else not_negative
        return given[0], check(given[0], getattr(self, given[0]))
