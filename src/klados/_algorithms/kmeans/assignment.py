"""Exact labels and distances for given centres."""

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import label_totals, squared_norms, take_rows
from klados._data.rows import Rows
from klados._math.nearest import FEW_ROWS, Nearest

# Rows in a block. Fewer would spend the time on packing the centres for each product.
PRODUCT_ROWS = 1024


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


class Residuals:
    """Labels a block of rows, and gives the difference of each from its centre."""

    def __init__(self, rows: Rows, centres: Array) -> None:
        place = rows.place
        self.nearest = Nearest(centres, rows.n)
        narrow = centres.dtype == place.working(rows.dtype) == self.nearest.coordinates.dtype
        self.dtype = centres.dtype if narrow and rows.n > FEW_ROWS else place.wide
        self._centres, self.k = centres, centres.shape[0]

    def __call__(self, x: Array) -> tuple[Array, Array]:
        place, labels = place_of(x), self.nearest(x)
        residuals = place.cast(take_rows(self._centres, labels), self.dtype)
        residuals -= place.cast(x, self.dtype)
        return labels, residuals


def label(rows: Rows, centres: Array) -> Array:
    return rows.map(Nearest(centres, rows.n), at_least=PRODUCT_ROWS)


def assign(rows: Rows, weights: Array, centres: Array) -> Assignment:
    residuals, k = Residuals(rows, centres), centres.shape[0]

    def measure(x: Array) -> tuple[Array, Array]:
        labels, differences = residuals(x)
        return labels, squared_norms(differences)

    labels, distances = rows.map(measure, at_least=PRODUCT_ROWS)
    weights = rows.place.cast(weights, rows.place.wide)
    masses, errors = label_totals(weights, labels, k), label_totals(weights * distances, labels, k)
    return Assignment(centres, labels, distances, masses, errors)
