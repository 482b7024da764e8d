"""Lloyd's algorithm, on exact labels."""

from functools import partial

import numpy as np

from klados._algorithms.kmeans.assignment import Assignment, Labeller, assign
from klados._algorithms.kmeans.partition import SCAN_ROWS
from klados._backend.place import Array, place_of, to_host
from klados._backend.primitives import label_sums, label_totals, squared_norms, take_rows
from klados._data.rows import Rows
from klados._math.distances import divide, unit_rows


def lloyd(
    rows: Rows, weights: Array, centres: Array, *, passes: int, shift: float, spherical: bool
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


def _farthest(assignment: Assignment, weights: Array) -> tuple[Array, Array]:
    """Some empty clusters, and as many of the rows that are worst served."""
    place = place_of(assignment.labels)
    xp = place.xp
    (empty,) = np.nonzero(to_host(assignment.masses) == 0)
    distances = xp.where(weights > 0, assignment.distances, 0.0)
    count = min(len(empty), int(xp.count_nonzero(distances)))
    return place.receive(empty[:count]), xp.argsort(-distances, stable=True)[:count]


def _hand_over_farthest(
    rows: Rows, weights: Array, centres: Array, pull: Array, masses: Array
) -> tuple[Array, Array]:
    """The totals after each empty cluster has taken one of the rows farthest from their centres."""
    place, k = rows.place, centres.shape[0]
    assignment = assign(rows, weights, centres)
    empty, far = _farthest(assignment, weights)
    if far.shape[0] == 0:
        return pull, masses
    x, moving = (
        place.cast(rows.take(far), place.wide),
        place.cast(take_rows(weights, far), place.wide),
    )
    for labels, change in ((empty, moving), (take_rows(assignment.labels, far), -moving)):
        pull = pull + label_sums(x - take_rows(centres, labels), labels, change, k)
        masses = masses + label_totals(change, labels, k)
    return pull, masses


def assign_to_all(rows: Rows, weights: Array, centres: Array) -> Assignment:
    """Like `assign`, but a centre with no rows moves onto a far row while there is one to take."""
    place, k = rows.place, centres.shape[0]
    xp = place.xp
    assignment = assign(rows, weights, centres)
    while bool(xp.any(assignment.masses == 0)):
        empty, far = _farthest(assignment, weights)
        if far.shape[0] == 0:
            break
        taken = place.cast(rows.take(far), centres.dtype)
        refilled = label_sums(taken, empty, xp.ones_like(taken[:, 0]), k)
        replaced = label_totals(xp.ones_like(taken[:, 0]), empty, k) > 0
        better = assign(rows, weights, xp.where(replaced[:, None], refilled, assignment.centres))
        if not better.inertia < assignment.inertia:
            break
        assignment = better
    return assignment
