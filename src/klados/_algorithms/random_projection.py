"""Random matrices whose product with rows nearly keeps the distances between them."""

from math import log, sqrt

import numpy as np

from klados._backend.place import Array


def safe_width(n: int, distortion: float) -> int:
    """The columns that keep all squared distances among `n` rows within 1 +- `distortion`.

    This is Dasgupta and Gupta's form of the Johnson-Lindenstrauss bound.
    """
    return max(1, int(4 * log(n) / (distortion**2 / 2 - distortion**3 / 3)))


def gaussian_matrix(k: int, d: int, rng: np.random.Generator) -> Array:
    """Normal entries of variance 1 / k. They are float32, so a seed gives one map in any type."""
    matrix = rng.standard_normal((k, d), np.float32)
    matrix /= sqrt(k)
    return matrix


def sparse_matrix(k: int, d: int, density: float, rng: np.random.Generator) -> Array:
    """Entries of the same variance, each zero or, with chance `density`, of one fixed size."""
    matrix, size = np.zeros(k * d, np.float32), 1 / sqrt(k * density)
    filled = rng.choice(k * d, rng.binomial(k * d, density), replace=False, shuffle=False)
    matrix[filled] = np.where(rng.random(len(filled)) < 0.5, size, -size)
    return matrix.reshape(k, d)
