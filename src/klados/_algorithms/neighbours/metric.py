"""The metrics. Searches work in squared distances, and a metric converts at either end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from klados._algorithms.cosine import directions
from klados._algorithms.neighbours.index import Index
from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import manhattan
from klados._data.parameters import one_of
from klados._data.rows import Rows
from klados._math.distances import DistancesTo

METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine")
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


@dataclass(frozen=True)
class Metric:
    name: str

    @classmethod
    def named(cls, name: Any) -> Self:
        return cls(ALIASES.get(one_of("metric", name, (*METRICS, *ALIASES)), name))

    @property
    def manhattan(self) -> bool:
        return self.name == "manhattan"

    def points(self, rows: Rows, job: str) -> Array:
        """The checked rows as one array, between which `squared` distances are to be taken."""
        rows.require_resident(job, "it compares rows with each other")
        if self.name == "cosine":
            return directions(rows).map(lambda x: x)
        rows.check()
        return rows.whole()

    def index(self, rows: Rows, job: str) -> Index:
        return Index(self.points(rows, job), manhattan=self.manhattan)

    def squares_to(self, points: Array, dtype: DType) -> Callable[[Array], Array]:
        """A function for the squared distances from each row of a block to each of `points`."""
        if not self.manhattan:
            return DistancesTo(points, dtype)
        place = place_of(points)
        points = place.cast(points, dtype)
        return lambda x: manhattan(place.cast(x, dtype), points) ** 2

    def squared(self, distance: float) -> float:
        return distance * {"sqeuclidean": 1, "cosine": 2}.get(self.name, distance)

    def distances(self, squares: Array) -> Array:
        """The inverse of `squared`."""
        if self.name in ("euclidean", "manhattan"):
            return place_of(squares).xp.sqrt(squares)
        return squares / 2 if self.name == "cosine" else squares
