"""Maps that keep neighbours together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from klados._algorithms.maps import starts
from klados._algorithms.maps.graph import Graph
from klados._algorithms.maps.tsne import Tsne, divergence
from klados._algorithms.maps.umap import Umap
from klados._algorithms.neighbours.approximate import approximate
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.metric import Metric
from klados._algorithms.neighbours.nearest import Neighbours, nearest, without
from klados._backend.place import Array
from klados._backend.primitives import row_major, take_rows
from klados._backend.threads import own_threads
from klados._data.parameters import generator, not_negative, one_of, positive, whole_number
from klados._data.table import Table, read_table
from klados._estimators.base import Transformer
from klados._estimators.neighbours import _Searcher

# The multiply-adds on one CPU core up to which `neighbors="auto"` searches exactly: a few seconds.
EXACT_WORK = 2e11
RECALL = 0.95
# t-SNE sums over all pairs in three dimensions and more, so there it takes at most this many rows.
MOST_SOLID_ROWS = 20_000


class _Map(_Searcher, Transformer):
    """Neighbours, affinities, a start and an optimiser. Subclasses supply `_method`."""

    n_components: int
    init: Any
    neighbors: str
    random_state: Any

    def fit_transform(self, X: Any, y: None = None, **fit_parameters: Any) -> Any:
        """`fit`, and return `embedding_` as the kind of array or frame that `X` is."""
        with self._fitting(X) as table:
            self._fit(table, **fit_parameters)
            return self._dressed(self.embedding_, table)

    def _method(self, n: int, metric: Metric) -> Tsne | Umap:
        raise NotImplementedError

    def _fit(self, table: Table) -> None:
        with own_threads(table.rows.place):
            self._arrange(table)

    def _arrange(self, table: Table) -> tuple[Graph, Array]:
        place, rng = table.rows.place, generator(self.random_state)
        one_of("neighbors", self.neighbors, ("auto", "exact", "approximate"))
        axes, metric = whole_number("n_components", self.n_components), Metric.named(self.metric)
        index = metric.index(table.rows, type(self).__name__)
        if index.n < 2:
            raise ValueError("X has 1 sample, and a map needs at least 2.")
        method, init = self._method(index.n, metric), self._init(index.n, axes)
        found, recall = self._neighbours(index, method.neighbours + 1, rng)
        found = without(found, place.arange(index.n))
        graph = Graph.mutual(found.rows, method.weights(found.costs), method.join)
        del found
        layout = self._start(init, index, graph, axes, rng)
        layout = starts.scaled(layout, method.start_deviation, rng)
        layout = method.arrange(graph, row_major(layout), rng)
        self.embedding_ = row_major(place.cast(layout.T, place.working(table.rows.dtype)))
        self.neighbor_recall_, self._seed = recall, int(rng.integers(2**31))
        # Kept last, so that a fit that fails or is stopped leaves the map before it whole.
        self._keep(index, metric)
        return graph, layout

    def _neighbours(
        self, index: Index, count: int, rng: np.random.Generator
    ) -> tuple[Neighbours, float]:
        quick = index.n**2 * (index.d + 30) < EXACT_WORK * index.place.pace
        if self.neighbors == "exact" or (self.neighbors == "auto" and quick):
            return nearest(index, index.points, count), 1.0
        return approximate(index, index.points, count, RECALL, rng)

    def _init(self, n: int, axes: int) -> Any:
        """The checked `init`: a name or an array."""
        if isinstance(self.init, str):
            return one_of("init", self.init, ("pca", "spectral", "random"))
        given = read_table(self.init).rows.whole()
        if tuple(given.shape) != (n, axes):
            raise ValueError(f"init must have shape {n, axes}, not {tuple(given.shape)}.")
        return given

    def _start(
        self, init: Any, index: Index, graph: Graph, axes: int, rng: np.random.Generator
    ) -> Array:
        place = index.place
        if not isinstance(init, str):
            return place.receive(init, place.wide).T
        if init == "random":
            return place.receive(rng.normal(size=(axes, index.n)))
        if init == "spectral":
            return starts.spectral(graph, axes, rng)
        return starts.principal(index.points, axes, rng)

    def _output(self, table: Table) -> Any:
        """Each new row starts on its nearest fitted row, and settles in the fixed map."""
        place, xp = table.rows.place, table.rows.place.xp
        with own_threads(place):
            index, mapped = self._index_in(place), place.receive(self.embedding_)
            method = self._method(index.n, Metric(self._metric))
            found = nearest(index, self._queries(table), method.neighbours)
            graph = Graph.directed(found.rows, method.weights(found.costs))
            start = take_rows(mapped, found.rows[:, 0])
            layout, fixed = (row_major(place.cast(a.T, xp.float32)) for a in (start, mapped))
            layout = method.settle(graph, layout, fixed, np.random.default_rng(self._seed))
        known = found.costs[:, :1] == 0
        return self._dressed(xp.where(known, start, place.cast(layout.T, start.dtype)), table)

    def _dressed(self, values: Array, table: Table) -> Any:
        values = table.rows.place.xp.astype(values, table.output_type)
        return table.matrix(values, self._numbered(values.shape[1]))

    def _names_out(self, names_in: Sequence[Any]) -> Sequence[Any]:
        return self._numbered(self.embedding_.shape[1])


class TSNE(_Map):
    """A map in which each row stays near its neighbours, by t-distributed neighbour embedding.

    `transform` places new rows in the fitted map, which stays as it is. A fitted row gets its own
    place. For that the model keeps the fitted array itself, so do not change it afterwards.

    Parameters
    ----------
    n_components : int, default=2
        With 3 or more, each step takes quadratic time, and X may have at most 20,000 rows.
    perplexity : float, default=30.0
        About how many neighbours each row has. It is lowered to a third of the other rows.
    early_exaggeration : float, default=12.0
        How much harder neighbours pull in the first third of the steps, or the first 250.
    learning_rate : float or "auto", default="auto"
        "auto" is `n_samples / 4` over the exaggeration in force.
    max_iter : int, default=750
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
    init : {"pca", "spectral", "random"} or array of shape (n_samples, n_components), default="pca"
        Only its shape counts, since it is scaled to a small size.
    neighbors : {"auto", "exact", "approximate"}, default="auto"
        "auto" is exact where that takes a few seconds at most.
    verbose : bool, default=False
        Whether to show progress at once, even where output is not interactive.
    random_state : int, Generator or None, default=None
    n_jobs
        Has no effect. The threads are those that the array library may use.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    neighbor_recall_ : float
        The share of the true neighbours that the map rests on, measured on 256 rows. 1 if exact.
    kl_divergence_, perplexity_ : float
    n_iter_ : int

    Examples
    --------
    >>> TSNE(random_state=0).fit_transform(np.eye(10)).shape
    (10, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        metric: str = "euclidean",
        init: Any = "pca",
        neighbors: str = "auto",
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.metric = metric
        self.init = init
        self.neighbors = neighbors
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _method(self, n: int, metric: Metric) -> Tsne:
        if self.n_components > 2 and n > MOST_SOLID_ROWS:
            raise ValueError(
                f"With n_components above 2, TSNE takes at most {MOST_SOLID_ROWS:,} rows, and X "
                f"has {n:,}. Use 2 components, or klados.UMAP."
            )
        rate = self.learning_rate
        return Tsne(
            perplexity=min(positive("perplexity", self.perplexity), (n - 1) / 3),
            exaggeration=positive("early_exaggeration", self.early_exaggeration),
            learning_rate=None if rate == "auto" else positive("learning_rate", rate),
            steps=whole_number("max_iter", self.max_iter),
        )

    def _arrange(self, table: Table) -> tuple[Graph, Array]:
        graph, layout = super()._arrange(table)
        self.kl_divergence_, self.n_iter_ = divergence(graph, layout), self.max_iter
        self.perplexity_ = self._method(graph.n, Metric(self._metric)).perplexity
        return graph, layout


class UMAP(_Map):
    """A map in which each row stays near its neighbours, with tighter clusters than t-SNE's.

    `transform` places new rows in the fitted map, which stays as it is. A fitted row gets its own
    place. For that the model keeps the fitted array itself, so do not change it afterwards.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of each neighbourhood, the row itself included. It is lowered to `n_samples`.
    n_components : int, default=2
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
    n_epochs : int or None, default=None
        The steps to take. `None` is 500 for up to 10,000 rows, and 300 for more.
    learning_rate : float, default=1.0
        The length of the first steps, which fades to none.
    init : {"pca", "spectral", "random"} or array of shape (n_samples, n_components), default="pca"
        Only its shape counts, since it is scaled to a standard size.
    min_dist, spread : float, default=0.1, 1.0
        The distance in the map within which rows count as together, and that over which this fades.
    repulsion_strength, negative_sample_rate : float, default=1.0, 5
        Their product is the weight of the push from random rows, next to the pull of neighbours.
    neighbors : {"auto", "exact", "approximate"}, default="auto"
        "auto" is exact where that takes a few seconds at most.
    verbose : bool, default=False
        Whether to show progress at once, even where output is not interactive.
    random_state : int, Generator or None, default=None
    n_jobs
        Has no effect. The threads are those that the array library may use.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    neighbor_recall_ : float
        The share of the true neighbours that the map rests on, measured on 256 rows. 1 if exact.

    Examples
    --------
    >>> UMAP(random_state=0).fit_transform(np.eye(10)).shape
    (10, 2)
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        *,
        metric: str = "euclidean",
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "pca",
        min_dist: float = 0.1,
        spread: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: float = 5,
        neighbors: str = "auto",
        verbose: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.neighbors = neighbors
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _method(self, n: int, metric: Metric) -> Umap:
        if not_negative("min_dist", self.min_dist) > positive("spread", self.spread):
            raise ValueError(f"min_dist={self.min_dist} must be at most spread={self.spread}.")
        usual = 500 if n <= 10_000 else 300
        return Umap(
            neighbours=min(whole_number("n_neighbors", self.n_neighbors, least=2), n) - 1,
            metric=metric,
            min_dist=self.min_dist,
            spread=self.spread,
            repulsion=not_negative("repulsion_strength", self.repulsion_strength)
            * not_negative("negative_sample_rate", self.negative_sample_rate),
            learning_rate=positive("learning_rate", self.learning_rate),
            steps=whole_number("n_epochs", usual if self.n_epochs is None else self.n_epochs),
        )
