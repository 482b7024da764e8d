"""Where a mixture begins, and the least variance that its components may have."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from klados._algorithms.kmeans.effort import EFFORTS
from klados._algorithms.kmeans.fit import Settings, kmeans
from klados._algorithms.kmeans.starts import importance_sample, plus_plus, random_rows
from klados._algorithms.kmeans.workspace import Workspace
from klados._algorithms.mixture.direct import sums_around
from klados._algorithms.mixture.gaussians import (
    Mixture,
    Sums,
    diagonals,
    least_variance,
    regularised,
)
from klados._backend.place import Array, tiles
from klados._backend.primitives import column_sums
from klados._data.rows import Rows, Where, total
from klados._math.affine import Affine
from klados._math.distances import epsilon
from klados._math.moments import Moments
from klados._math.nearest import FEW_ROWS, Nearest

METHODS = ("kmeans", "k-means++", "random", "random_from_data")
# The share of a column's variance within the starting clusters that is added to each component's.
FLOOR_SHARE = 1e-6
# K-means barely sees a column that varies this many times less than another.
UNEQUAL_SPREADS = 16.0
# Rows that k-means++ draws from, for each centre and at least.
DRAWN_FROM = (64, 16384)


@dataclass(frozen=True)
class Start:
    mixture: Mixture
    #: What is added to each column's variance in every component.
    floor: Array


@dataclass(frozen=True)
class Starter:
    rows: Rows
    kind: str
    #: The floor for every column, or `None` for one that follows each column's unit.
    floor: float | None
    moments: Moments

    def by_method(self, method: str, k: int, rng: np.random.Generator, *, varied: bool) -> Start:
        """`varied` asks for a start unlike the usual one, which is much the same for each seed."""
        if method == "random":
            return self._at_random(k, rng)
        starts = [
            self.around(restore(centres), _labeller(self.rows, centres, convert))
            for rows, convert, restore in self._units()
            for centres in [_centres(rows, method, k, rng, varied=varied)]
        ]
        return starts[0] if len(starts) == 1 else max(starts, key=self._likelihood)

    def around(self, centres: Array, label: Callable[[Array], Array] | None = None) -> Start:
        """The Gaussians that fit the rows nearest to each centre, or the rows of each `label`."""
        place, label = self.rows.place, label or _labeller(self.rows, centres, _unchanged)
        every = place.arange(centres.shape[0])[:, None]
        return self._from_shares(centres, lambda x, row: place.cast(every == label(x), place.wide))

    def _at_random(self, k: int, rng: np.random.Generator) -> Start:
        place, seed = self.rows.place, int(rng.integers(2**63))

        def shares(x: Array, row: int) -> Array:
            drawn = np.random.default_rng([seed, row]).random((k, x.shape[0]))
            return place.receive(drawn / drawn.sum(axis=0), place.wide)

        return self._from_shares(place.xp.stack([self.moments.mean] * k), shares)

    def _from_shares(self, pivots: Array, shares: Callable[[Array, int], Array]) -> Start:
        """`shares(x, row)` gives the responsibilities for rows that begin at number `row`."""
        rows, place, kind = self.rows, self.rows.place, self.kind
        pivots, most = (
            place.cast(pivots, place.wide),
            max(512, place.block_elements // pivots.shape[0]),
        )

        def of_tile(x: Array, row: int) -> Sums:
            return sums_around(pivots, x, shares(x, row), matrices=kind in ("full", "tied"))

        sums: Sums = rows.fold(
            lambda x, at: total(of_tile(x[t, :], at[t.start]) for t in tiles(len(at), most)),
            Where(),
        )
        floor, stored = self._floor(sums), place.working(rows.dtype)
        return Start(regularised(kind, *sums.estimates(kind), floor, stored), floor)

    def _floor(self, sums: Sums) -> Array:
        """A fixed floor would swamp a column in tiny units, and a share of the whole variance
        would swamp clusters that are far apart. So it is a share of the variance within them."""
        place, overall = self.rows.place, self.moments.variance
        xp = place.xp
        if self.floor is not None:
            return place.full(self.rows.d, self.floor, place.wide)
        weights, _, variances = replace(sums, squares=diagonals(sums.squares)).estimates("diag")
        within = column_sums(variances, weights)
        if self.kind == "spherical":
            within, overall = (xp.zeros_like(a) + xp.mean(a) for a in (within, overall))
        units = xp.where(within > epsilon(within) ** 1.5 * overall, within, overall)
        floor = FLOOR_SHARE * xp.where(overall > 0, units, 1.0)
        # Embeddings have dead columns near 1e-33, whose variances float32 cannot store.
        least = 2 * least_variance(place, place.working(self.rows.dtype))
        lifted = (floor < least) & (FLOOR_SHARE * xp.max(overall) > least)
        return xp.where(lifted, least, floor)

    def _units(self) -> Iterator[tuple[Rows, Callable[[Array], Array], Callable[[Array], Array]]]:
        """The rows as they are, and standardised if that differs much; with the maps both ways."""
        rows, place, variances = self.rows, self.rows.place, self.moments.variance
        xp, dtype = place.xp, place.working(rows.dtype)
        yield rows, _unchanged, _unchanged
        faint = (variances > 0) & (variances * UNEQUAL_SPREADS**2 < xp.max(variances))
        if self.kind != "spherical" and bool(xp.any(faint)):
            spreads = xp.sqrt(xp.where(variances > 0, variances, 1.0))
            scaler = Affine(self.moments.mean, spreads, 0.0, dtype)

            def convert(x: Array) -> Array:
                return scaler.forward(place.cast(x, dtype))

            yield rows.mapped(convert, dtype), convert, scaler.backward

    def _likelihood(self, start: Start) -> float:
        """Up to a constant, the mean log-likelihood of each row in its own cluster."""
        return float(self.rows.place.xp.sum(start.mixture.weights * start.mixture.peaks))


def _unchanged(x: Array) -> Array:
    return x


def _labeller(
    rows: Rows, centres: Array, convert: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    nearest = Nearest(centres, rows.source.count_up_to(FEW_ROWS + 1))
    return lambda x: nearest(convert(x))


def _centres(rows: Rows, method: str, k: int, rng: np.random.Generator, *, varied: bool) -> Array:
    if method == "kmeans":
        settings = Settings(EFFORTS["fast"], init="k-means++" if varied else "auto")
        return kmeans(rows, None, k, settings, rng).assignment.centres
    space = Workspace.over(rows, None, spherical=False)
    if method == "random_from_data":
        return space.restore(random_rows(space.rows, space.weights, k, rng))
    sample = importance_sample(space, max(DRAWN_FROM[0] * k, DRAWN_FROM[1]), rng)
    return space.restore(plus_plus(sample.rows, sample.weights, k, rng))
