"""Weights that fall off with distance, at a rate that each row sets for itself."""

import math
from collections.abc import Callable

from klados._backend.place import Array, place_of
from klados._data.rows import Rows
from klados._math.distances import divide

# The logarithms of the rates searched, for gaps with a mean of 1, and the halvings of that range.
LOG_RATES, HALVINGS = (-8.0, 56.0), 18


def by_perplexity(squares: Array, perplexity: float) -> Array:
    """Gaussian weights that sum to 1 in each row, spread as evenly as over that many neighbours."""
    xp = place_of(squares).xp

    def entropy(exponents: Array, weights: Array) -> Array:
        total = xp.sum(weights, axis=1)
        return xp.log(total) - xp.sum(weights * exponents, axis=1) / total

    weights = _calibrated(squares - squares[:, :1], entropy, math.log(perplexity))
    return weights / xp.sum(weights, axis=1, keepdims=True)


def by_membership(distances: Array, total: float) -> Array:
    """Weights that are 1 up to each row's nearest different row, and that sum to `total`."""
    xp = place_of(distances).xp
    first = xp.min(xp.where(distances > 0, distances, xp.inf), axis=1, keepdims=True)
    gaps = xp.where(distances > first, distances - first, 0.0)
    return _calibrated(gaps, lambda exponents, weights: xp.sum(weights, axis=1), total)


def _calibrated(gaps: Array, measure: Callable[[Array, Array], Array], target: float) -> Array:
    """`exp(-rate * gaps)`, where each row's rate brings the falling `measure` to `target`."""
    place = place_of(gaps)
    xp = place.xp

    def bisect(gaps: Array) -> Array:
        gaps = -place.cast(divide(gaps, xp.mean(gaps, axis=1, keepdims=True)), xp.float32)
        logs, step = xp.full_like(gaps[:, 0], sum(LOG_RATES) / 2), (LOG_RATES[1] - LOG_RATES[0]) / 4
        for _ in range(HALVINGS):
            exponents = xp.exp(logs)[:, None] * gaps
            weights = xp.exp(exponents)
            logs = xp.where(measure(exponents, weights) > target, logs + step, logs - step)
            step /= 2
        return weights

    return Rows.of(gaps).map(bisect)
