"""K-means clustering."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from klados._algorithms.cosine import directions
from klados._algorithms.kmeans.assignment import Labeller, assign, label
from klados._algorithms.kmeans.effort import EFFORTS
from klados._algorithms.kmeans.fit import Clustering, Settings, kmeans
from klados._algorithms.kmeans.incremental import Summary, absorb
from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite, take_rows
from klados._data.frames import Frame
from klados._data.guard import Guard
from klados._data.parameters import generator, not_negative, one_of, whole_number
from klados._data.rows import Ones, Rows
from klados._data.table import Table, read_table
from klados._estimators.base import Transformer
from klados._math.distances import DistancesTo, divide, unit_rows


class KMeans(ClusterMixin, Transformer):
    """Divide rows into `n_clusters` groups, each as close as can be to its centre.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", rows count by direction alone, centres have unit length, and the distance is
        1 - cos. No normalised copy of the data is made.
    effort : {"fast", "balanced", "best"}, default="balanced"
        How much time to trade for a lower inertia. "fast" suits vector indexes: it may train on a
        sample (see `n_samples_trained_`), though its labels and inertia cover every row.
    init : {"auto", "k-means++", "random"} or array of shape (n_clusters, n_features)
        "auto", the default, grows the clusters by splitting, which is quicker and better than
        k-means++.
    n_init : int or "auto", default="auto"
        How many starts to make, keeping the best. "auto" is 1, or up to 16 at `effort="best"` on
        small data, or 10 for Lloyd's algorithm from random rows.
    max_iter : int, default=300
        The most passes over the data in one start, besides the one that labels the rows. A limit
        below what `effort` plans shortens the plan, and so is a finer dial between the efforts.
    tol : float, default=1e-4
        Passes stop when one lowers the inertia by less than this share. For Lloyd's algorithm it
        bounds the centres' squared movement, relative to the mean variance of the columns.
    verbose : bool, default=False
        Whether to show progress at once, even where output is not interactive.
    random_state : int, Generator or None, default=None
    copy_x : bool, default=True
        Has no effect, since the input is never written to.
    algorithm : {"hartigan", "lloyd"}, default="hartigan"
        "lloyd" is the textbook method, which gives scikit-learn's centres from the same `init`
        array. "elkan" means the same, as it has the same result.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
        The nearest centre of each row. Ties go to the lowest index.
    inertia_ : float
        The weighted sum over all rows of the squared distance to the nearest centre, or of 1 - cos.
    cluster_spread_ : array of shape (n_clusters,)
        The root-mean-square distance of each cluster's rows from its centre, or their mean 1 - cos.
    n_iter_ : int
        The passes made by the best start.
    n_samples_trained_ : int
        How many rows the centres were trained on.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0.0], [2.0], [10.0], [12.0]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([1.0, 11.0], 4.0)
    >>> model.anomaly_score([[1.0], [15.0]])
    array([0., 4.])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        effort: str = "balanced",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: bool = False,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "hartigan",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.effort = effort
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features), with an optional weight for each row."""
        with self._fitting(X) as table:
            self._fit(table, sample_weight)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Any:
        """`fit`, and return `labels_`: as a series with the frame's index, if `X` is a frame."""
        with self._fitting(X) as table:
            self._fit(table, sample_weight)
            return table.vector(self.labels_, "cluster")

    def predict(self, X: Any) -> Any:
        """The index of the nearest centre to each row."""
        with self._using(X) as table:
            return table.vector(label(self._rows(table), self._centres(table)), "cluster")

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        with self._using(X) as table:
            weights = table.weights(sample_weight)
            weights = Ones(table.rows.place.wide) if weights is None else weights
            found = assign(self._rows(table), weights, self._centres(table))
            return -self._objective(found.inertia)

    def anomaly_score(self, X: Any) -> Any:
        """The distance from each row to its nearest centre, over that cluster's spread.

        A typical member scores about 1. A cluster with no spread borrows that of all the clusters.
        """
        with self._using(X) as table:
            rows, place, distance = self._rows(table), table.rows.place, self._distance()
            xp, dtype, labeller = (
                place.xp,
                place.working(rows.dtype),
                Labeller(rows, self._centres(table)),
            )
            errors, masses = (place.receive(a, place.wide) for a in (self._errors, self._masses))
            pooled = xp.sum(errors) / xp.sum(masses)
            spreads = distance(xp.where(errors > 0, divide(errors, masses), pooled))

            def score(x: Array) -> Array:
                labels, squares = labeller(x)
                scores = xp.where(squares > 0, distance(squares) / take_rows(spreads, labels), 0.0)
                return place.cast(scores, dtype)

            return table.vector(rows.map(score, at_least=place.search_rows(rows.d)), "anomaly")

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from more rows that will not be seen again. The first call is `fit`.

        The clusters so far stand for the earlier rows, as weighted points among the new ones, so a
        region that turns up late still gets its centres. `labels_` and `inertia_` cover this `X`.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        with self._using(X) as table:
            table.rows.require_resident(
                "partial_fit", "fit does better where rows can be read again"
            )
            place = table.rows.place
            past = Summary(
                self._centres(table),
                *(place.receive(a, place.wide) for a in (self._masses, self._errors)),
            )
            settings, rng = self._settings(table), generator(self.random_state)
            self._keep(
                *absorb(past, self._rows(table), table.weights(sample_weight), settings, rng)
            )
        return self

    def _fit(self, table: Table, sample_weight: Any = None) -> None:
        k = whole_number("n_clusters", self.n_clusters)
        if (n := table.rows.source.count_up_to(k)) < k:
            raise ValueError(f"X has n_samples={n}, fewer than n_clusters={k}. Ask for fewer.")
        settings, rng = self._settings(table), generator(self.random_state)
        self._keep(kmeans(self._rows(table), table.weights(sample_weight), k, settings, rng))

    def _keep(self, clustering: Clustering, summary: Summary | None = None) -> None:
        found = clustering.assignment
        place, totals = place_of(found.centres), summary or found
        self.cluster_centers_, self.labels_ = found.centres, found.labels
        self.inertia_ = self._objective(found.inertia)
        self.n_iter_, self.n_samples_trained_ = clustering.passes, clustering.trained_on
        self._masses, self._errors = totals.masses, totals.errors
        spreads = self._distance()(divide(totals.errors, totals.masses))
        self.cluster_spread_ = place.cast(spreads, found.centres.dtype)
        if (filled := int(place.xp.count_nonzero(totals.masses))) < self.n_clusters:
            warnings.warn(
                f"Only {filled} rows of X differ, so {self.n_clusters - filled} of the "
                f"{self.n_clusters} clusters are empty. Ask for at most {filled}.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _number_by_size(self, X: Any) -> None:
        """Make cluster 0 the heaviest, and so on down. `X` is the fitted data."""
        order = place_of(self._masses).xp.argsort(-self._masses, stable=True)
        for name in ("cluster_centers_", "cluster_spread_", "_masses", "_errors"):
            setattr(self, name, take_rows(getattr(self, name), order))
        self.labels_ = self.predict(X)

    def _settings(self, table: Table) -> Settings:
        return Settings(
            effort=EFFORTS[one_of("effort", self.effort, EFFORTS)],
            init=self._init(table),
            textbook=one_of("algorithm", self.algorithm, ("hartigan", "lloyd", "elkan"))
            != "hartigan",
            spherical=self._is_cosine(),
            starts=None if self.n_init == "auto" else whole_number("n_init", self.n_init),
            most_passes=whole_number("max_iter", self.max_iter),
            tol=not_negative("tol", self.tol),
        )

    def _init(self, table: Table) -> str | Array:
        if isinstance(self.init, str) or callable(self.init):
            return one_of("init", self.init, ("auto", "k-means++", "random"))
        place, shape = table.rows.place, (self.n_clusters, table.rows.d)
        given = (
            read_table(self.init, order=table.columns).rows.whole()
            if Frame.accepts(self.init)
            else self.init
        )
        centres = place.receive(given, place.working(table.rows.dtype))
        if tuple(centres.shape) != shape:
            raise ValueError(f"init must have shape {shape}, not {tuple(centres.shape)}.")
        if not all_finite(centres):
            raise ValueError("init has NaN or infinity. Give finite centres.")
        return unit_rows(centres) if self._is_cosine() else centres

    def _output(self, table: Table) -> Any:
        if self._is_cosine():
            table = replace(table, rows=table.rows.guarded(Guard(allow_zero_rows=False)))
        return super()._output(table)

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        squared = DistancesTo(self._centres(table), table.rows.place.working(table.rows.dtype))
        cosine, distance = self._is_cosine(), self._distance()
        return lambda x: distance(squared(unit_rows(x) if cosine else x))

    def _block_rows(self) -> int:
        return 256

    def _names_out(self, names_in: Sequence[Any]) -> Sequence[Any]:
        return self._numbered(self.cluster_centers_.shape[0])

    def _is_cosine(self) -> bool:
        return one_of("metric", self.metric, ("euclidean", "cosine")) == "cosine"

    def _rows(self, table: Table) -> Rows:
        return directions(table.rows) if self._is_cosine() else table.rows

    def _centres(self, table: Table) -> Array:
        return table.rows.place.receive(self.cluster_centers_)

    def _distance(self) -> Callable[[Array], Array]:
        """The metric's distance, from the squared Euclidean one between `_rows` and centres."""
        return (lambda squared: squared / 2) if self._is_cosine() else lambda squared: squared**0.5

    def _objective(self, inertia: Any) -> Any:
        return inertia / 2 if self._is_cosine() else inertia
