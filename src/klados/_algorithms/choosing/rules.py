"""The rules that read a sweep and choose k, each with its reason in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from klados._algorithms.choosing.bends import Bend, bends
from klados._algorithms.choosing.sweep import Sweep
from klados._algorithms.choosing.valleys import evidence, profiles
from klados._backend.place import Array

# The largest bends are the candidates whose valleys are tested.
CANDIDATES = 8
# z-scores: a valley beyond doubt, and a hint of one. Noise reaches about 1.5 in its best window.
CERTAIN = 3.0
HINTED = 1.0
# The curve is this many times steeper before a sharp bend than after it.
SHARP = 2.0
# The lower peak beside a deep valley is this many times as dense.
DEEP = 2.0


@dataclass(frozen=True)
class Choice:
    k: int
    reason: str
    #: Whether the data itself singles out this k, or `None` if the rule cannot tell.
    natural: bool | None = None


def _bends(swept: Sweep) -> list[Bend]:
    return bends(list(swept.fits), [fit.inertia for fit in swept.fits.values()], swept.space.rows.n)


def _slopes(bend: Bend) -> str:
    if bend.sharpness > 100:
        return f"the inertia falls steeply up to k={bend.k} and is flat after it"
    return f"the inertia falls {bend.sharpness:.1f} times as steeply up to k={bend.k} as after it"


def by_elbow(swept: Sweep, ks: Sequence[int]) -> Choice:
    found = [bend for bend in _bends(swept) if bend.k in ks]
    if not found:
        return Choice(ks[0], "The inertia curve is too short or too flat to have a bend.", False)
    bend = found[0]
    if bend.sharpness >= SHARP:
        return Choice(bend.k, f"A sharp elbow: {_slopes(bend)}.")
    return Choice(
        bend.k,
        f"The curve has no sharp elbow, so the data may have no natural k. At its largest bend "
        f"{_slopes(bend)}.",
    )


def by_structure(swept: Sweep, ks: Sequence[int]) -> Choice:
    """The largest k, among the bends of the curve, whose clusters are all parted by valleys."""
    found = [bend for bend in _bends(swept) if bend.k in ks]
    candidates = {bend for bend in found[:CANDIDATES] if bend.size > 0}
    candidates |= {bend for bend in found if bend.k == ks[-1]}  # There may be more beyond it.
    sample, of = swept.sample, swept.space.coordinates.of
    uneven = []
    for bend in sorted(candidates, key=lambda bend: -bend.k):
        counts = profiles(sample.x, sample.weights, of(swept.fits[bend.k].centres))
        shallow, deep = evidence(counts), evidence(counts, DEEP)
        if deep.min() >= CERTAIN:
            valleys = "a deep gap in the density parts every pair of neighbouring clusters"
            also = f", and {_slopes(bend)}" if bend.sharpness >= SHARP else ""
            return Choice(bend.k, f"Clear clusters: {valleys}{also}.", True)
        if shallow.mean() >= CERTAIN:
            if bend.sharpness >= SHARP and shallow.min() >= HINTED:
                valleys = (
                    "the density dips between all neighbours, though not all dips are deep or sure"
                )
                return Choice(bend.k, f"Likely clusters: {_slopes(bend)}, and {valleys}.", True)
            uneven.append(bend)
    if uneven:
        bend = max(uneven, key=lambda bend: bend.size)
        return Choice(
            bend.k,
            "The density is uneven, but no k in the range parts it cleanly, so there is no natural "
            f"k, as is usual for embeddings. k={bend.k} is a convenience: {_slopes(bend)}.",
            False,
        )
    lowest = "" if ks[0] == 1 else f" k={ks[0]} is only the smallest that was asked for."
    reason = "No cluster structure, and so no natural k: the density dips between no centres."
    return Choice(ks[0], reason + lowest, False)


def by_score(name: str, ks: Sequence[int], scores: Array, *, highest: bool) -> Choice:
    order = [i for i in np.argsort(-scores if highest else scores) if np.isfinite(scores[i])]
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
