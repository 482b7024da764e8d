"""The scalers and PCA against scikit-learn."""

import pandas as pd
import sklearn.decomposition
import sklearn.preprocessing
import torch

import klados
from benchmarks.datasets import load
from benchmarks.harness import race, speed_target


def contest(title, X, name, module, arguments, seeds, times, repeats=3):
    def job(library, data):
        return lambda seed: getattr(library, name)(*arguments).fit_transform(data)

    jobs = {"klados": job(klados, X), "scikit-learn": job(module, X)}
    if repeats > 1:
        frame = pd.DataFrame(X)
        jobs["klados, torch"] = job(klados, torch.from_numpy(X))
        jobs["klados, pandas"], jobs["scikit-learn, pandas"] = (
            job(klados, frame),
            job(module, frame),
        )
    title = f"{name}({', '.join(map(str, arguments))}).fit_transform on {title}"
    speed_target(race(title, jobs, seeds, repeats=repeats), "klados", "scikit-learn", times)


def scalers(seeds):
    X = load("fashion")
    for name in ("StandardScaler", "MinMaxScaler", "RobustScaler", "Normalizer"):
        times = 3 if name == "StandardScaler" else 1
        contest("fashion", X, name, sklearn.preprocessing, (), seeds, times)


def pca(seeds):
    X = load("fashion")
    contest("fashion", X, "PCA", sklearn.decomposition, (50,), seeds, 1, repeats=5)
    for Y in (X.reshape(17_500, 3_136), X.reshape(17_500, 3_136).T):
        title = f"fashion as {Y.shape[0]:,} x {Y.shape[1]:,}"
        contest(title, Y, "PCA", sklearn.decomposition, (0.9,), seeds, 2, repeats=1)
        contest(title, Y, "PCA", sklearn.decomposition, (10,), seeds, 1, repeats=1)
