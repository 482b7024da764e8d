"""The one index behind every neighbour search.

Rows are sketched in a few principal axes, where no distance is longer than it really is, and tiled
by that sketch. Boxes rule out pairs of tiles. For the rest, one product gives a lower bound on each
squared distance. Whatever is reported is measured again from plain differences.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from klados._algorithms.neighbours.tiling import Tiling, Wanted
from klados._backend.place import Array, DType, place_of, tiles
from klados._backend.primitives import gather, manhattan, product, squared_norms, take_rows
from klados._backend.threads import ordered_map
from klados._data.progress import advance
from klados._data.rows import Rows
from klados._math.distances import SAFE_SQUARES, Coordinates, epsilon, listed_squares
from klados._math.ragged import rectangles

Result = TypeVar("Result")

SKETCH_AXES = 8
# Rows in a tile, up to each number of columns. Small tiles prune well, large ones multiply fast.
TILE_ROWS = {3: 32, 4: 64, 12: 128, 128: 256, np.inf: 512}
# Up to this many rows are a single tile.
UNTILED = 384
# float32 screens if its error is below this share of the squared distance between neighbours.
TOLERABLE = 2e-3


@dataclass(frozen=True)
class Tiled:
    """Points as the index sees them."""

    points: Array
    tiling: Tiling
    #: Each slot's centred row, then 1, then its squared length less the rounding error.
    table: Array


class Index:
    def __init__(self, points: Array, *, manhattan: bool = False, wide: bool = False) -> None:
        """`wide` screens in the widest float, for callers that use the bounds as they are."""
        place = self.place = place_of(points)
        xp, (self.n, self.d), self._manhattan = place.xp, points.shape, manhattan
        self.points = points
        self.origin = Rows.of(points).middle()
        #: Whether the boxes see only a few axes of the rows.
        self.sketched = self.d > SKETCH_AXES
        self._axes = _leading_axes(Rows.of(points).probe()) if self.sketched else None
        size = next(rows for columns, rows in TILE_ROWS.items() if self.d <= columns)
        self.tile_rows = size if self.n > UNTILED else UNTILED
        tiling, norms = self._tiling(points, self.tile_rows)
        narrow = not (wide or manhattan) and self._resolves(points, tiling, norms)
        self.dtype: DType = xp.float32 if narrow else place.wide
        self.own = self._tiled(points, tiling)
        #: The row in each slot, with -1 for a copy. One more tile, all blank, pads lists of tiles.
        blank = place.full((1, tiling.size), -1, xp.int64)
        self.rows = xp.concat([xp.where(tiling.real, tiling.rows, -1), blank])

    def rounding(self, dtype: DType | None = None) -> float:
        """A bound is short by at most twice this share of the two squared lengths."""
        return (self.d + 16) * epsilon(self.origin, self.dtype if dtype is None else dtype)

    def widened(self) -> Index:
        """This index, screening in the widest float."""
        if self.dtype == self.place.wide:
            return self
        wide = copy(self)
        wide.dtype = self.place.wide
        wide.own = wide._tiled(self.points, self.own.tiling)
        return wide

    def tiled(self, queries: Array) -> Tiled:
        if queries is self.points:
            return self.own
        # Few queries lie far apart, so a tile of them must be small to have a small box.
        share = 1 if self.sketched else min(1, queries.shape[0] / self.n)
        return self._tiled(queries, self._tiling(queries, max(1, int(self.tile_rows * share)))[0])

    def _tiling(self, points: Array, size: int) -> tuple[Tiling, Array]:
        place, xp = self.place, self.place.xp

        def sketched(x: Array) -> Array:
            x = place.cast(x, place.wide) - self.origin
            sketch = product(x, self._axes) if self.sketched else x
            return xp.concat([sketch, squared_norms(x)[:, None]], axis=1)

        found = Rows.of(points).map(sketched).T
        norms = found[-1, :]
        if not float(xp.max(norms)) < float(xp.finfo(place.wide).max) / 16:
            raise ValueError("X's values are too large to square. Divide X by a constant.")
        return Tiling(found[:-1, :], self.rounding(place.wide) * xp.sqrt(norms), size), norms

    def _resolves(self, points: Array, tiling: Tiling, norms: Array) -> bool:
        """Whether float32 can tell the neighbours within most tiles apart."""
        place, xp = self.place, self.place.xp
        rows = tiling.rows[:: max(1, tiling.count // 16), :]
        rows = rows[:, :: max(1, self.d // 64)]
        squares = self.squares(points, rows[:, 0], rows)
        near = xp.min(xp.where(squares > 0, squares, xp.inf), axis=1)
        error = self.rounding(xp.float32) * take_rows(norms, rows[:, 0])
        clear = xp.mean(place.cast(error < TOLERABLE * near, place.wide))
        least, most = float(xp.min(near)), float(xp.max(norms))
        return float(clear) >= 0.75 and least > SAFE_SQUARES[0] and most < SAFE_SQUARES[1]

    def _tiled(self, points: Array, tiling: Tiling) -> Tiled:
        place, xp = self.place, self.place.xp
        table = place.full((tiling.count + 1, tiling.size, self.d + 2), 1, self.dtype)
        table[-1, :, -1] = xp.inf

        def fill(at: slice) -> None:
            entries = self.entries(gather(points, tiling.rows[at, :]))
            entries[..., -1] = xp.where(tiling.real[at, :], entries[..., -1], xp.inf)
            table[at, ...] = entries

        most = place.block_elements // (tiling.size * self.d)
        list(ordered_map(place, fill, tiles(tiling.count, most)))
        return Tiled(points, tiling, table)

    def entries(self, x: Array) -> Array:
        """A stack of rows as they stand in a table."""
        xp, x = self.place.xp, Coordinates(self.origin, self.dtype).of(x)
        norms = xp.reshape(squared_norms(xp.reshape(x, (-1, self.d))), (*x.shape[:-1], 1))
        norms *= 0.0 if self._manhattan else 1 - self.rounding()
        return xp.concat([x, xp.ones_like(norms), norms], axis=-1)

    def lefts(self, entries: Array) -> Array:
        """The entries of queries, ready for `bounds`."""
        rows = entries[..., :-2] if self._manhattan else -2 * entries[..., :-2]
        return self.place.xp.concat([rows, entries[..., -1:], entries[..., -2:-1]], axis=-1)

    def rights(self, lists: Array) -> Array:
        """The slots of the tiles in each of `lists`, end to end."""
        return self.place.xp.reshape(
            gather(self.own.table, lists), (lists.shape[0], -1, self.d + 2)
        )

    def bounds(self, lefts: Array, rights: Array) -> Array:
        """Lower bounds on the squared distances between stacks of rows. A copy's is infinite."""
        if not self._manhattan:
            return product(lefts, self.place.xp.matrix_transpose(rights))
        squares = manhattan(lefts[..., :-2], rights[..., :-2])
        squares *= squares
        squares += lefts[..., -2:-1] + rights[:, None, :, -1]
        return squares

    def squares(self, queries: Array, at: Array, rows: Array) -> Array:
        """The squared distance from each of the `queries` numbered `at` to each of its `rows`."""
        return listed_squares(queries, at, self.points, rows, manhattan=self._manhattan)

    def visit(
        self, queries: Tiled, wanted: Wanted, job: Callable[[Array, Array], Result]
    ) -> Iterator[Result]:
        """`job(tiles, lists)` for batches of query tiles, each with its list of `wanted` tiles."""
        place, tiling, size = self.place, self.own.tiling, queries.tiling.size
        budget = place.block_elements // (max(size, self.d) * tiling.size)
        for own, others, _ in tiling.pairs(queries.tiling, wanted):
            others = place.xp.concat([others, place.full(1, tiling.count, others.dtype)])
            blocks = rectangles(own, queries.tiling.count, budget)
            batches = [(at, gather(others, picks)) for at, picks in blocks]
            results = ordered_map(place, lambda batch: job(*batch), batches)
            for (at, _), result in zip(batches, results, strict=True):
                advance(at.shape[0] * size)
                yield result

    def pieces(self, queries: Tiled, lists: Array) -> list[Array]:
        """A batch's `lists`, cut short enough for `bounds`."""
        pair = lists.shape[0] * max(queries.tiling.size, self.d) * self.own.tiling.size
        most = self.place.wide_block // pair
        return [lists[:, at] for at in tiles(lists.shape[1], most)]


def _leading_axes(x: Array) -> Array:
    """Orthonormal columns near the leading principal axes. Any such columns give true bounds."""
    place = place_of(x)
    xp = place.xp
    x = place.cast(x, place.wide)
    x = x - xp.mean(x, axis=0)
    x = x / (float(xp.max(xp.abs(x))) or 1.0)
    axes = place.receive(np.random.default_rng(0).normal(size=(x.shape[1], SKETCH_AXES)), x.dtype)
    for _ in range(4):
        axes = xp.linalg.qr(product(x.T, product(x, axes)))[0]
    return axes
