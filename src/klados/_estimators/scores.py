"""Scores for a clustering."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from klados._algorithms import cluster_scores
from klados._algorithms.neighbours.metric import Metric
from klados._algorithms.silhouette import silhouettes
from klados._algorithms.trustworthiness import trust
from klados._backend.place import place_of
from klados._backend.primitives import take_rows
from klados._backend.threads import own_threads
from klados._data.labels import Labels, read_labels
from klados._data.parameters import generator, whole_number
from klados._data.rows import Rows
from klados._data.table import Table, read_table
from klados._estimators.base import working_on


@contextmanager
def _labelled(X: Any, labels: Any, job: str) -> Iterator[tuple[Table, Labels]]:
    with working_on(read_table(X), job) as table:
        yield table, _several(read_labels(labels, table.rows.place, table.rows.n))


def _several(labels: Labels) -> Labels:
    n = labels.codes.shape[0]
    if not 1 < labels.k < n:
        raise ValueError(
            f"The number of labels is {labels.k}, but this score needs from 2 to n_samples - 1 = "
            f"{n - 1} clusters."
        )
    return labels


def silhouette_samples(X: Any, labels: Any, *, metric: str = "euclidean") -> Any:
    """How much nearer each row is to its own cluster than to the next, from -1 to 1.

    It is exact, in bounded memory. Euclidean and Manhattan take time quadratic in the rows, and
    the other two metrics linear. A row that is alone in its cluster scores 0.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"

    Examples
    --------
    >>> silhouette_samples([[0.0], [2.0], [10.0]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    with _labelled(X, labels, "silhouette") as (table, encoded):
        (widths,) = silhouettes(table.rows, [encoded], Metric.named(metric).name)
        return table.vector(widths, "silhouette")


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
) -> float:
    """The mean of `silhouette_samples`. Higher is better.

    It covers all rows, unless `sample_size` asks for a random subset, seeded by `random_state`.
    """
    with _labelled(X, labels, "silhouette") as (table, encoded):
        rows, place = table.rows, table.rows.place
        if sample_size is not None and whole_number("sample_size", sample_size) < rows.n:
            rows.check()
            chosen = place.receive(generator(random_state).choice(rows.n, sample_size, False))
            rows = Rows.of(rows.take(chosen))
            encoded = _several(read_labels(take_rows(encoded.codes, chosen)))
        (widths,) = silhouettes(rows, [encoded], Metric.named(metric).name)
        return float(place.xp.sum(widths, dtype=place.wide)) / rows.n


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """The variance between clusters over the variance within them. Higher is better.

    Examples
    --------
    >>> calinski_harabasz_score([[0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 1])
    50.0
    """
    with _labelled(X, labels, "calinski_harabasz_score") as (table, encoded):
        found = cluster_scores.cluster_means(table.rows, encoded)
        within = float(table.rows.place.xp.sum(found.squares))
        between = cluster_scores.between_squares(found.means, encoded.sizes)
        return cluster_scores.calinski_harabasz(between, within, table.rows.n, encoded.k)


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """How wide clusters are, next to the distance to their most similar one. Lower is better.

    Examples
    --------
    >>> davies_bouldin_score([[0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 1])
    0.2
    """
    with _labelled(X, labels, "davies_bouldin_score") as (table, encoded):
        found = cluster_scores.cluster_means(table.rows, encoded)
        return cluster_scores.davies_bouldin(found.means, found.lengths / encoded.sizes)


def trustworthiness(
    X: Any, X_embedded: Any, *, n_neighbors: int = 5, metric: str = "euclidean"
) -> float:
    """How far the neighbours in a map were neighbours in `X` too: 1 if all were, 0.5 by chance.

    It is exact, in quadratic time and bounded memory. `metric` is for `X`. Rows at equal distance
    all get the best of their ranks.

    Examples
    --------
    >>> X = [[0.0, 0.0], [1.0, 0.1], [3.0, 0.0], [7.0, 0.1]]
    >>> trustworthiness(X, [[0.0], [1.0], [3.0], [7.0]], n_neighbors=1)
    1.0
    """
    k, measure, job = (
        whole_number("n_neighbors", n_neighbors),
        Metric.named(metric),
        "trustworthiness",
    )
    with working_on(read_table(X), job) as table, own_threads(place := table.rows.place):
        points = measure.points(table.rows, job)
        with working_on(read_table(X_embedded), job) as other:
            mapped = place.receive(Metric("euclidean").points(other.rows, job))
        if (n := points.shape[0]) != mapped.shape[0]:
            raise ValueError(f"X has {n} rows, but X_embedded has {mapped.shape[0]}.")
        if 2 * k >= n:
            raise ValueError(f"n_neighbors={k} must be less than half of n_samples={n}.")
        return trust(points, mapped, k, measure)


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """How well two labellings agree: 1 if they are the same partition, about 0 by chance.

    Examples
    --------
    >>> adjusted_rand_score(["a", "a", "b"], [1, 1, 0])
    1.0
    """
    predicted = read_labels(labels_pred)
    place = place_of(predicted.codes)
    with place.computing():
        true = read_labels(labels_true, place, predicted.codes.shape[0])
        return cluster_scores.adjusted_rand(true, predicted)
