"""What each estimator is and takes. This drives the contract tests and the manual's tables."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.base import clone

import klados
from klados._estimators.targets import Supervised
from tests.samples import same_groups


@dataclass(frozen=True)
class Entry:
    model: Any
    #: "values", "labels", "distances" to clusters in any order, a "map", or "neighbours".
    gives: str = "values"
    #: Whether it can be fitted on a stream, a memory map larger than memory, or a Dask array.
    streams: bool = False
    #: Whether adding a constant to the data leaves the result as it is.
    shifts: bool = True
    #: The power of the data's unit in the result.
    power: int = 0
    #: Whether the result does not depend on the order of the rows, and a weight counts as repeats.
    reorders: bool = True
    weighs: bool = False

    def __repr__(self):
        return "".join(repr(self.model).split())[:70]

    @property
    def fixture(self):
        """The model as fitted on `rays(90)` and saved. Such files are never rewritten."""
        name = re.sub(r"\W+", "-", repr(self)).strip("-")
        return Path(__file__).parent / "data" / "fixtures" / "format-1" / f"{name}.klados"

    def fresh(self, **options):
        return replace(self, model=clone(self.model).set_params(**options))

    @property
    def uses_new_rows(self):
        return self.gives != "labels" or hasattr(self.model, "predict")

    def fit(self, X, y=None, **options):
        """Fit, and give the main result. A supervised model gets thirds of the rows as classes."""
        if isinstance(self.model, Supervised) and y is None:
            y = np.arange(np.shape(X)[0]) * 3 // max(1, np.shape(X)[0])
        if self.gives == "neighbours":
            return self.model.fit(X).kneighbors(X)[0]
        method = self.model.fit_predict if self.gives == "labels" else self.model.fit_transform
        return method(X, y, **options)

    def use(self, X):
        """The main result for new rows."""
        if self.gives == "neighbours":
            return self.model.kneighbors(X)[0]
        return self.model.predict(X) if self.gives == "labels" else self.model.transform(X)

    def assert_same(self, found, expected, tolerance, groups):
        found, expected = np.asarray(found), np.asarray(expected)
        assert found.shape == expected.shape
        if self.gives == "labels":
            assert same_groups(found, expected)
        elif self.gives == "map":  # Maps are chaotic, so they agree in quality alone.
            nearest = np.argsort(cdist(found, found))[:, 1]
            assert np.mean(groups[nearest] == groups) > 0.9
        else:
            if self.gives == "distances":
                found, expected = np.sort(found), np.sort(expected)
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


SEED = {"random_state": 0}
CATALOGUE = [
    Entry(klados.StandardScaler(), streams=True, weighs=True),
    Entry(klados.MinMaxScaler(), streams=True),
    Entry(klados.RobustScaler()),
    Entry(klados.Normalizer(), streams=True, shifts=False),
    Entry(klados.KMeans(3, **SEED), "distances", streams=True, power=1),
    Entry(klados.KMeans(3, metric="cosine", **SEED), "distances", streams=True, shifts=False),
    Entry(
        klados.KMeans(3, algorithm="lloyd", init="k-means++", **SEED),
        "distances",
        streams=True,
        power=1,
        weighs=True,
    ),
    Entry(klados.GaussianMixture(3, **SEED), "labels", streams=True),
    Entry(klados.GaussianMixture(3, covariance_type="diag", **SEED), "labels", streams=True),
    Entry(klados.AgglomerativeClustering(3), "labels"),
    Entry(klados.AgglomerativeClustering(3, linkage="single"), "labels"),
    Entry(klados.DivisiveClustering(3, method="monothetic"), "labels"),
    Entry(klados.DivisiveClustering(3, method="diana"), "labels"),
    Entry(klados.DivisiveClustering(3), "labels"),
    Entry(klados.DBSCAN(4.0), "labels", weighs=True),
    Entry(klados.HDBSCAN(10), "labels"),
    Entry(klados.MeanShift(), "labels"),
    Entry(klados.PCA(2), streams=True, power=1),
    Entry(klados.FastICA(2, **SEED), streams=True, reorders=False),
    Entry(klados.RandomProjection(2, **SEED), streams=True, shifts=False, power=1),
    Entry(klados.LinearDiscriminantAnalysis(), streams=True),
    Entry(klados.LinearDiscriminantAnalysis(shrinkage="auto"), streams=True),
    Entry(klados.TSNE(perplexity=5, max_iter=12, **SEED), "map"),
    Entry(klados.UMAP(n_epochs=8, **SEED), "map"),
    Entry(klados.VarianceThreshold(), streams=True, shifts=False, power=1),
    Entry(klados.SelectKBest(k=1), streams=True, shifts=False, power=1),
    Entry(
        klados.SequentialFeatureSelector(
            klados.LinearDiscriminantAnalysis(), n_features_to_select=1, cv=2
        ),
        reorders=False,
        shifts=False,
        power=1,
    ),
    Entry(klados.NearestNeighbors(2), "neighbours", power=1),
]
