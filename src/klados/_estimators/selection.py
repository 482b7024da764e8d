"""Keeping the columns that score best on their own."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from klados._algorithms import relevance
from klados._algorithms.information import class_information, number_information
from klados._algorithms.relevance import Relevance
from klados._backend.place import Array, place_of, to_host
from klados._data.parameters import generator, not_negative, one_of, whole_number
from klados._data.rows import Rows
from klados._data.table import Table
from klados._estimators.projector import Invertible
from klados._estimators.targets import Supervised, read_numbers, read_several_classes
from klados._math.moments import Moments

#: For each name, how `y` is read and how the columns are scored against it.
SCORES: dict[str, tuple[Callable[[Any, Rows], Any], Callable[..., Relevance]]] = {
    "f_classif": (read_several_classes, relevance.variance_ratios),
    "f_regression": (read_numbers, relevance.regression_ratios),
    "r_regression": (read_numbers, relevance.correlations),
    "correlation": (read_numbers, relevance.correlation_sizes),
    "mutual_info_classif": (read_several_classes, class_information),
    "mutual_info_regression": (read_numbers, number_information),
}
#: The arguments of scikit-learn's mutual information that the scores here cover.
INFORMATION_OPTIONS = {"n_neighbors", "random_state", "copy", "n_jobs"}


class Selector(Invertible):
    """A transformer that keeps some columns as they are. Its inverse gives zeros for the rest."""

    def get_support(self, indices: bool = False) -> Array:
        """A mask of the columns that are kept, or their `indices`."""
        self._require_fitted()
        xp = place_of(self._support).xp
        return xp.nonzero(self._support)[0] if indices else xp.asarray(self._support, copy=True)

    def _select(self, table: Table, support: Array) -> None:
        self._support = table.rows.place.receive(support)

    def _kept(self) -> Array:
        return np.flatnonzero(to_host(self._support))

    def _names_out(self, names_in: Sequence[Any]) -> Sequence[Any]:
        return [names_in[column] for column in self._kept().tolist()]

    def _output(self, table: Table) -> Any:
        # Columns are dropped before any change of type, which then costs less.
        rows, names = table.rows, self._names_out(table.columns or range(table.rows.d))
        xp, columns = rows.place.xp, rows.place.receive(self._kept())
        kept = rows.mapped(lambda x: xp.take(x, columns, axis=1), rows.dtype)
        return replace(table, rows=kept).transformed(lambda x: x, names)

    def _restoration(self, table: Table) -> Callable[[Array], Array]:
        place, support = table.rows.place, to_host(self._support)
        xp, sources = place.xp, place.receive(np.cumsum(support) * support)
        return lambda x: xp.take(xp.concat([xp.zeros_like(x[:, :1]), x], axis=1), sources, axis=1)


class VarianceThreshold(Selector):
    """Drop the columns that vary little. NaN is skipped, and stays NaN.

    Parameters
    ----------
    threshold : float, default=0.0
        A column is kept if its variance is above this. By default only constant ones go.

    Attributes
    ----------
    variances_ : array of shape (n_features,)
        Over n, not n - 1.

    Examples
    --------
    >>> VarianceThreshold().fit_transform([[7.0, 1.0], [7.0, 2.0]])
    array([[1.],
           [2.]])
    """

    _allows_nan = True

    def __init__(self, threshold: float = 0.0) -> None:
        self.threshold = threshold

    def _fit(self, table: Table) -> None:
        rows, place = table.rows, table.rows.place
        threshold, moments = not_negative("threshold", self.threshold), rows.fold(Moments.of)
        variances = place.xp.where(moments.count > 0, moments.variance, place.xp.nan)
        if not bool(place.xp.any(support := variances > threshold)):
            raise ValueError(
                f"No column of X (n_samples={rows.n}) has a variance above {threshold:g}. "
                "Lower the threshold, or give rows that differ."
            )
        self.variances_ = place.cast(variances, place.working(rows.dtype))
        self._select(table, support)


class SelectKBest(Supervised, Selector):
    """Keep the `k` columns that each say most about `y`.

    Parameters
    ----------
    score_func : str or callable, default="f_classif"
        For classes, "f_classif" or "mutual_info_classif". For numbers, "f_regression",
        "mutual_info_regression", "r_regression" (the correlation) or "correlation" (its size).
        scikit-learn's function of the same name stands for that name, and so does a `partial` of
        its mutual information that sets `n_neighbors` or `random_state`. Any other function is
        called with the array and `y`, and returns scores, or scores and p-values.
    k : int or "all", default=10
        Of columns with equal scores the later is kept. NaN is the lowest score.

    Attributes
    ----------
    scores_ : array of shape (n_features,)
    pvalues_ : array of shape (n_features,), or None if the score has none

    Examples
    --------
    >>> X = [[1.0, 0.0], [5.0, 1.0], [2.0, 8.0], [4.0, 9.0]]
    >>> SelectKBest(k=1).fit(X, ["a", "a", "b", "b"]).get_support()
    array([False,  True])
    """

    # A model file holds no code, so it has only the name of a function.
    _unsaved = ("_function",)

    def __init__(self, score_func: Any = "f_classif", *, k: int | str = 10) -> None:
        self.score_func = score_func
        self.k = k

    @property
    def score_func(self) -> Any:
        return self._name if self._function is None else self._function

    @score_func.setter
    def score_func(self, score: Any) -> None:
        self._function = score if callable(score) else None
        self._name = (_own_name(score) or repr(score)) if callable(score) else score

    def _fit(self, table: Table, target: Any = None) -> None:
        rows, place = table.rows, table.rows.place
        k = rows.d if self.k == "all" else whole_number("k", self.k, least=0)
        found, dtype = self._scored(rows, target), place.working(rows.dtype)
        if k > rows.d:
            warnings.warn(
                f"k={k} is more than the {rows.d} columns, so all are kept.", stacklevel=3
            )
        self.scores_ = place.cast(found.scores, dtype)
        self.pvalues_ = None if found.chances is None else place.cast(found.chances, dtype)
        scores, support = to_host(found.scores), np.zeros(rows.d, bool)
        support[np.argsort(np.where(np.isnan(scores), -np.inf, scores), stable=True)[::-1][:k]] = (
            True
        )
        self._select(table, support)

    def _scored(self, rows: Rows, y: Any) -> Relevance:
        function, options = self.score_func, {}
        if isinstance(function, partial) and _covers(function):
            options, function = function.keywords, function.func
        name = _own_name(function) if callable(function) else one_of("score_func", function, SCORES)
        if name is None:
            return _called(function, rows, y)
        read, score = SCORES[name]
        if not name.startswith("mutual_info"):
            return score(rows, read(y, rows))
        neighbours = whole_number("n_neighbors", options.get("n_neighbors", 3))
        return score(rows, read(y, rows), neighbours, generator(options.get("random_state") or 0))


def _own_name(function: Any) -> str | None:
    """The name of one of scikit-learn's score functions, if there is a version of it here."""
    theirs = (getattr(function, "__module__", None) or "").startswith("sklearn.")
    name = getattr(function, "__name__", None)
    return name if theirs and name in SCORES else None


def _covers(function: partial[Any]) -> bool:
    informed = (_own_name(function.func) or "").startswith("mutual_info")
    return informed and not function.args and set(function.keywords) <= INFORMATION_OPTIONS


def _called(function: Callable[..., Any], rows: Rows, y: Any) -> Relevance:
    rows.require_resident("SelectKBest with a function of your own", "that needs all rows at once")
    rows.check()
    result = function(rows.whole(), y)
    paired = isinstance(result, tuple | list) and len(result) == 2 and np.ndim(result[0]) == 1
    parts = (rows.place.receive(part, rows.place.wide) for part in (result if paired else [result]))
    found = Relevance(*parts)
    if tuple(found.scores.shape) != (rows.d,):
        raise ValueError(
            f"score_func gave scores of shape {tuple(found.scores.shape)}. "
            f"It must give one for each of the {rows.d} columns."
        )
    return found
