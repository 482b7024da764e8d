"""Random projection."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

from klados._algorithms.random_projection import gaussian_matrix, safe_width, sparse_matrix
from klados._backend.place import Array, place_of
from klados._backend.primitives import product
from klados._data.parameters import generator, one_of, whole_number
from klados._data.table import Table
from klados._estimators.projector import Invertible, Projector, brought


class RandomProjection(Projector, Invertible):
    """Multiply rows by a random matrix, which nearly keeps the distances between them.

    The matrix depends only on the seed and the shape, so a fit does not read a stream's values.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of outputs. "auto" takes it from `eps` and the number of rows, by the
        Johnson-Lindenstrauss bound.
    kind : {"gaussian", "sparse"}, default="gaussian"
        Normal entries, or entries that are mostly zero and otherwise differ only in sign.
    density : float or "auto", default="auto"
        The share of a sparse matrix that is not zero. "auto" is 1 / sqrt(n_features).
    eps : float, default=0.1
        The relative change in a squared distance that `n_components="auto"` allows.
    dense_output : bool, default=False
        Has no effect, since the output is always dense.
    compute_inverse_components : bool, default=False
        Whether to keep the pseudo-inverse, which `inverse_transform` otherwise finds on each call.
    random_state : int, Generator or None, default=None

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        A dense array for both kinds.
    inverse_components_ : array of shape (n_features, n_components_), if asked for
    n_components_ : int
    density_ : float

    Examples
    --------
    >>> import numpy as np
    >>> RandomProjection(eps=0.5, random_state=0).fit_transform(np.ones((100, 5000))).shape
    (100, 221)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        kind: str = "gaussian",
        density: float | str = "auto",
        eps: float = 0.1,
        dense_output: bool = False,
        compute_inverse_components: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.kind = kind
        self.density = density
        self.eps = eps
        self.dense_output = dense_output
        self.compute_inverse_components = compute_inverse_components
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Draw the matrix for rows like `X`. `y` is ignored."""
        with self._fitting(X) as table:
            if table.rows.source.resident:
                table.rows.check()
            self._fit(table)
        return self

    def _fit(self, table: Table) -> None:
        k, d, rng = self._width(table), table.rows.d, generator(self.random_state)
        if one_of("kind", self.kind, ("gaussian", "sparse")) == "gaussian":
            self.density_, matrix = 1.0, gaussian_matrix(k, d, rng)
        else:
            self.density_ = self._density(d)
            matrix = sparse_matrix(k, d, self.density_, rng)
        self.n_components_, self.components_ = k, brought(matrix, table)
        self.__dict__.pop("inverse_components_", None)
        if self.compute_inverse_components:
            self.inverse_components_ = _pseudo_inverse(self.components_)

    def _width(self, table: Table) -> int:
        if self.n_components != "auto":
            return whole_number("n_components", self.n_components)
        if not isinstance(self.eps, Real) or not 0 < float(self.eps) < 1:
            raise ValueError(f"eps must be a number between 0 and 1, not {self.eps!r}.")
        n, d = table.rows.n, table.rows.d
        if (k := safe_width(n, float(self.eps))) > d:
            raise ValueError(
                f"eps={self.eps} needs {k} components for {n} rows, but X has only {d} columns. "
                "Raise eps, or set n_components."
            )
        return k

    def _density(self, d: int) -> float:
        density: Any = d**-0.5 if self.density == "auto" else self.density
        if not isinstance(density, Real) or not 0 < float(density) <= 1:
            raise ValueError(f"density must be 'auto', or above 0 and at most 1, not {density!r}.")
        return float(density)

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        axes = brought(self.components_, table)
        return lambda x: product(x, axes.T)

    def _restoration(self, table: Table) -> Callable[[Array], Array]:
        if hasattr(self, "inverse_components_"):
            inverse = brought(self.inverse_components_, table)
        else:
            inverse = _pseudo_inverse(brought(self.components_, table))
        return lambda z: product(z, inverse.T)


def _pseudo_inverse(matrix: Array) -> Array:
    place = place_of(matrix)
    return place.cast(place.xp.linalg.pinv(place.cast(matrix, place.wide)), matrix.dtype)
