"""Scores that need only each cluster's mean and spread, or the labels alone."""

from dataclasses import dataclass

from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import label_sums, label_totals, squared_norms, take_rows
from klados._data.labels import Labels
from klados._data.rows import Rows
from klados._math.distances import DistancesTo
from klados._math.moments import Moments


@dataclass(frozen=True)
class ClusterMeans:
    """Each cluster's mean, and the sums of its rows' distances and squared distances from that."""

    means: Array
    lengths: Array
    squares: Array


def means_in_one_pass(rows: Rows, labels: Labels) -> tuple[Array, Array]:
    """Each cluster's mean and its sum of squares, which is only as accurate as that of all rows."""
    place, k = rows.place, labels.k
    xp, origin = place.xp, Moments.of(rows.probe()).mean

    def totals(x: Array, codes: Array) -> tuple[Array, Array]:
        x = xp.astype(x, place.wide)
        x -= origin
        return label_sums(x, codes, xp.ones_like(x[:, 0]), k), label_totals(
            squared_norms(x), codes, k
        )

    sums, squares = rows.fold(totals, labels.codes, at_least=2 * k)
    means = sums / labels.sizes[:, None]
    return origin + means, xp.abs(squares - labels.sizes * squared_norms(means))


def cluster_means(rows: Rows, labels: Labels) -> ClusterMeans:
    place, k, (means, _) = rows.place, labels.k, means_in_one_pass(rows, labels)
    xp = place.xp

    def spreads(x: Array, codes: Array) -> tuple[Array, Array]:
        residuals = take_rows(means, codes)
        residuals -= x if place.is_float(x.dtype) else place.cast(x, place.wide)
        squares = squared_norms(residuals)
        return label_totals(xp.sqrt(squares), codes, k), label_totals(squares, codes, k)

    return ClusterMeans(means, *rows.fold(spreads, labels.codes))


def calinski_harabasz(between: float, within: float, n: int, k: int) -> float:
    """The variance between clusters over that within them, from their sums of squares."""
    return 1.0 if within == 0 else between * (n - k) / (within * (k - 1))


def between_squares(means: Array, sizes: Array) -> float:
    xp = place_of(means).xp
    return float(xp.sum(Moments.of(means, sizes).squares))


def davies_bouldin(means: Array, radii: Array) -> float:
    """The mean, over clusters, of the worst ratio of two radii to the distance between them."""
    place = place_of(means)
    xp, k, squared = place.xp, means.shape[0], DistancesTo(means, place.wide)
    total = 0.0
    for at in tiles(k, place.block_elements // k):
        gaps = xp.sqrt(squared(means[at, :]))
        ratios = (radii[at, None] + radii) / xp.where(gaps == 0, xp.inf, gaps)
        total += float(xp.sum(xp.max(ratios, axis=1)))
    return total / k


def adjusted_rand(a: Labels, b: Labels) -> float:
    """Hubert and Arabie's index, in exact integers."""
    xp, n = place_of(a.codes).xp, a.codes.shape[0]

    def pairs(keys: Array) -> int:
        counts = xp.unique_counts(keys).counts
        return int(to_host(xp.sum(counts * (counts - 1) // 2)))

    both, in_a, in_b = pairs(a.codes * b.k + b.codes), pairs(a.codes), pairs(b.codes)
    total = n * (n - 1) // 2
    scale = total * (in_a + in_b) - 2 * in_a * in_b
    return 1.0 if scale == 0 else 2 * (total * both - in_a * in_b) / scale
