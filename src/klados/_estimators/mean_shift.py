"""Clusters around the peaks of the density."""

from typing import Any

from klados._algorithms.kmeans.assignment import Labeller
from klados._algorithms.mean_shift import ESTIMATED_FROM, Kernel, binned, climb, typical_distance
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, place_of
from klados._data.parameters import generator, one_of, positive, whole_number
from klados._data.rows import Rows
from klados._data.table import Table, read_table
from klados._estimators.base import Clusterer


class MeanShift(Clusterer):
    """Find the peaks of the density, and give each row to the nearest.

    Parameters
    ----------
    bandwidth : float or None, default=None
        The radius of the flat kernel, or the deviation of the Gaussian one. Of two peaks within it,
        the denser is kept. `None` takes the mean distance within which a row has `quantile` of the
        rows, or half of that for the Gaussian kernel.
    kernel : {"flat", "gaussian"}, default="flat"
    quantile : float, default=0.3
        Lower it for more, smaller clusters.
    seeds : array of shape (n_seeds, n_features) or None, default=None
        Where the climbs start. By default, at every row.
    bin_seeding : bool, default=False
        Whether to start from one row in each cell of a grid that has `min_bin_freq` rows, which
        is much quicker for many rows in few dimensions.
    min_bin_freq : int, default=1
    cluster_all : bool, default=True
        If false, a row further than the bandwidth from every peak gets the label -1.
    max_iter : int, default=300
    random_state : int, Generator or None, default=0
        Seeds the sample of 5,000 rows from which the bandwidth of larger data is estimated.
    n_jobs
        Has no effect. The threads are those that the array library may use.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        The peaks, densest first.
    labels_ : array of shape (n_samples,)
    bandwidth_ : float
    n_samples_bandwidth_ : int
        How many rows the bandwidth was estimated from, or 0 if it was given.
    n_iter_ : int

    Examples
    --------
    >>> MeanShift(bandwidth=2).fit([[0.0], [1.0], [2.0], [9.0], [10.0]]).cluster_centers_.ravel()
    array([1. , 9.5])
    """

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        kernel: str = "flat",
        quantile: float = 0.3,
        seeds: Any = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        max_iter: int = 300,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.quantile = quantile
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> Any:
        """The index of the nearest peak to each row."""
        with self._using(X) as table:
            return table.vector(self._labels(table.rows), "cluster")

    def _fit(self, table: Table) -> None:
        gaussian = one_of("kernel", self.kernel, ("flat", "gaussian")) == "gaussian"
        steps, place = whole_number("max_iter", self.max_iter, least=0), table.rows.place
        points = Metric("euclidean").points(table.rows, "MeanShift")
        if self.bandwidth is None:
            distance, sampled = self._estimate(points)
            bandwidth = distance / (2 if gaussian else 1)
        else:
            bandwidth, sampled = positive("bandwidth", self.bandwidth), 0
        kernel, seeds = Kernel(bandwidth, gaussian), self._seeds(points, table, bandwidth)
        peaks, self.n_iter_ = climb(Index(points, wide=True), seeds, kernel, steps)
        self.bandwidth_, self.n_samples_bandwidth_ = bandwidth, sampled
        self.cluster_centers_ = place.cast(peaks, place.working(points.dtype))
        self.labels_ = self._labels(table.rows)

    def _estimate(self, points: Array) -> tuple[float, int]:
        """The distance within which a row has `quantile` of the rows, and the rows sampled."""
        if (quantile := positive("quantile", self.quantile)) > 1:
            raise ValueError(f"quantile must be at most 1, not {quantile}.")
        sample = Rows.of(points).sample(ESTIMATED_FROM, generator(self.random_state)).whole()
        # Among few or mostly equal rows, that share of them may all be at no distance.
        distance = typical_distance(sample, quantile) or 1e-6 * typical_distance(sample, 1.0) or 1.0
        return distance, sample.shape[0]

    def _seeds(self, points: Array, table: Table, bandwidth: float) -> Array:
        if self.seeds is not None:
            given = read_table(self.seeds, order=table.columns).rows
            if given.d != points.shape[1]:
                raise ValueError(f"seeds has {given.d} columns, but X has {points.shape[1]}.")
            return place_of(points).receive(given.whole())
        least = whole_number("min_bin_freq", self.min_bin_freq)
        return binned(points, bandwidth, least) if self.bin_seeding else points

    def _labels(self, rows: Rows) -> Array:
        xp, reach = rows.place.xp, self.bandwidth_**2
        labeller, everyone = (
            Labeller(rows, rows.place.receive(self.cluster_centers_)),
            self.cluster_all,
        )

        def label(x: Array) -> Array:
            labels, squares = labeller(x)
            return labels if everyone else xp.where(squares <= reach, labels, -1)

        return rows.map(label, at_least=rows.place.search_rows(rows.d))
