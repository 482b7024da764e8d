"""Principal components, by the fastest solver that proves accurate.

Each solver works in a given float type and reports the rounding noise in each variance. If a kept
variance is too near its noise, the next solver in line takes over.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from klados._backend.place import Array, DType, place_of, to_host
from klados._backend.primitives import all_finite, column_sums, product, triangular_factor
from klados._backend.threads import own_threads
from klados._data.rows import Rows
from klados._math.affine import split
from klados._math.distances import SAFE_SQUARES, Coordinates, epsilon, unit_rows
from klados._math.eigen import (
    SEARCHED_SHARE,
    SPARE_VECTORS,
    fix_signs,
    leading_eigenpairs,
    search_eigenpairs,
)
from klados._math.moments import Moments, Scatter

# Rows in a block whose result is a square matrix: fewer would spend the time on merging those.
GRAM_ROWS = 8192
# A variance is accepted with up to this many roundings of error, in the type that it is kept in.
ROUNDINGS = {32: 300.0, 64: 1e6}
# Multiply-adds that a float64 eigendecomposition of size s is worth, over s^3.
EIGEN_WORK = 15
# mean^2 / variance in a column past which products would lose too many digits uncentred.
FAR_COLUMN = 16.0
# LAPACK gets all the threads for a matrix above this size. Below it, they would gain less than
# their spinning afterwards costs the next pass.
THREADED_SIZE = 1200
STREAMED_COLUMNS = 8192
# The passes that a search over the data usually takes.
SEARCH_PASSES = 8


@dataclass(frozen=True)
class Components:
    """Principal axes as rows, largest variance first. All arrays are in the widest float."""

    mean: Array
    #: The variance of each column, over n - 1 like `variances`.
    column_variances: Array
    variances: Array
    axes: Array
    solver: str
    n: int


@dataclass(frozen=True)
class _Job:
    rows: Rows
    #: A count, or the share of the variance to keep.
    wanted: int | float
    rng: np.random.Generator
    #: The moments of a few rows.
    probed: Moments

    @property
    def tolerance(self) -> float:
        place = self.rows.place
        kept = place.xp.finfo(place.working(self.rows.dtype))
        return ROUNDINGS[kept.bits] * float(kept.eps)

    def decompose(self, matrix: Array, dtype: DType, sizes: Array) -> tuple[Array, Array, bool]:
        """The kept eigenpairs of a sum of products made in `dtype`, and whether they are accurate.

        `sizes` is the diagonal of what was summed, which sets the rounding error of each entry.
        """
        xp = self.rows.place.xp
        most = min(self.rows.n, self.rows.d)
        values, vectors = _leading(matrix, self.wanted, most, self.tolerance / 10, self.rng)
        noise = epsilon(matrix, dtype) * product(vectors * vectors, sizes)
        # A constant column gives an exact zero, which no other solver would improve on.
        noise += xp.where(noise > 0, epsilon(matrix) * values[0], noise)
        # Centring n rows leaves n - 1 dimensions, so the variance after those is known to be zero.
        sound = (noise <= self.tolerance * xp.abs(values))[: min(values.shape[0], self.rows.n - 1)]
        return xp.abs(values), vectors, bool(xp.all(sound))


def _count(wanted: int | float, variances: Array, total: Array, most: int) -> int:
    """How many of `variances` to keep."""
    if isinstance(wanted, int):
        return wanted
    reached = np.searchsorted(np.cumsum(to_host(variances)), wanted * float(total), "right")
    return min(int(reached) + 1, most) if float(total) > 0 else 1


def _leading(
    matrix: Array, wanted: int | float, most: int, tolerance: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    xp = place_of(matrix).xp
    values, vectors = leading_eigenpairs(
        matrix, wanted if isinstance(wanted, int) else None, tolerance, rng
    )
    count = _count(wanted, values, xp.sum(xp.linalg.diagonal(matrix)), most)
    return values[:count], vectors[:count, :]


Solver = Callable[[_Job, DType], tuple[Components, bool] | None]


def principal_components(
    rows: Rows, wanted: int | float, solver: str, rng: np.random.Generator
) -> Components:
    """`wanted` components, or as many as hold that share of the variance."""
    with own_threads(rows.place):
        job = _Job(rows, wanted, rng, Moments.of(rows.probe()))
        if rows.source.count_up_to(rows.d) <= THREADED_SIZE:
            return _solve(job, solver)
    return _solve(job, solver)


def _solve(job: _Job, solver: str) -> Components:
    rows, place = job.rows, job.rows.place
    narrow = place.working(rows.dtype)
    variances = job.probed.variance
    if not SAFE_SQUARES[0] < float(place.xp.max(variances)) < SAFE_SQUARES[1]:
        narrow = place.wide
    # The squares of a faint column underflow, which matters only if so little variance is kept.
    faint = bool(place.xp.any((variances > 0) & (variances < SAFE_SQUARES[0])))
    exact = _covariance if rows.source.count_up_to(rows.d) == rows.d else _gram
    attempts: list[tuple[Solver, DType]] = []
    # A stream is worth a square matrix that an array is not, since that takes only one pass.
    searchable = solver == "auto" and (rows.source.resident or rows.d > STREAMED_COLUMNS)
    if solver == "randomized" or (searchable and _search_passes(job) >= SEARCH_PASSES):
        attempts.append((_search, narrow))
    if solver != "full":
        chosen = {"covariance_eigh": _covariance, "gram_eigh": _gram}.get(solver, exact)
        attempts += [(chosen, dtype) for dtype in dict.fromkeys([narrow, place.wide])]
    for method, dtype in attempts:
        found, sound = method(job, dtype) or (None, False)
        if found is not None and sound:
            lost = (
                faint
                and dtype != place.wide
                and float(found.variances[-1]) < SAFE_SQUARES[0] ** 0.75
            )
            if not lost:
                return found
    return _full(job)


def _result(moments: Moments, squares: Array, axes: Array, solver: str, n: int) -> Components:
    place, freedom = place_of(axes), max(1, n - 1)
    axes = fix_signs(place.cast(axes, place.wide))
    return Components(moments.mean, moments.squares / freedom, squares / freedom, axes, solver, n)


def needs_centring(mean: Array, variance: Array) -> bool:
    """Whether to subtract the mean before a product, at the cost of a copy, rather than after."""
    return bool(place_of(mean).xp.any(mean * mean > FAR_COLUMN * variance))


def _near_mean(rows: Rows, moments: Moments, dtype: DType) -> tuple[Rows, Array]:
    """The rows about a point that is near enough to their mean, and that point."""
    place = rows.place
    origin = place.cast(moments.mean, dtype)
    if not needs_centring(moments.mean, moments.variance):
        return rows.mapped(Coordinates(None, dtype).of, dtype), place.xp.zeros_like(origin)
    return rows.mapped(Coordinates(origin, dtype).of, dtype), origin


def _scatter(rows: Rows, probed: Moments, dtype: DType) -> tuple[Scatter, Array]:
    """The scatter from one pass about a point near the mean, and the diagonal that was summed."""
    place = rows.place
    rows, pivot = _near_mean(rows, probed, dtype)

    def totals(x: Array) -> tuple[Array, Array]:
        return place.cast(column_sums(x), place.wide), place.cast(product(x.T, x), place.wide)

    sums, products = rows.fold(totals, at_least=max(GRAM_ROWS, 2 * rows.d))
    matrix = products - sums[:, None] * (sums / rows.n)
    return Scatter(rows.n, pivot + sums / rows.n, matrix), place.xp.linalg.diagonal(products)


def scatter_of(rows: Rows) -> Scatter:
    """The scatter in the widest float, for adding to that of other rows."""
    return _scatter(rows, Moments.of(rows.probe()), rows.place.wide)[0]


def components_of(scatter: Scatter, wanted: int | float, rng: np.random.Generator) -> Components:
    place, d = place_of(scatter.matrix), scatter.matrix.shape[0]
    squares, axes = _leading(scatter.matrix, wanted, min(scatter.n, d), 1e-10, rng)
    return _result(scatter.moments, place.xp.abs(squares), axes, "covariance_eigh", scatter.n)


def _covariance(job: _Job, dtype: DType) -> tuple[Components, bool] | None:
    """For tall data: the columns' products with each other."""
    scatter, sizes = _scatter(job.rows, job.probed, dtype)
    if not all_finite(scatter.matrix):
        return None
    squares, axes, sound = job.decompose(scatter.matrix, dtype, sizes)
    return _result(scatter.moments, squares, axes, "covariance_eigh", scatter.n), sound


