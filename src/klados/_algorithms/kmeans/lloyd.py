"""Lloyd's algorithm, on exact labels."""

from functools import partial

import numpy as np

from klados._algorithms.kmeans.assignment import Assignment, Labeller, assign
from klados._algorithms.kmeans.partition import SCAN_ROWS
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import (
    label_sums,
    label_totals,
    put,
    row_major,
    smallest,
    squared_norms,
    take_rows,
)
from klados._data.rows import Rows, Weights, Where
from klados._math.distances import divide, unit_rows


def lloyd(
    rows: Rows, weights: Weights, centres: Array, *, passes: int, shift: float, spherical: bool
) -> tuple[Array, int]:
    """Alternate assignment and averaging until no label changes, or the centres barely move.

    `shift` is the limit on the sum of their squared moves. Returns the centres and the passes made.
    """
    place = rows.place
    xp, scan = place.xp, rows.scan(1, weights, at_least=max(SCAN_ROWS // 4, 2 * centres.shape[0]))
    for done in range(1, passes + 1):
        previous = centres
        pull, masses, changes = scan.fold(partial(_totals, Labeller(rows, centres)))
        if bool(xp.any(masses == 0)):
            pull, masses = _hand_over_farthest(rows, weights, centres, pull, masses)
        means = centres + divide(pull, masses[:, None])
        centres = place.cast(unit_rows(means) if spherical else means, centres.dtype)
        moved = float(xp.sum(squared_norms(place.cast(centres - previous, place.wide))))
        if moved <= shift or int(changes) == 0:
            return centres, done
    return centres, passes


def _totals(
    labeller: Labeller, x: Array, weights: Array, before: Array | None
) -> tuple[tuple[Array, Array, Array], Array]:
    """Each cluster's sum of (row - centre), which stays accurate far from the origin, and mass."""
    place, labels, centres = place_of(x), labeller.nearest(x), labeller.centres
    k, differences = centres.shape[0], take_rows(centres, labels)
    differences -= place.cast(x, centres.dtype)
    pull = label_sums(differences, labels, -place.cast(weights, centres.dtype), k)
    changes = 1 if before is None else place.xp.count_nonzero(labels != before)
    masses = label_totals(weights, labels, k)
    return (place.cast(pull, place.wide), masses, changes), labels


def _farthest(rows: Rows, weights: Weights, centres: Array, masses: Array) -> tuple[Array, ...]:
    """Some empty clusters and as many of the worst-served rows, with their labels and weights."""
    place, labeller = rows.place, Labeller(rows, centres)
    xp, (empty,) = place.xp, np.nonzero(to_host(masses) == 0)

    def worst(x: Array, weights: Array, at: range) -> list[tuple[Array, ...]]:
        labels, distances = labeller(x)
        distances = xp.where(weights > 0, distances, 0.0)
        top = smallest(-distances, min(len(empty), x.shape[0]))
        return [(top + at.start, *(take_rows(a, top) for a in (distances, labels, weights)))]

    found = rows.fold(worst, weights, Where(), at_least=place.search_rows(rows.d))
    far, distances, labels, weights = (xp.concat(parts) for parts in zip(*found, strict=True))
    count = min(len(empty), int(xp.count_nonzero(distances)))
    top = xp.argsort(-distances, stable=True)[:count]
    return place.receive(empty[:count]), *(take_rows(a, top) for a in (far, labels, weights))


def _hand_over_farthest(
    rows: Rows, weights: Weights, centres: Array, pull: Array, masses: Array
) -> tuple[Array, Array]:
    """The totals after each empty cluster has taken one of the rows farthest from their centres."""
    place, k = rows.place, centres.shape[0]
    empty, far, owners, moving = _farthest(rows, weights, centres, masses)
    if far.shape[0] == 0:
        return pull, masses
    x, moving = place.cast(rows.take(far), place.wide), place.cast(moving, place.wide)
    for labels, change in ((empty, moving), (owners, -moving)):
        pull = pull + label_sums(x - take_rows(centres, labels), labels, change, k)
        masses = masses + label_totals(change, labels, k)
    return pull, masses


def assign_to_all(rows: Rows, weights: Weights, centres: Array) -> Assignment:
    """Like `assign`, but a centre with no rows moves onto a far row while there is one to take."""
    place, found = rows.place, assign(rows, weights, centres)
    while bool(place.xp.any(found.masses == 0)):
        empty, far, _, _ = _farthest(rows, weights, found.centres, found.masses)
        if far.shape[0] == 0:
            break
        refilled = put(found.centres.T, empty, place.cast(rows.take(far), centres.dtype).T)
        better = assign(rows, weights, row_major(refilled.T))
        if not better.inertia < found.inertia:
            break
        found = better
    return found
