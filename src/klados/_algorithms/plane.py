"""Exact near neighbours among integer points in a plane, by the larger of their two differences.

The points are cut into strips by y, and sorted by x in each. A few points on either side of a point
bound its radius, and the square of that radius is one run in each strip that it meets. Where
values repeat, a square may be a shorter run among all the points sorted by x, or by y.
"""

from math import isqrt

from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import gather, overwrite, select, sorted_rows, take_rows

# Points searched at once, as a share of a block's elements. Each has about ten candidates.
SEARCHED_SHARE = 1 / 32
# Finding a run in a strip takes as long as trying this many candidates.
RUN_COST = 3
# The bits of each coordinate that a Z-order key has room for.
CURVE_BITS = 31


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


def _z_order(x: Array, y: Array) -> Array:
    """The points along a curve that fills each square of a quadtree before it leaves."""
    xp = place_of(x).xp
    both = xp.stack([x - xp.min(x), y - xp.min(y)])
    both >>= max(0, int(xp.max(both)).bit_length() - CURVE_BITS)
    for gap in (16, 8, 4, 2, 1):  # This moves bit i to bit 2i.
        both = (both | (both << gap)) & ((1 << 64) // ((1 << gap) + 1))
    return xp.argsort(2 * both[0, :] + both[1, :], stable=False)


def _bounds(x: Array, y: Array, k: int, width: int) -> Array:
    """Each point's k-th least distance among `width` points around it, in the order given."""
    place, n = place_of(x), x.shape[0]
    xp, width, found = place.xp, min(n, width), []
    for at in tiles(n, place.block_elements // (4 * width)):
        points = xp.arange(at.start, at.stop, device=place.device)
        others = xp.clip(points - width // 2, 0, n - width)[:, None] + place.arange(width)
        across, along = gather(x, others) - x[at, None], gather(y, others) - y[at, None]
        found.append(sorted_rows(xp.maximum(xp.abs(across), xp.abs(along)))[:, k])
    return xp.concat(found)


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
        # The three orders that runs are taken from, end to end.
        self._all_x = xp.concat([self.x, self.sorted_x, x])
        self._all_y = xp.concat([self.y, take_rows(y, by_x), y])

    def radii(self) -> Array:
        """The distance from each point to its k-th nearest other."""
        place, n, k = place_of(self.x), self.x.shape[0], self._k
        # The curve suits any shape of neighbourhood. The strips cover its jumps, and the crowds
        # that are too tight for its keys.
        xp, curve = place.xp, _z_order(self.x, self.y)
        on_curve = _bounds(take_rows(self.x, curve), take_rows(self.y, curve), k, 2 * k + 3)
        on_curve = overwrite(xp.empty_like(on_curve), curve, on_curve, 0)
        reach = xp.minimum(on_curve, _bounds(self.x, self.y, k, 2 * k + 1)) + 1
        most = int(place.block_elements * SEARCHED_SHARE)
        return xp.concat([self._search(self.x[at], self.y[at], reach[at]) for at in tiles(n, most)])

    def _runs(self, x: Array, y: Array, reach: Array) -> tuple[Array, Array, Array]:
        """Runs that cover each point's square: the point, the start and the stop of each."""
        xp, n, height = place_of(x).xp, self.x.shape[0], self._height
        (left, right), (low, high) = _span(self.sorted_x, x, reach), _span(self._sorted_y, y, reach)
        first, wide, tall = low // height, right - left, high - low
        met, length = (high - 1) // height + 1 - first, xp.minimum(wide, tall)
        direct = length <= met * (RUN_COST + wide * height // n)
        start = xp.where(wide < tall, n + left, 2 * n + low)
        owners, strips = _spread_out(first, first + xp.where(direct, 1, met))
        direct = take_rows(direct, owners)
        starts, stops = (
            xp.where(
                direct,
                take_rows(end, owners),
                xp.searchsorted(self._keys, strips * n + take_rows(side, owners)),
            )
            for end, side in ((start, left), (start + length, right))
        )
        return owners, starts, stops

    def _search(self, x: Array, y: Array, reach: Array) -> Array:
        """`radii` of some points, each known to be less than its `reach`."""
        place, points = place_of(x), x.shape[0]
        xp, (visitors, starts, stops) = place.xp, self._runs(x, y, reach)
        if points > 1 and int(xp.sum(stops - starts)) > place.block_elements:
            halves = tiles(points, -(-points // 2))
            return xp.concat([self._search(x[at], y[at], reach[at]) for at in halves])
        visits, others = _spread_out(starts, stops)
        owners = take_rows(visitors, visits)
        across = xp.abs(take_rows(self._all_x, others) - take_rows(x, owners))
        along = xp.abs(take_rows(self._all_y, others) - take_rows(y, owners))
        distances = xp.maximum(across, along)
        owners, distances = select(distances < take_rows(reach, owners), owners, distances)
        count, nearest = owners.shape[0], xp.argsort(distances, stable=False)
        keys = sorted_rows((take_rows(owners, nearest) * count + place.arange(count))[None, :])
        # Each point comes first among its own candidates.
        kth = xp.searchsorted(owners, place.arange(points)) + self._k
        return take_rows(distances, take_rows(nearest, take_rows(keys[0, :], kth) % count))
