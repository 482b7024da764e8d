"""Exact labels and distances for given centres."""

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import label_totals, paired_distances
from klados._data.rows import Rows
from klados._math.distances import Coordinates
from klados._math.nearest import FEW_ROWS, Nearest


@dataclass(frozen=True)
class Assignment:
    """Every row with its nearest centre."""

    centres: Array
    labels: Array
    #: The squared distance from each row to its centre.
    distances: Array
    #: The total weight of each cluster.
    masses: Array
    #: The weighted sum of `distances` in each cluster.
    errors: Array

    @property
    def inertia(self) -> float:
        return float(place_of(self.errors).xp.sum(self.errors))


class Labeller:
    """Labels blocks of rows, and holds the centres in a type that can measure distances to them."""

    def __init__(self, rows: Rows, centres: Array) -> None:
        place, self.nearest = rows.place, Nearest(centres, rows.n)
        narrow = centres.dtype == place.working(rows.dtype) == self.nearest.coordinates.dtype
        self.centres = centres if narrow and rows.n > FEW_ROWS else place.cast(centres, place.wide)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Each row's label and squared distance."""
        labels = self.nearest(x)
        return labels, paired_distances(
            Coordinates(None, self.centres.dtype).view(x), self.centres, labels
        )


def label(rows: Rows, centres: Array) -> Array:
    return rows.map(Nearest(centres, rows.n), at_least=rows.place.search_rows(rows.d))


def assign(rows: Rows, weights: Array, centres: Array) -> Assignment:
    place, k = rows.place, centres.shape[0]
    labels, distances = rows.map(Labeller(rows, centres), at_least=place.search_rows(rows.d))
    weights = place.cast(weights, place.wide)
    masses, errors = label_totals(weights, labels, k), label_totals(weights * distances, labels, k)
    return Assignment(centres, labels, distances, masses, errors)
