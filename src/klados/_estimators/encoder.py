"""From a table of mixed columns to features."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from klados._algorithms.encoding import ROLES, Plan, plan_for
from klados._backend.place import Array, place_of, tiles
from klados._backend.threads import ordered_map
from klados._data.cells import Cells, read_cells
from klados._data.frames import Frame, new_frame
from klados._data.parameters import one_of
from klados._data.spelling import Spelling
from klados._estimators.base import Estimator


class TableEncoder(TransformerMixin, Estimator):
    """Turn a frame of mixed columns into float32 features that weigh about alike.

    Numbers and dates are standardised, with the mean for missing cells. Categories and booleans are
    one-hot encoded, whatever their letter case; a missing cell is a category, and an unseen one is
    all zeros. Text that spells numbers or dates is read as such. Identifiers, names, free text and
    constant columns are left out. `report()` lists each choice.

    Parameters
    ----------
    roles : dict, optional
        Overrules the choice for some columns: "number", "date", "category" or "drop".
    decimal : {".", ","}, optional
        The decimal mark, for text in which that is ambiguous, such as 1,234.
    day_first : bool, optional
        The order of day and month, for text in which that is ambiguous, such as 01/02/2024.

    Attributes
    ----------
    roles_ : dict
        The role of each column.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"id": [7, 8, 9, 10], "age": [20, 40, 20, 40], "plan": list("abAb")})
    >>> TableEncoder().fit_transform(table).head(2)
       age  plan=a  plan=b
    0 -1.0     1.0     0.0
    1  1.0     0.0     1.0
    """

    _allows_nan = True

    def __init__(
        self,
        roles: Mapping[Any, str] | None = None,
        *,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.roles = roles
        self.decimal = decimal
        self.day_first = day_first

    def fit(self, X: Any, y: None = None) -> Self:
        """Choose how to encode each column of the frame `X`."""
        self._fit(_frame(X))
        return self

    def transform(self, X: Any) -> Any:
        """The features, as a frame like `X`. Columns are found by name, and others are ignored."""
        self._require_fitted()
        frame = _frame(X)
        return self._encoded(frame, self._cells(frame))

    def fit_transform(self, X: Any, y: None = None) -> Any:
        """`fit` and then `transform`, reading each column once."""
        frame = _frame(X)
        return self._encoded(frame, self._fit(frame))

    def _encoded(self, frame: Frame, cells: list[Cells]) -> Any:
        return frame.matrix(self._features(self._read(cells)), self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Any:
        """The name of each number or date column, and "column=category" for each category."""
        self._require_fitted()
        return np.array([name for plan in self._used() for name in plan.features], dtype=object)

    def report(self) -> Any:
        """A frame with each column's role, its number of features, and any remark."""
        self._require_fitted()
        plans = [Plan(*plan) for plan in self._plans]
        columns = {
            "column": [str(plan.name) for plan in plans],
            "role": [plan.role for plan in plans],
            "features": [len(plan.features) for plan in plans],
            "remark": [plan.reason for plan in plans],
        }
        return new_frame(columns)

    def _fit(self, frame: Frame) -> list[Cells]:
        roles, cells = dict(self.roles or {}), self._cells(frame)
        for name, role in roles.items():
            one_of(f"The role of {name!r}", role, ROLES)
            if name not in frame.columns:
                raise ValueError(f"There is no column {name!r}. There are {list(frame.columns)}.")
        plans = [plan_for(column, roles.get(column.name)) for column in cells]
        if all(plan.role == "drop" for plan in plans):
            reasons = "; ".join(f"{plan.name}: {plan.reason}" for plan in plans[:6])
            raise ValueError(f"No column can be used ({reasons}). Give one a role to keep it.")
        self._plans: list[tuple[Any, ...]] = [tuple(plan) for plan in plans]
        self.roles_ = {plan.name: plan.role for plan in plans}
        self.n_features_in_ = len(plans)
        return cells

    def _notes(self) -> list[str]:
        """The choices that a user might not expect, as sentences."""
        return [
            f"Left out {name!r}: {reason}." if role == "drop" else f"{name!r}: {reason}."
            for name, role, reason, *_ in self._plans
            if reason and (role == "drop" or reason != "as asked")
        ]

    def _used(self) -> list[Plan]:
        return [plan for plan in (Plan(*plan) for plan in self._plans) if plan.role != "drop"]

    def _cells(self, frame: Frame) -> list[Cells]:
        decimal = None if self.decimal is None else one_of("decimal", self.decimal, (".", ","))
        return read_cells(frame.frame, Spelling(decimal, self.day_first))

    def _read(self, cells: list[Cells]) -> list[Array]:
        """The values of each used column."""
        keys = [str(column.name).strip().lower() for column in cells]
        repeats = Counter(keys)
        named = {key: column for key, column in zip(keys, cells, strict=True) if repeats[key] == 1}
        named |= {column.name: column for column in cells}
        found = {
            p.name: named.get(p.name) or named.get(str(p.name).strip().lower())
            for p in self._used()
        }
        if missing := [name for name, column in found.items() if column is None]:
            raise ValueError(f"The table lacks the columns {missing}, which the fit used.")
        return [plan.read(column) for plan in self._used() if (column := found[plan.name])]

    def _features(self, values: list[Array]) -> Array:
        plans = self._used()
        stops = np.cumsum([len(plan.features) for plan in plans])
        features = np.empty((len(values[0]), stops[-1]), np.float32)

        def fill(rows: slice) -> None:  # Columns are turned into rows in the cache.
            block = np.empty((stops[-1], rows.stop - rows.start), np.float32)
            for plan, column, out in zip(plans, values, np.split(block, stops[:-1]), strict=True):
                plan.encode(column[rows], out)
            features[rows] = block.T

        list(ordered_map(place_of(features), fill, tiles(len(features), 1 << 15)))
        return features


def _frame(X: Any) -> Frame:
    if not Frame.accepts(X):
        raise TypeError(f"Give a pandas, polars or Arrow frame, not a {type(X).__name__}.")
    frame = Frame(X)
    if len(frame.frame) == 0:
        raise ValueError("The table has no rows.")
    return frame
