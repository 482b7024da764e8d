"""The mutual information between each column and a target, from distances to near neighbours.

Values are first put on a fine grid of integers, with a little noise to part equal ones. So every
comparison of distances is exact, in any unit and on a device without float64.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import digamma

from klados._algorithms.plane import Plane, count_within
from klados._algorithms.quantiles import COLUMNS, GATHERED
from klados._algorithms.relevance import Relevance, standardised
from klados._backend.place import Array, Place, place_of, tiles, to_host
from klados._backend.primitives import row_major, sorted_rows, take_rows
from klados._backend.threads import ordered_map, own_threads
from klados._data.labels import Labels
from klados._data.progress import advance
from klados._data.rows import Rows

# Grid values stay below 2^BITS in size, so that a value plus a distance fits in int64.
BITS = 59
# The noise, in grid steps: enough that equal values seldom stay so, and about 1e-9 deviations.
NOISE = 1 << 20
# Shorter columns are scored on one thread, since threads would only fight over the GIL.
THREADED_ROWS = 2048


def class_information(
    rows: Rows, labels: Labels, neighbours: int, rng: np.random.Generator
) -> Relevance:
    """Ross's estimate, in nats: how many rows of any class are as near as a few of the same."""
    place = rows.place
    xp, sizes = place.xp, to_host(labels.sizes).astype(np.int64)
    order, _ = labels.grouped()
    # A row that is alone in its class has no neighbour, and is left out.
    order = order[take_rows(labels.sizes, take_rows(labels.codes, order)) > 1]
    codes, n, bits = take_rows(labels.codes, order), order.shape[0], BITS - labels.k.bit_length()
    sizes[sizes == 1] = 0
    counts = np.minimum(neighbours, sizes - 1)
    starts, lasts, reach = (
        take_rows(place.receive(each), codes)
        for each in (sizes.cumsum() - sizes, sizes.cumsum() - 1 - counts, counts)
    )
    # In sorted order a row and its neighbours are a run, which starts at one of these positions.
    runs = [
        xp.minimum(xp.maximum(place.arange(n) - back, starts), lasts)
        for back in range(int(counts.max()) + 1)
    ]
    lifts, noise, psi = codes * (1 << (bits + 2)), _noise(place, n, rng), _digammas(place, n)
    used = sizes > 0
    base = digamma(n) + np.average(
        digamma(counts[used]) - digamma(sizes[used]), weights=sizes[used]
    )

    def of_column(column: Array) -> Array:
        values = _on_grid(take_rows(column, order), bits) + noise
        everyone, by_class = xp.unstack(sorted_rows(xp.stack([values, values + lifts])))
        by_class, radii = by_class - lifts, None
        for first in runs:
            low, high = take_rows(by_class, first), take_rows(by_class, first + reach)
            widest = xp.maximum(by_class - low, high - by_class)
            radii = widest if radii is None else xp.minimum(radii, widest)
        return float(base) - xp.mean(take_rows(psi, count_within(everyone, by_class, radii)))

    return _each_column(rows, of_column)


def number_information(
    rows: Rows, target: Array, neighbours: int, rng: np.random.Generator
) -> Relevance:
    """Kraskov, Stögbauer and Grassberger's first estimate, in nats."""
    place, n = rows.place, rows.n
    if n <= neighbours:
        raise ValueError(f"X has n_samples={n}, too few for {neighbours} neighbours of each row.")
    xp, noise, psi = place.xp, _noise(place, n, rng), _digammas(place, n)
    heights = _on_grid(standardised(target), BITS) + _noise(place, n, rng)
    order = xp.argsort(heights, stable=True)
    heights, base = take_rows(heights, order), float(digamma(n) + digamma(neighbours))

    def of_column(column: Array) -> Array:
        plane = Plane(_on_grid(take_rows(column, order), BITS) + noise, heights, neighbours)
        radii = plane.radii()
        across = count_within(plane.sorted_x, plane.x, radii)
        along = count_within(heights, plane.y, radii)
        return base - xp.mean(take_rows(psi, across) + take_rows(psi, along))

    return _each_column(rows, of_column)


def _each_column(rows: Rows, estimate: Callable[[Array], Array]) -> Relevance:
    """`estimate` of each standardised column, and not below zero. A constant column gets zero."""
    rows.require_resident("Mutual information", "it needs each whole column at once")
    rows.check()
    place, matrix = rows.place, rows.whole()
    xp = place.xp

    def of_columns(at: slice) -> Array:
        columns = map(standardised, xp.unstack(row_major(matrix[:, at].T)))
        return xp.stack([xp.where(xp.any(each != 0), estimate(each), 0.0) for each in columns])

    most = min(COLUMNS, GATHERED // rows.n, -(-rows.d // 2))
    each = map if rows.n < THREADED_ROWS else partial(ordered_map, place)
    found = []
    with own_threads(place):
        for scores in each(of_columns, tiles(rows.d, most)):
            found.append(scores)
            advance(rows.n * scores.shape[0] // rows.d)
    return Relevance(xp.clip(xp.concat(found), 0.0, None))


def _on_grid(values: Array, bits: int) -> Array:
    xp = place_of(values).xp
    return xp.astype(values * 2.0**bits, xp.int64)


def _noise(place: Place, n: int, rng: np.random.Generator) -> Array:
    return place.receive((NOISE * rng.standard_normal(n)).astype(np.int64))


def _digammas(place: Place, n: int) -> Array:
    """The digamma of each count up to `n`. A count of none, left by an exact tie, is one."""
    return place.receive(digamma(np.maximum(1, np.arange(n + 1))), place.wide)
