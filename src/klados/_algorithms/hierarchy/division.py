"""A tree grown from the top, by any rule that splits clusters in two.

Clusters of like size are split together, as one padded stack, and the largest go first. The host
keeps the order of the rows, in which each cluster is one run. A node is known by its seam: seam i
is between positions i and i + 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from klados._algorithms.hierarchy.tree import Tree
from klados._backend.place import Array, Place, tiles, to_host
from klados._backend.threads import ordered_map
from klados._data.progress import advance

# A cluster that fills this share of a block is a stack of its own, which saves its padding.
ALONE = 1 / 4
# On the host, clusters are the columns of an integer matrix with these rows.
_START, _STOP, _PARENT, _DEPTH = range(4)


class Stack(NamedTuple):
    """Clusters side by side, each padded to one width with copies of its first row."""

    #: The row in each slot, and whether it is more than padding. Both are (clusters, width).
    rows: Array
    real: Array
    sizes: Array


class Splits(NamedTuple):
    """How each cluster of a stack is split."""

    #: Whether each slot goes to the second side.
    far: Array
    #: Each node's height, which is 0 where the rows are identical.
    heights: Array
    #: A few numbers for each split that the rule wants to keep.
    notes: Array | None = None


@dataclass(frozen=True)
class Division(Tree):
    """The rows of a cluster that was not split are joined at height 0, in no meaningful order."""

    #: The rule's notes, for the last merges: those that undo a split.
    notes: Array


def divide_rows(
    place: Place,
    shape: tuple[int, int],
    rule: Callable[[Stack], Splits],
    *,
    count: int | None = None,
    floor: float = 0.0,
) -> Division:
    """Split n rows, for each of which `rule` works on d numbers, where `shape` is (n, d).

    No node is higher than its parent. So the work can stop when the `count` highest splits are
    known, or those down to the height `floor`, and they are the same as in the whole tree.
    """
    n, d = shape
    growth = _Growth(n)
    room = block_rows(place, d)

    def split(job: tuple[int, Array]) -> tuple[Array, ...]:
        width, clusters = job
        sizes, offsets = clusters[_STOP] - clusters[_START], np.arange(width)
        real = offsets < sizes[:, None]
        slots = clusters[_START, :, None] + offsets * real
        rows = growth.order.take(slots)
        found = rule(Stack(*map(place.receive, (rows, real, sizes))))
        near = real & ~to_host(found.far)
        counts = near.sum(axis=1)
        first = offsets < counts[:, None]
        growth.order[slots[first]] = rows.compress(near.ravel())
        growth.order[slots[real ^ first]] = rows.compress((real ^ near).ravel())
        notes = np.empty((len(sizes), 0)) if found.notes is None else to_host(found.notes)
        return clusters.T, counts, to_host(found.heights), notes

    waiting, best = growth.root(), np.empty(0, np.int64)
    while waiting.size and count != 0:
        jobs, waiting = _largest(waiting, min(int(ALONE * room), n // 2), room)
        results = zip(*ordered_map(place, split, jobs), strict=True)
        clusters, near, heights, notes = map(np.concatenate, results)
        if not np.isfinite(heights).all():
            raise ValueError("X's values are so large that distances overflow. Scale X down first.")
        advance(int((clusters[:, _STOP] - clusters[:, _START]).sum()))
        seams, halves = growth.split(clusters.T, near, heights, notes)
        waiting = np.concatenate([waiting, halves], axis=1)
        wanted = growth.heights[waiting[_PARENT]] >= floor
        if count is not None:
            best = np.concatenate([best, seams])
            best = best[growth.ranks(best)[: count - 1]]
            wanted &= np.isin(waiting[_PARENT], best)
        growth.unsplit.append(waiting[:, ~wanted])
        waiting = waiting[:, wanted]
    growth.unsplit.append(waiting)
    return growth.tree()


def block_rows(place: Place, d: int) -> int:
    """The slots in a block. It is twice the usual size, since a split makes many short passes."""
    return 2 * min(place.block_elements // d, place.block_rows)


def _largest(waiting: Array, alone: int, room: int) -> tuple[list[tuple[int, Array]], Array]:
    """The widths and clusters of the next stacks, and the clusters that still wait.

    A cluster's width depends on its own size, so its company cannot change how it is split.
    """
    sizes = waiting[_STOP] - waiting[_START]
    if (large := sizes > alone).any():
        singles = np.flatnonzero(large)[np.argsort(-sizes[large], stable=True)]
        return [(int(sizes[at]), waiting[:, at, None]) for at in singles], waiting[:, ~large]
    width = 1 << int(sizes.max() - 1).bit_length()
    now = waiting[:, sizes > width // 2]
    stacks = [(width, now[:, at]) for at in tiles(now.shape[1], room // width)]
    return stacks, waiting[:, sizes <= width // 2]


class _Growth:
    """The nodes so far, by seam. One more seam stands for the root's parent."""

    def __init__(self, n: int) -> None:
        self.n, self.order = n, np.arange(n)
        self.heights, self._depths = np.zeros(n), np.zeros(n, np.int64)
        self.heights[-1] = np.inf
        self.unsplit: list[Array] = []
        self._made = [(np.empty(0, np.int64), np.empty((4, 0), np.int64))]
        self._notes: list[Array] = []

    def root(self) -> Array:
        return np.array([[0], [self.n], [self.n - 1], [0]])[:, : self.n - 1]

    def split(
        self, clusters: Array, near: Array, heights: Array, notes: Array
    ) -> tuple[Array, ...]:
        """Record splits with `near` rows on their first sides. Gives their seams and halves."""
        made = (heights > 0) & (near > 0) & (near < clusters[_STOP] - clusters[_START])
        self.unsplit.append(clusters[:, ~made])
        clusters, heights = clusters[:, made], heights[made]
        seams, halves = _parted(clusters, near[made])
        # A node that would pass its parent goes just under it, so that a height can part the two.
        above = self.heights[clusters[_PARENT]]
        self.heights[seams] = np.where(heights > above, np.nextafter(above, 0), heights)
        self._depths[seams] = clusters[_DEPTH]
        self._made.append((seams, clusters))
        self._notes.append(notes[made])
        return seams, halves

    def ranks(self, seams: Array) -> Array:
        """The order of `seams` from the highest down, with each parent before its children."""
        return np.lexsort((seams, self._depths[seams], -self.heights[seams]))

    def tree(self) -> Division:
        n, (seams, clusters) = self.n, _joined(self._made)
        ranks = self.ranks(seams)
        levels, flat = [(seams[ranks], clusters[:, ranks])], np.concatenate(self.unsplit, axis=1)
        while flat.size:  # Halving keeps the tree shallow, for readers that recurse.
            seams, halves = _parted(flat, (flat[_STOP] - flat[_START]) >> 1)
            levels.append((seams, flat))
            flat = halves
        seams, (starts, stops, parents, _) = (array[..., ::-1] for array in _joined(levels))
        # A side that is no node is the row next to the seam.
        children = np.stack([self.order, np.roll(self.order, -1)], axis=1)
        children.reshape(-1)[2 * parents + (seams > parents)] = np.arange(n, 2 * n - 1)
        notes = np.concatenate(self._notes or [np.empty((0, 0))])[ranks[::-1]]
        tree = Division(children.take(seams, axis=0), self.heights[seams], notes)
        # The runs are known here, which spares the tree its walks over all the nodes.
        positions = np.empty(n, np.int64)
        positions[self.order] = np.arange(n)
        vars(tree)["starts"] = np.concatenate([positions, starts])
        vars(tree)["sizes"] = np.concatenate([np.ones(n, np.int64), stops - starts])
        return tree


def _parted(clusters: Array, near: Array) -> tuple[Array, Array]:
    """The seam after the first `near` rows of each cluster, and the sides with several rows."""
    halves = np.repeat(clusters, 2, axis=1)
    halves[_STOP, ::2] = halves[_START, 1::2] = cuts = clusters[_START] + near
    halves[_PARENT, ::2] = halves[_PARENT, 1::2] = seams = cuts - 1
    halves[_DEPTH] += 1
    return seams, halves.compress(halves[_STOP] - halves[_START] > 1, axis=1)


def _joined(parts: list[tuple[Array, Array]]) -> list[Array]:
    return [np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)]
