"""Fisher's linear discriminants: whiten the spread within classes, then turn to their means."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from klados._algorithms.classes import (
    Spread,
    mean_covariance,
    pooled_squares,
    shrunk_covariance,
    towards_sphere,
)
from klados._algorithms.pca import THREADED_SIZE, needs_centring
from klados._backend.place import Array, place_of
from klados._backend.primitives import (
    all_finite,
    column_sums,
    product,
    squared_norms,
    take_rows,
    top_eigenpairs,
)
from klados._backend.threads import own_threads
from klados._data.labels import Labels
from klados._data.rows import Rows
from klados._math.distances import divide, epsilon
from klados._math.eigen import fix_signs

# The widest covariance matrix that is made. It takes 2 GiB in float64, and a fit holds several.
MOST_COLUMNS = 1 << 14
# An eigenvalue within this many roundings of the largest is taken for zero.
ROUNDINGS = 16

Shrinkage: TypeAlias = float | Literal["auto"]


@dataclass(frozen=True)
class Settings:
    #: `None` for each class's share of the rows.
    priors: Array | None
    shrinkage: Shrinkage
    #: Whether the priors also weigh the classes' covariances.
    weighted: bool
    #: Whether the axes follow all the rows' covariance, and not that of the class means.
    from_total: bool
    #: The least deviation within classes, among standardised columns, of a direction that is used.
    tol: float
    needs_covariance: bool


@dataclass(frozen=True)
class Discriminants:
    """All arrays are in the widest float."""

    priors: Array
    means: Array
    #: The mean of `means` under the priors.
    centre: Array
    #: Whether the rows are far from the origin, next to their spread.
    far: bool
    #: The covariance within classes, unless the data was too wide to need it.
    covariance: Array | None
    #: Rows that turn that covariance into the identity, or are zero where it has no spread.
    whitening: Array
    #: The directions that part the classes, as rows and best first, and each one's share.
    axes: Array
    shares: Array

    def scores(self, origin: Array) -> tuple[Array, Array]:
        """Weights and biases for `x - centre`, giving log-posteriors but for a term common to all.

        That term is the log-density of a class that has its mean at `origin`.
        """
        xp = place_of(origin).xp
        white = product(self.means - origin, self.whitening.T)
        weights = product(white, self.whitening)
        biases = xp.log(self.priors) - squared_norms(white) / 2
        return weights, biases + product(weights, self.centre - origin)


def discriminants(rows: Rows, labels: Labels, settings: Settings) -> Discriminants:
    if (rows.n if _from_rows(rows, settings) else rows.d) > THREADED_SIZE:
        return _solve(rows, labels, settings)
    with own_threads(rows.place):
        return _solve(rows, labels, settings)


def _from_rows(rows: Rows, settings: Settings) -> bool:
    """Whether the rows' products with each other can stand in for a larger covariance matrix."""
    plain = not (settings.shrinkage or settings.weighted or settings.needs_covariance)
    return plain and rows.n < rows.d


