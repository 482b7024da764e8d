"""Principal component analysis."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

from klados._algorithms.pca import (
    Components,
    components_of,
    needs_centring,
    principal_components,
    scatter_of,
)
from klados._algorithms.whitening import whitening_scales
from klados._backend.place import Array
from klados._backend.primitives import row_major
from klados._data.parameters import generator, one_of, whole_number
from klados._data.table import Table
from klados._estimators.projector import Invertible, Projector, brought
from klados._math.affine import projection, restoration, split
from klados._math.distances import divide
from klados._math.moments import Scatter

SOLVERS = ("auto", "covariance_eigh", "gram_eigh", "randomized", "arpack", "full")


class PCA(Projector, Invertible):
    """Project rows onto the directions in which they vary most.

    The largest entry of each component is positive, for every solver and backend.

    Parameters
    ----------
    n_components : int, float or None, default=None
        How many components to keep; or, between 0 and 1, the share of the variance that they must
        hold. `None` keeps `min(n_samples, n_features)`.
    copy : bool, default=True
        Has no effect, since the input is never written to.
    whiten : bool, default=False
        Whether to give each output a variance of 1. A component that holds only rounding noise
        gives zeros.
    svd_solver : {"auto", "covariance_eigh", "gram_eigh", "randomized", "full"}, default="auto"
        The solver to try first: for tall data, for wide data, for a few components of data that is
        both, and the slow one that is always accurate. A solver that cannot reach the precision of
        the data hands over to one that can. "arpack" means "randomized".
    random_state : int, Generator or None, default=None
        Seeds the start of "randomized". That runs to convergence, so only rounding depends on it.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
    explained_variance_, explained_variance_ratio_, singular_values_ : array (n_components_,)
    mean_ : array of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_, n_samples_ : int
    svd_solver_ : str
        The solver that gave the result.

    Examples
    --------
    >>> pca = PCA(0.9).fit([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])
    >>> pca.components_, pca.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.random_state = random_state

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from more rows, with the result of one `fit` on all the rows so far.

        The model keeps an n_features x n_features matrix for this. `fit` does not keep one, so
        `partial_fit` cannot follow it.
        """
        more = self.__sklearn_is_fitted__()
        with self._continuing(X) as table:
            place, scatter = table.rows.place, scatter_of(table.rows)
            if more and self._scatter is None:
                raise ValueError(
                    "This PCA was fitted by fit. Use partial_fit from the first rows on."
                )
            if more and self._scatter is not None:
                n, *arrays = self._scatter
                scatter = Scatter(n, *(place.receive(a, place.wide) for a in arrays)) + scatter
            wanted = self._wanted(scatter.n, table.rows.d)
            self._keep(components_of(scatter, wanted, self._generator()), table)
            self._scatter: tuple[Any, ...] | None = scatter.n, scatter.mean, scatter.matrix
        return self

    def _fit(self, table: Table) -> None:
        rows = table.rows
        solver = one_of("svd_solver", self.svd_solver, SOLVERS).replace("arpack", "randomized")
        wanted = self._wanted(rows.source.count_up_to(rows.d + 1), rows.d)
        self._keep(principal_components(rows, wanted, solver, self._generator()), table)
        self._scatter = None

    def _generator(self) -> Any:
        return generator(0 if self.random_state is None else self.random_state)

    def _keep(self, found: Components, table: Table) -> None:
        rows, place = table.rows, table.rows.place
        xp, dtype = place.xp, place.working(rows.dtype)
        variances, total = found.variances, xp.sum(found.column_variances)
        self.n_components_, self.n_samples_ = variances.shape[0], found.n
        self.svd_solver_ = found.solver
        self.components_ = row_major(place.cast(found.axes, dtype))
        self.mean_, self._mean_tail = split(found.mean, dtype)
        self.explained_variance_ = place.cast(variances, dtype)
        self.explained_variance_ratio_ = place.cast(divide(variances, total), dtype)
        self.singular_values_ = place.cast(xp.sqrt(variances * (found.n - 1)), dtype)
        left_out = min(found.n, rows.d) - self.n_components_
        self.noise_variance_ = (
            max(0.0, float(total - xp.sum(variances)) / left_out) if left_out else 0.0
        )
        self._far = needs_centring(found.mean, found.column_variances)
        self._whitening = whitening_scales(found, rows.dtype)

    def _wanted(self, n: int, d: int) -> int | float:
        if n < 2:
            raise ValueError("X has 1 sample, and PCA needs at least 2 to find a variance.")
        most = min(n, d)
        wanted = most if self.n_components is None else self.n_components
        if isinstance(wanted, Integral) and whole_number("n_components", wanted) <= most:
            return int(wanted)
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            return float(wanted)
        raise ValueError(
            f"n_components={wanted!r} must be a count up to min(n_samples, n_features)={most}, "
            "or a share of the variance between 0 and 1."
        )

    def _map(self, table: Table) -> tuple[Array, Array]:
        """The components in the table's place and working type, and the mean in the widest."""
        place = table.rows.place
        mean = place.receive(self.mean_, place.wide) + place.receive(self._mean_tail, place.wide)
        return brought(self.components_, table), mean

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        axes, mean = self._map(table)
        if self.whiten:
            axes = axes * table.rows.place.receive(self._whitening, axes.dtype)[:, None]
        return projection(axes, mean, far=self._far)

    def _restoration(self, table: Table) -> Callable[[Array], Array]:
        (axes, mean), place = self._map(table), table.rows.place
        if self.whiten:
            deviations = place.xp.sqrt(place.receive(self.explained_variance_, axes.dtype))
            axes = axes * deviations[:, None]
        return restoration(axes, mean)
