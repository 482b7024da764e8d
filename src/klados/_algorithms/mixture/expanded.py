"""Densities and sums as products with the powers of each row, for all components at once.

A log density is a quadratic in the row. Expanding it cancels where a component is narrow next to
its distance from the origin, so `passes.evaluator` first checks that there are digits to spare.
"""

from klados._algorithms.mixture.gaussians import Mixture, Sums
from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import product, row_major, squared_norms

# Scores and powers held at once, in blocks. It trades the cache against small calls.
TILE_BLOCKS = 2
FEWEST_ROWS = 256
# Rows this short are stored by column, since a loop over a few elements is slow to start.
NARROW = 16


class Expanded:
    def __init__(self, mixture: Mixture, origin: Array, dtype: DType) -> None:
        place, (k, d) = place_of(origin), mixture.means.shape
        xp, precisions = place.xp, mixture.precisions
        self.dtype, self._kind = dtype, mixture.kind
        self._origin = place.cast(origin, dtype)[:, None]
        self._pivot = place.cast(self._origin, place.wide).T
        offsets = mixture.means - self._pivot
        if mixture.has_matrices:
            slopes = (offsets[:, None, :] @ precisions)[:, 0, :]
        else:
            slopes = offsets * precisions
        constants = mixture.peaks - 0.5 * xp.sum(slopes * offsets, axis=1)
        self._constants, self._slopes = (place.cast(a, dtype) for a in (constants[:, None], slopes))
        shape = (d, d) if self._kind == "tied" else (k, -1)
        self._curvatures = place.cast(xp.reshape(-0.5 * precisions, shape), dtype)
        width = k + d + self._curvatures.shape[1]
        self.tile_rows = max(FEWEST_ROWS, TILE_BLOCKS * place.block_elements // width)

    def view(self, x: Array) -> tuple[Array, Array]:
        """The rows less the origin, as columns, and their terms of the second degree."""
        place, (n, d) = place_of(x), x.shape
        z = place.cast(x, self.dtype).T
        z = (row_major(z) if d <= NARROW or self._kind == "full" else z) - self._origin
        if self._kind == "full":
            return z, place.xp.reshape(z[:, None, :] * z, (d * d, n))
        if self._kind == "spherical":
            return z, squared_norms(z.T)[None, :]
        return z, None if self._kind == "tied" else z * z

    def log_joint(self, view: tuple[Array, Array]) -> Array:
        z, squares = view
        scores = product(self._slopes, z)
        if self._kind == "tied":
            bent = product(z.T, self._curvatures)
            bent *= z.T
            scores += product(bent, place_of(z).full(z.shape[0], 1, self.dtype))
        elif self._kind == "spherical":
            scores += self._curvatures * squares
        else:
            scores += product(self._curvatures, squares)
        scores += self._constants
        return scores

    def sums(self, view: tuple[Array, Array], shares: Array) -> Sums:
        z, squares = view
        place, d = place_of(z), z.shape[0]
        # The shares of a row add up to 1, so the tied sum needs none of them.
        second = product(z, z.T) if self._kind == "tied" else product(shares, squares.T)
        if self._kind in ("full", "tied"):
            second = place.xp.reshape(second, (-1, d, d))
        elif self._kind == "spherical":
            second = second / d
        totals = place.xp.sum(shares, axis=1), product(shares, z.T), second
        return Sums(self._pivot, *(place.cast(total, place.wide) for total in totals))
