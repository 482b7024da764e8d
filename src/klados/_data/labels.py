"""Cluster labels of any kind, as consecutive integers."""

from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np

from klados._backend.place import Array, Place, place_of
from klados._backend.primitives import label_totals, sorted_rows


@dataclass(frozen=True)
class Labels:
    #: Each row's cluster, in `range(k)`.
    codes: Array
    #: The rows in each cluster, in the widest float.
    sizes: Array
    #: The label that each code stands for, ascending, in the place where the labels were given.
    values: Array | None = None

    @property
    def k(self) -> int:
        return self.sizes.shape[0]

    def grouped(self) -> tuple[Array, Array]:
        """The row numbers, cluster by cluster and ascending in each, and where each one starts."""
        place = place_of(self.codes)
        n = self.codes.shape[0]
        # Distinct keys need no stable sort, which is several times slower.
        keys = sorted_rows((self.codes * n + place.arange(n))[None, :])[0, :]
        return keys % n, place.xp.searchsorted(keys, place.arange(self.k) * n)


def read_labels(labels: Any, place: Place | None = None, n: int | None = None) -> Labels:
    """`labels` encoded in their own place, then brought to `place`. `n` is the length required."""
    labels = labels.compute() if compat.is_dask_array(labels) else labels
    labels = labels if compat.is_array_api_obj(labels) else np.asarray(labels)
    if labels.ndim != 1 or (n is not None and labels.shape[0] != n):
        rows = "each row" if n is None else f"each of the {n} rows"
        raise ValueError(f"The labels have shape {tuple(labels.shape)}. Give one for {rows}.")
    xp = place_of(labels).xp
    try:
        with place_of(labels).computing():
            complete = bool(xp.all(labels == labels))
            values, codes = xp.unique_inverse(labels)
    except TypeError:  # None and pandas' NA cannot be compared or sorted.
        complete = False
    if not complete:
        raise ValueError("The labels have missing values or mixed types. Label every row alike.")
    place = place or place_of(labels)
    codes = place.receive(codes, place.xp.int64)
    with place.computing():
        ones = place.full(codes.shape[0], 1, place.wide)
        return Labels(codes, label_totals(ones, codes, values.shape[0]), values)
