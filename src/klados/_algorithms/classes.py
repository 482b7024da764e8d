"""Each class's mean and the spread about it, in the widest float."""

from collections.abc import Callable
from dataclasses import dataclass

from klados._algorithms.pca import GRAM_ROWS
from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import column_sums, label_sums, product, squared_norms, take_rows
from klados._backend.threads import ordered_map
from klados._data.labels import Labels
from klados._data.rows import Rows, total
from klados._math.distances import divide
from klados._math.moments import Moments

# Rows of one class in a product: enough for its full speed, and few enough to share out.
CLASS_ROWS = 4096


@dataclass(frozen=True)
class Spread:
    #: Each class's mean, as a row.
    means: Array
    #: Squares or products of the rows' deviations from those.
    within: Array


def _about_members(
    rows: Rows, labels: Labels, second: Callable[[Array, Array], Array], at_least: int
) -> tuple[Array, Array, Array]:
    """The means, their offsets from a member of each class, and `second` of the rows' own offsets.

    Measuring from a member takes one pass, loses nothing however far apart the classes are, and
    gives an exact zero where a class does not vary.
    """
    place, k, (order, starts) = rows.place, labels.k, labels.grouped()
    members = place.cast(rows.take(take_rows(order, starts)), place.wide)

    def totals(x: Array, codes: Array) -> tuple[Array, Array]:
        shortfalls = take_rows(members, codes)
        shortfalls -= x if place.is_float(x.dtype) else place.cast(x, place.wide)
        sums = label_sums(shortfalls, codes, place.full(x.shape[0], 1, place.wide), k)
        return sums, second(shortfalls, codes)

    sums, seconds = rows.fold(totals, labels.codes, at_least=max(at_least, 2 * k))
    offsets = -sums / labels.sizes[:, None]
    return members + offsets, offsets, seconds


def pooled_squares(rows: Rows, labels: Labels) -> Spread:
    """With each column's sum of squares over all classes."""

    def squares(x: Array, codes: Array) -> Array:
        x *= x
        return column_sums(x)

    means, offsets, sums = _about_members(rows, labels, squares, 1)
    return Spread(means, rows.place.xp.abs(sums - column_sums(offsets * offsets, labels.sizes)))


def class_variances(rows: Rows, labels: Labels) -> Spread:
    """With each class's column variances, as a row."""
    xp, k = rows.place.xp, labels.k

    def squares(x: Array, codes: Array) -> Array:
        x *= x
        return label_sums(x, codes, xp.ones_like(x[:, 0]), k)

    means, offsets, sums = _about_members(rows, labels, squares, 1)
    return Spread(means, xp.abs(sums / labels.sizes[:, None] - offsets * offsets))


def mean_covariance(rows: Rows, labels: Labels, shares: Array | None) -> Spread:
    """With the mean of the classes' covariances, weighted by `shares` or else by their sizes."""
    xp, n = rows.place.xp, rows.n
    roots = None if shares is None else xp.sqrt(shares * n / labels.sizes)

    def products(x: Array, codes: Array) -> Array:
        if roots is not None:
            x *= take_rows(roots, codes)[:, None]
        return product(x.T, x)

    at_least = min(GRAM_ROWS, 6 * rows.d)
    means, offsets, sums = _about_members(rows, labels, products, max(at_least, rows.d))
    shares = labels.sizes / n if shares is None else shares
    return Spread(means, sums / n - product(offsets.T * shares, offsets))


def towards_sphere(covariance: Array, amount: Array | float) -> Array:
    """`covariance`, moved by `amount` towards the multiple of the identity with the same trace."""
    place, d = place_of(covariance), covariance.shape[0]
    xp = place.xp
    identity = xp.eye(d, dtype=covariance.dtype, device=place.device)
    return (1 - amount) * covariance + amount * xp.linalg.trace(covariance) / d * identity


def shrunk_covariance(rows: Rows, labels: Labels, shares: Array) -> Spread:
    """`mean_covariance`, with each class's correlations shrunk by Ledoit and Wolf's rule.

    It takes a pass for each class, so that only one class's matrix is held at a time.
    """
    place, found = rows.place, class_variances(rows, labels)
    xp, mean = place.xp, place.full((rows.d, rows.d), 0, place.wide)
    # A column that is constant in a class has no scale there. It borrows its deviation within all
    # classes, or else between them, so that the result does not depend on its unit.
    pooled = column_sums(found.within, labels.sizes) / rows.n
    between = Moments.of(found.means, labels.sizes).variance
    borrowed = xp.sqrt(xp.where(pooled > 0, pooled, between))
    for code in range(labels.k):
        scales, n = xp.sqrt(found.within[code, :]), labels.sizes[code]
        products, fourths = _standard_products(rows, labels, code, found.means[code, :], scales)
        correlations = products / n
        squares = xp.sum(correlations * correlations)
        distance = squares - xp.linalg.trace(correlations) ** 2 / rows.d
        amount = xp.clip(divide((fourths / n - squares) / n, distance), 0.0, 1.0)
        scales = xp.where(scales > 0, scales, borrowed)
        mean += towards_sphere(correlations, amount) * (shares[code] * scales[:, None] * scales)
    return Spread(found.means, mean)


def _standard_products(
    rows: Rows, labels: Labels, code: int, mean: Array, scales: Array
) -> tuple[Array, Array]:
    """Over one class's standardised rows, the columns' products and the sum of length^4."""
    place = rows.place
    xp, factors = place.xp, 1 / place.xp.where(scales > 0, scales, place.xp.inf)

    def of_block(x: Array, codes: Array) -> tuple[Array, Array]:
        (members,) = xp.nonzero(codes == code)

        def of_tile(at: slice) -> tuple[Array, Array]:
            z = place.cast(take_rows(x, members[at]), place.wide)
            z -= mean
            z *= factors
            return product(z.T, z), xp.sum(squared_norms(z) ** 2)

        most = max(CLASS_ROWS, place.block_elements // rows.d)
        return total(ordered_map(place, of_tile, tiles(members.shape[0], most)))

    return rows.fold(of_block, labels.codes, at_least=2 * CLASS_ROWS * labels.k)
