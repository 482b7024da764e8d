"""Searches for the nearest rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from klados._algorithms.neighbours.approximate import approximate
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.metric import Metric
from klados._algorithms.neighbours.nearest import Neighbours, nearest, without
from klados._algorithms.neighbours.within import within
from klados._backend.place import Array, Place, place_of, to_host
from klados._backend.primitives import label_counts, select, take_rows
from klados._backend.threads import own_threads
from klados._data.arrays import as_array
from klados._data.parameters import generator, not_negative, one_of, positive, whole_number
from klados._data.table import Table, read_table
from klados._estimators.base import Estimator, working_on


class Approximate(NamedTuple):
    distances: Any
    indices: Any
    #: The share of the true neighbours that were found, measured on 256 of the queries.
    recall: float


class _Searcher(Estimator):
    """An estimator that keeps its rows, to search them. Subclasses have a `metric`."""

    metric: str
    _unsaved = ("_index",)
    _index: Index | None = None

    def _keep(self, index: Index, metric: Metric) -> None:
        self._index, self._points, self._metric = index, index.points, metric.name

    def _index_in(self, place: Place) -> Index:
        if self._index is None or self._index.place is not place:
            self._index = Index(place.receive(self._points), manhattan=self._metric == "manhattan")
        return self._index

    def _queries(self, table: Table) -> Array:
        return Metric(self._metric).points(table.rows, type(self).__name__)

    def __getstate__(self) -> Any:
        return {name: item for name, item in super().__getstate__().items() if name != "_index"}


class NearestNeighbors(_Searcher):
    """Exact searches for the nearest rows, or for those within a radius, in bounded memory.

    Every search takes the queries `X`. Without them it searches for each fitted row, which is then
    not its own neighbour. Among rows at equal distance the choice is arbitrary. The model keeps
    the fitted array itself, so do not change that afterwards.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
    algorithm, leaf_size, n_jobs
        Have no effect. There is one exact index, which uses the threads that the library may.

    Attributes
    ----------
    n_samples_fit_ : int

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0.0], [3.0], [10.0]]).kneighbors([[2.0]])
    (array([[1., 2.]]), array([[1, 0]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        metric: str = "euclidean",
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.metric = metric
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        with self._fitting(X) as table, own_threads(table.rows.place):
            metric = Metric.named(self.metric)
            self._keep(metric.index(table.rows, type(self).__name__), metric)
            self.n_samples_fit_ = table.rows.n
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each query's nearest rows, nearest first."""
        count = self._count(n_neighbors, X is None)
        with self._searching(X) as (table, index, queries):
            found = self._dressed(nearest(index, queries, count), table, X is None)
        return found if return_distance else found[1]

    def approximate_kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        *,
        recall: float = 0.95,
        random_state: Any = 0,
    ) -> Approximate:
        """`kneighbors`, several times faster for many queries in many dimensions.

        It aims to find the share `recall` of the true neighbours, and returns `distances`,
        `indices` and the `recall` that it measured. The distances are exact for the rows found.
        """
        count, rng = self._count(n_neighbors, X is None), generator(random_state)
        if positive("recall", recall) >= 1:
            raise ValueError(f"recall must be below 1, not {recall}. For all, use kneighbors.")
        with self._searching(X) as (table, index, queries):
            found, measured = approximate(index, queries, count, recall, rng)
            return Approximate(*self._dressed(found, table, X is None), measured)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """The distances and indices of the rows within `radius` of each query, nearest first.

        Each is a NumPy array of objects, with one array on the queries' device for each query.
        """
        *columns, ends = self._within(X, radius)
        found = [
            np.fromiter((column[start:stop] for start, stop in pairwise(ends)), object)
            for column in columns
        ]
        return tuple(found) if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a SciPy matrix on the host, of ones or with `mode="distance"`."""
        distances, indices = (to_host(as_array(a)) for a in self.kneighbors(X, n_neighbors))
        ends = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), ends, mode)

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity"
    ) -> Any:
        """`radius_neighbors` as a SciPy matrix on the host, of ones or with `mode="distance"`."""
        distances, indices, ends = self._within(X, radius)
        return self._graph(to_host(distances), to_host(indices), ends, mode)

    def _graph(self, distances: Array, indices: Array, ends: Any, mode: str) -> Any:
        ones = one_of("mode", mode, ("connectivity", "distance")) == "connectivity"
        entries = np.ones_like(distances) if ones else distances
        return sparse.csr_matrix((entries, indices, ends), (len(ends) - 1, self.n_samples_fit_))

    @contextmanager
    def _searching(self, X: Any) -> Iterator[tuple[Table, Index, Array]]:
        self._require_fitted()
        own = X is None
        setting = (
            working_on(read_table(self._points), "NearestNeighbors") if own else self._using(X)
        )
        with setting as table, own_threads(table.rows.place):
            index = self._index_in(table.rows.place)
            yield table, index, index.points if own else self._queries(table)

    def _count(self, n_neighbors: int | None, own: bool) -> int:
        self._require_fitted()
        wanted = whole_number(
            "n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors
        )
        if wanted + own > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={wanted}, but only {self.n_samples_fit_ - own} "
                f"{'other ' if own else ''}rows were fitted. Ask for fewer."
            )
        return wanted + own

    def _distances(self, squares: Array, table: Table) -> Array:
        place = table.rows.place
        return place.cast(Metric(self._metric).distances(squares), place.working(table.rows.dtype))

    def _dressed(self, found: Neighbours, table: Table, own: bool) -> tuple[Any, Any]:
        if own:
            found = without(found, place_of(found.rows).arange(self.n_samples_fit_))
        names = [f"neighbor{rank}" for rank in range(found.rows.shape[1])]
        return table.matrix(self._distances(found.costs, table), names), table.matrix(
            found.rows, names
        )

    def _within(self, X: Any, radius: float | None) -> tuple[Array, Array, list[int]]:
        """The distances and indices for all queries end to end, and where each query's begin."""
        radius = not_negative("radius", self.radius if radius is None else radius)
        with self._searching(X) as (table, index, queries):
            xp = index.place.xp
            own, rows, squares = within(index, queries, Metric(self._metric).squared(radius))
            if X is None:
                own, rows, squares = select(own != rows, own, rows, squares)
            order = xp.argsort(squares, stable=False)
            order = take_rows(order, xp.argsort(take_rows(own, order), stable=True))
            ends = [0, *to_host(label_counts(own, queries.shape[0])).cumsum().tolist()]
            return self._distances(take_rows(squares, order), table), take_rows(rows, order), ends
