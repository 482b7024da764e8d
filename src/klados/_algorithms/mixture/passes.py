"""One pass over the rows with a given mixture: to label them, score them or learn from them."""

from collections.abc import Callable
from typing import Any, Protocol

from klados._algorithms.mixture.direct import Direct
from klados._algorithms.mixture.expanded import Expanded
from klados._algorithms.mixture.gaussians import Mixture, Sums, diagonals, least_variance
from klados._backend.place import Array, DType, place_of, tiles, to_host
from klados._backend.primitives import all_finite, column_sums, put, take_rows
from klados._data.rows import Rows, total
from klados._math.distances import SAFE_SQUARES, epsilon

# The bound on rounding in a log density that is accepted, by the bits of the rows' working type.
ROUNDING = {32: 5e-4, 64: 1e-6}
# Full covariances are expanded up to this width, and at any width if all the rows' products of
# columns are this few, since then the number of calls is what counts.
EXPANDED_WIDTH = 12
FEW_PRODUCTS = 1 << 16
# Scores further below a row's best are raised to this, as subnormal numbers are slow.
LOWEST_SCORE = -60.0
# Scores in a narrow type that are this close, or as close for their size, are compared again.
NEAR_TIE = 4e-3


class Evaluator(Protocol):
    dtype: DType
    #: The most rows that it should be given at once.
    tile_rows: int

    def view(self, x: Array) -> Any:
        """Rows in the form that the other methods take."""

    def log_joint(self, view: Any) -> Array:
        """The logarithm of weight times density, of shape (k, rows)."""

    def sums(self, view: Any, shares: Array) -> Sums: ...


def evaluator(mixture: Mixture, rows: Rows) -> Evaluator:
    """The quickest way to evaluate `mixture` that rounding does not spoil."""
    place, d, working = rows.place, rows.d, rows.place.working(rows.dtype)
    xp, origin = place.xp, column_sums(mixture.means, mixture.weights)
    variances, precisions = diagonals(mixture.covariances), diagonals(mixture.precisions)
    # By these factors rounding grows in a sum of squares about the mean, and about the origin.
    offsets = mixture.means - origin
    about_origin = xp.max(xp.sum((offsets * offsets + variances) * precisions, axis=1))
    if working == place.wide:
        types, about_origin, about_mean = [working], float(about_origin), 0.0
    else:
        figures = about_origin, xp.max(variances * precisions), xp.min(variances), xp.max(variances)
        about_origin, about_mean, least, most = to_host(xp.stack(figures)).tolist()
        safe = least_variance(place, working) < least and most < SAFE_SQUARES[1]
        types = [working, place.wide] if safe else [place.wide]
    allowed, few = ROUNDING[xp.finfo(working).bits], place.pace * FEW_PRODUCTS // d**2
    if mixture.kind != "full" or d <= EXPANDED_WIDTH or rows.source.count_up_to(few + 1) <= few:
        for dtype in types:
            if about_origin * epsilon(origin, dtype) < allowed:
                return Expanded(mixture, origin, dtype)
    # Whitening a difference loses only half the digits that summing its squares does.
    scoring, summing = (
        types[0] if growth * epsilon(origin, types[0]) < allowed else place.wide
        for growth in (4 * about_mean**0.5, about_mean)
    )
    return Direct(mixture, scoring, summing)


def expectation(rows: Rows, mixture: Mixture) -> tuple[Array, Sums]:
    """The log-likelihood of the rows, and the sums from which a better mixture follows."""
    place, using = rows.place, evaluator(mixture, rows)
    lowest = place.full((1, 1), LOWEST_SCORE, using.dtype)

    def of_tile(x: Array) -> tuple[Array, Sums]:
        view = using.view(x)
        shares, densities = _normalised(using.log_joint(view), lowest)
        return place.xp.sum(densities, dtype=place.wide), using.sums(view, shares)

    return rows.fold(
        lambda x: total(of_tile(x[at, :]) for at in tiles(x.shape[0], using.tile_rows)),
        at_least=_block_rows(mixture),
    )


def _block_rows(mixture: Mixture) -> int:
    """Enough rows for a block's work to outweigh merging its k matrices."""
    return 8 * mixture.means.shape[1] if mixture.has_matrices else 1


def _normalised(scores: Array, lowest: Array | None = None) -> tuple[Array, Array]:
    """The responsibilities, and each row's log density. `scores` is overwritten."""
    xp = place_of(scores).xp
    best = xp.max(scores, axis=0)
    scores -= best
    shares = xp.exp(scores if lowest is None else xp.maximum(scores, lowest))
    sums = xp.sum(shares, axis=0)
    shares *= 1 / sums
    return shares, best + xp.log(sums)


class Posterior:
    """What a mixture says of each row in a block."""

    def __init__(self, mixture: Mixture, rows: Rows) -> None:
        self._place, self._peak, wide = (
            rows.place,
            rows.place.xp.max(mixture.peaks),
            rows.place.wide,
        )
        self._quick, self._exact = evaluator(mixture, rows), Direct(mixture, wide, wide)
        self._dtype = rows.place.working(rows.dtype)

    def labels(self, x: Array) -> Array:
        return self._tiled(x, self._labels)

    def probabilities(self, x: Array) -> Array:
        return self._tiled(x, lambda x: self._stored(_normalised(self._scores(x))[0].T))

    def log_densities(self, x: Array) -> Array:
        return self._stored(self._log_densities(x))

    def log_likelihood(self, x: Array) -> Array:
        return self._place.xp.sum(self._log_densities(x), dtype=self._place.wide)

    def _log_densities(self, x: Array) -> Array:
        def of_tile(x: Array) -> Array:
            scores = self._place.cast(self._scores(x), self._place.wide)
            return _normalised(scores, self._place.full((1, 1), LOWEST_SCORE, scores.dtype))[1]

        return self._tiled(x, of_tile)

    def _labels(self, x: Array) -> Array:
        place, xp, scores = self._place, self._place.xp, self._scores(x)
        labels = xp.argmax(scores, axis=0)
        if scores.dtype == place.wide:
            return labels
        best = xp.max(scores, axis=0)
        close = scores >= best - NEAR_TIE * (1 + xp.abs(place.cast(self._peak, best.dtype) - best))
        (unsure,) = xp.nonzero(xp.count_nonzero(close, axis=0) > 1)
        if unsure.shape[0] == 0:
            return labels
        again = self._exact.log_joint(self._exact.view(take_rows(x, unsure)))
        return put(labels, unsure, xp.argmax(again, axis=0))

    def _scores(self, x: Array) -> Array:
        """`log_joint`, in the widest float if a far row overflows a narrower one."""
        scores = self._quick.log_joint(self._quick.view(x))
        if scores.dtype == self._place.wide or all_finite(scores):
            return scores
        return self._exact.log_joint(self._exact.view(x))

    def _stored(self, values: Array) -> Array:
        return self._place.cast(values, self._dtype)

    def _tiled(self, x: Array, function: Callable[[Array], Array]) -> Array:
        parts = [function(x[at, :]) for at in tiles(x.shape[0], self._quick.tile_rows)]
        return self._place.xp.concat(parts)


def log_likelihood(rows: Rows, mixture: Mixture) -> float:
    return float(rows.fold(Posterior(mixture, rows).log_likelihood))
