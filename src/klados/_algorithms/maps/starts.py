"""Where a map begins. A layout has a row for each axis and a column for each point, in float32."""

import math

import numpy as np

from klados._algorithms.maps.graph import Graph
from klados._algorithms.pca import principal_components
from klados._backend.place import Array, place_of
from klados._backend.primitives import product
from klados._data.rows import Rows
from klados._math.eigen import fix_signs

# Rounds of the search for eigenvectors, and the vectors searched beyond those wanted.
ROUNDS, SPARE = 6, 4
# A round's polynomial has at most this degree, and magnifies by no more than float32 can bear.
DEGREE, GROWTH = 32, 1e4


def principal(points: Array, axes: int, rng: np.random.Generator) -> Array:
    """The leading principal components. Axes beyond those that there are stay at 0."""
    place, rows = place_of(points), Rows.of(points)
    found = principal_components(rows, count := min(axes, *points.shape), "auto", rng)
    layout = rows.map(lambda x: product(place.cast(x, place.wide) - found.mean, found.axes.T)).T
    return place.xp.concat([layout, place.full((axes - count, rows.n), 0, place.wide)])


def spectral(graph: Graph, axes: int, rng: np.random.Generator) -> Array:
    """The smoothest vectors on the graph, by subspace iteration with Chebyshev polynomials."""
    place, xp = graph.place, graph.place.xp
    roots = xp.sqrt(graph.joined(block.degrees for block in graph.blocks))
    vectors = place.receive(rng.normal(size=(min(axes + SPARE, graph.n - 1), graph.n)), roots.dtype)

    def step(vectors: Array, damped: float = 1.0) -> Array:
        """The normalised graph, with its eigenvalues from -1 to `damped` moved onto -1 to 1."""
        return (2 * graph.spread(vectors / roots) / roots + (1 - damped) * vectors) / (1 + damped)

    damped = 0.0
    for _ in range(ROUNDS):
        degree = int(math.acosh(GROWTH) / math.acosh((3 - damped) / (1 + damped)))
        before, vectors = vectors, step(vectors, damped)
        for _ in range(min(DEGREE, degree) - 1):
            before, vectors = vectors, 2 * step(vectors, damped) - before
        # `roots` is the first eigenvector, which says nothing of the layout.
        vectors = xp.linalg.qr(xp.concat([roots[None, :], vectors]).T)[0].T[1:, :]
        values, mixes = xp.linalg.eigh(product(step(vectors), vectors.T))
        damped = min(max(float(values[0]), -0.5), 0.999)
    mixes = xp.flip(mixes.T, axis=0)
    layout = fix_signs(product(mixes[: min(axes, mixes.shape[0]), :], vectors) / roots)
    return xp.concat([layout, place.full((axes - layout.shape[0], graph.n), 0, layout.dtype)])


def scaled(layout: Array, deviation: float, rng: np.random.Generator) -> Array:
    """`layout` about 0, with that deviation, and a little noise so that no two points coincide."""
    place = place_of(layout)
    xp, layout = place.xp, layout - place.xp.mean(layout, axis=1, keepdims=True)
    layout = place.cast(layout / (float(xp.max(xp.abs(layout))) or 1.0), xp.float32)
    layout = layout / (float(xp.max(xp.std(layout, axis=1))) or 1.0)
    return deviation * (layout + place.receive(rng.normal(0, 0.01, layout.shape), xp.float32))
