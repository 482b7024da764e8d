"""t-SNE and UMAP against openTSNE and umap-learn, and the memory that all the glosses take."""

import os
import tempfile
from functools import partial

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

import klados
from benchmarks.datasets import load
from benchmarks.harness import race, speed_target, target


def open_tsne(X, seed):
    import openTSNE

    return openTSNE.TSNE(n_jobs=-1, random_state=seed).fit(X)


def umap_learn(X, seed):
    import umap

    return umap.UMAP().fit_transform(X)  # With a seed it would keep to one thread.


def umap_learn_adam(X, seed):
    """The layout that umap-learn says will be its next default."""
    import umap

    return umap.UMAP(compatibility_layout=False).fit_transform(X)


def first_ever(X, seed):
    """As after installing, when Numba has nothing on disk."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        return umap_learn(X, seed)


def contest(title, X, kinds, model, peers, times, seeds):
    def judge(mapped):
        """The trustworthiness, and how often the 10 nearest in the map vote for a row's kind."""
        mapped = np.asarray(mapped)
        near = NearestNeighbors(n_neighbors=10).fit(mapped).kneighbors()[1]
        votes = np.eye(10)[kinds[near]].sum(axis=1).argmax(axis=1)
        return klados.trustworthiness(X, mapped, n_neighbors=10), np.mean(votes == kinds)

    jobs = {
        "klados": lambda seed: model(random_state=seed).fit_transform(X),
        "klados, torch": lambda seed: model(random_state=seed).fit_transform(torch.from_numpy(X)),
    } | {peer.__name__: partial(peer, X) for peer in peers}
    # umap-learn compiles in its first call, which is kept off the clock.
    warm_up = (lambda job: job(0)) if umap_learn in peers else None
    results = race(f"{model.__name__}, {title}", jobs, seeds, judge, warm_up=warm_up)
    for peer in peers:
        speed_target(results, "klados", peer.__name__, times)
        qualities = results["klados"].quality, results[peer.__name__].quality
        for name, ours, theirs in zip(("trustworthiness", "accuracy"), *qualities, strict=True):
            target(f"{name} within 0.01", f"{ours:.4f} against {theirs:.4f}", ours >= theirs - 0.01)


def against_peers(seeds):
    fashion = load("reduced")[:20_000], load("fashion_labels")[:20_000]
    for title, (X, kinds) in (("digits", load_digits(return_X_y=True)), ("fashion", fashion)):
        contest(title, X, kinds, klados.TSNE, [open_tsne], 2, seeds)
        contest(title, X, kinds, klados.UMAP, [umap_learn, umap_learn_adam], 1, seeds)
    first_call(fashion[0])


def first_call(X):
    jobs = {
        "klados": lambda seed: klados.UMAP(random_state=seed).fit_transform(X),
        "umap_learn": partial(first_ever, X),
        "umap_learn, compiled on disk": partial(umap_learn, X),
    }
    speed_target(race("UMAP, fashion, first call", jobs, 1), "klados", "umap_learn", 10)


def all_glosses(seeds):
    """Each is run once, since memory is the point. The glosses themselves count towards it."""
    X = load("glosses")
    for model, gigabytes in (
        (klados.AgglomerativeClustering(100), 2),
        (klados.DBSCAN(0.8), 2),
        (klados.TSNE(metric="cosine", random_state=0), 3),
        (klados.UMAP(metric="cosine", random_state=0), 3),
    ):
        jobs = {"klados": lambda seed, model=model: getattr(model.fit(X), "neighbor_recall_", 1.0)}
        result = race(f"{model!r}, all glosses, with the recall", jobs, 1, float)["klados"]
        used = (result.megabytes + X.nbytes / 2**20) / 1024
        target(f"within {gigabytes} GB", f"{used:.2f} GB", used <= gigabytes)
