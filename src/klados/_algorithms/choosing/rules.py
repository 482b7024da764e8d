"""The rules that read a sweep and choose k, each with its reason in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from klados._algorithms.choosing.sweep import Sweep
from klados._backend.place import Array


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
    """The smallest k whose gap is within one standard error of the largest gap.

    The paper compares each k with the next alone, which stops far too early on many clusters.
    """
    top = int(np.argmax(gap))
    best = int(np.argmax(gap >= gap[top] - error[top]))
    reason = (
        f"k={ks[best]} is the smallest whose gap ({gap[best]:.3f}) is within one standard error "
        f"({error[top]:.3f}) of the largest."
    )
    if (first := int(np.argmax(np.append(gap[:-1] >= gap[1:] - error[1:], True)))) != best:
        reason += f" The gap first levels off at k={ks[first]}, so that is a coarser choice."
    return Choice(ks[best], reason)
