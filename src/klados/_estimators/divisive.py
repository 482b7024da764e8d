"""Hierarchical clustering from the top down."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from klados._algorithms.hierarchy import diana, rules
from klados._algorithms.hierarchy.bisecting import Bisector
from klados._algorithms.hierarchy.division import Division, Splits, Stack, divide_rows
from klados._algorithms.hierarchy.monothetic import split_by_a_column
from klados._algorithms.neighbours.metric import METRICS, Metric
from klados._backend.place import Array
from klados._data.parameters import one_of
from klados._data.table import Table
from klados._estimators.trees import _TreeClusterer

#: The metrics that each method takes.
METHODS = {
    "bisecting": ("euclidean", "sqeuclidean", "cosine"),
    "diana": METRICS,
    "monothetic": ("euclidean",),
}
# Up to this many rows the whole tree takes only milliseconds, so it is built by default.
SMALL = 1000


class DivisiveClustering(_TreeClusterer):
    """Start with all rows in one cluster, and split clusters in two, the highest in the tree first.

    No method is random, and none parts identical rows.

    Parameters
    ----------
    n_clusters : int or None, default=None
        Give at most one of this, `distance_threshold` and `max_diameter`. With none, it is 2.
    method : {"bisecting", "diana", "monothetic"}, default="bisecting"
        "bisecting" splits by k-means with two centres. "monothetic" cuts one column at a time, so
        that each cluster has a rule. For both, a node's height is Ward's: the root of twice the
        inertia that its split removes, but never more than its parent's. "diana" is Kaufman and
        Rousseeuw's splinter method, for up to 15,000 rows, and its heights are diameters.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
        "manhattan" needs `method="diana"`, and "monothetic" takes only "euclidean".
    distance_threshold : float or None, default=None
        Split every node of this height or more.
    max_diameter : float or None, default=None
        Split every cluster in which two rows are further apart than this.
    compute_full_tree : bool or "auto", default="auto"
        Whether to go on splitting below the cut. That changes no label. "auto" does so for up to
        1,000 rows. "diana" and `max_diameter` always build the whole tree.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters are numbered in the order of their first rows.
    n_clusters_, n_leaves_ : int
    children_ : array of shape (n_samples - 1, 2)
        The splits as merges, from the lowest up. Merge i makes node `n_samples + i`.
    distances_ : array of shape (n_samples - 1,)
        The height of each.
    linkage_matrix_ : NumPy array of shape (n_samples - 1, 4)
    full_tree_ : bool
        If false, the rows of each cluster that was not split are joined at height 0.
    coefficient_ : float or None
        The divisive coefficient, near 1 for clear structure. It needs the whole tree.
    rules_ : tuple of str
        For "monothetic": the condition that each cluster's rows meet, and no other row does.

    Examples
    --------
    >>> X = [[1.0, 5.0], [2.0, 5.0], [9.0, 1.0], [9.0, 8.0]]
    >>> DivisiveClustering(2).fit_predict(X)
    array([0, 0, 1, 1])
    >>> DivisiveClustering(3, method="monothetic").fit(X).rules_
    ('x0 <= 6', 'x0 > 6 and x1 <= 4', 'x0 > 6 and x1 > 4')
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "bisecting",
        metric: str = "euclidean",
        distance_threshold: float | None = None,
        max_diameter: float | None = None,
        compute_full_tree: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.distance_threshold = distance_threshold
        self.max_diameter = max_diameter
        self.compute_full_tree = compute_full_tree

    def _has_rules(self) -> bool:
        if self.method != "monothetic":
            raise AttributeError("Only method='monothetic' has rules to label new rows with.")
        return True

    @available_if(_has_rules)  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        """The cluster whose rule each row meets. Only `method="monothetic"` has this."""
        with self._using(X) as table:
            if not hasattr(self, "rules_"):
                raise ValueError("This model was fitted with another method. Call fit again.")
            return table.vector(rules.answer(table.rows, self._questions), "cluster")

    def _fit(self, table: Table) -> None:
        metrics, n = METHODS[one_of("method", self.method, METHODS)], table.rows.n
        if Metric.named(self.metric).name not in metrics:
            raise ValueError(
                f"method={self.method!r} takes metric {' or '.join(map(repr, metrics))}, not "
                f"{self.metric!r}. method='diana' takes every metric."
            )
        if self.method == "diana" and n > diana.MOST_ROWS:
            raise ValueError(
                f"X has {n:,} rows, and method='diana' takes at most {diana.MOST_ROWS:,}, since it "
                "holds the distance between every two. Use method='bisecting', or a sample."
            )
        whole = self._builds_whole(n)
        super()._fit(table)
        self.full_tree_ = whole
        if not whole:
            self.coefficient_ = None

    def _builds_whole(self, n: int) -> bool:
        asked = self.compute_full_tree
        if not isinstance(asked, bool | np.bool_) and asked != "auto":
            raise ValueError(f"compute_full_tree must be True, False or 'auto', not {asked!r}.")
        needed = self.method == "diana" or self.max_diameter is not None
        return needed or (n <= SMALL if asked == "auto" else bool(asked))

    def _tree(self, points: Array, metric: Metric, table: Table) -> Division:
        (n, d), (stop, value) = points.shape, self._stop()
        rule: Callable[[Stack], Splits]
        if self.method == "diana":
            rule, d = diana.Splinterer(points, metric), 1
        elif self.method == "bisecting":
            rule = Bisector(points, metric)
        else:
            rule = partial(split_by_a_column, points)
        divide = partial(divide_rows, table.rows.place, (n, d), rule)
        if self._builds_whole(n):
            return divide()
        return divide(count=int(value) - 1) if stop == "n_clusters" else divide(floor=value)

    def _cut(self, tree: Division, allowed: Array, table: Table) -> Array:
        allowed = allowed | (tree.heights == 0)
        labels, (stop, value) = tree.labels(allowed), self._stop()
        if stop == "n_clusters" and (found := int(labels.max()) + 1) < value:
            warnings.warn(
                f"Only {found} rows of X differ, so there are {found} clusters and not {value}.",
                ConvergenceWarning,
                stacklevel=6,
            )
        self.__dict__.pop("rules_", None)
        self._questions: tuple[rules.Question, ...] = ()
        if self.method == "monothetic":
            columns = table.columns or range(table.rows.d)
            names = [name if isinstance(name, str) else f"x{name}" for name in columns]
            self._questions = rules.questions(tree, ~tree.made(allowed), labels, table.rows.place)
            self.rules_ = rules.rules(self._questions, names)
        return labels
