"""Gaussian mixtures."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from klados._algorithms.mixture.em import Climb, em
from klados._algorithms.mixture.gaussians import KINDS, Mixture, diagonals, inverse_factors, squared
from klados._algorithms.mixture.passes import Posterior, log_likelihood
from klados._algorithms.mixture.starts import METHODS, Start, Starter
from klados._backend.place import Array, Place, place_of
from klados._backend.primitives import all_finite
from klados._backend.threads import own_threads
from klados._data.arrays import as_array
from klados._data.frames import Frame
from klados._data.parameters import generator, not_negative, one_of, whole_number
from klados._data.table import Table, read_table
from klados._estimators.base import Estimator
from klados._math.moments import Moments

# Given weights may miss a sum of 1, and given precisions symmetry, by this share.
SLACK = 1e-4
# A component that holds less than this much of one row is empty.
EMPTY = 1e-6


class GaussianMixture(DensityMixin, Estimator):
    """Model the rows as drawn from `n_components` Gaussians, by expectation and maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and column,
        or one variance for each component.
    tol : float, default=1e-3
        Steps stop when one changes the mean log-likelihood by less than this.
    reg_covar : float or "auto", default="auto"
        What is added to every variance, so that no component collapses. "auto" is a millionth of
        each column's variance within the starting clusters, and so suits any unit.
    max_iter : int, default=100
        The most steps from one start. Each is one pass over the data.
    n_init : int, default=1
        How many starts to make, keeping the most likely result.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Each row starts in the component of its nearest centre. The centres come from k-means, from
        its seeding alone, or from random rows. "random" starts from random responsibilities.
    weights_init : array of shape (n_components,), optional
    means_init : array of shape (n_components, n_features), optional
        These take the place of the centres of `init_params`.
    precisions_init : array in the shape of `precisions_`, optional
    random_state : int, Generator or None, default=None
        It also seeds `sample`.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted mixture, if there is one.
    verbose : bool, default=False
        Whether to show progress at once, even where output is not interactive.
    verbose_interval : int, default=10
        Has no effect, since progress is one line that is kept up to date.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        With k components and d columns, the shape is (k, d, d) if full, (d, d) if tied, (k, d) if
        diagonal and (k,) if spherical. The last is upper triangular, and times its transpose gives
        the precision.
    reg_covar_ : array of shape (n_features,)
        What was added to each column's variance.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last step. `lower_bounds_` lists it for every step.

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [2.0], [20.0], [22.0]])
    >>> sorted(model.means_.round(6).ravel().tolist()), model.covariances_.round(3).ravel().tolist()
    ([1.0, 21.0], [1.0, 1.0])
    >>> model.predict_proba([[11.0]]).round(3)
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: bool = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit the mixture to `X`, of shape (n_samples, n_features). `y` is ignored."""
        with self._fitting_or_resuming(X) as table:
            self._fit(table)
        return self

    def fit_predict(self, X: Any, y: None = None) -> Any:
        """`fit`, and then `predict` the same rows."""
        with self._fitting_or_resuming(X) as table:
            self._fit(table)
            return self._labels(table)

    def predict(self, X: Any) -> Any:
        """The most probable component for each row."""
        with self._using(X) as table:
            return self._labels(table)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each component for each row, of shape (n_samples, n_components)."""
        with self._using(X) as table:
            rows, working = table.rows, table.rows.place.working(table.rows.dtype)
            # Half precision would round small probabilities to zero.
            wider = rows.mapped(lambda x: rows.place.cast(x, working), working)
            names = [f"component{number}" for number in range(self.means_.shape[0])]
            return replace(table, rows=wider).transformed(
                self._posterior(table).probabilities, names
            )

    def score_samples(self, X: Any) -> Any:
        """The logarithm of the density at each row."""
        with self._using(X) as table:
            return table.vector(table.rows.map(self._posterior(table).log_densities), "log_density")

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of the rows."""
        _, likelihood, n = self._likelihood(X)
        return likelihood / n

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        mixture, likelihood, n = self._likelihood(X)
        return mixture.bic(likelihood, n)

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        mixture, likelihood, _ = self._likelihood(X)
        return 2 * (mixture.free_parameters - likelihood)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows in the model's place, grouped by component, and the component of each."""
        self._require_fitted()
        n, place = whole_number("n_samples", n_samples), place_of(self.means_)
        with place.computing():
            return self._mixture(place).sample(n, generator(self.random_state), self.means_.dtype)

    def _resumes(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _fitting_or_resuming(self, X: Any) -> Any:
        return self._using(X) if self._resumes() else self._fitting(X)

    def _fit(self, table: Table) -> None:
        rows, k = table.rows, whole_number("n_components", self.n_components)
        if (n := rows.source.count_up_to(max(k, 2))) < max(k, 2):
            raise ValueError(
                f"X has n_samples={n}, but n_components={k} needs at least {max(k, 2)} rows."
            )
        steps, tol = whole_number("max_iter", self.max_iter, least=0), not_negative("tol", self.tol)
        before = self.lower_bound_ if self._resumes() else -math.inf
        with own_threads(rows.place):
            climbs = (em(rows, start, steps, tol, before) for start in self._starts(table, k))
            best = max(climbs, key=lambda climb: climb.bound)
            self._keep(best, table)
        if steps and not best.converged:
            warnings.warn(
                f"The mixture was still changing after max_iter={steps} steps. Raise that or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if empty := int(rows.place.xp.count_nonzero(best.mixture.weights * rows.n < EMPTY)):
            warnings.warn(
                f"{empty} of the {k} components are empty: too few rows of X differ, or a starting "
                f"mean is far from them all. Ask for at most {k - empty}, or change the start.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _starts(self, table: Table, k: int) -> Iterator[Start]:
        rows, place = table.rows, table.rows.place
        kind = one_of("covariance_type", self.covariance_type, KINDS)
        method = one_of("init_params", self.init_params, METHODS)
        count, rng = whole_number("n_init", self.n_init), generator(self.random_state)
        floor = None if self.reg_covar == "auto" else not_negative("reg_covar", self.reg_covar)
        if self._resumes():
            if (k, kind) != (self.means_.shape[0], self._kind):
                raise ValueError("warm_start cannot change n_components or covariance_type.")
            kept = place.receive(self.reg_covar_, place.wide)
            yield Start(self._mixture(place), kept if floor is None else 0 * kept + floor)
            return
        given = self._given(table, kind, k)
        starter = Starter(rows, kind, floor, rows.fold(Moments.of))
        for number in range(1 if "means" in given else count):
            if "means" in given:
                start = starter.around(given["means"])
            else:
                start = starter.by_method(method, k, rng, varied=number > 0)
            yield replace(start, mixture=replace(start.mixture, **given))

    def _given(self, table: Table, kind: str, k: int) -> dict[str, Array]:
        """The fields of the first mixture that the caller has set."""
        place, d, given = table.rows.place, table.rows.d, {}
        xp = place.xp
        if self.weights_init is not None:
            weights = given["weights"] = _checked("weights_init", self.weights_init, (k,), place)
            if float(xp.min(weights)) < 0 or abs(float(xp.sum(weights)) - 1) > SLACK:
                raise ValueError("weights_init must add up to 1, and none may be negative.")
        if (means := self.means_init) is not None:
            if Frame.accepts(means):
                means = read_table(means, order=table.columns).rows.whole()
            given["means"] = _checked("means_init", means, (k, d), place)
        if self.precisions_init is not None:
            shape = _shapes(kind, k, d)
            precisions = _checked("precisions_init", self.precisions_init, shape[0], place)
            given |= _inverted(xp.reshape(precisions, shape[1]))
        return given

    def _keep(self, climb: Climb, table: Table) -> None:
        place, mixture = table.rows.place, climb.mixture
        dtype, (shape, _) = (
            place.working(table.rows.dtype),
            _shapes(mixture.kind, *mixture.means.shape),
        )
        self.weights_, self.means_, self.reg_covar_ = (
            place.cast(array, dtype) for array in (mixture.weights, mixture.means, climb.floor)
        )
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            place.cast(place.xp.reshape(array, shape), dtype)
            for array in (mixture.covariances, mixture.precisions, mixture.factors)
        )
        self.converged_, self.n_iter_, self._kind = climb.converged, len(climb.bounds), mixture.kind
        self.lower_bound_, self.lower_bounds_ = climb.bound, climb.bounds

    def _mixture(self, place: Place) -> Mixture:
        _, shape = _shapes(self._kind, *self.means_.shape)
        weights, means, *stacks = (
            place.receive(array, place.wide)
            for array in (self.weights_, self.means_, self.covariances_, self.precisions_cholesky_)
        )
        return Mixture(self._kind, weights, means, *(place.xp.reshape(a, shape) for a in stacks))

    def _posterior(self, table: Table) -> Posterior:
        return Posterior(self._mixture(table.rows.place), table.rows)

    def _labels(self, table: Table) -> Any:
        return table.vector(table.rows.map(self._posterior(table).labels), "cluster")

    def _likelihood(self, X: Any) -> tuple[Mixture, float, int]:
        with self._using(X) as table:
            mixture = self._mixture(table.rows.place)
            return mixture, log_likelihood(table.rows, mixture), table.rows.n


def _shapes(kind: str, k: int, d: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of the covariances as attributes, and in a `Mixture`."""
    return {
        "full": ((k, d, d), (k, d, d)),
        "tied": ((d, d), (1, d, d)),
        "diag": ((k, d), (k, d)),
        "spherical": ((k,), (k, 1)),
    }[kind]


def _checked(name: str, value: Any, shape: tuple[int, ...], place: Place) -> Array:
    array = place.receive(as_array(value), place.wide)
    if tuple(array.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(array.shape)}.")
    if not all_finite(array):
        raise ValueError(f"{name} has NaN or infinity. Give finite values.")
    return array


def _inverted(precisions: Array) -> dict[str, Array]:
    """The covariances and factors that go with `precisions_init`."""
    xp, covariances, factors = place_of(precisions).xp, None, None
    scales = xp.sqrt(xp.abs(diagonals(precisions)))
    symmetric = precisions.ndim == 2 or bool(
        xp.all(
            xp.abs(precisions - precisions.mT) <= SLACK * scales[:, :, None] * scales[:, None, :]
        )
    )
    if symmetric and (roots := inverse_factors(precisions)) is not None:
        covariances = squared(roots)
        factors = inverse_factors(covariances)
    if factors is None:
        raise ValueError("precisions_init must be symmetric and positive definite.")
    return {"covariances": covariances, "factors": factors}
