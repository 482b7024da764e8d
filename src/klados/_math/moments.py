"""Column statistics of one block, in a form that merges without losing digits."""

from __future__ import annotations

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite, column_sums
from klados._math.distances import divide


@dataclass(frozen=True)
class Moments:
    """The weight, mean and sum of squared deviations of each column, skipping NaN."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, x: Array, weights: Array | None = None) -> Moments:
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
        guess = divide(total, count)
        x -= guess
        if present is not None:
            x *= present
        # The guess is off by its rounding. Correcting for that makes a constant column exact.
        error = divide(column_sums(x, weights), count)
        x *= x
        return cls(count, guess + error, xp.abs(column_sums(x, weights) - count * error * error))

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
