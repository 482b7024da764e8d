"""The exact nearest rows, by distance or by any cost that rises with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from klados._algorithms.neighbours.index import Index, Tiled
from klados._backend.place import Array, place_of
from klados._backend.primitives import (
    along,
    gather,
    lowest,
    overwrite,
    positions,
    ranked,
    take_rows,
)
from klados._math.distances import epsilon

# Candidates beyond those wanted. They show that the screening has missed none.
SPARE = 2
# A first limit on the cost comes from this many times as many rows as are wanted.
HOME = 3
# The share of a tile's queries that its limit surely covers. Most others turn out to be within it.
COVERED = 0.7


@dataclass(frozen=True)
class Neighbours:
    """A row for each query, cheapest first. Where too few were found, the cost is infinite."""

    costs: Array
    rows: Array


@dataclass(frozen=True)
class Cost:
    """`of(squared distance, the query's level, the row's level)`, which rises with each."""

    of: Callable[[Array, Array, Array], Array]
    own: Array
    levels: Array


@dataclass(frozen=True)
class Search:
    """What to look for. By default, the squared distance to any row."""

    cost: Cost | None = None
    #: The group of each query and of each row. Rows in the query's own group are passed over.
    groups: tuple[Array, Array] | None = None
    #: For each query, a cost beyond which the results need not be the cheapest.
    limits: Array | None = None

    def of(self, at: Array) -> Search:
        """This search for the queries `at` alone."""
        return Search(
            self.cost and replace(self.cost, own=take_rows(self.cost.own, at)),
            self.groups and (take_rows(self.groups[0], at), self.groups[1]),
            None if self.limits is None else take_rows(self.limits, at),
        )

    def within(self, limits: Array) -> Search:
        return replace(self, limits=limits)

    def costs(self, squares: Array, queries: Array, rows: Array) -> Array:
        """The costs between `queries` and `rows`, which broadcast to the shape of `squares`."""
        place = place_of(squares)
        if self.cost is not None:
            levels = gather(self.cost.own, queries), gather(self.cost.levels, rows)
            squares = self.cost.of(squares, *(place.cast(a, squares.dtype) for a in levels))
        if self.groups is not None:
            same = gather(self.groups[0], queries) == gather(self.groups[1], rows)
            squares = place.xp.where(same, place.xp.inf, squares)
        return squares


def nearest(
    index: Index, queries: Array, count: int, search: Search | None = None, spare: int = SPARE
) -> Neighbours:
    """The `count` cheapest rows for each query. Among equal costs the choice is arbitrary."""
    place, xp, search = index.place, index.place.xp, search or Search()
    tiled, kept = index.tiled(queries), min(count + spare, index.n)
    reach = _home_limits(index, tiled, count, search) if search.limits is None else search.limits
    found, floors = _cheapest(index, tiled, count, kept, search, reach)
    # A row that was not kept costs at least the floor, and one that was not seen at least `reach`.
    needed = found.costs[:, -1]
    needed = needed if search.limits is None else xp.minimum(needed, search.limits)
    slack = 1 + max(1e-9, 4 * epsilon(needed, index.dtype))
    floors = xp.where(floors < 0, 0.0, floors)  # Rounding takes an equal row's bound below 0.
    again = positions((needed > reach) | ((needed > slack * floors) & (kept < index.n)))
    if again.shape[0] == 0:
        return found
    if spare > SPARE and again.shape[0] * spare > index.n:
        # Rows that tie are all within float32's error of the floor, so each would be measured.
        index = index.widened()
    search = search.within(needed).of(again)
    redone = nearest(index, take_rows(queries, again), count, search, 6 * spare)
    return Neighbours(
        overwrite(found.costs, again, place.cast(redone.costs, found.costs.dtype), 0),
        overwrite(found.rows, again, redone.rows, 0),
    )


def without(found: Neighbours, own: Array) -> Neighbours:
    """Each list less the row `own`, or less its last if equal rows have crowded that out."""
    xp, is_own = place_of(own).xp, found.rows[:, :-1] == own[:, None]
    past = xp.cumulative_sum(xp.astype(is_own, xp.int32), axis=1) > 0
    return Neighbours(*(xp.where(past, a[:, 1:], a[:, :-1]) for a in (found.costs, found.rows)))


def _home_limits(index: Index, tiled: Tiled, count: int, search: Search) -> Array:
    """A likely limit on each query's costs, from the rows of one node near its tile."""
    place, xp, tiling = index.place, index.place.xp, index.own.tiling
    height = ((HOME * count - 1) // tiling.size).bit_length()
    if tiling.depth < height + 3:
        return place.full(tiled.points.shape[0], xp.inf, place.wide)
    homes, size = tiling.homes(tiled.tiling, tiling.depth - height), tiled.tiling.size

    def at_home(level: int, tiles: Array, nodes: Array, gaps: Array) -> Array:
        up = tiling.depth - height - level
        own = take_rows(homes, tiles)
        return nodes == own >> up if up >= 0 else nodes >> -up == own

    def last(tiles: Array, lists: Array) -> tuple[Array, Array]:
        bounds = xp.max(_screen(index, tiled, tiles, lists, count, search)[0], axis=1)
        bounds = xp.where(take_rows(tiled.tiling.real, tiles), xp.reshape(bounds, (-1, size)), 0.0)
        return tiles, ranked(bounds, int(COVERED * size))

    limits = place.full(tiled.tiling.count, 0, index.dtype)
    for tiles, found in index.visit(tiled, at_home, last):
        limits = overwrite(limits, tiles, found, 0)
    limits = take_rows(limits, tiled.tiling.slots // size)
    return 1.01 * xp.abs(place.cast(limits, place.wide))


def _cheapest(
    index: Index, tiled: Tiled, count: int, kept: int, search: Search, limits: Array
) -> tuple[Neighbours, Array]:
    """The best of the `kept` rows with the lowest bounds, and the highest of those bounds."""
    place, xp, tiling, own = index.place, index.place.xp, index.own.tiling, tiled.tiling
    reach, cost, groups = -own.least(-limits)[-1], search.cost, search.groups
    levels = cost and (own.least(cost.own)[-1], tiling.least(cost.levels))
    shared = groups and (own.shared(groups[0], -1)[-1], tiling.shared(groups[1], -2))

    def wanted(level: int, tiles: Array, nodes: Array, gaps: Array) -> Array:
        if cost and levels:
            gaps = cost.of(gaps, take_rows(levels[0], tiles), take_rows(levels[1][level], nodes))
        near = gaps <= take_rows(reach, tiles)
        if shared:
            near &= take_rows(shared[0], tiles) != take_rows(shared[1][level], nodes)
        return near

    def measure(tiles: Array, lists: Array) -> tuple[Array, ...]:
        real = positions(take_rows(own.real, tiles))
        bounds, rows = (
            take_rows(a, real) for a in _screen(index, tiled, tiles, lists, kept, search)
        )
        queries = take_rows(xp.reshape(take_rows(own.rows, tiles), (-1,)), real)
        missing, rows = rows < 0, xp.where(rows < 0, 0, rows)
        squares = index.squares(tiled.points, queries, rows)
        costs = xp.where(missing, xp.inf, search.costs(squares, queries[:, None], rows))
        return queries, *cheapest_first(costs, rows, count), xp.max(bounds, axis=1)

    n = tiled.points.shape[0]
    results = [
        place.full((n, count), xp.inf, place.wide),
        place.full((n, count), 0, xp.int64),
        place.full(n, xp.inf, index.dtype),
    ]
    for queries, *parts in index.visit(tiled, wanted, measure):
        results = [overwrite(a, queries, part, 0) for a, part in zip(results, parts, strict=True)]
    return Neighbours(*results[:2]), place.cast(results[2], place.wide)


def cheapest_first(costs: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """The `count` lowest of each row of `costs`, in order, and the matching `rows`."""
    order = place_of(costs).xp.argsort(costs, axis=1, stable=False)[:, :count]
    return along(costs, order), along(rows, order)


def _screen(
    index: Index, tiled: Tiled, tiles: Array, lists: Array, count: int, search: Search
) -> tuple[Array, Array]:
    """For each slot of `tiles`, the `count` lowest bounds in its list and their rows, or -1."""
    place, xp, lefts = index.place, index.place.xp, index.lefts(take_rows(tiled.table, tiles))
    queries, slots = take_rows(tiled.tiling.rows, tiles), lefts.shape[0] * lefts.shape[1]
    found: list[tuple[Array, Array]] = []
    for piece in index.pieces(tiled, lists):
        rows = xp.reshape(gather(index.rows, piece), (piece.shape[0], -1))
        bounds = index.bounds(lefts, index.rights(piece))
        bounds = search.costs(bounds, queries[:, :, None], xp.where(rows < 0, 0, rows)[:, None, :])
        bounds, columns = lowest(xp.reshape(bounds, (slots, -1)), min(count, rows.shape[1]))
        rows = xp.reshape(along(rows, xp.reshape(columns, (piece.shape[0], -1))), columns.shape)
        found.append((bounds, rows))
    if (short := count - sum(rows.shape[1] for _, rows in found)) > 0:
        shape = (slots, short)
        found.append((place.full(shape, xp.inf, index.dtype), place.full(shape, -1, xp.int64)))
    if len(found) == 1:
        return found[0]
    bounds, rows = (xp.concat(parts, axis=1) for parts in zip(*found, strict=True))
    bounds, columns = lowest(bounds, count)
    return bounds, along(rows, columns)
