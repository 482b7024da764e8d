"""The nearest centre of each row, exactly, at the speed of the narrowest type that can tell."""

from dataclasses import dataclass

from klados._backend.place import Array, place_of
from klados._backend.primitives import put, squared_norms, take_rows, top_scores
from klados._math.distances import (
    FAR_FROM_ORIGIN,
    Coordinates,
    direct_squared_distances,
    divide,
    epsilon,
)

# bfloat16 has no digits to spare, so it centres rows that are barely off the origin.
FAR_FOR_HALF = 0.5
# For so few rows, looking for a better origin would cost more than the rechecks that it saves.
FEW_ROWS = 64
# Up to this many differences, taking them all is quicker than screening.
DIRECT_WORK = 8192


@dataclass(frozen=True)
class _Screen:
    """Scores in one precision, with a bound on how wrong they can be."""

    coordinates: Coordinates
    table: Array
    bias: Array
    longest: Array
    #: The most that a row of `table` is off, as a share of its length.
    rounding: Array

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The best centre for each row, and whether another might really be as near."""
        place = place_of(x)
        xp = place.xp
        x = self.coordinates.view(x)
        columns, scores = top_scores(x, self.table, self.bias, 2)
        best, norms, d = scores[0, :], squared_norms(x), x.shape[1]
        length = xp.sqrt(norms)
        # A centre can win only from within the best distance, which limits its own length.
        reach = xp.minimum(length + xp.sqrt(xp.abs(norms - 2 * best)), self.longest)
        # This allows a whole last place for each addition, since tensor cores round towards zero.
        error = 2 * (d + 8) * epsilon(norms) * reach * (length + reach)
        if self.table.dtype != norms.dtype:
            # Each rival's score is off by the rounding of the row, the centre and their product.
            half = xp.finfo(self.table.dtype)
            gap = 0.5 * float(half.eps) * (length + d**0.5 * float(half.smallest_normal))
            products = xp.max(xp.abs(scores), axis=0) + 0.5 * reach * reach
            error += 2 * (gap + self.rounding * length) * reach + float(half.eps) * products
        tiny = float(xp.finfo(norms.dtype).smallest_normal) * d
        return columns[0, :], ~(best - scores[1, :] > error + tiny)


class Nearest:
    """Labels blocks of rows as a float64 search would, with ties going to the lowest index.

    Each screen settles the rows whose margin exceeds its rounding error, and hands the rest to a
    wider one. What is left at the end is settled from plain differences.
    """

    def __init__(self, centres: Array, rows: int) -> None:
        """Prepare to label about `rows` rows in all."""
        place = place_of(centres)
        self._centres = centres
        self._screens: dict[int, _Screen] = {}
        self._types = [place.xp.float32]
        if place.wide != place.xp.float32:
            self._types.append(place.wide)
        self.coordinates = Coordinates(None, place.xp.float32)
        if rows > FEW_ROWS:
            half = place.screening_for(*centres.shape, exact=True)
            far = FAR_FROM_ORIGIN if half is None or place.reads_half else FAR_FOR_HALF
            self.coordinates = Coordinates.around(centres, place.xp.float32, far)
            if self.coordinates.dtype != self._types[0]:
                del self._types[0]
            elif half is not None:
                self._types.insert(0, half)
        else:
            self._types = self._types[-1:] if centres.dtype == place.wide else self._types

    def __call__(self, x: Array, level: int = 0) -> Array:
        place = place_of(x)
        xp = place.xp
        k, d = self._centres.shape
        if k == 1:
            return place.full(x.shape[0], 0, xp.int64)
        if level == len(self._types) or x.shape[0] * k * d <= DIRECT_WORK:
            wide = place.cast(x, place.wide), place.cast(self._centres, place.wide)
            return xp.argmin(direct_squared_distances(*wide), axis=1)
        labels, doubtful = self._screen(level)(x)
        (again,) = xp.nonzero(doubtful)
        if again.shape[0] == 0:
            return labels
        return put(labels, again, self(take_rows(x, again), level + 1))

    def _screen(self, level: int) -> _Screen:
        if level not in self._screens:
            place, dtype = place_of(self._centres), self._types[level]
            coordinates = Coordinates(self.coordinates.origin, place.working(dtype))
            centres = coordinates.of(self._centres)
            norms = squared_norms(centres)
            longest = place.xp.sqrt(place.xp.max(norms))
            table = place.cast(centres, dtype)
            rounding = None
            if dtype != centres.dtype:
                gaps = squared_norms(centres - place.cast(table, centres.dtype))
                rounding = place.xp.sqrt(place.xp.max(divide(gaps, norms)))
            self._screens[level] = _Screen(coordinates, table, -0.5 * norms, longest, rounding)
        return self._screens[level]
