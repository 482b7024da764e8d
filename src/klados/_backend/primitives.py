"""The operations that the Array API lacks.

The portable version here defines each one. A place may have a native version of the same name and
signature, which is used instead unless it returns `NotImplemented`.

In a place that `reads_half`, the searches and sums below also take rows in half precision. They
accumulate in the type of their other float arguments.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from klados._backend.place import Array, place_of, tiles

Operation = TypeVar("Operation", bound=Callable[..., Any])


def primitive(portable: Operation) -> Operation:
    """Let the place of the first argument supply its own version of `portable`."""

    @wraps(portable)
    def dispatch(x: Array, *args: Any, **kwargs: Any) -> Any:
        native = place_of(x).natives.get(portable.__name__)
        result = NotImplemented if native is None else native(x, *args, **kwargs)
        return portable(x, *args, **kwargs) if result is NotImplemented else result

    return cast(Operation, dispatch)


@primitive
def product(a: Array, b: Array) -> Array:
    """`a @ b`, by the fastest library at hand."""
    return a @ b


@primitive
def top_scores(
    x: Array, table: Array, bias: Array, count: int, first: Array | None = None
) -> tuple[Array, Array]:
    """For each row, the `count` highest entries of `x @ table.T + bias`, best first.

    This is the nearest-centre search, with product and arg-max fused so that no rows x centres
    array is kept. It returns the columns and their scores, both of shape (count, rows). Ties go to
    the lowest column. `first` names a column for each row that is listed first whatever its score.
    The rows are first rounded to the type of `table`.
    """
    place = place_of(x)
    xp = place.xp
    every_column = place.arange(table.shape[0])
    wide, columns, values = place.cast(table, bias.dtype), [], []
    for tile in tiles(x.shape[0], place.block_elements // table.shape[0]):
        scores = place.cast(place.cast(x[tile, :], table.dtype), bias.dtype) @ wide.T + bias
        picks, picked = [], []
        for rank in range(count):
            best = first[tile] if rank == 0 and first is not None else xp.argmax(scores, axis=1)
            picks.append(best)
            picked.append(xp.take_along_axis(scores, best[:, None], axis=1)[:, 0])
            if rank + 1 < count:
                scores = xp.where(every_column == best[:, None], -xp.inf, scores)
        columns.append(xp.stack(picks))
        values.append(xp.stack(picked))
    return xp.concat(columns, axis=1), xp.concat(values, axis=1)


@primitive
def paired_products(x: Array, table: Array, columns: Array) -> Array:
    """`x[i] . table[columns[j, i]]`, in the shape of `columns`."""
    xp = place_of(x).xp
    return xp.stack(
        [xp.sum(x * xp.take(table, pick, axis=0), axis=1) for pick in xp.unstack(columns)]
    )


@primitive
def paired_distances(x: Array, table: Array, labels: Array) -> Array:
    """The squared distance from `x[i]` to `table[labels[i]]`, in the type of `table`."""
    place = place_of(x)
    differences = place.xp.take(table, labels, axis=0) - place.cast(x, table.dtype)
    return place.xp.sum(differences * differences, axis=1)


@primitive
def squared_norms(x: Array) -> Array:
    """The sum of squares of each row, in the working float type."""
    place = place_of(x)
    x = place.cast(x, place.working(x.dtype))
    return place.xp.sum(x * x, axis=1)


@primitive
def column_sums(x: Array, weights: Array | None = None) -> Array:
    """The sum of the rows, each times its weight."""
    return place_of(x).xp.sum(x if weights is None else x * weights[:, None], axis=0)


@primitive
def column_moments(x: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """Each column's weight, mean and sum of squared deviations in the widest float, less NaN."""
    place = place_of(x)
    xp = place.xp
    x = xp.astype(x, place.wide)
    weights = None if weights is None else place.cast(weights, place.wide)
    total, present = column_sums(x, weights), None
    if all_finite(total):
        count = xp.zeros_like(total) + (x.shape[0] if weights is None else xp.sum(weights))
    else:
        present = place.cast(x == x, place.wide)
        x = xp.where(x == x, x, 0.0)
        total, count = column_sums(x, weights), column_sums(present, weights)
    some = xp.where(count > 0, count, 1.0)
    guess = total / some
    x -= guess
    if present is not None:
        x *= present
    # The guess is off by its rounding. Correcting for that makes a constant column exact.
    error = column_sums(x, weights) / some
    x *= x
    squares = column_sums(x, weights)
    return (
        count,
        guess + error,
        xp.where(xp.isinf(squares), squares, xp.abs(squares - count * error * error)),
    )


