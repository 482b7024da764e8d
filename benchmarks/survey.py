"""Every public estimator and score against scikit-learn, by size, shape and interface.

`SURVEY=PCA,DBSCAN` limits it to those names, and `SHAPES=tiny,usual` to those shapes. It ends with
the table that docs/benchmarks.md shows.
"""

import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn import (
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    feature_selection,
    manifold,
    metrics,
    mixture,
    neighbors,
    preprocessing,
    random_projection,
)
from sklearn.datasets import load_wine

import klados
from benchmarks.datasets import load
from benchmarks.harness import race
from benchmarks.maps import umap_learn

SHAPES = ("tiny", "usual", "large", "wide")
PEERS = {
    name: thing
    for module in (
        *(cluster, decomposition, discriminant_analysis, feature_selection),
        *(manifold, metrics, mixture, neighbors, preprocessing),
    )
    for name, thing in vars(module).items()
} | {
    "DivisiveClustering": cluster.BisectingKMeans,
    "RandomProjection": random_projection.GaussianRandomProjection,
}


@dataclass(frozen=True)
class Case:
    name: str
    #: Rows at the usual size. "large" has ten times as many, and "wide" a fifth, in 768 columns.
    rows: int
    #: `call(names, X, y)`, where `names` has the classes and functions of klados or of its peers.
    call: Callable
    streams: bool = False
    #: Shapes on which the peer would take minutes, or more memory than there is.
    beyond: tuple[str, ...] = ()


def finished(result):
    return result.collect() if isinstance(result, klados.Stream) else result


def estimator(name, rows, method="fit_transform", *, streams=False, beyond=(), **options):
    def call(names, X, y):
        return finished(getattr(names[name](**options), method)(X, y))

    return Case(name, rows, call, streams, beyond)


def score(name, rows, **options):
    return Case(name, rows, lambda names, X, y: names[name](X, y), **options)


def encode(names, X, y):
    table = pd.DataFrame(np.asarray(X)).add_prefix("x").assign(kind=np.array(list("abcd"))[y])
    if "TableEncoder" in names:
        return klados.TableEncoder().fit_transform(table)
    steps = (
        (preprocessing.OneHotEncoder(), ["kind"]),
        (preprocessing.StandardScaler(), list(table)[:-1]),
    )
    return compose.make_column_transformer(*steps).fit_transform(table)


def sequential(names, X, y):
    judge = names["LinearDiscriminantAnalysis"]()
    search = names["SequentialFeatureSelector"](judge, n_features_to_select=2, cv=2)
    return search.fit_transform(X, y)


def dbscan(names, X, y):
    """`eps` is a tenth of the distance between two rows taken at random."""
    some = np.asarray(X[:100])
    return names["DBSCAN"](0.1 * np.median(np.linalg.norm(np.diff(some, axis=0), axis=1))).fit(X)


def umap(names, X, y):
    return klados.UMAP().fit_transform(X) if "UMAP" in names else umap_learn(X, None)


def sweep(name, names, X, y):
    """The peer is the usual loop over k, with a sampled silhouette for `choose_k`."""
    if name in names:
        return names[name](X, range(2, 11))
    fits = [cluster.KMeans(k).fit(X) for k in range(2, 11)]
    scored = fits if name == "choose_k" else []
    return [metrics.silhouette_score(X, fit.labels_, sample_size=2000) for fit in scored]


