"""The top of a monothetic tree, as questions to put to a row and as text."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from klados._algorithms.hierarchy.division import Division
from klados._backend.place import Array, Place
from klados._backend.primitives import take_rows
from klados._data.rows import Rows

#: A column, a threshold, and where to go from a value up to it and from one above it. With k
#: clusters, 0 to k - 1 are the clusters, and k + i is question i. The last question is asked first.
Question: TypeAlias = tuple[int, float, int, int]


def questions(tree: Division, undone: Array, labels: Array, place: Place) -> tuple[Question, ...]:
    """A question for each merge that is `undone` in the cut that gives `labels`."""
    merges, n = np.flatnonzero(undone), tree.n
    targets = labels[tree.order[tree.starts]]
    targets[n + merges] = len(merges) + 1 + np.arange(len(merges))
    notes = tree.notes[merges - (n - 1 - len(tree.notes))].tolist()
    kind = np.float32 if place.wide == place.xp.float32 else np.float64
    return tuple(
        (int(column), _round_number(below, above, kind), near, far)
        for (column, below, above), (near, far) in zip(
            notes, targets[tree.children[merges]].tolist(), strict=True
        )
    )


def _round_number(below: float, above: float, kind: type[np.floating]) -> float:
    """A number of few digits in the middle half of the gap, which `kind` tells from `above`."""
    middle = below / 2 + above / 2
    for text in ("0", *(f"{middle:.{digits}e}" for digits in range(17))):
        number = float(text)
        if abs(number - middle) <= above / 4 - below / 4 and below <= float(kind(number)) < above:
            return number
    return below


def rules(asked: Sequence[Question], names: Sequence[str]) -> tuple[str, ...]:
    """For each cluster, the range of each column on the way to it."""
    k = len(asked) + 1
    ranges: dict[int, dict[int, tuple[float, float]]] = {2 * k - 2: {}}
    for node in range(2 * k - 2, k - 1, -1):
        (column, threshold, near, far), known = asked[node - k], ranges.pop(node)
        low, high = known.get(column, (-math.inf, math.inf))
        ranges[near] = known | {column: (low, threshold)}
        ranges[far] = known | {column: (threshold, high)}
    return tuple(
        " and ".join(_within(names[column], *ends) for column, ends in ranges[cluster].items())
        or "all rows"
        for cluster in range(k)
    )


def _within(name: str, low: float, high: float) -> str:
    if high == math.inf:
        return f"{name} > {_text(low)}"
    return (
        f"{name} <= {_text(high)}"
        if low == -math.inf
        else f"{_text(low)} < {name} <= {_text(high)}"
    )


def _text(number: float) -> str:
    return repr(number).removesuffix(".0")


def answer(rows: Rows, asked: Sequence[Question]) -> Array:
    """The cluster to which the questions lead each row."""
    place, k = rows.place, len(asked) + 1
    xp, depths = place.xp, [0] * k
    for _, _, near, far in asked:
        depths.append(1 + max(depths[near], depths[far]))
    # A cluster is a question whose answers both lead back to it.
    table = [*((0, 0.0, cluster, cluster) for cluster in range(k)), *asked]
    columns, thresholds, nears, fars = (place.receive(list(a)) for a in zip(*table, strict=True))

    def follow(x: Array) -> Array:
        at = place.full(x.shape[0], 2 * k - 2, xp.int64)
        for _ in range(depths[-1]):
            values = xp.take_along_axis(x, take_rows(columns, at)[:, None], axis=1)[:, 0]
            beyond = place.cast(values, place.wide) > take_rows(thresholds, at)
            at = xp.where(beyond, take_rows(fars, at), take_rows(nears, at))
        return at

    return rows.map(follow)
