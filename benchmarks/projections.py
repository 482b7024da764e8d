"""FastICA, random projection, discriminants and the selectors against scikit-learn."""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn import datasets, decomposition, discriminant_analysis, feature_selection
from sklearn import random_projection as theirs
from sklearn.naive_bayes import GaussianNB

import klados
from benchmarks.datasets import load
from benchmarks.harness import race, speed_target, target

#: The mean of log cosh over a standard Gaussian.
GAUSSIAN_LOG_COSH = 0.374567207


def contrast(sources):
    """How far from Gaussian the sources are, by the measure that FastICA raises."""
    sources = np.asarray(sources, np.float64)
    means = (np.logaddexp(sources, -sources) - np.log(2)).mean(axis=0)
    return np.square(means - GAUSSIAN_LOG_COSH).sum()


def sizes():
    """A title, rows, classes and the number of timed repeats, for tiny, usual and large input."""
    labels = load("fashion_labels")
    yield "wine", *datasets.load_wine(return_X_y=True), 7
    yield "20,000 x 50", load("reduced")[:20_000], labels[:20_000], 5
    yield "fashion", load("fashion"), labels, 1


def contest(title, ours, peer, X, y, seeds, repeats=1, times=1, judge=None):
    """Race `fit_transform` of the models that `ours()` and `peer()` make."""

    def job(make, data):
        def run(seed):
            model = make()
            if "random_state" in model.get_params(deep=False):
                model.set_params(random_state=seed)
            with warnings.catch_warnings(action="ignore"):
                return model.fit_transform(data, y)

        return run

    jobs = {
        "klados": job(ours, X),
        "klados, torch": job(ours, torch.from_numpy(X)),
        "scikit-learn": job(peer, X),
    }
    results = race(title, jobs, seeds, judge, repeats=repeats)
    speed_target(results, "klados", "scikit-learn", times)
    return results


def same_name(name, module, *arguments, **options):
    return [partial(getattr(each, name), *arguments, **options) for each in (klados, module)]


def ica(seeds):
    for title, X, _, repeats in sizes():
        k, times = min(20, X.shape[1] // 2), 5 if title == "fashion" else 1
        makers, name = same_name("FastICA", decomposition, k), f"FastICA({k}) on {title}"
        results = contest(name, *makers, X, None, seeds, repeats, times, contrast)
        gain = results["klados"].quality / results["scikit-learn"].quality - 1
        target("klados's contrast no lower than scikit-learn's", f"{gain:+.2%}", gain >= 0)


def random_projections(seeds):
    peers = {"gaussian": theirs.GaussianRandomProjection, "sparse": theirs.SparseRandomProjection}
    for title, X, _, repeats in sizes():
        k = X.shape[1] // 4
        for kind, peer in peers.items():
            makers = partial(klados.RandomProjection, k, kind=kind), partial(peer, k)
            name = f"RandomProjection({k}), {kind}, on {title}"
            contest(name, *makers, X, None, seeds, 3 * repeats**2)


def discriminants(seeds):
    name = "LinearDiscriminantAnalysis"
    for title, X, y, repeats in sizes():
        for arguments in [(), ("eigen", 0.1), ("eigen", "auto")]:
            makers = same_name(name, discriminant_analysis, *arguments)
            contest(f"{name}{arguments} on {title}", *makers, X, y, seeds, repeats)


def projections(seeds):
    ica(seeds)
    random_projections(seeds)
    discriminants(seeds)


def one_pass_selectors(seeds):
    for title, X, y, repeats in sizes():
        makers = same_name("VarianceThreshold", feature_selection)
        contest(f"VarianceThreshold on {title}", *makers, X, None, seeds, 3 * repeats**2)
        for score in (feature_selection.f_classif, feature_selection.f_regression):
            makers = same_name("SelectKBest", feature_selection, score)
            contest(
                f"SelectKBest, {score.__name__}, on {title}", *makers, X, y, seeds, 3 * repeats**2
            )


def information(seeds):
    for title, X, y, _ in sizes():
        X = np.ascontiguousarray(X[:, :: max(1, X.shape[1] // 12)])
        for score, y_ in [
            (feature_selection.mutual_info_classif, y),
            (feature_selection.mutual_info_regression, X.sum(axis=1)),
        ]:
            makers = same_name("SelectKBest", feature_selection, score)
            name = f"SelectKBest, {score.__name__}, on {X.shape[1]} columns of {title}"
            contest(name, *makers, X, y_, seeds, 5 if title == "wine" else 1)


def searches(seeds):
    for title, X, y, _ in list(sizes())[:2]:
        X, name = np.ascontiguousarray(X[:, :13]), "SequentialFeatureSelector"
        ours, peer = same_name(name, feature_selection, n_features_to_select=3)
        own = [make() for make in same_name("LinearDiscriminantAnalysis", discriminant_analysis)]
        for what, inner in [("its own LDA", own), ("GaussianNB", [GaussianNB()] * 2)]:
            makers = partial(ours, inner[0]), partial(peer, inner[1])
            contest(f"{name} around {what} on 13 columns of {title}", *makers, X, y, seeds)


def selectors(seeds):
    one_pass_selectors(seeds)
    information(seeds)
    searches(seeds)
