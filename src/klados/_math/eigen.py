"""The leading eigenpairs of symmetric matrices that have no negative eigenvalue."""

from collections.abc import Callable

import numpy as np

from klados._backend.place import Array, Place, place_of
from klados._backend.primitives import product, squared_norms, take_rows, top_eigenpairs

# Vectors searched beyond those wanted. They speed up convergence of the last wanted ones.
SPARE_VECTORS = 10
# A search beats a full decomposition while its block is below this share of the matrix.
SEARCHED_SHARE = 1 / 25


def _decompose(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, falling, and their eigenvectors as rows."""
    xp = place_of(matrix).xp
    # With the large entries first, LAPACK keeps the digits of columns in far smaller units.
    order = xp.argsort(-xp.linalg.diagonal(matrix), stable=True)
    values, vectors = top_eigenpairs(xp.take(take_rows(matrix, order), order, axis=1), count)
    return xp.flip(values), xp.flip(take_rows(vectors, xp.argsort(order)).T, axis=0)


def leading_eigenpairs(
    matrix: Array, count: int | None, tolerance: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`count` leading eigenpairs, or all of them, by whichever method is quicker."""
    size = matrix.shape[0]
    if count is not None and count + SPARE_VECTORS <= SEARCHED_SHARE * size:
        steps = int(0.7 * size) // (count + SPARE_VECTORS)
        found = search_eigenpairs(
            lambda v: product(v, matrix),
            place_of(matrix),
            size,
            count,
            min(steps, 30),
            tolerance,
            rng,
        )
        if found is not None:
            return found
    return _decompose(matrix, count or size)


def search_eigenpairs(
    multiply: Callable[[Array], Array],
    place: Place,
    size: int,
    count: int,
    steps: int,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[Array, Array] | None:
    """Block Lanczos, given `multiply(vectors) = vectors @ matrix`, with vectors as rows.

    Returns `None` if `steps` products leave some residual above `tolerance`, relative to its
    eigenvalue. So a result is the true one, whatever the random start.
    """
    xp = place.xp
    start = rng.standard_normal((min(size, count + SPARE_VECTORS), size))
    block = _orthonormal(place.receive(start, place.wide))
    basis, images = block, multiply(block)
    for _ in range(min(steps, size // block.shape[0]) - 1):
        block = images[-block.shape[0] :, :]
        for _ in range(2):  # Once is not enough when the block is nearly inside the basis.
            block = _orthonormal(block - product(product(block, basis.T), basis))
        basis, images = xp.concat([basis, block]), xp.concat([images, multiply(block)])
        small = product(images, basis.T)
        values, mixes = _decompose((small + small.T) / 2, count)
        vectors = product(mixes, basis)
        residuals = xp.sqrt(squared_norms(product(mixes, images) - values[:, None] * vectors))
        if bool(xp.all(residuals <= tolerance * values)):
            return values, vectors
    return None


def _orthonormal(vectors: Array) -> Array:
    return place_of(vectors).xp.linalg.qr(vectors.T)[0].T


def fix_signs(vectors: Array) -> Array:
    """Make each row's largest entry positive. Of near ties the first counts, so rounding cannot."""
    place = place_of(vectors)
    xp, sizes = place.xp, place.xp.abs(vectors)
    largest = sizes >= (1 - 1e-4) * xp.max(sizes, axis=1, keepdims=True)
    first = xp.argmax(place.cast(largest, xp.int8), axis=1, keepdims=True)
    return xp.where(xp.take_along_axis(vectors, first, axis=1) < 0, -vectors, vectors)
