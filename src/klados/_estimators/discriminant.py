"""Linear discriminant analysis."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from klados._algorithms.discriminant import (
    Discriminants,
    Settings,
    Shrinkage,
    covariance_within,
    discriminants,
)
from klados._backend.place import Array, namespace, to_host
from klados._backend.primitives import product, take_rows
from klados._data.arrays import as_array
from klados._data.labels import Labels
from klados._data.parameters import not_negative, one_of, whole_number
from klados._data.table import Table
from klados._estimators.projector import Projector, brought
from klados._estimators.targets import Supervised, is_text, read_classes, read_several_classes
from klados._math.affine import projection


class LinearDiscriminantAnalysis(ClassifierMixin, Supervised, Projector):
    """Project rows onto the directions that best part their classes, and predict the class.

    Each class is taken for a Gaussian, and all share one covariance. Directions in which no class
    varies are left out, so constant and repeated columns are safe.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Which of scikit-learn's conventions the results follow. With "lsqr" and "eigen" the priors
        also weigh the classes' covariances, and scores are measured from the origin, as is the
        projection of "eigen". All three take shrinkage and can `transform`.
    shrinkage : float, "auto" or None, default=None
        How far, from 0 to 1, to move the covariance towards a sphere. It helps when rows are few.
        "auto" chooses for each class's standardised columns, by Ledoit and Wolf's rule.
    priors : array of shape (n_classes,), optional
        The chance of each class. By default it is that class's share of the rows.
    n_components : int or None, default=None
        The outputs of `transform`. `None` is the most: `min(n_classes - 1, n_features)`.
    store_covariance : bool, default=False
        Whether "svd" keeps `covariance_`, as the other solvers always do.
    tol : float, default=1e-4
        A direction is left out if the standardised columns deviate less than this along it.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        Text labels stay in a NumPy array, as do their predictions.
    priors_ : array of shape (n_classes,)
    means_ : array of shape (n_classes, n_features)
    xbar_ : array of shape (n_features,)
        The mean of `means_` under the priors.
    scalings_ : array of shape (n_features, min(n_classes - 1, n_features))
        The directions, as columns. The largest entry of each is positive.
    explained_variance_ratio_ : array of shape (n_components_,)
    coef_, intercept_ : array of shape (n_classes, n_features) and (n_classes,)
        The map of `decision_function`. For two classes it has one row.
    covariance_ : array of shape (n_features, n_features)
    n_components_ : int

    Examples
    --------
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [10], [12]], ["a", "a", "b", "b"])
    >>> model.predict([[3], [9]]).tolist(), model.transform([[3], [9]]).ravel()
    (['a', 'b'], array([-3.,  3.]))
    """

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        with self._using(X) as table:
            if not is_text(self.classes_):
                classes = table.rows.place.receive(self.classes_)
                return table.vector(self._likeliest(table, classes), "class")
            codes = self._likeliest(table, table.rows.place.arange(len(self.classes_)))
            names = np.asarray(self.classes_.tolist())
            return table.vector(names[to_host(as_array(codes))], "class")

    def decision_function(self, X: Any) -> Any:
        """Each row's score for each class. For two classes, the log-odds of the second."""
        with self._using(X) as table:
            decide, place = self._affine(table, *self._decision), table.rows.place
            if self.classes_.shape[0] > 2:
                return table.transformed(decide, self._class_names())
            dtype = place.working(table.rows.dtype)
            odds = table.rows.map(lambda x: decide(place.cast(x, dtype))[:, 0])
            return table.vector(odds, "decision")

    def predict_proba(self, X: Any) -> Any:
        """The chance of each class for each row, in the order of `classes_`."""
        return self._chances(X, _softmax)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        return self._chances(X, _log_softmax)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted right."""
        with self._using(X) as table:
            place, true = table.rows.place, read_classes(y, table.rows)
            xp, code = place.xp, {name: at for at, name in enumerate(to_host(true.values).tolist())}
            codes = place.receive([code.get(name, -1) for name in self._class_names()], xp.int64)
            right = place.cast(as_array(self._likeliest(table, codes)) == true.codes, place.wide)
            if (weights := table.weights(sample_weight)) is None:
                return float(xp.mean(right))
            return float(xp.sum(right * weights) / xp.sum(weights))

    def _fit(self, table: Table, target: Any = None) -> None:
        rows, place = table.rows, table.rows.place
        labels = read_several_classes(target, rows)
        solver = one_of("solver", self.solver, ("svd", "lsqr", "eigen"))
        settings = Settings(
            priors=self._priors(table, labels.k),
            shrinkage=self._shrinkage(),
            weighted=solver != "svd",
            from_total=solver == "eigen",
            tol=not_negative("tol", self.tol),
            needs_covariance=self.store_covariance,
        )
        self.n_components_ = self._count(min(labels.k - 1, rows.d))
        found = discriminants(rows, labels, settings)
        self._keep(found, labels, table)
        self.__dict__.pop("covariance_", None)
        if settings.weighted or self.store_covariance:
            covariance = found.covariance
            if not settings.weighted and settings.priors is not None:
                covariance = covariance_within(
                    rows, labels, found.priors, settings.shrinkage
                ).within
            self.covariance_ = place.cast(covariance, place.working(rows.dtype))

    def _keep(self, found: Discriminants, labels: Labels, table: Table) -> None:
        place, values = table.rows.place, labels.values
        dtype, zero = place.working(table.rows.dtype), place.xp.zeros_like(found.centre)
        self.classes_: Array = (
            np.asarray(values, object) if is_text(values) else place.receive(values)
        )
        self._centre, self._far = found.centre, found.far
        self._scores = weights, biases = found.scores(found.centre)
        if labels.k == 2:
            weights, biases = weights[1:, :] - weights[:1, :], biases[1:] - biases[:1]
        elif self.solver != "svd":
            weights, biases = found.scores(zero)
        self._decision = weights, biases
        axes = found.axes[: self.n_components_, :]
        self._projection = axes, product(axes, found.centre if self.solver == "eigen" else zero)
        self.priors_, self.means_ = place.cast(found.priors, dtype), place.cast(found.means, dtype)
        self.xbar_, self.scalings_ = place.cast(found.centre, dtype), brought(found.axes.T, table)
        self.explained_variance_ratio_ = place.cast(found.shares[: self.n_components_], dtype)
        self.coef_ = place.cast(weights, dtype)
        self.intercept_ = place.cast(biases - product(weights, found.centre), dtype)

    def _count(self, most: int) -> int:
        count = most if self.n_components is None else self.n_components
        if whole_number("n_components", count) > most:
            raise ValueError(
                f"n_components={count} must be at most min(n_classes - 1, n_features)={most}."
            )
        return int(count)

    def _shrinkage(self) -> Shrinkage:
        amount: Any = 0.0 if self.shrinkage is None else self.shrinkage
        if isinstance(amount, Real) and 0 <= float(amount) <= 1:
            return float(amount)
        if isinstance(amount, str) and amount == "auto":
            return "auto"
        raise ValueError(f"shrinkage must be None, 'auto' or from 0 to 1, not {amount!r}.")

    def _priors(self, table: Table, k: int) -> Array | None:
        if self.priors is None:
            return None
        priors = to_host(as_array(self.priors)).astype(float)
        if priors.shape != (k,) or not (priors.min() >= 0 and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors must hold a chance for each of the {k} classes, not {priors.tolist()}."
            )
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1, so they are scaled to.", stacklevel=4)
        return table.rows.place.receive(priors / priors.sum(), table.rows.place.wide)

    def _class_names(self) -> list[Any]:
        return to_host(self.classes_).tolist()

    def _affine(self, table: Table, weights: Array, biases: Array) -> Callable[[Array], Array]:
        place = table.rows.place
        centre, base = (place.receive(a, place.wide) for a in (self._centre, biases))
        return projection(brought(weights, table), centre, far=self._far, base=base)

    def _likeliest(self, table: Table, names: Array) -> Array:
        """For each row, the entry of `names` for its likeliest class."""
        place, score = table.rows.place, self._affine(table, *self._scores)
        dtype, k = place.working(table.rows.dtype), names.shape[0]
        scores = table.rows.mapped(lambda x: score(place.cast(x, dtype)), dtype, k)
        return scores.map(lambda x: take_rows(names, place.xp.argmax(x, axis=1)))

    def _chances(self, X: Any, normalise: Callable[[Array], Array]) -> Any:
        with self._using(X) as table:
            score = self._affine(table, *self._scores)
            return table.transformed(lambda x: normalise(score(x)), self._class_names())

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        return self._affine(table, *self._projection)


def _softmax(scores: Array) -> Array:
    xp = namespace(scores)
    odds = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def _log_softmax(scores: Array) -> Array:
    xp = namespace(scores)
    scores = scores - xp.max(scores, axis=1, keepdims=True)
    return scores - xp.log(xp.sum(xp.exp(scores), axis=1, keepdims=True))
