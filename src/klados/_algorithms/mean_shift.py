"""Mean-shift: seeds climb the density by moving to the weighted mean of the rows around them."""

from dataclasses import dataclass

import numpy as np

from klados._algorithms.duplicates import originals
from klados._algorithms.neighbours.index import Index
from klados._algorithms.neighbours.nearest import nearest
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import (
    label_counts,
    overwrite,
    product,
    ranked,
    select,
    take_rows,
)
from klados._backend.threads import ordered_map
from klados._math.distances import DistancesTo, lengths

# In bandwidths: the step at which a seed has arrived, and the gap at which two seeds are one.
ARRIVED, TOGETHER = 1e-3, 1e-5
# The Gaussian kernel is cut off at this many bandwidths, where its weight is 2e-8.
GAUSSIAN_REACH = 6.0
# The most rows that a bandwidth is estimated from.
ESTIMATED_FROM = 5000
# Peaks that are weighed against each other at once.
RIVALS = 256


@dataclass(frozen=True)
class Kernel:
    bandwidth: float
    gaussian: bool

    @property
    def reach(self) -> float:
        """The squared distance beyond which rows have no weight."""
        return (self.bandwidth * (GAUSSIAN_REACH if self.gaussian else 1)) ** 2

    def weights(self, squares: Array) -> Array:
        place = place_of(squares)
        if not self.gaussian:
            return place.cast(squares <= self.reach, squares.dtype)
        squares *= -0.5 / self.bandwidth**2
        return place.xp.exp(squares)


def typical_distance(points: Array, quantile: float) -> float:
    """The mean distance within which a row has that share of the rows."""
    place, n = place_of(points), points.shape[0]
    xp, rank = place.xp, max(1, int(n * quantile)) - 1
    squares_to = DistancesTo(
        points, place.wide if points.shape[1] <= 8 else place.working(points.dtype)
    )

    def total(at: slice) -> Array:
        squares = ranked(squares_to(points[at, :]), rank)
        return xp.sum(xp.sqrt(place.cast(squares, place.wide)))

    return float(sum(ordered_map(place, total, tiles(n, place.block_elements // n)))) / n


def binned(points: Array, cell: float, least: int) -> Array:
    """One of the points in each cell of a grid that has at least `least`.

    The middle of the cell would not do: in many dimensions it is out of reach of all its points.
    """
    place = place_of(points)
    cells = place.xp.round(place.cast(points, place.wide) / cell)
    (seeds,) = select(label_counts(originals(cells), points.shape[0]) >= least, points)
    if seeds.shape[0] == 0:
        raise ValueError(f"No bin has min_bin_freq={least} rows. Lower that, or raise bandwidth.")
    return seeds


def climb(index: Index, seeds: Array, kernel: Kernel, most_steps: int) -> tuple[Array, int]:
    """The peaks that the seeds reach, densest first, and the steps that the slowest one took."""
    place, xp = index.place, index.place.xp
    seeds, arrivals, steps = place.cast(seeds, place.wide), [], 0
    while seeds.shape[0]:
        steps += 1
        cells = xp.round((seeds - index.origin) / (TOGETHER * kernel.bandwidth))
        (seeds,) = select(originals(cells) == place.arange(seeds.shape[0]), seeds)
        sums = _sums(index, seeds, kernel)
        seeds, sums = select(sums[:, -1] > 0, seeds, sums)
        means, masses = index.origin + sums[:, :-1] / sums[:, -1:], sums[:, -1]
        moving = (lengths(means - seeds) > ARRIVED * kernel.bandwidth) & (steps < most_steps)
        arrivals.append(select(~moving, means, masses))
        (seeds,) = select(moving, means)
    peaks, masses = map(xp.concat, zip(*arrivals, strict=True))
    if peaks.shape[0] == 0:
        raise ValueError(
            f"No row is within bandwidth={kernel.bandwidth:g} of any seed. "
            "Use a larger bandwidth or other seeds."
        )
    order = xp.argsort(-peaks[:, 0], stable=True)
    order = take_rows(order, xp.argsort(-take_rows(masses, order), stable=True))
    return _apart(take_rows(peaks, order), kernel.bandwidth**2), steps


def _sums(index: Index, seeds: Array, kernel: Kernel) -> Array:
    """For each seed, the weighted sum of the rows about the index's origin, and of the weights."""
    place, xp, tiled = index.place, index.place.xp, index.tiled(seeds)

    def weigh(at: Array, lists: Array) -> tuple[Array, Array]:
        lefts, sums = index.lefts(take_rows(tiled.table, at)), 0
        norms = lefts[..., -2]
        error = index.rounding() * xp.max(xp.where(norms < xp.inf, norms, 0.0))
        blurred = bool(error > ARRIVED * kernel.bandwidth**2)
        for rights in map(index.rights, index.pieces(tiled, lists)):
            squares = (_from_differences if blurred else index.bounds)(lefts, rights)
            sums += product(kernel.weights(squares), rights[..., :-1])
        return at, sums

    totals = place.full((*tiled.tiling.rows.shape, index.d + 1), 0, index.dtype)
    for at, sums in index.visit(tiled, lambda level, a, b, gaps: gaps <= kernel.reach, weigh):
        totals = overwrite(totals, at, sums, 0)
    return take_rows(xp.reshape(totals, (-1, index.d + 1)), tiled.tiling.slots)


def _from_differences(lefts: Array, rights: Array) -> Array:
    """`Index.bounds` with no cancellation, for seeds very many bandwidths from the origin."""
    xp, norms = place_of(lefts).xp, rights[:, None, :, -1]
    squares = xp.where(norms < xp.inf, 0.0, norms)
    for column in range(lefts.shape[-1] - 2):
        squares = squares + (lefts[:, :, None, column] / 2 + rights[:, None, :, column]) ** 2
    return squares


def _apart(peaks: Array, limit: float) -> Array:
    """The peaks that are further than the squared distance `limit` from every earlier one kept."""
    place, kept = place_of(peaks), []
    while peaks.shape[0]:
        count = min(RIVALS, peaks.shape[0])
        rivals, peaks, stays = peaks[:count, :], peaks[count:, :], np.ones(count, bool)
        for at, near in enumerate(to_host(DistancesTo(rivals, place.wide)(rivals) <= limit)):
            stays[at + 1 :] &= ~(near[at + 1 :] & stays[at])
        kept += select(place.receive(stays), rivals)
        if peaks.shape[0]:
            (peaks,) = select(nearest(Index(kept[-1]), peaks, 1).costs[:, 0] > limit, peaks)
    return place.xp.concat(kept)