@primitive
def all_finite(x: Array) -> bool:
    """Whether `x` is free of NaN and infinity."""
    xp = place_of(x).xp
    return bool(xp.all(xp.isfinite(x)))


@primitive
def row_major(x: Array) -> Array:
    """`x`, copied if the elements of a row are not next to each other in memory."""
    return x


@primitive
def label_sums(x: Array, labels: Array, weights: Array, k: int) -> Array:
    """The weighted sum of the rows that have each label in `range(k)`, the same on every run."""
    place = place_of(x)
    every_label = place.arange(k)[:, None]
    sums = place.full((k, x.shape[1]), 0, weights.dtype)
    for tile in tiles(x.shape[0], place.block_elements // k):
        members = place.cast(every_label == labels[tile], sums.dtype)
        sums += (members * weights[tile]) @ place.cast(x[tile, :], sums.dtype)
    return sums


@primitive
def label_totals(values: Array, labels: Array, k: int) -> Array:
    """The sum of the values that have each label in `range(k)`, in the widest float."""
    place = place_of(values)
    xp, wide = place.xp, place.cast(values, place.wide)
    if k <= 64 or "label_sums" in place.natives or labels.shape[0] == 0:
        return label_sums(wide[:, None], labels, xp.ones_like(wide), k)[:, 0]
    # A one-hot product would be quadratic. Here each run of a label is summed by doubling.
    order, counts = xp.argsort(labels, stable=True), label_counts(labels, k)
    labels, wide = xp.take(labels, order), xp.take(wide, order)
    for reach in (1 << power for power in range((int(xp.max(counts)) - 1).bit_length())):
        before = xp.where(labels[reach:] == labels[:-reach], wide[:-reach], 0.0)
        wide = xp.concat([wide[:reach], wide[reach:] + before])
    return xp.where(
        counts > 0, xp.take(xp.concat([wide[:1], wide]), xp.cumulative_sum(counts)), 0.0
    )


@primitive
def moved_sums(x: Array, old: Array, new: Array, weights: Array, k: int) -> Array:
    """The change in `label_sums` when the labels go from `old` to `new`."""
    moving = weights * place_of(x).cast(old != new, weights.dtype)
    return label_sums(x, new, moving, k) - label_sums(x, old, moving, k)


@primitive
def put(x: Array, indices: Array, values: Array) -> Array:
    """A copy of `x` with `values` at the ascending `indices` of its last axis."""
    place = place_of(x)
    xp, every = place.xp, place.arange(x.shape[-1])
    rank = xp.searchsorted(indices, every)
    rank = xp.where(rank < indices.shape[0], rank, 0)
    return xp.where(xp.take(indices, rank) == every, xp.take(values, rank, axis=-1), x)


@primitive
def overwrite(x: Array, indices: Array, values: Array, axis: int) -> Array:
    """`x`, which may be changed in place, with `values` at the distinct `indices` of `axis`."""
    xp = place_of(x).xp
    order, values = xp.argsort(indices), xp.moveaxis(values, axis, -1)
    changed = put(
        xp.moveaxis(x, axis, -1), xp.take(indices, order), xp.take(values, order, axis=-1)
    )
    return xp.moveaxis(changed, -1, axis)


@primitive
def label_counts(labels: Array, k: int) -> Array:
    """How often each label in `range(k)` occurs."""
    place = place_of(labels)
    ends = place.xp.searchsorted(place.xp.sort(labels), place.arange(k + 1))
    return ends[1:] - ends[:-1]


@primitive
def label_minima(values: Array, labels: Array, start: Array) -> Array:
    """For each label, the least of its entry in `start` and the values that have it."""
    place = place_of(values)
    xp, every = place.xp, place.arange(start.shape[0])
    values, labels = xp.concat([start, values]), xp.concat([every, labels])
    order = xp.argsort(values)
    order = xp.take(order, xp.argsort(xp.take(labels, order), stable=True))
    return xp.take(values, xp.take(order, xp.searchsorted(xp.take(labels, order), every)))


@primitive
def lowest(x: Array, count: int) -> tuple[Array, Array]:
    """The `count` lowest entries of each row, and their columns, in no particular order."""
    xp = place_of(x).xp
    columns = xp.argsort(x, axis=1, stable=False)[:, :count]
    return xp.take_along_axis(x, columns, axis=1), columns


@primitive
def smallest(values: Array, count: int) -> Array:
    """The ascending indices of the `count` smallest values. Ties go to the lowest index."""
    xp = place_of(values).xp
    return xp.sort(xp.argsort(values, stable=True)[:count])


@primitive
def ranked(x: Array, rank: int) -> Array:
    """The entry of each row that would have the index `rank` if the row were sorted."""
    return sorted_rows(x)[:, rank]


@primitive
def count_below(x: Array, limits: Array) -> Array:
    """How many entries of each row of `x` are below each entry in that row of `limits`."""
    xp = place_of(x).xp
    counts = [xp.count_nonzero(x < limit[:, None], axis=1) for limit in xp.unstack(limits, axis=1)]
    return xp.stack(counts, axis=1)


@primitive
def sorted_rows(x: Array) -> Array:
    """Each row in ascending order."""
    return place_of(x).xp.sort(x, axis=1, stable=False)


@primitive
def triangular_factor(x: Array) -> Array:
    """R of the QR decomposition."""
    return place_of(x).xp.linalg.qr(x)[1]


@primitive
def top_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues of a symmetric matrix, rising, and vectors as columns."""
    values, vectors = place_of(matrix).xp.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]


@primitive
def manhattan(x: Array, y: Array) -> Array:
    """The sum of absolute differences between each row of `x` and each row of `y`.

    Both may be stacks of matrices, as in `product`.
    """
    place = place_of(x)
    xp, blocks = place.xp, tiles(x.shape[-2], place.block_elements // math.prod(y.shape))
    parts = [xp.sum(xp.abs(x[..., at, None, :] - y[..., None, :, :]), axis=-1) for at in blocks]
    return xp.concat(parts, axis=-2)


@primitive
def square_roots(x: Array) -> Array:
    """The square roots of `x`, which may be overwritten."""
    return place_of(x).xp.sqrt(x)


@primitive
def along(x: Array, columns: Array) -> Array:
    """`x[i, columns[i, j]]`."""
    return place_of(x).xp.take_along_axis(x, columns, axis=1)


@primitive
def take_rows(x: Array, indices: Array) -> Array:
    """`x[indices]`, for indices that are not negative."""
    return place_of(x).xp.take(x, indices, axis=0)


@primitive
def gather(x: Array, indices: Array) -> Array:
    """`take_rows`, for indices of any shape."""
    xp = place_of(x).xp
    return xp.reshape(take_rows(x, xp.reshape(indices, (-1,))), (*indices.shape, *x.shape[1:]))


@primitive
def positions(mask: Array) -> Array:
    """Where the flattened `mask` is true. This waits for the device."""
    xp = place_of(mask).xp
    return xp.nonzero(xp.reshape(mask, (-1,)))[0]


def select(mask: Array, *arrays: Array) -> list[Array]:
    """The rows of each array where `mask` is true."""
    kept = positions(mask)
    return [take_rows(array, kept) for array in arrays]
