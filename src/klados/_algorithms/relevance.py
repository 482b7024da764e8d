"""How much each column says about a target, by measures that take one pass."""

from dataclasses import dataclass

from scipy.special import fdtrc

from klados._algorithms.classes import pooled_squares
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import column_sums
from klados._data.labels import Labels
from klados._data.rows import Rows
from klados._math.distances import divide, unit_rows
from klados._math.moments import Moments


@dataclass(frozen=True)
class Relevance:
    """A score for each column, and the chance of one as high from a column that says nothing."""

    scores: Array
    chances: Array | None = None


def _f_test(ratios: Array, explained: int, residual: int) -> Relevance:
    chances = fdtrc(explained, residual, to_host(ratios).astype(float))
    return Relevance(ratios, place_of(ratios).receive(chances, ratios.dtype))


def variance_ratios(rows: Rows, labels: Labels) -> Relevance:
    """The F test of variance between classes over that within them. A constant column gets NaN."""
    spread, explained, residual = pooled_squares(rows, labels), labels.k - 1, rows.n - labels.k
    between = Moments.of(spread.means - spread.means[0, :], labels.sizes).squares
    return _f_test(between / spread.within * (residual / explained), explained, residual)


def standardised(values: Array) -> Array:
    """`values` about their mean and at unit length, in the widest float. Equal ones give zeros."""
    place = place_of(values)
    values = place.cast(values, place.wide)
    values = values - values[0]
    return unit_rows((values - place.xp.mean(values))[None, :])[0, :]


def correlations(rows: Rows, target: Array) -> Relevance:
    """Pearson's correlation with `target`. A constant column gets 0."""
    place = rows.place
    xp = place.xp
    # Measured from one row, a constant column is exactly zero, and an offset costs no digits.
    first = place.cast(rows.take(place.arange(1)), place.wide)
    target = standardised(target)

    def totals(x: Array, weights: Array) -> tuple[Array, Array, Array]:
        x = xp.astype(x, place.wide)
        x -= first
        sums, products = column_sums(x), column_sums(x, weights)
        x *= x
        return sums, products, column_sums(x)

    sums, products, squares = rows.fold(totals, target)
    means = sums / rows.n
    products, squares = products - means * xp.sum(target), squares - means * sums
    return Relevance(xp.clip(divide(products, xp.sqrt(xp.abs(squares))), -1.0, 1.0))


def correlation_sizes(rows: Rows, target: Array) -> Relevance:
    return Relevance(rows.place.xp.abs(correlations(rows, target).scores))


def regression_ratios(rows: Rows, target: Array) -> Relevance:
    """The F test of a straight line through each column and `target`."""
    explained, residual = correlations(rows, target).scores ** 2, rows.n - 2
    return _f_test(explained / (1 - explained) * residual, 1, residual)
