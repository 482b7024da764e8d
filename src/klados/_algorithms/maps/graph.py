"""A weighted graph of neighbours, laid out so that sums over each row's edges need no scatter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from klados._backend.place import Array, place_of
from klados._backend.primitives import gather, select, take_rows
from klados._backend.threads import ordered_map
from klados._math.ragged import rectangles

Item = TypeVar("Item")

# With fewer edges, threads would spend more on handing over the GIL than they gain.
THREADED = 100_000


@dataclass(frozen=True)
class Edges:
    """The edges of some `rows`, as a column for each. Padding has no weight."""

    rows: Array
    others: Array
    weights: Array
    #: The total weight of each row's edges.
    degrees: Array


class Graph:
    def __init__(self, heads: Array, tails: Array, weights: Array, n: int) -> None:
        """`heads` ascend, and include each of the `n` rows."""
        place, self.n = place_of(heads), n
        xp, self.place, self.blocks = place.xp, place, []
        tails, weights = xp.concat([tails, tails[:1]]), xp.concat([weights, 0 * weights[:1]])
        for rows, picks in rectangles(heads, n, place.block_elements // 4):
            own = gather(weights, picks.T)
            self.blocks.append(Edges(rows, gather(tails, picks.T), own, xp.sum(own, axis=0)))
        self._threaded = heads.shape[0] > THREADED
        self._order = xp.argsort(xp.concat([block.rows for block in self.blocks]))

    @classmethod
    def directed(cls, listed: Array, weights: Array) -> Graph:
        """From each row to those that it has `listed`."""
        return cls(*_flat(listed, weights), listed.shape[0])

    @classmethod
    def mutual(cls, listed: Array, weights: Array, join: Callable[[Array, Array], Array]) -> Graph:
        """Both ways. A pair's weight is `join` of those that its ends give it, or of one and 0."""
        xp, n = place_of(listed).xp, listed.shape[0]
        heads, tails, weights = _flat(listed, weights)
        keys = xp.concat([heads * n + tails, tails * n + heads])
        order = xp.argsort(keys, stable=False)
        keys, weights = take_rows(keys, order), take_rows(xp.concat([weights, weights]), order)
        del heads, tails, order
        twice, never = keys[1:] == keys[:-1], keys[:1] < 0
        back = xp.concat([xp.where(twice, weights[1:], 0.0), 0 * weights[:1]])
        keys, weights = select(~xp.concat([never, twice]), keys, join(weights, back))
        return cls(keys // n, keys % n, weights, n)

    def each(self, job: Callable[[Item], Array], items: Sequence[Item]) -> list[Array]:
        """`job` of each item: on several threads, if the graph is large enough for that."""
        return list(ordered_map(self.place, job, items) if self._threaded else map(job, items))

    def joined(self, parts: Iterable[Array]) -> Array:
        """The blocks' results, which have their rows along the last axis, in the order of rows."""
        xp = self.place.xp
        return xp.take(xp.concat(list(parts), axis=-1), self._order, axis=-1)

    def spread(self, vectors: Array) -> Array:
        """`vectors @ matrix`, for the symmetric matrix of the weights."""
        xp, vectors = self.place.xp, self.place.xp.unstack(vectors)
        return self.joined(
            xp.stack([xp.sum(gather(v, block.others) * block.weights, axis=0) for v in vectors])
            for block in self.blocks
        )


def _flat(listed: Array, weights: Array) -> tuple[Array, Array, Array]:
    place = place_of(listed)
    heads = place.arange(listed.shape[0] * listed.shape[1]) // listed.shape[1]
    return heads, place.xp.reshape(listed, (-1,)), place.xp.reshape(weights, (-1,))