CASES = [
    estimator("StandardScaler", 50_000, streams=True),
    estimator("MinMaxScaler", 50_000, streams=True),
    estimator("RobustScaler", 50_000),
    estimator("Normalizer", 50_000, streams=True),
    Case("TableEncoder", 50_000, encode),
    estimator("KMeans", 50_000, "fit", streams=True, n_clusters=32),
    estimator("GaussianMixture", 10_000, "fit", streams=True, n_components=4),
    estimator("AgglomerativeClustering", 5000, "fit", beyond=("large",)),
    estimator("DivisiveClustering", 50_000, "fit", n_clusters=16),
    Case("DBSCAN", 10_000, dbscan, beyond=("large",)),
    estimator("HDBSCAN", 5000, "fit", beyond=("large",)),
    estimator("MeanShift", 500, "fit", beyond=("large",)),
    Case("elbow", 20_000, partial(sweep, "elbow"), True),
    Case("choose_k", 20_000, partial(sweep, "choose_k"), True),
    estimator("PCA", 50_000, streams=True, n_components=10),
    estimator("FastICA", 20_000, streams=True, n_components=10),
    estimator("RandomProjection", 50_000, streams=True, n_components=10),
    estimator("LinearDiscriminantAnalysis", 50_000, streams=True),
    estimator("TSNE", 2000, beyond=("large",)),
    Case("UMAP", 2000, umap, beyond=SHAPES),
    estimator("VarianceThreshold", 50_000, streams=True),
    estimator("SelectKBest", 50_000, streams=True),
    Case("SequentialFeatureSelector", 10_000, sequential),
    Case(
        "NearestNeighbors",
        10_000,
        lambda names, X, y: names["NearestNeighbors"]().fit(X).kneighbors(X),
        beyond=("large",),
    ),
    score("silhouette_score", 5000, beyond=("large",)),
    score("calinski_harabasz_score", 50_000, streams=True),
    score("davies_bouldin_score", 50_000, streams=True),
    Case(
        "adjusted_rand_score", 50_000, lambda names, X, y: names["adjusted_rand_score"](y, y[::-1])
    ),
    Case(
        "trustworthiness",
        3000,
        lambda names, X, y: names["trustworthiness"](X, np.asarray(X)[:, :2]),
        beyond=("large",),
    ),
]


def data(shape, rows):
    """Real rows, with the quartile of each row's first column as its class."""
    if shape == "tiny":
        X = preprocessing.scale(load_wine().data)
    else:
        X = (
            load("tokens")[: rows // 5]
            if shape == "wide"
            else load("squares")[: rows * (10 if shape == "large" else 1)]
        )
    return X, np.searchsorted(np.quantile(X[:, 0], [0.25, 0.5, 0.75]), X[:, 0])


def contest(case, shape, seeds):
    (X, y), ours = data(shape, case.rows), {name: getattr(klados, name) for name in klados.__all__}
    jobs = {"klados": (ours, X)}
    if shape not in case.beyond:
        jobs["peer"] = PEERS, X
    if shape == "usual":
        jobs |= {"torch": (ours, torch.from_numpy(X)), "frame": (ours, pd.DataFrame(X))}
        jobs |= {"stream": (ours, klados.Stream(X))} if case.streams else {}

    def job(names, given, seed):
        with warnings.catch_warnings(action="ignore"):
            return case.call(names, given, y)

    def warm_up(job):
        """A first call for the quick jobs, and a pause for the BLAS threads that a fork starts."""
        if shape != "large" and case.name not in ("TSNE", "MeanShift"):
            job(0)
        time.sleep(0.2)

    jobs = {name: partial(job, *arguments) for name, arguments in jobs.items()}
    return race(
        f"{case.name}, {shape}: {X.shape[0]:,} x {X.shape[1]}",
        jobs,
        seeds,
        repeats=None,
        warm_up=warm_up,
    )


def cell(results):
    ours = results["klados"].seconds
    return f"{results['peer'].seconds / ours:.1f}x" if "peer" in results else f"{ours:.2g} s"


def survey(seeds):
    names, shapes = os.environ.get("SURVEY"), os.environ.get("SHAPES", ",".join(SHAPES)).split(",")
    lines = []
    for case in (case for case in CASES if not names or case.name in names.split(",")):
        found = {shape: contest(case, shape, seeds) for shape in shapes}
        usual, cells = found.get("usual", {}), [f"`{case.name}`", f"{case.rows:,}"]
        for name in ("klados", "torch", "frame", "stream"):
            cells.append(f"{1000 * usual[name].seconds:,.1f}" if name in usual else "")
        memory = " / ".join(
            f"{usual[name].megabytes:.0f}" for name in ("klados", "peer") if name in usual
        )
        lines.append(" | ".join(["", *cells, memory, *map(cell, found.values()), ""]).strip())
    header = ["", "rows", "ms", "torch", "frame", "stream", "MB, ours / peer", *shapes]
    print("\n| " + " | ".join(header) + " |", "|" + " --- |" * len(header), *lines, sep="\n")
