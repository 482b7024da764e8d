"""Rows ordered into compact tiles of one size, under a binary tree of bounding boxes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from klados._backend.place import Array, place_of
from klados._backend.primitives import gather, select, take_rows

# Pairs of boxes held at once on the way down the tree.
FRONTIER = 1 << 17
# A descent starts this far down, since the top levels rule out little for the calls they take.
FIRST_LEVEL = 3

#: Given a level, tiles, nodes of that level and their squared gaps, says which pairs to keep.
Wanted = Callable[[int, Array, Array, Array], Array]


class Tiling:
    """`2**depth` tiles, made by halving each node across its widest side."""

    def __init__(self, sketch: Array, blur: Array, size: int) -> None:
        """`sketch` has a column for each row, within `blur` of the truth. `size` bounds a tile."""
        place = self.place = place_of(sketch)
        xp, (sides, n) = place.xp, sketch.shape
        self.depth = ((n - 1) // size).bit_length()
        self.count = 1 << self.depth
        self.size = -(-n // self.count)
        # Copies of some rows fill the tiles, and leave the boxes as they are.
        copies = self.count * self.size - n
        copied = place.arange(copies) * n // max(1, copies)
        rows, slots = xp.concat([place.arange(n), copied]), place.arange(n + copies)
        sketch = xp.take(sketch, rows, axis=1)
        for level in range(self.depth):
            slots = _halved(sketch, xp.reshape(slots, (1 << level, -1)))
        slots = xp.reshape(slots, (self.count, self.size))
        #: The row in each slot of each tile, and whether it is more than a copy.
        self.rows, self.real = gather(rows, slots), slots < n
        #: The slot of each row, counting through all tiles.
        self.slots = xp.argsort(xp.reshape(slots, (-1,)), stable=False)[:n]
        corners = xp.stack([gather(sketch[side, :], slots) for side in range(sides)])
        blur = xp.max(gather(blur, self.rows), axis=1)
        self._lows = self._upwards((xp.min(corners, axis=2) - blur).T, xp.minimum)
        self._highs = self._upwards((xp.max(corners, axis=2) + blur).T, xp.maximum)

    def _upwards(self, leaves: Array, join: Callable[[Array, Array], Array]) -> list[Array]:
        levels = [leaves]
        for _ in range(self.depth):
            levels.insert(0, join(levels[0][::2, ...], levels[0][1::2, ...]))
        return levels

    def least(self, values: Array) -> list[Array]:
        """For each level, the least of the rows' `values` in each node."""
        xp = self.place.xp
        return self._upwards(xp.min(gather(values, self.rows), axis=1), xp.minimum)

    def shared(self, groups: Array, mixed: int) -> list[Array]:
        """For each level, the group that all of a node's rows are in, or else `mixed`."""
        xp, groups = self.place.xp, gather(groups, self.rows)
        leaves = xp.where(xp.all(groups == groups[:, :1], axis=1), groups[:, 0], mixed)
        return self._upwards(leaves, lambda a, b: xp.where(a == b, a, mixed))

    def _gaps(self, level: int, nodes: Array, low: Array, high: Array) -> Array:
        """The squared distance from each node's box to the matching one from `low` to `high`."""
        xp = self.place.xp
        above, below = take_rows(self._lows[level], nodes), take_rows(self._highs[level], nodes)
        gaps = xp.maximum(above - high, low - below)
        gaps = xp.where(gaps > 0, gaps, 0.0)
        return (gaps * gaps) @ xp.ones_like(gaps[0, :])

    def homes(self, queries: Tiling, level: int) -> Array:
        """For each tile of `queries`, a node of `level` that is near its middle."""
        place = self.place
        middles = (queries._lows[-1] + queries._highs[-1]) / 2
        nodes = place.full(queries.count, 0, place.xp.int64)
        for below in range(1, level + 1):
            left, right = (self._gaps(below, 2 * nodes + i, middles, middles) for i in (0, 1))
            nodes = 2 * nodes + place.cast(right < left, nodes.dtype)
        return nodes

    def pairs(self, queries: Tiling, wanted: Wanted) -> Iterator[list[Array]]:
        """The tiles of `queries`, tiles of this tiling and squared gaps that are `wanted`.

        They come in bounded batches, ordered by query tile. A query tile is in at most one batch.
        """
        place, xp = self.place, self.place.xp
        stack = [(0, 0, place.arange(queries.count), place.full(queries.count, 0, xp.int64))]
        while stack:
            above, level, tiles, nodes = stack.pop()
            level = max(level, min(FIRST_LEVEL, self.depth))
            fan = 1 << (level - above)
            if tiles.shape[0] * fan > FRONTIER and int(tiles[0]) < int(tiles[-1]):
                cut = int(xp.count_nonzero(tiles <= (tiles[0] + tiles[-1]) // 2))
                halves = slice(cut, None), slice(cut)
                stack += [(above, level, tiles[at], nodes[at]) for at in halves]
                continue
            nodes = xp.reshape(nodes[:, None] * fan + place.arange(fan), (-1,))
            tiles = xp.reshape(xp.broadcast_to(tiles[:, None], (tiles.shape[0], fan)), (-1,))
            low, high = take_rows(queries._lows[-1], tiles), take_rows(queries._highs[-1], tiles)
            gaps = self._gaps(level, nodes, low, high)
            kept = select(wanted(level, tiles, nodes, gaps), tiles, nodes, gaps)
            if kept[0].shape[0] and level == self.depth:
                yield kept
            elif kept[0].shape[0]:
                stack.append((level, level + 1, kept[0], kept[1]))


def _halved(sketch: Array, nodes: Array) -> Array:
    """The slots of each node, ordered along its widest side."""
    place = place_of(sketch)
    xp, (count, size) = place.xp, nodes.shape
    few = nodes[:, :: max(1, size // 32)]
    seen = xp.reshape(xp.take(sketch, xp.reshape(few, (-1,)), axis=1), (-1, *few.shape))
    sides = xp.argmax(xp.var(seen, axis=2), axis=0)
    keys = gather(xp.reshape(sketch, (-1,)), nodes + (sides * sketch.shape[1])[:, None])
    order = xp.argsort(keys, axis=1, stable=False)
    return gather(xp.reshape(nodes, (-1,)), order + (place.arange(count) * size)[:, None])
