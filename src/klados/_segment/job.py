"""Encode, reduce, choose k, cluster and explain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from klados._backend.naming import place_named
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import take_rows
from klados._data.arrays import as_array
from klados._data.frames import Frame
from klados._data.parameters import generator, whole_number
from klados._data.table import read_table
from klados._estimators.base import working_on
from klados._estimators.choose_k import choose_k
from klados._estimators.encoder import TableEncoder, _frame
from klados._estimators.kmeans import KMeans
from klados._estimators.pca import PCA
from klados._estimators.scalers import Normalizer
from klados._math.moments import Moments
from klados._segment.profiles import profile
from klados._segment.result import Segmentation

# Rows on which k is chosen and the map is drawn.
SAMPLED = 20_000
# The most segments that are looked for. People act on a table's; embeddings hold many topics.
MOST_SEGMENTS, MOST_TOPICS = 10, 50
# Segments given to a table that has no natural number of them.
CONVENIENT = 5
# With no more cells than this, the best effort takes about a second, and accidents of column order
# seldom change its result.
SMALL = 50_000
# Passes over all rows for real clusters, which the sample has already found.
FINISHING_PASSES = 3
EXEMPLARS = 3
TINY_SHARE = 0.005


def segment(
    data: Any,
    k: int | None = None,
    *,
    metric: str = "euclidean",
    reduce: int | float | None = None,
    roles: Mapping[Any, str] | None = None,
    encoder: TableEncoder | None = None,
    on: str | None = None,
    random_state: Any = 0,
) -> Segmentation:
    """Divide a table or a set of embeddings into segments, and say what each one is like.

    Parameters
    ----------
    data : frame, array, Stream or Dask array
        A frame is encoded by `TableEncoder`. Anything else is taken as embeddings, as it is.
    k : int, optional
        The number of segments. By default it is chosen, and `notes` says how.
    metric : {"euclidean", "cosine"}, default="euclidean"
    reduce : int or float, optional
        Cluster on this many principal components, or on those with this share of the variance.
    roles : dict, optional
        Overrules how columns are used. See `TableEncoder`.
    encoder : TableEncoder, optional
        One with other options than `roles`. It is copied and fitted.
    on : str, optional
        The place in which to cluster a frame. See `move`.
    random_state : int, Generator or None, default=0

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> wines = segment(load_wine(as_frame=True).data)
    >>> wines.k, wines.profiles["size"].tolist()
    (3, [65, 62, 51])
    """
    result, rng, frame = Segmentation(), generator(random_state), None
    if Frame.accepts(data):
        frame, given = _frame(data), (encoder or TableEncoder()).get_params()
        result.encoder = TableEncoder(**given | {"roles": roles or given["roles"]})
        values = result.encoder._read(result.encoder._fit(frame))
        data = place_named(on or "numpy").receive(result.encoder._features(values))
        result.notes += result.encoder._notes()
    elif roles or encoder or on:
        raise ValueError("roles, encoder and on are for frames. Use klados.move for an array.")
    if reduce is not None:
        result.reducer = PCA(reduce)
        data = result.reducer.fit_transform(data)

    with working_on(read_table(data), "segment") as table:
        rows = table.rows
        rows.check()
        chosen = rows.place.receive(
            np.sort(rng.choice(rows.n, min(rows.n, SAMPLED), replace=False))
        )
        sample = rows.take(chosen)
        options: dict[str, Any] = {"effort": "best" if rows.n * rows.d <= SMALL else "balanced"}
        if k is None:
            k, centres = _choose(result, sample, rows.n, metric, rng)
            if centres is not None and rows.n > SAMPLED:
                options = {"init": centres, "max_iter": FINISHING_PASSES}
        seed = int(rng.integers(2**31))
        result.model = KMeans(whole_number("k", k), metric=metric, random_state=seed, **options)
        result.model.fit(data)._number_by_size(data)
        result.model.labels_ = as_array(result.model.labels_)
        result._anomaly = as_array(result.model.anomaly_score(data))
        result._exemplars = _exemplars(result.model, result._anomaly)
        result._map = _map(sample, take_rows(result.model.labels_, chosen), metric)
        result.notes += _cluster_notes(
            to_host(result.model._masses), sample if frame is None else None
        )

    if frame is not None and result.encoder is not None:
        found = profile(result.encoder._used(), values, to_host(result.model.labels_), k)
        result._typical, result._contrasts, result._traits = (
            found.typical,
            found.contrasts,
            found.traits,
        )
        result._keep_rows(frame)
    return result


def _choose(
    result: Segmentation, sample: Array, n: int, metric: str, rng: np.random.Generator
) -> tuple[int, Array]:
    """k, and the sample's centres if its clusters are real."""
    is_table = result.encoder is not None
    most = min(MOST_SEGMENTS if is_table else MOST_TOPICS, max(2, round(n**0.5)), n)
    search = choose_k(sample, range(1, most + 1), metric=metric, random_state=rng)
    if n > SAMPLED:
        result.notes.append(f"k was chosen on {SAMPLED:,} of the {n:,} rows.")
    if search.natural:
        result.notes.append(f"k={search.k}. {search.verdict}")
        return search.k, search.model.cluster_centers_
    k = min(CONVENIENT if is_table else most, max(2, round(n ** (1 / 3))), most)
    k = min(k, 1 + int(np.count_nonzero(search.inertia)))  # No more than there are different rows.
    result.notes.append(
        f"The data has no natural number of segments, so k={k} is a convenience: the segments "
        "divide it usefully, but shade into each other. Set k for more or fewer."
    )
    return k, None


def _cluster_notes(sizes: Array, unscaled: Array | None) -> list[str]:
    notes = []
    if (
        tiny := np.flatnonzero(sizes < max(3, min(TINY_SHARE, 0.1 / len(sizes)) * sizes.sum()))
    ).size:
        notes.append(f"Segments {tiny.tolist()} are tiny, and may be outliers rather than groups.")
    if unscaled is not None and unscaled.shape[1] > 1:
        variances = to_host(Moments.of(unscaled).variance)
        if variances.max() > 0.9 * variances.sum():
            notes.append(
                f"Column {variances.argmax()} has nearly all the variance, and so decides the "
                "segments. If the columns have different units, pass a frame, which is scaled."
            )
    return notes


def _exemplars(model: KMeans, anomaly: Array) -> list[list[int]]:
    """For each cluster, the numbers of the rows nearest to its centre."""
    place = place_of(anomaly)
    scores = place.cast(anomaly, place.wide)
    order = place.xp.argsort(
        place.cast(model.labels_, place.wide) + scores / (2 + 2 * scores), stable=False
    )
    sizes = to_host(model._masses).astype(int)
    return [
        to_host(order[start : start + min(size, EXEMPLARS)]).tolist() if size else []
        for start, size in zip((sizes.cumsum() - sizes).tolist(), sizes.tolist(), strict=True)
    ]


def _map(sample: Array, labels: Array, metric: str) -> tuple[Array, Array]:
    """The sample on its first two principal axes, with its labels, for `plot`."""
    sample = Normalizer().transform(sample) if metric == "cosine" else sample
    flat = PCA(2).fit_transform(sample) if min(sample.shape) > 2 else sample
    return to_host(flat), to_host(labels)
