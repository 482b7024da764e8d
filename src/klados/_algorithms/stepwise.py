"""A greedy search for a set of columns, one added or dropped at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from klados._backend.place import Array


def stepwise(
    judge: Callable[[list[Array]], Sequence[float]],
    d: int,
    steps: int,
    *,
    forward: bool,
    least_gain: float | None,
) -> tuple[Array, list[float]]:
    """A mask of the columns left after `steps` steps, and the score that each step reached.

    `judge` scores several sets of column numbers. The search stops early before a step, other than
    the first, that gains less than `least_gain`. Ties go to the lowest column, and NaN comes last.
    """
    kept, every = np.full(d, not forward), np.arange(d)
    reached: list[float] = []
    for _ in range(steps):
        candidates = np.flatnonzero(kept != forward)
        scores = np.array(judge([np.flatnonzero(kept ^ (every == c)) for c in candidates]))
        if np.isnan(scores).all():
            raise ValueError(
                "Every set of columns scores NaN. Check that the estimator and the score suit X: "
                "a clustering score needs at least two clusters."
            )
        best = int(np.nanargmax(scores))
        if least_gain is not None and reached and scores[best] - reached[-1] < least_gain:
            break
        kept[candidates[best]] = forward
        reached.append(float(scores[best]))
    return kept, reached
