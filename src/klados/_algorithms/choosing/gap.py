"""The gap statistic of Tibshirani, Walther and Hastie (2001)."""

from collections.abc import Sequence

import numpy as np

from klados._algorithms.choosing.sweep import sweep
from klados._algorithms.kmeans.workspace import Workspace
from klados._algorithms.pca import principal_components
from klados._backend.place import Array
from klados._backend.primitives import product
from klados._data.rows import Rows
from klados._math.distances import unit_rows
from klados._math.moments import Extremes


def gap_statistic(
    rows: Rows,
    ks: Sequence[int],
    *,
    spherical: bool,
    aligned: bool,
    references: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """For each k, how far log inertia lies below that of uniform noise, and the standard error.

    The noise fills the box around the rows, along their principal axes if `aligned`.
    """
    place = rows.place
    dtype = place.working(rows.dtype)
    x, axes, mean = place.cast(rows.whole(), dtype), None, None
    if aligned:
        found = principal_components(rows, min(rows.n, rows.d), "auto", rng)
        axes, mean = place.cast(found.axes, dtype), place.cast(found.mean, dtype)
        x = product(x - mean, axes.T)
    box = Extremes.of(x)

    def noise() -> Rows:
        points = box.low + place.receive(rng.random(tuple(x.shape)), dtype) * (box.high - box.low)
        points = points if axes is None else product(points, axes) + mean
        return Rows.of(unit_rows(points) if spherical else points)

    def log_inertia(data: Rows) -> Array:
        swept = sweep(Workspace.over(data, None, spherical=spherical), ks, rng)
        return np.log(np.maximum([fit.inertia for fit in swept.fits.values()], 1e-300))

    expected = np.array([log_inertia(noise()) for _ in range(references)])
    error = expected.std(axis=0) * np.sqrt(1 + 1 / references)
    return expected.mean(axis=0) - log_inertia(rows), error
