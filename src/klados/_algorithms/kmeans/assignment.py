"""Exact labels and distances for given centres."""

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import label_totals, paired_distances
from klados._data.rows import Rows, Weights
from klados._math.distances import Coordinates
from klados._math.nearest import FEW_ROWS, Nearest


@dataclass(frozen=True)
class Assignment:
    """Every row with its nearest centre."""

    centres: Array
    labels: Array
    #: The total weight of each cluster.
    masses: Array
    #: The weighted sums of each cluster's squared and plain distances from its centre.
    errors: Array
    lengths: Array

    @property
    def inertia(self) -> float:
        return float(place_of(self.errors).xp.sum(self.errors))


class Labeller:
    """Labels blocks of rows, and holds the centres in a type that can measure distances to them."""

    def __init__(self, rows: Rows, centres: Array) -> None:
        n = rows.source.count_up_to(FEW_ROWS + 1)
        place, self.nearest = rows.place, Nearest(centres, n)
        narrow = centres.dtype == place.working(rows.dtype) == self.nearest.coordinates.dtype
        self.centres = centres if narrow and n > FEW_ROWS else place.cast(centres, place.wide)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Each row's label and squared distance."""
        labels = self.nearest(x)
        return labels, paired_distances(
            Coordinates(None, self.centres.dtype).view(x), self.centres, labels
        )


def label(rows: Rows, centres: Array) -> Array:
    return rows.map(
        Nearest(centres, rows.source.count_up_to(FEW_ROWS + 1)),
        at_least=rows.place.search_rows(rows.d),
    )


def assign(rows: Rows, weights: Weights, centres: Array) -> Assignment:
    place, k, labeller = rows.place, centres.shape[0], Labeller(rows, centres)

    def measure(x: Array, weights: Array) -> tuple[Array, tuple[Array, ...]]:
        (labels, distances), weights = labeller(x), place.cast(weights, place.wide)
        terms = weights, weights * distances, weights * place.xp.sqrt(distances)
        return labels, tuple(label_totals(term, labels, k) for term in terms)

    labels, totals = rows.map_and_fold(measure, weights, at_least=place.search_rows(rows.d))
    return Assignment(centres, labels, *totals)
