"""Choosing k: the speed of the sweep and the silhouette, and how often the choice is right."""

from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.metrics

import klados
from benchmarks.datasets import load
from benchmarks.generated import blobs, structureless
from benchmarks.harness import race, speed_target, target


def elbow(seeds):
    X, ks = load("glosses"), range(1, 21)
    jobs = {
        "klados": lambda seed: klados.elbow(X, ks, random_state=seed).inertia,
        "scikit-learn": lambda seed: [
            sklearn.cluster.KMeans(k, random_state=seed).fit(X).inertia_ for k in ks
        ],
    }
    results = race("elbow over k = 1 to 20 on glosses", jobs, seeds, np.asarray)
    speed_target(results, "klados", "scikit-learn", 10)
    excess = np.max(results["klados"].quality / results["scikit-learn"].quality - 1)
    target("each inertia within 0.2% of scikit-learn's", f"at worst {excess:+.3%}", excess <= 0.002)


def silhouette(seeds):
    rng = np.random.default_rng(0)
    X = rng.choice(load("glosses"), 30_000, replace=False)
    labels = klados.KMeans(32, random_state=0).fit_predict(X)

    def score(library, metric, seed, rows=None):
        return library.silhouette_score(X[:rows], labels[:rows], metric=metric)

    for metric, times in (("euclidean", 3), ("cosine", 100)):
        jobs = {
            "klados": partial(score, klados, metric),
            "scikit-learn": partial(score, sklearn.metrics, metric),
        }
        results = race(
            f"{metric} silhouette of 30,000 glosses",
            jobs,
            seeds,
            float,
            warm_up=lambda job: job(0, 3000),
        )
        speed_target(results, "klados", "scikit-learn", times)


def accuracy(seeds):
    print("\nchoose_k on generated data")
    # The rule's thresholds were set on seeds below 1000.
    cases = [blobs(seed) for seed in range(1000, 1060)]
    right = sum(klados.choose_k(X, range(1, 61), random_state=0).k == k for X, k in cases)
    target("the true k for 90% of the blobs", f"{right} of {len(cases)}", right >= 0.9 * len(cases))
    for kind in ("round", "stretched", "uniform"):
        for d in (2, 10, 100):
            sets = (structureless(kind, d, seed) for seed in range(1000, 1020))
            ones = sum(klados.choose_k(X, random_state=0).k == 1 for X in sets)
            target(f"k=1 for {kind} noise in {d} dimensions", f"{ones} of 20", ones >= 19)
