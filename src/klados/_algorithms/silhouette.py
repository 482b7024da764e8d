"""Rousseeuw's silhouette, exactly and in bounded memory."""

from collections.abc import Callable, Sequence

from klados._algorithms.cluster_scores import cluster_means, means_in_one_pass
from klados._algorithms.cosine import directions
from klados._backend.place import Array, place_of, tiles
from klados._backend.primitives import label_sums, manhattan, square_roots, take_rows
from klados._backend.threads import ordered_map
from klados._data.labels import Labels
from klados._data.progress import advance
from klados._data.rows import Rows
from klados._math.distances import DistancesTo, divide

# Rows x clusters whose summed distances are held at once. Among those rows each pair is measured
# once instead of twice.
HELD_SUMS = 1 << 23


def silhouettes(rows: Rows, labellings: Sequence[Labels], metric: str) -> list[Array]:
    """Each row's silhouette under each labelling. The distances are computed once for them all."""
    if metric == "cosine":
        rows = directions(rows)  # Their squared distances are 2 (1 - cos), and the 2 cancels.
        return [_from_means(rows, each, *means_in_one_pass(rows, each)) for each in labellings]
    if metric == "sqeuclidean":
        found = ((each, cluster_means(rows, each)) for each in labellings)
        return [_from_means(rows, each, at.means, at.squares) for each, at in found]
    rows.require_resident(f"The {metric} silhouette", "it compares every pair of rows")
    rows.check()
    place = rows.place
    side = int((2 * place.block_elements) ** 0.5)
    blocks = tiles(rows.n, side)
    held = max(1, HELD_SUMS // (side * sum(labels.k for labels in labellings)))
    parts: list[list[Array]] = [[] for _ in labellings]
    for group in tiles(len(blocks), held):
        for at, sums in zip(
            blocks[group], _distance_sums(rows, labellings, metric, blocks, group), strict=True
        ):
            for part, labels, total in zip(parts, labellings, sums, strict=True):
                part.append(_widths(total.T / labels.sizes, labels.codes[at], labels.sizes))
    return [place.cast(place.xp.concat(part), place.working(rows.dtype)) for part in parts]


def _widths(means: Array, codes: Array, sizes: Array) -> Array:
    """Silhouettes, from each row's mean distance to each cluster, itself included."""
    place = place_of(means)
    xp, size = place.xp, take_rows(sizes, codes)
    own = divide(xp.take_along_axis(means, codes[:, None], axis=1)[:, 0] * size, size - 1)
    other = xp.min(xp.where(place.arange(means.shape[1]) == codes[:, None], xp.inf, means), axis=1)
    return xp.where(size > 1, divide(other - own, xp.maximum(own, other)), 0.0)


def _from_means(rows: Rows, labels: Labels, means: Array, squares: Array) -> Array:
    """The mean squared distance to a cluster is that to its mean, plus its variance: O(nkd)."""
    place = rows.place
    squared, variances = DistancesTo(means, place.wide), squares / labels.sizes

    dtype, sizes = place.working(rows.dtype), labels.sizes

    def widths(x: Array, codes: Array) -> Array:
        most = place.block_elements // sizes.shape[0]
        parts = [
            _widths(squared(x[at, :]) + variances, codes[at], sizes)
            for at in tiles(x.shape[0], most)
        ]
        return place.cast(place.xp.concat(parts), dtype)

    return rows.map(widths, labels.codes)


def _distance_sums(
    rows: Rows, labellings: Sequence[Labels], metric: str, blocks: list[slice], group: slice
) -> list[list[Array]]:
    """For each block in `group` and each labelling, the (k, rows) sums of distances by cluster."""
    place, members = rows.place, range(len(blocks))[group]

    def by_cluster(distances: Array, at: slice) -> list[Array]:
        ones = place.xp.ones_like(distances[:, 0])
        return [label_sums(distances, each.codes[at], ones, each.k) for each in labellings]

    def against(i: int) -> list[tuple[int, list[Array]]]:
        measure, own, found = _measure(rows, blocks[i], metric), None, []
        for j, at in enumerate(blocks):
            if j in members and j < i:
                continue
            distances = measure(rows.read(at))
            own = _added(own, by_cluster(distances, at))
            if j in members and j > i:
                found.append((j, by_cluster(distances.T, blocks[i])))
        return [(i, own or []), *found]

    sums: dict[int, list[Array]] = {}
    for found in ordered_map(place, against, members):
        advance(rows.n)
        for j, part in found:
            sums[j] = _added(sums.get(j), part)
    return [sums[j] for j in members]


def _added(totals: list[Array] | None, parts: list[Array]) -> list[Array]:
    if totals is None:
        return [place_of(part).cast(part, place_of(part).wide) for part in parts]
    return [total + part for total, part in zip(totals, parts, strict=True)]


def _measure(rows: Rows, at: slice, metric: str) -> Callable[[Array], Array]:
    """The distances from a block to the rows `at`."""
    place, dtype = rows.place, rows.place.working(rows.dtype)
    points = place.cast(rows.read(at), dtype)
    if metric == "manhattan":
        return lambda x: manhattan(place.cast(x, dtype), points)
    # In few dimensions many pairs are close, and the wider product is cheaper than redoing them.
    squared = DistancesTo(points, place.wide if rows.d <= 8 else dtype)
    return lambda x: square_roots(squared(x))
