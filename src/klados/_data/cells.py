"""One column of a frame, read as numbers, dates or categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import narwhals.stable.v2 as nw
import numpy as np

from klados._backend.place import Array
from klados._data.spelling import MISSING, Spelling, examples, tidy


@dataclass(frozen=True)
class Categories:
    #: The position of each row's value in `keys`.
    codes: Array
    #: The different values, without letter case or outer spaces. "" stands for a missing cell.
    keys: list[str]
    #: Each one as it is first written in the column.
    names: list[str]


class Cells:
    """Each reading is made when it is first asked for, and is `None` if it does not apply."""

    def __init__(self, column: Any, spelling: Spelling) -> None:
        self.name, self.n, self.dtype = column.name, len(column), column.dtype
        self.column, self.spelling = column, spelling
        if self.dtype == nw.Object or self.dtype == nw.Unknown:
            nulls = column.is_null().to_list()
            texts = [
                None if null else str(cell)
                for cell, null in zip(column.to_list(), nulls, strict=True)
            ]
            library = nw.get_native_namespace(column)
            self.column = nw.new_series("", texts, nw.String, backend=library).alias(column.name)
        self.is_text = self.column.dtype == nw.String

    @cached_property
    def numbers(self) -> Array | None:
        if self.is_text:
            return self.spelling.numbers(self.column, self.examples)
        if self.dtype == nw.Duration:
            return self.column.dt.total_milliseconds().cast(nw.Float64).to_numpy() / 1000
        if self.dtype.is_float():
            return self.column.to_numpy()
        if self.dtype.is_numeric():
            return self.column.cast(nw.Float64).to_numpy()
        return None

    @cached_property
    def dates(self) -> Array | None:
        """Seconds since 1970."""
        if self.dtype == nw.Datetime or self.dtype == nw.Date:
            return self.column.dt.timestamp("ms").cast(nw.Float64).to_numpy() / 1000
        if not self.is_text or not self.spelling.looks_like_dates(self.examples):
            return None
        return self.spelling.dates(self.name, self.categories.keys)[self.categories.codes]

    @cached_property
    def examples(self) -> list[str]:
        return examples(self.column) if self.is_text else []

    @cached_property
    def categories(self) -> Categories:
        column = self.column
        if self.dtype.is_numeric() or self.dtype == nw.Boolean:
            values, codes = np.unique(column.cast(nw.Float64).to_numpy(), return_inverse=True)
            spell = (
                (lambda value: str(bool(value))) if self.dtype == nw.Boolean else "{:.15g}".format
            )
            names = ["" if np.isnan(value) else spell(value) for value in values]
        else:
            text = column.cast(nw.String).fill_null("")
            names = text.unique(maintain_order=True).to_list()
            codes = text.replace_strict(names, range(len(names)), return_dtype=nw.Int64).to_numpy()
        keys = [
            "" if (key := normalize("NFKC", name).strip().lower()) in MISSING else key
            for name in names
        ]
        first = dict(zip(reversed(keys), reversed(names), strict=True))
        position = {key: at for at, key in enumerate(sorted(first))}
        merged = np.array([position[key] for key in keys])[codes]
        return Categories(
            merged, list(position), [first[key].strip() if key else "missing" for key in position]
        )

    def unread(self, values: Array) -> list[str]:
        """The cells that hold something, but gave NaN in `values`."""
        if not self.is_text or not (gaps := np.flatnonzero(np.isnan(values))).size:
            return []
        return [text for text in tidy(self.column[gaps]).to_list() if text]


def read_cells(frame: Any, spelling: Spelling) -> list[Cells]:
    """The columns of a narwhals frame, which share one way of writing numbers."""
    columns = [Cells(column, spelling) for column in frame.iter_columns()]
    spelling = spelling.informed_by([column.examples for column in columns if column.is_text])
    for column in columns:
        column.spelling = spelling
    return columns