def _gram(job: _Job, dtype: DType) -> tuple[Components, bool] | None:
    """For wide data: the rows' products with each other, summed over blocks of columns."""
    rows, place = job.rows, job.rows.place
    if rows.n > rows.d:
        rows.require_resident("svd_solver='gram_eigh'", "it compares every pair of rows")
    xp, moments = place.xp, rows.fold(Moments.of)
    columns, (head, tail) = Rows.of(rows.whole().T), split(moments.mean, dtype)

    def over_columns(function: Callable[[Array], Array]) -> Callable[..., Array]:
        return lambda x, head, tail: function(place.cast(x, dtype) - head[:, None] - tail[:, None])

    products = over_columns(lambda x: place.cast(product(x.T, x), place.wide))
    gram = columns.fold(products, head, tail, at_least=max(GRAM_ROWS, 2 * rows.n))
    if not all_finite(gram):
        return None
    squares, mixes, sound = job.decompose(gram, dtype, xp.linalg.diagonal(gram))
    mixes = place.cast(mixes[: min(mixes.shape[0], rows.n - 1), :], dtype)
    axes = columns.map(over_columns(lambda x: product(x, mixes.T)), head, tail, at_least=256)
    axes = unit_rows(place.cast(axes.T, place.wide))
    if squares.shape[0] == rows.n:
        # The last axis has no variance to define it, so any unit vector across the rest will do.
        last = place.receive(job.rng.standard_normal((1, rows.d)), place.wide)
        for _ in range(2):
            last = unit_rows(last - product(product(last, axes.T), axes))
        axes, squares = xp.concat([axes, last]), xp.concat([squares[:-1], 0 * squares[-1:]])
    sound = sound and float(squares[mixes.shape[0] - 1]) > 0
    return _result(moments, squares, axes, "gram_eigh", rows.n), sound


