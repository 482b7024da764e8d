"""Generated data, and float64 references that share no code with klados."""

import numpy as np
from scipy.spatial.distance import cdist

BACKENDS = ["numpy", "torch", "strict", "strict-float32", "simulated", "torch-cuda", "cupy"]


def blobs(n=600, d=4, k=3, apart=12.0, seed=0):
    """Unit Gaussians, sorted by cluster, at least `apart` from each other; and their labels."""
    rng, centres, box = np.random.default_rng(seed), np.zeros((1, d)), apart / 2
    while len(centres) < k:
        centre = rng.uniform(-box, box, (1, d))
        if cdist(centre, centres).min() >= apart:
            centres = np.vstack([centres, centre])
        else:
            box *= 1.01
    labels = np.arange(n) * k // n
    return centres[labels] + rng.normal(size=(n, d)), labels


def rays(n=600):
    """Three sorted groups in four columns that differ in direction as well as in place."""
    labels = np.arange(n) * 3 // n
    return np.diag([12, 16, 20, 0])[labels] + np.random.default_rng(0).normal(size=(n, 4)), labels


def squared_distances(X, centres):
    return cdist(np.asarray(X, float), np.asarray(centres, float), "sqeuclidean")


def same_groups(a, b):
    return len(set(zip(a.tolist(), b.tolist(), strict=True))) == len(set(a)) == len(set(b))


def inertia_of_labels(X, labels):
    X = np.asarray(X, float)
    return sum(np.square(X[labels == j] - X[labels == j].mean(0)).sum() for j in np.unique(labels))
