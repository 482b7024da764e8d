"""The rules that read a sweep and choose k, each with its reason in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from klados._algorithms.choosing.sweep import Sweep
from klados._backend.place import Array

# Standard errors by which a later gap must be higher to overrule an earlier one.
FAR_HIGHER = 3


@dataclass(frozen=True)
class Choice:
    k: int
    reason: str
    #: Whether the data itself singles out this k, or `None` if the rule cannot tell.
    natural: bool | None = None


def by_elbow(swept: Sweep, ks: Sequence[int]) -> Choice:
    found = [bend for bend in swept.bends() if bend.k in ks]
    if not found:
        return Choice(ks[0], "The inertia curve is too short or too flat to have a bend.", False)
    bend = found[0]
    if bend.is_sharp:
        return Choice(bend.k, f"A sharp elbow: {bend.describe()}.")
    return Choice(
        bend.k,
        f"The curve has no sharp elbow, so the data may have no natural k. At its largest bend "
        f"{bend.describe()}.",
    )


def by_score(name: str, ks: Sequence[int], scores: Array, *, highest: bool) -> Choice:
    order = [i for i in np.argsort(-scores if highest else scores) if not np.isnan(scores[i])]
    if not order:
        raise ValueError(f"The {name} needs a k from 2 to n_samples - 1, and distinct rows.")
    best = order[0]
    reason = (
        f"The {name} is {'highest' if highest else 'lowest'} at k={ks[best]}: {scores[best]:.4g}"
    )
    if len(order) > 1:
        reason += f", against {scores[order[1]]:.4g} for the next best, k={ks[order[1]]}"
    return Choice(ks[best], f"{reason}. This score cannot tell whether there are clusters at all.")


def by_gap(ks: Sequence[int], gap: Array, error: Array) -> Choice:
    """The paper's rule: the first k whose gap is within one standard error of the next one's.

    On many clusters the gap levels off early and then climbs again, so such a k is passed over.
    """
    levels_off = np.append(gap[:-1] >= gap[1:] - error[1:], True)
    best = int(np.argmax(levels_off & (gap >= np.max(gap - FAR_HIGHER * error))))
    reason = f"The gap levels off at k={ks[best]}: {gap[best]:.3f}, with error {error[best]:.3f}."
    if (first := int(np.argmax(levels_off))) != best:
        reason += f" It first does so at k={ks[first]}, but far lower."
    return Choice(ks[best], reason)
