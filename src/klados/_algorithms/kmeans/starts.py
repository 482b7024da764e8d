"""Where the centres begin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from klados._algorithms.kmeans.partition import SCAN_ROWS, Partition, Rules
from klados._algorithms.kmeans.splits import propose_splits
from klados._algorithms.kmeans.workspace import Workspace
from klados._backend.place import Array, place_of
from klados._backend.primitives import column_sums, product, squared_norms, take_rows
from klados._data.rows import Ones, Rows, Weights, Where

# Clusters multiply by this in each round. At 2 every one is split, however little it gains.
GROWTH = 1.5
# A round with few clusters sees at least this many rows.
FEWEST_ROWS = 2048


@dataclass(frozen=True)
class Sample:
    """Weighted rows that stand for a larger set, in random order unless they are all of it."""

    x: Array
    #: Scaled to a mean of 1.
    weights: Array
    shuffled: bool

    @property
    def rows(self) -> Rows:
        return Rows.of(self.x)

    def first(self, size: int) -> Sample:
        """A smaller sample, where the order allows one."""
        if not self.shuffled or size >= self.x.shape[0]:
            return self
        return Sample(self.x[:size, :], self.weights[:size], True)


def draw(
    rows: Rows, odds_of: Callable[..., Array], points: Array, *beside: Any
) -> tuple[Array, Array]:
    """Share out [0, 1) among the rows by their odds, and see where the ascending `points` fall.

    Returns the indices of those rows, and the rows.
    """
    place = rows.place
    xp = place.xp
    totals = rows.fold(
        lambda x, at, *more: [(at.start, float(xp.sum(odds_of(x, *more))))], Where(), *beside
    )
    starts, sums = zip(*totals, strict=True)
    edges = np.cumsum([0, *sums])
    marks, number = points * edges[-1], {start: i for i, start in enumerate(starts)}

    def hits(x: Array, at: range, *more: Any) -> list[tuple[Array, Array]]:
        low, high = edges[number[at.start]], edges[number[at.start] + 1]
        shares = (marks[slice(*np.searchsorted(marks, [low, high]))] - low) / (high - low)
        if not len(shares):
            return []
        # A running sum of integers is exact, so it is the same on every run of a GPU.
        odds = odds_of(x, *more)
        ticks = xp.cumulative_sum(place.cast(odds / xp.sum(odds) * 2.0**52, xp.int64))
        ends = np.minimum((shares * (last := int(ticks[-1]))).astype(np.int64), last - 1)
        chosen = xp.searchsorted(ticks, place.receive(ends), side="right")
        return [(chosen + at.start, take_rows(x, chosen))]

    indices, drawn = zip(*rows.fold(hits, Where(), *beside), strict=True)
    return xp.concat(indices), xp.concat(drawn)


def importance_sample(space: Workspace, size: int, rng: np.random.Generator) -> Sample:
    """Half by weight and half by squared distance from the middle, so that small far groups show.

    This is the lightweight coreset of Bachem, Lucic and Krause (2018).
    """
    rows, weights, place = space.rows, space.weights, space.rows.place
    xp = place.xp
    if size >= rows.n:
        ones = isinstance(weights, Ones)
        return Sample(rows.whole(), place.full(rows.n, 1, rows.dtype) if ones else weights, False)
    spread = space.reach.fold(lambda x, w: xp.sum(place.cast(x[:, 0], place.wide) * w), weights)
    typical = float(spread) / rows.n or 1.0

    def boost(reach: Array) -> Array:
        return 1 + place.cast(reach[:, 0], place.wide) / typical

    points = (np.arange(size) + 0.999 * rng.random(size)) / size
    chosen, reach = draw(space.reach, lambda x, w: boost(x) * w, points, weights)
    order = place.receive(rng.permutation(size))
    inverse = 1 / boost(take_rows(reach, order))
    x = rows.take(take_rows(chosen, order))
    return Sample(x, place.cast(inverse / xp.mean(inverse), rows.dtype), True)


def grow(sample: Sample, k: int, spherical: bool, rng: np.random.Generator) -> Partition:
    """Start from one cluster and split the most gainful, round by round, on more and more rows.

    Unlike k-means++, it takes O(log k) passes, and it gives centres to regions by what they gain.
    """
    counts = [k]
    while counts[-1] > 1:
        counts.append(min(counts[-1] - 1, math.ceil(counts[-1] / GROWTH)))
    partition = whole(sample.first(FEWEST_ROWS), spherical)
    for count in counts[-2::-1]:
        part, c = sample.first(max(FEWEST_ROWS, sample.x.shape[0] * count // k)), partition.k
        if c > 1 or part.x.shape[0] > partition.scan.rows.n:
            scan = part.rows.scan(1, part.weights, at_least=max(SCAN_ROWS // 2, 4 * c))
            partition = Partition(
                scan, partition.centres, partition.masses, partition.rules, partition.screening()
            )
        partition = propose_splits(partition, rng).widest(count - c)
    return partition


def whole(sample: Sample, spherical: bool) -> Partition:
    """The sample as one cluster."""
    place = place_of(sample.x)
    centre, trust = place.cast(sample.x[:1, :], sample.weights.dtype), place.full(1, 1, place.wide)
    return Partition(sample.rows.scan(1, sample.weights), centre, trust, Rules(0, spherical))


def random_rows(rows: Rows, weights: Weights, k: int, rng: np.random.Generator) -> Array:
    """k different rows, drawn by weight."""
    place = rows.place
    if isinstance(weights, Ones):
        chosen = place.receive(rng.choice(rows.n, k, replace=False))
    else:
        waits = place.receive(rng.exponential(size=rows.n), place.wide) / weights
        chosen = place.xp.argsort(waits, stable=True)[:k]
    return place.cast(rows.take(chosen), rows.dtype)


def plus_plus(rows: Rows, weights: Weights, k: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++: each centre is the best of a few rows drawn by squared distance."""
    if isinstance(weights, Ones):
        weights = rows.place.full(rows.n, 1, weights.dtype)
    place = rows.place
    xp = place.xp
    norms = rows.map(squared_norms)
    nearest, odds = xp.full_like(norms, xp.inf), weights
    centres: list[Array] = []
    for _ in range(k):
        points = np.sort(rng.random(2 + int(math.log(k)) if centres else 1))
        tried = rows.take(draw(Rows.of(odds[:, None]), lambda x: x[:, 0], points)[0])
        tried = place.cast(tried, rows.dtype)

        def closer(x: Array, norms: Array, nearest: Array, tried: Array = tried) -> Array:
            x = place.cast(x, rows.dtype)
            distances = norms[:, None] + squared_norms(tried) - 2 * product(x, tried.T)
            return xp.minimum(xp.abs(distances), nearest[:, None])

        outcomes = rows.map(closer, norms, nearest)
        left = column_sums(outcomes, weights)
        best = int(xp.argmin(left))
        centres.append(tried[best, :])
        nearest = outcomes[:, best]
        odds = weights * nearest if float(left[best]) > 0 else weights
    return xp.stack(centres)
