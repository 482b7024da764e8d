"""Where an inertia curve bends.

Without clusters, inertia falls as a power of k: a straight line on logarithmic axes. So a bend is
measured there, as the slope before a k against the slope after it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Slopes after a k that are averaged, so that one flat step does not pass for a bend.
LOOK_AHEAD = 3
# With fewer rows for each cluster the curve follows single rows, and its bends mean nothing.
FEWEST_ROWS = 4
# The curve is this many times steeper before a sharp bend than after it.
SHARP = 2.0


class Bend(NamedTuple):
    k: int
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.before - self.after

    @property
    def sharpness(self) -> float:
        """How many times steeper the curve is before than after."""
        return self.before / max(self.after, 1e-9)

    @property
    def is_sharp(self) -> bool:
        return self.sharpness >= SHARP

    def describe(self) -> str:
        if self.sharpness > 100:
            return f"the inertia falls steeply up to k={self.k} and is flat after it"
        return (
            f"the inertia falls {self.sharpness:.1f} times as steeply up to k={self.k} as after it"
        )


def bends(ks: Sequence[int], inertia: Sequence[float], n: int) -> list[Bend]:
    """The bend at each k after the first and before the last, largest first."""
    if not inertia[0] > 0:
        return []
    k = np.asarray(ks, dtype=float)
    variance = np.maximum(inertia, 1e-24 * inertia[0]) / np.maximum(n - k, 1)
    slopes = -np.diff(np.log(variance)) / np.diff(np.log(k))
    found = [
        Bend(ks[i], float(slopes[i - 1]), max(slopes[i], slopes[i : i + LOOK_AHEAD].mean(), 0.0))
        for i in range(1, len(ks) - 1)
        if i == 1 or ks[i] * FEWEST_ROWS <= n
    ]
    return sorted(found, key=lambda bend: -bend.size)
