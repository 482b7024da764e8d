"""What every estimator does on the way in and out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from klados._backend.place import Array
from klados._backend.threads import own_threads
from klados._data.progress import progress
from klados._data.table import Table, read_table


@contextmanager
def working_on(table: Table, job: str, *, verbose: bool = False) -> Iterator[Table]:
    """The setting for all computation: on the table's device, at full precision, with progress."""
    with table.rows.place.computing(), progress(job, forced=verbose):
        yield table


class Saveable:
    """A model file may hold any public subclass, with all its attributes but the `_unsaved`."""

    _unsaved: ClassVar[tuple[str, ...]] = ()


class Estimator(Saveable, BaseEstimator):
    """Reads X for a fit, and remembers its columns so that later input can be held to them."""

    _allows_nan: ClassVar[bool] = False

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Table]:
        table = read_table(X, allow_nan=self._allows_nan)
        verbose = bool(getattr(self, "verbose", False))
        with working_on(table, f"{type(self).__name__}.fit", verbose=verbose):
            yield table
        self._remember_columns(table)

    def _continuing(self, X: Any) -> Any:
        """For `partial_fit`: `_fitting` at first, and `_using` after that."""
        return self._using(X) if self.__sklearn_is_fitted__() else self._fitting(X)

    def _remember_columns(self, table: Table) -> None:
        self.n_features_in_, self._columns = table.rows.d, table.columns
        self.__dict__.pop("feature_names_in_", None)
        if table.columns is not None and all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.asarray(table.columns, dtype=object)

    def _using(self, X: Any) -> Any:
        """Like `_fitting`, for rows with the fitted columns."""
        self._require_fitted()
        return self._reading(X, self.n_features_in_, self._columns)

    def _reading(self, X: Any, width: int, columns: Sequence[Any] | None) -> Any:
        name = type(self).__name__
        table = read_table(X, order=columns, allow_nan=self._allows_nan)
        if table.rows.d != width:
            raise ValueError(
                f"X has {table.rows.d} features, but {name} is expecting {width} features as input."
            )
        return working_on(table, name)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan
        return tags


class Clusterer(ClusterMixin, Estimator):
    """An estimator that labels the rows that it is fitted on. Subclasses supply `_fit`."""

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, an array or frame of shape (n_samples, n_features). `y` is ignored."""
        self.fit_predict(X)
        return self

    def fit_predict(self, X: Any, y: None = None, **fit_parameters: Any) -> Any:
        """`fit`, and return `labels_`: as a series with the frame's index, if `X` is a frame."""
        with self._fitting(X) as table, own_threads(table.rows.place):
            self._fit(table, **fit_parameters)
            return table.vector(self.labels_, "cluster")

    def _fit(self, table: Table) -> None:
        raise NotImplementedError


class Transformer(TransformerMixin, Estimator):
    """An estimator that maps rows to rows. Subclasses supply `_fit` and `_transformation`."""

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from `X`, an array or frame of shape (n_samples, n_features). `y` is ignored."""
        with self._fitting(X) as table:
            self._fit(table)
        return self

    def transform(self, X: Any) -> Any:
        """The transformed rows, as the kind of array or frame that `X` is, on its device."""
        with self._using(X) as table:
            return self._output(table)

    def fit_transform(self, X: Any, y: None = None, **fit_parameters: Any) -> Any:
        """`fit` and then `transform`, reading `X` once."""
        with self._fitting(X) as table:
            self._fit(table, **fit_parameters)
            return self._output(table)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Any:
        """The names of the columns that `transform` gives."""
        self._require_fitted()
        names = getattr(self, "feature_names_in_", None)
        if input_features is not None:
            if names is not None and list(input_features) != list(names):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
            names = input_features
        if names is None:
            names = [f"x{column}" for column in range(self.n_features_in_)]
        return np.asarray(self._names_out(names), dtype=object)

    def _output(self, table: Table) -> Any:
        names = self._names_out(table.columns or range(table.rows.d))
        return table.transformed(self._transformation(table), names, self._block_rows())

    def _block_rows(self) -> int:
        """The fewest rows on which the transformation runs at full speed."""
        return 1

    def _numbered(self, count: int) -> list[str]:
        return [f"{type(self).__name__.lower()}{number}" for number in range(count)]

    def _names_out(self, names_in: Sequence[Any]) -> Sequence[Any]:
        return names_in

    def _fit(self, table: Table) -> None:
        raise NotImplementedError

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        """The function for one block. It may run later, so it holds all that it needs."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32", "float16"]
        return tags
