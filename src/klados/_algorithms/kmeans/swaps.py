"""Leaving local optima: merge two clusters that are nearly one, and split another."""

import numpy as np

from klados._algorithms.kmeans.partition import Partition
from klados._algorithms.kmeans.splits import Splits
from klados._backend.place import Array, tiles, to_host
from klados._backend.primitives import product, squared_norms
from klados._math.distances import divide


class Swaps:
    """The merges and splits that are open to a partition, with the price of each."""

    def __init__(self, splits: Splits) -> None:
        self._splits = splits
        self._mates, self._costs = _cheapest_merges(splits.partition)

    def profitable(self, optimism: float) -> tuple[Partition, float]:
        """The partition after each swap whose gain, times `optimism`, exceeds its cost.

        Also the profit of those swaps that pay at once.
        """
        gains, costs = self._splits.gains, self._costs
        swaps = self._pair(optimism * gains, costs, len(costs), only_gains=True)
        profit = sum(max(0.0, gains[split] - costs[freed]) for freed, split in swaps)
        return self._make(swaps), float(profit)

    def gamble(self, count: int, rng: np.random.Generator) -> Partition:
        """The partition after `count` promising swaps, which may pay once the rows have settled."""
        luck = rng.lognormal(size=(2, len(self._costs)), sigma=0.5)
        return self._make(self._pair(self._splits.gains * luck[0], self._costs * luck[1], count))

    def _pair(
        self, gains: Array, costs: Array, count: int, *, only_gains: bool = False
    ) -> list[tuple[int, int]]:
        """Match cheap merges with gainful splits. Only a sliver may leave a merging cluster."""
        swaps: list[tuple[int, int]] = []
        merging: set[int] = set()
        cut: set[int] = set()
        waiting, slivers = np.argsort(gains, kind="stable").tolist(), self._splits.slivers
        for freed in np.argsort(costs, kind="stable").tolist():
            pair = {freed, int(self._mates[freed])} if costs[freed] > 0 else {freed}
            if pair & merging or pair & cut:
                continue
            while waiting and waiting[-1] in merging and not slivers[waiting[-1]]:
                waiting.pop()
            free = (j for j in reversed(waiting) if slivers[j] or not (j in merging or j in pair))
            split = next(free, None)
            least = costs[freed] if only_gains or np.isinf(costs[freed]) else 0
            if split is None or gains[split] <= least:
                break
            merging |= pair
            cut |= set() if slivers[split] else {split}
            waiting.remove(split)
            swaps.append((freed, split))
            if len(swaps) == count:
                break
        return swaps

    def _make(self, swaps: list[tuple[int, int]]) -> Partition:
        near, far = np.arange(len(self._costs)), np.arange(len(self._costs))
        for freed, _ in swaps:
            near[freed] = far[freed] = self._mates[freed]
        for freed, split in swaps:
            far[split] = freed
        return self._splits.apply(near, far)


def _cheapest_merges(partition: Partition) -> tuple[Array, Array]:
    """For each cluster, the larger one whose union with it adds least inertia, and how much."""
    place, means = partition.scan.rows.place, partition.means()
    xp, k = place.xp, partition.k
    masses, norms, every = (
        place.cast(partition.masses, means.dtype),
        squared_norms(means),
        place.arange(k),
    )
    mates, costs = [], []
    for tile in tiles(k, max(256, place.block_elements // k)):
        own = masses[tile, None]
        distances = norms[tile, None] + norms - 2 * product(means[tile, :], means.T)
        ward = xp.abs(distances * divide(own * masses, own + masses))
        # Were smaller clusters eligible, one that is nearly empty would be the mate of all others.
        ward = xp.where((every[tile, None] == every) | (masses < own), xp.inf, ward)
        mates.append(xp.argmin(ward, axis=1))
        costs.append(xp.min(ward, axis=1))
    return to_host(xp.concat(mates)), to_host(xp.concat(costs))
