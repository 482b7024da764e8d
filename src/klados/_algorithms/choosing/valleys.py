"""Evidence that neighbouring clusters are parted by a valley in the density.

K-means cuts any data into k parts. If two parts are real clusters, fewer rows lie between their
centres than at either. One Gaussian or uniform noise has no such valley, however it is cut.
"""

import numpy as np
from scipy.special import xlogy

from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import (
    label_totals,
    product,
    select,
    sorted_rows,
    squared_norms,
)
from klados._data.rows import Rows
from klados._math.distances import DistancesTo, divide
from klados._math.nearest import Nearest

# Each cluster is compared with this many nearest neighbours.
NEIGHBOURS = 3
# Bins between two centres, and beyond each.
BINS = 16
MARGIN = 4
# Half-widths, in bins, of the windows that measure the peak at a centre.
PEAK_WIDTHS = (1, 2, 4)


def unrounded(x: Array, rng: np.random.Generator) -> Array:
    """`x` with counts and ratings spread over their steps, whose gaps would pass for valleys.

    A column of only two values is left alone: it is a category, and its gap is real.
    """
    place = place_of(x)
    xp, probe = place.xp, place.cast(Rows.of(x).probe(), place.working(x.dtype))
    if probe.shape[0] < 3:
        return x
    ordered = sorted_rows(probe.T)
    gaps = ordered[:, 1:] - ordered[:, :-1]
    count = xp.count_nonzero(gaps, axis=1, keepdims=True)
    middle = gaps.shape[1] - 1 - count // 2
    steps = xp.take_along_axis(sorted_rows(gaps), middle, axis=1)[:, 0]
    steps = xp.where((count[:, 0] > 1) & (4 * count[:, 0] < probe.shape[0]), steps, 0.0)
    if not bool(xp.any(steps > 0)):
        return x
    return x + place.receive(rng.random(tuple(x.shape), np.float32) - 0.5, steps.dtype) * steps


def profiles(x: Array, weights: Array, centres: Array) -> tuple[Array, Array]:
    """The pairs of adjacent clusters, and for each a histogram of rows along the line between.

    Both are on the host.
    """
    xp, k = place_of(x).xp, centres.shape[0]
    gaps = to_host(DistancesTo(centres, centres.dtype)(centres))
    adjacent = np.zeros((k, k), bool)
    for a in range(k):
        for b in np.argsort(gaps[a], kind="stable")[: NEIGHBOURS + 1]:
            # Two clusters touch unless a third centre is nearer to their midpoint than they are.
            if gaps[a, b] > 0 and np.all(gaps[a] + gaps[b] >= gaps[a, b] * (1 - 1e-4)):
                adjacent[a, b] = adjacent[b, a] = True
    labels = Rows.of(x).map(Nearest(centres, x.shape[0]))
    halves = {}
    for a in np.flatnonzero(adjacent.any(axis=1)).tolist():
        members, masses = select(labels == a, x, weights)
        cluster = _Cluster(members - centres[a, :], masses, centres - centres[a, :])
        halves[a] = {b: cluster.profile(b) for b in np.flatnonzero(adjacent[a]).tolist()}
    pairs = np.argwhere(np.triu(adjacent))
    both = [halves[a][b] + xp.flip(halves[b][a]) for a, b in pairs]
    return pairs, to_host(xp.stack(both)) if both else np.zeros((0, BINS + 2 * MARGIN))


class _Cluster:
    """The rows of one cluster and all the centres, with that cluster's centre as the origin."""

    def __init__(self, rows: Array, weights: Array, centres: Array) -> None:
        self._weights, self._centres = weights, centres
        self._products, self._norms = product(rows, centres.T), squared_norms(rows)
        self._lengths = squared_norms(centres)

    def profile(self, towards: int) -> Array:
        place = place_of(self._centres)
        xp, along, length = place.xp, self._products[:, towards], self._lengths[towards]
        # Only rows in line with the face that the two clusters share are counted. Otherwise the
        # narrowing of their cells towards that face would look like a valley.
        slide = (0.5 - along / length)[:, None] * product(self._centres, self._centres[towards, :])
        in_line = xp.all(self._products + slide - 0.5 * self._lengths <= 1e-4 * length, axis=1)
        # In many dimensions each row pulls its centre its own way, which would look like a valley
        # too. So a row is placed against the centre that the other rows would have.
        pull = 1 / max(1, along.shape[0] - 1)
        position = (1 + pull) * divide(
            along + pull * self._norms, length + 2 * pull * along + pull * pull * self._norms
        )
        bins, count = xp.floor(position * BINS + MARGIN), BINS + 2 * MARGIN
        kept = in_line & (bins >= 0) & (bins < count)
        bins = place.cast(xp.where(kept, bins, 0.0), xp.int64)
        return label_totals(self._weights * place.cast(kept, self._weights.dtype), bins, count)


def evidence(counts: Array, depth: float = 1.0) -> Array:
    """For each profile, a z-score for its lower peak being `depth` times as dense as a valley."""
    total = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1)
    left, right, scores = MARGIN, MARGIN + BINS, []
    for half in PEAK_WIDTHS:
        peaks = [total[:, at + half] - total[:, at - half] for at in (left, right)]
        start, stop = (end + left + half for end in np.triu_indices(BINS - 2 * half + 1, 4))
        valley = total[:, stop] - total[:, start]
        scores.append(
            _rate_test(np.minimum(*peaks)[:, None], 2 * half * depth, valley, stop - start)
        )
    return np.concatenate(scores, axis=1).max(axis=1)


def _rate_test(a: Array, a_width: float, b: Array, b_width: Array) -> Array:
    """The signed root of the likelihood ratio for two Poisson counts having different rates."""
    pooled = (a + b) / (a_width + b_width) + 1e-12
    ratio = xlogy(a, a / (pooled * a_width)) + xlogy(b, b / (pooled * b_width))
    return np.sign(a / a_width - b / b_width) * np.sqrt(2 * np.abs(ratio))
