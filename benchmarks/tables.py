"""`segment` against the usual pandas and scikit-learn workflow, and the command's start-up."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import klados
from benchmarks.harness import race, speed_target, target


def customers(n):
    """Five overlapping kinds of customer, in an identifier, 6 numbers, 3 categories and a date."""
    rng = np.random.default_rng(0)
    kind = rng.choice(5, n, p=[0.35, 0.25, 0.2, 0.12, 0.08])
    numbers = (2 * rng.normal(size=(5, 6))[kind] + rng.normal(size=(n, 6))) * 10.0 ** np.arange(6)
    table = pd.DataFrame(numbers, columns=[f"measure{at}" for at in range(6)])
    table.insert(0, "customer_id", np.arange(n))
    table["plan"] = np.array(list("ABCDE"))[
        np.where(rng.random(n) < 0.7, kind, rng.integers(5, size=n))
    ]
    table["region"] = np.array([f"region {at}" for at in range(8)])[rng.integers(8, size=n)]
    table["active"] = rng.random(n) < 0.2 + 0.15 * kind
    table["joined"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1500, size=n), "D")
    table.loc[rng.random(n) < 0.02, "measure3"] = np.nan
    return table, kind


def usual_workflow(table, seed):
    features = pd.get_dummies(
        table.drop(columns="customer_id").astype({"joined": "int64"}), dtype=float
    )
    reduced = PCA(0.9).fit_transform(
        StandardScaler().fit_transform(features.fillna(features.mean()))
    )
    inertia = [KMeans(k, random_state=seed).fit(reduced).inertia_ for k in range(1, 11)]
    k = 1 + int(np.argmax(np.linspace(inertia[0], inertia[-1], 10) - inertia))
    joined = table.assign(cluster=KMeans(k, random_state=seed).fit_predict(reduced))
    joined.groupby("cluster").mean(numeric_only=True)
    return joined["cluster"]


def segments(seeds):
    table, kind = customers(1_000_000)
    jobs = {
        "klados": lambda seed: klados.segment(table, random_state=seed).table["cluster"],
        # polars cannot be used in a process before that forks, so this time includes converting.
        "klados, polars": lambda seed: klados.segment(
            pl.from_pandas(table), random_state=seed
        ).table["cluster"],
        "pandas and scikit-learn": lambda seed: usual_workflow(table, seed),
    }
    title = "segmenting 1,000,000 mixed rows: time, peak memory, adjusted Rand index with the truth"
    results = race(title, jobs, seeds, lambda labels: klados.adjusted_rand_score(kind, labels))
    speed_target(results, "klados", "pandas and scikit-learn", 5)

    def show_help(seed):
        subprocess.run([sys.executable, "-m", "klados", "--help"], capture_output=True, check=True)

    seconds = race("klados --help", {"klados": show_help}, seeds)["klados"].seconds
    target("under half a second", f"{seconds:.2f} s", seconds < 0.5)
