"""Hierarchical clustering from the bottom up."""

from typing import Any

from klados._algorithms.hierarchy.agglomerative import LINKAGES, agglomerate
from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array
from klados._backend.threads import own_threads
from klados._data.parameters import one_of
from klados._data.table import Table, read_table
from klados._estimators.base import working_on
from klados._estimators.trees import _TreeClusterer


def linkage(X: Any, method: str = "single", metric: str = "euclidean") -> Any:
    """The tree of merges as SciPy's linkage matrix, in the widest float on the device of `X`.

    Row i has the two nodes that merge into node `n_samples + i`, their distance, and the number of
    rows under them. `X` holds rows, not distances. See `AgglomerativeClustering` for the methods.

    Examples
    --------
    >>> linkage([[0.0], [1.0], [5.0]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    method, measure = one_of("method", method, LINKAGES), Metric.named(metric)
    with working_on(read_table(X), "linkage") as table, own_threads(place := table.rows.place):
        return place.receive(
            agglomerate(measure.points(table.rows, "linkage"), method, measure).matrix
        )


class AgglomerativeClustering(_TreeClusterer):
    """Merge the two nearest clusters again and again, and cut the tree that this makes.

    Parameters
    ----------
    n_clusters : int or None, default=None
        How many clusters to cut the tree into. With no other rule for the cut, it is 2.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
        Ward and centroid are about means, so they do not take "manhattan". For "cosine" they work
        on the rows' directions, and their heights are in units of 1 - cos.
    linkage : {"ward", "single", "complete", "average", "centroid"}, default="ward"
        The distance between two clusters: by the rise in the sum of squares, or between their
        nearest rows, furthest rows, rows on average, or means. Complete and average hold all pairs
        of rows, and take at most 32,000 different ones. The others need memory linear in the rows.
    distance_threshold : float or None, default=None
        Cut the tree so that every merge made is below this distance.
    max_diameter : float or None, default=None
        Cut the tree so that no two rows of a cluster are further apart than this.
    compute_full_tree, compute_distances : default="auto", True
        Have no effect, since the whole tree and its distances are always kept.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters are numbered in the order of their first rows.
    children_ : array of shape (n_samples - 1, 2)
        The nodes that merge into node `n_samples + i`. Nodes below `n_samples` are rows.
    distances_ : array of shape (n_samples - 1,)
        The height of each merge. With the centroid linkage, heights can go down.
    linkage_matrix_ : NumPy array of shape (n_samples - 1, 4)
    coefficient_ : float
        Kaufman and Rousseeuw's agglomerative coefficient: near 1 for strong clusters.
    n_clusters_, n_leaves_ : int

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [9.0]]
    >>> AgglomerativeClustering(2).fit_predict(X)
    array([0, 0, 0, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        max_diameter: float | None = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.max_diameter = max_diameter
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances

    def _tree(self, points: Array, metric: Metric, table: Table) -> Tree:
        return agglomerate(points, one_of("linkage", self.linkage, LINKAGES), metric)
