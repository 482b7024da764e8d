"""K-means against scikit-learn, faiss and SuperKMeans. Every time includes labelling all rows."""

from functools import partial

import faiss
import matplotlib.pyplot as plt
import numpy as np
import sklearn.cluster
import torch
from sklearn.datasets import load_iris
from superkmeans import SuperKMeans

import klados
from benchmarks.datasets import load
from benchmarks.harness import RESULTS, inertia, quality_target, race, speed_target, target

# klados was tuned on the first four cases only.
CASES = [
    ("glosses", 1024),
    ("fashion", 256),
    ("glosses", 32),
    ("patches", 256),
    ("tokens", 512),
    ("contexts", 256),
]
FULL = {
    "hierarchical": False,
    "iters": 25,
    "sampling_fraction": 1.0,
    "max_points_per_cluster": 10**6,
    "early_termination": False,
}


def run_estimator(kind, X, k, seed, **options):
    model = kind(k, random_state=seed, **options).fit(X)
    return model.cluster_centers_, model.labels_


def run_faiss(X, k, seed):
    model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(X)
    return model.centroids, model.assign(X)[1]


def run_superkmeans(X, k, seed, **options):
    model = SuperKMeans(k, X.shape[1], seed=seed, **options)
    centres = model.train(X)
    return centres, model.assign(X, centres)  # Here that is quicker than assign_training_points.


run_klados = partial(run_estimator, klados.KMeans)
run_sklearn = partial(run_estimator, sklearn.cluster.KMeans)


def on(run, X, k, **options):
    return lambda seed, rows=None: run(X[:rows], k, seed, **options)


def contest(title, X, k, jobs, seeds):
    return race(
        f"{title}, {X.shape[0]:,} x {X.shape[1]}, k={k}: time, peak memory, inertia",
        jobs,
        seeds,
        lambda outcome: inertia(X, *outcome),
        warm_up=lambda job: job(0, max(1024, 5 * k)),
    )


def against_peers(seeds):
    figure, plots = plt.subplots(2, len(CASES) // 2, figsize=(2.3 * len(CASES), 8), squeeze=False)
    for (name, k), ax in zip(CASES, plots.flat, strict=True):
        X, jobs = load(name), {}
        for backend, data in (("numpy", X), ("torch", torch.from_numpy(X))):
            jobs[f"klados {backend} fast"] = on(run_klados, data, k, effort="fast")
            for passes in (2, 3, 4):
                jobs[f"klados {backend} max_iter={passes}"] = on(
                    run_klados, data, k, max_iter=passes
                )
            jobs[f"klados {backend}"] = on(run_klados, data, k)
        jobs["klados numpy best"] = on(run_klados, X, k, effort="best")
        jobs["scikit-learn"] = on(run_sklearn, X, k)
        jobs["faiss"] = on(run_faiss, X, k)
        jobs["SuperKMeans"] = on(run_superkmeans, X, k)
        jobs["SuperKMeans full"] = on(run_superkmeans, X, k, **FULL)
        results = contest(name, X, k, jobs, seeds)
        judge(results, k)
        draw(ax, f"{name}, k={k}", results)
    plots[0, 0].legend()
    figure.tight_layout()
    figure.savefig(RESULTS / "kmeans.png", dpi=90)


def judge(results, k):
    quality_target(results, "klados numpy", "scikit-learn", slack=0.001 if k <= 32 else 0)
    speed_target(results, "klados numpy", "scikit-learn", 30 if k >= 256 else 5)
    for peer in ("SuperKMeans", "faiss"):
        quality_target(results, "klados numpy fast", peer)
        speed_target(results, "klados numpy fast", peer, 1)
    if k >= 256:
        bar = results["SuperKMeans full"].quality
        for backend, times in (("numpy", 3), ("torch", 5)):
            reached = [n for n, result in results.items() if backend in n and result.quality <= bar]
            if reached:
                soonest = min(reached, key=lambda name: results[name].seconds)
                speed_target(results, soonest, "SuperKMeans full", times)
            else:
                target(f"klados {backend} reaches SuperKMeans full", "never", False)


def draw(ax, title, results):
    lowest = min(result.quality for result in results.values())
    series = {
        "klados numpy": "o-",
        "klados torch": "s-",
        "scikit-learn": "^",
        "faiss": "v",
        "SuperKMeans": "D--",
    }
    for prefix, style in series.items():
        points = sorted(
            (result.seconds, 100 * (result.quality / lowest - 1))
            for name, result in results.items()
            if name.startswith(prefix)
        )
        ax.plot(*zip(*points, strict=True), style, label=prefix)
    ax.set(title=title, xlabel="seconds", ylabel="inertia above the lowest (%)", xscale="log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")


def other_shapes(seeds):
    X = load("pixels")
    jobs = {"klados": on(run_klados, X, 64), "scikit-learn": on(run_sklearn, X, 64)}
    results = contest("pixels", X, 64, jobs, seeds)
    quality_target(results, "klados", "scikit-learn")
    speed_target(results, "klados", "scikit-learn", 2)

    iris, kinds = (
        load_iris().data,
        {"klados": klados.KMeans, "scikit-learn": sklearn.cluster.KMeans},
    )
    jobs = {name: partial(run_estimator, kind, iris, 3) for name, kind in kinds.items()}
    seconds = race("iris, k=3", jobs, seeds, lambda o: inertia(iris, *o), repeats=9)[
        "klados"
    ].seconds
    target("iris in under 20 ms", f"{1000 * seconds:.1f} ms", seconds < 0.02)

    for name, X, k in (("iris", iris, 3), ("glosses", load("glosses")[:2048], 1024)):
        models = {}

        def fit_once(job, models=models, X=X, k=k):
            models[job.args[0]] = kinds[job.args[0]](k, init=X[:k], max_iter=1).fit(X)

        def predict(kind, seed, models=models, row=X[:1]):
            return models[kind].predict(row)

        jobs = {kind: partial(predict, kind) for kind in kinds}
        results = race(
            f"predict one row of {name}, k={k}", jobs, seeds, repeats=999, warm_up=fit_once
        )
        speed_target(results, "klados", "scikit-learn", 1)


def scaling(seeds):
    """Time and memory as the rows grow tenfold. The rows are noisy copies of glosses."""
    glosses, rng = load("glosses"), np.random.default_rng(0)
    X = glosses[rng.integers(len(glosses), size=1_000_000)]
    for part in np.array_split(X, 100):
        part += 0.01 * rng.standard_normal(part.shape, np.float32)
    jobs = {
        "100,000 rows": lambda seed: run_klados(X[:100_000], 256, seed),
        "1,000,000 rows": lambda seed: run_klados(X, 256, seed),
        "1,000,000 rows, cosine": lambda seed: run_klados(X, 256, seed, metric="cosine"),
    }
    small, large, cosine = race("klados on 384 columns, k=256", jobs, seeds).values()
    ratio = large.seconds / small.seconds
    target("ten times the rows in at most eleven times the time", f"{ratio:.1f}x", ratio <= 11)
    share = max(large.megabytes, cosine.megabytes) * 2**20 / X.nbytes
    target("extra memory at most 0.6x the input", f"{share:.2f}x", share <= 0.6)
