"""The primitives as kernel launches: tile sizes, outputs, and the sorting that sums need."""

from typing import Any, cast

from triton import cdiv, next_power_of_2

from klados._backend.fused import kernels
from klados._backend.place import Array, DType, KernelPlace, place_of
from klados._backend.primitives import row_major

# Entries that one program of a sum should have. Fewer mean more partial sums to add up.
SUM_ENTRIES = 512
MOST_SUM_PARTS = 1024


def _empty(like: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    place = place_of(like)
    return place.xp.empty(shape, dtype=dtype, device=place.device)


def _launch(kernel: Any, grid: tuple[int, ...], x: Array, *args: Any, **constants: Any) -> None:
    """Run a kernel whose arguments are `x`, then `args`, then the stride and width of `x`."""
    place, x = cast(KernelPlace, place_of(x)), row_major(x)
    args = tuple(a if isinstance(a, int) else place.contiguous(a) for a in args)
    place.launch(
        kernel[grid],
        x,
        *args,
        place.row_stride(x),
        D=x.shape[1],
        enable_fp_fusion=True,
        **constants,
    )


def _depth(x: Array, most: int, least: int = 1) -> int:
    return max(least, min(most, next_power_of_2(x.shape[1])))


def top_scores(x: Array, table: Array, bias: Array, count: int, first: Array | None = None) -> Any:
    xp, n, k = place_of(x).xp, x.shape[0], table.shape[0]
    if bias.dtype != xp.float32:
        return NotImplemented
    columns, values = _empty(x, (count, n), xp.int64), _empty(x, (count, n), xp.float32)
    ranked, narrow = count - (first is not None), table.dtype != xp.float32
    _launch(
        kernels.top_scores,
        (cdiv(n, 128),),
        *(x, table, bias, columns if first is None else first, columns, values, n, k),
        FORCED=first is not None,
        RANKED=ranked,
        SLOTS=next_power_of_2(max(2, ranked)),
        # Three TF32 products are as accurate as float32, and still use the tensor cores.
        PRECISION="ieee" if narrow else "tf32x3",
        # These tiles fit the 99 KiB of shared memory that the smallest Ampere cards give a block.
        ROWS=128,
        CENTRES=128 if narrow else 64,
        DEPTH=_depth(x, 64 if narrow and x.dtype == table.dtype else 32, least=16),
        num_warps=8,
        num_stages=3 if narrow else 2,
    )
    return columns, values


def _pair_sums(term: str, x: Array, table: Array, columns: Array, out: Array) -> Array:
    n, depth = x.shape[0], _depth(x, 128)
    lists, rows = out.shape[0] if out.ndim == 2 else 1, min(256, 2048 // depth)
    grid = (cdiv(n, rows) * lists,)
    _launch(
        kernels.pair_sums, grid, x, table, columns, out, n, lists, TERM=term, ROWS=rows, DEPTH=depth
    )
    return out


def squared_norms(x: Array) -> Array:
    out = _empty(x, (x.shape[0],), place_of(x).working(x.dtype))
    return _pair_sums("squares", x, out, out, out)


def paired_products(x: Array, table: Array, columns: Array) -> Array:
    return _pair_sums("products", x, table, columns, _empty(x, columns.shape, table.dtype))


def paired_distances(x: Array, table: Array, labels: Array) -> Array:
    return _pair_sums("differences", x, table, labels, _empty(x, labels.shape, table.dtype))


def label_sums(x: Array, labels: Array, weights: Array, k: int) -> Array:
    """`labels` and `weights` may run through the rows more than once. A label of k is left out."""
    place, (n, d), depth = place_of(x), x.shape, _depth(x, 128)
    xp, keys = place.xp, place.cast(labels, place.xp.int32)
    order = xp.argsort(keys, stable=True)
    bounds = xp.searchsorted(keys[order], place.cast(place.arange(k + 1), xp.int32))
    parts = min(MOST_SUM_PARTS, cdiv(n, k * SUM_ENTRIES))
    out, grid = _empty(x, (k, parts, d), weights.dtype), (k * parts, cdiv(d, depth))
    rows = min(256, 2048 // depth)
    _launch(
        kernels.segment_sums, grid, x, order, bounds, weights, out, n, parts, ROWS=rows, DEPTH=depth
    )
    return out[:, 0, :] if parts == 1 else xp.sum(out, axis=1)


def moved_sums(x: Array, old: Array, new: Array, weights: Array, k: int) -> Array:
    xp, moved = place_of(x).xp, old != new
    labels = xp.concat([xp.where(moved, new, k), xp.where(moved, old, k)])
    return label_sums(x, labels, xp.concat([weights, -weights]), k)


def column_moments(x: Array, weights: Array | None = None) -> Any:
    if weights is not None:
        return NotImplemented
    xp, (n, d), depth = place_of(x).xp, x.shape, _depth(x, 32)
    counts, means, squares = (_empty(x, (cdiv(n, 256), d), xp.float64) for _ in range(3))
    grid = (counts.shape[0], cdiv(d, depth))
    _launch(
        kernels.tile_moments, grid, x, counts, means, squares, n, ROWS=256, DEPTH=depth, num_warps=8
    )
    count = xp.sum(counts, axis=0)
    shares = counts / xp.where(count > 0, count, 1.0)
    guess = xp.sum(shares * means, axis=0)
    mean = guess + xp.sum(shares * (means - guess), axis=0)
    return count, mean, xp.abs(xp.sum(squares + counts * (means - mean) ** 2, axis=0))
