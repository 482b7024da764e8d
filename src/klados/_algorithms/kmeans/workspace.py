"""The caller's rows as the passes see them: near the origin, in the narrowest type that serves."""

from __future__ import annotations

from dataclasses import dataclass

from klados._algorithms.kmeans.partition import Partition
from klados._backend.place import Array, DType
from klados._backend.primitives import squared_norms, top_scores
from klados._data.rows import Ones, Rows, Weights
from klados._math.distances import SAFE_SQUARES, Coordinates, unit_rows

# Data with fewer elements gains nothing from float32.
SMALL = 1 << 13
# A type resolves a partition while its rounding stays below this share of the inertia.
RESOLUTION = 1e-3


@dataclass(frozen=True)
class Workspace:
    source: Rows
    source_weights: Weights
    spherical: bool
    coordinates: Coordinates
    #: `source` in `coordinates`. Blocks may stay in half precision, for the primitives to read.
    rows: Rows
    #: `source_weights` scaled to a mean of 1.
    weights: Weights
    #: The squared distance of each row from the middle of the data.
    reach: Rows

    @classmethod
    def over(
        cls, source: Rows, weights: Weights | None, *, spherical: bool, dtype: DType | None = None
    ) -> Workspace:
        place = source.place
        xp = place.xp
        if isinstance(weights, Ones):
            weights = None
        if dtype is None:
            dtype = (
                place.wide
                if source.source.count_up_to(SMALL // source.d + 1) * source.d < SMALL
                else xp.float32
            )
        probe = source.probe()
        coordinates = Coordinates(None, dtype) if spherical else Coordinates.around(probe, dtype)
        rows, probe = source.mapped(coordinates.view, coordinates.dtype), coordinates.of(probe)
        middle = xp.mean(probe, axis=0, keepdims=True)
        bias = -0.5 * squared_norms(middle)
        reach = rows.kept(
            lambda x: xp.abs(squared_norms(x) - 2 * top_scores(x, middle, bias, 1)[1][0, :])
        )
        unsafe = reach.fold(lambda x: xp.count_nonzero(~(x < SAFE_SQUARES[1])))
        if rows.dtype != place.wide and int(unsafe):
            return cls.over(source, weights, spherical=spherical, dtype=place.wide)
        if weights is None:
            return cls(
                source, Ones(place.wide), spherical, coordinates, rows, Ones(rows.dtype), reach
            )
        scaled = place.cast(weights / xp.mean(weights), rows.dtype)
        return cls(source, weights, spherical, coordinates, rows, scaled, reach)

    def resolves(self, partition: Partition) -> bool:
        """Whether the clusters are wide enough, next to the whole, for this type to see inside."""
        return partition.rounding() < RESOLUTION * partition.inertia()

    def widened(self) -> Workspace | None:
        wide = self.rows.place.wide
        if self.rows.dtype == wide:
            return None
        return self.over(self.source, self.source_weights, spherical=self.spherical, dtype=wide)

    def restore(self, centres: Array) -> Array:
        """Centres as a model keeps them."""
        place, centres = self.source.place, self.coordinates.restore(centres)
        centres = unit_rows(centres) if self.spherical else centres
        return place.cast(centres, place.working(self.source.dtype))
