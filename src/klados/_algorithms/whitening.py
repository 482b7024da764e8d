"""Scaling principal components to unit variance."""

from klados._algorithms.pca import Components
from klados._backend.place import Array, DType, place_of
from klados._backend.primitives import product
from klados._math.distances import epsilon


def whitening_scales(found: Components, stored: DType) -> Array:
    """One over each deviation, or zero where that is only the rounding of data kept as `stored`."""
    place = place_of(found.axes)
    xp, d = place.xp, found.axes.shape[1]
    working = place.working(stored)
    # A stored value is within half a step of the true one. The arithmetic that made it adds a few
    # roundings of its deviation from the mean.
    sizes = xp.abs(found.mean) + 2 * xp.sqrt(found.column_variances)
    steps = epsilon(sizes, stored if place.is_float(stored) else working) * 2 ** xp.floor(
        xp.log2(sizes)
    )
    columns = (steps / 2) ** 2 + (4 * epsilon(sizes, working)) ** 2 * found.column_variances
    solver = (4 * d * epsilon(found.axes)) ** 2 * found.variances[0]
    noise = product(found.axes * found.axes, columns) + solver
    return 1 / xp.sqrt(xp.where(found.variances > noise, found.variances, xp.inf))
