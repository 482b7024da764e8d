"""The EM algorithm of Dempster, Laird and Rubin (1977)."""

import math
from dataclasses import dataclass

from klados._algorithms.mixture.gaussians import Mixture, regularised
from klados._algorithms.mixture.passes import expectation
from klados._algorithms.mixture.starts import Start
from klados._backend.place import Array
from klados._data.rows import Rows


@dataclass(frozen=True)
class Climb:
    mixture: Mixture
    floor: Array
    #: The mean log-likelihood before each step.
    bounds: list[float]
    converged: bool

    @property
    def bound(self) -> float:
        return self.bounds[-1] if self.bounds else -math.inf


def em(rows: Rows, start: Start, steps: int, tol: float, before: float = -math.inf) -> Climb:
    """Step until the mean log-likelihood, which was `before`, changes by less than `tol`."""
    mixture, floor, stored = start.mixture, start.floor, rows.place.working(rows.dtype)
    bounds: list[float] = []
    for _ in range(steps):
        likelihood, sums = expectation(rows, mixture)
        mixture = regularised(mixture.kind, *sums.estimates(mixture.kind), floor, stored)
        bounds.append(float(likelihood) / rows.n)
        if abs(bounds[-1] - before) < tol:
            return Climb(mixture, floor, bounds, True)
        before = bounds[-1]
    return Climb(mixture, floor, bounds, False)
