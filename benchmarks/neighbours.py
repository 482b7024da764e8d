"""The methods that stand on the neighbour index, against their fastest peers."""

import tempfile
from functools import partial
from pathlib import Path

import fastcluster
import numpy as np
import sklearn.cluster
import sklearn.neighbors
import torch
from scipy.cluster.hierarchy import fcluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import klados
from benchmarks.datasets import load
from benchmarks.harness import race, speed_target


def blobs():
    return make_blobs(200_000, 2, centers=30, center_box=(-60, 60), random_state=0)[0]


def some_glosses(n):
    glosses = load("glosses")
    return glosses[np.random.default_rng(0).choice(len(glosses), n, replace=False)]


def contest(title, X, ours, peers, times, seeds, labels=np.asarray):
    """The quality shown is the adjusted Rand score against the first peer's result."""
    jobs = {name: partial(peer, X) for name, peer in peers.items()}
    jobs |= {"klados": partial(ours, X), "klados, torch": partial(ours, torch.from_numpy(X))}
    # A peer must not run in this process, since OpenMP would then hang in the forked ones.
    with tempfile.TemporaryDirectory() as folder:

        def judge(found):
            found, first = labels(np.asarray(found)), Path(folder, "first.npy")
            if not first.exists():
                np.save(first, found)
            return adjusted_rand_score(np.load(first), found)

        jobs = {name: lambda seed, job=job: job() for name, job in jobs.items()}
        results = race(title, jobs, seeds, judge)
    speed_target(results, "klados", min(peers, key=lambda name: results[name].seconds), times)


def searches(seeds):
    for title, X in (("blobs", blobs()), ("30,000 glosses", some_glosses(30_000))):

        def search(library, X):
            return library.NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors()[1]

        ours, peers = partial(search, klados), {"scikit-learn": partial(search, sklearn.neighbors)}
        contest(
            f"10 nearest neighbours, {title}", X, ours, peers, 2, seeds, lambda found: found[:, -1]
        )


def hierarchies(seeds):
    X = some_glosses(10_000)
    for method in ("ward", "single", "average", "complete", "centroid"):
        peers = {"fastcluster": partial(fastcluster.linkage, method=method)}
        ours, cut = (
            partial(klados.linkage, method=method),
            partial(fcluster, t=500, criterion="maxclust"),
        )
        contest(
            f"{method} linkage, 10,000 glosses",
            X,
            ours,
            peers,
            3 if method == "ward" else 2,
            seeds,
            cut,
        )


def density(seeds):
    jobs = [
        ("30,000 glosses", some_glosses(30_000), "DBSCAN", {"eps": 0.8}, 2),
        ("blobs", blobs(), "DBSCAN", {"eps": 0.2, "min_samples": 10}, 1),
        (
            "20,000 reduced rows",
            load("reduced")[:20_000],
            "HDBSCAN",
            {"min_cluster_size": 25, "copy": True},
            3,
        ),
        ("5,000 rows of blobs", blobs()[:5000], "MeanShift", {"bandwidth": 3}, 10),
    ]
    for title, X, name, options, times in jobs:
        ours, theirs = getattr(klados, name)(**options), getattr(sklearn.cluster, name)
        peers = {
            "scikit-learn": theirs(**options).fit_predict,
            "scikit-learn, n_jobs=-1": theirs(**options, n_jobs=-1).fit_predict,
        }
        contest(f"{ours!r}, {title}", X, ours.fit_predict, peers, times, seeds)
