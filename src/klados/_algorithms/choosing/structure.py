"""The automatic choice: the most clusters that are all parted by valleys in the density."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from klados._algorithms.choosing.bends import Bend
from klados._algorithms.choosing.rules import Choice
from klados._algorithms.choosing.sweep import Sweep
from klados._algorithms.choosing.valleys import evidence, profiles, unrounded
from klados._backend.place import Array, to_host

# The largest bends are the candidates whose valleys are tested.
CANDIDATES = 8
# z-scores: a valley beyond doubt, and a hint of one. Noise reaches about 1.5 in its best window.
CERTAIN = 3.0
HINTED = 1.0
# The lower peak beside a deep valley is this many times as dense.
DEEP = 2.0
# A cluster with no sure valley around it holds outliers if it is this small beside the largest.
STRAY = 1 / 12


@dataclass(frozen=True)
class _Verdict:
    bend: Bend
    #: How many of the k clusters are more than a few outliers, and the rows in the others.
    clusters: int
    outliers: int
    #: For each adjacent pair of those clusters, the z-scores of any valley and of a deep one.
    shallow: Array
    deep: Array

    @property
    def is_uneven(self) -> bool:
        return len(self.shallow) > 0 and self.shallow.mean() >= CERTAIN

    @property
    def is_clear(self) -> bool:
        return self.is_uneven and self.deep.min() >= CERTAIN

    @property
    def is_natural(self) -> bool:
        return self.is_clear or (
            self.is_uneven and self.bend.is_sharp and self.shallow.min() >= HINTED
        )

    def describe(self) -> str:
        if self.is_clear:
            also = f", and {self.bend.describe()}" if self.bend.is_sharp else ""
            text = f"Clear clusters: a deep gap in the density parts all neighbours{also}."
        else:
            text = (
                f"Likely clusters: {self.bend.describe()}, and the density dips between all "
                "neighbours, though not all dips are deep or sure."
            )
        if spare := self.bend.k - self.clusters:
            text += f" There are {self.clusters}; the other {spare} hold {self.outliers} outliers."
        return text


def by_structure(swept: Sweep, ks: Sequence[int], rng: np.random.Generator) -> Choice:
    x = unrounded(swept.sample.x, rng)
    found = [bend for bend in swept.bends() if bend.k <= ks[-1]]
    candidates = {bend for bend in found[:CANDIDATES] if bend.size > 0}
    candidates |= {bend for bend in found if bend.k == ks[-1]}  # There may be more beyond it.
    verdicts = [_judge(swept, x, bend) for bend in sorted(candidates)]
    if natural := [verdict for verdict in verdicts if verdict.is_natural]:
        best = max(natural, key=lambda verdict: verdict.clusters)
        # Fewer centres may find the same clusters, with fewer of them spent on outliers.
        fewer = (_judge(swept, x, b) for b in sorted(found) if best.clusters <= b.k < best.bend.k)
        best = next((v for v in fewer if v.is_natural and v.clusters == best.clusters), best)
        if best.bend.k in ks:
            return Choice(best.bend.k, best.describe(), True)
        nearest = min(ks, key=lambda k: abs(k - best.bend.k))
        return Choice(nearest, f"The data has {best.bend.k} clusters, which is not in ks.", False)
    if uneven := [
        verdict.bend for verdict in verdicts if verdict.is_uneven and verdict.bend.k in ks
    ]:
        bend = max(uneven, key=lambda bend: bend.size)
        return Choice(
            bend.k,
            "The density is uneven, but no k in the range parts it cleanly, so there is no natural "
            f"k, as is usual for embeddings. k={bend.k} is a convenience: {bend.describe()}.",
            False,
        )
    lowest = "" if ks[0] == 1 else f" k={ks[0]} is only the smallest that was asked for."
    reason = "No cluster structure, and so no natural k: the density dips between no centres."
    return Choice(ks[0], reason + lowest, False)


def _judge(swept: Sweep, x: Array, bend: Bend) -> _Verdict:
    fit = swept.fits[bend.k]
    pairs, counts = profiles(x, swept.sample.weights, swept.space.coordinates.of(fit.centres))
    shallow, deep, sizes = evidence(counts), evidence(counts, DEEP), to_host(fit.masses)
    stray = np.isin(np.arange(bend.k), pairs[shallow < CERTAIN]) & (sizes < STRAY * sizes.max())
    kept = ~stray[pairs].any(axis=1)
    return _Verdict(bend, int(np.sum(~stray)), round(sizes[stray].sum()), shallow[kept], deep[kept])
