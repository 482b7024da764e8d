"""Column statistics of one block, in a form that merges without losing digits."""

from __future__ import annotations

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite, column_moments
from klados._math.distances import divide


@dataclass(frozen=True)
class Moments:
    """The weight, mean and sum of squared deviations of each column, skipping NaN."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, x: Array, weights: Array | None = None) -> Moments:
        return cls(*column_moments(x, weights))

    def __add__(self, other: Moments) -> Moments:
        """Chan, Golub and LeVeque's pairwise update."""
        count, gap = self.count + other.count, other.mean - self.mean
        share = divide(other.count, count)
        squares = self.squares + other.squares + self.count * share * gap * gap
        return Moments(count, self.mean + share * gap, squares)

    @property
    def variance(self) -> Array:
        return divide(self.squares, self.count)


@dataclass(frozen=True)
class Scatter:
    """The number of rows, their mean, and the summed products of their deviations from it."""

    n: int
    mean: Array
    matrix: Array

    def __add__(self, other: Scatter) -> Scatter:
        n, gap = self.n + other.n, other.mean - self.mean
        between = gap[:, None] * (gap * (self.n * other.n / n))
        return Scatter(n, self.mean + gap * (other.n / n), self.matrix + other.matrix + between)

    @property
    def moments(self) -> Moments:
        xp = place_of(self.mean).xp
        return Moments(self.n, self.mean, xp.abs(xp.linalg.diagonal(self.matrix)))


@dataclass(frozen=True)
class Extremes:
    """The least and greatest value of each column, skipping NaN."""

    low: Array
    high: Array

    @classmethod
    def of(cls, x: Array) -> Extremes:
        place = place_of(x)
        xp = place.xp
        x = place.cast(x, place.working(x.dtype))
        low = xp.min(x, axis=0)
        if all_finite(low):
            return cls(low, xp.max(x, axis=0))
        low, high = xp.where(x == x, x, xp.inf), xp.where(x == x, x, -xp.inf)
        return cls(xp.min(low, axis=0), xp.max(high, axis=0))

    def __add__(self, other: Extremes) -> Extremes:
        xp = place_of(self.low).xp
        return Extremes(xp.minimum(self.low, other.low), xp.maximum(self.high, other.high))
