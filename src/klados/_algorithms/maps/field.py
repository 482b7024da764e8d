"""The potential of a layout, the sum of 1 / (1 + r^2) over its points, and the push down it."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.fft import next_fast_len

from klados._backend.place import Array, Place, place_of, tiles
from klados._backend.primitives import gather, label_totals, product
from klados._backend.threads import ordered_map

# Up to this many points, summing over all pairs is quicker than a grid.
DIRECT_POINTS = 1200
# Spacings of the grid, of which the first that needs few cells is used. The last gives the push
# to about 5%, and widens only if a side would pass the most cells.
SPACINGS, FEW_CELLS, MOST_CELLS = (0.125, 0.25, 0.5), 96, 1536
# The cubic B-spline's weights on four nodes, and their slopes, as coefficients of 1, t, t^2, t^3.
SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
SLOPES = np.c_[SPLINE[:, 1:] * [1, 2, 3], np.zeros(4)]

#: For each point of a layout: the potential, and the sum of offset / (1 + r^2)^2.
Field = Callable[[Array], tuple[Array, Array]]


def field_of(sources: Array) -> Field:
    axes, n = sources.shape
    return _Grid(sources) if axes <= 2 and n > DIRECT_POINTS else _direct(sources)


def _direct(sources: Array) -> Field:
    place = place_of(sources)
    xp, ones = place.xp, place.xp.ones_like(sources[:1, :])
    table = xp.concat([sources, ones, 1 + xp.sum(sources * sources, axis=0, keepdims=True)])

    def at(layout: Array) -> tuple[Array, Array]:
        norms = xp.sum(layout * layout, axis=0, keepdims=True)
        lefts = xp.concat([-2 * layout, norms, xp.ones_like(norms)]).T

        def sums(tile: slice) -> Array:
            terms = 1 / product(lefts[tile, :], table)
            potential = product(terms, ones.T)
            terms *= terms
            return xp.concat([product(terms, table[:-1, :].T), potential], axis=1)

        blocks = tiles(layout.shape[1], place.block_elements // (4 * sources.shape[1]))
        found = xp.concat(list(ordered_map(place, sums, blocks))).T
        return found[-1, :], layout * found[-2, :] - found[:-2, :]

    return at


class _Grid:
    """The points are spread on a grid by B-splines, and one FFT convolves that with the kernel.

    The push is the slope of the same splines, so it needs no transforms of its own.
    """

    def __init__(self, sources: Array) -> None:
        place = self._place = place_of(sources)
        xp, self._sources, axes = place.xp, sources, tuple(range(sources.shape[0]))
        low = xp.min(sources, axis=1, keepdims=True)
        span = float(xp.max(sources - low))
        fine = next((step for step in SPACINGS if span < FEW_CELLS * step), SPACINGS[-1])
        self._spacing = max(fine, span / MOST_CELLS)
        self._side = next_fast_len(16 * math.ceil((span / self._spacing + 8) / 16), real=True)
        self._corner, self._splines = (
            low - 2 * self._spacing,
            place.receive(np.r_[SPLINE, SLOPES], xp.float32),
        )
        self._own = nodes, splines = self._located(sources)
        weights = splines[0][:4, :]
        if len(axes) == 2:
            weights = weights[:, None, :] * splines[1][:4, :]
        masses = label_totals(
            xp.reshape(weights, (-1,)), xp.reshape(nodes, (-1,)), self._side ** len(axes)
        )
        masses = xp.reshape(place.cast(masses, xp.float32), (self._side,) * len(axes))
        padded = (2 * self._side,) * len(axes)
        spectrum = place.fft.rfftn(masses, s=padded, axes=axes)
        spectrum *= _kernel(place, len(axes), self._side, self._spacing)
        if len(axes) == 2:  # The padding is cut off before the last transform, to halve that.
            spectrum = place.fft.ifft(spectrum, axis=0)[: self._side, :]
        potential = place.fft.irfft(spectrum, n=2 * self._side)[..., : self._side]
        self._potential = xp.reshape(potential, (-1,))

    def _located(self, layout: Array) -> tuple[Array, list[Array]]:
        """Each point's nodes, and for each axis its four weights above its four slopes."""
        place, xp, splines = self._place, self._place.xp, []
        cells = xp.clip((layout - self._corner) / self._spacing, 0.0, self._side - 4.0)
        floors, steps = xp.floor(cells), place.arange(4)[:, None]
        for t in xp.unstack(cells - floors):
            splines.append(product(self._splines, xp.stack([xp.ones_like(t), t, t * t, t * t * t])))
        nodes = place.cast(floors, xp.int64)[:, None, :] + steps
        if len(splines) == 1:
            return nodes[0, ...], splines
        return self._side * nodes[0, :, None, :] + nodes[1, ...], splines

    def __call__(self, layout: Array) -> tuple[Array, Array]:
        xp = self._place.xp
        nodes, splines = self._own if layout is self._sources else self._located(layout)
        values = gather(self._potential, nodes)
        slopes: list[Array] = []
        for spline in reversed(splines):
            slopes = [xp.sum(slope * spline[:4, :], axis=-2) for slope in slopes]
            slopes.insert(0, xp.sum(values * spline[4:, :], axis=-2))
            values = xp.sum(values * spline[:4, :], axis=-2)
        return values, xp.stack(slopes) / (-2 * self._spacing)


@lru_cache(maxsize=2)
def _kernel(place: Place, axes: int, side: int, spacing: float) -> Array:
    """The kernel's spectrum, sharpened to undo the blur of the splines at both of its ends."""
    turns = np.meshgrid(*[np.fft.fftfreq(2 * side)] * axes, indexing="ij", sparse=True)
    kernel = 1 / (1 + sum((2 * side * spacing * turn) ** 2 for turn in turns))
    blur: Array = math.prod(((2 + np.cos(2 * np.pi * turn)) / 3) ** 2 for turn in turns)
    return place.receive(np.fft.rfftn(kernel).real / blur[..., : side + 1], place.xp.float32)
