"""Bisecting k-means against scikit-learn, and the times of the other divisive methods."""

from functools import partial

import numpy as np
from sklearn.cluster import BisectingKMeans

from benchmarks.datasets import load
from benchmarks.harness import inertia, quality_target, race, speed_target
from klados import DivisiveClustering


def inertia_of_labels(X, labels):
    means = [X[labels == j].mean(axis=0, dtype=float) for j in range(labels.max() + 1)]
    return inertia(X, means, labels)


def bisecting(name, k, seeds):
    X = load(name)
    jobs = {
        "klados": lambda seed, X=X: DivisiveClustering(k).fit_predict(X),
        "scikit-learn": lambda seed, X=X: BisectingKMeans(k, random_state=seed).fit(X).labels_,
    }
    title, judge = f"bisecting {name}, k={k}", partial(inertia_of_labels, X)
    # A library's first call in a process spends a tenth of a second on finding the thread pools.
    results = race(title, jobs, seeds, judge, warm_up=lambda job: job(0, X[::250]))
    speed_target(results, "klados", "scikit-learn", 2)
    quality_target(results, "klados", "scikit-learn")


def others(seeds):
    X = load("reduced")
    table = np.ascontiguousarray(X[:, :10])
    jobs = {
        "bisecting, whole tree": lambda _: DivisiveClustering(compute_full_tree=True).fit(X),
        "diana, 5,000 rows": lambda _: DivisiveClustering(method="diana").fit(X[:5000]),
        "monothetic, 10 columns, k=8": lambda _: DivisiveClustering(8, method="monothetic").fit(
            table
        ),
    }
    race("divisive trees of reduced", jobs, seeds)


def divisive(seeds):
    for name in ("glosses", "fashion", "patches", "reduced", "pixels"):
        for k in (8, 64):
            bisecting(name, k, seeds)
    others(seeds)
