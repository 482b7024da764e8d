"""Dividing rows into folds for cross-validation, in their own place and without shuffling."""

import numpy as np

from klados._backend.place import Array, Place, place_of, to_host
from klados._backend.primitives import take_rows
from klados._data.labels import Labels


def consecutive_folds(place: Place, n: int, count: int) -> Array:
    """Each row's fold, in runs as even as can be, with the longer ones first."""
    sizes = n // count + (np.arange(count) < n % count)
    return place.xp.searchsorted(place.receive(sizes.cumsum()), place.arange(n), side="right")


def stratified_folds(labels: Labels, count: int) -> Array:
    """Each row's fold, with each class cut into runs as even as can be.

    The rows left over are dealt round the folds, class by class in order of first appearance.
    """
    place, (order, starts) = place_of(labels.codes), labels.grouped()
    sizes, dealt = to_host(labels.sizes).astype(np.int64), np.empty(labels.k, np.int64)
    appearance = np.argsort(to_host(take_rows(order, starts)))
    dealt[appearance] = sizes[appearance].cumsum() - sizes[appearance]
    turns = (np.arange(count) - dealt[:, None]) % count
    runs = sizes[:, None] // count + (turns < sizes[:, None] % count)
    positions = place.xp.argsort(order)
    return place.xp.searchsorted(place.receive(runs.cumsum()), positions, side="right") % count
