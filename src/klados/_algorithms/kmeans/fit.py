"""K-means from rows to exact labels."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from klados._algorithms.kmeans.assignment import Assignment
from klados._algorithms.kmeans.effort import Effort
from klados._algorithms.kmeans.lloyd import assign_to_all, lloyd
from klados._algorithms.kmeans.partition import Partition
from klados._algorithms.kmeans.refine import FREE_WORK, OPTIMISM, Refinery, Start, pass_work
from klados._algorithms.kmeans.starts import Sample, grow, importance_sample, plus_plus, random_rows
from klados._algorithms.kmeans.workspace import Workspace
from klados._backend.place import Array
from klados._backend.threads import own_threads
from klados._data.rows import Rows, Weights
from klados._math.moments import Moments

# A start is refined on its sample if a pass over that is no more work than this.
CHEAP_PASS = 6e8
# Data this small is finished with Lloyd's exact passes, so that each centre is its cluster's mean.
POLISH_WORK = 1e8
POLISH_PASSES = 8
# More rows than this for each centre add nothing to a start.
AMPLE = 1024


@dataclass(frozen=True)
class Settings:
    effort: Effort
    #: "auto", "k-means++", "random", or the starting centres.
    init: str | Array = "auto"
    textbook: bool = False
    spherical: bool = False
    #: How many starts to make, or `None` to let the effort and the size of the data decide.
    starts: int | None = None
    most_passes: int = 300
    tol: float = 1e-4

    def refinery(self, rng: np.random.Generator) -> Refinery:
        return Refinery(self.effort, self.spherical, self.tol, self.most_passes, rng)


@dataclass(frozen=True)
class Clustering:
    assignment: Assignment
    passes: int
    #: How many rows the centres were trained on.
    trained_on: int


def kmeans(
    rows: Rows, weights: Weights | None, k: int, settings: Settings, rng: np.random.Generator
) -> Clustering:
    """The best of several starts. If `settings.spherical`, the rows have unit length."""
    with own_threads(rows.place):
        space = Workspace.over(rows, weights, spherical=settings.spherical)
        runs = (_run(space, k, start, rng) for start in _starts(rows, k, settings))
        return min(runs, key=lambda run: run.assignment.inertia)


def _starts(rows: Rows, k: int, settings: Settings) -> list[Settings]:
    if not isinstance(settings.init, str):
        return [settings]
    affordable = int(FREE_WORK / pass_work(rows.n, rows.d, k))
    count = settings.starts or max(1, min(settings.effort.starts, affordable))
    if settings.textbook:
        count = settings.starts or (10 if settings.init == "random" else 1)
    # Growing gives much the same start each time, so k-means++ adds variety where it is cheap.
    varied = replace(settings, init="k-means++") if settings.init == "auto" else settings
    return [settings] + [varied if affordable >= k else settings] * (count - 1)


def _run(space: Workspace, k: int, settings: Settings, rng: np.random.Generator) -> Clustering:
    rows, weights, sample = space.rows, space.weights, None
    size = settings.effort.training_size(rows.n, k, pass_work(1, rows.d, k))
    if size < rows.n / 2 and not settings.textbook:
        sample = importance_sample(space, size, rng)
        rows, weights = sample.rows, sample.weights
    start = _start(space, sample, k, settings, rng)
    if settings.textbook:
        return _textbook(space, start.centres, settings)
    refinery = settings.refinery(rng)
    partition = refinery.assign(rows, weights, start)
    if start.refined and rows.n >= settings.effort.settled_rows * k:
        # The swap finds any cluster that was too small for the sample.
        partition = refinery.settle(refinery.swap(partition, OPTIMISM))
    else:
        partition = refinery.refine(partition)
    if not space.resolves(partition) and (wider := space.widened()) is not None:
        return _run(wider, k, settings, rng)
    return Clustering(finish(space, partition), refinery.passes, rows.n)


def _start(
    space: Workspace, sample: Sample | None, k: int, settings: Settings, rng: np.random.Generator
) -> Start:
    rows, init = space.rows, settings.init
    trust = rows.place.full(k, 1, rows.place.wide)
    if not isinstance(init, str):
        return Start(space.coordinates.of(init), trust)
    if init == "random":
        return Start(random_rows(rows, space.weights, k, rng), trust)
    if init == "k-means++" and rows.source.resident:
        return Start(plus_plus(rows, space.weights, k, rng), trust)
    effort, cheap = settings.effort, int(CHEAP_PASS / pass_work(1, rows.d, k))
    size = min(max(effort.start_rows * k, min(cheap, 16 * effort.start_rows * k)), rows.n // 3)
    size = max(size, min(effort.fewest_start_rows, AMPLE * k), 4 * k)
    sample = (sample or importance_sample(space, size, rng)).first(size)
    if init == "k-means++":  # Its k passes are too many for a stream.
        return Start(plus_plus(sample.rows, sample.weights, k, rng), trust)
    grown = grow(sample, k, settings.spherical, rng)
    if effort.rounds == 1:  # No swap will follow on all the rows.
        grown = settings.refinery(rng).swap(grown, 1.0)
    start = Start.after(grown)
    if sample.shuffled and size <= cheap and effort.patience:
        refinery = settings.refinery(rng)
        refined = refinery.refine(refinery.assign(sample.rows, sample.weights, start))
        start = replace(Start.after(refined), refined=True)
    return start


def _textbook(space: Workspace, centres: Array, settings: Settings) -> Clustering:
    rows, weights = space.source, space.source_weights
    given = not isinstance(settings.init, str)
    centres = settings.init if given else space.restore(centres)
    shift = settings.tol * float(rows.place.xp.mean(rows.fold(Moments.of).variance))
    centres, passes = lloyd(
        rows, weights, centres, passes=settings.most_passes, shift=shift, spherical=space.spherical
    )
    return Clustering(assign_to_all(rows, weights, centres), passes, rows.n)


def finish(space: Workspace, partition: Partition) -> Assignment:
    """Exact labels for the partition's centres, back in the caller's coordinates."""
    rows, weights, centres = space.source, space.source_weights, space.restore(partition.centres)
    if pass_work(rows.n, rows.d, partition.k) < POLISH_WORK or not space.resolves(partition):
        centres, _ = lloyd(
            rows, weights, centres, passes=POLISH_PASSES, shift=0.0, spherical=space.spherical
        )
    return assign_to_all(rows, weights, centres)
