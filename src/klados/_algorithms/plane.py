"""Exact near neighbours among integer points in a plane, by the larger of their two differences.

The points are cut into strips by y, and sorted by x in each. A few points on either side in a
point's own strip bound its radius, and the square of that radius is one run in each strip it meets.
"""

from math import isqrt

from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import sorted_rows, take_rows

# Points searched at once, over the elements of a block. Each has some tens of candidates.
SEARCHED_SHARE = 1 / 64


def _span(ascending: Array, centres: Array, radii: Array) -> tuple[Array, Array]:
    """The positions in `ascending` that are nearer than each radius, as starts and stops."""
    xp = place_of(ascending).xp
    return (
        xp.searchsorted(ascending, centres - radii, side="right"),
        xp.searchsorted(ascending, centres + radii, side="left"),
    )


def count_within(ascending: Array, centres: Array, radii: Array) -> Array:
    """How many of `ascending` are nearer to each centre than its radius."""
    start, stop = _span(ascending, centres, radii)
    return place_of(start).xp.maximum(stop, start) - start


def _spread_out(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every position in the ranges, end to end, after the number of the range that it is in."""
    place = place_of(starts)
    ends = place.xp.cumulative_sum(stops - starts)
    every = place.arange(int(ends[-1]))
    owners = place.xp.searchsorted(ends, every, side="right")
    return owners, every + take_rows(stops - ends, owners)


class Plane:
    """Points whose `y` ascends, searched for their k-th neighbours. It has an order of its own."""

    def __init__(self, x: Array, y: Array, k: int) -> None:
        place = place_of(x)
        xp, n = place.xp, x.shape[0]
        # A strip of this many points is about as tall as a neighbourhood.
        self._height, self._k = 2 * isqrt(k * n), k
        by_x = xp.argsort(x, stable=False)
        self._keys = sorted_rows((by_x // self._height * n + place.arange(n))[None, :])[0, :]
        order = take_rows(by_x, self._keys % n)
        self.sorted_x, self._sorted_y = take_rows(x, by_x), y
        self.x, self.y = take_rows(x, order), take_rows(y, order)

    def radii(self) -> Array:
        """The distance from each point to its k-th nearest other."""
        place = place_of(self.x)
        every, most = place.arange(self.x.shape[0]), int(place.block_elements * SEARCHED_SHARE)
        return place.xp.concat([self._search(every[at]) for at in tiles(every.shape[0], most)])

    def _distances(self, x: Array, y: Array, others: Array) -> Array:
        xp = place_of(x).xp
        return xp.maximum(
            xp.abs(take_rows(self.x, others) - x), xp.abs(take_rows(self.y, others) - y)
        )

    def _bounds(self, points: Array, x: Array, y: Array) -> Array:
        """The k-th least distance to the points on either side, which the radius cannot pass."""
        xp, n = place_of(x).xp, self.x.shape[0]
        width = min(n, 4 * self._k + 1)
        first = xp.clip(points - width // 2, 0, n - width)
        near = [self._distances(x, y, first + step) for step in range(width)]
        return sorted_rows(xp.stack(near, axis=1))[:, self._k]

    def _search(self, points: Array) -> Array:
        place, n = place_of(points), self.x.shape[0]
        xp, x, y = place.xp, take_rows(self.x, points), take_rows(self.y, points)
        reach = self._bounds(points, x, y) + 1
        (left, right), (low, high) = _span(self.sorted_x, x, reach), _span(self._sorted_y, y, reach)
        visitors, strips = _spread_out(low // self._height, (high - 1) // self._height + 1)
        visits, others = _spread_out(
            xp.searchsorted(self._keys, strips * n + take_rows(left, visitors)),
            xp.searchsorted(self._keys, strips * n + take_rows(right, visitors)),
        )
        owners = take_rows(visitors, visits)
        distances = self._distances(take_rows(x, owners), take_rows(y, owners), others)
        (inside,) = xp.nonzero(distances < take_rows(reach, owners))
        owners, distances = take_rows(owners, inside), take_rows(distances, inside)
        count, nearest = inside.shape[0], xp.argsort(distances, stable=False)
        keys = sorted_rows((take_rows(owners, nearest) * count + place.arange(count))[None, :])
        # Each point comes first among its own candidates.
        kth = xp.searchsorted(owners, place.arange(points.shape[0])) + self._k
        return take_rows(distances, take_rows(nearest, take_rows(keys[0, :], kth) % count))
