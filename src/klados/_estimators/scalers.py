"""Scalers: each column shifted and divided by statistics of its own, or each row by its length."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, Self

from klados._algorithms.quantiles import quantiles
from klados._backend.place import Array, place_of
from klados._data.parameters import one_of, rising_pair
from klados._data.table import Table, read_table
from klados._estimators.base import Transformer, working_on
from klados._math.affine import Affine
from klados._math.distances import divide, epsilon, unit_rows
from klados._math.moments import Extremes, Moments


class _ColumnScaler(Transformer):
    """Maps each column by `(x - centre) / spread + base`. NaN is skipped, and stays NaN."""

    _allows_nan = True

    def inverse_transform(self, X: Any) -> Any:
        """The rows that `transform` would turn into `X`."""
        with self._using(X) as table:
            return table.transformed(
                self._affine(table).backward, table.columns or range(table.rows.d)
            )

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        return self._affine(table).forward

    def _keep(self, centre: Array, spread: Array, base: float = 0.0) -> None:
        """Keep the map in the widest float, from which any later dtype gets its own rounding."""
        self._centre, self._spread, self._base = centre, spread, base

    def _affine(self, table: Table) -> Affine:
        place = table.rows.place
        centre, spread = (place.receive(a, place.wide) for a in (self._centre, self._spread))
        return Affine(centre, spread, self._base, place.working(table.rows.dtype))


def _fitted(table: Table, *arrays: Array) -> list[Array]:
    place = table.rows.place
    return [place.cast(array, place.working(table.rows.dtype)) for array in arrays]


def _divisor(spread: Array, centre: Array) -> Array:
    """`spread`, with 1 for constant columns so that they are only shifted.

    A column that varies only in its last bit is constant, but for rounding in what made it.
    """
    xp = place_of(spread).xp
    if bool(xp.any(xp.isinf(spread))):
        raise ValueError(
            "X's values are too large to measure their spread. Divide X by a constant."
        )
    return xp.where(spread <= 2 * epsilon(spread) * xp.abs(centre), 1.0, spread)


class StandardScaler(_ColumnScaler):
    """Give each column a mean of 0 and a standard deviation of 1.

    Parameters
    ----------
    copy : bool, default=True
        Has no effect, since the input is never written to.
    with_mean : bool, default=True
        Whether to subtract the mean.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_ : array of shape (n_features,)
        The mean and the variance (over n, not n - 1) of each column.
    scale_ : array of shape (n_features,) or None
        The standard deviations, with 1 for constant columns. `None` if `with_std` is false.
    n_samples_seen_ : number, or array of shape (n_features,) if columns differ by their NaN

    Examples
    --------
    >>> StandardScaler().fit_transform([[1.0, 5.0], [3.0, 5.0]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Learn each column's mean and deviation, with an optional weight for each row."""
        with self._fitting(X) as table:
            self._fit(table, sample_weight)
        return self

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, with the result of one `fit` on all the rows so far."""
        with self._continuing(X) as table:
            self._fit(table, sample_weight, more=self.__sklearn_is_fitted__())
        return self

    def _fit(self, table: Table, sample_weight: Any = None, *, more: bool = False) -> None:
        place = table.rows.place
        xp = place.xp
        moments = table.rows.fold(Moments.of, table.weights(sample_weight))
        if more:
            moments = Moments(*(place.receive(a, place.wide) for a in self._moments)) + moments
        self._moments: tuple[Array, ...] = moments.count, moments.mean, moments.squares
        mean, variance = (
            xp.where(moments.count > 0, a, xp.nan) for a in (moments.mean, moments.variance)
        )
        deviation = _divisor(xp.sqrt(variance), mean)
        self.mean_, self.var_, scale = _fitted(table, mean, variance, deviation)
        self.scale_ = scale if self.with_std else None
        least, most = float(xp.min(moments.count)), float(xp.max(moments.count))
        seen = int(most) if most.is_integer() else most
        self.n_samples_seen_ = seen if least == most else moments.count
        self._keep(
            mean if self.with_mean else xp.zeros_like(mean),
            deviation if self.with_std else xp.ones_like(mean),
        )


class MinMaxScaler(_ColumnScaler):
    """Map each column onto a range. A constant column goes to its low end.

    Parameters
    ----------
    feature_range : (low, high), default=(0, 1)
    copy : bool, default=True
        Has no effect, since the input is never written to.
    clip : bool, default=False
        Whether new values outside the fitted range are held to `feature_range`.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : array of shape (n_features,)
    scale_, min_ : array of shape (n_features,)
        The map written as `X * scale_ + min_`.
    n_samples_seen_ : int

    Examples
    --------
    >>> MinMaxScaler().fit_transform([[2.0], [3.0], [6.0]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from more rows, with the result of one `fit` on all the rows so far."""
        with self._continuing(X) as table:
            self._fit(table, more=self.__sklearn_is_fitted__())
        return self

    def _fit(self, table: Table, *, more: bool = False) -> None:
        start, stop = rising_pair("feature_range", self.feature_range)
        place, found = table.rows.place, table.rows.fold(Extremes.of)
        if more:
            found += Extremes(*map(place.receive, self._extremes))
        self._extremes: tuple[Array, ...] = found.low, found.high
        low, high = (
            place.xp.where(found.low <= found.high, place.cast(end, place.wide), place.xp.nan)
            for end in (found.low, found.high)
        )
        spread = _divisor(high - low, low) / (stop - start)
        self.data_min_, self.data_max_, self.data_range_ = _fitted(table, low, high, high - low)
        self.scale_, self.min_ = _fitted(table, 1 / spread, start - low / spread)
        self.n_samples_seen_: int = table.rows.n + (self.n_samples_seen_ if more else 0)
        self._keep(low, spread, start)

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        if not self.clip:
            return super()._transformation(table)
        forward, xp = self._affine(table).forward, table.rows.place.xp
        start, stop = rising_pair("feature_range", self.feature_range)
        return lambda x: xp.clip(forward(x), start, stop)


class RobustScaler(_ColumnScaler):
    """Centre each column on its median and divide by its interquartile range.

    Parameters
    ----------
    with_centering, with_scaling : bool, default=True
    quantile_range : (low, high), default=(25.0, 75.0)
        The percentiles whose distance is the scale.
    copy : bool, default=True
        Has no effect, since the input is never written to.
    unit_variance : bool, default=False
        Whether to scale so that a normal column gets a variance of 1.

    Attributes
    ----------
    center_, scale_ : array of shape (n_features,), or None where that step is turned off

    Examples
    --------
    >>> RobustScaler().fit_transform([[1.0], [2.0], [3.0], [4.0], [99.0]]).ravel()
    array([-1. , -0.5,  0. ,  0.5, 48. ])
    """

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
    ) -> None:
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.quantile_range = quantile_range
        self.copy = copy
        self.unit_variance = unit_variance

    def _fit(self, table: Table) -> None:
        low, high = (end / 100 for end in rising_pair("quantile_range", self.quantile_range))
        if low < 0 or high > 1 or (self.unit_variance and (low == 0 or high == 1)):
            raise ValueError(f"quantile_range must lie within 0 to 100, not {self.quantile_range}.")
        xp = table.rows.place.xp
        lower, median, upper = xp.unstack(quantiles(table.rows, [low, 0.5, high]), axis=1)
        spread = _divisor(upper - lower, median)
        if self.unit_variance:
            spread = spread / (NormalDist().inv_cdf(high) - NormalDist().inv_cdf(low))
        centre, scale = _fitted(table, median, spread)
        self.center_ = centre if self.with_centering else None
        self.scale_ = scale if self.with_scaling else None
        self._keep(
            median if self.with_centering else xp.zeros_like(median),
            spread if self.with_scaling else xp.ones_like(median),
        )


class Normalizer(Transformer):
    """Scale each row to unit length. A zero row stays zero. It needs no fit.

    Parameters
    ----------
    norm : {"l2", "l1", "max"}, default="l2"
    copy : bool, default=True
        Has no effect, since the input is never written to.

    Examples
    --------
    >>> Normalizer().transform([[3.0, 4.0]])
    array([[0.6, 0.8]])
    """

    def __init__(self, norm: str = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    def transform(self, X: Any) -> Any:
        """Each row of `X` over its length."""
        if self.__sklearn_is_fitted__():
            return super().transform(X)
        with working_on(read_table(X), "Normalizer") as table:
            return self._output(table)

    def fit(self, X: Any, y: None = None) -> Self:
        """Check `X` and remember its columns."""
        with self._fitting(X) as table:
            self._fit(table)
            table.rows.check()
        return self

    def _fit(self, table: Table) -> None:
        one_of("norm", self.norm, ("l2", "l1", "max"))

    def _transformation(self, table: Table) -> Callable[[Array], Array]:
        self._fit(table)
        if self.norm == "l2":
            return unit_rows
        xp = table.rows.place.xp
        length = xp.sum if self.norm == "l1" else xp.max
        return lambda x: divide(x, length(xp.abs(x), axis=1, keepdims=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
