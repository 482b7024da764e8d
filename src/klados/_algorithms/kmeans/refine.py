"""From starting centres to a deep optimum: which passes to make, and when to stop."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from klados._algorithms.kmeans.effort import Effort
from klados._algorithms.kmeans.partition import SCAN_ROWS, Partition, Rules
from klados._algorithms.kmeans.splits import propose_splits
from klados._algorithms.kmeans.swaps import Swaps
from klados._backend.place import Array, DType
from klados._data.rows import Rows, Weights

# Work is counted in multiply-adds, of which a CPU core does about 10^11 a second.
# More steps in a pass gain little, and each one stops all threads.
MOST_STEPS = 11
# The least work in a step, below which Python's overhead would dominate.
STEP_WORK = 1e8
# Work that is too little for a user to notice, which gambles may always use.
FREE_WORK = 9e9
# Rows for each cluster that earn one more round.
ROWS_PER_ROUND = 64
# With no more rows than this, one row matters enough to finish a move at a time.
FEW_ROWS = 2000
# Rivals on a shortlist. Longer lists stay useful for more passes, and cost more in each.
SHORTLIST = 6
# Shortlists are kept when a full pass is more than this much work for each column of each row.
SHORT_WORK = 224
# A merge costs less, and a split gains more, once the rows around them have settled. So where
# passes follow, a swap is made if its gain is more than its cost over this.
OPTIMISM = 2.0
# Extra rounds end once one changes the inertia by less than this many times `tol`.
STILL = 3
# A gamble that loses this share of the inertia shows that there is little to win. It counts thrice.
HOPELESS = 0.03


def pass_work(n: int, d: int, k: int) -> float:
    """The cost of a full pass: the product, and the other steps in terms of it."""
    return n * ((d + 40) * (k + 40) + 4000.0)


def _shortlist(rows: Rows, k: int) -> int:
    """Short passes pay only where a full one costs several times more, and GPUs are fast."""
    short = SHORT_WORK * rows.place.pace**0.5 * (rows.d + 20)
    return SHORTLIST if (rows.d + 40) * (k + 40) > short and k > SHORTLIST else min(1, k - 1)


@dataclass(frozen=True)
class Start:
    centres: Array
    #: The mass that stands behind each centre.
    trust: Array
    #: A half-precision type that is known to be fine enough for these clusters.
    screening: DType | None = None
    #: Whether it has been refined on a sample, which has then had the free work.
    refined: bool = False

    @classmethod
    def after(cls, partition: Partition) -> Start:
        return cls(partition.centres, partition.masses, partition.screening())


@dataclass
class Refinery:
    """Refines partitions at one effort, and counts the passes that it makes."""

    effort: Effort
    spherical: bool
    tol: float
    most_passes: int
    rng: np.random.Generator
    passes: int = 0
    free_work: float = FREE_WORK

    def _free_passes(self, partition: Partition) -> float:
        rows = partition.scan.rows
        return self.free_work / (pass_work(rows.n, rows.d, partition.k) + STEP_WORK / 2)

    def assign(self, rows: Rows, weights: Weights, start: Start) -> Partition:
        """The first pass."""
        k = start.centres.shape[0]
        steps = rows.n * rows.d * (k + 40) // (STEP_WORK * rows.place.pace)
        at_least = max(SCAN_ROWS, 3 * k, rows.place.search_rows(rows.d))
        scan = rows.scan(int(min(MOST_STEPS, max(2, steps))), weights, at_least=at_least)
        self.passes, rules = 1, Rules(_shortlist(rows, k), self.spherical)
        self.free_work = 0.0 if start.refined else FREE_WORK
        return Partition(scan, start.centres, start.trust, rules, start.screening)

    def refine(self, partition: Partition) -> Partition:
        if partition.k == 1:
            return partition
        partition = self.anneal(partition)
        return self.gamble(self.settle(partition)) if self.effort.patience else partition

    def anneal(self, partition: Partition) -> Partition:
        """Make the planned passes as the push fades, with swaps between rounds."""
        effort, rows = self.effort, partition.scan.rows
        # Large clusters settle slowly, so they get more rounds where those come free.
        extra = min(
            self._free_passes(partition) // effort.passes, rows.n // (ROWS_PER_ROUND * partition.k)
        )
        rounds = effort.rounds + int(extra * effort.leisure)
        planned = min(rounds * effort.passes, self.most_passes)
        pushes, inertia = np.linspace(effort.push, 1, planned).tolist()[1:], np.inf
        for number, push in enumerate(pushes, start=1):
            done, within = divmod(number, effort.passes)
            if within == 0 and extra:
                previous, inertia = inertia, partition.inertia()
                if done >= effort.rounds and abs(previous - inertia) < STILL * self.tol * inertia:
                    break
            if within == 0 and done.bit_count() == 1:  # After 1, 2, 4, ... rounds.
                partition = self.swap(partition, OPTIMISM)
            self._sweep(partition, push, full=within == 0)
        if partition.has_empty():
            partition = self.swap(partition, 1.0)
        return partition

    def settle(self, partition: Partition) -> Partition:
        """Make plain passes until one gains less than `tol` of the inertia."""
        inertia, singly = partition.inertia(), False
        for number in range(1, 1 + self.most_passes - self.passes):
            self._sweep(partition, full=number % (2 * self.effort.passes) == 0, singly=singly)
            previous, inertia = inertia, partition.inertia()
            if not previous - inertia > self.tol * inertia:
                if singly or partition.unrest == 0 or partition.scan.rows.n > FEW_ROWS:
                    break
                singly = True
        return partition

    def gamble(self, best: Partition) -> Partition:
        """Try swaps that lose at first, and keep those that win once the rows have settled."""
        effort, counted = self.effort, self.passes
        budget = effort.gambling * (counted + self._free_passes(best))
        swaps, count, failures = None, max(1, best.k // 8), 0
        while best.k > 2 and failures < effort.patience and budget > 2 * effort.passes:
            swaps = swaps or Swaps(propose_splits(best, self.rng))
            self.passes, trial = 3, swaps.gamble(count, self.rng)
            self._sweep(trial, full=True)
            trial = self.settle(trial)
            budget -= self.passes
            if trial.inertia() < best.inertia() * (1 - 1e-6) - best.rounding():
                best, swaps, failures = trial, None, 0
            else:
                loss = trial.inertia() / (best.inertia() or 1.0) - 1
                failures += (count == 1) * (1 if loss < HOPELESS else 3)
                count = max(1, count // 2)
        self.passes = counted
        return best

    def swap(self, partition: Partition, optimism: float) -> Partition:
        """Make the swaps that should pay, again and again while they pay well."""
        while partition.k > 2:
            swapped, profit = Swaps(propose_splits(partition, self.rng)).profitable(optimism)
            before = partition.inertia()
            large = max(self.effort.large_profit * before, partition.rounding())
            if not profit > large or self.passes >= self.most_passes:
                return swapped
            self._sweep(swapped, full=True)
            if swapped.inertia() < before - large:
                partition = swapped
            elif optimism > 1:  # The hopeful swaps lost what the sure ones won.
                optimism = 1.0
            else:
                return min(partition, swapped, key=Partition.inertia)
        return partition

    def _sweep(
        self, partition: Partition, push: float = 1.0, *, full: bool, singly: bool = False
    ) -> None:
        if self.passes < self.most_passes:
            partition.sweep(push, full=full, singly=singly)
            self.passes += 1
