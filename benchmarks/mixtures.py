"""Gaussian mixtures against scikit-learn. The quality shown is minus the mean log-likelihood."""

import warnings

import sklearn.mixture
import torch
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import load
from benchmarks.harness import race, speed_target, target
from klados import GaussianMixture

KINDS = ("full", "tied", "diag", "spherical")


def contest(title, X, k, kind, seeds, times, repeats=1, **options):
    def job(model, data):
        def fit(seed):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return model(k, covariance_type=kind, random_state=seed, **options).fit(data)

        return fit

    jobs = {
        "klados": job(GaussianMixture, X),
        "klados, torch": job(GaussianMixture, torch.from_numpy(X.copy())),
        "scikit-learn": job(sklearn.mixture.GaussianMixture, X),
    }
    title = f"GaussianMixture({k}, {kind!r}) on {title}"
    results = race(title, jobs, seeds, lambda model: -float(model.score(X)), repeats=repeats)
    speed_target(results, "klados", "scikit-learn", times)
    gain = results["scikit-learn"].quality - results["klados"].quality
    target("klados no less likely than scikit-learn", f"{gain:+.4f} a row", gain > -1e-4)


def mixtures(seeds):
    reduced, iris = load("reduced"), load_iris().data
    blobs, _ = make_blobs(200_000, 2, centers=30, center_box=(-60, 60), random_state=0)
    for kind in KINDS:
        times = 3 if kind == "full" else 2
        contest("reduced, 20 steps", reduced, 20, kind, seeds, times, tol=0, max_iter=20)
        contest("blobs, 10 steps", blobs, 30, kind, seeds, 2, tol=0, max_iter=10)
        contest("iris", iris, 3, kind, seeds, 1, repeats=15)
