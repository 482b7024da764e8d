"""Every cluster cut in two at once, across its principal axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from klados._algorithms.kmeans.partition import Membership, Partition
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import (
    label_sums,
    label_totals,
    paired_products,
    squared_norms,
    take_rows,
)
from klados._math.distances import divide

# Rows for each cluster that give its axis a first direction. All rows then correct it once, which
# is good enough for later passes to finish the job.
FIRST_ROWS = 24
# The most mass that a sliver has, next to the rest of its cluster.
SLIVER = 1 / 16


@dataclass(frozen=True)
class Splits:
    """A proposed cut through each cluster. Rows remember their side of it."""

    partition: Partition
    #: The sum and mass of the rows on the far side of each cut.
    sums: Array
    masses: Array
    #: How much each cut would lower the inertia, on the host.
    gains: Array
    #: Whether the far side is so small that the cluster would hardly change without it.
    slivers: Array

    def apply(self, near: Array, far: Array) -> Partition:
        """Send the two sides of cluster j to the clusters `near[j]` and `far[j]`."""
        whole = self.partition
        place = whole.scan.rows.place
        xp, k = place.xp, int(max(near.max(), far.max())) + 1
        target, before = place.receive(np.concatenate([near, far])), whole.k

        def relabel(note: Membership) -> Membership:
            halves = xp.where(note.sides, note.labels + before, note.labels)
            return note._replace(labels=take_rows(target, halves), sides=None)

        sums = xp.concat([whole.sums - self.sums, self.sums])
        masses = xp.concat([whole.masses - self.masses, self.masses])
        return whole.regrouped(
            whole.scan.amended(relabel),
            label_sums(sums, target, xp.ones_like(sums[:, 0]), k),
            label_totals(masses, target, k),
        )

    def widest(self, count: int) -> Partition:
        """The partition with its `count` most gainful cuts made."""
        k = self.partition.k
        near, far = np.arange(k), np.arange(k)
        far[np.argsort(-self.gains, kind="stable")[:count]] = np.arange(k, k + count)
        return self.apply(near, far)


def propose_splits(partition: Partition, rng: np.random.Generator) -> Splits:
    scan, means = partition.scan, partition.means()
    place = scan.rows.place
    xp, dtype = place.xp, means.dtype
    axes = xp.zeros_like(means) + place.receive(rng.standard_normal(scan.rows.d), dtype)
    few = math.ceil(len(scan.steps) * FIRST_ROWS * partition.k / scan.rows.n)
    for steps in (scan.steps[:few], scan.steps):
        visit = partial(_power_step, axes, _dots(axes, means))
        pull, first, second, third = scan.fold(visit, steps)
        pull = pull - means * place.cast(first, dtype)[:, None]
        largest = xp.max(xp.abs(pull), axis=1, keepdims=True)
        axes = xp.where(largest > 0, pull / largest, axes)
    # The cut moves out towards a long tail, so that it parts a small far group from the bulk.
    # `stretch` carries that offset over from the last axis to the new one.
    stretch = divide(squared_norms(axes) * largest[:, 0], second)
    axes = xp.where(third[:, None] < 0, -axes, axes)
    cuts = _dots(axes, means) + place.cast(0.5 * divide(xp.abs(third), second) * stretch, dtype)
    sums, masses = scan.fold(partial(_take_sides, axes, cuts))

    rest = partition.masses - masses
    excess = place.cast(sums - means * place.cast(masses, dtype)[:, None], place.wide)
    both = (masses > 1e-6 * rest) & (rest > 1e-6 * masses)
    gains = squared_norms(excess) * divide(partition.masses, masses * rest)
    gains, slivers = to_host(xp.stack([xp.where(both, gains, 0.0), SLIVER * rest - masses]))
    return Splits(partition, sums, masses, gains, slivers > 0)


def _dots(a: Array, b: Array) -> Array:
    return place_of(a).xp.sum(a * b, axis=1)


def _along(axes: Array, zeros: Array, x: Array, labels: Array) -> Array:
    return paired_products(x, axes, labels[None, :])[0, :] - take_rows(zeros, labels)


def _power_step(
    axes: Array, zeros: Array, x: Array, weights: Array, note: Membership
) -> tuple[tuple[Array, ...], Membership]:
    """Each cluster's scatter matrix times its axis, and the first three moments along that axis."""
    place, labels, k = place_of(x), note.labels, axes.shape[0]
    along = _along(axes, zeros, x, labels)
    pull, wide = weights * along, place.cast(along, place.wide)
    moments = (
        label_totals(moment, labels, k) for moment in (pull, pull * wide, pull * wide * wide)
    )
    return (label_sums(x, labels, pull, k), *moments), note


def _take_sides(
    axes: Array, cuts: Array, x: Array, weights: Array, note: Membership
) -> tuple[tuple[Array, Array], Membership]:
    labels, k = note.labels, axes.shape[0]
    sides = _along(axes, cuts, x, labels) > 0
    far = weights * place_of(x).cast(sides, weights.dtype)
    totals = label_sums(x, labels, far, k), label_totals(far, labels, k)
    return totals, note._replace(sides=sides)
