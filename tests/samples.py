"""Generated data, and float64 references that share no code with klados."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

BACKENDS = ["numpy", "torch", "strict", "strict-float32", "simulated", "torch-cuda", "cupy"]
AWKWARD = ["plane", "wide", "offset", "far groups", "outlier", "tiny", "lattice", "equal"]
SCIPY_METRICS = {"manhattan": "cityblock"} | {m: m for m in ("euclidean", "sqeuclidean", "cosine")}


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


def rings(n=300):
    """Two linked rings in three dimensions, which no plane parts."""
    labels, angles = np.arange(n) % 2, np.linspace(0, 2 * np.pi, n)
    across, along = np.cos(angles) + labels, np.sin(angles)
    X = np.c_[across, along * labels, along * (1 - labels)]
    return X + np.random.default_rng(0).normal(0, 0.02, X.shape), labels


def awkward(name, n=300):
    """Data on which a search by products or by boxes could go wrong."""
    rng = np.random.default_rng(0)
    normal, groups = rng.normal(size=(n, 12)), np.arange(n)[:, None] % 3
    return {
        "plane": normal[:, :2],
        "wide": normal,
        "offset": (normal + 1e5).astype("f4"),
        "far groups": normal + 1e7 * groups,
        "outlier": np.r_[normal[1:], 1e15 * normal[:1]].astype("f4"),
        "tiny": (normal * 1e-25).astype("f4"),
        "lattice": rng.integers(4, size=(n, 3)),
        "equal": np.ones((n, 9)),
    }[name]


def squared_distances(X, centres):
    return cdist(np.asarray(X, float), np.asarray(centres, float), "sqeuclidean")


def same_groups(a, b):
    return len(set(zip(a.tolist(), b.tolist(), strict=True))) == len(set(a)) == len(set(b))


def inertia_of_labels(X, labels):
    X = np.asarray(X, float)
    return sum(np.square(X[labels == j] - X[labels == j].mean(0)).sum() for j in np.unique(labels))


def customers(n=90, seed=0):
    """A table with three plain groups, and the kinds of column that real tables have."""
    rng, group = (
        np.random.default_rng(seed),
        np.repeat([2, 0, 1], [n // 6, n - n // 6 - n // 3, n // 3]),
    )
    table = pd.DataFrame(
        {
            "customer_id": [f"{number:04}" for number in range(n)],
            "name": [f"Zoë {number}" for number in rng.permutation(n)],
            "age": np.array([25, 45, 65])[group] + rng.integers(-3, 4, n),
            "income": (np.array([20e3, 90e3, 40e3])[group] + rng.normal(0, 2e3, n)).round(2),
            "plan": np.array(["Basic", "Gold", "None"])[group],
            "active": group != 2,
            "joined": pd.to_datetime("2024-01-01")
            + pd.to_timedelta(400 * group + rng.integers(60, size=n), "D"),
            "country": "NZ",
        }
    )
    table.loc[3, "income"] = np.nan
    return table.set_axis(np.arange(n)[::-1] * 10), group
