"""Streams and Dask: against resident arrays, scikit-learn's incremental methods and dask-ml."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import IncrementalPCA
from sklearn.pipeline import make_pipeline

import klados
from benchmarks.datasets import CACHE, load
from benchmarks.harness import inertia, quality_target, race, speed_target, target

CAP = 1 << 30


def streams(seeds):
    for name, k in (("glosses", 1024), ("fashion", 256)):
        X = load(name)
        X = X[
            np.argsort(klados.KMeans(k, effort="fast", random_state=9).fit_predict(X), stable=True)
        ]
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            for number, shard in enumerate(np.array_split(X, 5)):
                np.save(f"{scratch}/{number}.npy", shard)
                lists = pa.FixedSizeListArray.from_arrays(shard.ravel(), X.shape[1])
                pq.write_table(pa.table({"vector": lists}), f"{scratch}/{number}.parquet")
            _against_resident(f"{name} sorted by cluster", X, k, scratch, seeds)


def _undecoded(pattern):
    """The stream that these files would give if they were too large to keep."""
    with mock.patch("klados._data.stream.DECODED_BYTES", 0):
        return klados.Stream(pattern)


def _against_resident(title, X, k, folder, seeds):
    def clustered(kind, data):
        def job(seed):
            model = kind(k, random_state=seed).fit(data())
            return model.cluster_centers_, model.labels_

        return job

    sources = {
        "resident": lambda: X,
        ".npy shards": lambda: klados.Stream(f"{folder}/*.npy"),
        "Parquet shards": lambda: klados.Stream(f"{folder}/*.parquet"),
        "Parquet, decoded on each pass": lambda: _undecoded(f"{folder}/*.parquet"),
        "function": lambda: klados.Stream(lambda: np.array_split(X, 50)),
    }
    jobs = {name: clustered(klados.KMeans, data) for name, data in sources.items()}
    jobs["MiniBatchKMeans"] = clustered(MiniBatchKMeans, lambda: X)
    results = race(f"k-means on {title}, k={k}", jobs, seeds, lambda found: inertia(X, *found))
    for name in (".npy shards", "Parquet shards"):
        speed_target(results, name, "resident", round(1 / 1.5, 3))
        quality_target(results, name, "resident", slack=0.003)
    speed_target(results, ".npy shards", "MiniBatchKMeans", 1)
    quality_target(results, ".npy shards", "MiniBatchKMeans")

    jobs = {
        name: lambda seed, data=data: klados.PCA(50).fit(data()) for name, data in sources.items()
    }
    jobs["IncrementalPCA"] = lambda seed: IncrementalPCA(50).fit(X)
    results = race(f"PCA(50).fit on {title}", jobs, seeds)
    speed_target(results, ".npy shards", "resident", round(1 / 1.5, 3))
    speed_target(results, ".npy shards", "IncrementalPCA", 5)


def capped(seeds):
    """Scale, reduce and cluster a 4 GB file, in a process that may allocate 1 GB."""
    glosses, rng = load("glosses"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        path = Path(scratch, "large.npy")
        X = np.lib.format.open_memmap(path, "w+", "f4", (4 * CAP // (4 * 384) + 1, 384))
        noise = 0.01 * rng.standard_normal((50_000, 384), np.float32)
        for part in np.array_split(X, 100):
            part[:] = glosses[rng.integers(len(glosses), size=len(part))] + noise[: len(part)]
        X.flush()
        print(f"\nscale, PCA(64) and KMeans(256) on {X.shape[0]:,} x 384, under a cap of 1 GB")
        run = subprocess.run(
            [sys.executable, "-m", "benchmarks.large", path],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
            stdout=subprocess.PIPE,
            text=True,
        )
    target("finishes", run.stdout.strip(), run.returncode == 0)


def cluster(seeds):
    """Each time covers the fit and computing the labels, on data that the workers already hold."""
    import dask.array as da
    from dask_ml.cluster import KMeans
    from distributed import Client, LocalCluster

    X, k, runs = load("glosses"), 256, {"klados": [], "dask-ml": []}
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as workers, Client(workers) as client:
        parts = np.array_split(X, 4)
        held = zip(client.scatter(parts), parts, strict=True)
        data = da.concatenate([da.from_delayed(at, x.shape, x.dtype) for at, x in held]).persist()
        for seed in range(seeds):
            for name, kind in (("klados", klados.KMeans), ("dask-ml", KMeans)):
                kind(2, max_iter=1).fit(data[:, :2])  # The workers import the library.
                began = time.perf_counter()
                model = kind(k, random_state=seed).fit(data)
                labels, seconds = model.labels_.compute(), time.perf_counter() - began
                runs[name].append((seconds, inertia(X, model.cluster_centers_, labels)))
    print(f"\nk-means on glosses, k={k}, on two worker processes")
    ours, theirs = (np.median(found, axis=0) for found in runs.values())
    for name, (seconds, found) in zip(runs, (ours, theirs), strict=True):
        print(f"  {name:32}{seconds:10.4g} s{found:16,.7g}")
    ratio = theirs[0] / ours[0]
    target(
        "dask-ml's inertia at least 5x sooner", f"{ratio:.1f}x", ours[1] <= theirs[1] and ratio >= 5
    )


if __name__ == "__main__":
    began = time.perf_counter()
    steps = klados.StandardScaler(), klados.PCA(64), klados.KMeans(256, random_state=0)
    labels = make_pipeline(*steps).fit_predict(klados.Stream(sys.argv[1]))
    print(f"{len(labels):,} labels in {time.perf_counter() - began:.1f} s")
