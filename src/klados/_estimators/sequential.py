"""Choosing columns by how well an estimator does with them."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from klados._algorithms.folds import consecutive_folds, stratified_folds
from klados._algorithms.stepwise import stepwise
from klados._backend.place import Array, place_of, tiles, to_host
from klados._backend.primitives import take_rows
from klados._data.labels import read_labels
from klados._data.parameters import one_of, whole_number
from klados._data.progress import advance
from klados._data.rows import Rows
from klados._data.table import Table
from klados._estimators import scores
from klados._estimators.base import Saveable
from klados._estimators.selection import Selector
from klados._estimators.targets import Supervised, are_classes, as_target, is_text

#: Scores of rows and their clusters, each with the sign that makes higher better.
CLUSTER_SCORES: dict[str, tuple[Callable[[Any, Any], float], int]] = {
    "silhouette": (scores.silhouette_score, 1),
    "calinski_harabasz": (scores.calinski_harabasz_score, 1),
    "davies_bouldin": (scores.davies_bouldin_score, -1),
}
# Sets of columns in one job. More would balance the workers worse, and fewer would copy X more.
SETS_IN_A_JOB = 8

#: Scores some sets of column numbers. Their scores in all the trials are averaged.
Trial = Callable[[list[Array]], list[float]]


class SequentialFeatureSelector(MetaEstimatorMixin, Supervised, Selector):
    """Add or drop one column at a time, taking the step with which an estimator scores best.

    Parameters
    ----------
    estimator : estimator
        Any with scikit-learn's interface. It is given arrays in the place of `X`.
    n_features_to_select : int, float or "auto", default="auto"
        A count, or a share of the columns. "auto" is half, or as many as `tol` allows.
    tol : float, optional
        With "auto", the search stops at a step that gains less than this. Going backward it may be
        negative, to accept a small loss.
    direction : {"forward", "backward"}, default="forward"
    scoring : str or callable, optional
        By default the estimator's own `score`. "silhouette", "calinski_harabasz" and
        "davies_bouldin", or the functions of those names, judge a clustering of all rows, and use
        neither `y` nor `cv`. Any other name is scikit-learn's, and any other function is called as
        `scoring(fitted, X, y)` on the held-out rows, or as `scoring(fitted, X)` with no `y`.
    cv : int, splitter or list of (train, test) row numbers, default=5
        A count gives scikit-learn's folds: unshuffled, and stratified for a classifier.
    n_jobs : int, optional
        How many joblib workers try sets of columns.

    Attributes
    ----------
    support_ : array of shape (n_features,)
        A mask of the columns that are kept.
    n_features_to_select_ : int
    step_scores_ : tuple of float
        The score that each step reached.

    Examples
    --------
    >>> from klados import KMeans
    >>> X = [[0.0, 0.0], [1.0, 9.0], [2.0, 0.1], [3.0, 9.1]]
    >>> search = SequentialFeatureSelector(KMeans(2, random_state=0), scoring="silhouette")
    >>> search.fit(X).get_support()
    array([False,  True])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_features_to_select: int | float | str = "auto",
        tol: float | None = None,
        direction: str = "forward",
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs

    @property
    def _allows_nan(self) -> bool:  # type: ignore[override]
        if not hasattr(self.estimator, "__sklearn_tags__"):
            return getattr(self, "_fitted_with_nan_allowed", False)
        return get_tags(self.estimator).input_tags.allow_nan

    @property
    def _unsaved(self) -> tuple[str, ...]:  # type: ignore[override]
        """A model file holds no code. Without these the selection still applies, but not `fit`."""
        plain = not callable(self.scoring) and isinstance(self.cv, Integral | None)
        own = isinstance(self.estimator, Saveable) and self.estimator.__module__.startswith(
            "klados."
        )
        return () if plain and own else ("estimator", "scoring", "cv")

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Search the columns of `X`. `y` is for the estimator and score, and `groups` for `cv`."""
        with self._fitting(X) as table:
            self._fit(table, y, groups)
        return self

    def _fit(self, table: Table, target: Any = None, groups: Any = None) -> None:
        rows = table.rows
        rows.require_resident("SequentialFeatureSelector", "it fits on them many times")
        if not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must have a fit method, which {self.estimator!r} has not.")
        forward = one_of("direction", self.direction, ("forward", "backward")) == "forward"
        steps, least_gain = self._steps(rows.d, forward)
        rows.check()
        if not (trials := list(self._trials(rows, target, groups))):
            raise ValueError("cv gave no splits. A generator serves only one fit, so pass a list.")

        def judge(sets: list[Array]) -> list[float]:
            jobs = [(trial, sets[at]) for trial in trials for at in tiles(len(sets), SETS_IN_A_JOB)]
            if self.n_jobs in (None, 1):
                results: Any = (trial(some) for trial, some in jobs)
            else:
                results = Parallel(self.n_jobs, return_as="generator")(
                    delayed(trial)(some) for trial, some in jobs
                )
            found: list[float] = []
            for result in results:
                found += result
                advance(rows.n * len(result))
            return np.reshape(found, (len(trials), -1)).T.copy().mean(axis=1).tolist()

        support, reached = stepwise(judge, rows.d, steps, forward=forward, least_gain=least_gain)
        self._select(table, support)
        self.support_, self.n_features_to_select_ = self._support, int(support.sum())
        self.step_scores_, self._fitted_with_nan_allowed = tuple(reached), self._allows_nan

    def _steps(self, d: int, forward: bool) -> tuple[int, float | None]:
        """The most steps to take, and the least that one must gain."""
        wanted: Any = self.n_features_to_select
        if d < 2:
            raise ValueError("X has 1 feature(s), and a choice needs at least 2.")
        if wanted == "auto" and self.tol is not None:
            if not isinstance(self.tol, Real) or (forward and float(self.tol) < 0):
                raise ValueError(
                    f"tol must be a number, not negative if forward, not {self.tol!r}."
                )
            return d - 1, float(self.tol)
        count = d // 2 if wanted == "auto" else wanted
        if isinstance(count, Real) and not isinstance(count, Integral) and 0 < float(count) <= 1:
            count = max(1, int(d * float(count)))
        elif whole_number("n_features_to_select", count) >= d:
            raise ValueError(f"n_features_to_select={count} must be below the {d} columns of X.")
        return int(count if forward else d - count), None

    def _trials(self, rows: Rows, y: Any, groups: Any) -> Iterator[Trial]:
        X, name = rows.whole(), _cluster_score_name(self.scoring)
        if name is not None:
            yield partial(_clustered, self.estimator, name, X)
            return
        if y is not None:
            y = as_target(y, rows.n)
            y = y if is_text(y) else rows.place.receive(y)
        scorer = self._scorer()
        for train, test in self._splits(rows, y, groups):
            yield partial(_held_out, self.estimator, scorer, X, y, train, test)

    def _scorer(self) -> Callable[..., Any]:
        if isinstance(self.scoring, str):
            from sklearn.metrics import get_scorer

            return get_scorer(self.scoring)
        if self.scoring is None and not hasattr(self.estimator, "score"):
            raise TypeError(
                f"{type(self.estimator).__name__} has no score method. Set scoring, for example to "
                "'silhouette' for a clustering."
            )
        return self.scoring or _own_score

    def _splits(self, rows: Rows, y: Any, groups: Any) -> list[tuple[Array, Array]]:
        """The row numbers to fit on and to score on."""
        cv: Any = 5 if self.cv is None else self.cv
        place = rows.place
        if not isinstance(cv, Real | str):
            if hasattr(cv, "split"):
                given = (None if a is None else to_host(as_target(a, rows.n)) for a in (y, groups))
                cv = cv.split(np.empty((rows.n, 0)), *given)
            every = np.arange(rows.n)
            return [(place.receive(every[train]), place.receive(every[test])) for train, test in cv]
        if (count := whole_number("cv", cv, least=2)) > rows.n:
            raise ValueError(f"X has n_samples={rows.n}, too few for cv={count} folds.")
        classifies = hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator)
        if classifies and y is not None and y.ndim == 1 and are_classes(y):
            folds = stratified_folds(read_labels(y, place), count)
        else:
            folds = consecutive_folds(place, rows.n, count)
        where = place.xp.nonzero
        return [(where(folds != fold)[0], where(folds == fold)[0]) for fold in range(count)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _cluster_score_name(scoring: Any) -> str | None:
    if callable(scoring):
        known = (getattr(scoring, "__module__", None) or "").startswith(("klados.", "sklearn."))
        scoring = getattr(scoring, "__name__", None) if known else None
    name = str(scoring).removesuffix("_score")
    return name if name in CLUSTER_SCORES else None


def _own_score(fitted: Any, *data: Any) -> Any:
    return fitted.score(*data)


def _columns(columns: Array, x: Array) -> Array:
    """They come column-major, which makes a choice among them a plain copy."""
    return take_rows(x.T, columns).T


def _clustered(estimator: Any, name: str, X: Array, sets: list[Array]) -> list[float]:
    place, (score, sign) = place_of(X), CLUSTER_SCORES[name]

    def judged(columns: Array) -> float:
        x = _columns(place.receive(columns), X)
        labels = read_labels(clone(estimator).fit_predict(x), place)
        return sign * score(x, labels.codes) if 1 < labels.k < x.shape[0] else np.nan

    return [judged(columns) for columns in sets]


def _held_out(
    estimator: Any,
    scorer: Callable[..., Any],
    X: Array,
    y: Array | None,
    train: Array,
    test: Array,
    sets: list[Array],
) -> list[float]:
    place, used = place_of(X), np.unique(np.concatenate(sets))
    X, found = _columns(place.receive(used), X), []
    x_train, x_test = take_rows(X, train), take_rows(X, test)
    y_train, y_test = (
        () if y is None else (take_rows(y, place_of(y).receive(at)),) for at in (train, test)
    )
    for number, columns in enumerate(sets):
        columns = place.receive(np.searchsorted(used, columns))
        # The first fit has checked the estimator's parameters for the rest.
        with config_context(skip_parameter_validation=number > 0):
            model = clone(estimator)
            model.fit(_columns(columns, x_train), *y_train)
            found.append(float(scorer(model, _columns(columns, x_test), *y_test)))
    return found
