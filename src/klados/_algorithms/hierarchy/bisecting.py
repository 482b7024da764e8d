"""Bisecting k-means: the best cut across a long axis of each cluster, then Lloyd's steps.

Every array here has three axes: the cluster, the start, and the slot or the column. So one stacked
product serves all the clusters and all their starts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from klados._algorithms.hierarchy.division import ALONE, Splits, Stack, block_rows
from klados._algorithms.neighbours.metric import Metric
from klados._backend.place import Array, DType, place_of, tiles
from klados._backend.primitives import gather, product, sorted_rows, take_rows
from klados._backend.threads import ordered_map
from klados._math.distances import Coordinates, divide

Result = TypeVar("Result")

# Random starts for each split, of which the best is kept. One alone often halves a true cluster.
STARTS = 4
# A cluster of more elements than this gets one start, since products are most of its time.
CHEAP = 1 << 17
# Lloyd's steps stop when the squared sine of the plane's turn is below these: the first where steps
# are cheap, the second elsewhere. Lower ones trade time for a little inertia.
TOLERANCES, MOST_STEPS = (0.005, 0.02), 30
# The first plane of a large cluster comes from this many rows for each column, within these bounds.
# Fewer are quicker, and leave more steps to be made on all the rows.
SAMPLE, SAMPLE_BOUNDS = 16, (512, 2048)
# Rows are centred if they are this many times further from 0 than their two sides are apart.
FAR = 8.0
# Blocks of a cluster that are kept between steps. The rest are gathered anew, to bound the memory.
KEPT_BLOCKS = 8


class _Plane(NamedTuple):
    """The far side is where `x . axis > cut`."""

    axis: Array
    cut: Array


class _Sides(NamedTuple):
    plane: _Plane
    far: Array
    #: The distance between the two means, and that times sqrt(2 n1 n2 / n), which is Ward's height.
    gaps: Array
    heights: Array


class Bisector:
    """A rule for `divide_rows`. It has no seed: the same rows always give the same split."""

    def __init__(self, points: Array, metric: Metric) -> None:
        place, (n, d) = place_of(points), points.shape
        self._points, self._metric = points, metric
        few = points[:: -(-n // 64), :]
        self._dtype = Coordinates.around(few, place.working(points.dtype)).dtype
        self._sample = int(np.clip(SAMPLE * d, *SAMPLE_BOUNDS))
        # Numbers in [0, 1) with no pattern that the order of the rows could share.
        noise = np.random.default_rng(0).random((STARTS, 2 * self._sample), np.float32)
        self._noise = place.receive(noise, self._dtype)

    def __call__(self, stack: Stack) -> Splits:
        place = place_of(self._points)
        # From one of its own rows, a cluster loses no digits and identical rows are exactly 0.
        origin = place.cast(gather(self._points, stack.rows[:, :1]), self._dtype)
        if stack.rows.shape[1] < 2 * self._sample:
            members = _Members(self._points, stack.rows, stack.real, origin, self._dtype)
            plane = self._start(members)
        else:
            members, plane = self._from_sample(stack, origin)
        sides = _lloyd(members, plane)
        heights = sides.heights[:, 0, 0]
        if self._metric.name != "euclidean":
            heights = self._metric.distances(heights * heights)
        return Splits(sides.far[:, 0, :], heights)

    def _start(self, members: _Members) -> _Plane:
        place = place_of(self._points)
        xp, mean = place.xp, place.cast(members.mean, self._dtype)
        width = members.real.shape[2]
        noise = self._noise[: STARTS if members.cheap else 1, :]
        along = (xp.take(noise, place.arange(width) % noise.shape[1], axis=1) - 0.5) * members.ones
        for _ in range(2):  # A random mix of the rows, and one step of the power method.
            weights = _scaled(along)[0]
            axis = _scaled(members.sum(weights) - mean * xp.sum(weights, axis=2, keepdims=True))[0]
            level = axis @ mean.mT
            along = (members.along(axis) - level) * members.ones
        cut = _best_cut(along, members)
        # Only the far side is summed. It should be the smaller, or the other's mean would cancel.
        sign = 1 - 2 * place.cast(cut < 0, self._dtype)
        return _Plane(sign * axis, sign * (cut + level))

    def _from_sample(self, stack: Stack, origin: Array) -> tuple[_Members, _Plane]:
        place, width = place_of(self._points), stack.rows.shape[1]
        xp, count = place.xp, self._sample
        picks = place.arange(count) * width // count
        picks += place.cast(self._noise[0, :count] * (width // count), picks.dtype)
        rows, real = (xp.take(array, picks, axis=1) for array in (stack.rows, stack.real))
        sample = _Members(self._points, rows, real, origin, self._dtype)
        (axis, cut), _, gaps, _ = _lloyd(sample, self._start(sample))

        direction, unit = _scaled(place.cast(origin, place.wide))
        close = unit * xp.sqrt(direction @ direction.mT) < FAR * gaps
        cut = xp.where(close, cut + axis @ origin.mT, cut)
        origin = None if bool(xp.all(close)) else xp.where(close, 0.0, origin)
        members = _Members(self._points, stack.rows, stack.real, origin, self._dtype)
        if bool(xp.any(blind := gaps == 0)):  # A sample may be all alike where its cluster is not.
            whole = _lloyd(members, self._start(members)).plane
            axis, cut = xp.where(blind, whole.axis, axis), xp.where(blind, whole.cut, cut)
        return members, _Plane(axis, cut)


def _best_cut(along: Array, members: _Members) -> Array:
    """The value that parts the centred numbers `along` into the two tightest groups."""
    place = place_of(along)
    xp = place.xp
    values = xp.reshape(xp.where(members.real, along, xp.inf), (-1, along.shape[2]))
    values = xp.reshape(sorted_rows(values), along.shape)
    counts = place.cast(place.arange(along.shape[2]) + 1, place.wide)
    pairs, sums = counts * (members.sizes - counts), xp.cumulative_sum(values, axis=2)
    best = xp.argmax(xp.where(pairs > 0, -sums / xp.sqrt(pairs), -xp.inf), axis=2, keepdims=True)
    below, above = (xp.take_along_axis(values, best + step, axis=2) for step in (0, 1))
    return below / 2 + above / 2


def _lloyd(members: _Members, plane: _Plane) -> _Sides:
    """Move each plane to midway between the means of its sides, until it hardly turns.

    The result is for each cluster's best start.
    """
    place = place_of(plane.axis)
    xp, dtype, sizes, mean = place.xp, plane.axis.dtype, members.sizes, members.mean
    tolerance = TOLERANCES[0 if members.cheap else 1]
    for _ in range(MOST_STEPS):
        far, count, sums = members.beyond(plane)
        pairs = count * (sizes - count) / sizes
        axis, unit = _scaled(xp.where(pairs > 0, (sums - count * mean) / pairs, 0.0))
        old, squares = place.cast(plane.axis, place.wide), _dots(axis, axis)
        turning = (_dots(axis, old)) ** 2 < (1 - tolerance) * squares * (_dots(old, old))
        if not bool(xp.any(turning)):
            break
        cut = axis @ mean.mT + unit * squares * (0.5 - count / sizes)
        plane = _Plane(
            xp.where(turning, place.cast(axis, dtype), plane.axis),
            xp.where(turning, place.cast(cut, dtype), plane.cut),
        )
    gaps = unit * xp.sqrt(squares)
    # Where the mean has overflowed, the height is NaN and not a quiet 0.
    heights = gaps * xp.sqrt(2 * pairs) + xp.sum(0 * mean, axis=2, keepdims=True)
    found = [*plane, far, gaps, heights]
    if heights.shape[1] > 1:
        best = xp.argmax(heights[..., 0], axis=1) + heights.shape[1] * place.arange(far.shape[0])
        found = [take_rows(xp.reshape(a, (-1, 1, a.shape[2])), best) for a in found]
    return _Sides(_Plane(*found[:2]), *found[2:])


def _dots(a: Array, b: Array) -> Array:
    return place_of(a).xp.vecdot(a, b)[..., None]


def _scaled(x: Array) -> tuple[Array, Array]:
    """`x` in a unit in which no square overflows or vanishes, and that unit."""
    xp = place_of(x).xp
    unit = xp.max(xp.abs(x), axis=2, keepdims=True)
    return divide(x, unit), unit


class _Members:
    """The rows of a stack, less each cluster's `origin`, a block at a time."""

    def __init__(
        self, points: Array, rows: Array, real: Array, origin: Array | None, dtype: DType
    ) -> None:
        place = self._place = place_of(points)
        self._points, self._rows, self._origin = points, rows, origin
        self._room = block_rows(place, points.shape[1])
        self._tiles = tiles(rows.shape[1], self._room)
        self._kept: dict[int, Array] = {}
        self.cheap = rows.shape[1] * points.shape[1] <= CHEAP
        self.real = real[:, None, :]
        self.ones = place.cast(self.real, dtype)
        totals = self._each(lambda x, at: self._totals(x, self.ones[..., at]))
        self.sizes, sums = map(_added, zip(*totals, strict=True))
        self.mean = sums / self.sizes

    def along(self, axis: Array) -> Array:
        return self._joined(self._each(lambda x, at: product(axis, x.mT)))

    def sum(self, weights: Array) -> Array:
        return _added(self._each(lambda x, at: self._sum(x, weights[..., at])))

    def beyond(self, plane: _Plane) -> tuple[Array, Array, Array]:
        """Which rows are on the far side, and their count and sum in the widest float."""

        def visit(x: Array, at: slice) -> tuple[Array, ...]:
            far = (product(plane.axis, x.mT) > plane.cut) & self.real[..., at]
            return far, *self._totals(x, self._place.cast(far, x.dtype))

        far, counts, sums = zip(*self._each(visit), strict=True)
        return self._joined(far), _added(counts), _added(sums)

    def _totals(self, x: Array, weights: Array) -> tuple[Array, Array]:
        place = self._place
        count = place.xp.sum(weights, axis=2, keepdims=True)
        return place.cast(count, place.wide), place.cast(self._sum(x, weights), place.wide)

    def _sum(self, x: Array, weights: Array) -> Array:
        if self._rows.shape[1] <= 2 * ALONE * self._room:
            return product(weights, x)
        # This is one cluster. NumPy's stacked product would keep other threads out for all of it.
        return self._place.xp.tensordot(weights, x[0, ...], axes=1)

    def _joined(self, parts: Sequence[Array]) -> Array:
        return parts[0] if len(parts) == 1 else self._place.xp.concat(list(parts), axis=2)

    def _each(self, visit: Callable[[Array, slice], Result]) -> list[Result]:
        def run(number: int) -> Result:
            at, x = self._tiles[number], self._kept.get(number)
            if x is None:
                x = self._place.cast(gather(self._points, self._rows[:, at]), self.ones.dtype)
                if self._origin is not None:
                    x -= self._origin
                if number < KEPT_BLOCKS:
                    self._kept[number] = x
            return visit(x, at)

        return list(ordered_map(self._place, run, range(len(self._tiles))))


def _added(parts: Sequence[Array]) -> Array:
    return sum(parts[1:], parts[0])
