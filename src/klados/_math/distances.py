"""Euclidean distances that stay accurate far from the origin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from klados._backend.place import Array, DType, place_of, tiles
from klados._backend.primitives import (
    all_finite,
    gather,
    positions,
    product,
    put,
    squared_norms,
    take_rows,
)

# |mean|^2 / variance past which rows are centred: it trades a copy of each block against digits.
FAR_FROM_ORIGIN = 4.0
# Squared lengths outside this range risk overflow or underflow in float32.
SAFE_SQUARES = (1e-24, 1e28)


@dataclass(frozen=True)
class Coordinates:
    """An origin and a float type in which |x|^2 - 2x.c + |c|^2 loses little to cancellation."""

    origin: Array | None
    dtype: DType

    @classmethod
    def around(cls, points: Array, dtype: DType, far: float = FAR_FROM_ORIGIN) -> Self:
        """Coordinates for data like `points`: in `dtype`, unless its squares would not fit."""
        place = place_of(points)
        xp = place.xp
        points = place.cast(points, place.wide)
        mean = xp.mean(points, axis=0)
        offset = float(xp.sum(mean * mean))
        spread = float(xp.mean(squared_norms(points - mean)))
        if not SAFE_SQUARES[0] < (spread or offset) < SAFE_SQUARES[1]:
            dtype = place.wide
        return cls(place.cast(mean, dtype) if offset > far * spread else None, dtype)

    def of(self, x: Array) -> Array:
        """`x` in these coordinates. It is rounded to their type only once it is centred."""
        place = place_of(x)
        if self.origin is not None:
            if x.dtype != self.dtype:
                x = place.cast(
                    x, place.wide if self.dtype == place.wide else place.working(x.dtype)
                )
            x = x - place.cast(self.origin, x.dtype)
        return place.cast(x, self.dtype)

    def view(self, x: Array) -> Array:
        """`of`, for the primitives alone: half-precision rows stay so where they can read them."""
        place = place_of(x)
        as_is = place.reads_half and self.origin is None and self.dtype == place.xp.float32
        return x if as_is and place.working(x.dtype) == self.dtype else self.of(x)

    def restore(self, x: Array) -> Array:
        """The inverse of `of`, in the widest float."""
        place = place_of(x)
        x = place.cast(x, place.wide)
        return x if self.origin is None else x + self.origin


def epsilon(x: Array, dtype: DType | None = None) -> float:
    """The gap between 1 and the next number in `dtype`, which is that of `x` by default."""
    return float(place_of(x).xp.finfo(x.dtype if dtype is None else dtype).eps)


def direct_squared_distances(x: Array, y: Array) -> Array:
    """All squared distances from differences: slow, and free of cancellation."""
    place = place_of(x)
    xp = place.xp
    parts = []
    for tile in tiles(x.shape[0], place.block_elements // (y.shape[0] * y.shape[1])):
        difference = x[tile, None, :] - y
        parts.append(xp.sum(difference * difference, axis=2))
    return xp.concat(parts)


def listed_squares(x: Array, at: Array, y: Array, rows: Array, *, manhattan: bool = False) -> Array:
    """The squared distance from `x[at[i]]` to `y[rows[i, j]]`, from wide differences."""
    place, d, parts = place_of(x), x.shape[1], []
    xp = place.xp
    for tile in tiles(rows.shape[0], place.block_elements // (4 * rows.shape[1] * d)):
        gaps = place.cast(gather(y, rows[tile, :]), place.wide)
        gaps -= place.cast(take_rows(x, at[tile]), place.wide)[:, None, :]
        gaps = xp.reshape(gaps, (-1, d))
        parts.append(xp.sum(xp.abs(gaps), axis=1) ** 2 if manhattan else squared_norms(gaps))
    return xp.reshape(xp.concat(parts), rows.shape)


class DistancesTo:
    """Squared distances from blocks of rows to fixed points, each right to a few roundings.

    One product gives them all. The few pairs so close that it cancels are redone from differences.
    """

    def __init__(self, points: Array, dtype: DType) -> None:
        xp = place_of(points).xp
        self._points = points
        self._coordinates = Coordinates.around(points, dtype)
        centred = self._coordinates.of(points)
        norms = squared_norms(centred)[:, None]
        # Rows end in (1, |x|^2), so the product adds both squared lengths.
        self._table = xp.concat([-2 * centred, norms, xp.ones_like(norms)], axis=1)
        # A squared distance below this share of |x|^2 has lost too many digits.
        self._cancelled = 1 / 64 if xp.finfo(centred.dtype).bits == 32 else 1 / 4096

    def __call__(self, x: Array) -> Array:
        place = place_of(x)
        xp = place.xp
        centred = self._coordinates.of(x)
        norms = squared_norms(centred)[:, None]
        squares = product(xp.concat([centred, xp.ones_like(norms), norms], axis=1), self._table.T)
        floor = self._cancelled * norms
        if bool(xp.min(squares) > xp.max(floor)):
            return squares
        pairs = positions(~(squares > floor))
        if pairs.shape[0] == 0:
            return squares
        k, redone = self._points.shape[0], []
        for tile in tiles(pairs.shape[0], place.block_elements // x.shape[1]):
            rows = place.cast(take_rows(x, pairs[tile] // k), place.wide)
            points = place.cast(take_rows(self._points, pairs[tile] % k), place.wide)
            redone.append(squared_norms(rows - points))
        exact = place.cast(xp.concat(redone), squares.dtype)
        return xp.reshape(put(xp.reshape(squares, (-1,)), pairs, exact), squares.shape)


def lengths(x: Array) -> Array:
    """The Euclidean length of each row, even where its square would overflow or underflow."""
    xp = place_of(x).xp
    squares = squared_norms(x)
    if all_finite(squares * 1e9 + 1e9 / squares):
        return xp.sqrt(squares)
    largest = xp.max(xp.abs(x), axis=1)
    return largest * xp.sqrt(squared_norms(divide(x, largest[:, None])))


def unit_rows(x: Array) -> Array:
    """Each row divided by its length. A zero row stays zero."""
    return divide(x, lengths(x)[:, None])


def divide(x: Array, by: Array) -> Array:
    """`x / by`, which leaves `x` as it is where `by` is zero."""
    return x / place_of(by).xp.where(by == 0, 1.0, by)
