"""Clusters as their means and sizes."""

from dataclasses import dataclass
from typing import Self

from klados._backend.place import Array, place_of
from klados._backend.primitives import overwrite, take_rows
from klados._data.rows import Rows
from klados._math.distances import listed_squares


@dataclass
class Centroids:
    #: About a point among the rows, in the widest float.
    means: Array
    sizes: Array

    @classmethod
    def of(cls, points: Array, sizes: Array) -> Self:
        place, rows = place_of(points), Rows.of(points)
        origin = rows.middle()
        means = rows.map(lambda x: place.cast(x, place.wide) - origin)
        return cls(means, place.receive(sizes.astype(float), place.wide))

    def squares(self, at: Array, others: Array) -> Array:
        return listed_squares(self.means, at, self.means, others)

    def merge(self, first: Array, second: Array, into: Array) -> None:
        sizes = take_rows(self.sizes, first) + take_rows(self.sizes, second)
        start, shares = take_rows(self.means, first), take_rows(self.sizes, second) / sizes
        means = start + shares[:, None] * (take_rows(self.means, second) - start)
        self.means = overwrite(self.means, into, means, 0)
        self.sizes = overwrite(self.sizes, into, sizes, 0)
