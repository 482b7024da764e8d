"""DBSCAN in one pass over close pairs, in memory linear in the rows.

A pair of core rows is joined at once and forgotten. Only pairs with a row that is not core yet are
kept, and there are fewer than `min_samples` of those for each row. Tiles that already lie wholly
in the same cluster are never compared, so dense regions cost little.
"""

from dataclasses import dataclass

from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.within import close_pairs
from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import (
    gather,
    label_counts,
    label_minima,
    label_totals,
    positions,
    select,
    take_rows,
)
from klados._backend.threads import ordered_map
from klados._data.progress import advance

# A wave compares at least this many blocks of pairs, and this many pairs for each row. Longer waves
# share out the O(n) upkeep between them, and shorter ones learn sooner which tiles to skip.
WAVE_BLOCKS, WAVE_PAIRS = 8, 32


@dataclass(frozen=True)
class DenseRegions:
    #: Clusters are numbered by their first core row, and noise is -1.
    labels: Array
    core_rows: Array


class _Growth:
    """The clusters so far."""

    def __init__(self, index: Index, weights: Array | None, least: float) -> None:
        place = index.place
        self._index, self._weights, self._least = index, weights, least
        self._counts = place.full(index.n, 1, place.xp.int64) if weights is None else weights
        #: The first row of each core row's cluster. Any other row stands for itself.
        self.roots = place.arange(index.n)
        self.waiting = [place.full(0, 0, place.xp.int64)] * 2
        self._shared = index.own.tiling.shared(self.roots, -1)

    @property
    def core(self) -> Array:
        return self._counts >= self._least

    def apart(self, level: int, tiles: Array, nodes: Array) -> Array:
        """Whether the tiles and nodes are not yet known to be all one cluster."""
        own = take_rows(self._shared[-1], tiles)
        return (own < 0) | (own != take_rows(self._shared[level], nodes))

    def unknown(self, tiles: Array, others: Array) -> Array:
        """For pairs of tiles, the pairs of slots that are not yet in one cluster, once each."""
        place, rows = self._index.place, self._index.own.tiling.rows
        xp, slots = place.xp, place.arange(rows.shape[1])
        own, other = (
            place.cast(gather(self.roots, take_rows(rows, at)), xp.int32) for at in (tiles, others)
        )
        unknown = own[:, :, None] != other[:, None, :]
        if bool(xp.any(tiles == others)):
            unknown &= (tiles != others)[:, None, None] | (slots[:, None] < slots)
        return unknown

    def absorb(self, first: Array, second: Array) -> None:
        """Take in close pairs of different rows that have not been seen before."""
        xp, n = self._index.place.xp, self._index.n
        for own, other in ((first, second), (second, first)):
            self._counts = self._counts + (
                label_counts(own, n)
                if self._weights is None
                else label_totals(take_rows(self._weights, other), own, n)
            )
        first, second = (
            xp.concat(ends) for ends in zip(self.waiting, (first, second), strict=True)
        )
        core = self.core
        joined = take_rows(core, first) & take_rows(core, second)
        self.waiting = select(~joined, first, second)
        self.roots = _united(self.roots, *select(joined, first, second))
        self._shared = self._index.own.tiling.shared(xp.where(core, self.roots, -1), -1)


def dbscan(index: Index, limit: float, least: float, weights: Array | None) -> DenseRegions:
    """A core row has a weight of `least` within the squared distance `limit`, itself included."""
    place, xp, tiling = index.place, index.place.xp, index.own.tiling
    growth, pair = _Growth(index, weights, least), tiling.size * max(tiling.size, index.d)
    wave = max(WAVE_BLOCKS * place.block_elements, WAVE_PAIRS * index.n) // pair + 1

    def wanted(level: int, own: Array, nodes: Array, gaps: Array) -> Array:
        once = nodes >= own >> (tiling.depth - level)
        return (gaps <= limit) & once & growth.apart(level, own, nodes)

    def compare(batch: tuple[Array, Array]) -> list[Array]:
        own, others = batch
        return close_pairs(index, index.own, own, others[:, None], limit, growth.unknown(*batch))

    for own, others, gaps in tiling.pairs(tiling, wanted):
        # The nearest tiles come first, since they soonest make rows core and join them.
        order = xp.argsort(xp.where(own == others, -1.0, gaps), stable=True)
        own, others = take_rows(own, order), take_rows(others, order)
        while (count := min(wave, own.shape[0])) > 0:
            batches = [(own[at], others[at]) for at in tiles(count, place.block_elements // pair)]
            growth.absorb(*map(xp.concat, zip(*ordered_map(place, compare, batches), strict=True)))
            advance(count * tiling.size)
            own, others = own[count:], others[count:]
            own, others = select(growth.apart(tiling.depth, own, others), own, others)
    return _numbered(growth)


def _numbered(growth: _Growth) -> DenseRegions:
    """A border row joins the first of the clusters that it touches, as in the original order."""
    place, core = place_of(growth.roots), growth.core
    xp, n = place.xp, core.shape[0]
    roots = reached = xp.where(core, growth.roots, n)
    for own, other in (growth.waiting, growth.waiting[::-1]):
        reached = label_minima(take_rows(roots, other), own, reached)
    numbers = xp.cumulative_sum(place.cast(roots == place.arange(n), xp.int64)) - 1
    numbers = xp.concat([numbers, place.full(1, -1, xp.int64)])
    return DenseRegions(take_rows(numbers, reached), positions(core))


def _united(roots: Array, first: Array, second: Array) -> Array:
    """The lowest row of each component, once each `first` is joined to its `second`."""
    xp = place_of(roots).xp
    while True:
        first, second = take_rows(roots, first), take_rows(roots, second)
        first, second = select(first != second, first, second)
        if first.shape[0] == 0:
            return roots
        roots = label_minima(xp.minimum(first, second), xp.maximum(first, second), roots)
        while not bool(xp.all((higher := take_rows(roots, roots)) == roots)):
            roots = higher
