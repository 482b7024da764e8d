"""Seeded families of data whose structure is known."""

import numpy as np


def blobs(seed):
    """Gaussian clusters and their number. k, dimension, size ratio, spread and shape all vary."""
    rng = np.random.default_rng(seed)
    k, d = int(rng.integers(2, 26)), int(rng.choice([2, 3, 5, 10, 32, 128, 768]))
    sizes = rng.choice([30, 60, 150]) * rng.choice([1, 3, 10]) ** rng.permutation(
        np.linspace(0, 1, k)
    )
    sizes, spreads = sizes.astype(int), rng.choice([1, 1.5, 2.5]) ** rng.random(k)
    # Centres are at least this many summed deviations apart. A small cluster in many dimensions
    # needs more room before any method can see it.
    room = rng.uniform(2.2, 4) * max(1, 1.3 * (d / sizes.min()) ** 0.25)
    centres, box = np.empty((0, d)), 2 * room / np.sqrt(d)
    while (placed := len(centres)) < k:
        centre = rng.uniform(-box, box, d)
        needed = room * (spreads[placed] + spreads[:placed])
        if np.all(np.linalg.norm(centres - centre, axis=1) >= needed):
            centres = np.vstack([centres, centre])
        else:
            box *= 1.01
    stretch = rng.choice([1, 2])
    clusters = [
        centre + spread * rng.normal(size=(size, d)) * stretch ** -rng.random(d)
        for centre, spread, size in zip(centres, spreads, sizes, strict=True)
    ]
    return np.concatenate(clusters, dtype=np.float32), k


def structureless(kind, d, seed):
    """One "round" or "stretched" Gaussian, or "uniform" noise, of 100 to 5,000 rows."""
    rng, n = np.random.default_rng(seed), (100, 300, 1000, 5000)[seed % 4]
    if kind == "uniform":
        return rng.random((n, d))
    return rng.normal(size=(n, d)) * (np.geomspace(10, 1, d) if kind == "stretched" else 1)
