"""Scaling principal components to unit variance."""

from klados._algorithms.pca import Components
from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import product
from klados._math.distances import epsilon


def whitening_scales(found: Components, stored: DType) -> Array:
    """One over each deviation, or zero where that is only the rounding of data kept as `stored`."""
    place = place_of(found.axes)
    xp, d = place.xp, found.axes.shape[1]
    rounding = 4 * epsilon(found.axes, place.working(stored))
    if place.is_float(stored):
        rounding = max(rounding, epsilon(found.axes, stored))
    sizes = product(found.axes * found.axes, found.column_variances + found.mean * found.mean)
    noise = rounding**2 * sizes + (4 * d * epsilon(found.axes)) ** 2 * found.variances[0]
    return 1 / xp.sqrt(xp.where(found.variances > noise, found.variances, xp.inf))
