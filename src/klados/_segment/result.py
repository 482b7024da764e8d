"""The result of `segment`."""

from importlib import import_module
from textwrap import fill
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from klados._backend.place import Array, to_host
from klados._data.frames import Frame, new_frame, unused_name
from klados._estimators.base import Saveable
from klados._estimators.encoder import TableEncoder, _frame
from klados._estimators.kmeans import KMeans
from klados._estimators.pca import PCA
from klados._segment import pages


class Segmentation(Saveable):
    """Segments, numbered from the largest down, and what is known about them.

    Print it, or show it in a notebook, for a summary. `klados.save` keeps all of it but the user's
    rows, of which only the exemplars are kept.

    Attributes
    ----------
    notes : list of str
        Columns that were left out or filled, how k was chosen, and any reason for caution.
    encoder, reducer, model : TableEncoder or None, PCA or None, KMeans
        The fitted steps.
    """

    _unsaved = ("_source",)
    model: KMeans

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.encoder: TableEncoder | None = None
        self.reducer: PCA | None = None
        self._source: Frame | None = None
        self._library: str | None = None
        self._anomaly: Array = None
        self._exemplars: list[list[int]] = []
        self._exemplar_cells: dict[str, list[Any]] = {}
        self._typical: dict[str, list[Any]] = {}
        self._traits: list[str] = []
        self._contrasts: Array = None
        self._map: tuple[Array, Array] = (None, None)

    @property
    def k(self) -> int:
        return self.model.n_clusters

    @property
    def labels(self) -> Any:
        """Each row's segment: a series with the frame's index, or an array in the data's place."""
        return self._per_row(self.model.labels_, "cluster", self._source)

    @property
    def anomaly(self) -> Any:
        """Each row's distance from its centre, over its segment's spread. About 1 is typical."""
        return self._per_row(self._anomaly, "anomaly", self._source)

    @property
    def table(self) -> Any:
        """The user's rows and index, with "cluster" and "anomaly" added.

        For embeddings, and after `load`, it has only those two columns.
        """
        added = {"cluster": to_host(self.model.labels_), "anomaly": to_host(self._anomaly)}
        return (
            new_frame(added, self._library) if self._source is None else self._source.joined(added)
        )

    @property
    def profiles(self) -> Any:
        """A row for each segment: its size, what sets it apart, and its means in original units."""
        return new_frame(self._profile_columns(), self._library)

    @property
    def exemplars(self) -> Any:
        """The three most typical rows of each segment. "row" is the position in the data."""
        return new_frame(self._exemplar_columns(), self._library)

    def predict(self, new: Any) -> Any:
        """The segment of each new row, which is encoded just as the fitted ones were."""
        features, frame = self._features(new)
        return self._per_row(self.model.predict(features), "cluster", frame)

    def anomaly_score(self, new: Any) -> Any:
        """`anomaly` for new rows."""
        features, frame = self._features(new)
        return self._per_row(self.model.anomaly_score(features), "anomaly", frame)

    def plot(self) -> Any:
        """A matplotlib figure: a map of the segments and, for a table, what sets each apart."""
        return import_module("klados.plot").overview(self)

    def _features(self, new: Any) -> tuple[Any, Frame | None]:
        frame = None
        if self.encoder is not None:
            frame = _frame(new)
            new = self.encoder._features(self.encoder._read(self.encoder._cells(frame)))
        return new if self.reducer is None else self.reducer.transform(new), frame

    @staticmethod
    def _per_row(values: Array, name: str, frame: Frame | None) -> Any:
        return values if frame is None else frame.vector(to_host(values), name)

    def _keep_rows(self, frame: Frame) -> None:
        self._source, self._library = frame, frame.library
        rows = frame.frame[[row for rows in self._exemplars for row in rows]]
        self._exemplar_cells = {str(column.name): _plain(column) for column in rows.iter_columns()}

    def _profile_columns(self) -> dict[str, list[Any]]:
        sizes = to_host(self.model._masses).astype(int)
        own = {
            "cluster": range(self.k),
            "size": sizes.tolist(),
            "share": (sizes / sizes.sum()).tolist(),
        }
        if self._traits:
            return _beside(own | {"traits": self._traits}, self._typical)
        return _beside(own | {"spread": to_host(self.model.cluster_spread_).tolist()}, {})

    def _exemplar_columns(self) -> dict[str, list[Any]]:
        clusters = np.repeat(range(self.k), list(map(len, self._exemplars))).tolist()
        own = {"cluster": clusters, "row": [row for rows in self._exemplars for row in rows]}
        return _beside(own, self._exemplar_cells)

    def _title(self) -> str:
        return f"{self.k} segment{'s' * (self.k > 1)} of {self._anomaly.shape[0]:,} rows"

    def __repr__(self) -> str:
        sizes, lines = to_host(self.model._masses), [self._title()]
        for j, (size, rows) in enumerate(zip(sizes, self._exemplars, strict=True)):
            lead = (
                f"{j:>3}: {size:>{len(f'{sizes[0]:,.0f}')},.0f} rows {size / sizes.sum():>4.0%}  "
            )
            about = self._traits[j] if self._traits else f"like rows {', '.join(map(str, rows))}"
            lines.append(fill(about, 100, initial_indent=lead, subsequent_indent=" " * len(lead)))
        notes = (
            fill(note, 100, initial_indent="- ", subsequent_indent="  ") for note in self.notes
        )
        return "\n".join([*lines, *notes])

    def _repr_html_(self) -> str:
        return pages.summary(self._title(), self._profile_columns(), self.notes)

    def to_html(self) -> str:
        """A page that stands alone, with the summary, the figure and the exemplars."""
        picture = import_module("klados.plot").as_png(self.plot())
        return pages.report(self._title(), self._repr_html_(), picture, self._exemplar_columns())


def _beside(own: dict[str, Any], users: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {unused_name(name, list(users)): list(values) for name, values in own.items()} | users


def _plain(column: Any) -> list[Any]:
    """Cells as numbers, booleans or text, which a model file can hold."""
    as_is = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == nw.Boolean
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [None if missing else cell if as_is else str(cell) for cell, missing in cells]
