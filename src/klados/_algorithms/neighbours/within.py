"""The pairs of rows that lie within a radius of each other."""

from klados._algorithms.neighbours.index import Index, Tiled
from klados._backend.place import Array
from klados._backend.primitives import gather, positions, put, select, take_rows


def close_pairs(
    index: Index,
    queries: Tiled,
    tiles: Array,
    lists: Array,
    limit: float,
    wanted: Array | None = None,
) -> list[Array]:
    """The queries in `tiles` and rows in their `lists` within a squared distance of `limit`.

    `wanted` may rule out some pairs of slots beforehand.
    """
    xp = index.place.xp
    lefts, rights = index.lefts(take_rows(queries.table, tiles)), index.rights(lists)
    bounds = index.bounds(lefts, rights)
    # The limit on bounds stays finite, since an infinite bound marks a slot that holds no row.
    screen = min(limit, float(xp.finfo(index.dtype).max) / 2)
    near = bounds <= screen * (1 + index.rounding())
    (_, height, width), at = bounds.shape, positions(near if wanted is None else near & wanted)
    slots = at // width
    others = at - (slots - slots // height) * width
    own = gather(xp.reshape(take_rows(queries.tiling.rows, tiles), (-1,)), slots)
    rows = take_rows(xp.reshape(gather(index.rows, lists), (-1,)), others)
    norms = xp.concat([lefts[..., -2], rights[..., -1]], axis=1)
    error = index.rounding() * (5 * xp.max(xp.where(norms < xp.inf, norms, 0.0)) + screen)
    sure = take_rows(xp.reshape(bounds, (-1,)), at) < screen - error
    doubtful = positions(~sure)
    if doubtful.shape[0] == 0:
        return [own, rows]
    pairs = take_rows(own, doubtful), take_rows(rows, doubtful)[:, None]
    return select(
        put(sure, doubtful, index.squares(queries.points, *pairs)[:, 0] <= limit), own, rows
    )


def within(index: Index, queries: Array, limit: float) -> list[Array]:
    """Every query and row at a squared distance of `limit` or less, and that distance."""
    place, xp, tiled = index.place, index.place.xp, index.tiled(queries)

    def find(tiles: Array, lists: Array) -> list[list[Array]]:
        found = []
        for piece in index.pieces(tiled, lists):
            own, rows = close_pairs(index, tiled, tiles, piece, limit)
            found.append([own, rows, index.squares(queries, own, rows[:, None])[:, 0]])
        return found

    nothing = [place.full(0, 0, dtype) for dtype in (xp.int64, xp.int64, place.wide)]
    batches = index.visit(tiled, lambda level, tiles, nodes, gaps: gaps <= limit, find)
    parts = (part for batch in batches for part in batch)
    return [xp.concat(column) for column in zip(nothing, *parts, strict=True)]
