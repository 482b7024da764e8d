"""Densities and sums from each row's difference from each mean, in which nothing cancels."""

import numpy as np

from klados._algorithms.mixture.gaussians import Mixture, Sums
from klados._backend.place import Array, DType, place_of, tiles, to_host
from klados._backend.primitives import column_sums, product, row_major, take_rows
from klados._math.distances import epsilon

# Differences held at once, as a share of a block. It trades the cache against small calls.
TILE_SHARE = 1 / 2
# A product needs this many rows to run at full speed.
FEWEST_ROWS = 512
# A triangular factor is applied in bands of about this many columns, each without its zeros.
BAND = 96


class Direct:
    """Works on any mixture. A row is summed only for the components that have a share in it."""

    def __init__(self, mixture: Mixture, dtype: DType, summing: DType) -> None:
        """Densities are computed in `dtype`, and sums in `summing`, which is at least as wide."""
        place, (k, d) = place_of(mixture.means), mixture.means.shape
        self.dtype, self._matrices = dtype, mixture.has_matrices
        self.tile_rows = max(FEWEST_ROWS, place.block_elements // k)
        self._means = place.cast(mixture.means, dtype)
        self._pivots = place.cast(self._means, summing)
        self._peaks = place.cast(mixture.peaks, dtype)[:, None]
        factors = place.cast(mixture.factors * 0.5**0.5, dtype)
        factors = factors.mT if self._matrices else factors[:, :, None]
        self._factors = place.xp.broadcast_to(factors, (k, *factors.shape[1:]))
        self._ones = place.full((1, d), 1, dtype)
        self._bands = tiles(d, BAND if self._matrices else d)

    def view(self, x: Array) -> Array:
        return place_of(x).cast(x, self.dtype)

    def log_joint(self, x: Array) -> Array:
        place, (k, d) = place_of(x), self._means.shape
        xp, room, parts = place.xp, int(TILE_SHARE * place.block_elements), []
        for tile in tiles(x.shape[0], max(FEWEST_ROWS, room // d)):
            columns = row_major(x[tile, :].T)
            groups = tiles(k, room // (d * columns.shape[1]))
            parts.append(xp.concat([self._half_squares(columns, group) for group in groups]))
        return self._peaks - xp.concat(parts, axis=1)

    def _half_squares(self, columns: Array, group: slice) -> Array:
        """Half the squared Mahalanobis distances from the components in `group`."""
        differences, total = columns - self._means[group, :, None], None
        for band in self._bands:
            if self._matrices:
                factors = self._factors[group, band, : band.stop]
                white = product(factors, differences[:, : band.stop, :])
            else:
                white = differences * self._factors[group, :, :]
            white *= white
            part = product(self._ones[:, band], white)[:, 0, :]
            total = part if total is None else total + part
        return total

    def sums(self, x: Array, shares: Array) -> Sums:
        return sums_around(self._pivots, x, shares, matrices=self._matrices)


def sums_around(pivots: Array, x: Array, shares: Array, *, matrices: bool) -> Sums:
    """The sums of `x` about each pivot and in its type, for responsibilities of shape (k, rows).

    A share below the rounding of 1 counts as none. That leaves most rows with one or two.
    """
    place, (k, d), n = place_of(x), pivots.shape, x.shape[0]
    xp, flat = place.xp, place.xp.reshape(shares, (-1,))
    (pairs,) = xp.nonzero(flat > epsilon(shares))
    edges = to_host(xp.searchsorted(pairs, place.receive(np.arange(k + 1) * n))).tolist()
    roots, rows = xp.sqrt(place.cast(take_rows(flat, pairs), pivots.dtype)), pairs % n
    none = [place.full(shape, 0, roots.dtype) for shape in ((), (d,), (d, d) if matrices else (d,))]

    def of(j: int) -> list[Array]:
        if edges[j] == edges[j + 1]:
            return none
        own = slice(edges[j], edges[j + 1])
        root, scaled = roots[own], place.cast(take_rows(x, rows[own]), roots.dtype)
        scaled -= pivots[j, :]
        scaled *= root[:, None]
        # BLAS sees that a matrix times itself is symmetric, and does half the work.
        squares = product(scaled.T, scaled) if matrices else column_sums(scaled * scaled)
        return [xp.sum(root * root), column_sums(scaled, root), squares]

    stacks = (xp.stack(parts) for parts in zip(*map(of, range(k)), strict=True))
    return Sums(*(place.cast(array, place.wide) for array in (pivots, *stacks)))
