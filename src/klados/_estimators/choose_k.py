"""Choosing the number of clusters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from klados._algorithms.choosing import bic
from klados._algorithms.choosing.search import METHODS, Question, search
from klados._algorithms.mixture.em import Climb
from klados._algorithms.mixture.gaussians import KINDS
from klados._data.frames import new_frame
from klados._data.parameters import generator, one_of, whole_number
from klados._data.table import read_table
from klados._estimators.base import working_on
from klados._estimators.kmeans import KMeans
from klados._estimators.mixture import GaussianMixture

# The default range ends here, or at the square root of the number of rows if that is less.
DEFAULT_MOST = 30


@dataclass(frozen=True, repr=False, eq=False)
class KSearch:
    """The result of `choose_k` or `elbow`. Printing it gives the choice and its reason.

    Attributes
    ----------
    k : int
        The chosen number of clusters.
    model : KMeans or GaussianMixture
        Fitted with `k` clusters. It is a mixture only for `method="bic"`.
    verdict : str
        Why this k, and how sure that is. `reason` adds what was measured on a sample.
    natural : bool or None
        Whether the data itself singles out `k`. Only `method="auto"` can tell; the others give
        `None`.
    ks, inertia : NumPy array
        The values tried, and the k-means inertia over all rows for each. It never rises.
    scores : dict of NumPy arrays
        Each score for each k, with NaN where it is undefined. A name ending in "_error" holds
        standard errors.
    sampled : dict
        For each figure that does not use every row, how many it uses.
    """

    k: int
    model: KMeans | GaussianMixture
    verdict: str
    natural: bool | None
    method: str
    ks: Any
    inertia: Any
    scores: dict[str, Any]
    sampled: dict[str, int]
    _library: str | None = None

    @property
    def reason(self) -> str:
        """The verdict, and a sentence for each figure that comes from a sample."""
        notes = (_SAMPLE_NOTES[name].format(size) for name, size in self.sampled.items())
        return self.verdict + "".join(notes)

    @property
    def drop(self) -> Any:
        """The percentage by which the inertia falls from the k before. The first is NaN."""
        before = np.where(self.inertia[:-1] > 0, self.inertia[:-1], np.inf)
        return np.concatenate([[np.nan], -100 * np.diff(self.inertia) / before + 0.0])

    def to_frame(self, library: str | None = None) -> Any:
        """A row for each k, with its inertia, drop and scores.

        `library` is "pandas", "polars" or "pyarrow". By default it is that of the frame that was
        searched, or else the first of those that is installed.
        """
        columns = {"k": self.ks, "inertia": self.inertia, "drop": self.drop}
        return new_frame(columns | self.scores, library or self._library)

    def plot(self, score: str = "inertia", ax: Any = None) -> Any:
        """Draw the inertia or a score against k, with the choice marked."""
        return import_module("klados.plot").curve(self, score, ax)

    def __repr__(self) -> str:
        return f"KSearch(k={self.k}, method={self.method!r}): {self.reason}"


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    method: str = "auto",
    *,
    metric: str = "euclidean",
    reference: str = "pca",
    n_references: int = 10,
    covariance_type: str = "full",
    random_state: Any = None,
) -> KSearch:
    """Find how many clusters `X` has, or that it has none.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    ks : iterable of int, optional
        The values to try. By default, 1 up to the square root of the number of rows, at most 30.
    method : {"auto", "elbow", "silhouette", "calinski_harabasz", "davies_bouldin", "gap", "bic"}
        "auto" takes the largest k at which the inertia curve bends and the density dips between
        all neighbouring clusters, and gives 1 if it dips nowhere. The others take the best k by
        that one measure. "bic" fits Gaussian mixtures, and so suits long or overlapping clusters.
    metric : {"euclidean", "cosine"}, default="euclidean"
    reference : {"pca", "box"}, default="pca"
        For "gap": whether the uniform noise fills a box along the principal axes or the columns.
    n_references : int, default=10
        For "gap": how many sets of noise to cluster.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        For "bic": the kind of `GaussianMixture`.
    random_state : int, Generator or None, default=None

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> blobs = rng.normal(size=(300, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    >>> choose_k(blobs, random_state=0).k, choose_k(blobs[:100], random_state=0).k
    (3, 1)
    """
    if method == "bic" and metric == "cosine":
        raise ValueError(
            "method='bic' fits Gaussians, which have no cosine metric. Choose another method."
        )
    return _search(
        X,
        ks,
        one_of("method", method, METHODS),
        metric,
        random_state,
        aligned=one_of("reference", reference, ("pca", "box")) == "pca",
        references=whole_number("n_references", n_references, least=2),
        covariances=one_of("covariance_type", covariance_type, KINDS),
    )


def elbow(
    X: Any, ks: Iterable[int] | None = None, *, metric: str = "euclidean", random_state: Any = None
) -> KSearch:
    """Fit k-means for each of `ks`, and choose the k where the inertia curve bends most.

    It is `choose_k(method="elbow")` without the silhouette, and so quicker.

    Examples
    --------
    >>> X = np.repeat([[0.0], [5.0], [10.0]], 50, axis=0) + np.linspace(0, 1, 150)[:, None]
    >>> elbow(X, range(1, 9), random_state=0).k
    3
    """
    return _search(X, ks, "elbow", metric, random_state, all_scores=False)


def _search(
    X: Any, ks: Iterable[int] | None, method: str, metric: str, random_state: Any, **options: Any
) -> KSearch:
    kmeans = KMeans(metric=metric, random_state=random_state)
    with working_on(read_table(X), "choose_k") as table:
        tried = _values(ks, table.rows.source.count_up_to)
        question = Question(tried, method, kmeans._is_cosine(), **options)
        answer = search(kmeans._rows(table), question, generator(random_state))
        model: KMeans | GaussianMixture
        if isinstance(answer.fit, Climb):
            model = GaussianMixture(
                answer.choice.k,
                covariance_type=question.covariances,
                tol=bic.TOLERANCE,
                max_iter=bic.STEPS,
                random_state=random_state,
            )
            model._keep(answer.fit, table)
        else:
            model = kmeans.set_params(n_clusters=answer.choice.k)
            kmeans._keep(answer.fit)
        model._remember_columns(table)
    scores = dict(answer.columns)
    inertia = kmeans._objective(scores.pop("inertia"))
    return KSearch(
        k=answer.choice.k,
        model=model,
        verdict=answer.choice.reason,
        natural=answer.choice.natural,
        method=method,
        ks=np.asarray(tried),
        inertia=inertia,
        scores=scores,
        sampled=answer.sampled,
        _library=None if table.frame is None else table.frame.library,
    )


_SAMPLE_NOTES = {
    "centres": " The sweep trained on {:,} sampled rows; each inertia covers all rows.",
    "silhouette": " The silhouette is from {:,} sampled rows; see scores['silhouette_error'].",
    "gap": " The gap is from {:,} sampled rows; see scores['gap_error'].",
    "bic": " The BIC is from {:,} sampled rows; the model is then refined on all rows.",
}


def _values(ks: Iterable[int] | None, count_up_to: Callable[[int], int]) -> list[int]:
    if ks is None:
        n = count_up_to(DEFAULT_MOST**2)
        return list(range(1, min(max(2, round(n**0.5)), n) + 1))
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must list the values to try, such as range(1, 21), not {ks!r}.")
    values = sorted({whole_number("Each of ks", k) for k in ks})
    if not values:
        raise ValueError("ks is empty. Give at least one value.")
    if (n := count_up_to(values[-1])) < values[-1]:
        raise ValueError(f"ks goes up to {values[-1]}, but X has only n_samples={n}.")
    return values
