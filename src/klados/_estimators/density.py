"""Clusters as dense regions, with the rows between them left as noise."""

from typing import Any, Self

import numpy as np

from klados._algorithms.dbscan import dbscan
from klados._algorithms.hdbscan import Selection, stable_clusters
from klados._algorithms.hierarchy.spanning import spanning_tree
from klados._algorithms.hierarchy.tree import Tree
from klados._algorithms.neighbours.metric import Metric
from klados._data.parameters import not_negative, one_of, positive, whole_number
from klados._data.table import Table
from klados._estimators.base import Clusterer


class DBSCAN(Clusterer):
    """Join rows that have many others close by, in memory linear in the rows.

    `klados.plot.k_distance` helps to choose `eps`.

    Parameters
    ----------
    eps : float, default=0.5
        Rows at this distance or less are neighbours.
    min_samples : int, default=5
        A row with this many neighbours, itself included, is a core row.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
    algorithm, leaf_size, n_jobs
        Have no effect. There is one exact index, which uses the threads that the library may.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise. A border row that touches several clusters joins the one numbered lowest.
    core_sample_indices_ : array of shape (n_core_samples,)
    components_ : array of shape (n_core_samples, n_features)
        The core rows.

    Examples
    --------
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0.0], [1.0], [5.0], [5.5], [9.0]])
    array([ 0,  0,  1,  1, -1])
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. A row counts towards `min_samples` by its weight."""
        self.fit_predict(X, sample_weight=sample_weight)
        return self

    def _fit(self, table: Table, sample_weight: Any = None) -> None:
        metric, place = Metric.named(self.metric), table.rows.place
        limit = metric.squared(positive("eps", self.eps))
        least, weights = whole_number("min_samples", self.min_samples), table.weights(sample_weight)
        found = dbscan(metric.index(table.rows, "DBSCAN"), limit, least, weights)
        self.labels_, self.core_sample_indices_ = found.labels, found.core_rows
        cores = table.rows.take(found.core_rows)
        self.components_ = place.cast(cores, place.working(cores.dtype))


class HDBSCAN(Clusterer):
    """Find the dense regions that last longest as the density is raised. It needs no `eps`.

    Parameters
    ----------
    min_cluster_size : int, default=5
    min_samples : int or None, default=None
        A row's density comes from its distance to this many rows, itself included. More gives
        more noise. `None` means `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part below this distance are kept together.
    max_cluster_size : int or None, default=None
        "eom" looks inside any cluster that is larger.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
    alpha : float, default=1.0
        Divides the distances between rows, but not those that give their densities.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The clusters with the greatest excess of mass, or the smallest ones.
    allow_single_cluster : bool, default=False
    algorithm, leaf_size, n_jobs, copy
        Have no effect. There is one exact index, and the input is never written to.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise. Clusters are numbered in the order of their first rows.
    probabilities_ : array of shape (n_samples,)
        How much of its cluster's life a row stays for, from 0 for noise to 1.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2], [40.0]]
    >>> HDBSCAN(min_cluster_size=3).fit_predict(X)
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        *,
        alpha: float = 1.0,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.alpha = alpha
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.copy = copy

    def _fit(self, table: Table) -> None:
        metric, rule, place = Metric.named(self.metric), self._selection(), table.rows.place
        given = rule.least_size if self.min_samples is None else self.min_samples
        least, index = whole_number("min_samples", given), metric.index(table.rows, "HDBSCAN")
        if index.n < max(2, least):
            raise ValueError(
                f"X has n_samples={index.n}, and HDBSCAN needs at least 2 and at least "
                f"min_samples={least}. Lower min_samples or min_cluster_size."
            )
        tree = spanning_tree(
            index, least, metric.squared(positive("alpha", self.alpha)) / metric.squared(1)
        )
        labels, strengths = stable_clusters(
            Tree(tree.children, metric.distances(tree.heights)), rule
        )
        self.labels_ = place.receive(labels)
        self.probabilities_ = place.receive(strengths, place.working(table.rows.dtype))

    def _selection(self) -> Selection:
        most, method = self.max_cluster_size, self.cluster_selection_method
        return Selection(
            least_size=whole_number("min_cluster_size", self.min_cluster_size, least=2),
            most_size=np.inf if most is None else whole_number("max_cluster_size", most),
            leaves=one_of("cluster_selection_method", method, ("eom", "leaf")) == "leaf",
            epsilon=not_negative("cluster_selection_epsilon", self.cluster_selection_epsilon),
            allow_single=bool(self.allow_single_cluster),
        )
