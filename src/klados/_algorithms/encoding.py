"""Deciding what each column of a table is, and turning it into features."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from klados._backend.place import Array
from klados._data.cells import Cells
from klados._math.moments import Moments

ROLES = ("number", "date", "category", "drop")
# The most categories of one column that get a feature. The rest encode as all zeros.
MOST_CATEGORIES = 20
# Numbers mixed with words are categories if they have no more different values than this.
FEW_VALUES = 12
_ID_NAME = re.compile(
    r"(^|[^a-z])(id|uuid|guid|rownames|unnamed)([^a-z]|$)|(^|[^a-z])(key|no|nr)\W*$|^$"
)


class Plan(NamedTuple):
    """How one column is encoded. A model keeps these as plain tuples."""

    name: Any
    role: str
    reason: str
    mean: float = 0.0
    deviation: float = 1.0
    #: The categories that get a feature: as they are matched, and as they are shown.
    keys: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        if self.role == "category":
            return [f"{self.name}={category}" for category in self.shown]
        return [] if self.role == "drop" else [str(self.name)]

    def read(self, cells: Cells) -> Array:
        """The column as floats, or as positions in `keys` with -1 for any other category."""
        if self.role == "category":
            found, position = cells.categories, {key: at for at, key in enumerate(self.keys)}
            return np.array([position.get(key, -1) for key in found.keys])[found.codes]
        return _measurements(cells, self.role)

    def encode(self, values: Array, out: Array) -> None:
        """Write what `read` gave into this column's features, which are the rows of `out`."""
        if self.role == "category":
            np.equal(np.arange(len(self.keys))[:, None], values, out=out, casting="unsafe")
        else:
            centred = np.subtract(values, self.mean, dtype=float)
            np.multiply(centred, 1 / self.deviation, out=out[0], casting="same_kind")
            if np.isnan(out.sum()):
                out[np.isnan(out)] = 0


def plan_for(cells: Cells, role: str | None = None) -> Plan:
    """The plan for a column, in the role that the user gave it or else the one that suits it."""
    role, reason = (role, "as asked") if role else _role(cells)
    if role == "drop":
        return Plan(cells.name, role, reason)
    return _categories(cells, reason) if role == "category" else _scaled(cells, role, reason)


def _role(cells: Cells) -> tuple[str, str]:
    if cells.dtype.is_nested() or str(cells.dtype) == "Binary":
        return "drop", "not plain values"
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(cells.name)).lower()
    if cells.dates is not None:
        return "date", ""
    if (numbers := cells.numbers) is not None:
        if _is_identifier(numbers, bool(_ID_NAME.search(name))):
            return "drop", "an identifier"
        if not cells.unread(numbers) or len(cells.examples) > FEW_VALUES:
            return "number", ""
    # Distinct values among a few rows tell names from categories without counting them all.
    if cells.is_text and len(cells.examples) > 50 * MOST_CATEGORIES:
        return "drop", _kind_of_text(cells)
    counts = np.bincount(cells.categories.codes)[[bool(key) for key in cells.categories.keys]]
    different, filled = len(counts), counts.sum()
    common = np.sort(counts)[-MOST_CATEGORIES:].sum()
    if (
        different > max(3, 0.8 * filled)
        or different > max(FEW_VALUES, filled / 5)
        or common < filled / 2
    ):
        return "drop", _kind_of_text(cells)
    return "category", ""


def _kind_of_text(cells: Cells) -> str:
    words = np.mean([len(text.split()) for text in cells.examples or [""]])
    return "free text" if words >= 4 else "names or identifiers: too many different values"


def _is_identifier(numbers: Array, named_id: bool) -> bool:
    head = numbers[:2000][~np.isnan(numbers[:2000])]
    if len(head) < 3 or np.any(head != np.round(head)):
        return False
    different = len(np.unique(head))
    if named_id and different > min(FEW_VALUES, 0.8 * len(head)):
        return True
    if different < len(head) or len(head) < 8:
        return False
    # Unnamed, it must count the rows, or be a code of fixed length such as a telephone number.
    counts_rows = np.nanmax(numbers) - np.nanmin(numbers) < 1.2 * len(numbers)
    return bool(counts_rows or (head.min() >= 1e7 and np.ptp(np.floor(np.log10(head))) == 0))


def _measurements(cells: Cells, role: str) -> Array:
    values = cells.dates if role == "date" else cells.numbers
    if values is None and cells.categories.keys == [""]:
        return np.full(cells.n, np.nan)
    if values is None:
        example = next(iter(cells.examples), cells.dtype)
        raise ValueError(f"Column {cells.name!r} should hold {role}s, but has {example!r}.")
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {cells.name!r} has infinity at row {infinite.argmax()}. Drop or fill it."
        )
    return values


def _scaled(cells: Cells, role: str, reason: str) -> Plan:
    values = _measurements(cells, role)
    moments = Moments.of(values[:, None])
    mean, deviation = float(moments.mean[0]), float(moments.variance[0]) ** 0.5
    if deviation <= 4e-16 * abs(mean):
        return Plan(cells.name, "drop", "constant" if moments.count[0] else "empty")
    remarks = [reason] * bool(reason)
    if gaps := cells.n - int(moments.count[0]):
        remarks.append(f"{gaps:,} missing, filled with the mean")
    if unread := cells.unread(values):
        remarks.append(f"{len(unread):,} of those were not {role}s, such as {unread[0]!r}")
    return Plan(cells.name, role, "; ".join(remarks), mean, deviation)


def _categories(cells: Cells, reason: str) -> Plan:
    found = cells.categories
    if len(found.keys) == 1:
        return Plan(cells.name, "drop", "constant" if found.keys[0] else "empty")
    kept = np.sort(np.argsort(-np.bincount(found.codes), stable=True)[:MOST_CATEGORIES])
    remarks = [reason] * bool(reason)
    if rare := len(found.keys) - len(kept):
        remarks.append(f"the {rare:,} rarest categories have no feature")
    keys, shown = tuple(found.keys[at] for at in kept), [found.names[at] for at in kept]
    if "" in keys and "missing" in keys:
        shown[keys.index("")] = "(empty)"
    return Plan(cells.name, "category", "; ".join(remarks), keys=keys, shown=tuple(shown))
