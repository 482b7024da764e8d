"""Independent component analysis."""

import warnings
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from klados._algorithms import ica
from klados._algorithms.whitening import Whitening
from klados._backend.place import Array, place_of
from klados._backend.primitives import all_finite, product, squared_norms, take_rows
from klados._data.arrays import as_array
from klados._data.parameters import generator, not_negative, one_of, whole_number
from klados._data.rows import Rows
from klados._data.table import Table
from klados._estimators.projector import Invertible, Projector, brought
from klados._math.affine import projection, restoration
from klados._math.eigen import fix_signs

ALGORITHMS = {"parallel": ica.together, "deflation": ica.one_by_one}


class FastICA(Projector, Invertible):
    """Unmix the columns into sources that are as independent, and so as un-Gaussian, as can be.

    Sources are ordered by the variance of `X` that they explain, and the largest entry of each
    column of `mixing_` is positive. Sources past the rank of `X` are zeros.

    Parameters
    ----------
    n_components : int or None, default=None
        How many sources to find. `None` is `min(n_samples, n_features)`.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Whether to search for the sources together or one by one.
    whiten : {"unit-variance", "arbitrary-variance"} or False, default="unit-variance"
        The sources get a variance of 1, or a length of 1. With `False`, `X` must be white already,
        and there is a source for each column.
    fun : {"logcosh", "exp", "cube"} or callable, default="logcosh"
        The contrast. A function takes sources as rows, and returns the contrast's derivative at
        each value and the mean second derivative of each row.
    fun_args : dict, optional
        Arguments for `fun`. "logcosh" takes "alpha", from 1 to 2.
    max_iter : int, default=200
    tol : float, default=1e-4
        The search ends when no direction has more than this 1 - cos of a turn still to make.
    w_init : array of shape (n_components, n_components), optional
        The start, in the whitened coordinates. The sources then keep its order.
    whiten_solver : {"svd", "eigh"}, default="svd"
        Has no effect, since `PCA` finds the fastest solver that is accurate.
    random_state : int, Generator or None, default=None

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        The sources are `(X - mean_) @ components_.T`.
    mixing_ : array of shape (n_features, n_components_)
    mean_ : array of shape (n_features,)
    whitening_ : array of shape (n_components_, n_features)
        The map onto principal components of unit length.
    n_components_, n_iter_ : int
    rank_ : int
        How many of the sources are not zeros.

    Examples
    --------
    >>> sources = np.random.default_rng(0).uniform(-1, 1, (5000, 2)) * 3**0.5
    >>> FastICA(random_state=0).fit(sources @ [[3.0, 1.0], [1.0, 2.0]]).mixing_.round()
    array([[3., 1.],
           [1., 2.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    def _fit(self, table: Table) -> None:
        rows, place = table.rows, table.rows.place
        k, rng, unmix = self._count(rows), generator(self.random_state), self._unmixer()
        start = self._start(rows, k, rng)
        white = Whitening.none(rows) if self.whiten is False else Whitening.of(rows, k, rng)
        if (rank := white.rank) == 0:
            raise ValueError("X's rows are all the same, so it has no sources to find.")
        turns = self._arranged(unmix(white.applied(rows), start[:rank, :rank]), white.backward)
        scale = rows.n**-0.5 if self.whiten == "arbitrary-variance" else 1.0
        zeros = place.full((k - rank, rows.d), 0, place.wide)
        self.components_, mixing, self.whitening_ = (
            brought(place.xp.concat([matrix, zeros]), table)
            for matrix in (
                product(turns, white.forward) * scale,
                product(turns, white.backward) / scale,
                white.forward * (1.0 if self.whiten is False else rows.n**-0.5),
            )
        )
        self.mixing_, self.mean_ = brought(mixing.T, table), place.cast(white.mean, mixing.dtype)
        self.n_components_, self.rank_, self._mean, self._far = k, rank, white.mean, white.far

    def _count(self, rows: Rows) -> int:
        if self.whiten is False:
            if self.n_components not in (None, rows.d):
                warnings.warn("n_components is ignored with whiten=False.", stacklevel=4)
            return rows.d
        one_of("whiten", self.whiten, ("unit-variance", "arbitrary-variance"))
        one_of("whiten_solver", self.whiten_solver, ("svd", "eigh"))
        if (n := rows.source.count_up_to(rows.d + 1)) < 2:
            raise ValueError("X has 1 sample, and FastICA needs at least 2 to find a variance.")
        most = min(n, rows.d)
        k = most if self.n_components is None else whole_number("n_components", self.n_components)
        if k > most:
            warnings.warn(f"X has room for only {most} components, not {k}.", stacklevel=4)
        return min(k, most)

    def _start(self, rows: Rows, k: int, rng: np.random.Generator) -> Array:
        given = rng.standard_normal((k, k)) if self.w_init is None else as_array(self.w_init)
        start = rows.place.receive(given, rows.place.wide)
        if tuple(start.shape) != (k, k) or not all_finite(start):
            raise ValueError(f"w_init must be finite, and of shape {(k, k)}.")
        return start

    def _unmixer(self) -> Callable[[Rows, Array], ica.Unmixing]:
        most_steps, tol = whole_number("max_iter", self.max_iter), not_negative("tol", self.tol)
        method = ALGORITHMS[one_of("algorithm", self.algorithm, ALGORITHMS)]
        return partial(method, search=ica.Search(self._contrast(), most_steps, tol))

    def _contrast(self) -> ica.Contrast:
        function, arguments = self.fun, self.fun_args or {}
        if callable(function):

            def summed(y: Array) -> tuple[Array, Array]:
                slopes, curvatures = function(y, **arguments)
                return slopes, curvatures * y.shape[1]

            return summed
        if one_of("fun", function, ("logcosh", "exp", "cube")) != "logcosh":
            return ica.exponential if function == "exp" else ica.cubic
        alpha = arguments.get("alpha", 1.0)
        if not isinstance(alpha, Real) or not 1 <= float(alpha) <= 2:
            raise ValueError(f"fun_args['alpha'] must be from 1 to 2, not {alpha!r}.")
        return partial(ica.log_cosh, alpha=float(alpha))

    def _arranged(self, found: ica.Unmixing, colouring: Array) -> Array:
        """The directions, in the order and with the signs that do not depend on the start."""
        self.n_iter_ = found.steps
        if not found.converged:
            warnings.warn(
                f"FastICA did not converge in {found.steps} steps. Raise max_iter or tol, or ask "
                "for fewer components: Gaussian sources have no best direction.",
                ConvergenceWarning,
                stacklevel=4,
            )
        xp, mixing = place_of(colouring).xp, product(found.directions, colouring)
        flipped = xp.any(fix_signs(mixing) != mixing, axis=1, keepdims=True)
        turns = xp.where(flipped, -found.directions, found.directions)
        if self.w_init is not None or self.whiten is False:
            return turns
        return take_rows(turns, xp.argsort(-squared_norms(mixing), stable=True))

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        mean = table.rows.place.receive(self._mean, table.rows.place.wide)
        return projection(brought(self.components_, table), mean, far=self._far)

    def _restoration(self, table: Table) -> Callable[[Array], Array]:
        mean = table.rows.place.receive(self._mean, table.rows.place.wide)
        return restoration(brought(self.mixing_.T, table), mean)
