"""NumPy: the host as a place, and native primitives for it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from klados._backend.place import Array, DType, HostPlace, Place, place_for, tiles
from klados._backend.threads import ordered_map

# Scratch elements in one call: more would leave the cache, fewer would fight over the GIL.
SCORE_TILE = 1 << 18
GATHER_TILE = 1 << 20
# Below this many multiplications a dense one-hot product beats building a sparse matrix.
DENSE_SUM_WORK = 1 << 16
# Rows this short are handled a column at a time, since NumPy's loops are slow to start.
NARROW = 4


class NumpyPlace(HostPlace):
    @property
    def fft(self) -> Any:
        return import_module("scipy.fft")  # It transforms several rows at once.

    def is_float(self, dtype: DType) -> bool:
        return dtype.kind == "f" if isinstance(dtype, np.dtype) else super().is_float(dtype)

    def cast(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

    def to_host(self, x: Array) -> Array:
        return np.asarray(x)

    def adopt(self, x: Array) -> Array:
        if isinstance(x, np.ma.MaskedArray):
            return np.ma.filled(x.astype(self.working(x.dtype)), np.nan)
        return np.asarray(x) if x.dtype.isnative else np.asarray(x, x.dtype.newbyteorder("="))


def place(device: str) -> Place:
    # Once glibc has freed an array this large, it reuses the memory of smaller ones instead of
    # mapping fresh pages for each tile. That takes a quarter off a pass.
    np.empty(30 << 20, np.uint8)
    host = NumpyPlace(np, device)
    host.natives = NATIVES
    return host


def _each_tile(job: Callable[[slice], None], n: int, most: int, place: Place | None = None) -> None:
    list(ordered_map(place or place_for("numpy", "cpu"), job, tiles(n, most)))


def top_scores(
    x: Array, table: Array, bias: Array, count: int, first: Array | None = None
) -> tuple[Array, Array]:
    k, d = table.shape
    if 4 * d < k < len(x):
        # A column of ones adds the bias inside the product, which saves a pass over the scores.
        x = np.concatenate([x, np.ones((len(x), 1), x.dtype)], axis=1)
        padded = np.concatenate([table.T, bias[None, :]])
        return pick_top(lambda tile: x[tile] @ padded, len(x), bias, count, first)

    def score(tile: slice) -> Array:
        scores = x[tile] @ table.T
        scores += bias
        return scores

    return pick_top(score, len(x), bias, count, first)


def pick_top(
    score: Callable[[slice], Array],
    n: int,
    bias: Array,
    count: int,
    first: Array | None,
    place: Place | None = None,
) -> tuple[Array, Array]:
    """`top_scores`, given a function that makes the scores of a tile of rows in `place`."""
    k = len(bias)
    columns, values = np.empty((count, n), np.intp), np.empty((count, n), bias.dtype)

    def pick(tile: slice) -> None:
        scores = score(tile)
        flat, starts = scores.reshape(-1), np.arange(0, scores.size, k)
        for rank in range(count):
            best = first[tile] if rank == 0 and first is not None else scores.argmax(axis=1)
            at = starts + best
            columns[rank, tile], values[rank, tile] = best, flat[at]
            if rank + 1 < count:
                flat[at] = -np.inf

    # With many centres a tile outgrows the cache, as a product needs some hundreds of rows.
    _each_tile(pick, n, max(SCORE_TILE // k, min(1024, 16 * SCORE_TILE // k), 64), place)
    return columns, values


def paired_products(x: Array, table: Array, columns: Array) -> Array:
    if x.shape[1] <= NARROW:
        return sum(x[:, j] * table[:, j].take(columns) for j in range(x.shape[1]))
    products = np.empty(columns.shape, x.dtype)

    def multiply(tile: slice) -> None:
        products[:, tile] = np.vecdot(table.take(columns[:, tile].T, axis=0), x[tile, None]).T

    # NumPy releases the GIL only for more than 500 products.
    _each_tile(multiply, len(x), max(1024, GATHER_TILE // x.shape[1]) // len(columns))
    return products


def paired_distances(x: Array, table: Array, labels: Array) -> Array:
    differences = table.take(labels, axis=0)
    differences -= x
    return squared_norms(differences)


def squared_norms(x: Array) -> Array:
    return np.vecdot(x, x) if x.shape[1] >= 32 else np.square(x) @ np.ones(x.shape[1], x.dtype)


def column_sums(x: Array, weights: Array | None = None) -> Array:
    if weights is None and x.shape[1] == 1:
        return x.sum(axis=0)
    return (np.ones(len(x), x.dtype) if weights is None else weights) @ x


def all_finite(x: Array) -> bool:
    return bool(np.isfinite(x).all())


def row_major(x: Array) -> Array:
    return x if x.strides[1] == x.itemsize and x.strides[0] > 0 else np.ascontiguousarray(x)


def label_sums(x: Array, labels: Array, weights: Array, k: int) -> Array:
    n, d = x.shape
    if n * k * (d + 8) <= DENSE_SUM_WORK:
        return ((np.arange(k)[:, None] == labels) * weights) @ x
    if d <= NARROW:
        sums = [np.bincount(labels, x[:, j] * weights, k) for j in range(d)]
        return np.stack(sums, axis=1, dtype=x.dtype)
    used = np.flatnonzero(weights)
    return _scatter(x, used, labels[used, None], weights[used, None], k)


def label_totals(values: Array, labels: Array, k: int) -> Array:
    return np.bincount(labels, values, k)


def moved_sums(x: Array, old: Array, new: Array, weights: Array, k: int) -> Array:
    moved = np.flatnonzero(old != new)
    old, new, weights = old[moved], new[moved], weights[moved]
    if len(moved) * k * (x.shape[1] + 8) <= DENSE_SUM_WORK or x.shape[1] <= NARROW:
        x = x[moved]
        return label_sums(x, new, weights, k) - label_sums(x, old, weights, k)
    return _scatter(x, moved, np.stack([new, old], 1), np.stack([weights, -weights], 1), k)


def _scatter(x: Array, rows: Array, labels: Array, weights: Array, k: int) -> Array:
    """Add `weights[i, j] * x[rows[i]]` to the sum for `labels[i, j]`, as one sparse product."""
    n, d = x.shape
    step, ragged = divmod(x.strides[0], d * x.itemsize)
    if ragged or step < 1 or x.strides[1] != x.itemsize:
        x, step = np.ascontiguousarray(x), 1
    # SciPy would copy a block that is every few rows of an array, so it gets the whole span.
    span = np.lib.stride_tricks.as_strided(x, ((n - 1) * step + 1, d), (d * x.itemsize, x.itemsize))
    starts = np.zeros(len(span) + 1, np.intp)
    starts[rows * step + 1] = labels.shape[1]
    matrix = weights.ravel(), labels.ravel(), starts.cumsum()
    return sparse.csc_array(matrix, shape=(k, len(span))) @ span


def put(x: Array, indices: Array, values: Array) -> Array:
    x = x.copy()
    x[..., indices] = values
    return x


def overwrite(x: Array, indices: Array, values: Array, axis: int) -> Array:
    x[(*[slice(None)] * axis, indices)] = values
    return x


def label_counts(labels: Array, k: int) -> Array:
    return np.bincount(labels, minlength=k)


def label_minima(values: Array, labels: Array, start: Array) -> Array:
    least = start.copy()
    np.minimum.at(least, labels, values)
    return least


def lowest(x: Array, count: int) -> tuple[Array, Array]:
    n, width = x.shape
    x = np.ascontiguousarray(x)
    starts, depth = np.arange(0, x.size, width)[:, None], int(0.7 * (width / count) ** 0.5)
    if depth < 2:
        at = _lowest_offsets(x, count)
        return x.take(at), at - starts
    # A minimum costs a tenth of a partition. So the columns are dealt into groups, and only the
    # `count` groups with the lowest minima, and the columns left over, are searched.
    groups = width // depth
    minima = x[:, : depth * groups].reshape(n, depth, groups).min(axis=1)
    best = _lowest_offsets(minima, count) + np.arange(n)[:, None] * (width - groups)
    searched = (best[:, None, :] + groups * np.arange(depth)[:, None]).reshape(n, -1)
    searched = np.concatenate([searched, starts + np.arange(depth * groups, width)], axis=1)
    at = searched.take(_lowest_offsets(x.take(searched), count))
    return x.take(at), at - starts


def ranked(x: Array, rank: int) -> Array:
    return np.partition(x, rank, axis=1)[:, rank]


def count_below(x: Array, limits: Array) -> Array:
    pairs = zip(x, limits, limits.max(axis=1), strict=True)
    return np.stack([np.sort(row[row < top]).searchsorted(own) for row, own, top in pairs])


def _lowest_offsets(x: Array, count: int) -> Array:
    """Where each row's lowest entries are in `x.flat`. It is thrice as fast as `argpartition`."""
    chosen = ~(x > ranked(x, count - 1)[:, None])
    at = np.flatnonzero(chosen)
    if len(at) > len(x) * count:
        tied = np.flatnonzero(np.bincount(at // x.shape[1]) > count)
        chosen[tied] = False
        chosen[tied[:, None], np.argpartition(x[tied], count - 1, axis=1)[:, :count]] = True
        at = np.flatnonzero(chosen)
    return at.reshape(-1, count)


def smallest(values: Array, count: int) -> Array:
    limit = np.partition(values, count - 1)[count - 1]
    chosen = values < limit
    chosen[np.flatnonzero(values == limit)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def top_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    size = len(matrix)
    # SciPy has its own BLAS, whose threads would fight NumPy's.
    if 8 * count <= size and place_for("numpy", "cpu").threads() == 1:
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
        if len(values) == count:  # LAPACK may return fewer when many eigenvalues are equal.
            return values, vectors
    values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]


def manhattan(x: Array, y: Array) -> Array:
    if x.ndim > 2:
        return np.stack(list(map(manhattan, x, y)))
    return cdist(x, y, "cityblock").astype(x.dtype, copy=False)


def square_roots(x: Array) -> Array:
    return np.sqrt(x, out=x)


def take_rows(x: Array, indices: Array) -> Array:
    # `take` is the faster, but it would first copy all of an array that is not contiguous.
    return x.take(indices, axis=0) if x.flags.c_contiguous else x[indices]


def along(x: Array, columns: Array) -> Array:
    return x.take(columns + np.arange(0, x.size, x.shape[1])[:, None])


NATIVES: dict[str, Callable[..., Any]] = {
    "top_scores": top_scores,
    "paired_products": paired_products,
    "squared_norms": squared_norms,
    "column_sums": column_sums,
    "all_finite": all_finite,
    "row_major": row_major,
    "label_sums": label_sums,
    "label_totals": label_totals,
    "moved_sums": moved_sums,
    "put": put,
    "overwrite": overwrite,
    "label_counts": label_counts,
    "label_minima": label_minima,
    "lowest": lowest,
    "ranked": ranked,
    "count_below": count_below,
    "paired_distances": paired_distances,
    "manhattan": manhattan,
    "square_roots": square_roots,
    "top_eigenpairs": top_eigenpairs,
    "triangular_factor": partial(np.linalg.qr, mode="r"),
    "sorted_rows": np.sort,
    "smallest": smallest,
    "take_rows": take_rows,
    "gather": take_rows,
    "along": along,
    "positions": np.flatnonzero,
}