def _solve(rows: Rows, labels: Labels, settings: Settings) -> Discriminants:
    xp, count = rows.place.xp, min(labels.k - 1, rows.d)
    priors = labels.sizes / rows.n if settings.priors is None else settings.priors
    if _from_rows(rows, settings):
        spread, covariance = pooled_squares(rows, labels), None
        variances = _finite(spread.within) / rows.n
        whitening = _whiten_wide(rows, labels, spread.means, variances, settings.tol)
    else:
        shares = settings.priors if settings.weighted else None
        spread = covariance_within(rows, labels, shares, settings.shrinkage)
        covariance, variances = spread.within, xp.abs(xp.linalg.diagonal(spread.within))
        whitening = _whiten(covariance, variances, settings.tol)
    centre = column_sums(spread.means, priors)
    gaps = (spread.means - centre) * xp.sqrt(priors)[:, None]
    if settings.from_total:
        between = _total_less_within(rows, gaps, spread, settings)
        between = product(product(whitening, between), whitening.T)
        values, turns = top_eigenpairs(between, count)
        values, turns, whole = xp.flip(values), xp.flip(turns.T, axis=0), xp.linalg.trace(between)
    else:
        _, singular, turns = xp.linalg.svd(product(gaps, whitening.T), full_matrices=False)
        values, whole = singular[:count] ** 2, xp.sum(singular * singular)
        # Where the means span fewer directions, rounding alone would choose the rest.
        spanned = singular[:count, None] > ROUNDINGS * epsilon(singular) * singular[0]
        turns = xp.where(spanned, turns[:count, :], 0.0)
    axes, far = fix_signs(product(turns, whitening)), needs_centring(centre, variances)
    return Discriminants(
        priors, spread.means, centre, far, covariance, whitening, axes, divide(values, whole)
    )


def covariance_within(
    rows: Rows, labels: Labels, shares: Array | None, shrinkage: Shrinkage
) -> Spread:
    """The mean of the classes' shrunk covariances, weighted by `shares` or else by their sizes."""
    if rows.d > MOST_COLUMNS:
        raise ValueError(
            f"X has {rows.d:,} columns, and a covariance matrix is made for at most "
            f"{MOST_COLUMNS:,}. Reduce X with klados.PCA or klados.SelectKBest first."
        )
    if shrinkage == "auto":
        found = shrunk_covariance(rows, labels, labels.sizes / rows.n if shares is None else shares)
    else:
        found = mean_covariance(rows, labels, shares)
        if shrinkage:
            found = Spread(found.means, towards_sphere(found.within, shrinkage))
    _finite(found.within)
    return found


def _finite(squares: Array) -> Array:
    if not all_finite(squares):
        raise ValueError("X's values are too large to square. Divide X by a constant.")
    return squares


def _total_less_within(rows: Rows, gaps: Array, spread: Spread, settings: Settings) -> Array:
    """The shrunk covariance of all the rows, less that within classes."""
    place = rows.place
    if settings.priors is None and settings.shrinkage != "auto":
        return towards_sphere(product(gaps.T, gaps), settings.shrinkage)
    one_class = Labels(place.full(rows.n, 0, place.xp.int64), place.full(1, rows.n, place.wide))
    return covariance_within(rows, one_class, None, settings.shrinkage).within - spread.within


def _inverse_roots(values: Array, floor: Array | float = 0.0) -> Array:
    """One over each square root, or zero for a value that is not above `floor`."""
    xp = place_of(values).xp
    return 1 / xp.sqrt(xp.where(values > floor, values, xp.inf))


def _spectrum(correlations: Array, tol: float) -> tuple[Array, Array]:
    """One over the deviation along each eigenvector, or zero if negligible; and those, as rows."""
    values, vectors = top_eigenpairs(correlations, correlations.shape[0])
    floor = tol * tol + ROUNDINGS * epsilon(values) * values[-1]
    return _inverse_roots(values, floor)[:, None], vectors.T


def _whiten(covariance: Array, variances: Array, tol: float) -> Array:
    # Standardising first makes the result, and what counts as negligible, free of column units.
    factors = _inverse_roots(variances)
    scales, vectors = _spectrum(covariance * factors[:, None] * factors, tol)
    return scales * vectors * factors


def _whiten_wide(rows: Rows, labels: Labels, means: Array, variances: Array, tol: float) -> Array:
    """`_whiten` from the rows' products with each other, when they are fewer than the columns."""
    place, factors = rows.place, _inverse_roots(variances)
    z = place.cast(rows.whole(), place.wide) - take_rows(means, labels.codes)
    z *= factors / rows.n**0.5
    scales, vectors = _spectrum(product(z, z.T), tol)
    whitening = product(scales * scales * vectors, z)
    whitening *= factors
    return whitening
