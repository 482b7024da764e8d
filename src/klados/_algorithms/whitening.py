"""Scaling principal components to unit variance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from klados._algorithms.pca import Components, needs_centring, principal_components
from klados._backend.place import Array, DType, place_of, to_host
from klados._backend.primitives import product, row_major, select
from klados._data.arrays import as_array
from klados._data.rows import Rows
from klados._math.affine import projection
from klados._math.distances import epsilon

# Columns whose sizes differ by less than this lose no component to their units.
UNLIKE_UNITS = 1024
# The most whitened values of a stream that are kept in memory. More are made again on each pass.
KEPT_VALUES = 1 << 27


def whitening_scales(found: Components, stored: DType) -> Array:
    """One over each deviation, or zero where that is only the rounding of data kept as `stored`."""
    place = place_of(found.axes)
    xp, d = place.xp, found.axes.shape[1]
    working = place.working(stored)
    # A stored value is within half a step of the true one. The arithmetic that made it adds a few
    # roundings of its deviation from the mean.
    sizes = xp.abs(found.mean) + 2 * xp.sqrt(found.column_variances)
    steps = epsilon(sizes, stored if place.is_float(stored) else working) * 2 ** xp.floor(
        xp.log2(sizes)
    )
    columns = (steps / 2) ** 2 + (4 * epsilon(sizes, working)) ** 2 * found.column_variances
    solver = (4 * d * epsilon(found.axes)) ** 2 * found.variances[0]
    noise = product(found.axes * found.axes, columns) + solver
    return 1 / xp.sqrt(xp.where(found.variances > noise, found.variances, xp.inf))


@dataclass(frozen=True)
class Whitening:
    """A map onto uncorrelated columns of variance 1 (over n), and back. It is in the widest float.

    Both matrices have a row for each component that is more than rounding.
    """

    mean: Array
    far: bool
    forward: Array
    backward: Array

    @property
    def rank(self) -> int:
        return self.forward.shape[0]

    @classmethod
    def none(cls, rows: Rows) -> Whitening:
        place = rows.place
        identity = place.xp.eye(rows.d, dtype=place.wide, device=place.device)
        return cls(place.full(rows.d, 0, place.wide), False, identity, identity)

    @classmethod
    def of(cls, rows: Rows, count: int, rng: np.random.Generator) -> Whitening:
        """By up to `count` principal components."""
        place, dtype = rows.place, rows.place.working(rows.dtype)
        xp, found = place.xp, principal_components(rows, count, "auto", rng)
        plain = cls._from(found, rows.dtype, 1.0)
        if plain.rank == count:
            return plain
        # What is missing may be lost in the rounding of columns with far larger units. Powers of
        # two bring them alike and round nothing. A column that is only rounding stays small.
        stored = rows.dtype if place.is_float(rows.dtype) else dtype
        sizes = xp.sqrt(found.column_variances)
        sizes = sizes + 64 * epsilon(sizes, stored) * xp.abs(found.mean)
        sizes = xp.where(found.column_variances > 0, sizes, xp.max(sizes))
        if not bool(xp.max(sizes) > UNLIKE_UNITS * xp.min(sizes)):
            return plain
        units = place.receive(np.exp2(np.floor(np.log2(to_host(sizes)))), dtype)
        alike = rows.mapped(lambda x: place.cast(x, dtype) / units, dtype)
        found = principal_components(alike, count, "auto", rng)
        again = cls._from(found, rows.dtype, place.cast(units, place.wide))
        return again if again.rank > plain.rank else plain

    @classmethod
    def _from(cls, found: Components, stored: DType, units: Array | float) -> Whitening:
        scales = whitening_scales(found, stored)
        scales, axes = select(scales != 0, scales, found.axes)
        scales = scales[:, None] * (found.n / (found.n - 1)) ** 0.5
        far = needs_centring(found.mean, found.column_variances)
        return cls(found.mean * units, far, axes * scales / units, axes / scales * units)

    def applied(self, rows: Rows) -> Rows:
        """The white rows in their working type, for many passes."""
        place, dtype = rows.place, rows.place.working(rows.dtype)
        whiten = projection(row_major(place.cast(self.forward, dtype)), self.mean, far=self.far)
        white = rows.mapped(lambda x: whiten(place.cast(x, dtype)), dtype, self.rank)
        if not rows.source.resident and rows.n * self.rank > KEPT_VALUES:
            return white
        return Rows.of(as_array(white.map(lambda z: z, at_least=min(1024, 4 * self.rank))))
