"""Hartigan's method, a block of rows at a time.

A row leaves a cluster of mass m when that lowers the inertia: staying costs m/(m-1) d^2 and joining
another costs m/(m+1) d^2. Centres follow after each step of a pass, from the rows that moved.

A *full* pass scores every centre and leaves each row a shortlist of its nearest rivals. A *short*
pass scores only those, for a small part of the cost and most of the gain.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import (
    gather,
    label_sums,
    label_totals,
    moved_sums,
    paired_products,
    put,
    smallest,
    squared_norms,
    take_rows,
    top_scores,
)
from klados._data.rows import Scan
from klados._math.distances import divide, epsilon

# Rows in a block. Each visit makes some hundred small calls, which a block must outweigh.
SCAN_ROWS = 6144
# Rows are scored against centres carried on by this share of their last move. Large clusters
# drift one way for many passes, and get there sooner.
MOMENTUM = 0.6
DRIFTING_ROWS = 128
# Below this many columns, picking out the rows to watch costs as much as scoring them all.
WATCHED_COLUMNS = 24
# A short pass looks at this many times the share of rows that last moved, and at least at a floor.
WATCHED = 3.0
FEWEST_WATCHED = 0.1


# Half precision is used while the inertia is this many roundings of the rows' squared lengths.
SCREENED = 8


class Membership(NamedTuple):
    """What a block remembers about its rows."""

    labels: Array
    #: The nearest other clusters, of shape (shortlist, rows), in 32 bits to save memory.
    rivals: Array
    #: Squared lengths.
    norms: Array
    #: By how much staying was cheaper than the best move, when the row was last offered one.
    margins: Array
    #: Which half of its cluster each row would go to in a split.
    sides: Array = None


@dataclass(frozen=True)
class Rules:
    """What stays the same through all passes over a partition."""

    #: How many rivals each row keeps.
    shortlist: int = 1
    #: Whether centres are kept at unit length.
    spherical: bool = False


class Partition:
    """Weighted rows divided among k clusters, with the sum and mass of each kept up to date."""

    def __init__(
        self,
        scan: Scan[Membership],
        centres: Array,
        trust: Array,
        rules: Rules,
        screening: DType | None = None,
    ) -> None:
        """Assign each row to its nearest centre, in one full pass.

        Centres follow the rows as these arrive, each as if it already had the mass `trust`.
        The products are made in the type `screening`, if that is given.
        """
        place = scan.rows.place
        self.scan, self.rules, self.centres = scan, rules, centres
        self.k = centres.shape[0]
        self.sums, self.masses = place.xp.zeros_like(centres), place.xp.zeros_like(trust)
        self.energy: Array = 0.0
        anchors = centres * place.cast(trust, centres.dtype)[:, None]
        for step in scan.steps:
            clusters = _Clusters.of(self.centres, self.masses + trust, screening)
            sums, masses, energy = scan.fold(partial(_join, clusters, rules.shortlist), [step])
            self.sums, self.masses = self.sums + sums, self.masses + masses
            self.energy += energy
            if step != scan.steps[-1]:
                self._centre(self.sums + anchors, self.masses + trust)
        self.mass = place.xp.sum(self.masses)
        #: The share of the rows that moved in the last pass.
        self.unrest = 1.0
        #: The centres as they were a pass ago.
        self.before: Array = None
        self._centre(self.sums, self.masses)

    def sweep(self, push: float = 1.0, *, full: bool = True, singly: bool = False) -> None:
        """Offer every row a move.

        `push` > 1 overstates the cost to stay, to escape shallow optima. With `singly`, only the
        best move in each block is made: in tiny clusters, moves made together undo each other.
        """
        rows, rescore = self.scan.rows, full or self.rules.shortlist <= 1
        typical = self._inertia() / self.mass if rescore else None
        screening = self.screening() if rescore else None
        offer, share, moved = (
            _Offer(push, rescore, singly),
            FEWEST_WATCHED + WATCHED * self.unrest,
            0,
        )
        watching = not full and share < 0.8 and rows.d >= WATCHED_COLUMNS
        drifting = self.before is not None and rows.n >= DRIFTING_ROWS * self.k
        lead = MOMENTUM * (self.centres - self.before) if drifting else None
        self.before = self.centres
        for step in self.scan.steps:
            centres = self.centres if lead is None else self.centres + lead
            visit = partial(_move, _Clusters.of(centres, self.masses, screening, typical), offer)
            visit = partial(_likeliest, visit, share) if watching else visit
            sums, masses, moves = self.scan.fold(visit, [step])
            self.sums, self.masses, moved = self.sums + sums, self.masses + masses, moved + moves
            self._centre(self.sums, self.masses)
        self.unrest = int(moved) / rows.n

    def regrouped(self, scan: Scan[Membership], sums: Array, masses: Array) -> Self:
        """Another partition of the same rows, whose labels are in `scan`."""
        other = copy(self)
        other.scan, other.sums, other.masses, other.k = scan, sums, masses, sums.shape[0]
        other.before, other.unrest = None, 1.0
        other._centre(sums, masses)
        return other

    def screening(self) -> DType | None:
        """A half-precision type for products, if it is faster and can see inside these clusters."""
        place = self.scan.rows.place
        xp, half = place.xp, place.screening_for(*self.centres.shape, exact=False)
        if half is None or self.centres.dtype != xp.float32:
            return None
        limits, largest = xp.finfo(half), xp.max(xp.abs(self.centres))
        fits = (largest < float(limits.max) / 64) & (largest > float(limits.smallest_normal) * 64)
        return (
            half
            if bool(fits & (self._inertia() > SCREENED * float(limits.eps) * self.energy))
            else None
        )

    def has_empty(self) -> bool:
        return not bool(self.scan.rows.place.xp.all(_filled(self.masses)))

    def means(self) -> Array:
        """The mean of each cluster, which on the sphere lies inside its centre."""
        return divide(self.sums, self.scan.rows.place.cast(self.masses, self.sums.dtype)[:, None])

    def inertia(self) -> float:
        """The sum of squared distances, from the sums alone: good enough to steer by."""
        return float(self._inertia())

    def rounding(self) -> float:
        """How far off `inertia` may be. A smaller gain is no gain."""
        return epsilon(self.sums) * float(self.energy)

    def _inertia(self) -> Array:
        place = self.scan.rows.place
        xp = place.xp
        if self.rules.spherical:
            explained = 2 * xp.sqrt(squared_norms(self.sums)) - self.masses
        else:
            explained = self.masses * squared_norms(self.centres)
        return xp.abs(self.energy - xp.sum(explained))

    def _centre(self, sums: Array, masses: Array) -> None:
        place = self.scan.rows.place
        xp = place.xp
        scale = xp.sqrt(squared_norms(sums)) if self.rules.spherical else masses
        scale = place.cast(xp.where(_filled(masses) & (scale > 0), scale, xp.inf), sums.dtype)
        self.centres = sums / scale[:, None]


def _filled(masses: Array) -> Array:
    # Weights that came and went leave a residue, so an empty cluster is not quite at zero.
    return masses > 64 * epsilon(masses) * place_of(masses).xp.max(masses)


class _Offer(NamedTuple):
    push: float
    #: Whether to score every centre, rather than each row's shortlist.
    rescore: bool
    singly: bool


class _Clusters(NamedTuple):
    """The clusters as they stand during one step."""

    centres: Array
    table: Array
    #: Half of each centre's squared length.
    halves: Array
    #: One over each mass. An empty cluster has 0, or its discount would draw in whole steps.
    lightness: Array
    #: What a full pass adds to x.c to rank the centres.
    bias: Array

    @classmethod
    def of(
        cls, centres: Array, masses: Array, screening: DType | None, typical: Array = None
    ) -> _Clusters:
        place = place_of(centres)
        xp = place.xp
        halves = 0.5 * squared_norms(centres)
        lightness = place.cast(1 / xp.where(masses > 1e-6, masses, xp.inf), centres.dtype)
        bias = -halves
        if typical is not None:
            # The discount for joining, for a row at the typical squared distance.
            bias += place.cast(0.5 * typical, centres.dtype) * (lightness / (1 + lightness))
        table = centres if screening is None else place.cast(centres, screening)
        return cls(centres, table, halves, lightness, bias)


def _join(
    clusters: _Clusters, shortlist: int, x: Array, weights: Array, _: None
) -> tuple[tuple[Array, Array, Array], Membership]:
    place, k = place_of(x), clusters.centres.shape[0]
    columns, scores = top_scores(x, clusters.table, clusters.bias, 1 + shortlist)
    labels, norms = columns[0, :], squared_norms(x)
    rivals = place.cast(columns[1:, :], place.xp.int32)
    margins = 2 * (scores[0, :] - scores[min(1, shortlist), :])
    energy = place.xp.sum(norms * weights, dtype=place.wide)
    totals = label_sums(x, labels, weights, k), label_totals(weights, labels, k), energy
    return totals, Membership(place.xp.asarray(labels, copy=True), rivals, norms, margins)


def _move(
    clusters: _Clusters, offer: _Offer, x: Array, weights: Array, note: Membership
) -> tuple[tuple[Array, Array, Array], Membership]:
    place, k = place_of(x), clusters.centres.shape[0]
    xp, old = place.xp, note.labels
    if offer.rescore:
        count = 1 + max(1, note.rivals.shape[0])
        columns, scores = top_scores(x, clusters.table, clusters.bias, count, old)
        scores -= gather(clusters.bias + clusters.halves, columns)
    else:
        columns = xp.concat([old[None, :], place.cast(note.rivals, old.dtype)])
        scores = paired_products(x, clusters.centres, columns) - gather(clusters.halves, columns)
    distances = xp.abs(note.norms - 2 * scores)
    share = weights * gather(clusters.lightness, columns)

    own, rivals = share[0, :], columns[1:, :]
    stay = distances[0, :] * (1 + 2 * (offer.push - 1) * own) / (1 - own)
    join = distances[1:, :] / (1 + xp.where(share[1:, :] < 1, share[1:, :], 1.0))
    cheapest = xp.min(join, axis=0)
    margins = xp.where(own < 0.999, cheapest - stay, xp.inf)  # The last row of a cluster stays.
    moves = margins < 0
    if offer.singly:
        moves &= place.arange(x.shape[0]) == xp.argmin(margins)
    chosen = xp.max(xp.where(join == cheapest, rivals, 0), axis=0)
    new = xp.where(moves, chosen, old)

    moving = weights * place.cast(moves, weights.dtype)
    masses = label_totals(moving, new, k) - label_totals(moving, old, k)
    rivals = place.cast(xp.where(rivals == new, old, rivals), xp.int32)
    note = Membership(new, rivals, note.norms, margins)
    return (moved_sums(x, old, new, weights, k), masses, xp.count_nonzero(moves)), note


def _likeliest(
    move: Callable[..., Any], share: float, x: Array, weights: Array, note: Membership
) -> tuple[tuple[Array, Array, Array], Membership]:
    """`move` for the `share` of the rows that came closest to moving."""
    xp = place_of(x).xp
    chosen = smallest(note.margins, math.ceil(share * x.shape[0]))
    part = Membership(*(xp.take(field, chosen, axis=-1) for field in note[:4]))
    x, weights = take_rows(x, chosen), take_rows(weights, chosen)
    changes, part = move(x, weights, part)
    return changes, Membership(*(put(a, chosen, b) for a, b in zip(note[:4], part, strict=False)))
