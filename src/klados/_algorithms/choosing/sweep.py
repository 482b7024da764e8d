"""K-means for many values of k, each started from the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from klados._algorithms.choosing.bends import Bend, bends
from klados._algorithms.kmeans.assignment import Assignment
from klados._algorithms.kmeans.effort import Effort
from klados._algorithms.kmeans.fit import Settings, finish
from klados._algorithms.kmeans.lloyd import assign_to_all
from klados._algorithms.kmeans.partition import Partition
from klados._algorithms.kmeans.refine import Start
from klados._algorithms.kmeans.splits import propose_splits
from klados._algorithms.kmeans.starts import GROWTH, Sample, importance_sample, whole
from klados._algorithms.kmeans.workspace import Workspace
from klados._backend.place import Array
from klados._math.distances import divide

# Rows that the sweep trains on: 256 for each centre cost at most about 0.4% in inertia.
FEWEST_ROWS = 24576
ROWS_PER_CENTRE = 256
# A warm start needs less than a fit from nothing.
WARM = Effort(rounds=1, passes=3, leisure=0.0, push=4, patience=2, gambling=0.1)


@dataclass(frozen=True)
class Fit:
    """What a sweep keeps of the clustering for one k. The figures cover all rows."""

    centres: Array
    inertia: float
    masses: Array
    #: The mean distance of each cluster's rows from its centre.
    radii: Array

    @classmethod
    def of(cls, found: Assignment) -> Fit:
        return cls(found.centres, found.inertia, found.masses, divide(found.lengths, found.masses))


@dataclass(frozen=True)
class Sweep:
    space: Workspace
    #: The rows that the centres were trained on, in the workspace's coordinates.
    sample: Sample
    fits: dict[int, Fit]

    def bends(self) -> list[Bend]:
        return bends(
            list(self.fits), [fit.inertia for fit in self.fits.values()], self.space.rows.n
        )

    def with_fit(self, fit: Fit) -> Sweep:
        """This sweep with a better fit for one k."""
        return replace(
            self, fits=_never_rising(self.space, self.fits | {fit.centres.shape[0]: fit})
        )


def sweep(
    space: Workspace, ks: Sequence[int], rng: np.random.Generator, effort: Effort = WARM
) -> Sweep:
    """Fit each of the ascending `ks`."""
    sample = importance_sample(space, max(FEWEST_ROWS, ROWS_PER_CENTRE * ks[-1]), rng)
    fits = {}
    for partition in _partitions(space, sample, ks, effort, rng):
        if not space.resolves(partition) and (wider := space.widened()) is not None:
            return sweep(wider, ks, rng, effort)
        fits[partition.k] = Fit.of(finish(space, partition))
    return Sweep(space, sample, _never_rising(space, fits))


def _partitions(
    space: Workspace, sample: Sample, ks: Sequence[int], effort: Effort, rng: np.random.Generator
) -> Iterator[Partition]:
    refinery = Settings(effort, spherical=space.spherical).refinery(rng)
    partition = whole(sample, space.spherical)
    for k in ks:
        while partition.k < k:
            more = min(k - partition.k, max(1, int(partition.k * (GROWTH - 1))))
            start = Start.after(propose_splits(partition, rng).widest(more))
            partition = refinery.assign(sample.rows, sample.weights, start)
        partition = refinery.refine(partition)
        yield partition


def _never_rising(space: Workspace, fits: dict[int, Fit]) -> dict[int, Fit]:
    """Where a larger k did worse, use the centres of the smaller one and some far rows."""
    place, fits = space.rows.place, dict(sorted(fits.items()))
    for smaller, k in pairwise(fits):
        if fits[k].inertia > fits[smaller].inertia:
            centres = fits[smaller].centres
            spares = place.xp.broadcast_to(centres[:1, :], (k - smaller, centres.shape[1]))
            found = assign_to_all(
                space.source, space.source_weights, place.xp.concat([centres, spares])
            )
            fits[k] = replace(
                Fit.of(found),
                inertia=min(found.inertia, fits[smaller].inertia),
            )
    return fits
