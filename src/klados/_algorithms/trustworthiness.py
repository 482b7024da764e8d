"""Venna and Kaski's trustworthiness, in bounded memory."""

from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.metric import Metric
from klados._algorithms.neighbours.nearest import nearest, without
from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import along, count_below
from klados._backend.threads import ordered_map
from klados._data.progress import advance


def trust(points: Array, mapped: Array, k: int, metric: Metric) -> float:
    """1, less a penalty for each neighbour in `mapped` by how far past k it ranks in `points`."""
    place, (n, d) = place_of(points), points.shape
    xp = place.xp
    listed = without(nearest(Index(mapped), mapped, k + 1), place.arange(n)).rows
    squares_to = metric.squares_to(points, place.wide if d <= 8 else place.working(points.dtype))

    def penalty(at: slice) -> int:
        squares = squares_to(points[at, :])
        # The row itself is among those that are nearer, so the count is a rank from 1.
        ranks = count_below(squares, along(squares, listed[at, :]))
        return int(xp.sum(xp.where(ranks > k, ranks - k, 0)))

    total, blocks = 0, tiles(n, max(64, place.wide_block // n))
    for at, part in zip(blocks, ordered_map(place, penalty, blocks), strict=True):
        total += part
        advance(at.stop - at.start)
    return 1 - 2 * total / (n * k * (2 * n - 3 * k - 1))
