"""Clusters on a plane."""

from typing import Any

import numpy as np
from matplotlib.patheffects import withStroke

from klados._backend.place import Array
from klados._data.stream import Stream
from klados._data.table import read_table
from klados._estimators.pca import PCA
from klados.plot._style import axes, cluster_codes, colours, host, literal

# More points than this are drawn as a picture of their density, since dots would hide each other.
MOST_DOTS = 20_000
PIXELS = 360
MARKERS = "os^Dv<>pXP"
# Above this many clusters, their names would hide the points.
MOST_NAMED = 60
# The share of each axis that a name needs. Among many, one that lacks the room is left out.
NAME_ROOM = 0.05


def scatter(
    X: Any, labels: Any, centres: Any = None, *, boundaries: bool = False, ax: Any = None
) -> Any:
    """The rows of `X`, coloured by `labels`. More than two columns are projected by PCA.

    `centres` has a row for each cluster, and is drawn as crosses. `boundaries` draws where the
    nearest centre changes; in a projection, that is within the plane shown.
    """
    table, (names, codes), ax = read_table(X), cluster_codes(labels), axes(ax)
    if len(codes) != table.rows.n:
        raise ValueError(f"There are {len(codes)} labels for {table.rows.n} rows.")
    if boundaries and centres is None:
        raise ValueError("Boundaries need the centres.")
    centres = None if centres is None else host(centres).astype(float)
    flat_centres, heights = centres, 0.0
    if table.rows.d > 2:
        pca = PCA(2)
        X = pca.fit_transform(X)
        shares = host(pca.explained_variance_ratio_)
        titles = [f"component {at} ({share:.0%})" for at, share in enumerate(shares, start=1)]
        if centres is not None:
            flat_centres = pca.transform(centres)
            heights = np.square(centres - pca.inverse_transform(flat_centres)).sum(axis=1)
    else:
        titles = [*map(literal, table.columns or ("x0", "x1")[: table.rows.d]), "cluster"]
    points = host(X.collect() if isinstance(X, Stream) else X).astype(float)
    if points.shape[1] == 1:
        points, flat_centres = np.c_[points, codes], None

    (_dots if len(points) <= MOST_DOTS else _density)(ax, points, codes, len(names))
    if flat_centres is not None:
        ax.scatter(*flat_centres.T, marker="X", color="black", edgecolor="white", s=70, zorder=3)
        if boundaries:
            _boundaries(ax, flat_centres, heights)
    if len(names) <= MOST_NAMED:
        sizes = np.bincount(codes)
        middles = np.stack([np.bincount(codes, column) / sizes for column in points.T], axis=1)
        style = {"weight": "bold", "path_effects": [withStroke(linewidth=3, foreground="white")]}
        room, taken = NAME_ROOM * np.ptp(points, axis=0), np.empty((0, 2))
        for name, middle in zip(names, middles, strict=True):
            if len(names) > len(MARKERS) and np.all(abs(taken - middle) < room, axis=1).any():
                continue
            taken = np.vstack([taken, middle])
            ax.annotate(literal(name), middle, (6, 5), textcoords="offset points", **style)
    ax.set(xlabel=titles[0], ylabel=titles[1])
    return ax


def _dots(ax: Any, points: Array, codes: Array, k: int) -> None:
    size = np.clip(8000 / len(points), 2, 24)
    for code, colour in enumerate(colours(k)):
        marker = MARKERS[(code + code // len(MARKERS)) % len(MARKERS)]
        ax.scatter(*points[codes == code].T, s=size, color=colour, marker=marker, alpha=0.7, lw=0)


def _density(ax: Any, points: Array, codes: Array, k: int) -> None:
    """Each pixel has the colour of its commonest cluster, and is stronger for more rows."""
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    span[span == 0] = 1
    column, row = np.minimum((points - low) / span * PIXELS, PIXELS - 1).astype(int).T
    pixels = row * PIXELS + column
    pairs, counts = np.unique(pixels * k + codes, return_counts=True)
    pairs = pairs[np.argsort(counts, stable=True)]  # Of several writes to a pixel, the last stays.
    image, totals = np.zeros((PIXELS**2, 4)), np.bincount(pixels, minlength=PIXELS**2)
    image[pairs // k, :3] = colours(k)[pairs % k]
    image[:, 3] = (totals > 0) * (0.3 + 0.7 * np.log1p(totals) / np.log1p(totals.max()))
    extent = np.stack([low, low + span], axis=1).ravel()
    ax.imshow(
        image.reshape(PIXELS, PIXELS, 4),
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )


def _boundaries(ax: Any, centres: Array, heights: Array) -> None:
    """`heights` is each centre's squared distance from the plane."""
    limits = ax.get_xlim(), ax.get_ylim()
    x, y = np.meshgrid(*(np.linspace(low, high, PIXELS) for low, high in limits))
    heights = np.broadcast_to(heights, len(centres))

    def distance(j: int) -> Array:
        return (x - centres[j, 0]) ** 2 + (y - centres[j, 1]) ** 2 + heights[j]

    first = second = np.full(x.shape, np.inf)
    for j in range(len(centres)):
        first, second = np.minimum(first, distance(j)), np.clip(distance(j), first, second)
    for j in range(len(centres)):
        lead = distance(j) - np.where(distance(j) == first, second, first)
        if lead.min() < 0 < lead.max():
            ax.contour(x, y, lead, [0], colors="0.25", linewidths=0.7)
