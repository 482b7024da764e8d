"""A tree of merges. It is O(n) numbers in a sequential order, so it lives on the host."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados._backend.place import Array


@dataclass(frozen=True)
class Tree:
    """As in SciPy, the rows are nodes 0 to n - 1, and merge i makes node n + i."""

    children: Array
    heights: Array

    @classmethod
    def of(cls, first: Array, second: Array, heights: Array, *, in_order: bool = False) -> Tree:
        """From one row of each side of each merge. Unless `in_order`, they are sorted by height."""
        n = len(heights) + 1
        order = np.arange(n - 1) if in_order else np.argsort(heights, stable=True)
        parents, children = list(range(2 * n - 1)), []
        merges = zip(first[order].tolist(), second[order].tolist(), strict=True)
        for node, rows in enumerate(merges, start=n):
            for at in rows:
                while (above := parents[at]) != at:
                    parents[at], at = node, above
                parents[at] = node
                children.append(at)
        return cls(np.sort(np.array(children, np.int64).reshape(-1, 2)), heights[order])

    @property
    def n(self) -> int:
        return len(self.heights) + 1

    @cached_property
    def sizes(self) -> Array:
        """The rows under each node."""
        sizes = [1] * self.n
        for left, right in self.children.tolist():
            sizes.append(sizes[left] + sizes[right])
        return np.array(sizes)

    @cached_property
    def starts(self) -> Array:
        """Where each node begins, when the rows are ordered so that every node is one run."""
        starts, sizes, node = [0] * (2 * self.n - 1), self.sizes.tolist(), 2 * self.n - 2
        for left, right in self.children[::-1].tolist():
            starts[left], starts[right] = starts[node], starts[node] + sizes[left]
            node -= 1
        return np.array(starts)

    @property
    def order(self) -> Array:
        """The rows in that order."""
        return np.argsort(self.starts[: self.n])

    @property
    def matrix(self) -> Array:
        """SciPy's linkage matrix."""
        return np.column_stack([self.children, self.heights, self.sizes[self.n :]]).astype(float)

    @property
    def coefficient(self) -> float:
        """Kaufman and Rousseeuw's: 1 less the rows' mean height of joining, over the greatest."""
        top = self.heights.max(initial=0.0)
        joining = (self.children < self.n).sum(axis=1) @ self.heights / self.n
        return float(1 - joining / top) if top > 0 else 0.0

    def labels(self, allowed: Array) -> Array:
        """The largest nodes made of `allowed` merges alone, numbered by their first rows."""
        cuts = np.zeros(self.n, np.int64)
        cuts[self.starts[self.children[~self.made(allowed), 1]]] = 1
        return by_first_row(cuts.cumsum()[self.starts[: self.n]])

    def made(self, allowed: Array) -> Array:
        """Whether each merge is `allowed`, and so is every merge under it."""
        refused = np.zeros(self.n + 1, np.int64)
        refused[1 + self.starts[self.children[~allowed, 1]]] = 1
        refused, starts = refused.cumsum(), self.starts[self.n :]
        return refused[starts + self.sizes[self.n :]] == refused[starts + 1]


def by_first_row(groups: Array) -> Array:
    """`groups`, which are small numbers, renumbered from 0 in the order in which they appear."""
    firsts = np.full(groups.max(initial=0) + 1, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    return np.argsort(np.argsort(firsts))[groups]