def _search_passes(job: _Job) -> int:
    """How many passes of a search cost as much as the exact solver."""
    if not isinstance(job.wanted, int):
        return 0
    n, d, block = job.rows.n, job.rows.d, job.wanted + SPARE_VECTORS
    side = min(n, d)
    exact = n * d * side / 2 + EIGEN_WORK * side**2 * (
        2 * block if block <= SEARCHED_SHARE * side else side
    )
    return int(exact / (n * d * (2 * block + 100) + 40 * SEARCH_PASSES * d * block**2))


def _search(job: _Job, dtype: DType) -> tuple[Components, bool] | None:
    """For a few components of data that is both tall and wide: no square matrix is formed."""
    if not isinstance(job.wanted, int):
        return None
    place, moments = job.rows.place, job.rows.fold(Moments.of)
    rows, pivot = _near_mean(job.rows, moments, dtype)
    offset = place.cast(moments.mean - pivot, dtype)

    def multiply(vectors: Array) -> Array:
        vectors = place.cast(vectors, dtype)
        middle = product(vectors, offset)

        def of_block(x: Array) -> Array:
            along = product(x, vectors.T) - middle
            image = product(along.T, x) - column_sums(along)[:, None] * offset
            return place.cast(image, place.wide)

        return rows.fold(of_block, at_least=max(256, 8 * vectors.shape[0]))

    steps = min(max(SEARCH_PASSES, _search_passes(job)), 40)
    with own_threads(place):
        found = search_eigenpairs(
            multiply, place, rows.d, job.wanted, steps, job.tolerance, job.rng
        )
    return None if found is None else (_result(moments, *found, "randomized", rows.n), True)


@dataclass(frozen=True)
class _Triangle:
    """A matrix with the same products between columns as the rows that it stands for."""

    r: Array

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle.of(place_of(self.r).xp.concat([self.r, other.r]))

    @classmethod
    def of(cls, x: Array) -> _Triangle:
        return cls(triangular_factor(x) if x.shape[0] > x.shape[1] else x)


def _full(job: _Job) -> Components:
    """The singular value decomposition, through QR by blocks. It squares nothing."""
    place, moments = job.rows.place, job.rows.fold(Moments.of)
    if not all_finite(moments.squares):
        raise ValueError("X's values are too large to square. Divide X by a constant.")
    xp, rows = place.xp, job.rows.mapped(Coordinates(moments.mean, place.wide).of, place.wide)
    r = rows.fold(_Triangle.of, at_least=max(GRAM_ROWS, 8 * rows.d)).r
    _, singular, axes = xp.linalg.svd(r, full_matrices=False)
    squares = singular * singular
    count = _count(job.wanted, squares, xp.sum(squares), min(rows.n, rows.d))
    return _result(moments, squares[:count], axes[:count, :], "full", rows.n)
