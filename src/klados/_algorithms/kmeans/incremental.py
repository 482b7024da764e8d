"""K-means for rows that are seen once (Guha and others, 2003)."""

from dataclasses import dataclass, replace

import numpy as np

from klados._algorithms.kmeans.assignment import assign
from klados._algorithms.kmeans.fit import Clustering, Settings, kmeans
from klados._backend.place import Array
from klados._backend.primitives import label_totals
from klados._data.rows import Rows


@dataclass(frozen=True)
class Summary:
    """What is left of the rows so far: each cluster's centre, weight and squared distances."""

    centres: Array
    masses: Array
    errors: Array


def absorb(
    past: Summary, rows: Rows, weights: Array | None, settings: Settings, rng: np.random.Generator
) -> tuple[Clustering, Summary]:
    """Cluster the new rows together with the past centres, each as heavy as its cluster.

    The clustering describes the new rows, and the summary all rows.
    """
    place, (k, _), dtype = rows.place, past.centres.shape, past.centres.dtype
    xp, weights = place.xp, place.full(rows.n, 1, place.wide) if weights is None else weights
    both = Rows.of(xp.concat([past.centres, place.cast(rows.whole(), dtype)]))
    # A push would throw the heavy points about, and with them the clusters' numbers.
    settings = replace(settings, init=past.centres, effort=replace(settings.effort, push=1.0))
    joint = kmeans(both, xp.concat([past.masses, weights]), k, settings, rng)
    found = joint.assignment
    errors = found.errors + label_totals(past.errors, found.labels[:k], k)
    new = Clustering(
        assign(rows, weights, found.centres), joint.passes, min(rows.n, joint.trained_on)
    )
    return new, Summary(found.centres, found.masses, errors)
