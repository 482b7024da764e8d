"""The parameters of a mixture, and how they follow from weighted sums over the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados._backend.place import Array, DType, Place, place_of
from klados._backend.primitives import all_finite, product
from klados._math.distances import epsilon

KINDS = ("full", "tied", "diag", "spherical")
# The mass that every component is given besides its rows, so that one with none stays finite.
LEAST_MASS = 1e-15
# Larger triangles are inverted by halves, since a general inverse does eight times the work.
PLAIN_INVERSE = 64


@dataclass(frozen=True)
class Mixture:
    """Weighted Gaussians, in the widest float.

    The covariances have shape (k, d, d) if full, (1, d, d) if tied, (k, d) if diagonal and (k, 1)
    if spherical, so that they broadcast over components and columns.
    """

    kind: str
    weights: Array
    means: Array
    covariances: Array
    #: Upper triangular U for which U U' is the precision, or the diagonal of that.
    factors: Array

    @property
    def has_matrices(self) -> bool:
        return self.factors.ndim == 3

    @cached_property
    def precisions(self) -> Array:
        return squared(self.factors)

    @cached_property
    def peaks(self) -> Array:
        """The logarithm of each component's weighted density at its own mean."""
        xp, d, scales = place_of(self.means).xp, self.means.shape[1], diagonals(self.factors)
        logs = xp.sum(xp.log(scales), axis=1) * (d / scales.shape[1])
        return xp.log(self.weights) + logs - d / 2 * math.log(2 * math.pi)

    @property
    def free_parameters(self) -> int:
        (k, d), (count, width, *_) = self.means.shape, self.factors.shape
        return k - 1 + k * d + count * (d * (d + 1) // 2 if self.has_matrices else width)

    def bic(self, log_likelihood: float, n: int) -> float:
        return self.free_parameters * math.log(n) - 2 * log_likelihood

    def sample(self, n: int, rng: np.random.Generator, dtype: DType) -> tuple[Array, Array]:
        """Random rows, grouped by component, and the component of each."""
        place, (k, d) = place_of(self.means), self.means.shape
        xp, shares = place.xp, place.to_host(self.weights).astype(np.float64)
        counts = rng.multinomial(n, shares / shares.sum())
        roots = xp.linalg.inv(self.factors) if self.has_matrices else 1 / self.factors
        roots, parts = xp.broadcast_to(roots, (k, *roots.shape[1:])), []
        for j in map(int, np.flatnonzero(counts)):
            noise, root = place.receive(rng.normal(size=(counts[j], d)), place.wide), roots[j, ...]
            noise = product(noise, root) if self.has_matrices else noise * root
            parts.append(place.cast(noise + self.means[j, :], dtype))
        return xp.concat(parts), place.receive(np.repeat(np.arange(k), counts))


@dataclass(frozen=True)
class Sums:
    """What the rows, weighted by their responsibilities, add up to for each component."""

    #: The points that the deviations are taken from: one for each component, or one for all.
    pivots: Array
    masses: Array
    deviations: Array
    #: Their outer products or squares, in a shape that broadcasts as `Mixture.covariances` does.
    squares: Array

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.pivots,
            self.masses + other.masses,
            self.deviations + other.deviations,
            self.squares + other.squares,
        )

    def estimates(self, kind: str) -> tuple[Array, Array, Array]:
        """The weights, means and covariances of greatest likelihood."""
        xp, masses = place_of(self.masses).xp, self.masses + LEAST_MASS
        n, shifts = xp.sum(masses), self.deviations / masses[:, None]
        if kind == "full":
            spread = self.squares / masses[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        elif kind == "tied":
            spread = (xp.sum(self.squares, axis=0, keepdims=True) - shifts.T @ self.deviations) / n
        else:
            spread = self.squares / masses[:, None] - shifts * shifts
            spread = xp.abs(spread if kind == "diag" else xp.mean(spread, axis=1, keepdims=True))
        return masses / n, self.pivots + shifts, spread


def regularised(
    kind: str, weights: Array, means: Array, covariances: Array, floor: Array, stored: DType
) -> Mixture:
    """The mixture with `floor` added to its variances, and sure to be valid as type `stored`."""
    place, d = place_of(means), means.shape[1]
    xp = place.xp
    if covariances.ndim == 2:
        raised = covariances + floor[: covariances.shape[1]]
        factors = inverse_factors(raised)
    else:
        identity = xp.eye(d, dtype=place.wide, device=place.device)
        covariances, variances = (covariances + covariances.mT) / 2, xp.abs(diagonals(covariances))
        # Rounding can tip a flat component's matrix below zero. The first share of its own
        # variances covers that of storing it, and the others that of its sums.
        share, factors = 2 * d**0.5 * epsilon(means, stored), None
        while factors is None and share < 100:
            raised = covariances + identity * (floor + share * variances)[:, None, :]
            factors, share = inverse_factors(raised), 16 * share
    if factors is None:
        raise ValueError(
            "A component has no spread in some column, or more than a float can hold. Leave "
            "reg_covar at 'auto' or raise it, ask for fewer components, or scale the columns."
        )
    return Mixture(kind, weights, means, raised, factors)


def least_variance(place: Place, dtype: DType) -> float:
    """The least variance that `dtype` holds with all its digits, and whose inverse it holds."""
    return 4 * float(place.xp.finfo(dtype).smallest_normal)


def inverse_factors(stack: Array) -> Array | None:
    """The factors whose `squared` is the inverse of `stack`, if that is positive definite."""
    cholesky = place_of(stack).xp.linalg.cholesky
    try:
        factors = _upper_inverse(cholesky(stack).mT) if stack.ndim == 3 else stack**-0.5
    except (np.linalg.LinAlgError, RuntimeError):  # The second is torch's. CuPy gives NaN.
        return None
    return factors if all_finite(factors) and all_finite(stack) else None


def _upper_inverse(upper: Array) -> Array:
    """The inverses of upper triangles. These need no pivoting, so column units do not matter."""
    xp, half = place_of(upper).xp, upper.shape[1] // 2
    if upper.shape[1] <= PLAIN_INVERSE:
        return xp.linalg.inv(upper)
    first, last = _upper_inverse(upper[:, :half, :half]), _upper_inverse(upper[:, half:, half:])
    corner = -product(product(first, upper[:, :half, half:]), last)
    rows = [first, corner], [upper[:, half:, :half], last]
    return xp.concat([xp.concat(row, axis=2) for row in rows], axis=1)


def squared(factors: Array) -> Array:
    return product(factors, factors.mT) if factors.ndim == 3 else factors * factors


def diagonals(stack: Array) -> Array:
    """The diagonals of a stack of matrices, or the stack itself if it holds only those."""
    return place_of(stack).xp.linalg.diagonal(stack) if stack.ndim == 3 else stack
